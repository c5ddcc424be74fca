"""Building an unfitted pipeline from a config and command-line options."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spacy.language import DEFAULT_CONFIG, Language
from spacy.util import get_lang_class, load_config, load_model_from_config
from thinc.api import Config

from ..errors import InputError, format_values
from ..features.language_detection import MULTILINGUAL_CODE, detect_language, get_spacy_code
from ..io.label_files import read_labels, read_labels_or_sets
from ..labels import LabelSet
from ..labels.label_sets import LabelSets
from ..utils.progress import log_message
from .component import WeakTextCategorizer
from .earlier_pipeline import EarlierPipeline
from .project_template import get_template_directory


@dataclass(frozen=True)
class PipelineBuilder:
    """A config and the command-line options that modify it.

    config_name (str | None): The name of a shipped config, or the path of a config file. None
        selects the config of `earlier`.
    overrides (dict): Config overrides, keyed by dotted path.
    labels (str | None): A labels file, or comma-separated names. None keeps the config's labels.
    lang (str | None): A language code. None keeps the config's language.
    settings (dict): Component settings. A value of None keeps the config's value.
    encoding (str | None): The encoding of the labels file, if it is not UTF-8.
    allows_label_sets (bool): Whether the labels file may name several sets.
    earlier (EarlierPipeline | None): In a warm start, the source of the default labels.
    """

    config_name: str | None
    overrides: dict[str, Any]
    labels: str | None
    lang: str | None
    settings: dict[str, Any]
    encoding: str | None
    allows_label_sets: bool = False
    earlier: EarlierPipeline | None = None

    def resolve_language(self, texts: Sequence[str]) -> PipelineBuilder:
        """Return a builder for the detected language of `texts`, unless a language was specified.

        `lang = "en"` in a config counts as unspecified, because it is the shipped default. That
        does not hold if the pipeline has other components, which may depend on the language.
        """
        if self.earlier and not self.config_name:
            return self
        nlp_block = self._load_config()[0]["nlp"]
        is_specified = self.lang or "nlp.lang" in self.overrides or nlp_block["lang"] != "en"
        if is_specified or len(nlp_block["pipeline"]) > 1:
            return self
        lang = detect_language(texts)
        if lang == "en":
            return self
        name = "several languages" if lang == MULTILINGUAL_CODE else get_lang_class(lang).__name__
        log_message(f"The texts are mostly in {name}, so the fit goes on as with --lang {lang}.")
        return replace(self, lang=lang)

    def replace_method(self, method: str | None) -> PipelineBuilder:
        """Return a builder that uses `method`, or the config's method if it is None."""
        return replace(self, settings=self.settings | {"method": method})

    def load_initialize_settings(self) -> tuple[str, dict[str, Any]]:
        """Return the first component's name, and its interpolated [initialize] block."""
        config, (name, *_) = self._load_config()
        config = Config(DEFAULT_CONFIG).merge(config).interpolate()
        return name, config["initialize"]["components"].get(name, {})

    def load_component_settings(self) -> dict[str, Any]:
        """Return the component's interpolated config block with `settings`, but not `labels`."""
        config, (name, *_) = self._load_config()
        block = Config(DEFAULT_CONFIG).merge(config).interpolate()["components"][name]
        return dict(block) | drop_none_values(self.settings)

    def to_options(self) -> dict[str, str | bool | None]:
        """Return this builder's options for `weak teach`, by name. None and False mean unset."""
        return {
            "--labels": self.labels,
            "--config": None if self.config_name == "default" else self.config_name,
            "--lang": self.lang,
            "--other": self.settings.get("other"),
            "--multi-label": self.settings.get("exclusive") is False,
            "--no-clean": self.settings.get("clean") is False,
        } | {f"--{key}": json.dumps(value) for key, value in self.overrides.items()}

    def build(self) -> Language:
        """Create the pipeline. Its `weak_textcat` components are not fitted."""
        config, names = self._load_config()
        read = read_labels_or_sets if self.allows_label_sets else read_labels
        labels = None if self.labels is None else read(self.labels, encoding=self.encoding)
        label_sets = self._resolve_label_sets(labels, names)
        if list(label_sets) != names:
            _replace_components(config, names, list(label_sets))
        for name, settings in label_sets.items():
            block = config["components"][name]
            block.update(settings)
            if not block.get("labels"):
                raise InputError(
                    "Expected category names, but got none. "
                    "Pass --labels billing,delivery, or --labels with a file of one name per line."
                )
            if "labels" in settings:
                # Validate the names before the config system can interpolate one as a variable.
                LabelSet.parse(block["labels"], block.get("exclusive", True), block.get("other"))
        if self.lang is not None:
            config["nlp"]["lang"] = get_spacy_code(self.lang.lower())
        try:
            get_lang_class(config["nlp"]["lang"])
            return load_model_from_config(config, auto_fill=True)
        except ImportError as error:
            raise InputError(
                f"Expected a language that spaCy can load, such as 'de': {error}"
            ) from None

    def _resolve_label_sets(
        self, labels: list[Any] | LabelSets | None, names: list[str]
    ) -> LabelSets:
        """Map the name of each component to create to the settings that replace the config's.

        The labels file has priority over the options, and those over the earlier pipeline.

        labels (list | LabelSets | None): The contents of --labels.
        names (list[str]): The config's `weak_textcat` components.
        """
        earlier_sets = self.earlier.get_label_sets() if self.earlier else {}
        for key in self.overrides:
            _, name, setting, *_ = *key.split("."), "", ""
            earlier_sets.get(name, {}).pop(setting, None)
        options = drop_none_values(self.settings)
        if isinstance(labels, dict):
            # A set that is added to an earlier pipeline must not inherit another set's settings.
            defaults = {"exclusive": True, "other": None} if self.earlier else {}
            return {
                name: defaults
                | {"label_prefix": f"{name}:"}
                | earlier_sets.get(name, {})
                | options
                | settings
                for name, settings in labels.items()
            }
        if labels and len(earlier_sets) > 1:
            raise InputError(
                f"Expected a labels file with the `label_sets` {format_values(earlier_sets)}, as "
                "the earlier pipeline has several, but got one list of labels. List each set."
            )
        options |= {"labels": labels} if labels else {}
        return {name: earlier_sets.get(name, {}) | options for name in earlier_sets or names}

    def _load_config(self) -> tuple[Config, list[str]]:
        """Return the config with its overrides, and the names of its `weak_textcat` components."""
        if self.earlier and not self.config_name:
            return self.earlier.get_config(self.overrides), list(self.earlier.textcats)
        config = _read_config(self.config_name or "default", self.overrides)
        blocks = config.get("components", {})
        names = [name for name, block in blocks.items() if block.get("factory") == "weak_textcat"]
        if len(names) != 1 or "nlp" not in config:
            raise InputError(
                f"Expected an [nlp] block and one weak_textcat component in '{self.config_name}', "
                f"but found {len(names)} such components. Start from the config of "
                "`spacy weak init`."
            )
        return config, names


def _replace_components(config: Config, old_names: list[str], new_names: list[str]) -> None:
    """Replace the components `old_names` with `new_names`, at the position of the first, in place.

    A name that is not among the old ones gets copies of the first's config blocks.
    """
    pipeline = config["nlp"]["pipeline"]
    other_names = [name for name in pipeline if name not in old_names]
    if used_names := [name for name in new_names if name in other_names]:
        raise InputError(
            f"Expected a new component name for each label set, but the config already has "
            f"{format_values(used_names)}. Rename the set."
        )
    index = pipeline.index(old_names[0])
    config["nlp"]["pipeline"] = [*other_names[:index], *new_names, *other_names[index:]]
    for blocks in (config["components"], config.get("initialize", {}).get("components", {})):
        old_blocks = {name: blocks.pop(name) for name in old_names if name in blocks}
        for name in new_names:
            if block := old_blocks.get(name, old_blocks.get(old_names[0])):
                blocks[name] = deepcopy(block)


def drop_none_values(options: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `options` without the keys whose value is None."""
    return {key: value for key, value in options.items() if value is not None}


def _list_sourced_names(nlp: Language) -> list[str]:
    """Return the names of the components that a pipeline's config loaded with `source =`."""
    # In `nlp.config`, spaCy has already replaced each `source` with the component's factory.
    return list(nlp.meta.get("_sourced_vectors_hashes", ()))


def list_unsourced_textcats(nlp: Language) -> list[WeakTextCategorizer]:
    """Return the `weak_textcat` components to fit: those that are not loaded with `source =`."""
    sourced_names = _list_sourced_names(nlp)
    return [
        pipe
        for name, pipe in nlp.pipeline
        if isinstance(pipe, WeakTextCategorizer) and name not in sourced_names
    ]


def initialize_other_components(nlp: Language) -> None:
    """Initialize the components other than `weak_textcat`, skipping sourced components.

    A sourced component is one that the config loads with `source =`. Raise `InputError` if a
    component to initialize is trainable.
    """
    skipped_names = [textcat.name for textcat in list_unsourced_textcats(nlp)]
    skipped_names += _list_sourced_names(nlp)
    trainable_names = [name for name, pipe in nlp.pipeline if getattr(pipe, "is_trainable", False)]
    if untrained_names := [name for name in trainable_names if name not in skipped_names]:
        raise InputError(
            f"Expected only weak_textcat to need training, but {format_values(untrained_names)} "
            "would be saved untrained. Load it with `source =`, or use `spacy train`."
        )
    with nlp.select_pipes(disable=skipped_names):
        nlp.initialize()


def _read_config(name: str, overrides: dict[str, Any]) -> Config:
    """Load a shipped config by name, or a config file by path, and apply `overrides`."""
    shipped_paths = {
        path.stem: path for path in (get_template_directory() / "configs").glob("*.cfg")
    }
    path = shipped_paths.get(name, Path(name))
    if not path.is_file():
        raise InputError(
            f"Expected --config to be {format_values(shipped_paths)} or a config file, but got "
            f"{name!r}. Check the path."
        )
    # spaCy accepts any new key under [paths], so it would silently ignore a misspelt one.
    valid_keys = [f"paths.{key}" for key in load_config(path).get("paths", {})]
    unknown_keys = [key for key in overrides if key.startswith("paths.") and key not in valid_keys]
    if unknown_keys:
        raise InputError(
            f"Expected one of {format_values(valid_keys)}, but got {format_values(unknown_keys)}. "
            "Correct the override."
        )
    return load_config(path, overrides=overrides)

"""The saved pipeline that `weak train --from` starts from."""

from pathlib import Path
from typing import Any

from thinc.api import Config

from ..errors import InputError, format_values
from ..labels.label_sets import LabelSets
from .component import WeakTextCategorizer
from .loading import load_pipeline

# A warm start reads no file and contacts no LLM that its own command does not name.
_DATA_SETTINGS = ("corpus", "examples", "llm", "llm_url", "instructions", "budget")


class EarlierPipeline:
    """Supplies a new pipeline's default config, labels and columns, and the models to learn from.

    source (str): The pipeline's directory or package name.
    textcats (dict[str, WeakTextCategorizer]): Its `weak_textcat` components, by name.
    """

    def __init__(self, source: str, device: str | None) -> None:
        self.source = source
        self.nlp = load_pipeline(source, device=None)
        self.textcats = {
            name: pipe
            for name, pipe in self.nlp.components
            if isinstance(pipe, WeakTextCategorizer)
        }
        if not self.textcats:
            raise InputError(
                f"Expected --from to be a pipeline with a weak_textcat, but '{source}' has the "
                f"components [{format_values(self.nlp.component_names)}]. Use one that "
                "`spacy weak train` saved."
            )
        for textcat in self.textcats.values() if device else ():
            textcat.use_device(str(device))

    def get_config(self, overrides: dict[str, Any]) -> Config:
        """Return the pipeline's config with `overrides`, and its other components as sources."""
        config = self.nlp.config.copy()
        for name in self.nlp.component_names:
            block = config["initialize"]["components"].get(name, {})
            if name in self.textcats:
                block.update({key: None for key in _DATA_SETTINGS if key in block})
            else:
                config["components"][name] = {"source": self.source}
                block.clear()
        return Config().from_str(config.to_str(), interpolate=False, overrides=overrides)

    def get_label_sets(self) -> LabelSets:
        """Return each component's labels, with an LLM's descriptions, and its output keys."""
        return {
            name: textcat.label_set.to_dict()
            | {"label_prefix": textcat.label_prefix, "spans_key": textcat.spans_key}
            for name, textcat in self.textcats.items()
        }

    def get_columns(self) -> tuple[list[str], list[str]]:
        """Return the text columns and the metadata columns of the last fit."""
        textcat = next(iter(self.textcats.values()))
        return textcat.text_columns, textcat.meta_fields

    def find_source(self, textcat: WeakTextCategorizer) -> WeakTextCategorizer | None:
        """Return the component that `textcat` continues, or None if it is a new label set.

        That is the one with the same name, or else the one with the most labels in common.
        """
        if textcat.name in self.textcats:
            return self.textcats[textcat.name]

        def count_common_labels(source: WeakTextCategorizer) -> int:
            """Count the named labels of `source` that `textcat` has too."""
            return sum(textcat.label_set.has_label(label.name) for label in source.label_set.labels)

        source = max(self.textcats.values(), key=count_common_labels)
        return source if 2 * count_common_labels(source) > len(source.label_set.labels) else None

    def is_saved_at(self, directory: Path) -> bool:
        """Return whether this pipeline was loaded from `directory`."""
        return self.nlp.path is not None and Path(self.nlp.path).resolve() == directory.resolve()

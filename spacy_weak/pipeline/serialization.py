"""Format and integrity checks of a saved component, and removal of private config values."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.util import load_config, load_model_from_config
from thinc.api import Model

from ..errors import InputError, format_error
from ..io.output_validation import is_pipeline
from ..labels import LabelSet
from .license_notices import write_notices
from .method_registry import defer_method_setting

# Format 2 adds keyed fingerprints and cleaning. Format 1 loads without migration.
FORMAT_VERSION = 2
LOCAL_DIRECTORY_PLACEHOLDER = "<local folder>"
# In `cfg`, the records before an LLM described them. It is absent if they equal `labels`.
_CONFIGURED_LABELS_KEY = "configured_labels"
_CHECKSUM_FILE = "model.crc32"
_PATH_VARIABLE = re.compile(r"\$\{paths[.:](\w+)\}")
_VARIABLE = re.compile(r"\$\{([\w.:]+)\}")
_DATA_KEYS = ("corpus", "examples", "path", "train", "dev")


def build_initial_cfg(labels: LabelSet) -> dict[str, Any]:
    """Return an unfitted component's `cfg`: the format version and the label settings."""
    return {"format_version": FORMAT_VERSION, **labels.to_dict()}


def check_format(cfg: dict[str, Any]) -> None:
    """Raise an InputError if this version cannot load the format of `cfg`."""
    if cfg["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"Expected a pipeline in format {FORMAT_VERSION} or earlier, but this one is in "
            f"format {cfg['format_version']}. Upgrade spacy-weak to open it."
        )


@contextmanager
def wrap_deserialization_errors(source_name: str) -> Iterator[None]:
    """Convert an exception during loading to an InputError that names `source_name`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"Expected a saved weak_textcat in {source_name}, but it is damaged or incomplete: "
            f"{format_error(error)}. Copy the pipeline again, or train it again."
        ) from error


def finalize_output_directory(directory: Path, name: str, model: Model) -> None:
    """Write the checksum of the model file in the saved component's `directory`.

    If that is inside a saved pipeline, also remove private values from the pipeline's config.cfg,
    and write the licence notices of `model`.
    """
    # A corrupted byte in the weights would load without an error, and give wrong scores.
    if (directory / "model").exists():
        (directory / _CHECKSUM_FILE).write_text(_compute_checksum(directory / "model"))
    if directory.name == name and is_pipeline(directory.parent):
        _sanitize_config_file(directory.parent / "config.cfg", name)
        write_notices(directory.parent, model)


def verify_checksum(directory: Path) -> None:
    """Raise a ValueError if the model file does not match its checksum, where one was saved."""
    path = directory / _CHECKSUM_FILE
    if path.exists() and path.read_text() != _compute_checksum(directory / "model"):
        raise ValueError("its model file has changed since it was saved")


def _compute_checksum(path: Path) -> str:
    """Return the CRC-32 of the file at `path`, as eight hexadecimal digits."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return f"{crc:08x}"


def load_saved_labels(cfg: dict[str, Any], configured_labels: LabelSet) -> LabelSet:
    """Return the labels in `cfg`. Raise an InputError if `configured_labels` contradict them."""
    check_format(cfg)
    saved_labels = LabelSet.parse(cfg["labels"], cfg["exclusive"], cfg["other"])
    expected_labels = get_configured_labels(cfg, saved_labels)
    if configured_labels.labels and (
        _get_comparison_key(configured_labels) != _get_comparison_key(expected_labels)
    ):
        saved, configured = expected_labels.to_dict(), configured_labels.to_dict()
        key = next(key for key in ("exclusive", "other", "labels") if saved[key] != configured[key])
        raise InputError(
            f"Expected the `{key}` that this pipeline was saved with, {saved[key]!r:.300}, but its "
            f"config has {configured[key]!r:.300}. Remove the change, or add a new weak_textcat "
            "with the new setting and fit that."
        )
    return saved_labels


def get_configured_labels(cfg: dict[str, Any], labels: LabelSet) -> LabelSet:
    """Return a component's `labels` without the fields that an LLM wrote during its last fit."""
    if _CONFIGURED_LABELS_KEY not in cfg:
        return labels
    return LabelSet.parse(cfg[_CONFIGURED_LABELS_KEY], labels.exclusive, labels.other)


def set_fitted_labels(cfg: dict[str, Any], labels: LabelSet, configured_labels: LabelSet) -> None:
    """Store the `labels` that a fit used in `cfg`, and `configured_labels` if they differ."""
    cfg.update(labels.to_dict())
    cfg.pop(_CONFIGURED_LABELS_KEY, None)
    if labels != configured_labels:
        cfg[_CONFIGURED_LABELS_KEY] = configured_labels.to_dict()["labels"]


def _get_comparison_key(labels: LabelSet) -> tuple[bool, list[str]]:
    """Return a key for comparing label sets, ignoring label order and repeated "$" characters.

    A config doubles every "$" each time that it is saved and loaded.
    """
    records = [*map(json.dumps, labels.to_dict()["labels"]), repr(labels.other)]
    return labels.exclusive, sorted(re.sub(r"\$+", "$", record) for record in records)


def _sanitize_config_file(path: Path, name: str) -> None:
    """Remove data paths, local directories and the LLM's URL from a config, and defer its method.

    spaCy writes the config just before the components, and has no hook that covers
    `assemble`, `train` and `to_disk` alike. The config in memory is still in use, and is unchanged.
    """
    config = load_config(path)
    original_text = config.to_str()
    remove_llm_url(config, name)
    _remove_data_paths(config, name)
    _remove_encoder_paths(config, name)
    if "method" in (component := config["components"].get(name, {})):
        component["method"] = defer_method_setting(component["method"])
    if config.to_str() != original_text:
        config.to_disk(path)


def _remove_data_paths(config: dict[str, Any], name: str) -> None:
    """Set the corpus and example file paths in `config` to None, in place.

    This covers [paths], [corpora] and component `name`'s [initialize] block. A reference to a
    [paths] variable is kept, and the variable is set to None.
    """
    paths = config.get("paths", {})
    for section in (_get_initialize_block(config, name), config.get("corpora", {})):
        for block, key, value in _walk_settings(section):
            if key in _DATA_KEYS:
                variables = _PATH_VARIABLE.findall(str(value))
                paths.update(dict.fromkeys(variables))
                block[key] = value if variables else None
    paths.update({key: None for key in _DATA_KEYS if key in paths})


def _remove_encoder_paths(config: dict[str, Any], name: str) -> None:
    """Replace each encoder setting that is a local directory with a placeholder."""
    paths = config.get("paths", {})
    for block, key, value in _walk_settings(config["components"].get(name, {})):
        if key.endswith("encoder") and isinstance(value, str):
            if variable := _PATH_VARIABLE.fullmatch(value):
                block, key = paths, variable[1]
            if block[key] and Path(block[key]).is_dir():
                block[key] = LOCAL_DIRECTORY_PLACEHOLDER


def remove_llm_url(config: dict[str, Any], name: str) -> None:
    """Set component `name`'s `llm_url`, and each variable that it references, to None."""
    initialize_block = _get_initialize_block(config, name)
    if "llm_url" not in initialize_block:
        return
    for variable in _VARIABLE.findall(str(initialize_block["llm_url"])):
        *sections, key = re.split("[.:]", variable)
        block = reduce(lambda parent, section: parent.get(section, {}), sections, config)
        if key in block:
            block[key] = None
    initialize_block["llm_url"] = None


def _get_initialize_block(config: dict[str, Any], name: str) -> dict[str, Any]:
    """Return the [initialize.components.<name>] block of `config`, or `{}` if it is absent."""
    return config.get("initialize", {}).get("components", {}).get(name, {})


def _walk_settings(block: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Yield (containing block, key, value) for each setting in `block`, at any depth."""
    for key, value in list(block.items()):
        if isinstance(value, dict):
            yield from _walk_settings(value)
        else:
            yield block, key, value


def make_forget_words() -> Callable[[Language], Language]:
    """Return a callback that copies a pipeline without the strings in its vocabulary.

    It is registered as `spacy-weak.ForgetWords.v1`, for [training.before_to_disk].
    """
    return _copy_without_vocab


def _copy_without_vocab(nlp: Language) -> Language:
    """Return a copy of `nlp` without the words that the training loop tokenized."""
    copy = load_model_from_config(nlp.config, meta=nlp.meta)
    return copy.from_bytes(nlp.to_bytes(exclude=["vocab"]), exclude=["vocab"])

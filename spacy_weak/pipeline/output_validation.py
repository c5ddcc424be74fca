"""Checking that a pipeline's output directory can be replaced without losing other files."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..errors import InputError, format_values
from ..io.atomic_write import FINDER_METADATA_FILE
from ..io.output_validation import InputPaths, check_output_path, is_pipeline
from .license_notices import NOTICES_FILE

_PIPELINE_FILES = (
    "config.cfg",
    "meta.json",
    "tokenizer",
    "vocab",
    "vocab/key2row",
    "vocab/lookups.bin",
    "vocab/strings.json",
    "vocab/vectors",
    "vocab/vectors.cfg",
)
_COMPONENT_FILES = ("cfg", "model", "model.crc32")


def check_output_directory(output: Path, inputs: InputPaths, nlp: Language, name: str) -> None:
    """Raise `InputError` unless `output` is new, empty or contains only an earlier pipeline.

    Saving replaces the whole directory, so any other file in it would be lost.

    inputs (InputPaths): The paths that `output` must not replace.
    name (str): The name of the component that is not yet fitted.
    """
    if output.is_file():
        problem = "is a file"
    elif unrelated_files := _list_unrelated_files(output, nlp, name):
        problem = f"holds {format_values(unrelated_files, 3)}"
    else:
        check_output_path(output, inputs)
        return
    raise InputError(
        f"Expected a new directory or an earlier pipeline to replace, but '{output}' {problem}. "
        "Choose another output directory, or move that away."
    )


def list_config_paths(config: dict[str, Any]) -> list[str]:
    """Return the values of all settings that may be the path of an input file or directory."""
    data_sections = {section: config.get(section, {}) for section in ("paths", "initialize")}
    data_paths = [
        value for key, value in _iter_string_settings(data_sections) if not key.endswith("_column")
    ]
    model_paths = [
        value
        for key, value in _iter_string_settings(config["components"])
        if key.endswith(("source", "encoder"))
    ]
    return data_paths + model_paths


def _iter_string_settings(block: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield (key, string) for each string in `block`, including nested blocks and lists."""
    for key, value in block.items():
        if isinstance(value, dict):
            yield from _iter_string_settings(value)
        else:
            items = value if isinstance(value, list) else [value]
            yield from ((key, item) for item in items if isinstance(item, str))


def _list_unrelated_files(directory: Path, nlp: Language, name: str) -> list[str]:
    """Return the relative paths in `directory` that saving `nlp` would not write."""
    if not is_pipeline(directory):
        return sorted(
            path.name for path in directory.glob("*") if path.name != FINDER_METADATA_FILE
        )
    pipeline_paths = {*_PIPELINE_FILES, name, *(f"{name}/{file}" for file in _COMPONENT_FILES)}
    if _is_generated_notice(directory / NOTICES_FILE):
        pipeline_paths.add(NOTICES_FILE)
    # The files of the tokenizer and the other components are only known by serializing them.
    with tempfile.TemporaryDirectory() as temporary_directory:
        nlp.to_disk(temporary_directory, exclude=["vocab", name])
        pipeline_paths |= _list_relative_paths(Path(temporary_directory))
    return sorted(_list_relative_paths(directory) - pipeline_paths)


def _is_generated_notice(path: Path) -> bool:
    """Return whether `path` is a licence notices file with no user text before its heading."""
    return path.is_file() and b"listed by spacy-weak" in path.read_bytes().partition(b"\n")[0]


def _list_relative_paths(directory: Path) -> set[str]:
    """Return the relative path of everything below `directory`, except .DS_Store files."""
    paths = (path for path in directory.rglob("*") if path.name != FINDER_METADATA_FILE)
    return {path.relative_to(directory).as_posix() for path in paths}

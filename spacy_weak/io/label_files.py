"""Reading of the `labels` setting from a file or a comma-separated list, and writing of it."""

import csv
import json
import os
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from ..labels.label_sets import LABEL_SETS_KEY, LabelSets, parse_label_sets
from ..labels.taxonomy_parser import parse_label_paths, parse_label_tree
from ..utils import limits
from .byte_source import ByteSource, get_file_format
from .chat_replies import is_chat_reply, parse_chat_reply
from .output_validation import InputPaths, check_output_path
from .text_decoding import read_text
from .writers import open_text_output

_RECORD_FILE_FORMATS = (".yml", ".yaml", ".json")
_LABELS_FILE_FORMATS = (".txt", ".md", *_RECORD_FILE_FORMATS)


def read_labels(source: str, encoding: str | None = None) -> list[Any]:
    """Return the label entries from the file `source`, or from its comma-separated names.

    Raise `InputError` if there are none, or if the file has `label_sets`.
    """
    labels = read_labels_or_sets(source, encoding)
    if isinstance(labels, dict):
        raise InputError(
            f"Expected one set of labels, but '{source}' has `{LABEL_SETS_KEY}`, which only "
            "`weak train` reads. Copy the labels of one set to a file of their own."
        )
    return labels


def read_labels_or_sets(source: str, encoding: str | None = None) -> list[Any] | LabelSets:
    """Return the entries of `read_labels`, or each set's settings if the file has `label_sets`."""
    path = Path(source)
    file_formats = (*_LABELS_FILE_FORMATS, ".csv", ".xlsx")
    has_file_extension = "," not in source and get_file_format(path) in file_formats
    # Unlike Path.is_file, this does not raise on a list longer than a file name may be.
    if (os.path.exists(source) and not os.path.isdir(source)) or has_file_extension:  # noqa: PTH110, PTH112
        labels = _read_labels_file(path, encoding)
    else:
        labels = _split_names(source)
    if not labels:
        raise InputError(
            f"Expected category names, but {source!r} holds none. Pass a file with one name "
            "per line, or a list such as billing,delivery."
        )
    return labels if isinstance(labels, dict) else parse_label_paths(labels)


def _split_names(names: str) -> list[str]:
    """Split a comma-separated list. As in CSV, a quoted name may contain a comma."""
    rows = csv.reader(names.strip().splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row]


def _read_labels_file(path: Path, encoding: str | None) -> list[Any] | LabelSets:
    """Return the label entries of a file of names, JSON or YAML records, or a chat reply."""
    source = ByteSource(path, encoding)
    file_format = get_file_format(path)
    if file_format not in (*_LABELS_FILE_FORMATS, ""):
        raise InputError(
            f"Expected a .txt, .md, .yml or .json labels file, but got '{path}'. "
            "Save the names as .txt, one per line, with no header."
        )
    text = read_text(source, limits.MAX_LABEL_CHARACTERS)
    if file_format in (".txt", "") and not is_chat_reply(text):
        return [name for line in text.split("\n") if (name := line.strip())]
    try:
        data = _parse_records(text, file_format)
    except RecursionError:
        raise InputError(
            f"Expected a list of names or records in '{path}', but it is nested hundreds of "
            "levels deep. Flatten it."
        ) from None
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"Could not read the labels in '{path}'. Correct this: {error}") from None
    # The document in a code fence is returned in a list.
    document = data[0] if isinstance(data, list) and len(data) == 1 else data
    if isinstance(document, dict) and LABEL_SETS_KEY in document:
        return parse_label_sets(document, f"'{path}'")
    if isinstance(data, dict) and "labels" in data:
        data = data["labels"]
    if not isinstance(data, list | dict | None):
        raise InputError(
            f"Expected a list of names or records in '{path}', but got a {type(data).__name__}. "
            "Write one entry per label, each a name or a record with `name`."
        )
    return parse_label_tree(data or [], f"'{path}'")


def _parse_records(text: str, file_format: str) -> Any:
    """Parse `text` in its file's format, or else as a chat assistant's reply."""
    try:
        # The parsers produce only strings, so the names `no` and `1.0` stay as typed.
        if file_format == ".json":
            return json.loads(text, parse_int=str, parse_float=str)
        if file_format in _RECORD_FILE_FORMATS:
            return yaml.load(text, yaml.BaseLoader)
    except ValueError, yaml.YAMLError:
        if not is_chat_reply(text):
            raise
    return parse_chat_reply(text)


def check_labels_output(path: Path, inputs: InputPaths, *, overwrite: bool) -> None:
    """Raise an InputError unless `write_labels` can write `path` without replacing other work."""
    if get_file_format(path) not in _RECORD_FILE_FORMATS or path.is_dir():
        raise InputError(
            f"Expected a .yml or .json file to write the labels to, but got '{path}'. "
            "Choose a name such as described.yml."
        )
    check_output_path(path, inputs)
    if path.is_file() and path.stat().st_size and not overwrite:
        raise InputError(
            f"Expected a new file, but '{path}' exists, and may have your edits. Choose another "
            "name, or pass --overwrite."
        )


def write_labels(path: Path, records: list[dict[str, Any]]) -> None:
    """Write label records as JSON or YAML, depending on the extension of `path`."""
    with open_text_output(path) as file:
        if get_file_format(path) == ".json":
            file.write(json.dumps(records, ensure_ascii=False, indent=2) + "\n")
        else:
            yaml.safe_dump(records, file, allow_unicode=True, sort_keys=False, width=1000)

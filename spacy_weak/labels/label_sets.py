"""The `label_sets` key of a labels file, which names several independent sets of labels."""

import re
import reprlib
from typing import Any

from ..errors import InputError, format_values
from ..utils import limits
from .taxonomy_parser import parse_label_paths, parse_label_tree

LABEL_SETS_KEY = "label_sets"
_SET_KEYS = ("labels", "exclusive", "other")
# A set's name is also a config section and a directory of the saved pipeline.
_SET_NAME = re.compile(r"[^\W\d]\w{0,63}")
_RESERVED_NAMES = ("vocab", "tokenizer")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_MAX_LABEL_SETS = 50

# The component settings of each set, by its name.
LabelSets = dict[str, dict[str, Any]]


def parse_label_sets(data: dict[str, Any], location: str) -> LabelSets:
    """Map each set's name to its component's `labels`, and `exclusive` and `other` if stated.

    data (dict): The contents of a labels file that has the key `label_sets`.
    location (str): That file, for error messages.
    """
    label_sets = data[LABEL_SETS_KEY]
    if len(data) > 1 or not isinstance(label_sets, dict) or not label_sets:
        raise InputError(
            f"Expected only `{LABEL_SETS_KEY}` in {location}, with each set's name and labels "
            f"below it, but got {reprlib.repr(data):.200}. Indent a line per set, such as "
            "`urgency: [urgent, routine]`."
        )
    limits.check_limit(location, len(label_sets), _MAX_LABEL_SETS, "label sets", "Split the file.")
    used_names = set(_RESERVED_NAMES)
    for name in label_sets:
        if not _SET_NAME.fullmatch(name) or name.casefold() in used_names:
            raise InputError(
                f"Expected each label set in {location} to have a distinct name of letters, digits "
                f"and underscores, other than {format_values(_RESERVED_NAMES)}, but got "
                f"{name!r:.80}. Rename it."
            )
        used_names.add(name.casefold())
    return {
        name: _parse_label_set(value, f"the label set {name!r} of {location}")
        for name, value in label_sets.items()
    }


def _parse_label_set(value: Any, location: str) -> dict[str, Any]:
    """Parse one set: its labels, or a record with `labels`, `exclusive` and `other`."""
    is_record = isinstance(value, dict) and not value.keys().isdisjoint(_SET_KEYS[:2])
    settings = dict(value) if is_record else {"labels": value}
    if unknown_keys := [key for key in settings if key not in _SET_KEYS]:
        raise InputError(
            f"Expected the keys {format_values(_SET_KEYS)} in {location}, but got "
            f"{format_values(unknown_keys)}. Rename or remove it."
        )
    labels = settings.get("labels")
    if not labels or not isinstance(labels, list | dict):
        raise InputError(
            f"Expected a list of labels in {location}, but got {reprlib.repr(labels)}. "
            "Write it as [urgent, routine]."
        )
    settings["labels"] = parse_label_paths(parse_label_tree(labels, location))
    if "exclusive" in settings:
        exclusive = settings["exclusive"]
        key = str(exclusive).lower() if isinstance(exclusive, str | bool) else None
        if key not in _BOOLEANS:
            raise InputError(
                f"Expected `exclusive` to be true or false in {location}, but got "
                f"{reprlib.repr(exclusive)}. Correct it."
            )
        settings["exclusive"] = _BOOLEANS[key]
    if settings.get("other") in ("", "~", "null"):
        settings["other"] = None
    return settings

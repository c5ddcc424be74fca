"""Conversion of the paths and nested lists in a labels file to records with `parents`."""

import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from ..utils import limits
from .label import LABEL_LIMIT_HINT, PATH_SEPARATOR, RECORD_KEYS, normalize_name, split_label_path

_CHILDREN_KEY = "children"
_TREE_RECORD_KEYS = {*RECORD_KEYS, _CHILDREN_KEY}
_NULL_VALUES = (None, "", "~", "null")
# As in "age > 65" or "refund > $100".
_COMPARISON = re.compile(r">\s*(=|\W?[\d.,]+\W?\s*$)")

# The names of an entry's ancestors from the root down, and the entry as a name or a record.
_Node = tuple[tuple[str, ...], Any]


def parse_label_paths(entries: list[Any]) -> list[Any]:
    """Convert names such as `Hardware > Printers` to records, and add their missing ancestors.

    Return `entries` unchanged unless a path has the same root as another entry. Names are never
    changed.
    """
    paths = {
        entry: split_label_path(entry)
        for entry in entries
        if isinstance(entry, str) and not _COMPARISON.search(entry)
    }
    root_counts = Counter(normalize_name(path[0]) for path in paths.values())
    if not any(
        len(path) > 1 and root_counts[normalize_name(path[0])] > 1 for path in paths.values()
    ):
        return entries
    names = {tuple(map(normalize_name, path)): entry for entry, path in paths.items()}
    records: list[Any] = []
    for entry in entries:
        path = paths.get(entry, []) if isinstance(entry, str) else []
        _check_limits(len(records), len(path))
        parents: list[str] = []
        for end in range(1, len(path)):
            if (key := tuple(map(normalize_name, path[:end]))) not in names:
                names[key] = PATH_SEPARATOR.join(path[:end])
                records.append({"name": names[key], "parents": parents})
            parents = [names[key]]
        records.append({"name": entry, "parents": parents} if parents else entry)
    return records


def parse_label_tree(tree: Any, location: str) -> list[Any]:
    """Flatten nested labels to records. A name that occurs twice is replaced by its whole path.

    location (str): The source of `tree`, for error messages.
    """
    nodes: list[_Node] = []
    for ancestors, entry in _walk_tree(tree, (), location):
        nodes.append((ancestors, entry))
        _check_limits(len(nodes), len(ancestors) + 1)
    name_counts = Counter(normalize_name(_get_name(entry)) for _, entry in nodes)

    def get_unique_name(path: tuple[str, ...]) -> str:
        """Return the last name of `path`, or the joined path if that name occurs twice."""
        return PATH_SEPARATOR.join(path) if name_counts[normalize_name(path[-1])] > 1 else path[-1]

    def add_parent(ancestors: tuple[str, ...], entry: Any) -> Any:
        """Return `entry` as a record with its parent. A root or unnamed entry is unchanged."""
        name = _get_name(entry)
        if not ancestors or not name.strip():
            return entry
        record = entry if isinstance(entry, dict) else {}
        extra_parents = record.get("parents") or []
        if not isinstance(extra_parents, list):
            extra_parents = [extra_parents]
        parents = [get_unique_name(ancestors), *extra_parents]
        return record | {"name": get_unique_name((*ancestors, name)), "parents": parents}

    return [add_parent(ancestors, entry) for ancestors, entry in nodes]


def _walk_tree(branch: Any, ancestors: tuple[str, ...], location: str) -> Iterator[_Node]:
    """Yield (ancestor names, label entry without `children`) for nested labels, depth-first."""
    for entry in branch if isinstance(branch, list) else [branch]:
        if not isinstance(entry, dict):
            yield ancestors, entry
            continue
        is_record = "name" in entry or entry.keys() <= _TREE_RECORD_KEYS
        records = (
            [entry]
            if is_record
            else (_build_record(name, value, location) for name, value in entry.items())
        )
        for record in records:
            yield ancestors, {key: value for key, value in record.items() if key != _CHILDREN_KEY}
            if (children := record.get(_CHILDREN_KEY)) not in _NULL_VALUES:
                yield from _walk_tree(children, (*ancestors, _get_name(record)), location)


def _build_record(name: str, value: Any, location: str) -> dict[str, Any]:
    """Convert `name: value` to a label record. `value` is the label's fields or its children."""
    if isinstance(value, dict) and value.keys() <= _TREE_RECORD_KEYS - {"name"}:
        return {"name": name, **value}
    if value not in _NULL_VALUES and not isinstance(value, list | dict):
        raise InputError(
            f"Expected a list of names or records under {name!r:.80} in {location}, but got "
            f"{reprlib.repr(value)}. Write children as a list, and anything else in a record "
            "with `name` and `description`."
        )
    return {"name": name, _CHILDREN_KEY: value}


def _get_name(entry: Any) -> str:
    """Return the name of `entry`, or "" if it is not a string, which `LabelSet.parse` reports."""
    name = entry.get("name") if isinstance(entry, dict) else entry
    return name if isinstance(name, str) else ""


def _check_limits(label_count: int, depth: int) -> None:
    """Raise an InputError if `label_count` or the taxonomy's `depth` exceeds its limit."""
    limits.check_limit("`labels`", label_count, limits.MAX_LABELS, "labels", LABEL_LIMIT_HINT)
    limits.check_limit(
        "`labels`", depth, limits.MAX_TAXONOMY_DEPTH, "levels", "Flatten the deepest."
    )

"""Extraction of a row's metadata from columns, or from the keys of a column of objects."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..errors import InputError, format_values
from ..labels import normalize_name
from .cell_conversion import is_blank
from .columns import Row
from .table import Table


class _FieldPath(NamedTuple):
    """A column's name, and a key in that column's objects or None for the whole cell."""

    column: str
    key: str | None

    @property
    def name(self) -> str:
        """The object key, or the column's name if there is no key."""
        return self.key or self.column


def make_metadata_reader(
    table: Table, names: Sequence[str], required: bool
) -> Callable[[Row], Row]:
    """Return a function that extracts the non-empty metadata fields from a row of `table`.

    names (Sequence[str]): Column names or object keys, each possibly a comma-separated list.
        A column of objects produces one field per key.
    required (bool): Whether to raise `InputError` for a name that the table lacks.
    """
    field_paths = _select_field_paths(table, names, required)
    repeats = {column: table.get_repeated_columns(column) for column, _ in field_paths.values()}

    def read_metadata(row: Row) -> Row:
        fields: Row = {}
        for name, (column, key) in field_paths.items():
            value = row.get(column)
            if len(repeats[column]) > 1 and not key:
                cells = (row.get(repeat.name) for repeat in repeats[column])
                value = [cell for cell in cells if not is_blank(cell)] or None
            nested_fields = _parse_object(value)
            if key:
                fields[name] = nested_fields.get(key)
            else:
                fields |= nested_fields or {name: value}
        return {name: value for name, value in fields.items() if value not in (None, "", {})}

    return read_metadata


def _select_field_paths(
    table: Table, names: Sequence[str], required: bool
) -> dict[str, _FieldPath]:
    """Map each requested metadata field to the column, and object key, that contains it.

    If `required`, a missing field raises `InputError`, and the result uses the table's spelling of
    each name. Otherwise a missing field is omitted.
    """
    available = _index_field_paths(table) if names else {}
    selected = {}
    for entry in names:
        is_single_name = normalize_name(entry) in available
        for name in [entry] if is_single_name else map(str.strip, entry.split(",")):
            if path := available.get(normalize_name(name)):
                selected[path.name if required else name] = path
            elif required and name:
                available_names = dict.fromkeys(path.name for path in available.values())
                raise InputError(
                    f"Expected a metadata column named {name!r} in {table.source.name}, but its "
                    f"columns are {format_values(available_names, 100)}. Correct --meta-column."
                )
    return selected


def _index_field_paths(table: Table) -> dict[str, _FieldPath]:
    """Index all columns and object keys by normalized name. A column has priority over a key."""
    paths: dict[str, _FieldPath] = {}
    for _, row in table.iter_records():
        for column_name, value in row.items():
            for key in _parse_object(value):
                path = _FieldPath(column_name, key)
                paths[normalize_name(key)] = path
                paths[normalize_name(f"{column_name}.{key}")] = path
    for column in table.columns:
        paths[normalize_name(column.name)] = _FieldPath(column.name, None)
    return paths


def _parse_object(value: Any) -> dict[str, Any]:
    """Return the dict or JSON object in a cell, or an empty dict for any other value."""
    if isinstance(value, str) and value.startswith('{"'):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, dict) else {}

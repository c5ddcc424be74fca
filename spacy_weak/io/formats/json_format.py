"""Reading and writing of JSON Lines and of JSON arrays, which may be wrapped in an object."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from ...errors import InputError, format_values
from ...utils import limits
from ..byte_source import ByteSource, get_file_format
from ..cell_conversion import to_json
from ..columns import TEXT_COLUMNS, ColumnNames, ParsedTable, Record, Row, find_name_rank
from .json_scanner import JsonScanner


def read_json(
    source: ByteSource, column_names: ColumnNames = TEXT_COLUMNS, array_key: str | None = None
) -> ParsedTable:
    """Read JSON Lines or a JSON array, regardless of the extension.

    array_key (str | None): The key of the records in a wrapper object, such as "data.items".
    """
    key_path = _find_record_array(source, column_names, array_key)
    scanner = JsonScanner(source)
    if key_path is None:
        return [], _iter_top_level_records(scanner)
    return [], _iter_wrapped_records(scanner, key_path)


def is_json_lines(source: ByteSource, column_names: ColumnNames) -> bool:
    """Return whether the top-level values of `source` are records, and not a wrapper of them."""
    return _find_record_array(source, column_names, None) is None


def parse_json_line(source: ByteSource, line_number: int, line: str) -> list[Record]:
    """Return the records in one line of JSON Lines, or raise `InputError`."""
    return list(_iter_top_level_records(JsonScanner(source, iter([line]), line_number)))


@dataclass
class _Outline:
    """The structure of a top-level object.

    scalar_keys (set[str]): Its keys whose values are neither arrays nor objects.
    array_columns (dict[tuple[str, ...], set[str]]): The keys of the objects in each array, by the
        array's key path. The set is empty for an array of other values.
    member_count (int): The number of its values that are not objects, at any depth.
    """

    scalar_keys: set[str] = field(default_factory=set)
    array_columns: dict[tuple[str, ...], set[str]] = field(default_factory=dict)
    member_count: int = 0

    def read_member(self, scanner: JsonScanner, key_path: tuple[str, ...]) -> None:
        """Consume the JSON value at `key_path`, and record its key or its array's column names."""
        self.member_count += 1
        if scanner.peek() != "[":
            scanner.read_value()
            if len(key_path) == 1:
                self.scalar_keys.add(key_path[0])
            return
        columns = self.array_columns[key_path] = set()
        for _ in scanner.walk_array():
            value = scanner.read_value()
            if isinstance(value, dict) and len(columns) <= limits.MAX_COLUMNS:
                columns.update(value)


def _read_outline(source: ByteSource) -> _Outline | None:
    """Return the keys and arrays of a JSON file that is exactly one object, and otherwise None."""
    scanner = JsonScanner(source)
    outline = _Outline()
    if scanner.peek() != "{":
        return None
    try:
        for key_path in scanner.walk_object():
            outline.read_member(scanner, key_path)
    except InputError:
        if any(outline.array_columns.values()):
            raise
        # It is a malformed record, which `_iter_top_level_records` reports by its first line.
        return None
    return None if scanner.peek() else outline


def _find_record_array(
    source: ByteSource, column_names: ColumnNames, array_key: str | None
) -> tuple[str, ...] | None:
    """Return the key path of the array of records inside a file's JSON wrapper object.

    Use `array_key` if it is set, and otherwise the array with the best text column name. Return
    None if the top-level values are the records. Raise `InputError` if `array_key` is unknown or
    the choice is ambiguous.
    """
    outline = _read_outline(source)
    if outline is None or not outline.array_columns:
        return None
    arrays = outline.array_columns
    key_paths = {".".join(key_path): key_path for key_path in arrays}
    if array_key:
        if array_key not in key_paths:
            raise InputError(
                f"Expected --sheet to be one of {format_values(key_paths)}, the arrays in "
                f"{source.name}, but got {array_key!r}. Correct it."
            )
        return key_paths[array_key]
    ranks = {path: find_name_rank(columns, column_names) for path, columns in arrays.items()}
    best_rank = min((rank for rank in ranks.values() if rank is not None), default=None)
    scalar_rank = find_name_rank(outline.scalar_keys, column_names)
    candidates = [path for path in arrays if ranks[path] == best_rank]
    if scalar_rank is not None:
        is_json_lines = get_file_format(source.path) in (".jsonl", ".ndjson")
        is_record = "text" in outline.scalar_keys or is_json_lines
        if is_record or best_rank is None or scalar_rank < best_rank:
            return None
    elif best_rank is None:
        if outline.member_count == 1 and find_name_rank(candidates[0], column_names) is None:
            return candidates[0]
        # No array has a text column, so the error message should list the widest array's columns.
        widest = max(arrays, key=lambda path: len(arrays[path]))
        return widest if len(arrays[widest]) > 1 else None
    if len(candidates) > 1 or scalar_rank == best_rank:
        alternative = (
            ", or the whole object could be one record" if scalar_rank == best_rank else ""
        )
        raise InputError(
            f"Expected one array of records in {source.name}, but it could be "
            f"{format_values(map('.'.join, candidates))}{alternative}. Name the array with "
            "--sheet, or save only the records, in square brackets."
        )
    return candidates[0]


def _iter_wrapped_records(scanner: JsonScanner, array_path: tuple[str, ...]) -> Iterator[Record]:
    """Yield (line number, row) for each element of the array at `array_path` in a JSON object."""
    for key_path in scanner.walk_object():
        if scanner.peek() != "[":
            scanner.read_value()
            continue
        for _ in scanner.walk_array():
            if key_path == array_path:
                yield scanner.line_number, scanner.read_row()
            else:
                scanner.read_value()


def _iter_top_level_records(scanner: JsonScanner) -> Iterator[Record]:
    """Yield (line number, row) for each value of JSON Lines or of a top-level JSON array."""
    in_array = scanner.accept("[")
    while scanner.peek() not in ("", "]"):
        yield scanner.line_number, scanner.read_row()
    if in_array and not scanner.accept("]"):
        scanner.raise_syntax_error("the end of the file, with the array still open")
    if scanner.peek():
        scanner.raise_syntax_error("more content after a closing bracket")


def write_json_lines(file: IO[str], rows: Iterable[Row]) -> None:
    """Write each row to `file` as one line of JSON."""
    file.writelines(f"{to_json(row)}\n" for row in rows)


def write_json_array(file: IO[str], rows: Iterable[Row]) -> None:
    """Stream `rows` to `file` as one JSON array, with one object per line."""
    file.write("[")
    separator = ""
    for row in rows:
        file.write(f"{separator}\n{to_json(row)}")
        separator = ","
    file.write("\n]\n")

"""Table columns, their statistics, and the lookup of a column by name."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..labels import normalize_name
from .cell_conversion import get_utf16_length

# The default column names, in groups of decreasing priority. Names in a group rank equally.
TEXT_COLUMNS = (
    ("text",),
    ("body", "message", "content", "review", "comment", "description", "sentence", "document"),
)
LABEL_COLUMNS = (("label", "labels"), ("category", "class", "cats"))

# Groups of normalized candidate names, in decreasing priority.
ColumnNames = Sequence[Sequence[str]]
Row = dict[str, Any]
# The number of the line or worksheet row at which a row starts, and the row.
Record = tuple[int, Row]


@dataclass
class Column:
    """A column, with statistics of its values over the whole file.

    name (str): The column's unique key in a row.
    heading (str | None): The original heading, if it is blank or repeated.
    value_types (dict[type, int]): Each value type, with the line number of its first occurrence.
    max_length (int): The length of the longest string, in characters.
    max_length_line (int): The line number of that string.
    max_utf16_length (int): The length of the longest string, in UTF-16 code units.
    max_utf16_length_line (int): The line number of that string.
    arrow_type (Any): The Arrow type, if the column was read from Parquet.
    pandas_metadata (dict[str, Any] | None): That file's pandas metadata, for this column only.
    """

    name: str
    heading: str | None = None
    value_types: dict[Any, int] = field(default_factory=dict)
    max_length: int = 0
    max_length_line: int = 0
    max_utf16_length: int = 0
    max_utf16_length_line: int = 0
    arrow_type: Any = None
    pandas_metadata: dict[str, Any] | None = None

    @property
    def title(self) -> str:
        """The heading as it appears in the file."""
        return self.name if self.heading is None else self.heading

    def update_statistics(self, values: list[Any], line_numbers: Sequence[int]) -> None:
        """Record the types and the maximum lengths of a batch of this column's values."""
        cells: Iterable[tuple[Any, int]] = zip(values, line_numbers, strict=True)
        if str in self.value_types and set(map(type, values)) == {str}:
            # Fast path: skip the strings that cannot raise either maximum.
            max_length = self.max_length
            cells = [cell for cell in cells if len(cell[0]) > max_length or not cell[0].isascii()]
        for value, line_number in cells:
            self._record_value(value, line_number)

    def _record_value(self, value: Any, line_number: int) -> None:
        """Update the maximum lengths and the recorded types with one cell. Ignore None."""
        value_type = type(value)
        if value_type is str:
            if len(value) > self.max_length:
                self.max_length = len(value)
                self.max_length_line = line_number
            if (
                2 * len(value) > self.max_utf16_length
                and (utf16_length := get_utf16_length(value)) > self.max_utf16_length
            ):
                self.max_utf16_length = utf16_length
                self.max_utf16_length_line = line_number
        elif value is None:
            return
        elif value_type is int and value.bit_length() > 63:
            value_type = str  # No typed output format stores it as a number.
        self.value_types.setdefault(value_type, line_number)


# The result of a format's reader: the columns that the file declares, and its records.
ParsedTable = tuple[list[Column], Iterator[Record]]


def build_unique_columns(headings: Sequence[str]) -> list[Column]:
    """Build one column per heading, adding the column number to a blank or repeated heading."""
    original_headings = set(headings)
    used_names = set()
    columns = []
    for number, heading in enumerate(headings, 1):
        name = heading
        while (
            not name.strip()
            or name in used_names
            or (name != heading and name in original_headings)
        ):
            name = f"{name.strip() or 'column'}_{number}"
        used_names.add(name)
        columns.append(Column(name, None if name == heading else heading))
    return columns


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Prefix "input_" to an input column's name until it is not in `used_names`."""
    while name in used_names:
        name = f"input_{name}"
    return name


def get_candidate_column_names(
    names: Sequence[str], default_names: ColumnNames = TEXT_COLUMNS
) -> ColumnNames:
    """Return the column names to search for: the user's `names`, or else `default_names`.

    `names` are normalized, and form one group of equal priority.
    """
    return (tuple(map(normalize_name, names)),) if names else default_names


def find_name_rank(headings: Iterable[Any], column_names: ColumnNames) -> int | None:
    """Return the priority (0 is best) of the best candidate column name among `headings`, or None.

    `column_names` has groups of candidate names in order of priority.
    """
    keys = {normalize_name(heading) for heading in headings if isinstance(heading, str)}
    return next((rank for rank, group in enumerate(column_names) if keys.intersection(group)), None)


def find_matching_columns(columns: Sequence[Column], column_names: ColumnNames) -> list[Column]:
    """Return the columns that match the highest-priority group of `column_names` with a match."""
    rank = find_name_rank((column.title for column in columns), column_names)
    if rank is None:
        return []
    return [column for column in columns if normalize_name(column.title) in column_names[rank]]

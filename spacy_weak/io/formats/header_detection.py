"""Detection of the header row in a CSV file or a worksheet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from ...errors import InputError, format_values
from ..byte_source import ByteSource
from ..cell_conversion import cell_to_text, is_blank
from ..columns import TEXT_COLUMNS, Column, ColumnNames, Record, find_name_rank

SAMPLE_ROW_COUNT = 50
LINE_END = re.compile(r"\r\n?|\n")
_DIGIT = re.compile(r"\d")

# The line number and the cells of a non-blank row.
NumberedRow = tuple[int, list[Any]]


@dataclass(frozen=True)
class Header:
    """The row that was selected as a table's header.

    rank (int | None): The index of the first group of candidate column names that it matches.
    """

    line_number: int
    cells: list[Any]
    rank: int | None

    def get_headings(self, source: ByteSource, column_names: ColumnNames) -> list[str]:
        """Return the header's cells as strings. Raise `InputError` if the row may be data."""
        headings = list(map(cell_to_text, self.cells))
        # A single unknown heading is equally likely to be the first text.
        if self.rank is None and count_filled_cells(self.cells) == 1:
            raise InputError(
                f"Expected a header such as {column_names[0][0]!r} in {source.name}, but "
                f"{source.location_unit} {self.line_number} is {''.join(headings)[:60]!r}. If that "
                "is the header, name it with --text-column; if the file has none, add one or save "
                "it as .txt."
            )
        if self.rank is None and find_name_rank(self.cells, column_names) is not None:
            raise InputError(
                f"{source.format_location(self.line_number)}: expected a header, but got "
                f"{format_values(headings)}, which looks like the rows below it. Add a header, or "
                "if this is one, name the text column with --text-column."
            )
        return headings


def find_header(sample: Sequence[NumberedRow], column_names: ColumnNames) -> Header:
    """Select the header among a file's first rows, which may start with a title or a preamble.

    In order of preference, it is the first row that has a text column's name and spans the table,
    has such a name, or spans the table. The default is the first row.
    """
    widths = [get_row_width(cells) for _, cells in sample]
    name_matches: list[Header] = []
    full_width_rows: list[Header] = []
    for index, (line_number, cells) in enumerate(sample):
        header = Header(line_number, cells, find_name_rank(cells, column_names))
        table_width = median_low(widths[index + 1 :] or [0])
        spans_table = widths[index] >= table_width
        if header.rank is not None and not _is_data_row(sample, index, table_width, column_names):
            if spans_table:
                return header
            name_matches.append(header)
        elif spans_table and count_filled_cells(cells) > 1:
            full_width_rows.append(Header(line_number, cells, rank=None))
    return [*name_matches, *full_width_rows, Header(*sample[0], rank=None)][0]


def _is_data_row(
    sample: Sequence[NumberedRow], index: int, table_width: int, column_names: ColumnNames
) -> bool:
    """Return whether a column name in `sample[index]`, such as "comment", is really a value.

    Selecting a header discards every row above it. So if one of those rows could belong to the
    table, this row counts as data unless there is evidence to the contrary.
    """
    cells = sample[index][1]
    rows_above = [row for _, row in sample[:index]]
    rows_below = [row for _, row in sample[index + 1 :] if row != cells]
    has_numeric_value = has_recurring_value = heads_numeric_column = False
    for column_index, cell in enumerate(cells):
        if text := cell_to_text(cell).strip():
            values_below = _get_column_values(rows_below, column_index)
            value_class = _classify_value(text)
            classes_below = list(map(_classify_value, values_below))
            has_recurring_value |= text in values_below
            if value_class != "word":
                has_numeric_value |= _is_majority(value_class, classes_below) or not rows_below
            elif _is_majority("number", classes_below):
                classes_above = map(_classify_value, _get_column_values(rows_above, column_index))
                heads_numeric_column |= "number" not in classes_above
    is_user_specified = column_names != TEXT_COLUMNS
    has_top_rank = find_name_rank(cells, column_names) == 0
    if not any(_can_be_table_row(row, cells, table_width) for row in rows_above):
        # The file may have no header at all.
        return (
            bool(rows_below)
            and has_numeric_value
            and (has_recurring_value or not has_top_rank)
            and not (is_user_specified or heads_numeric_column)
        )
    if has_numeric_value and not heads_numeric_column:
        return True
    if has_recurring_value and not is_user_specified:
        return True
    follows_gap = bool(rows_below) and (
        _count_blank_lines_after(sample, index - 1) > _count_blank_lines_after(sample, index)
    )
    follows_title = index == 1 and count_filled_cells(cells) == 1 and has_top_rank
    return not (is_user_specified or heads_numeric_column or follows_gap or follows_title)


def _is_majority(value_class: str, classes: list[str]) -> bool:
    """Return whether more than half of `classes` equal `value_class`."""
    return 2 * classes.count(value_class) > len(classes)


def _get_column_values(rows: Iterable[Sequence[Any]], column_index: int) -> list[str]:
    """Return the non-blank values of one column, as stripped strings."""
    texts = (cell_to_text(row[column_index]).strip() for row in rows if column_index < len(row))
    return list(filter(None, texts))


def _classify_value(text: str) -> str:
    """Return "number" if `text` starts with a digit, "code" if it has one, and otherwise "word"."""
    if text[0].isdigit():
        return "number"
    return "code" if _DIGIT.search(text) else "word"


def _count_blank_lines_after(sample: Sequence[NumberedRow], index: int) -> int:
    """Count the blank lines in the file between the row `sample[index]` and the next row."""
    line_number, cells = sample[index]
    line_count = 1 + len(LINE_END.findall(" ".join(map(cell_to_text, cells))))
    return max(0, sample[index + 1][0] - line_number - line_count)


def _can_be_table_row(row: Sequence[Any], header_cells: Sequence[Any], table_width: int) -> bool:
    """Return whether `row` resembles table data, as opposed to a title or preamble line.

    It must not be a comment, must reach the width of the header or of the table, and must have more
    distinct values than half of the header's non-blank cells.
    """
    values = {cell_to_text(cell) for cell in row if not is_blank(cell)}
    if len(values) == 1 and cell_to_text(row[0]).startswith(("# ", "```")):
        return False
    spans_table = get_row_width(row) >= min(get_row_width(header_cells), table_width)
    return spans_table and 2 * len(values) > count_filled_cells(header_cells)


def iter_data_records(
    header: Header, columns: Sequence[Column], rows: Iterable[NumberedRow]
) -> Iterator[Record]:
    """Yield the rows below `header` as records, skipping repeats of the header."""
    names = [column.name for column in columns]
    # Concatenated exports repeat the header. With one column, a repeat could be a text.
    repeated_header = header.cells if count_filled_cells(header.cells) > 1 else None
    for line_number, cells in rows:
        if line_number > header.line_number and cells != repeated_header:
            yield line_number, dict(zip(names, cells, strict=False))


def count_filled_cells(cells: Sequence[Any]) -> int:
    """Count the cells that are not None, NaN, empty or only whitespace."""
    return len(cells) - sum(map(is_blank, cells))


def get_row_width(cells: Sequence[Any]) -> int:
    """Return the number of cells, excluding trailing blank ones."""
    return next((width for width in range(len(cells), 0, -1) if not is_blank(cells[width - 1])), 0)

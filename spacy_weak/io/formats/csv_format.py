"""Reading and writing of CSV and TSV files, with separator detection."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice
from operator import ne
from typing import IO, Any

from ...errors import InputError
from ...utils import limits
from ..byte_source import ByteSource
from ..cell_conversion import cells_to_texts, escape_formulas, unescape_formula
from ..columns import Column, ColumnNames, ParsedTable, Row, build_unique_columns
from ..text_decoding import check_row_size, iter_lines
from .header_detection import (
    SAMPLE_ROW_COUNT,
    Header,
    NumberedRow,
    count_filled_cells,
    find_header,
    get_row_width,
    iter_data_records,
)
from .stray_quotes import StrayQuoteDetector

_SEPARATORS = ",;\t|"
_MAX_SAMPLE_CHARACTERS = 2**18
_WRITE_BATCH_ROWS = 64
_EXCEL_SEPARATOR_LINE = re.compile(r'\A"?sep=."?[,;\t]*(?=[\r\n])', re.IGNORECASE)
# In a one-column file, this distinguishes an empty cell from a blank line.
_EMPTY_CELL = '""'
# This line ends a table that was copied from Markdown.
_CODE_FENCE = "```"


@dataclass(frozen=True)
class Layout:
    """The result of parsing a file's first rows with one candidate separator.

    padded (bool): Whether a space follows each separator.
    rows (list[list[str]]): The sampled rows below the header.
    """

    separator: str
    padded: bool
    header: Header
    rows: list[list[str]]

    @property
    def plausibility(self) -> tuple[bool, int, bool]:
        """A sort key for choosing among candidate separators, where the highest is best.

        In order: whether the header names a text column, its number of non-blank cells, and whether
        no row is wider than the header.
        """
        header = self.header
        rows_fit_header = all(get_row_width(cells) <= len(header.cells) for cells in self.rows)
        return header.rank is not None, count_filled_cells(header.cells), rows_fit_header

    @property
    def is_rectangular(self) -> bool:
        """Whether there are several columns, and every row has as many cells as the header."""
        widths = {len(cells) for cells in [self.header.cells, *self.rows]}
        return len(widths) == 1 and count_filled_cells(self.header.cells) > 1

    @property
    def is_split_sentence(self) -> bool:
        """Whether the header candidate is really a line of prose, such as "Read, comment, share".

        It must be after line 1, have several cells and a lower-priority text column name, and have
        only one-cell rows below it.
        """
        header = self.header
        is_among_single_cells = header.line_number > 1 and all(
            len(cells) == 1 for cells in self.rows
        )
        return is_among_single_cells and bool(header.rank) and len(header.cells) > 1

    @property
    def is_unambiguous_table(self) -> bool:
        """Whether the sampled lines are certainly a delimited table, and not one text per line.

        A header with a top-priority text column name must be on line 1 or be rectangular. With
        another text column name, it must be rectangular and have at least as many rows below it as
        its line number. Without a text column name, the result is False.
        """
        header = self.header
        if header.rank == 0:
            return header.line_number == 1 or self.is_rectangular
        return (
            header.rank is not None and self.is_rectangular and len(self.rows) >= header.line_number
        )


def read_delimited(source: ByteSource, column_names: ColumnNames) -> ParsedTable:
    """Parse a delimited file. `column_names` are the text column's candidate names."""
    layout = detect_layout(source, column_names)
    if layout is None:
        return [], iter(())
    header = layout.header
    columns = build_unique_columns(header.get_headings(source, column_names))

    def iter_full_rows() -> Iterator[NumberedRow]:
        lines = islice(_iter_csv_lines(source), header.line_number - 1, None)
        width = len(columns)
        rows = _parse_rows(source, lines, layout.separator, padded=layout.padded, layout=layout)
        for line_number, cells in rows:
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            elif len(cells) > width and get_row_width(cells) > width:
                raise InputError(
                    f"{source.format_location(line_number)}: expected at most {width} cells, as "
                    f"in the header, but got {get_row_width(cells)}. Put quotes around text that "
                    f"contains {layout.separator!r}."
                )
            yield line_number, cells

    return columns, iter_data_records(header, columns, iter_full_rows())


def detect_layout(source: ByteSource, column_names: ColumnNames) -> Layout | None:
    """Return the most plausible separator and header, or None if the file is blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_ROW_CHARACTERS))
    lines = []
    character_count = 0
    for line in _iter_csv_lines(source):
        lines.append(line)
        character_count += len(line)
        if character_count > _MAX_SAMPLE_CHARACTERS:
            break
    candidates = [
        _build_layout(source, lines, separator, column_names) for separator in _SEPARATORS
    ]
    if None in candidates and character_count <= _MAX_SAMPLE_CHARACTERS:
        return None
    layouts = list(filter(None, candidates))
    # Split at its commas, a data row of a semicolon-separated table may contain a column name.
    table_start = min(
        (layout.header.line_number for layout in layouts if layout.is_rectangular), default=math.inf
    )
    plausible_layouts = (
        layout
        for layout in layouts
        if layout.is_rectangular
        or not (layout.header.line_number > table_start or layout.is_split_sentence)
    )
    return max(plausible_layouts, key=lambda layout: layout.plausibility, default=None)


def _build_layout(
    source: ByteSource, lines: list[str], separator: str, column_names: ColumnNames
) -> Layout | None:
    """Parse `lines` with `separator`, and find their header. Return None if every row is blank."""

    def sample_rows(padded: bool) -> list[NumberedRow]:
        return list(islice(_parse_rows(source, lines, separator, padded=padded), SAMPLE_ROW_COUNT))

    rows = sample_rows(padded=False)
    if not rows:
        return None
    header = find_header(rows, column_names)
    padded = _is_padded([cells for number, cells in rows if number >= header.line_number])
    if padded:
        rows = sample_rows(padded=True) or rows
        header = find_header(rows, column_names)
    data_rows = [cells for number, cells in rows if number > header.line_number]
    return Layout(separator, padded, header, data_rows)


def _is_padded(rows: list[list[str]]) -> bool:
    """Return whether CSV cells are space-padded: after most separators, or before a quote."""
    header_cells, *data_rows = ([cell for cell in cells[1:] if cell] for cells in rows)
    data_cells = list(chain(*data_rows))
    is_mostly_padded = all(
        2 * sum(cell[0] == " " for cell in cells) > len(cells)
        for cells in (header_cells, data_cells)
    )
    return is_mostly_padded or any(cell.startswith(' "') for cell in header_cells + data_cells)


def _iter_csv_lines(source: ByteSource) -> Iterator[str]:
    """Yield the file's lines, with Excel's leading `sep=` directive blanked."""
    lines = iter_lines(source, newline="")
    return chain((_EXCEL_SEPARATOR_LINE.sub("", first) for first in islice(lines, 1)), lines)


def _parse_rows(
    source: ByteSource,
    lines: Iterable[str],
    separator: str,
    *,
    padded: bool,
    layout: Layout | None = None,
) -> Iterator[NumberedRow]:
    """Parse `lines`, and yield each non-blank row with the number of its first line.

    The apostrophes of the formula guard are removed.

    layout (Layout | None): The detected layout, whose header is the first of `lines`. Without it,
        as during detection, invalid quoting is tolerated.
    """
    header = layout.header if layout else None
    detector = layout and StrayQuoteDetector(separator, padded, layout.header.cells, layout.rows)
    first_line_number = line_number = header.line_number if header else 1
    is_single_column = header is not None and len(header.cells) == 1
    row_length = 0
    last_line = ""
    row_lines: list[str] = []

    def iter_checked_lines() -> Iterator[str]:
        nonlocal row_length, last_line
        for last_line in lines:
            if (row_length := row_length + len(last_line)) > limits.MAX_ROW_CHARACTERS:
                check_row_size(source, line_number, row_length)
            row_lines.append(last_line)
            yield last_line

    reader = csv.reader(
        iter_checked_lines(), delimiter=separator, skipinitialspace=padded, strict=bool(layout)
    )
    try:
        for cells in reader:
            if detector and len(row_lines) > 1 and detector.has_merged_rows(row_lines, cells):
                raise InputError(
                    f"{source.format_location(line_number)}: expected one row per line, but a "
                    f"quote here extends to line {line_number + len(row_lines) - 1}, over lines "
                    "that look like rows. Remove the quote, or if they are one text, save the "
                    "file as .xlsx or .jsonl."
                )
            if len(row_lines) > 1 or "'" in last_line:
                cells = list(map(unescape_formula, cells))
            row_lines.clear()
            is_row = any(map(str.strip, cells)) or (
                is_single_column and last_line.strip() == _EMPTY_CELL
            )
            if is_row and not (len(cells) == 1 and last_line.strip() == _CODE_FENCE):
                # One cell over the limit is enough for `Table` to reject the file.
                yield line_number, cells if header else cells[: limits.MAX_COLUMNS + 1]
            line_number = first_line_number + reader.line_num
            row_length = 0
    except csv.Error as error:
        raise InputError(
            f"{source.format_location(line_number)}: expected a quoted cell to end with its "
            f"closing quote, but got: {error}. Quote the whole cell, and double the quotes in it."
        ) from None


def write_delimited(
    file: IO[str],
    columns: Sequence[Column],
    rows: Iterable[Row],
    separator: str,
    *,
    formula_guard: bool = True,
) -> int:
    """Write a header and `rows`, and return the number of cells that the formula guard changed.

    formula_guard (bool): Whether to escape cells that a spreadsheet would evaluate as formulas.
    """
    # Excel needs the byte-order mark to recognize UTF-8.
    file.write("\ufeff")
    titles = [[column.title] for column in columns]
    escaped_count = _write_batch(file, titles, separator, formula_guard)
    for batch in batched(rows, _WRITE_BATCH_ROWS, strict=False):
        column_values = [[row.get(column.name) for row in batch] for column in columns]
        escaped_count += _write_batch(file, column_values, separator, formula_guard)
    return escaped_count


def _write_batch(
    file: IO[str], column_values: list[list[Any]], separator: str, formula_guard: bool
) -> int:
    """Write column-major values as CSV rows, like `csv.writer` but 5 times faster.

    RETURNS (int): The number of cells that the formula guard changed.
    """
    cells = []
    escaped_count = 0
    for texts in map(cells_to_texts, column_values):
        escaped_texts = escape_formulas(texts) if formula_guard else texts
        if escaped_texts is not texts:
            escaped_count += sum(map(ne, texts, escaped_texts, strict=True))
        cells.append(_quote_cells(escaped_texts, separator))
    lines = [line or _EMPTY_CELL for line in map(separator.join, zip(*cells, strict=True))]
    file.write("\r\n".join([*lines, ""]))
    return escaped_count


def _quote_cells(texts: list[str], separator: str) -> list[str]:
    """Apply CSV quoting to each text that contains `separator`, a quote or a line break."""
    return [
        f'"{text.replace('"', '""')}"'
        if separator in text or '"' in text or "\n" in text or "\r" in text
        else text
        for text in texts
    ]

"""Reading of Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, time
from itertools import chain, islice
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import is_datetime
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from ...errors import InputError, format_values
from ...labels import normalize_name
from ...utils import limits
from ..byte_source import ByteSource
from ..columns import ColumnNames, ParsedTable, Record, build_unique_columns
from .header_detection import (
    SAMPLE_ROW_COUNT,
    Header,
    NumberedRow,
    count_filled_cells,
    find_header,
    get_row_width,
    iter_data_records,
)

_FORMAT_DESCRIPTION = "an .xlsx workbook with no password"
_STRICT_NAMESPACE = b"purl.oclc.org/ooxml/"
# XLSX escapes characters that are invalid in XML, as in _x000D_, and openpyxl does not decode them.
# Only mandatory escapes are decoded, because many writers leave a name like a_x1080_b unescaped.
_ESCAPE_SEQUENCE = re.compile(r"_x((?i:00[01][0-9A-F]|005F|FFF[EF]|D[89A-F][0-9A-F]{2}))_")


def read_workbook(
    source: ByteSource, column_names: ColumnNames, sheet_name: str | None
) -> ParsedTable:
    """Read the worksheet `sheet_name`, or else the visible one that has a text column."""
    # openpyxl warns of each feature that saving would lose, but this workbook is never saved.
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    with ExitStack() as stack, source.wrap_read_errors(_FORMAT_DESCRIPTION):
        file = stack.enter_context(source.open())
        _check_archive(source, zipfile.ZipFile(file))
        sheets = _get_candidate_sheets(source, _load_workbook(file, data_only=False), sheet_name)
        source.location_unit = "row"
        headers = {}
        rows_by_title = {}
        for sheet in sheets:
            rows = _iter_nonblank_rows(source, file, sheet)
            if sample := list(islice(rows, SAMPLE_ROW_COUNT)):
                headers[sheet.title] = find_header(sample, column_names)
                rows_by_title[sheet.title] = chain(sample, rows)
        if not headers:
            return [], iter(())
        title = _select_sheet(source, headers)
        header = headers[title]
        header = replace(header, cells=header.cells[: get_row_width(header.cells)])
        headings = header.get_headings(source, column_names)
        open_files = stack.pop_all()

    # A cell to the right of the table has no heading, but still gets a column.
    columns = build_unique_columns(headings + [""] * (limits.MAX_COLUMNS - len(headings)))

    def resize_row(cells: list[Any]) -> list[Any]:
        return (cells + [None] * len(headings))[: max(len(headings), get_row_width(cells))]

    def iter_records() -> Iterator[Record]:
        with open_files, source.wrap_read_errors(_FORMAT_DESCRIPTION):
            rows = ((number, resize_row(cells)) for number, cells in rows_by_title[title])
            yield from iter_data_records(header, columns, rows)

    return columns[: len(headings)], iter_records()


def _check_archive(source: ByteSource, archive: zipfile.ZipFile) -> None:
    """Raise `InputError` if the archive is too large, or is in the Strict Open XML format."""
    source.check_decompressed_size(sum(member.file_size for member in archive.infolist()))
    # openpyxl silently finds no worksheets in this variant.
    if "_rels/.rels" in archive.namelist() and _STRICT_NAMESPACE in archive.read("_rels/.rels"):
        raise InputError(
            f"Expected an ordinary .xlsx workbook, but {source.name} is a Strict Open XML "
            'Spreadsheet. Save it as "Excel Workbook (.xlsx)", or as CSV.'
        )


class _RawStringReader(ExcelReader):
    """A workbook reader that leaves the escape sequences in shared strings intact.

    openpyxl strips _x005F from them, which makes literal text look like an escape sequence.
    """

    def read_strings(self) -> None:
        """Load the workbook's shared strings, keeping their `_xHHHH_` escape sequences."""
        if (entry := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(entry.PartName[1:]) as file:
            for _, node in iterparse(file):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(node).content)
                    node.clear()


def _load_workbook(file: IO[bytes], *, data_only: bool) -> Workbook:
    """Open a workbook read-only. With `data_only`, a formula cell has its cached result."""
    reader = _RawStringReader(file, read_only=True, data_only=data_only, keep_links=False)
    reader.read()
    return reader.wb


def _get_candidate_sheets(source: ByteSource, workbook: Workbook, name: str | None) -> list[Any]:
    """Return the worksheets called `name`, or all visible ones if there is no name."""
    sheets = workbook.worksheets
    if not name:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    matches = [sheet for sheet in sheets if normalize_name(sheet.title) == normalize_name(name)]
    if not matches:
        raise InputError(
            f"Expected --sheet to be one of {format_values(workbook.sheetnames)}, the sheets of "
            f"{source.name}, but got {name!r}. Correct it."
        )
    return matches


def _select_sheet(source: ByteSource, headers: dict[str, Header]) -> str:
    """Return the title of the worksheet that contains the texts.

    A cover sheet or a sheet of notes has either no text column or no other column.
    """
    priorities = {
        title: (header.rank is not None, header.rank == 0 or count_filled_cells(header.cells) > 1)
        for title, header in headers.items()
    }
    max_priority = max(priorities.values())
    titles = [title for title, priority in priorities.items() if priority == max_priority]
    if len(titles) > 1:
        raise InputError(
            f"Expected one sheet of texts in {source.name}, but it could be any of "
            f"{format_values(titles)}. Name it with --sheet, or save it as a separate workbook."
        )
    return titles[0]


def _iter_nonblank_rows(source: ByteSource, file: IO[bytes], sheet: Any) -> Iterator[NumberedRow]:
    """Yield the number and the values of each non-blank row, with each formula's cached result."""
    result_rows = None
    for row_number, cells in _enumerate_rows(sheet):
        if row_number > limits.MAX_WORKSHEET_ROWS:
            limits.check_limit(
                source.name, row_number, limits.MAX_WORKSHEET_ROWS, "rows", "Save it as CSV."
            )
        if any(cell.data_type == "f" for cell in cells):
            # openpyxl returns formulas or their results, never both, so read the sheet twice.
            if result_rows is None:
                result_rows = _enumerate_rows(_load_workbook(file, data_only=True)[sheet.title])
            results = next(row for number, row in result_rows if number == row_number)
            # Text that a script stored as a formula has no cached result.
            cells = [
                cell if result.value is None and result.data_type != "str" else result
                for cell, result in zip(cells, results, strict=True)
            ]
        values = list(map(_get_cell_value, cells))
        if get_row_width(values):
            yield row_number, values


def _enumerate_rows(sheet: Any) -> Iterator[tuple[int, Sequence[Any]]]:
    """Return (1-based row number, cells) for each worksheet row, ignoring declared dimensions."""
    # Some exporters declare wrong dimensions, which would truncate the table.
    sheet.reset_dimensions()
    return enumerate(sheet.rows, 1)


def _get_cell_value(cell: Any) -> Any:
    """Return a cell's value, applying date-only and zero-padded number formats."""
    value = cell.value
    if isinstance(value, str):
        return _unescape_text(value) if "_x" in value else value
    if cell.data_type == "f":
        return getattr(value, "text", None)
    if isinstance(value, datetime) and value.time() == time():
        return value.date() if is_datetime(cell.number_format.lower()) == "date" else value
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        # A postcode or an ID that is displayed with leading zeros.
        return str(value).zfill(len(cell.number_format))
    return value


def _unescape_text(text: str) -> str:
    """Decode Excel's `_xHHHH_` escape sequences in `text`."""
    code_units = _ESCAPE_SEQUENCE.sub(lambda match: chr(int(match[1], 16)), text)
    # An emoji is escaped as a surrogate pair, which this round trip combines.
    return code_units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")

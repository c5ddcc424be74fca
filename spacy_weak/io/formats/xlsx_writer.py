"""Writing of Excel workbooks."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any

from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from ...utils import limits
from ...utils.formatting import escape_surrogates
from ..byte_source import ByteSource
from ..cell_conversion import cell_to_text, get_utf16_length, is_formula_like, is_missing
from ..columns import Column, Row

# Excel's limits.
_MAX_CELL_CHARACTERS = 32_767
_MAX_NUMBER_DIGITS = 15
_MIN_YEAR = 1900
# Characters that XML does not preserve, and an underscore that would start an escape sequence.
_NEEDS_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def check_workbook_limits(source: ByteSource, columns: Sequence[Column], row_count: int) -> None:
    """Raise `InputError` if a table exceeds Excel's limits on rows, columns or cell length."""
    advice = "That is Excel's limit, so write .csv or .parquet."
    limits.check_limit(source.name, row_count, limits.MAX_WORKSHEET_ROWS - 1, "rows", advice)
    limits.check_limit(source.name, len(columns), limits.MAX_COLUMNS, "columns", advice)
    for column in columns:
        location = source.format_location(column.max_utf16_length_line)
        _check_cell_length(location, column.max_utf16_length)


def _check_cell_length(location: str, utf16_length: int) -> None:
    """Raise `InputError`, naming `location`, if `utf16_length` exceeds Excel's cell limit."""
    advice = "Excel counts an emoji as two and would truncate the cell, so write .csv or .parquet."
    limits.check_limit(location, utf16_length, _MAX_CELL_CHARACTERS, "characters in a cell", advice)


def write_workbook(file: IO[bytes], columns: Sequence[Column], rows: Iterable[Row]) -> None:
    """Stream a header and `rows` to a workbook with one worksheet."""
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"
    try:
        sheet.append([make_cell(sheet, column.title, row_number=1) for column in columns])
        for number, row in enumerate(rows, 2):
            sheet.append([make_cell(sheet, row.get(column.name), number) for column in columns])
    except BaseException:
        # An unclosed worksheet prints a traceback when it is garbage-collected.
        with suppress(Exception):
            sheet.close()
        raise
    workbook.save(file)


def write_review_workbook(
    file: IO[bytes],
    widths: dict[str, int],
    rows: Sequence[Row],
    *,
    answer_column: str,
    choices: Sequence[str],
    prompt: str,
) -> None:
    """Write a worksheet with wrapped text, and a drop-down list of `choices` in `answer_column`.

    widths (dict[str, int]): The name and the display width of each column, in order.
    prompt (str): The instructions that Excel shows when an answer cell is selected.
    """
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Review")
    sheet.freeze_panes = "A2"
    choices_sheet = workbook.create_sheet("Choices")
    choices_sheet.sheet_state = "hidden"
    letters = {name: get_column_letter(number) for number, name in enumerate(widths, 1)}
    for name, width in widths.items():
        sheet.column_dimensions[letters[name]].width = width
    choices_range = f"Choices!$A$1:$A${len(choices)}"
    validation = DataValidation(
        "list", choices_range, allow_blank=True, showInputMessage=True, prompt=prompt
    )
    validation.add(f"{letters[answer_column]}2:{letters[answer_column]}{len(rows) + 1}")
    sheet.data_validations.append(validation)

    def make_styled_cell(column_name: str, value: Any, row_number: int) -> Any:
        cell = make_cell(sheet, value, row_number)
        cell = cell if isinstance(cell, Cell) else WriteOnlyCell(sheet, cell)
        cell.alignment = Alignment(wrap_text=True, vertical="top")
        cell.font = Font(name="Calibri", size=11, bold=row_number == 1)
        if column_name == answer_column:
            cell.fill = PatternFill("solid", fgColor="FFF7D6")
            # The text format stops Excel from converting a label such as 007 or 1-2.
            cell.number_format = "@"
        return cell

    for row_number, row in enumerate([{name: name for name in widths}, *rows], 1):
        sheet.append([make_styled_cell(name, row.get(name), row_number) for name in widths])
    for row_number, choice in enumerate(choices, 1):
        choices_sheet.append([make_cell(choices_sheet, choice, row_number)])
    workbook.save(file)


def make_cell(sheet: Any, value: Any, row_number: int) -> Any:
    """Return a plain value if openpyxl stores it unchanged, and otherwise an explicit text cell."""
    if is_missing(value) or value == "":
        return None
    if not isinstance(value, str) and _has_excel_type(value):
        return value
    text = cell_to_text(value)
    _check_cell_length(f"Row {row_number} of the output", get_utf16_length(text))
    escaped = escape_surrogates(_NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text))
    if escaped == text and text[:1].isalnum():
        return text
    cell = WriteOnlyCell(sheet)
    # Setting `value` would make "=1+1" a formula and "#N/A" an error, and truncate escaped text.
    cell._value = escaped
    cell.data_type = "s"
    if is_formula_like(text):
        cell.quotePrefix = True
    return cell


def _has_excel_type(value: Any) -> bool:
    """Return whether Excel can store `value` as a number, a date or a time without loss."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= _MAX_NUMBER_DIGITS
    if isinstance(value, date | time):
        return not getattr(value, "tzinfo", None) and getattr(value, "year", 9999) >= _MIN_YEAR
    return isinstance(value, timedelta) or (isinstance(value, float) and math.isfinite(value))

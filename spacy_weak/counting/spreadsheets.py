"""The counts as a CSV or TSV file, or as a workbook."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from openpyxl import Workbook, load_workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.hyperlink import Hyperlink

from ..io.atomic_write import write_atomically
from ..io.columns import Column, Row, make_unique_name
from ..io.formats.xlsx_writer import make_cell
from ..io.readers import InputOptions
from ..io.review_sheet import MAX_SHEET_CHARACTERS
from ..io.writers import write_rows
from .changes import Change, format_group_range
from .result import CountResult, LabelSetResult

_FIGURE_COLUMNS = (
    *("label", "count", "share", "status", "count_low", "count_high", "share_low", "share_high"),
    *("predicted_count", "row_count", "change"),
)
_LABEL_SET_COLUMN = "label_set"
_DIRECTION_NAMES = {True: "higher", False: "lower", None: None}
_SHARE_DECIMALS = 4
_CREATOR = "spacy-weak count"
_MAX_LINKED_CHANGES = 100
_MAX_CHANGE_TEXTS = 100
_COLUMN_WIDTHS = {"label": 32, "change": 64, "text": 100, "note": 120}
_DEFAULT_COLUMN_WIDTH = 16


def write_table(path: Path, result: CountResult) -> None:
    """Write one row per group and label. There are no totals, so that a pivot table adds up."""
    rows = list(_iter_figure_rows(result, is_grouped=result.grouping.column_name is not None))
    write_rows(path, list(map(Column, rows[0])), rows)


def is_count_table(path: Path) -> bool:
    """Return whether the last columns of the file at `path` are those of `write_table`."""
    columns = InputOptions(path, "label").read_table(streamed=True).columns
    return tuple(column.name for column in columns[-len(_FIGURE_COLUMNS) :]) == _FIGURE_COLUMNS


def write_workbook(path: Path, result: CountResult) -> None:
    """Write worksheets of the totals, the groups, the changes with their texts, and the notes."""
    workbook = Workbook(write_only=True)
    workbook.properties.creator = _CREATOR
    _add_sheet(workbook, "Totals", list(_iter_figure_rows(result, is_grouped=False)))
    if result.grouping.column_name is not None:
        _add_sheet(workbook, "Counts", list(_iter_wide_rows(result)))
        _add_sheet(workbook, "Details", list(_iter_figure_rows(result, is_grouped=True)))
        change_rows, text_rows = _list_change_rows(result)
        _add_sheet(workbook, "Changes", change_rows)
        _add_sheet(workbook, "Texts", text_rows)
    notes = [f"{result.file_name}: {result.describe_scope()}.", *result.notes]
    for label_set in result.label_sets:
        prefix = f"{label_set.name}: " if label_set.name else ""
        notes += [prefix + note for note in (label_set.describe_status(), *label_set.notes)]
    _add_sheet(workbook, "Notes", [{"note": note} for note in notes])
    with write_atomically(path) as temporary_path:
        workbook.save(temporary_path)


def is_count_workbook(path: Path) -> bool:
    """Return whether `write_workbook` wrote the file at `path`, and no one has saved it since."""
    try:
        with closing(load_workbook(path, read_only=True)) as workbook:
            return (
                workbook.properties.creator == _CREATOR and not workbook.properties.lastModifiedBy
            )
    except BadZipFile, KeyError:
        return False


def _start_row(label_set: LabelSetResult) -> Row:
    """Return a row with the label set's name, or an empty row if it is the only label set."""
    return {_LABEL_SET_COLUMN: label_set.name} if label_set.name else {}


def _iter_figure_rows(result: CountResult, is_grouped: bool) -> Iterator[Row]:
    """Yield a row of `_FIGURE_COLUMNS` per label and, if `is_grouped`, per group."""
    grouping = result.grouping
    group_column = make_unique_name(grouping.title, (_LABEL_SET_COLUMN, *_FIGURE_COLUMNS))
    for label_set in result.label_sets:
        label_order = label_set.counts.label_order
        for group_index in range(len(grouping.names)) if is_grouped else [None]:
            group_cell = {} if group_index is None else {group_column: grouping.names[group_index]}
            for label_index in label_order:
                figure = label_set.get_figure(label_index, group_index)
                share_bounds = [round(x, _SHARE_DECIMALS) for x in figure.share_bounds or ()]
                direction = None
                if group_index is not None:
                    direction = label_set.directions.get((label_index, group_index))
                cells = (
                    label_set.counts.labels.names[label_index],
                    figure.count,
                    round(figure.share, _SHARE_DECIMALS),
                    label_set.status,
                    *(figure.count_bounds or (None, None)),
                    *(share_bounds or (None, None)),
                    figure.predicted_count,
                    figure.row_count,
                    _DIRECTION_NAMES[direction],
                )
                figure_cells = dict(zip(_FIGURE_COLUMNS, cells, strict=True))
                yield _start_row(label_set) | group_cell | figure_cells


def _iter_wide_rows(result: CountResult) -> Iterator[Row]:
    """Yield a row per label, with a column of counts per group."""
    names = result.grouping.names
    used_names = {_LABEL_SET_COLUMN, "label", "status"}
    columns = [
        make_unique_name(n, used_names | set(names)) if n in used_names else n for n in names
    ]
    for label_set in result.label_sets:
        counts = label_set.counts
        for index in counts.label_order:
            row = {"label": counts.labels.names[index], "status": label_set.status}
            values = counts.groups.values[:, index].round().astype(int).tolist()
            yield _start_row(label_set) | row | dict(zip(columns, values, strict=True))


def _list_change_rows(result: CountResult) -> tuple[list[Row], list[Row]]:
    """Return a row per change, and the rows of the texts that the largest changes link to."""
    change_rows: list[Row] = []
    text_rows: list[Row] = []
    grouping = result.grouping
    for label_set in result.label_sets:
        linked_changes = label_set.changes[:_MAX_LINKED_CHANGES]
        samples = iter(result.read_change_texts(label_set, linked_changes, _MAX_CHANGE_TEXTS))
        for change in label_set.changes:
            texts = next(samples, {})
            row = _start_row(label_set) | {
                "label": label_set.counts.labels.names[change.label_index]
            }
            link = Hyperlink("", f"Texts!A{len(text_rows) + 2}", display=f"{len(texts)} shown")
            change_rows.append(
                row | _describe_change(change, result) | {"texts": link if texts else None}
            )
            text_rows += [
                row
                | {
                    "group": grouping.names[grouping.indices[index]],
                    result.rows.table.source.location_unit: line_number,
                    "text": text[:MAX_SHEET_CHARACTERS],
                }
                for index, (line_number, text) in texts.items()
            ]
    return change_rows, text_rows


def _describe_change(change: Change, result: CountResult) -> Row:
    """Return the cells of a change's description, groups and shares."""
    return {
        "change": change.describe(result.grouping),
        "group": format_group_range(result.grouping, change.group_indices),
        "share": round(change.share, _SHARE_DECIMALS),
        "share_baseline": round(change.baseline_share, _SHARE_DECIMALS),
    }


def _add_sheet(workbook: Workbook, title: str, rows: Sequence[Row]) -> None:
    """Add a worksheet with the columns of the first row, unless there are no `rows`."""
    if not rows:
        return
    sheet = workbook.create_sheet(title)
    sheet.freeze_panes = "B2"
    for number, name in enumerate(rows[0], 1):
        is_text = any(isinstance(row[name], str) and len(row[name]) > 8 for row in rows[:100])
        width = _COLUMN_WIDTHS.get(name) if is_text else None
        sheet.column_dimensions[get_column_letter(number)].width = width or _DEFAULT_COLUMN_WIDTH
    header = list(_iter_cells(sheet, {name: name for name in rows[0]}, 1))
    for cell in header:
        cell.font = Font(name="Calibri", size=11, bold=True)
    sheet.append(header)
    for row_number, row in enumerate(rows, 2):
        sheet.append(list(_iter_cells(sheet, row, row_number)))


def _iter_cells(sheet: Any, row: Row, row_number: int) -> Iterable[Cell]:
    """Yield the cells of `row`, with shares as percentages, long texts wrapped and links."""
    for column_number, (name, value) in enumerate(row.items(), 1):
        is_link = isinstance(value, Hyperlink)
        cell = make_cell(sheet, value.display if is_link else value, row_number)
        cell = cell if isinstance(cell, Cell) else WriteOnlyCell(sheet, cell)
        if is_link:
            cell.row, cell.column = row_number, column_number
            cell.hyperlink, cell.style = value, "Hyperlink"
        elif isinstance(value, float):
            cell.number_format = "0.0%"
        elif name in ("text", "note"):
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        yield cell

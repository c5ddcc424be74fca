"""Reading a labelled file, and writing a sheet of the rows whose label is probably wrong."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError, check_range, format_values
from ..evaluation.label_audit import LabelAuditor
from ..io import audit_sheet, review_sheet
from ..io.byte_source import is_standard_stream
from ..io.cell_conversion import cell_to_text, is_blank
from ..io.columns import Row
from ..io.readers import InputOptions
from ..io.table import Table, parse_label_cell
from ..io.writers import SHEET_FORMATS, check_output_file, write_sheet
from ..labels import LabelSet, normalize_name
from ..labels.label import Label
from ..pipeline.builder import PipelineBuilder
from ..pipeline.loading import find_textcat
from ..utils.formatting import escape_control_characters, format_count
from ..utils.limits import check_limit
from .sheet_builder import check_path_is_new

# The neighbour search is quadratic in the rows, and memory grows with rows times labels.
MAX_AUDIT_ROWS = 100_000
MAX_AUDIT_LABELS = 500
# With no label known, parsing a cell splits it only if it is a list or contains "|".
_NO_LABELS = LabelSet((), exclusive=False)


@dataclass(frozen=True)
class LabelledRow:
    """A row's text and label, and the number of its line or worksheet row in the file."""

    text: str
    label: str
    line_number: int


def write_audit_sheet(
    builder: PipelineBuilder,
    options: InputOptions,
    output_path: Path,
    *,
    label_column: str | None,
    row_count: int | None,
    device: str | None,
) -> str:
    """Check the labels of the file in `options`, write a new sheet, and return a summary.

    builder (PipelineBuilder): Gets its labels from the file.
    row_count (int | None): The number of rows to write. With None, those that are more probably
        wrong than right; if there are none, no file is written.
    """
    if row_count is not None:
        check_range("audit", "--rows", row_count, 1, MAX_AUDIT_ROWS)
    check_output_file(output_path, [options.path], formats=SHEET_FORMATS)
    check_path_is_new(output_path)
    rows, labels = read_labelled_rows(options.read_table(), label_column)
    texts = [row.text for row in rows]
    builder = replace(builder, settings=builder.settings | {"labels": list(labels.names)})
    textcat = find_textcat(builder.resolve_language(texts).build())
    auditor = LabelAuditor.from_texts(textcat, texts, device)
    errors = auditor.find_errors([row.label for row in rows])
    sheet_rows = [
        _build_sheet_row(
            rows[index],
            auditor.label_names[errors.suggested_columns[index]],
            float(errors.probabilities[index]),
        )
        for index in errors.rank_examples(row_count)
    ]
    summary = (
        f"Checked {format_count(len(rows), 'row')} with {len(labels.names)} labels. "
        f"Probably wrong: {errors.is_wrong.sum():,} ({errors.is_wrong.mean():.1%})."
    )
    if not sheet_rows:
        return f"{summary}\nWrote no sheet. To list the least certain labels, pass --rows 50."
    # Encoding is slow, so the file may have been created since the first check.
    check_path_is_new(output_path)
    write_sheet(output_path, sheet_rows, labels, audit_sheet.COLUMN_WIDTHS)
    next_steps = _format_next_steps(options, output_path, len(sheet_rows), labels, label_column)
    return f"{summary}\n{next_steps}"


def read_labelled_rows(
    table: Table, label_column: str | None
) -> tuple[list[LabelledRow], LabelSet]:
    """Return the rows that have a text and a label, and the set of their labels.

    Labels that differ only in case or whitespace get the first spelling in the file.
    """
    name = table.source.name
    spellings: dict[str, str] = {}
    rows = [
        replace(row, label=spellings.setdefault(normalize_name(row.label), row.label))
        for row in _iter_labelled_rows(table, label_column)
    ]
    names = sorted(spellings.values())
    if len(names) < 2 or 2 * len(names) > len(rows):
        raise InputError(
            f"Expected two or more labels in {name}, each in several rows, but got "
            f"{format_count(len(names), 'label')} in {format_count(len(rows), 'labelled row')}. "
            "Fill in the labels, or name their column with --label-column."
        )
    check_limit(name, len(rows), MAX_AUDIT_ROWS, "labelled rows", "Audit it in parts.")
    check_limit(name, len(names), MAX_AUDIT_LABELS, "labels", "Check --label-column.")
    return rows, LabelSet.parse(names)


def _iter_labelled_rows(table: Table, label_column: str | None) -> Iterator[LabelledRow]:
    """Yield the rows that have a text and a label. In a review sheet, "ok" is the prediction."""
    if not table.row_count:
        return
    columns = table.find_label_columns(label_column)
    prediction_columns = table.find_columns(review_sheet.PREDICTION_COLUMN)
    predicted_names = table.get_distinct_values(review_sheet.PREDICTION_COLUMN)
    predicted_labels = LabelSet(tuple(map(Label, predicted_names)))
    for (line_number, row), text in zip(table.iter_records(), table.read_texts(), strict=True):
        cells = (parse_label_cell(row.get(column.name), _NO_LABELS) for column in columns)
        names = [name for cell in cells for name in cell or ()]
        if prediction_columns:
            predicted = parse_label_cell(row.get(prediction_columns[0].name), _NO_LABELS)
            names = review_sheet.resolve_answer(names, predicted or [], predicted_labels)
        names = list(dict.fromkeys(cell_to_text(n).strip() for n in names if not is_blank(n)))
        if len(names) > 1:
            raise InputError(
                f"{table.source.format_location(line_number)}: expected one label per row, but got "
                f"{format_values(names)}. Keep one, or remove the row."
            )
        if names and text.strip():
            yield LabelledRow(text, names[0], line_number)


def _build_sheet_row(row: LabelledRow, suggested_label: str, error_probability: float) -> Row:
    """Return the sheet's cells for `row`, with no answer."""
    return {
        review_sheet.TEXT_COLUMN: row.text[: review_sheet.MAX_SHEET_CHARACTERS],
        audit_sheet.AUDITED_LABEL_COLUMN: row.label,
        review_sheet.PREDICTION_COLUMN: suggested_label,
        review_sheet.ANSWER_COLUMN: "",
        audit_sheet.ERROR_PROBABILITY_COLUMN: round(error_probability, 3),
        audit_sheet.LINE_NUMBER_COLUMN: row.line_number,
        # A fit never overrules such answers, and `evaluate` knows that they are no random sample.
        review_sheet.PURPOSE_COLUMN: review_sheet.TEACH,
    }


def _format_next_steps(
    options: InputOptions,
    sheet_path: Path,
    row_count: int,
    labels: LabelSet,
    label_column: str | None,
) -> str:
    """Return the instructions for correcting the sheet and training with it."""
    input_name, sheet_name = (
        placeholder if is_standard_stream(path) else shlex.quote(str(path))
        for path, placeholder in ((options.path, "FILE"), (sheet_path, "SHEET"))
    )
    destination = "standard output" if is_standard_stream(sheet_path) else sheet_path
    column_option = f" --label-column {shlex.quote(label_column)}" if label_column else ""
    lines = (
        f"Wrote {format_count(row_count, 'row')} to {destination}, the most doubtful first.",
        review_sheet.format_instructions(labels),
        f"Save it, and train with --examples {input_name} --examples {sheet_name}{column_option}",
        "The sheet's answers then replace the old labels of their texts.",
    )
    return "\n".join(map(escape_control_characters, lines))

"""The steps of `weak count`: read, group, predict, correct and write."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from spacy.language import Language

from ..evaluation.label_set_selection import select_gold_columns
from ..features.drift import MAX_SAMPLE_CHARACTERS, MAX_SAMPLE_TEXTS
from ..io.byte_source import is_standard_stream
from ..io.output_validation import check_replaceable
from ..io.readers import InputOptions
from ..io.writers import check_output_file, get_output_format
from ..pipeline.column_selection import get_column_names, read_table_for_pipeline
from ..pipeline.component import WeakTextCategorizer
from ..pipeline.loading import find_textcats, load_pipeline
from ..pipeline.prediction.table_predictor import has_drifted
from ..utils.formatting import escape_control_characters, format_count
from ..utils.limits import check_limit
from . import page, spreadsheets
from .checked_rows import CheckedRows
from .grouping import Grouping, GroupingOptions
from .label_counts import LabelCounts, RowLabels
from .result import CountResult, LabelSetResult
from .rows import TextRows
from .terminal import format_result

# The number of labels times the number of groups. Each pair is a row of a worksheet.
MAX_FIGURES = 1_000_000
_RECOMMENDED_SAMPLE_SIZE = 200
_MIN_NOTED_COPIES, _MIN_NOTED_COPY_FRACTION = 10, 0.02
# For each extension, the function that writes it and the one that recognizes its earlier output.
_WRITERS: dict[str, tuple[Callable[[Path, CountResult], None], Callable[[Path], bool]]] = {
    ".html": (page.write_page, page.is_count_page),
    ".xlsx": (spreadsheets.write_workbook, spreadsheets.is_count_workbook),
    ".csv": (spreadsheets.write_table, spreadsheets.is_count_table),
    ".tsv": (spreadsheets.write_table, spreadsheets.is_count_table),
}


@dataclass(frozen=True, kw_only=True)
class CountOptions:
    """The options of `weak count`, under their command-line names."""

    grouping: GroupingOptions = field(default_factory=GroupingOptions)
    checked: Path | None = None
    label_column: str | None = None
    label_set: str | None = None
    outputs: Sequence[Path] = ()
    no_texts: bool = False
    overwrite: bool = False
    device: str | None = None
    code: Path | None = None


def count_file(model: str, source: InputOptions, options: CountOptions) -> str:
    """Count the labels that the pipeline `model` gives `source`, write files, and summarize."""
    for path in options.outputs:
        check_output_file(path, [source.path, options.checked, options.code], list(_WRITERS))
        if not options.overwrite:
            is_previous_output = _WRITERS[get_output_format(path)][1]
            check_replaceable(path, "earlier counts", is_previous_output, "pass --overwrite")
    result = _compute_result(model, source, options)
    lines = [format_result(result)]
    for path in options.outputs:
        write_output, _ = _WRITERS[output_format := get_output_format(path)]
        write_output(path, result)
        has_changes = any(label_set.changes for label_set in result.label_sets)
        may_quote = output_format == ".html" or (output_format == ".xlsx" and has_changes)
        detail = (
            " It quotes texts; --no-texts omits them." if may_quote and result.shows_texts else ""
        )
        lines.append(escape_control_characters(f"Wrote {path}.{detail}"))
    return "\n".join(lines)


def _compute_result(model: str, source: InputOptions, options: CountOptions) -> CountResult:
    """Count every label set. The inputs are validated before the slow step, which is prediction."""
    nlp = load_pipeline(model, options.device, label_set=options.label_set)
    textcats = find_textcats(nlp)
    table = read_table_for_pipeline(nlp, source)
    rows = TextRows.from_table(table)
    grouping = Grouping.from_table(table, rows.has_text, options.grouping)
    figure_count = len(grouping.names) * sum(len(textcat.labels) for textcat in textcats)
    advice = "Choose a longer --period, or a column with fewer values."
    check_limit("--by", figure_count, MAX_FIGURES, "pairs of a label and a group", advice)
    checked = _read_checked_rows(nlp, source, options)
    label_sets = []
    for textcat, predicted in zip(textcats, rows.predict(nlp, source), strict=True):
        row_labels, counts, notes = _count_label_set(
            textcat, predicted, rows, grouping, checked.get(textcat.name)
        )
        is_named = len(textcats) > 1 or options.label_set
        command = _format_review_command(model, source, textcat.name if is_named else None)
        name = textcat.name if len(textcats) > 1 else ""
        label_sets.append(LabelSetResult(name, counts, row_labels, notes, command))
    file_name = "standard input" if is_standard_stream(source.path) else Path(source.path).name
    notes = [*grouping.notes, *_describe_rows(nlp, rows)]
    return CountResult(file_name, rows, grouping, label_sets, notes, not options.no_texts)


def _read_checked_rows(
    nlp: Language, source: InputOptions, options: CountOptions
) -> dict[str, CheckedRows]:
    """Map the name of each label set that `options.checked` has answers for to those answers."""
    if options.checked is None:
        return {}
    checked_source = InputOptions(options.checked, source.text_column, encoding=source.encoding)
    table = read_table_for_pipeline(nlp, checked_source, streamed=False)
    columns = select_gold_columns(nlp, table, options.label_column)
    return {
        textcat.name: CheckedRows.from_table(textcat, table, columns[textcat.name])
        for textcat in find_textcats(nlp)
        if textcat.name in columns
    }


def _count_label_set(
    textcat: WeakTextCategorizer,
    predicted: csr_array,
    rows: TextRows,
    grouping: Grouping,
    checked: CheckedRows | None,
) -> tuple[RowLabels, LabelCounts, list[str]]:
    """Return one label set's labels per row, its counts, and notes on how they were obtained."""
    if checked is None:
        row_labels = RowLabels(predicted, predicted, np.zeros(len(rows.keys), bool), rows.keys)
        sample, notes = None, []
    else:
        row_labels = checked.apply_answers(predicted, rows.keys)
        sample, notes = checked.build_sample(row_labels, grouping), list(checked.notes)
    if sample and not sample.is_from_file:
        notes.append(
            "The checked texts were not drawn from all of this file, so the correction assumes "
            "that the model makes the same mistakes on both."
        )
    if not sample and (unlabelled_count := int((row_labels.assigned.sum(axis=1) == 0).sum())):
        notes.append(f"{format_count(unlabelled_count, 'row')} got no label.")
    notes += _describe_repeated_text(rows, row_labels)
    labels = textcat.label_set
    if not labels.exclusive or not labels.taxonomy.is_flat:
        notes.append("A row counts for each of its labels, so the shares need not add up to 100%.")
    return row_labels, LabelCounts.estimate(labels, grouping, row_labels, sample), notes


def _describe_repeated_text(rows: TextRows, row_labels: RowLabels) -> list[str]:
    """Return a note if one prediction decides the label of a large part of the rows."""
    unchecked = np.flatnonzero(~row_labels.is_checked)
    _, first_indices, copy_counts = np.unique(
        rows.keys[unchecked], return_index=True, return_counts=True
    )
    copy_count = int(copy_counts.max(initial=0))
    if copy_count < max(_MIN_NOTED_COPIES, _MIN_NOTED_COPY_FRACTION * len(rows.keys)):
        return []
    index = int(unchecked[first_indices[copy_counts.argmax()]])
    location = f"{rows.table.source.location_unit} {rows.read_texts([index])[index][0]}"
    return [
        f"The text in {location} occurs in {copy_count:,} rows and is not checked, so one mistake "
        "would move them all. A random sample of this file includes that text."
    ]


def _describe_rows(nlp: Language, rows: TextRows) -> list[str]:
    """Return notes on the rows without text, and on texts that are unlike the fit's corpus."""
    notes = []
    if blank_count := rows.table.row_count - rows.table.header_row_count - len(rows.keys):
        notes.append(f"Left out {format_count(blank_count, 'row')} with no text.")
    sample = rows.read_texts(range(0, len(rows.keys), 1 + len(rows.keys) // MAX_SAMPLE_TEXTS))
    if has_drifted(nlp, [text[:MAX_SAMPLE_CHARACTERS] for _, text in sample.values()]):
        notes.append(
            "These texts are unlike the corpus that the pipeline was fitted on, so it may make "
            "more mistakes. Check a random sample of this file."
        )
    return notes


def _format_review_command(model: str, source: InputOptions, label_set: str | None) -> str:
    """Return the command that draws a random sample of `source`, with its input options."""
    text_columns, pair_column = get_column_names(source.text_column)
    options = [
        ("--purpose", "measure"),
        ("--rows", _RECOMMENDED_SAMPLE_SIZE),
        ("--label-set", label_set),
        *(("--text-column", name) for name in text_columns),
        ("--pair-column", pair_column),
        ("--sheet", source.sheet),
        ("--format", source.file_format),
        ("--encoding", source.encoding),
    ]
    words = [str(word) for option in options if option[1] for word in option]
    arguments = [model, str(source.path), "checked.xlsx", *words]
    return f"python -m spacy weak review {shlex.join(arguments)}"

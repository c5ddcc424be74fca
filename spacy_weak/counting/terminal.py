"""The counts as text for the terminal."""

import shutil
from itertools import batched

from ..evaluation.text_table import format_table
from ..utils.formatting import escape_control_characters, format_count, truncate_text
from .result import CountResult, LabelSetResult

_MAX_LABELS = 100
_MAX_GROUPED_LABELS = 20
_MAX_GROUPS = 24
_MAX_CHANGES = 10
_MAX_NAME_BYTES = 60
_MAX_GROUP_NAME_BYTES = 24
_MAX_TEXT_BYTES = 140
_OMISSION_ADVICE = "Pass --output for all."


def format_result(result: CountResult) -> str:
    """Return each label set's tables, changes and status, and the notes."""
    heading = f"Counted {result.describe_scope()}, in {result.file_name}."
    sections = [[escape_control_characters(heading)]]
    for label_set in result.label_sets:
        if label_set.name:
            sections.append([f"Label set {escape_control_characters(label_set.name)}:"])
        sections.append(_format_totals(label_set))
        if len(result.grouping.names) > 1:
            sections += _format_groups(label_set)
            sections.append(_format_changes(result, label_set))
        lines = [label_set.describe_status(), *label_set.notes]
        if not label_set.counts.is_corrected:
            lines.append("To correct them, answer a random sample, and pass it as --checked:")
            lines.append(f"  {label_set.review_command}")
        sections.append(list(map(escape_control_characters, lines)))
    sections[-1] += map(escape_control_characters, result.notes)
    return "\n\n".join("\n".join(lines) for lines in sections)


def _format_totals(label_set: LabelSetResult) -> list[str]:
    """Return the lines of a table with one row per label."""
    counts = label_set.counts
    header = ["", "count", "share"]
    if counts.is_corrected:
        header += ["95% interval", "predicted"]
    else:
        header[1] = "unchecked count"
    rows = []
    for index in counts.label_order[:_MAX_LABELS]:
        figure = label_set.get_figure(index)
        name = truncate_text(counts.labels.names[index], _MAX_NAME_BYTES)
        cells = [name, f"{figure.count:,}", f"{figure.share:.1%}", figure.format_interval()]
        rows.append([*cells, f"{figure.predicted_count:,}"][: len(header)])
    omitted_count = len(counts.labels.names) - len(rows)
    return [format_table(header, rows), *_describe_omission(omitted_count, "smaller label")]


def _format_groups(label_set: LabelSetResult) -> list[list[str]]:
    """Return tables of labels by groups, each with as many groups as fit in the terminal."""
    counts, grouping = label_set.counts, label_set.counts.grouping
    label_indices = counts.label_order[:_MAX_GROUPED_LABELS]
    names = [truncate_text(counts.labels.names[index], _MAX_NAME_BYTES) for index in label_indices]
    columns = []
    for group_index in grouping.select_displayed(_MAX_GROUPS):
        figures = [label_set.get_figure(index, group_index) for index in label_indices]
        columns.append(
            [
                truncate_text(grouping.names[group_index], _MAX_GROUP_NAME_BYTES),
                *(f"{figure.count:,} {figure.share:4.0%}" for figure in figures),
                f"{grouping.row_counts[group_index]:,}     ",
            ]
        )
    first_column = ["", *names, "all rows"]
    free_width = shutil.get_terminal_size((100, 24)).columns - max(map(len, first_column)) - 2
    column_width = max(len(cell) for column in columns for cell in column) + 2
    tables = []
    for block in batched(columns, max(1, free_width // column_width), strict=False):
        header, *rows = zip(first_column, *block, strict=True)
        tables.append([format_table(header, rows)])
    tables[-1] += _describe_omission(len(counts.labels.names) - len(names), "smaller label")
    noun = f"earlier {grouping.period}" if grouping.period else "smaller group"
    tables[-1] += _describe_omission(len(grouping.names) - len(columns), noun)
    return tables


def _format_changes(result: CountResult, label_set: LabelSetResult) -> list[str]:
    """Return a line for each of the largest changes, followed by one of its texts."""
    noun = "change" if result.grouping.period else "difference"
    if not label_set.changes:
        return [f"No {noun} in a label's share is beyond noise."]
    changes = label_set.changes[:_MAX_CHANGES]
    lines = [f"{noun.capitalize()}s beyond noise:"]
    for change, texts in zip(changes, result.read_change_texts(label_set, changes, 1), strict=True):
        name = label_set.counts.labels.names[change.label_index]
        lines.append(escape_control_characters(f"  {name} {change.describe(result.grouping)}"))
        unit = result.rows.table.source.location_unit
        lines += [
            f"      {unit} {number}: {truncate_text(text, _MAX_TEXT_BYTES)}"
            for number, text in texts.values()
        ]
    return lines + _describe_omission(len(label_set.changes) - len(changes), f"smaller {noun}")


def _describe_omission(count: int, noun: str) -> list[str]:
    """Return a line about `count` items that are not shown, or no line if it is 0."""
    return [f"  and {format_count(count, noun)}. {_OMISSION_ADVICE}"] if count else []

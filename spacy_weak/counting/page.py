"""The counts as one offline HTML page, with charts that link to the texts."""

import calendar
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..io.writers import open_text_output
from ..report.templating import render_template
from ..utils.arrays import Array
from ..utils.formatting import truncate_text
from .changes import Change, format_group_range
from .result import CountResult, Figure, LabelSetResult

_GENERATOR_TAG = '<meta name="generator" content="spacy-weak count">'
_MAX_LABELS = 100
_MAX_PERIODS = 120
_MAX_GROUPS = 30
_MAX_CHANGES = 50
# The number of texts per label set, beyond one per bar and those of the changes.
_TEXT_BUDGET = 6000
_MIN_CHANGE_TEXTS = 30
_MAX_TEXT_BYTES = 1000


@dataclass(frozen=True)
class _Chart:
    """One label's figures.

    bars (dict[int, Figure]): The figure of each displayed group.
    directions (dict[int, bool]): For each group with a change, whether that is an increase.
    """

    index: int
    name: str
    total: Figure
    bars: dict[int, Figure]
    directions: dict[int, bool]


@dataclass(frozen=True)
class _Section:
    """The displayed part of a label set's counts."""

    label_set: LabelSetResult
    charts: list[_Chart]
    changes: list[Change]


def write_page(path: Path, result: CountResult) -> None:
    """Render `result` as a self-contained page, and write it to `path`."""
    grouping = result.grouping
    group_indices = grouping.select_displayed(_MAX_PERIODS if grouping.period else _MAX_GROUPS)
    sections = [_build_section(label_set, group_indices) for label_set in result.label_sets]
    page = render_template(
        "count.html",
        result=result,
        grouping=grouping,
        group_indices=group_indices,
        sections=sections,
        texts=_collect_texts(result, sections) if result.shows_texts else None,
        format_group_range=format_group_range,
        list_linked_sides=_list_linked_sides,
        format_tick=_format_tick,
        get_axis_limits=_get_axis_limits,
    )
    with open_text_output(path) as file:
        file.write(page)


def is_count_page(path: Path) -> bool:
    """Return whether the file at `path` starts with the generator tag of `write_page`."""
    with path.open("rb") as file:
        return _GENERATOR_TAG.encode() in file.read(500)


def _build_section(label_set: LabelSetResult, group_indices: list[int]) -> _Section:
    """Build the charts of the largest labels, and of any other label with a listed change."""
    counts, changes = label_set.counts, label_set.changes[:_MAX_CHANGES]
    label_indices = [*counts.label_order[:_MAX_LABELS], *(change.label_index for change in changes)]
    charts = [
        _Chart(
            index,
            counts.labels.names[index],
            label_set.get_figure(index),
            {group: label_set.get_figure(index, group) for group in group_indices},
            {
                group: label_set.directions[index, group]
                for group in group_indices
                if (index, group) in label_set.directions
            },
        )
        for index in dict.fromkeys(label_indices)
    ]
    return _Section(label_set, charts, changes)


def _list_linked_sides(change: Change) -> list[Sequence[int]]:
    """Return the ranges of groups whose texts the page links to."""
    return [*([change.baseline_indices] if change.is_step else []), change.group_indices]


def _format_tick(name: str) -> str:
    """Abbreviate the name of a month, quarter or year for an axis. Return "" for any other."""
    if not (match := re.fullmatch(r"\d\d(\d\d)(?:-(\d\d)|-(Q\d))?", name)):
        return ""
    year, month, quarter = match.groups()
    return calendar.month_abbr[int(month)] if month else quarter or f"'{year}"


def _get_axis_limits(figures: list[Figure]) -> tuple[float, float]:
    """Return the largest share and count that a chart of `figures` shows, both above 0."""
    shares = [figure.share_bounds[1] if figure.share_bounds else figure.share for figure in figures]
    counts = [share * figure.row_count for share, figure in zip(shares, figures, strict=True)]
    return max(0.01, *shares), max(1, *counts)


def _collect_texts(result: CountResult, sections: list[_Section]) -> dict[str, Any]:
    """Return the data of the page's script: a sample of texts for each bar and each change."""
    samples = [_sample_rows(section) for section in sections]
    texts = result.rows.read_texts(
        index for sample in samples for rows, _ in sample.values() for index in rows
    )
    cells: list[dict[int, dict[int, Any]]] = [{} for _ in sections]
    for section_cells, sample in zip(cells, samples, strict=True):
        for (label_index, group_index), (rows, text_count) in sample.items():
            section_cells.setdefault(label_index, {})[group_index] = [text_count, rows]
    grouping = result.grouping
    return {
        "unit": result.rows.table.source.location_unit,
        "groups": [truncate_text(name, 100) for name in grouping.names]
        if grouping.column_name
        else [""],
        "cells": cells,
        "rows": {
            index: [line_number, truncate_text(text, _MAX_TEXT_BYTES)]
            for index, (line_number, text) in texts.items()
        },
    }


def _sample_rows(section: _Section) -> dict[tuple[int, int], tuple[list[int], int]]:
    """Map each (label, group) index to some of its rows, and to its number of distinct texts."""
    groups = {chart.index: set(chart.bars) for chart in section.charts}
    min_counts: dict[tuple[int, int], int] = {}
    for change in section.changes:
        for side in _list_linked_sides(change):
            # The groups of a change may not be charted. A long range gets evenly spaced ones.
            linked_groups = side[:: 1 + len(side) // _MIN_CHANGE_TEXTS]
            groups[change.label_index].update(linked_groups)
            for group_index in linked_groups:
                cell = change.label_index, group_index
                min_count = _MIN_CHANGE_TEXTS // len(linked_groups)
                min_counts[cell] = max(min_count, min_counts.get(cell, 0))
    rows: dict[tuple[int, int], Array] = {
        (label_index, group_index): indices
        for label_index, group_indices in groups.items()
        for group_index, indices in section.label_set.find_text_rows(
            label_index, group_indices
        ).items()
        if len(indices)
    }
    sizes = [len(indices) for indices in rows.values()]
    max_count = bisect_right(
        range(1, _TEXT_BUDGET + 1), _TEXT_BUDGET, key=lambda cap: sum(min(cap, n) for n in sizes)
    )
    return {
        cell: (indices[: max(1, max_count, min_counts.get(cell, 0))].tolist(), len(indices))
        for cell, indices in rows.items()
    }

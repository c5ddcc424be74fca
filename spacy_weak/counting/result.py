"""The result of `weak count`, which the terminal, the spreadsheets and the page all present."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..utils.arrays import Array
from ..utils.formatting import format_count
from .changes import Change, find_changes
from .grouping import Grouping
from .label_counts import LabelCounts, RowLabels
from .rows import TextRows

_MIN_ADVISED_SAMPLE_SIZE = 100
_SMALL_SAMPLE_ADVICE = (
    " With so few checked texts, the correction is slight and the intervals are wide: "
    "check about 200 random texts."
)


@dataclass(frozen=True)
class Figure:
    """One label's count in a group or in the whole file, rounded for display.

    count_bounds, share_bounds: The 95% intervals, or None if the count is unchecked.
    """

    count: int
    share: float
    predicted_count: int
    row_count: int
    count_bounds: tuple[int, int] | None
    share_bounds: tuple[float, float] | None

    def format_interval(self) -> str:
        """Format the interval of the count, or return "unchecked"."""
        return "{:,} to {:,}".format(*self.count_bounds) if self.count_bounds else "unchecked"


@dataclass(frozen=True)
class LabelSetResult:
    """The counts of one label set, with the rows behind them.

    name (str): The component's name, or "" if it is the only one that is counted.
    review_command (str): The command that draws a sample to check.
    """

    name: str
    counts: LabelCounts
    rows: RowLabels
    notes: Sequence[str]
    review_command: str

    @cached_property
    def changes(self) -> list[Change]:
        """The differences that are beyond noise, the largest first."""
        return find_changes(self.counts)

    @cached_property
    def directions(self) -> dict[tuple[int, int], bool]:
        """For each (label, group) index that a change marks, whether the largest is an increase."""
        return {
            (change.label_index, group_index): change.is_increase
            for change in reversed(self.changes)
            for group_index in change.marked_indices
        }

    @property
    def status(self) -> str:
        """Either "corrected" or "unchecked"."""
        return "corrected" if self.counts.is_corrected else "unchecked"

    def describe_status(self) -> str:
        """Explain in plain words how far the counts can be trusted."""
        if self.counts.is_corrected:
            texts = format_count(self.counts.sample_size, "checked text")
            advice = (
                _SMALL_SAMPLE_ADVICE if self.counts.sample_size < _MIN_ADVISED_SAMPLE_SIZE else ""
            )
            return (
                f"The counts are corrected for the model's mistakes, using {texts}. "
                f"Each interval contains the true count about 95 times in 100.{advice}"
            )
        return (
            "The counts are unchecked: they are the model's predictions, and a label's true count "
            "can be several times larger or smaller."
        )

    def get_figure(self, label_index: int, group_index: int | None = None) -> Figure:
        """Return a label's figure in one group, or in the whole file if `group_index` is None."""
        counts = self.counts
        if group_index is None:
            estimates, row_count = counts.total, len(self.rows.keys)
            predicted_count = counts.predicted[:, label_index].sum()
            index: tuple[int, ...] = (label_index,)
        else:
            estimates, row_count = counts.groups, int(counts.grouping.row_counts[group_index])
            index = (group_index, label_index)
            predicted_count = counts.predicted[index]
        count, lower, upper = (
            float(values[index]) for values in (estimates.values, estimates.lower, estimates.upper)
        )
        return Figure(
            round(count),
            count / row_count,
            int(predicted_count),
            row_count,
            (round(lower), round(upper)) if counts.is_corrected else None,
            (lower / row_count, upper / row_count) if counts.is_corrected else None,
        )

    def find_text_rows(self, label_index: int, group_indices: Iterable[int]) -> dict[int, Array]:
        """Map each group to the indices of its rows that have the label, one per distinct text.

        They are in the order of their fingerprints, so a prefix is a random sample.
        """
        rows = self._rows_by_label[label_index]
        rows = rows[np.argsort(self.rows.keys[rows], kind="stable")]
        row_groups = self.counts.grouping.indices[rows]
        group_rows = {index: rows[row_groups == index] for index in group_indices}
        return {
            index: indices[np.unique(self.rows.keys[indices], return_index=True)[1]]
            for index, indices in group_rows.items()
        }

    def sample_change_rows(self, change: Change, max_count: int) -> list[int]:
        """Return random rows with the label in the change's groups, or before them if it fell."""
        groups = change.group_indices
        if change.is_step and not change.is_increase:
            groups = change.baseline_indices
        rows = np.concatenate(list(self.find_text_rows(change.label_index, groups).values()))
        return list(
            rows[np.unique(self.rows.keys[rows], return_index=True)[1]][:max_count].tolist()
        )

    @cached_property
    def _rows_by_label(self) -> list[Array]:
        """For each label, the indices of the rows that are assigned it."""
        matrix = self.rows.assigned.tocsc()
        return np.split(matrix.indices, matrix.indptr[1:-1])


@dataclass(frozen=True)
class CountResult:
    """The counts of every label set.

    notes (Sequence[str]): Facts about the rows and groups, which apply to every label set.
    shows_texts (bool): Whether outputs may quote the file's texts.
    """

    file_name: str
    rows: TextRows
    grouping: Grouping
    label_sets: Sequence[LabelSetResult]
    notes: Sequence[str]
    shows_texts: bool

    def describe_scope(self) -> str:
        """Return a phrase such as "5,000 rows, by month of created_at"."""
        rows, grouping = format_count(len(self.rows.keys), "row"), self.grouping
        if grouping.column_name is None:
            return rows
        period = f"{grouping.period} of " if grouping.period else ""
        return f"{rows}, by {period}{grouping.column_name}"

    def read_change_texts(
        self, label_set: LabelSetResult, changes: Sequence[Change], max_count: int
    ) -> list[dict[int, tuple[int, str]]]:
        """For each change, map up to `max_count` row indices to their line numbers and texts."""
        samples = [
            label_set.sample_change_rows(change, max_count) if self.shows_texts else []
            for change in changes
        ]
        texts = self.rows.read_texts(index for indices in samples for index in indices)
        return [{index: texts[index] for index in indices} for indices in samples]

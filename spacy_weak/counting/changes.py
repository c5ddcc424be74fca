"""Finding the differences between groups or periods that are beyond noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr
from scipy.stats import chi2, hypergeom, norm

from ..utils.arrays import Array
from .grouping import Grouping
from .label_counts import LabelCounts

# The probability of reporting any change in a label set whose groups differ only by chance.
_SIGNIFICANCE_LEVEL = 0.05
# A corrected difference must be this many standard errors in the direction of the predicted one.
_MIN_CORRECTED_Z_SCORE = float(norm.ppf(0.95))
# Exact tests are slow, so they are skipped where the G-test is not significant even at this level.
_MIN_G_STATISTIC = float(chi2.isf(_SIGNIFICANCE_LEVEL, 1))
_WINDOW_LENGTH_RATIO = 1.4


@dataclass(frozen=True)
class Change:
    """A difference between a label's share of some groups and its share of a baseline.

    group_indices (Sequence[int]): One group, or consecutive periods.
    baseline_indices (Sequence[int]): The groups that they are compared with, in order.
    is_step (bool): Whether the baseline is the consecutive periods just before `group_indices`.
    """

    label_index: int
    group_indices: Sequence[int]
    baseline_indices: Sequence[int]
    share: float
    baseline_share: float
    is_step: bool

    @property
    def is_increase(self) -> bool:
        """Whether the share is above the baseline's."""
        return self.share > self.baseline_share

    @property
    def marked_indices(self) -> Sequence[int]:
        """The groups to mark in a table or chart: all, or only the first period after a step."""
        return self.group_indices[:1] if self.is_step else self.group_indices

    def describe(self, grouping: Grouping) -> str:
        """Return a phrase that follows the label's name, such as "rose from 5.0% in ..."."""
        share, baseline_share = f"{self.share:.1%}", f"{self.baseline_share:.1%}"
        groups = format_group_range(grouping, self.group_indices)
        if self.is_step:
            baseline = format_group_range(grouping, self.baseline_indices)
            verb = "rose" if self.is_increase else "fell"
            return f"{verb} from {baseline_share} in {baseline} to {share} in {groups}"
        direction = "more" if self.is_increase else "less"
        baseline = f"in other {grouping.period}s" if grouping.period else "elsewhere"
        return f"was {direction} frequent in {groups}: {share}, against {baseline_share} {baseline}"


def format_group_range(grouping: Grouping, indices: Sequence[int]) -> str:
    """Name one group, or a range of consecutive periods."""
    first, last = grouping.names[indices[0]], grouping.names[indices[-1]]
    return first if len(indices) == 1 else f"{first} \N{EN DASH} {last}"


def find_changes(counts: LabelCounts) -> list[Change]:
    """Return the significant differences in the labels' shares, the largest first.

    The predicted counts must differ by Fisher's exact test, with Bonferroni correction over all
    labels and comparisons. If the counts are corrected, the corrected shares must differ too,
    because a model's mistakes spread a change in one label to the labels that it is confused with.
    """
    grouping, label_count = counts.grouping, len(counts.labels.names)
    row_counts = grouping.row_counts
    if grouping.period:
        periods = np.arange(grouping.period_count)
        comparison_count = _list_windows(periods).shape[1]
    else:
        comparison_count = len(row_counts)
    max_p_value = _SIGNIFICANCE_LEVEL / max(1, comparison_count * label_count)
    changes: list[Change] = []
    for label_index, hits in enumerate(counts.predicted.T):
        if grouping.period:
            comparisons = _segment_periods(hits, row_counts, periods, max_p_value)
        else:
            comparisons = _compare_groups(hits, row_counts, max_p_value)
        changes += filter(None, (_build_change(counts, label_index, *c) for c in comparisons))
    return sorted(changes, key=lambda change: -abs(change.share - change.baseline_share))


def _build_change(
    counts: LabelCounts, label_index: int, groups: Array, baseline: Array
) -> Change | None:
    """Compare two sets of group indices. Return None if the correction removes the difference."""
    sides = groups, baseline
    sizes = np.array([counts.grouping.row_counts[side].sum() for side in sides])
    predicted, corrected, variances = (
        np.array([values[side, label_index].sum() for side in sides])
        for values in (counts.predicted, counts.groups.values, counts.variances)
    )
    direction = np.sign(np.subtract(*predicted / sizes))
    share, baseline_share = (corrected / sizes).tolist()
    standard_error = np.sqrt((variances / np.square(sizes)).sum())
    if direction * (share - baseline_share) <= _MIN_CORRECTED_Z_SCORE * standard_error:
        return None
    is_step = bool(counts.grouping.period) and _is_consecutive(np.append(baseline, groups))
    return Change(label_index, groups.tolist(), baseline.tolist(), share, baseline_share, is_step)


def _compare_groups(hits: Array, sizes: Array, max_p_value: float) -> Iterator[tuple[Array, Array]]:
    """Yield the index of each group that differs from all the others, and their indices.

    hits, sizes (Array): Shape (groups,). The rows with the predicted label, and all rows.
    """
    indices = np.arange(len(sizes))
    is_candidate = _compute_g_statistics(hits, sizes, hits.sum(), sizes.sum()) > _MIN_G_STATISTIC
    if len(sizes) == 2:
        # Each of two groups is the other's baseline, so a difference would be listed twice.
        is_candidate &= hits / sizes > hits.sum() / sizes.sum()
    for index in indices[is_candidate]:
        if _compute_p_value(hits[index], sizes[index], hits.sum(), sizes.sum()) < max_p_value:
            yield indices[[index]], np.delete(indices, index)


def _segment_periods(
    hits: Array, sizes: Array, periods: Array, max_p_value: float
) -> Iterator[tuple[Array, Array]]:
    """Yield the indices of consecutive periods that differ from a baseline, and the baseline's.

    This is circular binary segmentation: the window that differs most from the other periods is
    split off, and both parts are searched again. It finds peaks of any length, steps and trends.

    hits, sizes (Array): Shape (groups,). The rows with the predicted label, and all rows.
    """
    pending = [periods]
    while pending:
        if len(periods := pending.pop()) < 2:
            continue
        starts, ends = _list_windows(periods)
        hit_sums, size_sums = (np.append(0, values[periods].cumsum()) for values in (hits, sizes))
        window_hits, window_sizes = (sums[ends] - sums[starts] for sums in (hit_sums, size_sums))
        totals = hit_sums[-1], size_sums[-1]
        statistics = _compute_g_statistics(window_hits, window_sizes, *totals)
        best = statistics.argmax()
        if (
            statistics[best] <= _MIN_G_STATISTIC
            or _compute_p_value(window_hits[best], window_sizes[best], *totals) >= max_p_value
        ):
            continue
        window = periods[starts[best] : ends[best]]
        others = np.setdiff1d(periods, window)
        # A step is described from the earlier periods to the later ones.
        yield (others, window) if _is_consecutive(np.append(window, others)) else (window, others)
        pending += [window, others]


def _list_windows(periods: Array) -> Array:
    """Return the start and end positions of runs of consecutive `periods`, in shape (2, windows).

    These are the runs whose lengths grow geometrically, and all runs that end at the last period.
    """
    count = len(periods)
    exponents = np.arange(1 + np.log(count) / np.log(_WINDOW_LENGTH_RATIO))
    lengths = np.unique((_WINDOW_LENGTH_RATIO**exponents).round().astype(int))
    windows = [np.stack([np.arange(1, count), np.full(count - 1, count)])]
    windows += [np.arange(count - length) + np.array([[0], [length]]) for length in lengths]
    starts, ends = all_windows = np.hstack(windows)
    return np.asarray(all_windows[:, periods[ends - 1] - periods[starts] == ends - 1 - starts])


def _is_consecutive(indices: Array) -> bool:
    return bool((np.diff(indices) == 1).all())


def _compute_g_statistics(hits: Array, sizes: Array, hit_count: float, row_count: float) -> Array:
    """Return the likelihood-ratio statistic of each subset of rows against the remaining rows.

    hits, sizes (Array): Shape (subsets,). A subset's rows with the label, and all its rows.
    hit_count, row_count (float): The same for all rows.
    """
    rate = hit_count / row_count
    sides = (hits, sizes), (hit_count - hits, row_count - sizes)
    terms = [rel_entr(k, n * rate) + rel_entr(n - k, n * (1 - rate)) for k, n in sides]
    return np.asarray(2 * np.add(*terms))


def _compute_p_value(hits: float, size: float, hit_count: float, row_count: float) -> float:
    """Return the two-sided p-value of Fisher's exact test, for one subset of the rows."""
    parameters = row_count, hit_count, size
    return float(2 * min(hypergeom.cdf(hits, *parameters), hypergeom.sf(hits - 1, *parameters)))

"""Correcting the predicted shares of groups of rows with a random sample of checked texts."""

from dataclasses import dataclass
from itertools import batched

import numpy as np
from scipy.sparse import csr_array

from ..algorithms.wilson_interval import compute_wilson_interval
from ..evaluation.prevalence import Estimates, estimate_shares
from ..labels import LabelSet
from ..utils.arrays import Array
from .group_shares import ConfusionModel, Deviations

# The cost of a `ConfusionModel` is cubic in its labels, so more labels are split into blocks.
_MAX_BLOCK_LABELS = 256
_RAKING_ITERATIONS = 50
# A linear estimate can be negative. This fraction of the label's overall share replaces it.
_MIN_RELATIVE_SHARE = 0.05
_EPSILON = 1e-12


@dataclass(frozen=True)
class CheckedSample:
    """A random sample of texts with gold labels, which represents the unchecked rows.

    gold_mask, predicted_mask (Array): Shape (texts, labels), with the ancestors of each label.
    counts (Array): Shape (texts,). Sampling weights that sum to the effective sample size.
    membership (csr_array): Shape (groups, texts). The fraction of each text's rows in each group.
    is_from_file (bool): Whether the sample was drawn from the counted rows. If not, as with last
        month's sheet, only the model's confusions are assumed to be the same, and not the shares.
    """

    gold_mask: Array
    predicted_mask: Array
    counts: Array
    membership: csr_array
    is_from_file: bool = True


@dataclass(frozen=True)
class UncheckedRows:
    """The rows whose gold labels are unknown.

    predictions (csr_array): Shape (rows, labels). 1 for each predicted label and its ancestors.
    group_indices, keys (Array): Shape (rows,). Each row's group, and the fingerprint of its text.
    """

    predictions: csr_array
    group_indices: Array
    keys: Array
    group_count: int

    @property
    def row_counts(self) -> Array:
        """The number of rows in each group, of shape (groups,)."""
        return np.bincount(self.group_indices, minlength=self.group_count)

    @property
    def rates(self) -> Array:
        """Each label's predicted share of all rows, of shape (labels,)."""
        return np.asarray(self.predictions.sum(axis=0) / max(1, len(self.keys)))


@dataclass(frozen=True)
class CorrectedShares:
    """The estimated true shares of the unchecked rows.

    total (Estimates): Shape (labels,).
    groups (Estimates): Shape (groups, labels).
    variances (Array): Shape (groups, labels). The variance that is particular to each group. It
        excludes the variance of `total`, which cancels in a difference between groups.
    """

    total: Estimates
    groups: Estimates
    variances: Array


def sum_by_group(matrix: csr_array, group_indices: Array, group_count: int) -> Array:
    """Sum the rows of `matrix`, of shape (rows, labels), into shape (groups, labels)."""
    row_count = len(group_indices)
    indicator = csr_array(
        (np.ones(row_count), (group_indices, np.arange(row_count))), (group_count, row_count)
    )
    return np.asarray((indicator @ matrix).toarray())


def correct_shares(rows: UncheckedRows, sample: CheckedSample, labels: LabelSet) -> CorrectedShares:
    """Estimate the overall shares as `weak evaluate` does, then distribute them over the groups."""
    is_leaf = labels.taxonomy.is_leaf
    # If a gold label is an internal node, the leaves' shares sum to less than 1.
    is_partition = labels.exclusive and sample.gold_mask[:, is_leaf].any(axis=1).all()
    partition_mask = is_leaf if is_partition else None
    total = _estimate_total(rows, sample, partition_mask)
    predicted_counts = sum_by_group(rows.predictions, rows.group_indices, rows.group_count)
    row_counts = rows.row_counts
    # A group whose rows are all checked has no influence, but its share must be defined.
    predicted_deviations = (predicted_counts - np.outer(row_counts, rows.rates)) / np.maximum(
        1, row_counts[:, None]
    )
    effective_counts = _count_effective_rows(rows.keys, rows.group_indices, rows.group_count)
    values, variances = np.zeros((2, *predicted_counts.shape))
    gold_variances = np.zeros(len(labels.names))
    for block in _split_labels(rows.rates):
        model = _fit_confusion_model(sample, block, rows.predictions[:, block])
        deviations = model.update_with_group_samples(
            model.estimate_deviations(predicted_deviations[:, block], effective_counts),
            predicted_deviations[:, block],
            sample.membership,
            total.values[block],
        )
        values[:, block], variances[:, block] = deviations.values, deviations.variances
        gold_variances[block] = model.gold_variances
    groups = _add_deviations(total, Deviations(values, variances), gold_variances)
    shares = _rake_shares(groups.values, row_counts, total.values, partition_mask)
    if is_partition:
        shares = labels.taxonomy.sum_descendants(shares * is_leaf)
        parent_sums = labels.taxonomy.sum_descendants(total.values[None] * is_leaf)[0]
        total = Estimates.from_share_bounds(parent_sums, total.lower, total.upper)
    lower, upper = groups.lower, groups.upper
    if rows.group_count == 1:
        shares, lower, upper = total.values[None], total.lower[None], total.upper[None]
    return CorrectedShares(total, Estimates.from_share_bounds(shares, lower, upper), variances)


def _estimate_total(
    rows: UncheckedRows, sample: CheckedSample, partition_mask: Array | None
) -> Estimates:
    """Estimate each label's share of all unchecked rows, of shape (labels,)."""
    sample_size = sample.counts.sum()
    row_count = _count_effective_rows(rows.keys, np.zeros_like(rows.group_indices), 1)
    sample_rates = sample.counts @ sample.predicted_mask / sample_size
    rates = rows.rates if sample.is_from_file else sample_rates.clip(0, 1)
    total = estimate_shares(
        sample.gold_mask, sample.predicted_mask, sample.counts, rates, partition_mask
    )
    if sample.is_from_file:
        # The unchecked rows are a finite sample too, so their shares have a variance of their own.
        factor = np.sqrt(1 + sample_size / row_count)
        lower, upper = (
            total.values + factor * (x - total.values) for x in (total.lower, total.upper)
        )
        return Estimates.from_share_bounds(total.values, lower, upper)
    # The file is then one group, which deviates from the sample's population.
    values, variances = np.zeros((2, 1, len(rates)))
    gold_variances = np.zeros(len(rates))
    for block in _split_labels(rows.rates):
        model = _fit_confusion_model(
            sample, block, csr_array(sample.predicted_mask[:, block] * 1.0)
        )
        shift = (rows.rates - rates)[None, block]
        deviations = model.estimate_deviations(shift, 1 / (1 / row_count + 1 / sample_size))
        # No checked row tests the expected residuals, so the interval also allows for them being 0.
        residuals = model.compute_expected_residuals(deviations, shift)
        values[:, block] = deviations.values
        variances[:, block] = deviations.variances + np.square(residuals / 2)
        gold_variances[block] = model.gold_variances
    shifted = _add_deviations(total, Deviations(values, variances), gold_variances)
    shares = shifted.values[0]
    if partition_mask is not None:
        shares = shares / shares[partition_mask].sum()
    return Estimates.from_share_bounds(shares, shifted.lower[0], shifted.upper[0])


def _split_labels(rates: Array) -> list[list[int]]:
    """Split the label indices into blocks, with the most frequent labels in the same block."""
    order = np.argsort(-rates, kind="stable").tolist()
    return list(map(list, batched(order, _MAX_BLOCK_LABELS, strict=False)))


def _fit_confusion_model(
    sample: CheckedSample, block: list[int], predictions: csr_array
) -> ConfusionModel:
    """Fit a model of the labels in `block`. `predictions` has shape (population rows, block)."""
    row_count = max(1, predictions.shape[0])
    rates = predictions.sum(axis=0) / row_count
    covariance = (predictions.T @ predictions).toarray() / row_count - np.outer(rates, rates)
    return ConfusionModel(
        sample.gold_mask[:, block], sample.predicted_mask[:, block], sample.counts, covariance
    )


def _count_effective_rows(keys: Array, group_indices: Array, group_count: int) -> Array:
    """Return each group's effective number of rows (Kish), at least 1, of shape (groups,).

    The copies of a text are all right or all wrong, so they are not independent rows.
    """
    text_indices = np.unique(keys, return_inverse=True)[1]
    pairs, copy_counts = np.unique(text_indices * group_count + group_indices, return_counts=True)
    sums, squares = (np.bincount(pairs % group_count, copy_counts**p, group_count) for p in (1, 2))
    return np.asarray(np.maximum(1, np.square(sums) / np.maximum(1, squares)))


def _add_deviations(total: Estimates, deviations: Deviations, gold_variances: Array) -> Estimates:
    """Return the groups' shares, of shape (groups, labels), with the errors of both terms.

    A deviation's variance is converted to the number of trials of a Wilson interval, whose width
    then grows with the label's share of the group.

    gold_variances (Array): Shape (labels,). The variance of one row's gold label.
    """
    floor = _MIN_RELATIVE_SHARE * total.values + _EPSILON
    shares = np.clip(total.values + deviations.values, floor, 1)
    trials = np.maximum(total.values * (1 - total.values), gold_variances) / deviations.variances
    _, lower, upper = compute_wilson_interval(shares * trials, trials)
    return Estimates.from_share_bounds(
        shares,
        shares - np.hypot(shares - lower, total.values - total.lower),
        shares + np.hypot(upper - shares, total.upper - total.values),
    )


def _rake_shares(
    shares: Array, row_counts: Array, total_shares: Array, partition_mask: Array | None
) -> Array:
    """Scale `shares`, of shape (groups, labels), so that the counts add up in both directions.

    row_counts (Array): Shape (groups,).
    total_shares (Array): Shape (labels,). The required mean of `shares` over all rows.
    partition_mask (Array | None): Shape (labels,). Marks the labels whose shares sum to 1.
    """
    fractions = row_counts / max(1, row_counts.sum())
    for _ in range(_RAKING_ITERATIONS):
        shares = np.minimum(1, shares * (total_shares + _EPSILON) / (fractions @ shares + _EPSILON))
        if partition_mask is not None:
            shares /= shares[:, partition_mask].sum(axis=1, keepdims=True)
    return shares

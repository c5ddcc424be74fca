"""Each label's count in each group: checked rows exactly, and the other rows as estimated."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ..errors import InputError
from ..evaluation.prevalence import Estimates, compute_sample_p_value
from ..labels import LabelSet
from ..utils.arrays import Array
from .correction import CheckedSample, UncheckedRows, correct_shares, sum_by_group
from .grouping import Grouping

# A random sample is refused this rarely.
_SIGNIFICANCE_LEVEL = 1e-4


@dataclass(frozen=True)
class RowLabels:
    """The labels of the rows that have a text. Each label comes with its ancestors.

    predicted (csr_array): Shape (rows, labels). 1 for each predicted label.
    assigned (csr_array): The same, but with the gold labels in the checked rows.
    is_checked, keys (Array): Shape (rows,). `keys` has the fingerprints of the texts.
    """

    predicted: csr_array
    assigned: csr_array
    is_checked: Array
    keys: Array


@dataclass(frozen=True)
class LabelCounts:
    """The counts of one label set.

    predicted (Array): Shape (groups, labels). The number of rows with each predicted label.
    total (Estimates): Shape (labels,). Unless `is_corrected`, its bounds are meaningless.
    groups (Estimates): The same for each group, of shape (groups, labels).
    variances (Array): Shape (groups, labels). The variance of each count that does not cancel in
        a comparison of groups. It is 0 unless `is_corrected`.
    sample_size (int): The number of randomly sampled texts that the correction is based on.
    """

    labels: LabelSet
    grouping: Grouping
    predicted: Array
    total: Estimates
    groups: Estimates
    variances: Array
    sample_size: int = 0

    @classmethod
    def estimate(
        cls, labels: LabelSet, grouping: Grouping, rows: RowLabels, sample: CheckedSample | None
    ) -> LabelCounts:
        """Count the labels of `rows`, and correct those of the unchecked rows with `sample`."""
        group_count = len(grouping.names)
        predicted = sum_by_group(rows.predicted, grouping.indices, group_count)
        if sample is None:
            counts = sum_by_group(rows.assigned, grouping.indices, group_count)
            total, groups = (Estimates(x, x, x) for x in (counts.sum(axis=0), counts))
            return cls(labels, grouping, predicted, total, groups, np.zeros_like(counts))
        checked, unchecked = np.flatnonzero(rows.is_checked), np.flatnonzero(~rows.is_checked)
        gold_counts = sum_by_group(rows.assigned[checked], grouping.indices[checked], group_count)
        population = UncheckedRows(
            rows.predicted[unchecked],
            grouping.indices[unchecked],
            rows.keys[unchecked],
            group_count,
        )
        _check_sample_is_random(sample, population)
        shares = correct_shares(population, sample, labels)
        row_counts = population.row_counts[:, None]
        return cls(
            labels,
            grouping,
            predicted,
            shares.total.rescale(len(unchecked), gold_counts.sum(axis=0)),
            shares.groups.rescale(row_counts, gold_counts),
            shares.variances * np.square(row_counts),
            len(sample.counts),
        )

    @property
    def is_corrected(self) -> bool:
        """Whether a random sample of checked texts has corrected the counts."""
        return self.sample_size > 0

    @property
    def label_order(self) -> list[int]:
        """The label indices by decreasing count. In a tie, a parent precedes its child."""
        return list(np.lexsort((self.labels.taxonomy.depths, -self.total.values.round())).tolist())


def _check_sample_is_random(sample: CheckedSample, population: UncheckedRows) -> None:
    """Raise `InputError` if the sample's predictions show that it was not drawn at random."""
    if not sample.is_from_file:
        return
    # The rates include the sample, because all rows with a rare prediction may be checked.
    row_count = len(population.keys)
    rates = (row_count * population.rates + sample.counts @ sample.predicted_mask) / (
        row_count + sample.counts.sum()
    )
    if (
        compute_sample_p_value(sample.predicted_mask, sample.counts, rates.clip(0, 1))
        < _SIGNIFICANCE_LEVEL
    ):
        raise InputError(
            "Expected --checked to be a random sample of the rows, but some predicted labels are "
            "much more frequent in its answered rows than in the file. Answer the remaining rows, "
            "or draw a new sheet with `review --purpose measure` and answer it from the top."
        )

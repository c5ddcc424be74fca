"""Sampling weights, by which labelled distinct texts estimate rates over corpus rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..algorithms.wilson_interval import compute_wilson_interval
from ..utils.arrays import Array


@dataclass(frozen=True)
class SampleWeights:
    """The number of rows that each labelled text represents.

    values (Array): Shape (texts,).
    is_certain (Array): Shape (texts,). Marks the texts with inclusion probability 1. Each
        represents only its own rows, so it adds no sampling variance.
    """

    values: Array
    is_certain: Array

    @classmethod
    def create_uniform(cls, text_count: int) -> SampleWeights:
        """Return a weight of 1 for each of `text_count` texts, as for a simple random sample."""
        return cls(np.ones(text_count), np.zeros(text_count, bool))

    @classmethod
    def from_row_counts(
        cls,
        row_counts: Sequence[float] | Array,
        corpus_row_count: float,
        unanswered_row_counts: Sequence[float] | Array = (),
    ) -> SampleWeights:
        """Compute each sampled text's weight from its frequency in the corpus.

        The texts are a priority sample (Duffield, Lund and Thorup, 2007) of any size.

        A weight is row count / inclusion probability, which is max(row count, threshold). The
        threshold is calibrated so that the weights sum to `corpus_row_count`. It therefore needs
        no sampling keys, and also suits a partly answered sheet or several concatenated sheets.

        row_counts: Shape (texts,). The corpus frequency of each gold-labelled text.
        unanswered_row_counts: The same for sampled texts with no gold label. No other text can
            represent those above the threshold, so their rows are excluded from the total.
        """
        counts = np.asarray(row_counts, float)
        unanswered = np.asarray(unanswered_row_counts, float)
        if not len(counts):
            return cls.create_uniform(0)
        excluded = unanswered[unanswered > _find_threshold(counts, corpus_row_count)].sum()
        threshold = _find_threshold(counts, corpus_row_count - excluded)
        return cls(np.maximum(counts, threshold), counts > threshold)

    @classmethod
    def from_uniform_texts(
        cls,
        row_counts: Array,
        corpus_row_count: float,
        unanswered_row_counts: Sequence[float] | Array = (),
    ) -> SampleWeights:
        """Weight a uniform sample of distinct texts in proportion to their `row_counts`.

        Texts with more rows than the mean weight are post-stratified: each represents only its
        own rows, and those in `unanswered_row_counts` are excluded from the total.

        row_counts: Shape (texts,). The corpus frequency of each gold-labelled text.
        unanswered_row_counts: The same for the texts with no gold label.
        """
        unanswered = np.asarray(unanswered_row_counts, float)
        mean_weight = corpus_row_count / len(row_counts)
        is_certain = row_counts > mean_weight
        infrequent_count = row_counts[~is_certain].sum()
        frequent_count = row_counts[is_certain].sum() + unanswered[unanswered > mean_weight].sum()
        scale = (corpus_row_count - frequent_count) / max(1, infrequent_count)
        return cls(np.where(is_certain, row_counts, scale * row_counts), is_certain)

    @property
    def is_weighted(self) -> bool:
        """Whether the texts represent different numbers of corpus rows."""
        return bool(self.values.min() < self.values.max())

    @property
    def fractions(self) -> Array:
        """The fraction of corpus rows that each text represents. Shape (texts,), with sum 1."""
        return np.asarray(self.values / self.values.sum())

    @property
    def sampled_fraction(self) -> float:
        """The fraction of the total weight in texts with an inclusion probability below 1."""
        return float(self.values[~self.is_certain].sum() / self.values.sum())

    @property
    def effective_counts(self) -> Array:
        """The weights rescaled to sum to Kish's effective sample size, of shape (texts,).

        A text with inclusion probability 1 has 0. If the other weights are equal, each is 1.
        """
        sampled = np.where(self.is_certain, 0, self.values)
        if not sampled.any():
            return sampled
        sampled = sampled / sampled.max()
        return np.asarray(sampled * (sampled.sum() / np.square(sampled).sum()))

    def sum_certain(self, mask: Array) -> Array:
        """Sum the normalized weights of the texts in `mask` that have inclusion probability 1.

        mask (Array): Shape (texts,) or (texts, labels). The result lacks its first axis.
        """
        return np.asarray(self.fractions[self.is_certain] @ mask[self.is_certain])

    def estimate_rate(self, hits: Sequence[bool] | Array) -> tuple[float, float, float]:
        """Return the weighted fraction of True in `hits`, and the bounds of its 95% interval.

        Texts with inclusion probability 1 contribute exactly, and the others by a Wilson interval.
        `hits` has shape (texts,). An empty sample gives (0, 0, 1).
        """
        mask, counts = np.asarray(hits, bool), self.effective_counts
        if not len(mask):
            return 0.0, 0.0, 1.0
        sampled = np.array(compute_wilson_interval(counts @ mask, counts.sum()))
        rate, lower, upper = (self.sum_certain(mask) + self.sampled_fraction * sampled).clip(0, 1)
        return float(rate), float(lower), float(upper)


def _find_threshold(row_counts: Array, total: float) -> float:
    """Solve sum(max(row_counts, threshold)) = total for the largest threshold."""
    descending = np.sort(row_counts)[::-1]
    remaining = max(total, descending.sum()) - (descending.cumsum() - descending)
    thresholds = remaining / np.arange(len(descending), 0, -1)
    return float(thresholds[np.argmax(descending <= thresholds)])

"""Label prevalence in a corpus, estimated from predicted shares and a labelled sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binom

from ..algorithms.wilson_interval import compute_wilson_interval
from ..utils.arrays import Array
from ..utils.formatting import format_count
from .sample_weights import SampleWeights
from .text_table import format_table

_SIGNIFICANCE_LEVEL = 0.01
_MAX_LISTED_LABELS = 200
# The fit's shares may be of a sample of the corpus, so they can differ a little from a sheet's.
_SHARE_TOLERANCE = 0.02
# The width of a 95% interval, in standard errors.
_INTERVAL_WIDTH = 3.92
# A correction of more than this many standard errors is shrunk less the larger it is.
_OUTLIER_Z_SCORE = 2


@dataclass(frozen=True)
class Estimates:
    """Estimates and the bounds of their 95% intervals, as three arrays of the same shape."""

    values: Array
    lower: Array
    upper: Array

    @classmethod
    def from_share_bounds(cls, shares: Array, lower: Array, upper: Array) -> Estimates:
        """Clip shares and bounds to [0, 1], and widen each interval to contain its share."""
        return cls(*np.clip([shares, np.minimum(lower, shares), np.maximum(upper, shares)], 0, 1))

    def rescale(self, factor: Array | float, offset: Array | float = 0) -> Estimates:
        """Return `offset + factor * x` for the values and both bounds. `factor` is not negative."""
        return Estimates(*(offset + factor * x for x in (self.values, self.lower, self.upper)))


@dataclass(frozen=True)
class LabelPrevalence:
    """One label's share of the rows.

    predicted (float): The share according to the predictions alone.
    estimate (float): The share after correction with the gold labels.
    interval (tuple[float, float]): The 95% interval of `estimate`.
    """

    predicted: float
    estimate: float
    interval: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        """Return the label's predicted share, estimated true share and interval as JSON data."""
        return {"predicted": self.predicted, "estimate": self.estimate, "interval": self.interval}


@dataclass(frozen=True)
class Prevalence:
    """Every label's estimated share.

    describes_corpus (bool): Whether the shares are of the fit's corpus. If not, they are
        estimated from the labelled rows alone.
    """

    labels: dict[str, LabelPrevalence]
    describes_corpus: bool

    @classmethod
    def estimate(
        cls,
        names: Sequence[str],
        gold_mask: Array,
        predicted_mask: Array,
        corpus_shares: Mapping[str, float],
        partition_mask: Array | None = None,
        *,
        weights: SampleWeights | None = None,
    ) -> Prevalence:
        """Estimate each label's true corpus share with `estimate_shares`.

        gold_mask, predicted_mask (Array): Shape (texts, labels). True where the text has the
            label as a gold or a predicted one, respectively.
        corpus_shares (Mapping[str, float]): Each label's predicted share of the fit's corpus.
        partition_mask (Array | None): Shape (labels,). Marks the labels whose shares sum to 1.
        weights (SampleWeights | None): By default, each text is one corpus row. Texts with
            inclusion probability 1 are counted exactly, and only the other rows are estimated.
        """
        weights = weights or SampleWeights.create_uniform(len(predicted_mask))
        corpus_rates = np.array([corpus_shares.get(name, 0) for name in names])
        sampled_rates = corpus_rates - weights.sum_certain(predicted_mask)
        rates = np.clip(sampled_rates / (weights.sampled_fraction or 1), 0, 1)
        counts = weights.effective_counts
        # Rows from another source, or selected by label, have other predicted shares.
        describes_corpus = (
            bool(corpus_shares)
            and bool(sampled_rates.min() > -_SHARE_TOLERANCE)
            and compute_sample_p_value(predicted_mask, counts, rates) > _SIGNIFICANCE_LEVEL
        )
        totals = estimate_shares(
            gold_mask, predicted_mask, counts, rates if describes_corpus else None, partition_mask
        ).rescale(weights.sampled_fraction, weights.sum_certain(gold_mask))
        sample_rates = weights.values @ predicted_mask / weights.values.sum()
        predicted_rates = corpus_rates if describes_corpus else sample_rates
        columns = np.array([predicted_rates, totals.values, totals.lower, totals.upper])
        rows = zip(names, *columns.tolist(), strict=True)
        labels = {
            name: LabelPrevalence(predicted, estimate, (lower_bound, upper_bound))
            for name, predicted, estimate, lower_bound, upper_bound in rows
        }
        return cls(labels, describes_corpus)

    def to_dict(self) -> dict[str, Any]:
        """Return each label's shares as JSON data, with `describes_corpus` as `of_corpus`."""
        labels = {name: share.to_dict() for name, share in self.labels.items()}
        return {"labels": labels, "of_corpus": self.describes_corpus}

    def __str__(self) -> str:
        rows = [
            (
                name,
                f"{share.predicted:.1%}",
                f"{share.estimate:.1%}",
                "{:5.1%} to {:5.1%}".format(*share.interval),
            )
            for name, share in sorted(self.labels.items(), key=lambda item: -item[1].estimate)
            if share.estimate or share.predicted
        ]
        population = (
            "the fit's corpus" if self.describes_corpus else "the texts that these rows come from"
        )
        lines = [
            f"True shares of {population}, if the rows are a random sample:",
            format_table(("", "predicted", "estimate", "95% interval"), rows[:_MAX_LISTED_LABELS]),
        ]
        if unlisted_rows := rows[_MAX_LISTED_LABELS:]:
            lines.append(f"  and {format_count(len(unlisted_rows), 'smaller label')}")
        return "\n".join(lines)


def estimate_shares(
    gold_mask: Array,
    predicted_mask: Array,
    counts: Array,
    rates: Array | None,
    partition_mask: Array | None = None,
) -> Estimates:
    """Estimate each label's true share of a population from a random sample of it.

    The sample is post-stratified on the prediction. A label's two strata are the texts with and
    without it as a prediction, each weighted by its size in the population. A more accurate model
    therefore gives a narrower interval.

    gold_mask, predicted_mask (Array): Shape (texts, labels). True where the text has the label as
        a gold or a predicted one, respectively.
    counts (Array): Shape (texts,). Sampling weights that sum to the effective sample size.
    rates (Array | None): Shape (labels,). The population's predicted shares. If None, the shares
        are estimated from the gold labels alone.
    partition_mask (Array | None): Shape (labels,). Marks the labels whose shares sum to 1.
    """

    def normalize_shares(shares: Array) -> Array:
        return shares if partition_mask is None else shares / (shares[partition_mask].sum() or 1)

    shares, lower, upper = _post_stratify(gold_mask, predicted_mask, counts, rates)
    shares = normalize_shares(shares)
    if rates is not None and counts.any():
        # For a label with few sampled texts, the interval is much wider than the sampling error.
        # The model's overall error rate then gives the smaller and more accurate variance.
        error_count = counts @ (gold_mask != predicted_mask).sum(axis=1)
        label_count = counts @ (gold_mask.sum(axis=1) + predicted_mask.sum(axis=1))
        levels = (shares + rates + 1 / counts.sum()) / 2
        variances = np.minimum(
            np.square((upper - lower) / _INTERVAL_WIDTH),
            2 * (error_count + 1) / (label_count + 1) * levels / counts.sum(),
        )
        shares = normalize_shares(rates + _shrink_corrections(shares - rates, variances, levels))
    return Estimates.from_share_bounds(shares, lower, upper)


def compute_sample_p_value(predicted_mask: Array, counts: Array, rates: Array) -> float:
    """Test whether a sample's predictions are consistent with the population's predicted `rates`.

    This is a two-sided binomial test per label, with Bonferroni correction. The parameters are
    those of `estimate_shares`.
    """
    hits, trials = (counts @ predicted_mask).round(), round(counts.sum())
    tails = np.minimum(binom.cdf(hits, trials, rates), binom.sf(hits - 1, trials, rates))
    return float(2 * tails.min() * len(rates))


def _shrink_corrections(corrections: Array, variances: Array, levels: Array) -> Array:
    """Shrink noisy corrections of the predicted shares towards 0, by empirical Bayes.

    With many labels and few labelled texts, an unshrunk correction adds more error than it removes.
    The prior standard deviation of a label's correction is proportional to its share.

    corrections, variances, levels (Array): Shape (labels,). Each label's correction, the sampling
        variance of that correction, and the label's approximate share, which is above 0.
    """
    squares = np.square(corrections)
    relative_variance = max(0, ((squares - variances) / levels).sum() / levels.sum())
    prior_variances = np.maximum(
        relative_variance * np.square(levels), squares - _OUTLIER_Z_SCORE**2 * variances
    )
    return np.asarray(corrections * prior_variances / (prior_variances + variances))


def _post_stratify(
    gold_mask: Array, predicted_mask: Array, counts: Array, rates: Array | None
) -> tuple[Array, Array, Array]:
    """Return each label's estimated share and its 95% bounds, each of shape (labels,).

    The parameters are those of `estimate_shares`. If `rates` is None, there is a single stratum.
    """
    label_count = predicted_mask.shape[1]
    # Each stratum has a weight, its texts, and the rate to assume if it has no labelled text:
    # the prediction is then taken as correct, with the widest interval.
    strata = [(np.ones(label_count), np.ones_like(predicted_mask), 0)]
    if rates is not None:
        strata = [(rates, predicted_mask, 1), (1 - rates, ~predicted_mask, 0)]
    estimates, lower_squares, upper_squares = np.zeros((3, label_count))
    for weight, stratum_mask, default_rate in strata:
        trials = counts @ stratum_mask
        rate, lower, upper = compute_wilson_interval(counts @ (gold_mask & stratum_mask), trials)
        rate = np.where(trials > 0, rate, default_rate)
        estimates += weight * rate
        lower_squares += np.square(weight * (rate - lower))
        upper_squares += np.square(weight * (upper - rate))
    return estimates, estimates - np.sqrt(lower_squares), estimates + np.sqrt(upper_squares)

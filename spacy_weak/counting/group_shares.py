"""Estimating how the true shares of groups differ from those of all rows.

A classifier's mistakes make the groups' predicted shares more alike than their true shares.
Inverting its confusion matrix undoes that, but a few hundred checked rows estimate the matrix too
poorly. This module uses the best linear predictor under a random-effects model instead, which
inverts the matrix only as far as the differences between the groups exceed their sampling noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from ..utils.arrays import Array

# The ridge penalty, in checked rows per label, that pulls a label's confusions to the average.
_RIDGE_PENALTY = 3.0
_JITTER = 1e-7
# The candidates for the variance of a group's true shares, relative to that of one row's labels.
_DISPERSIONS = np.concatenate([[0], np.geomspace(0.0005, 0.5, 12)])
_DISPERSION_ITERATIONS = 3
# The variance of the groups' confusions, relative to that of their true shares. It allows for a
# label's texts being worded differently in each group.
_CONFUSION_DISPERSION = 0.05
# The relative standard error of a deviation, as true shares have heavier tails than the model's.
_RELATIVE_ERROR = 0.25
_MAX_VARIANCE_RATIO = 20


@dataclass(frozen=True)
class Deviations:
    """Each group's true shares minus the overall shares, and the variances of those estimates.

    values, variances (Array): Shape (groups, labels).
    """

    values: Array
    variances: Array


class ConfusionModel:
    """A linear regression of a row's gold labels on its predicted labels.

    gold_mask, predicted_mask (Array): Shape (texts, labels), for the checked texts.
    counts (Array): Shape (texts,). Sampling weights that sum to the effective sample size.
    covariance (Array): Shape (labels, labels). The covariance of the population's predictions.
    """

    def __init__(
        self, gold_mask: Array, predicted_mask: Array, counts: Array, covariance: Array
    ) -> None:
        self._counts = counts
        self._sample_size = float(counts.sum())
        label_count = gold_mask.shape[1]
        identity = np.eye(label_count)
        gold, predicted = (
            mask - counts @ mask / counts.sum() for mask in (gold_mask, predicted_mask)
        )
        weighted = predicted.T * counts
        gram, moments = weighted @ predicted, weighted @ gold
        slope = np.clip((np.trace(moments) + _JITTER) / (np.trace(gram) + _JITTER), 0, 1)
        self._coefficients = slope * identity + np.linalg.solve(
            gram + _RIDGE_PENALTY * identity, moments - slope * gram
        )
        self._residuals = gold - predicted @ self._coefficients
        # One pseudo-row per label keeps a label that the sample lacks from appearing error-free.
        residual_covariance = (
            (self._residuals.T * counts) @ self._residuals
            + label_count * max(1 - slope**2, 0.05) * covariance
        ) / (self._sample_size + label_count) + _JITTER * identity
        cross_covariance = covariance @ self._coefficients
        gold_covariance = self._coefficients.T @ cross_covariance + residual_covariance
        self._residual_variances = np.diag(residual_covariance)
        self.gold_variances = np.diag(gold_covariance)
        # Canonical correlation analysis makes the directions independent of each other.
        explained = cross_covariance @ np.linalg.solve(gold_covariance, cross_covariance.T)
        squared_correlations, directions = eigh(explained, covariance + _JITTER * identity)
        # Exclusive labels sum to 1, so the predictions are constant in some directions.
        is_variable = ((covariance @ directions) * directions).sum(axis=0) > 0.5
        self._squared_correlations = squared_correlations[is_variable].clip(_JITTER, 1)
        self._directions = directions[:, is_variable]
        self._loadings = self._directions.T @ cross_covariance

    def estimate_deviations(self, predicted_deviations: Array, row_counts: Array) -> Deviations:
        """Estimate the groups' true deviations from their predicted ones.

        predicted_deviations (Array): Shape (groups, labels). Predicted shares minus overall ones.
        row_counts (Array): Shape (groups,). Each group's effective number of rows, above 0.
        """
        projections = predicted_deviations @ self._directions
        noise = 1 / row_counts[:, None]
        # The sampling error of the coefficients has the same effect as confusions that vary.
        label_count = len(self.gold_variances)
        confusion_dispersion = _CONFUSION_DISPERSION + label_count / (
            self._sample_size + _RIDGE_PENALTY * label_count
        )
        estimate = self._predict(projections, noise, confusion_dispersion, 1.0)
        # The sample may overstate a weak model's correlations, and so hide large deviations. The
        # variance is therefore also computed with correlations that are one standard error lower.
        squares = self._squared_correlations
        factors = (1 - np.sqrt((1 - squares) / (squares * self._sample_size))).clip(0)
        variances = np.maximum(
            estimate.variances, self._predict(projections, noise, 0, factors).variances
        )
        return Deviations(
            estimate.values,
            variances.clip(_JITTER**2) + np.square(_RELATIVE_ERROR * estimate.values),
        )

    def compute_expected_residuals(
        self, deviations: Deviations, predicted_deviations: Array
    ) -> Array:
        """Return each group's mean residual as `deviations` implies it, in shape (groups, labels).

        It would be 0 if each predicted label had the same gold labels in all groups.
        """
        return np.asarray(deviations.values - predicted_deviations @ self._coefficients)

    def update_with_group_samples(
        self, deviations: Deviations, predicted_deviations: Array, membership: Array, shares: Array
    ) -> Deviations:
        """Update `deviations` with the residuals of each group's own checked texts.

        membership (Array): Shape (groups, texts), and may be sparse. The fraction of each checked
            text's rows that are in each group.
        shares (Array): Shape (labels,). The overall true shares.
        """
        sample_sizes = (membership @ self._counts)[:, None]
        residual_sums = membership @ (self._counts[:, None] * self._residuals)
        expected_residuals = self.compute_expected_residuals(deviations, predicted_deviations)
        # A residual's variance grows with the label's share of the group.
        ratios = np.clip(1 + deviations.values / shares.clip(_JITTER), 1, _MAX_VARIANCE_RATIO)
        gains = deviations.variances / (
            sample_sizes * deviations.variances + ratios * self._residual_variances
        )
        return Deviations(
            deviations.values + gains * (residual_sums - sample_sizes * expected_residuals),
            deviations.variances * (1 - gains * sample_sizes),
        )

    def _predict(
        self, projections: Array, noise: Array, confusion_dispersion: float, factors: Array | float
    ) -> Deviations:
        """Return the posterior mean and variance of the deviations.

        projections (Array): Shape (groups, directions). The predicted deviations.
        noise (Array): Shape (groups, 1). The sampling variance of each group's projections.
        factors (Array | float): Shape (directions,). Multiplies the canonical correlations.
        """
        squares = self._squared_correlations * np.square(factors)
        loadings = (self._loadings.T * factors).T
        scales = squares + confusion_dispersion * (1 - squares)
        dispersions = _estimate_dispersions(projections, noise, scales)
        total_dispersions = dispersions + noise
        gains = total_dispersions / (dispersions * scales + noise)
        return Deviations(
            (gains * projections) @ loadings,
            total_dispersions * (self.gold_variances - gains @ np.square(loadings)),
        )


def _estimate_dispersions(projections: Array, noise: Array, scales: Array) -> Array:
    """Return each group's posterior mean of `_DISPERSIONS`, of shape (groups, 1).

    The prior is fitted to all groups by EM, so that one unusual month among ordinary ones is shrunk
    less than they are. A projection's variance is `dispersion * scales + noise`.
    """
    variances = (dispersion * scales + noise for dispersion in _DISPERSIONS)
    log_likelihoods = np.transpose(
        [-0.5 * (np.square(projections) / v + np.log(v)).sum(axis=1) for v in variances]
    )
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    prior = np.ones(len(_DISPERSIONS))
    for _ in range(_DISPERSION_ITERATIONS):
        posteriors = likelihoods * prior
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        prior = posteriors.sum(axis=0) + 1 / len(_DISPERSIONS)
    return np.asarray(posteriors @ _DISPERSIONS[:, None])

"""A Bayesian model of the class shares, which several sources estimate with different errors.

Each source observes the true shares with Gaussian error, which approximates a Dirichlet
likelihood. Every variance is that of share * label_count, so it suits any number of labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from scipy.stats import norm

from ..utils.arrays import Array


@dataclass(frozen=True)
class ShareEstimate:
    """One source's estimate of the class shares.

    shares (Array): (label_count,), with a sum of 1.
    variance (Array): (label_count,). Infinity means that the source has no information.
    """

    shares: Array
    variance: Array

    @classmethod
    def from_sample(
        cls, shares: Array, sample_size: float, bias_variance: Array | float = 0
    ) -> ShareEstimate:
        """Add the sampling error of `sample_size` texts to the source's `bias_variance`."""
        sampling_variance = np.full(len(shares), max(1, len(shares) - 1) / sample_size)
        return cls(shares, sampling_variance + bias_variance)

    def omit(self, mask: Array) -> ShareEstimate:
        """Discard the estimates of the labels in `mask`, and give their shares to the others."""
        shares = np.where(mask, 0, self.shares)
        return ShareEstimate(shares / shares.sum(), np.where(mask, np.inf, self.variance))


def pool_estimates(
    estimates: Sequence[ShareEstimate], reference: ShareEstimate | None = None
) -> ShareEstimate:
    """Return the precision-weighted mean of all estimates, and its variance.

    reference (ShareEstimate | None): An estimate without bias. It measures the reliability of the
        others: each has at least the variance that explains its distance from the reference.
    """
    shares = np.array([estimate.shares for estimate in estimates])
    variances = np.array([estimate.variance for estimate in estimates])
    if reference is not None:
        squared_errors = np.square(shares.shape[1] * (shares - reference.shares))
        excess_errors = (squared_errors - reference.variance).mean(axis=1, keepdims=True)
        shares = np.vstack([shares, reference.shares])
        variances = np.vstack([np.maximum(variances, excess_errors), reference.variance])
    pooled_shares = np.average(shares, axis=0, weights=1 / variances)
    return ShareEstimate(pooled_shares / pooled_shares.sum(), 1 / (1 / variances).sum(axis=0))


def compute_posterior_shares(
    estimate: ShareEstimate, is_exempt: Array, balanced_variance: float, balanced_log_odds: float
) -> Array:
    """Return the posterior mean of the shares, (label_count,), under a prior with two components.

    In one component the classes are balanced, up to `balanced_variance`. In the other they may
    have any size. So an uncertain 56:44 becomes nearly 50:50, and a certain 90:10 stays.

    is_exempt (Array): (label_count,). These labels keep their estimate.
    balanced_log_odds (float): The prior log-odds of the balanced component.
    """
    label_count, shares = len(estimate.shares), estimate.shares.copy()
    equal_share = shares[~is_exempt].mean()
    deviations = label_count * (shares[~is_exempt] - equal_share)
    # One label that takes every text has the largest possible variance, label_count - 1.
    prior_variances = np.array([[balanced_variance], [label_count]])
    total_variances = prior_variances + estimate.variance[~is_exempt]
    log_likelihoods = norm.logpdf(deviations, scale=np.sqrt(total_variances)).sum(axis=1)
    component_weights = softmax(np.add(log_likelihoods, [balanced_log_odds, 0]))
    shrunk_deviations = component_weights @ (prior_variances / total_variances * deviations)
    shares[~is_exempt] = equal_share + shrunk_deviations / label_count
    return shares / shares.sum()

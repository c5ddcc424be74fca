"""X-Class's alignment: a Gaussian mixture with a tied covariance and one component per label.

scikit-learn's `GaussianMixture` has no hook to add other evidence in each E-step.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from ..utils.arrays import Array


def fit_gaussian_mixture(
    features: Array,
    initial_posterior: Array,
    *,
    rounds: int,
    tolerance: float = 0,
    shrinkage: float = 0,
    min_prior: float = 0,
    weights: Array | None = None,
    assign: Callable[[Array], Array] = lambda logits: softmax(logits, axis=1),
) -> Array:
    """Run EM from `initial_posterior`, with one component per label, and return the posterior.

    features (Array): (text_count, dimensions).
    initial_posterior (Array): (text_count, label_count), the shape of the result.
    rounds (int): The maximum number of EM iterations.
    tolerance (float): Stop when the mean log-likelihood changes by less.
    shrinkage (float): Added to the covariance's diagonal, as a fraction of the diagonal's mean.
    min_prior (float): The lower bound of a class prior, as a fraction of 1 / label_count.
    weights (Array | None): (text_count,). They weight the means and covariance, not the priors.
    assign (Callable): The E-step, from log densities to a posterior. It may add other evidence.
    """
    compute_log_densities = _make_maximization_step(
        features, shrinkage, min_prior, weights, needs_likelihood=bool(tolerance)
    )
    posterior, log_likelihood = initial_posterior, -np.inf
    for _ in range(rounds):
        log_densities = compute_log_densities(posterior)
        posterior = assign(log_densities)
        if tolerance:
            previous, log_likelihood = log_likelihood, logsumexp(log_densities, axis=1).mean()
            if abs(log_likelihood - previous) < tolerance:
                break
    return posterior.astype(np.float32)


def compute_log_priors(posterior: Array, min_prior: float = 0) -> Array:
    """Return the log of each label's mean posterior, floored at `min_prior` / label_count."""
    return np.log(np.maximum(posterior.mean(axis=0), min_prior / posterior.shape[1]) + 1e-9)


def _make_maximization_step(
    features: Array,
    shrinkage: float,
    min_prior: float,
    weights: Array | None,
    needs_likelihood: bool,
) -> Callable[[Array], Array]:
    """Return a function from a posterior to log p(text, label) under the refitted mixture.

    needs_likelihood (bool): Whether to add the costly term that is equal for all of a text's
        labels. The posterior does not depend on it.
    """
    features = features.astype(np.float64)
    sample_weights = np.ones(len(features)) if weights is None else weights
    weighted_features = features * sample_weights[:, None]
    scatter = features.T @ weighted_features

    def compute_log_densities(posterior: Array) -> Array:
        """Refit the mixture to `posterior`, and return log p(text, label) for every pair."""
        counts = sample_weights @ posterior + 1e-3
        means = posterior.T @ weighted_features / counts[:, None]
        covariance = (scatter - (means.T * counts) @ means) / sample_weights.sum()
        covariance += np.eye(len(covariance)) * (shrinkage * covariance.diagonal().mean() + 1e-6)
        precision = np.linalg.inv(covariance)
        coefficients = precision @ means.T
        log_priors = compute_log_priors(posterior, min_prior)
        intercepts = log_priors - (means.T * coefficients).sum(axis=0) / 2
        logits = features @ coefficients + intercepts
        if not needs_likelihood:
            return logits
        squared_norms = ((features @ precision) * features).sum(axis=1)
        return logits - (squared_norms + np.linalg.slogdet(covariance)[1])[:, None] / 2

    return compute_log_densities

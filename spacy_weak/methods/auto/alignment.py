"""Stage 2: X-Class's alignment, in which Gaussian mixtures find each label's cluster.

Scores and posteriors here have shape (text_count, label_count).
"""

import math

import numpy as np
from scipy.special import softmax

from ...algorithms.gaussian_mixture import compute_log_priors, fit_gaussian_mixture
from ...algorithms.prior_correction import remove_bias
from ...utils.arrays import Array, encode_argmax
from .embedding_space import EmbeddingSpace
from .evidence import Answers


def cluster_scores(scores: Array, certain: Answers, space: EmbeddingSpace) -> Array:
    """Fit a Gaussian mixture on the smoothed score vectors, and return its posterior.

    The result has shape (text_count, label_count). The texts in `certain`, which an example or an
    oracle labelled, keep their labels.

    A name's bias shifts all clusters equally, and topics that no name expresses do not affect the
    scores. So the cluster sizes estimate the class priors.
    """
    params, smoothed = space.params, space.smooth_scores(scores)
    return fit_gaussian_mixture(
        smoothed - smoothed.mean(axis=0),
        certain.clamp_rows(encode_argmax(smoothed)),
        rounds=params.iterations,
        # With many labels the scores span most of the embedding space, and EM could drift.
        shrinkage=params.covariance_shrinkage * math.log(scores.shape[1] + 1),
        min_prior=params.min_prior,
        weights=_build_sample_weights(certain, len(scores)),
        assign=lambda logits: certain.clamp_rows(softmax(logits, axis=1)),
    )


def cluster_texts(
    scores: Array, initial_posterior: Array, certain: Answers, space: EmbeddingSpace
) -> Array:
    """Fit a Gaussian mixture on the texts' vectors, and return its posterior.

    The result has shape (text_count, label_count). The texts in `certain`, which an example or an
    oracle labelled, keep their labels.

    Each E-step adds the debiased `scores`, which keep each component on its label.
    """
    params = space.params
    text_count, label_count = scores.shape
    # The log priors are halved, because the mixture's densities already include them once.
    log_priors = compute_log_priors(initial_posterior, params.min_prior) / 2
    evidence_logits = scale_to_logits(remove_bias(scores, initial_posterior)) + log_priors
    dimensions = max(label_count, round(text_count / params.half_weight_text_count))
    return fit_gaussian_mixture(
        space.vectors[:, :dimensions],
        initial_posterior,
        rounds=params.alignment_rounds,
        shrinkage=params.covariance_shrinkage * math.log(label_count + 1),
        weights=_build_sample_weights(certain, text_count),
        assign=lambda logits: certain.clamp_rows(softmax(logits + evidence_logits, axis=1)),
    )


def scale_to_logits(scores: Array) -> Array:
    """Multiply standardized scores by log(label_count), since more labels need higher odds."""
    return scores * math.log(scores.shape[1])


def _build_sample_weights(certain: Answers, text_count: int) -> Array:
    """Return (text_count,) sample weights: `certain.weights` at `certain.rows`, and 1 elsewhere.

    `certain` has the texts that an example or an oracle labelled.
    """
    weights = np.ones(text_count)
    weights[certain.rows] = certain.weights
    return weights

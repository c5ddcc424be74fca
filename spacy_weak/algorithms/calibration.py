"""Calibration of logits: per-label shifts, temperature scaling, and blending of several scores."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from ..encoders.ancestor_matrix import get_ancestor_matrix
from ..labels import THRESHOLD, LabelSet
from ..labels.scores import compute_probabilities
from ..utils.arrays import Array, encode_argmax
from .prior_correction import is_nearly_empty, shift_to_priors

# The L2 penalty on a blend's distance from its initial weights. With a few texts per label,
# the weights barely move.
_BLEND_PENALTY = 1.0
_MAX_LOGIT_SHIFT = 3
# With logits of this standard deviation, a softmax is nearly an argmax but still smooth.
_SHARP_LOGIT_STD = 8
_SHIFT_ITERATIONS = 40


def compute_label_mask(scores: Array, labels: LabelSet) -> Array:
    """Return a boolean mask of each text's predicted labels.

    Exclusive labels give the top leaf and its ancestors. Otherwise, every label whose score reaches
    the decision threshold is marked.

    scores (Array): (text_count, label_count), in the model's column order, as is the result.
    """
    if not labels.exclusive:
        return scores >= THRESHOLD
    taxonomy = labels.to_model_order().taxonomy
    return encode_argmax(np.where(taxonomy.is_leaf, scores, -1)) @ get_ancestor_matrix(taxonomy) > 0


def fit_threshold_shifts(held_out_logits: Array, targets: Array) -> Array:
    """Fit a logit shift per independent label, so that it is predicted as often as in `targets`.

    A trained model is underconfident on rare labels, which would never pass the threshold.

    held_out_logits, targets (Array): (text_count, label_count).
    RETURNS (Array): (label_count,).
    """
    positive_counts = (targets >= THRESHOLD).sum(axis=0)
    descending = np.sort(held_out_logits, axis=0)[::-1]
    boundary_ranks = np.clip([positive_counts - 1, positive_counts], 0, len(descending) - 1)
    boundaries = np.take_along_axis(descending, boundary_ranks, axis=0).mean(axis=0)
    minority_counts = np.minimum(positive_counts, len(descending) - positive_counts)
    shifts = -boundaries.clip(-_MAX_LOGIT_SHIFT, _MAX_LOGIT_SHIFT)
    return shifts * minority_counts / (minority_counts + 2)


def fit_prior_shifts(held_out_logits: Array, targets: Array, is_used: Array) -> Array:
    """Fit a logit shift per exclusive label, so that it is the top label as often as in `targets`.

    Without it, an underconfident model assigns the texts of small labels to large ones.

    held_out_logits, targets (Array): (text_count, label_count).
    is_used (Array): (label_count,). Marks the labels that are known to have texts, however few.
    RETURNS (Array): (label_count,).
    """
    counts = encode_argmax(targets).sum(axis=0)
    scale = _SHARP_LOGIT_STD / max(float(held_out_logits.std()), 1e-6)
    logits = scale * held_out_logits
    shifts = (shift_to_priors(logits, counts / len(targets), _SHIFT_ITERATIONS) - logits)[0] / scale
    shifts -= np.average(shifts, weights=counts)
    # The few texts of a label that may be unused are probably errors, so it gets no shift.
    counts[is_nearly_empty(counts.astype(float) / len(targets)) & ~is_used] = 0
    shifts = shifts.clip(-_MAX_LOGIT_SHIFT, _MAX_LOGIT_SHIFT)
    return (shifts * counts / (counts + 2)).astype(np.float32)


def fit_inverse_temperature(logits: Array, confidence: float, bounds: tuple[float, float]) -> float:
    """Find the factor within `bounds` that brings the logits' mean confidence to `confidence`."""
    result = minimize_scalar(
        lambda factor: abs(compute_mean_confidence(factor * logits) - confidence), bounds=bounds
    )
    return float(result.x)


def compute_mean_confidence(logits: Array) -> float:
    """Return the mean over texts of the top label's softmax probability."""
    return float(softmax(logits, axis=1).max(axis=1).mean())


def fit_blend(
    scores: list[Array],
    initial_weights: list[float],
    targets: Array,
    sample_weights: Array,
    exclusive: bool,
) -> tuple[Array, Array]:
    """Fit logits as a non-negative weighted sum of `scores` plus a bias, by cross-entropy.

    scores (list[Array]): Held-out scores, each of shape (text_count, label_count) like `targets`.
    initial_weights (list[float]): One per score matrix. The fit is regularized towards them.
    sample_weights (Array): (text_count,).
    RETURNS (tuple[Array, Array]): The weights, (len(scores),), and the biases, (label_count,).
    """
    initial_values = np.concatenate([initial_weights, np.zeros(targets.shape[1])])
    flattened = np.stack(scores).astype(np.float64).reshape(len(scores), -1)

    def compute_statistics(probabilities: Array) -> Array:
        """Sum the weighted `probabilities` times each score matrix, then sum them per label."""
        weighted = np.multiply(sample_weights[:, None], probabilities, dtype=np.float64)
        return np.concatenate([flattened @ weighted.ravel(), weighted.sum(axis=0)])

    # The targets' term of the loss is linear in the parameters, so it is computed once.
    target_statistics = compute_statistics(targets)

    def compute_loss(values: Array) -> tuple[float, Array]:
        """Return the penalized cross-entropy and its gradient. `values` is weights, then biases."""
        weights, biases = values[: len(scores)], values[len(scores) :]
        logits = (weights @ flattened).reshape(targets.shape) + biases
        probabilities = compute_probabilities(logits, exclusive)
        if exclusive:
            log_normalizers = logits.max(axis=1) - np.log(probabilities.max(axis=1))
        else:
            log_normalizers = np.logaddexp(0, logits).sum(axis=1)
        offset = values - initial_values
        penalty = _BLEND_PENALTY * offset @ offset / 2
        loss = penalty + sample_weights @ log_normalizers - target_statistics @ values
        return loss, compute_statistics(probabilities) - target_statistics + _BLEND_PENALTY * offset

    bounds = [(0, None)] * len(scores) + [(None, None)] * targets.shape[1]
    result = minimize(compute_loss, initial_values, jac=True, method="L-BFGS-B", bounds=bounds)
    fitted_values = result.x.astype(np.float32)
    return fitted_values[: len(scores)], fitted_values[len(scores) :]

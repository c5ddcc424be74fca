"""Conversion of a model's logits to the values of `doc.cats`, and of those to labels."""

import numpy as np

from ..utils.arrays import MAX_NARROW_COLUMNS, Array
from .label_set import THRESHOLD, LabelSet


def compute_probabilities(logits: Array, exclusive: bool) -> Array:
    """Apply softmax if `exclusive`, else sigmoid, to logits of shape (text_count, label_count)."""
    if not exclusive:
        return np.exp(-np.logaddexp(0, -logits))
    if logits.shape[1] <= MAX_NARROW_COLUMNS:
        # Reducing short rows is faster in column-major order.
        logits = np.asfortranarray(logits)
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def compute_label_scores(logits: Array, labels: LabelSet) -> Array:
    """Compute the values of `doc.cats`, of shape (text_count, label_count), from `logits`.

    The columns of both arrays are in the order of `labels.to_model_order()`, sorted by name.

    Exclusive leaves sum to 1, and a parent's score is the sum of its leaves. A non-exclusive
    parent scores at least as high as its children, and `other` is 1 minus the highest score.
    """
    taxonomy = labels.to_model_order().taxonomy
    if labels.exclusive and not taxonomy.is_flat:
        leaves = compute_probabilities(np.where(taxonomy.is_leaf, logits, -np.inf), exclusive=True)
        scores = np.minimum(taxonomy.sum_descendants(leaves), 1)
    else:
        scores = compute_probabilities(logits, labels.exclusive)
    scores = taxonomy.propagate_max(scores)
    if labels.other is not None and not labels.exclusive:
        scores[:, -1] = 1 - scores[:, :-1].max(axis=1)
    return scores


def find_best_leaves(scores: Array, labels: LabelSet) -> Array:
    """Return the column index of each text's highest-scoring leaf label, shape (text_count,).

    scores (Array): Shape (text_count, label_count), in the order of `labels.names`.
    """
    taxonomy = labels.taxonomy
    return (scores if taxonomy.is_flat else np.where(taxonomy.is_leaf, scores, -1)).argmax(axis=1)


def compute_confidence(scores: Array, labels: LabelSet) -> Array:
    """Return the lowest score among each text's predicted labels, or 0 if it has none.

    scores (Array): Shape (text_count, label_count), in the order of `labels.names`.
    RETURNS (Array): Shape (text_count,). These values are compared with `min_score`.
    """
    if labels.exclusive:
        return scores[np.arange(len(scores)), find_best_leaves(scores, labels)]
    predicted_mask = scores >= THRESHOLD
    return np.where(predicted_mask.any(axis=1), np.where(predicted_mask, scores, 1).min(axis=1), 0)

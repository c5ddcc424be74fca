"""Selection of representative texts and of confident pseudo-labels, and class balancing."""

import numpy as np
from scipy.special import softmax

from ..utils.arrays import Array, compute_margins
from .clustering import cluster_points, reduce_dimensions

# A label gets at least this fraction of its budget, even if none of its texts is confident.
_MIN_BUDGET_FRACTION = 0.25


def rank_within_groups(groups: Array, scores: Array) -> Array:
    """Return the rank of each score among those with the same group ID, from 1 for the highest.

    groups, scores (Array): (item_count,), the shape of the result.
    """
    order = np.lexsort((-scores, groups))
    ranks = np.empty(len(order), dtype=int)
    ranks[order] = np.arange(1, len(order) + 1) - np.searchsorted(groups[order], groups[order])
    return ranks


def select_representatives(embeddings: Array, max_count: int) -> tuple[Array, Array]:
    """Select the text nearest to the centre of each of `max_count` k-means clusters.

    embeddings (Array): (text_count, dimensions).
    RETURNS (tuple[Array, Array]): The selected indices, and the size of each one's cluster.
    """
    if len(embeddings) <= max_count:
        return np.arange(len(embeddings)), np.ones(len(embeddings), int)
    clusters, distances = cluster_points(reduce_dimensions(embeddings), max_count, seed=0)
    indices = np.flatnonzero(rank_within_groups(clusters, -distances) == 1)
    return indices, np.bincount(clusters)[clusters[indices]]


def select_most_confident(labels: Array, confidence: Array, fraction: float) -> Array:
    """Mark the most confident `fraction` of each label's texts.

    labels, confidence (Array): (text_count,), the shape of the result.
    """
    return rank_within_groups(labels, confidence) <= np.ceil(fraction * np.bincount(labels))[labels]


def select_within_budget(logits: Array, budget: float, threshold: float, equal: bool) -> Array:
    """Mark each label's texts with a probability of at least `threshold`, up to its budget.

    A label with few such texts still gets its most confident ones.

    logits (Array): (text_count, label_count).
    budget (float): The number of texts to divide among the labels.
    equal (bool): Whether to divide it equally, and not by the labels' predicted frequencies.
    RETURNS (Array): (text_count,).
    """
    labels, label_count = logits.argmax(axis=1), logits.shape[1]
    is_confident = softmax(logits, axis=1).max(axis=1) >= threshold
    confident_counts = np.bincount(labels, is_confident, label_count)
    if equal:
        priors = np.full(label_count, 1 / label_count)
        confident_counts[:] = confident_counts.min()
    else:
        priors = np.bincount(labels, minlength=label_count) / len(labels)
    label_budgets = budget * priors + 1
    quotas = np.clip(confident_counts, np.ceil(_MIN_BUDGET_FRACTION * label_budgets), label_budgets)
    return rank_within_groups(labels, compute_margins(logits)) <= quotas[labels]


def balance_weights(weights: Array, targets: Array) -> Array:
    """Rescale sample weights so that every label has about the same total. Their sum is kept.

    weights (Array): (text_count,), the shape of the result.
    targets (Array): (text_count, label_count).
    """
    totals = weights @ targets + 1
    unassigned_probability = (1 - targets.sum(axis=1)).clip(0)
    scaled = weights * (targets @ (totals.mean() / totals) + unassigned_probability)
    return (scaled * weights.sum() / max(scaled.sum(), 1e-9)).astype(np.float32)

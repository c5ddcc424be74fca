"""Active learning: select the texts whose labels would improve a fit the most.

Uncertain texts move the decision boundaries, and clustering them keeps a batch diverse (Zhdanov,
2019). The first batch also holds representative texts, because a model that misinterprets a label
name is confidently wrong. The `oracle` benchmark measures these settings.
"""

import numpy as np
from scipy.stats import rankdata

from ..utils.arrays import Array, compute_margins
from .clustering import cluster_points
from .label_spreading import build_neighbour_graph, spread_labels
from .prior_correction import standardize
from .sample_selection import rank_within_groups

# About this many answers per label outweigh the label names.
_SUFFICIENT_ANSWERS_PER_LABEL = 15
_MAX_REPRESENTATIVE_FRACTION = 0.8
_ANCHORS_PER_LABEL = 4
_ANCHOR_CANDIDATE_COUNT = 40
_NEIGHBOUR_COUNT = 10
_CANDIDATE_FRACTION = 0.2
_MIN_CANDIDATES_PER_ROW = 3
# In a binary task, a label with a smaller share of the texts counts as rare.
_MAX_RARE_SHARE = 0.2


def select_informative_rows(
    points: Array,
    scores: Array,
    *,
    exclusive: bool,
    count: int,
    seed: int,
    answer_count: int = 0,
    zero_shot_logits: Array | None = None,
) -> list[int]:
    """Return the indices of `count` distinct texts to label next. `count` is at most text_count.

    The texts are diverse and uncertain or, if a binary task has a rare label, likely to have it.

    points (Array): (text_count, dimensions), from `reduce_dimensions`.
    scores (Array): (text_count, label_count), the current model's probabilities.
    exclusive (bool): Whether uncertainty is a small gap between the top two scores, as opposed to
        any score near 0.5.
    answer_count (int): The number of texts that are labelled already. If it is 0 and there is no
        rare binary label, the batch also includes representative texts.
    zero_shot_logits (Array | None): (text_count, label_count). Used only if `answer_count` is 0,
        in place of `scores`, to find representative texts for each label.
    """
    predicted_labels = scores.argmax(axis=1)
    shares = np.bincount(predicted_labels, minlength=2) / len(scores)
    selected_rows: list[int] = []
    if scores.shape[1] == 1 or (scores.shape[1] == 2 and shares.min() < _MAX_RARE_SHARE):
        # Representative texts would all be negatives, so rank by the rare label's probability.
        rare_scores = scores[:, shares.argmin() if scores.shape[1] == 2 else 0]
        priorities = _normalize_ranks(rare_scores)
        candidate_fraction = min(2 * np.mean(rare_scores > 1 / 2), 1)
    else:
        margins = compute_margins(scores) if exclusive else np.abs(2 * scores - 1).min(axis=1)
        class_shares: Array = shares[predicted_labels]
        priorities = _normalize_ranks(-margins) / class_shares**0.5
        candidate_fraction = _CANDIDATE_FRACTION
        if not answer_count:
            similarities = scores if zero_shot_logits is None else zero_shot_logits
            selected_rows = _select_representative_rows(points, similarities, count, seed)
    order = np.argsort(-priorities, kind="stable")
    order = order[~np.isin(order, selected_rows)]
    if remaining_count := count - len(selected_rows):
        min_candidate_count = _MIN_CANDIDATES_PER_ROW * remaining_count
        candidates = order[: max(min_candidate_count, int(candidate_fraction * len(order)))]
        central = _find_central_rows(
            points[candidates], remaining_count, seed, priorities[candidates]
        )
        selected_rows += candidates[central].tolist()
    # Identical points give fewer clusters than requested, so fill up by priority.
    return list(dict.fromkeys([*selected_rows, *order[: 2 * count].tolist()]))[:count]


def _normalize_ranks(values: Array) -> Array:
    """Return each value's rank divided by `len(values)` and squared, so the largest gets 1."""
    return (rankdata(values) / len(values)) ** 2


def _select_representative_rows(
    points: Array, similarities: Array, batch_size: int, seed: int
) -> list[int]:
    """Return the indices of a few texts near each label name, then of texts at cluster centres.

    They fill at most 80% of `batch_size`, and less if the batch has under 15 texts per label.
    """
    label_count = similarities.shape[1]
    sufficiency = min(1, batch_size / label_count / _SUFFICIENT_ANSWERS_PER_LABEL)
    count = int(batch_size * _MAX_REPRESENTATIVE_FRACTION * sufficiency)
    selected_rows = []
    # Every label needs answers, because a fit underpredicts a label that has none.
    if anchor_count := min(_ANCHORS_PER_LABEL, count // (3 * label_count)):
        graph = build_neighbour_graph(points, _NEIGHBOUR_COUNT)
        for label_scores in spread_labels(standardize(similarities), graph, 0.6, 5).T:
            candidates = np.argsort(-label_scores, kind="stable")[:_ANCHOR_CANDIDATE_COUNT]
            central = _find_central_rows(points[candidates], anchor_count, seed)
            selected_rows += candidates[central].tolist()
    if count:
        selected_rows += _find_central_rows(points, count - len(selected_rows), seed).tolist()
    return list(dict.fromkeys(selected_rows))


def _find_central_rows(
    points: Array, cluster_count: int, seed: int, weights: Array | None = None
) -> Array:
    """Cluster `points`, and return the index of the point nearest to each cluster's centre."""
    clusters, distances = cluster_points(
        points, cluster_count, seed, max_iterations=10, weights=weights
    )
    return np.flatnonzero(rank_within_groups(clusters, -distances) == 1)

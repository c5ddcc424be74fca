"""Detection of clusters of outliers, which may be categories that the label set lacks."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fclusterdata

from ..utils.arrays import Array, encode_argmax, normalize_l2
from .clustering import cluster_points, compute_centres, reduce_dimensions
from .decomposition import center_and_normalize
from .label_spreading import build_neighbour_graph, spread_labels
from .outlier_detection import estimate_outlier_probability
from .prior_correction import standardize

_MIN_GROUP_SIZE = 8
_MIN_GROUP_SHARE = 0.005
_NEIGHBOUR_COUNT = 10
_CLUSTERS_PER_LABEL = 2.5
_MIN_CLUSTERS, _MAX_CLUSTERS = 18, 200
# A label that absorbed a missing category is larger than average, and only one half of its texts
# is similar to its name.
_MIN_RELATIVE_LABEL_SIZE = 1.05
_MIN_SIMILARITY_GAP = 0.7
# A group that leaves its label less than this fraction of its texts is that label, poorly named.
_MIN_REMAINING_FRACTION = 0.1
_MAX_MERGE_DISTANCE = 0.6
# For high recall, a cluster is also selected if its mean outlier probability exceeds this weight
# times its relative similarity. The weight was fitted on corpus rows with labels withheld.
_SIMILARITY_WEIGHT = 0.6


def find_missing_label_groups(
    vectors: Array,
    zero_shot_logits: Array,
    scores: Array,
    is_unlabelled: Array,
    seed: int,
    *,
    high_recall: bool = False,
) -> list[Array]:
    """Find clusters of texts that fit no label, and return the text indices of each.

    The largest cluster is first, and each cluster's most central texts are first.

    vectors (Array): (text_count, dimensions).
    zero_shot_logits, scores (Array): (text_count, label_count), for the named labels.
    is_unlabelled (Array): (text_count,). Marks the texts with no predicted named label.
    high_recall (bool): Whether to find more missing labels, at the cost of more false ones.
    """
    min_size = max(_MIN_GROUP_SIZE, _MIN_GROUP_SHARE * len(vectors))
    if len(vectors) < 3 * min_size:
        return []
    features = center_and_normalize(vectors)
    labels = np.where(is_unlabelled, -1, scores.argmax(axis=1))
    graph = build_neighbour_graph(features, _NEIGHBOUR_COUNT)
    points = normalize_l2(spread_labels(reduce_dimensions(vectors), graph, 0.6, 3))
    outlier_probability = is_unlabelled.astype(np.float32)
    groups: list[Array] = []
    if scores.shape[1] > 1:
        posterior = encode_argmax(scores)
        estimate = estimate_outlier_probability(zero_shot_logits, posterior, features, graph, seed)
        outlier_probability = np.maximum(outlier_probability, estimate)
        similarities = standardize(zero_shot_logits)
        groups += _iter_dissimilar_subclusters(
            points, similarities, outlier_probability, labels, min_size, seed
        )
    cluster_count = np.clip(_CLUSTERS_PER_LABEL * scores.shape[1], _MIN_CLUSTERS, _MAX_CLUSTERS)
    clusters, _ = cluster_points(points, int(min(cluster_count, len(points) / min_size)), seed)
    mean_probability = compute_centres(outlier_probability, clusters)[clusters]
    is_candidate = (outlier_probability >= 0.5) & (mean_probability >= 0.5)
    if high_recall:
        similarity = _compute_relative_similarities(zero_shot_logits, clusters)[clusters]
        is_candidate |= mean_probability > _SIMILARITY_WEIGHT * similarity
    for rows in groups:
        is_candidate[rows] = False
    for cluster in np.unique(clusters[is_candidate]):
        groups.append(np.flatnonzero(is_candidate & (clusters == cluster)))
    groups = [
        rows[np.argsort(-features[rows] @ features[rows].mean(axis=0))]
        for rows in _merge_similar_groups(groups, features)
        if len(rows) >= min_size and not _is_whole_label(rows, labels)
    ]
    return sorted(groups, key=lambda rows: -len(rows))


def _compute_relative_similarities(zero_shot_logits: Array, clusters: Array) -> Array:
    """Return each cluster's similarity to its nearest label, of shape (cluster_count,).

    It is 0 for average texts, and 1 for the nearest cluster of an average label.
    """
    logits = zero_shot_logits - zero_shot_logits.mean(axis=0)
    similarities = compute_centres(logits / logits.std(axis=0).clip(1e-6), clusters)
    return similarities.max(axis=1) / max(similarities.max(axis=0).mean(), 1e-6)


def _is_whole_label(rows: Array, labels: Array) -> bool:
    """Return whether the cluster `rows` contains over 90% of the texts of its majority label.

    `rows` are text indices. `labels` has each text's predicted label index, or -1 for none.
    """
    counts = np.bincount(labels[rows][labels[rows] >= 0], minlength=1)
    return bool(counts.max() > (1 - _MIN_REMAINING_FRACTION) * (labels == counts.argmax()).sum())


def _iter_dissimilar_subclusters(
    points: Array,
    similarities: Array,
    outlier_probability: Array,
    labels: Array,
    min_size: float,
    seed: int,
) -> Iterator[Array]:
    """Split each large label's texts into two clusters, and yield the indices of an outlying one.

    A cluster is yielded only if it is much less similar to the label's name than the other is, or
    consists of likely outliers.

    A missing category that is close to a label shows only in this way.
    """
    label_count = similarities.shape[1]
    for label in range(label_count):
        rows = np.flatnonzero(labels == label)
        if len(rows) < max(2 * min_size, _MIN_RELATIVE_LABEL_SIZE * len(labels) / label_count):
            continue
        clusters, _ = cluster_points(points[rows], 2, seed, restart_count=3)
        halves = [rows[clusters == cluster] for cluster in np.unique(clusters)]
        mean_similarities = [similarities[half, label].mean() for half in halves]
        dissimilar_half = halves[np.argmin(mean_similarities)]
        gap = np.ptp(mean_similarities) + outlier_probability[dissimilar_half].mean()
        if gap >= _MIN_SIMILARITY_GAP:
            yield dissimilar_half


def _merge_similar_groups(groups: list[Array], features: Array) -> list[Array]:
    """Merge groups whose centres are near in cosine distance, by average linkage."""
    if len(groups) < 2:
        return groups
    centres = normalize_l2(np.array([features[rows].mean(axis=0) for rows in groups]))
    # Between unit vectors, the squared Euclidean distance is twice the cosine distance.
    clusters = fclusterdata(
        centres, 2 * _MAX_MERGE_DISTANCE, "distance", "sqeuclidean", method="average"
    )
    return [
        np.concatenate([groups[index] for index in np.flatnonzero(clusters == cluster)])
        for cluster in np.unique(clusters)
    ]

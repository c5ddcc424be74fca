"""Clustering of embeddings, with a stated or an estimated number of clusters."""

import warnings

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances, silhouette_score

from ..utils.arrays import Array, normalize_l2
from .decomposition import center_and_normalize, fit_pca
from .label_spreading import build_neighbour_graph, spread_labels

_MAX_DIMENSIONS = 64
_MAX_NEIGHBOURS = 10
_CANDIDATE_COUNTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 64, 80, 100)
_MIN_MEAN_CLUSTER_SIZE = 10
_MAX_SILHOUETTE_POINTS = 1500
# The silhouette of real corpora is nearly flat, so a weight times the squared log ratio of the
# cluster count to a typical label count is subtracted. Too few clusters cost more than too many,
# because a user can merge labels more easily than split one.
_LOW_COUNT_PENALTY, _HIGH_COUNT_PENALTY = 0.015, 0.008
_TYPICAL_COUNT = 12


def reduce_dimensions(vectors: Array, max_dimensions: int = _MAX_DIMENSIONS) -> Array:
    """Reduce embeddings by PCA to unit vectors of at most `max_dimensions`, for clustering."""
    vectors = center_and_normalize(vectors)
    return normalize_l2(fit_pca(vectors, max_dimensions).transform(vectors))


def cluster_points(
    points: Array,
    cluster_count: int,
    seed: int,
    *,
    restart_count: int = 1,
    max_iterations: int = 20,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """Run k-means on `points`, of shape (point_count, dimensions).

    RETURNS (tuple[Array, Array]): Each point's cluster, and its distance from that cluster's
        centre. Both have shape (point_count,).
    """
    model = KMeans(
        min(cluster_count, len(points)),
        n_init=restart_count,
        max_iter=max_iterations,
        random_state=seed % 2**32,
    )
    # scikit-learn warns if duplicate points leave a cluster empty.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = model.fit_predict(points, sample_weight=weights)
    return clusters, np.linalg.norm(points - model.cluster_centers_[clusters], axis=1)


def find_clusters(points: Array, cluster_count: int | None = None) -> Array:
    """Cluster unit vectors by Ward's method and k-means, after smoothing over their neighbours.

    points (Array): (point_count, dimensions), with at least two rows.
    cluster_count (int | None): If None, the count with the best penalized silhouette.
    RETURNS (Array): (point_count,), cluster indices from 0. Duplicate points can leave fewer
        clusters than `cluster_count`.
    """
    neighbour_count = np.clip(len(points) // _MIN_MEAN_CLUSTER_SIZE, 1, _MAX_NEIGHBOURS)
    graph = build_neighbour_graph(points, int(neighbour_count))
    smoothed = normalize_l2(spread_labels(points, graph, 0.8, 4))
    tree = linkage(smoothed, "ward")
    if cluster_count is not None:
        return _cut_and_refine(tree, smoothed, cluster_count)
    max_count = max(2, len(points) // _MIN_MEAN_CLUSTER_SIZE)
    counts = [count for count in _CANDIDATE_COUNTS if count <= max_count]
    # Smoothing would raise the silhouette of small clusters, so it is computed on `points`.
    sample = slice(None, None, -(-len(points) // _MAX_SILHOUETTE_POINTS))
    distances = pairwise_distances(points[sample], metric="cosine")

    def score_clusters(clusters: Array) -> float:
        """Return the silhouette of `clusters`, less a penalty for an atypical cluster count."""
        count = len(np.unique(clusters[sample]))
        if not 1 < count < len(distances):
            return -np.inf
        silhouette = silhouette_score(distances, clusters[sample], metric="precomputed")
        penalty = _LOW_COUNT_PENALTY if count < _TYPICAL_COUNT else _HIGH_COUNT_PENALTY
        return silhouette - penalty * np.log(count / _TYPICAL_COUNT) ** 2

    return max((_cut_and_refine(tree, smoothed, count) for count in counts), key=score_clusters)


def compute_centres(points: Array, clusters: Array) -> Array:
    """Return each cluster's mean row of `points`, of shape (cluster_count, ...).

    clusters (Array): (point_count,), cluster indices from 0. An empty cluster's mean is zero.
    """
    membership = np.arange(clusters.max() + 1)[:, None] == clusters
    weights = membership / membership.sum(axis=1, keepdims=True).clip(1)
    return weights.astype(points.dtype) @ points


def _cut_and_refine(tree: Array, points: Array, cluster_count: int) -> Array:
    """Cut the linkage matrix `tree` into at most `cluster_count` clusters, and run k-means."""
    centres = compute_centres(points, fcluster(tree, cluster_count, "maxclust") - 1)
    model = KMeans(len(centres), init=centres, max_iter=15)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return np.unique(model.fit_predict(points), return_inverse=True)[1]

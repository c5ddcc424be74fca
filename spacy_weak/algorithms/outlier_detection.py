"""Detection of texts that fit no label, in a corpus where every text has been assigned one.

The coefficients were fitted on held-out corpus rows, with and without label names withheld.
"""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit, logsumexp

from ..utils.arrays import Array, encode_argmax, normalize_l2
from .clustering import cluster_points
from .decomposition import fit_pca
from .label_spreading import spread_labels
from .sample_selection import select_most_confident

# A label's core is this fraction of its texts, those most similar to its name.
_CORE_FRACTION = 0.15
_CLUSTERS_PER_LABEL = (1.5, 2, 2.5, 3)
_MIN_LABEL_COUNT = 6
_MIN_TEXTS_PER_CLUSTER = 10
_OTHER_FRACTION = 0.005


def estimate_outlier_probability(
    zero_shot_logits: Array, posterior: Array, features: Array, graph: csr_matrix, seed: int = 0
) -> Array:
    """Estimate each text's probability of belonging to a category that has no label.

    Such a category forms a cluster, so the indicators are averaged over clusters. The cluster is
    far from its assigned label's core and less similar to the label's name, its texts neighbour
    one another, and the zero-shot scores often prefer another label.

    zero_shot_logits, posterior (Array): (text_count, label_count).
    features (Array): (text_count, dimensions), from which `graph` was built.
    RETURNS (Array): (text_count,).
    """

    def smooth(values: Array) -> Array:
        """Average per-text `values` over the neighbour graph, by label spreading."""
        return spread_labels(values, graph, 0.85, 15)

    labels, label_mask = posterior.argmax(axis=1), encode_argmax(posterior)
    rows = np.arange(len(labels))
    logit_std = (zero_shot_logits - zero_shot_logits.mean(axis=1, keepdims=True)).std(axis=0).mean()
    similarity = smooth(zero_shot_logits)[rows, labels] / max(logit_std, 1e-6)
    core_mask = label_mask * select_most_confident(labels, similarity, _CORE_FRACTION)[:, None]
    core_similarity = similarity @ core_mask / np.maximum(core_mask.sum(axis=0), 1)
    similarity_gap = core_similarity[labels] - similarity
    core_centres = normalize_l2(core_mask.T @ features)
    core_distance = 1 - (normalize_l2(smooth(features)) * core_centres[labels]).sum(axis=1)
    purity = smooth((graph @ label_mask)[rows, labels])
    agreement = smooth((zero_shot_logits.argmax(axis=1) == labels).astype(float))
    disagreement = np.quantile(agreement, 0.7) - agreement
    logits = 4 * similarity_gap * core_distance + 3.3 * purity + 5.5 * disagreement - 8.4
    return expit(2 * _average_within_clusters(logits, features, graph, posterior.shape[1], seed))


def estimate_other_probability(zero_shot_logits: Array) -> Array:
    """Estimate each text's probability of `other` from its similarity to the label names.

    At most the 0.5% least similar texts exceed one half. They teach the model in which direction
    unseen off-topic texts lie.

    zero_shot_logits (Array): (text_count, label_count + 1). The last column is "no label".
    RETURNS (Array): (text_count,).
    """
    log_odds = zero_shot_logits[:, -1] - logsumexp(zero_shot_logits[:, :-1], axis=1)
    threshold = np.quantile(log_odds, 1 - _OTHER_FRACTION)
    # If every text is similar to some name, an outlier must exceed the threshold by a margin.
    return expit(log_odds - threshold - np.clip(-threshold, 0, 1))


def _average_within_clusters(
    values: Array, features: Array, graph: csr_matrix, label_count: int, seed: int
) -> Array:
    """Replace each value by its cluster's mean, averaged over several runs of k-means."""
    reduced = fit_pca(features, 64).transform(features)
    points = normalize_l2(spread_labels(reduced, graph, 0.6, 3))
    max_cluster_count = 1 + len(values) // _MIN_TEXTS_PER_CLUSTER
    means = []
    for index, ratio in enumerate(_CLUSTERS_PER_LABEL):
        cluster_count = min(int(ratio * max(label_count, _MIN_LABEL_COUNT)), max_cluster_count)
        clusters, _ = cluster_points(points, cluster_count, seed + index, max_iterations=15)
        cluster_sizes = np.maximum(np.bincount(clusters), 1)
        means.append((np.bincount(clusters, values) / cluster_sizes)[clusters])
    return np.mean(means, axis=0)

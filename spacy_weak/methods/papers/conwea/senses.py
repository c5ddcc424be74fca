"""ConWea's word sense induction by clustering contextual vectors, and its keyword scores."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix

from ....algorithms.clustering import cluster_points
from ....encoders.word_encoder import build_group_sum_matrix
from ....utils.arrays import Array, normalize_l2
from ....utils.progress import show_progress

_MIN_OCCURRENCES = 10
_MAX_CLUSTERED_OCCURRENCES = 200
_MAX_SENSES = 5
_MIN_KEYWORD_TEXTS = 5


def find_senses(
    vectors: Array,
    word_ids: Array,
    candidate_ids: Sequence[int],
    seed_word_ids: Sequence[int],
    seed: int,
) -> Array:
    """Assign a sense number to each word occurrence, by clustering its contextual vectors.

    vectors (Array): The vector of each occurrence, shape (n_occurrences, n_dimensions).
    word_ids (Array): The word of each occurrence, shape (n_occurrences,).
    candidate_ids (Sequence[int]): The words to disambiguate.
    seed_word_ids (Sequence[int]): The words that set the similarity threshold, the paper's tau.
    RETURNS (Array): Sense numbers from 1, or 0 if the word has one sense, shape (n_occurrences,).
    """
    rows_by_word = np.split(
        np.argsort(word_ids, kind="stable"), np.bincount(word_ids).cumsum()[:-1]
    )
    senses = np.zeros(len(word_ids), int)
    self_similarities = [
        float(np.median(_compute_pairwise_cosines(_subsample_vectors(vectors, rows_by_word[word]))))
        for word in seed_word_ids
        if len(rows_by_word[word]) > 1
    ]
    if not self_similarities:
        return senses
    threshold = float(np.median(self_similarities))
    frequent_ids = [word for word in candidate_ids if len(rows_by_word[word]) >= _MIN_OCCURRENCES]
    with show_progress("Finding senses", len(frequent_ids), "words") as progress_bar:
        for word in frequent_ids:
            rows = rows_by_word[word]
            centres = _find_sense_centres(_subsample_vectors(vectors, rows), threshold, seed)
            if len(centres) > 1:
                senses[rows] = 1 + (vectors[rows] @ centres.T).argmax(axis=1)
            progress_bar.update()
    return senses


def _subsample_vectors(vectors: Array, rows: Array) -> Array:
    """Return the unit vectors of up to 200 evenly spaced `rows`, shape (n_points, n_dimensions)."""
    stride = 1 + len(rows) // _MAX_CLUSTERED_OCCURRENCES
    return normalize_l2(vectors[rows[::stride]].astype(np.float32))


def _compute_pairwise_cosines(points: Array) -> Array:
    """Return the cosine of each pair of unit `points` (n_points, n_dimensions), as a flat array."""
    return (points @ points.T)[np.triu_indices(len(points), 1)]


def _find_sense_centres(points: Array, threshold: float, seed: int) -> Array:
    """Run k-means with increasing k, and stop before two centres have a cosine of `threshold`.

    points (Array): Unit vectors, shape (n_points, n_dimensions).
    RETURNS (Array): The last distinct centres, shape (n_senses, n_dimensions).
    """
    distinct_centres = points[:1]
    for cluster_count in range(2, _MAX_SENSES + 1):
        assignments, _ = cluster_points(points, cluster_count, seed)
        centres = normalize_l2(build_group_sum_matrix(assignments, cluster_count) @ points)
        has_empty_cluster = len(set(assignments)) < cluster_count
        if has_empty_cluster or _compute_pairwise_cosines(centres).max() >= threshold:
            break
        distinct_centres = centres
    return distinct_centres


def score_keywords(term_counts: csr_matrix, targets: Array) -> Array:
    """Score each word as a keyword of each label: label specificity times IDF times frequency.

    term_counts (csr_matrix): Shape (n_texts, vocabulary_size).
    targets (Array): One-hot labels, shape (n_texts, n_labels).
    RETURNS (Array): Shape (n_labels, vocabulary_size). A word in under five of a label's texts
        scores 0.
    """
    label_document_counts = targets.T @ term_counts.sign()
    document_counts = label_document_counts.sum(axis=0).clip(1)
    specificity = label_document_counts / document_counts
    idf = np.log(len(targets) / document_counts)
    frequency = np.tanh(targets.T @ term_counts / targets.sum(axis=0).clip(1)[:, None])
    return np.where(label_document_counts >= _MIN_KEYWORD_TEXTS, specificity * idf * frequency, 0)

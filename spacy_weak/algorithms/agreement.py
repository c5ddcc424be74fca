"""Measures of agreement between score matrices. They need no gold labels."""

from collections.abc import Sequence

import numpy as np

from ..utils.arrays import Array, normalize_l2


def compute_correlations(score_matrices: list[Array]) -> Array:
    """Return the pairwise correlations of the matrices, after centring their rows and columns.

    score_matrices (list[Array]): Each of shape (text_count, label_count).
    RETURNS (Array): (matrix_count, matrix_count).
    """
    stacked = np.stack(score_matrices).astype(np.float64)
    stacked -= stacked.mean(axis=2, keepdims=True)
    stacked -= stacked.mean(axis=1, keepdims=True)
    flattened = normalize_l2(stacked.reshape(len(score_matrices), -1))
    return flattened @ flattened.T


def compute_agreement(score_matrices: Sequence[Array]) -> float:
    """Return the fraction of texts whose top label is the same in all the matrices."""
    top_labels = np.array([scores.argmax(axis=1) for scores in score_matrices])
    return float((top_labels == top_labels[0]).all(axis=0).mean())

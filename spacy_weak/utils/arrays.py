"""The NumPy array type alias, and small array operations that several packages share."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
# NumPy reduces a last axis this short many times more slowly than a first axis.
MAX_NARROW_COLUMNS = 16


def normalize_l2(vectors: Array) -> Array:
    """Scale `vectors`, of shape (..., width), to unit L2 norm. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def encode_argmax(scores: Array) -> Array:
    """One-hot encode each row's argmax. Input and output have shape (n_rows, n_columns)."""
    one_hot = np.zeros(scores.shape, dtype=np.float32)
    one_hot[np.arange(len(scores)), scores.argmax(axis=1)] = 1
    return one_hot


def compute_margins(scores: Array) -> Array:
    """Subtract each row's second-highest score from its highest.

    scores (Array): Shape (n_rows, n_columns), with at least two columns.
    RETURNS (Array): Shape (n_rows,).
    """
    second_highest, highest = np.partition(scores, -2, axis=1)[:, -2:].T
    return highest - second_highest


def average_segments(rows: Array, starts: Array) -> Array:
    """Average each segment of consecutive rows.

    rows (Array): Shape (n_rows, width).
    starts (Array): The index of each segment's first row, increasing. Shape (n_segments,).
    RETURNS (Array): Shape (n_segments, width).
    """
    if not len(rows):
        return rows
    return np.add.reduceat(rows, starts) / np.diff(starts, append=len(rows))[:, None]

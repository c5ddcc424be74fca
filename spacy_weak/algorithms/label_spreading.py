"""Label spreading over a nearest-neighbour graph."""

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize

from ..utils.arrays import Array

_ROWS_PER_BLOCK = 256


def build_neighbour_graph(features: Array, neighbour_count: int) -> csr_matrix:
    """Return a symmetrized, row-normalized k-nearest-neighbour graph, by Euclidean distance.

    scikit-learn's search works in double precision, and takes twice as long.

    features (Array): (text_count, dimensions).
    RETURNS (csr_matrix): (text_count, text_count). Each row sums to one.
    """
    text_count = len(features)
    neighbour_count = min(neighbour_count, text_count - 1)
    half_squared_norms = np.square(features).sum(axis=1) / 2
    neighbour_indices = []
    for start in range(0, text_count, _ROWS_PER_BLOCK):
        similarities = features[start : start + _ROWS_PER_BLOCK] @ features.T
        similarities -= half_squared_norms
        np.fill_diagonal(similarities[:, start:], -np.inf)
        top = torch.from_numpy(similarities).topk(neighbour_count)
        neighbour_indices.append(top.indices.numpy())
    values = np.ones(text_count * neighbour_count, features.dtype)
    columns = np.concatenate(neighbour_indices).ravel()
    row_starts = np.arange(text_count + 1) * neighbour_count
    graph = csr_matrix((values, columns, row_starts), (text_count, text_count))
    return normalize(graph + graph.T, norm="l1")


def spread_labels(
    values: Array, graph: csr_matrix, neighbour_weight: float, iterations: int
) -> Array:
    """Repeatedly mix each row's initial values with the mean of its neighbours' current values.

    values (Array): (text_count, ...), the shape of the result.
    neighbour_weight (float): From 0 to 1. The initial values get 1 - `neighbour_weight`.
    """
    smoothed = values
    for _ in range(iterations):
        smoothed = neighbour_weight * (graph @ smoothed) + (1 - neighbour_weight) * values
    return smoothed

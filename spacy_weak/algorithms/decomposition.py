"""Dimensionality reduction (PCA and LSA) that works for any number of texts."""

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA
from sklearn.utils.extmath import randomized_svd

from ..utils.arrays import Array, normalize_l2


def fit_pca(features: Array, dimensions: int) -> PCA:
    """Fit PCA with `dimensions` components, or fewer if `features` has too few rows or columns."""
    component_count = max(1, min(dimensions, len(features) - 1, features.shape[1]))
    pca = PCA(component_count, svd_solver="covariance_eigh")
    # The explained variance ratio is 0/0 for identical texts, and is not used.
    with np.errstate(invalid="ignore", divide="ignore"):
        return pca.fit(features)


def compute_lsa(ngrams: csr_matrix, dimensions: int, seed: int) -> Array:
    """Reduce TF-IDF rows by truncated SVD to centred unit vectors of at most `dimensions`.

    If `ngrams` has no columns, return one column of zeros.
    """
    if not ngrams.shape[1]:
        return np.zeros((ngrams.shape[0], 1), np.float32)
    left_vectors, singular_values, _ = randomized_svd(
        ngrams, min(dimensions, *ngrams.shape), n_iter=3, random_state=seed
    )
    return center_and_normalize(left_vectors * singular_values)


def center_and_normalize(vectors: Array) -> Array:
    """Subtract the mean row, which would dominate every cosine, and scale rows to unit length."""
    return normalize_l2(vectors - vectors.mean(axis=0))

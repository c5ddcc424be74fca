"""Weighted ridge regression on soft targets.

scikit-learn has neither leave-one-out predictions for rows of weight zero, nor a sparse solver
that fits all labels in one pass.
"""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import LinearOperator, cg

from ..utils.arrays import Array

_MAX_SOLVER_ITERATIONS = 25


def predict_leave_one_out(features: Array, targets: Array, weights: Array, penalty: float) -> Array:
    """Predict each text's targets by a weighted ridge regression on all other texts."""
    return fit_ridge_leave_one_out(features, targets, penalty, weights)[2]


def fit_ridge_leave_one_out(
    features: Array, targets: Array, penalty: float, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    """Fit ridge regression in closed form, with leave-one-out predictions.

    features (Array): (text_count, dimensions).
    targets (Array): (text_count, label_count).
    weights (Array | None): (text_count,).
    RETURNS (tuple): The coefficients, (dimensions, label_count); the intercept, (label_count,);
        and the leave-one-out predictions, with the shape of `targets`.
    """
    feature_mean = np.average(features, axis=0, weights=weights)
    target_mean = np.average(targets, axis=0, weights=weights)
    features, targets = features - feature_mean, targets - target_mean
    weighted = features if weights is None else features * weights[:, None]
    identity = np.eye(features.shape[1], dtype=features.dtype)
    inverse = np.linalg.inv(weighted.T @ features + penalty * identity)
    coefficients = inverse @ (weighted.T @ targets)
    leverage = ((features @ inverse) * weighted).sum(axis=1, keepdims=True)
    predictions = target_mean + (features @ coefficients - leverage * targets) / (1 - leverage)
    return coefficients, target_mean - feature_mean @ coefficients, predictions


def fit_ridge(
    dense: Array, sparse: csr_matrix, targets: Array, weights: Array, penalty: float
) -> tuple[Array, Array]:
    """Fit ridge regression on dense and sparse features together, by conjugate gradients.

    dense (Array): (text_count, dimensions).
    sparse (csr_matrix): (text_count, ngram_count).
    targets (Array): (text_count, label_count).
    RETURNS (tuple[Array, Array]): The coefficients, (dimensions + ngram_count, label_count), and
        the intercept, (label_count,).
    """
    dimensions = dense.shape[1]
    normalized_weights = weights / weights.sum()
    dense_mean = normalized_weights @ dense
    feature_mean = np.concatenate([dense_mean, normalized_weights @ sparse])
    dense = dense - dense_mean
    sparse_transposed = sparse.T.tocsr()

    def multiply_transposed(outputs: Array) -> Array:
        """Return X.T @ W @ `outputs`, flattened, for centred features X and sample weights W."""
        # Centring the outputs is equivalent to centring the sparse features, which stay sparse.
        residuals = weights[:, None] * (outputs - normalized_weights @ outputs)
        return np.vstack([dense.T @ residuals, sparse_transposed @ residuals]).ravel()

    def multiply_normal_matrix(flattened: Array) -> Array:
        """Multiply flattened coefficients by the ridge system matrix, X.T @ W @ X + penalty * I."""
        matrix = flattened.reshape(-1, targets.shape[1])
        outputs = dense @ matrix[:dimensions] + sparse @ matrix[dimensions:]
        return multiply_transposed(outputs) + penalty * flattened

    right_side = multiply_transposed(targets)
    operator = LinearOperator((right_side.size,) * 2, multiply_normal_matrix, dtype=np.float32)
    solution = cg(operator, right_side, rtol=1e-3, maxiter=_MAX_SOLVER_ITERATIONS)[0]
    coefficients = solution.reshape(-1, targets.shape[1])
    return coefficients, normalized_weights @ targets - feature_mean @ coefficients

"""Minibatch logistic regression, which never holds a matrix of all texts and labels.

scikit-learn's `LogisticRegression` takes no soft targets, and fits independent labels one by one.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_matrix

from ..utils.arrays import Array
from ..utils.progress import show_progress
from .top_k_scores import Scores, to_dense

_BATCH_SIZE = 256
_EPOCH_COUNT = 4
_MIN_STEPS, _MAX_STEPS = 60, 300
_L2_PENALTY = 0.05
# For the dense weights, the sparse weights and the biases.
_LEARN_RATES = (1.0, 0.5, 0.5)


def fit_logistic(
    features: tuple[Array, csr_matrix],
    targets: Scores,
    sample_weights: Array,
    initial_parameters: tuple[Array, Array, Array],
    compute_errors: Callable[[Array, Array], Array],
    seed: int,
) -> list[Array]:
    """Fit logistic regression on dense and sparse features, by minibatch AdaGrad.

    features (tuple): Dense (text_count, dimensions) and sparse (text_count, ngram_count).
    targets (Scores): (text_count, label_count).
    initial_parameters (tuple): Dense weights, sparse weights and biases. The L2 penalty
        regularizes towards them.
    compute_errors (Callable): From a batch's logits and targets to the gradient of the logits.
    RETURNS (list[Array]): The fitted parameters, with the shapes of `initial_parameters`.
    """
    text_count = len(sample_weights)
    rng = np.random.default_rng(seed)
    step_count = math.ceil(_EPOCH_COUNT * text_count / _BATCH_SIZE)
    step_count = int(np.clip(step_count, _MIN_STEPS, _MAX_STEPS))
    epoch_count = 1 + step_count * _BATCH_SIZE // text_count
    order = np.concatenate([rng.permutation(text_count) for _ in range(epoch_count)])
    parameters = [initial.astype(np.float32) for initial in initial_parameters]
    dense_weights, sparse_weights, biases = parameters
    squared_gradient_sums = [np.full_like(parameter, 1e-4) for parameter in parameters]
    batch_size = min(text_count, _BATCH_SIZE)
    with show_progress("Training", step_count, "steps") as bar:
        for rows in order[: step_count * batch_size].reshape(step_count, batch_size):
            vectors, ngrams = features[0][rows], features[1][rows]
            logits = vectors @ dense_weights + ngrams @ sparse_weights + biases
            errors = sample_weights[rows, None] * compute_errors(logits, to_dense(targets[rows]))
            gradients = vectors.T @ errors, ngrams.T @ errors, errors.sum(axis=0)
            for index, gradient in enumerate(gradients):
                offset = parameters[index] - initial_parameters[index]
                gradient += _L2_PENALTY * batch_size / text_count * offset
                squared_gradient_sums[index] += gradient**2
                scale = np.sqrt(squared_gradient_sums[index])
                parameters[index] -= _LEARN_RATES[index] * gradient / scale
            bar.update()
    return parameters

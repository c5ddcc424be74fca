"""Heads on an encoder's early layers, distilled from the last head.

The idea is FastBERT's (Liu et al., 2020), with linear heads on a frozen encoder.
"""

import numpy as np

from ...algorithms.ridge import fit_ridge_leave_one_out
from ...inference.cascade import EarlyExitHeads, compute_confidence_margin
from ...labels.scores import compute_probabilities
from ...utils.arrays import Array
from .ngram_head import compute_expected_losses

# With more labels, an early layer is seldom confident, and the heads grow quadratically.
MAX_LABELS = 200
_RIDGE_PENALTY = 0.1
# The candidate margin thresholds, in units of an exit's root mean squared error.
_THRESHOLDS = np.linspace(8, 0, 81)


def fit_early_exits(
    exit_vectors: list[Array],
    *,
    ngram_logits: Array,
    teacher_logits: Array,
    is_deferred: Array,
    exclusive: bool,
    tolerance: float,
) -> EarlyExitHeads | None:
    """Fit a head per exit, with the lowest threshold whose expected loss is within `tolerance`.

    exit_vectors (list[Array]): One array of shape (text_count, hidden_size) per exit.
    ngram_logits (Array): The n-gram head's out-of-fold logits: (text_count, label_count).
    teacher_logits (Array): The last head's logits, of the same shape.
    is_deferred (Array): Marks the texts on which the n-gram head abstains: (text_count,).
    RETURNS (EarlyExitHeads | None): None if every threshold exceeds `tolerance`.
    """
    target_logits = teacher_logits
    if exclusive:
        # A softmax is invariant to a constant added to a row.
        target_logits = teacher_logits - teacher_logits.mean(axis=1, keepdims=True)
    heads = [
        _fit_exit_head(vectors, ngram_logits, target_logits.astype(np.float32))
        for vectors in exit_vectors
    ]
    weights, biases, held_out = (np.array(group, np.float32) for group in zip(*heads, strict=True))
    errors = np.sqrt(np.square(held_out - target_logits).mean(axis=(1, 2))).clip(1e-6)
    targets = compute_probabilities(teacher_logits[is_deferred], exclusive)
    exit_logits = [logits[is_deferred] for logits in held_out]
    margins = np.array([compute_confidence_margin(logits, exclusive) for logits in exit_logits])
    relative_margins = margins / errors[:, None]
    losses = np.array(
        [compute_expected_losses(logits, targets, exclusive) for logits in exit_logits]
    )
    best_threshold = None
    for threshold in _THRESHOLDS:
        is_confident = relative_margins >= threshold
        is_first_exit = is_confident & (is_confident.cumsum(axis=0) == 1)
        # Count one error in advance, so that a small corpus cannot justify a low threshold.
        if 1 + losses[is_first_exit].sum() > tolerance * len(teacher_logits):
            break
        best_threshold = threshold
    if best_threshold is None:
        return None
    return EarlyExitHeads(weights, biases, best_threshold * errors)


def _fit_exit_head(
    vectors: Array, ngram_logits: Array, target_logits: Array
) -> tuple[Array, Array, Array]:
    """Return a ridge model's weights, bias and leave-one-out predictions."""
    blocks = [vectors.astype(np.float32), ngram_logits.astype(np.float32)]
    # Both blocks are scaled to a total variance of 1.
    deviations = [np.full(block.shape[1], block.var(axis=0).sum() ** 0.5) for block in blocks]
    scale = 1 / np.concatenate(deviations).clip(1e-6)
    inputs = np.hstack(blocks) * scale
    weights, bias, held_out = fit_ridge_leave_one_out(inputs, target_logits, _RIDGE_PENALTY)
    return weights * scale[:, None], bias, held_out

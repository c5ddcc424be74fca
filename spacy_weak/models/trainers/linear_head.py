"""Fitting one linear head on dense features and hashed n-grams."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, issparse

from ...algorithms.calibration import (
    fit_blend,
    fit_inverse_temperature,
    fit_prior_shifts,
    fit_threshold_shifts,
)
from ...algorithms.logistic_regression import fit_logistic
from ...algorithms.pseudo_labels import EXAMPLE_WEIGHT, PseudoLabels
from ...algorithms.ridge import fit_ridge
from ...algorithms.sample_selection import balance_weights
from ...algorithms.top_k_scores import Scores
from ...encoders.label_similarity import ZeroShotScorer
from ...features.corpus_features import CorpusFeatures, concatenate_blocks
from ...inference.cascade import LinearHead
from ...labels.scores import compute_probabilities
from ...utils.arrays import Array
from ...utils.progress import show_progress

_MAX_FOLDS = 5
_RIDGE_PENALTY = 2.0
# Ridge outputs lie near 0 to 1. This puts them on the scale of logits.
_LOGITS_PER_OUTPUT = 5
_MAX_RIDGE_LABELS = 150
_TOP_CONFIDENCE_FRACTION = 0.05
_INVERSE_TEMPERATURE_BOUNDS = (1, 1.5)
_POSITIVE_WEIGHT_FACTOR = 1.4
_MAX_INITIAL_LOGIT_VARIANCE = 4


@dataclass(frozen=True)
class _TrainingSet:
    """The texts with a positive weight.

    vectors (Array): Dense features, of shape (text_count, feature_count).
    scale (Array): The factor that standardizes each dense feature: (feature_count,).
    ngrams (csr_matrix): Shape (text_count, bucket_count).
    targets (Scores): Shape (text_count, label_count).
    weights (Array): Shape (text_count,).
    """

    vectors: Array
    scale: Array
    ngrams: csr_matrix
    targets: Scores
    weights: Array
    exclusive: bool


def build_zero_shot_head(
    scorer: ZeroShotScorer, feature_count: int = 0, bucket_count: int = 0
) -> LinearHead:
    """Convert `scorer` to a head, with zero weights for all features after the embedding."""
    padding = max(0, feature_count - len(scorer.weights))
    dense = np.pad(scorer.weights, ((0, padding), (0, 0)))
    return LinearHead(dense, np.zeros((bucket_count, len(scorer.bias)), np.float32), scorer.bias)


def fit_linear_head(pseudo_labels: PseudoLabels, features: CorpusFeatures, seed: int) -> LinearHead:
    """Fit a head to the pseudo-labels, starting from the zero-shot head.

    With exclusive labels only the leaves are trained, because a parent's logit is unused.
    """
    labels = features.labels
    vectors = concatenate_blocks(features.blocks)
    scorer = features.zero_shot_scorer.select_names(labels)
    zero_shot = build_zero_shot_head(scorer, vectors.shape[1], len(features.vocabulary.ids))
    rows = np.flatnonzero(pseudo_labels.weights > 0)
    if len(rows) < 2:
        return zero_shot
    columns = labels.taxonomy.is_leaf | (not labels.exclusive)
    targets = pseudo_labels.targets[rows].astype(np.float32)
    scales = [_compute_block_scale(block[rows], weight) for block, weight in features.blocks]
    vectors = vectors[rows]
    data = _TrainingSet(
        vectors=vectors,
        scale=np.concatenate(scales),
        ngrams=features.vocabulary.transform(features.ngram_counts[rows]),
        targets=targets if columns.all() else targets[:, columns],
        weights=pseudo_labels.weights[rows].astype(np.float32),
        exclusive=labels.exclusive,
    )

    def fit_from(initial: LinearHead) -> LinearHead:
        """Fit a logistic head for sparse targets or many independent labels, else a ridge."""
        if issparse(targets) or (not labels.exclusive and len(columns) > _MAX_RIDGE_LABELS):
            return _fit_logistic_head(initial, data, seed)
        accuracy = pseudo_labels.diagnosis.expected_accuracy if pseudo_labels.diagnosis else None
        has_other = labels.other is not None
        return _fit_ridge_head(initial, data, seed, accuracy=accuracy, has_other=has_other)

    if columns.all():
        return fit_from(zero_shot)
    head = LinearHead(zero_shot.dense.copy(), zero_shot.sparse, zero_shot.bias.astype(np.float32))
    leaf_head = fit_from(
        LinearHead(
            zero_shot.dense[:, columns], zero_shot.sparse[:, columns], zero_shot.bias[columns]
        )
    )
    head.dense[:, columns] = leaf_head.dense
    head.sparse[:, columns] = leaf_head.sparse
    head.bias[columns] = leaf_head.bias
    return head


def _fit_ridge_head(
    zero_shot: LinearHead, data: _TrainingSet, seed: int, *, accuracy: float | None, has_other: bool
) -> LinearHead:
    """Blend a cross-validated ridge head with `zero_shot`.

    The blend is fitted on held-out texts, so `zero_shot` dominates if the corpus is too small
    to learn from. Ridge regression follows a teacher's errors less than logistic regression does.

    accuracy (float | None): The method's expected accuracy, to which confidence is calibrated.
    has_other (bool): Whether the last column is the `other` label.
    """
    targets = data.targets
    is_example = data.weights >= EXAMPLE_WEIGHT
    ridge_weights = balance_weights(data.weights, targets)
    is_used = (targets == 1).any(axis=0)
    is_used[-1] |= has_other
    if data.exclusive:
        targets = _soften_examples(targets, is_example)
    ridge, held_out = _cross_validate_ridge(data, targets, ridge_weights, seed)

    scores = [held_out * _LOGITS_PER_OUTPUT, zero_shot(data.vectors, data.ngrams)]
    # Examples are not a random sample of the corpus, and at full weight would skew the biases.
    blend_weights = data.weights.copy()
    blend_weights[is_example] = is_example.mean()
    (ridge_factor, zero_shot_factor), bias = fit_blend(
        scores, [0, 1], targets, blend_weights, data.exclusive
    )
    blended = ridge_factor * scores[0] + zero_shot_factor * scores[1]
    if data.exclusive:
        bias += fit_prior_shifts(blended + bias, targets, is_used=is_used)
    else:
        bias += fit_threshold_shifts(blended + bias, targets)
    if data.exclusive and accuracy:
        # A fit to soft targets is underconfident, although it is as accurate as they are.
        sharpening = fit_inverse_temperature(blended + bias, accuracy, _INVERSE_TEMPERATURE_BOUNDS)
        ridge_factor = sharpening * ridge_factor
        zero_shot_factor = sharpening * zero_shot_factor
        bias = sharpening * bias
    ridge_factor *= _LOGITS_PER_OUTPUT
    return LinearHead(
        ridge_factor * data.scale[:, None] * ridge.dense + zero_shot_factor * zero_shot.dense,
        ridge_factor * ridge.sparse,
        ridge_factor * ridge.bias + zero_shot_factor * zero_shot.bias + bias,
    )


def _cross_validate_ridge(
    data: _TrainingSet, targets: Array, weights: Array, seed: int
) -> tuple[LinearHead, Array]:
    """Return the mean of the folds' heads on scaled features, and the out-of-fold outputs."""
    dense = data.vectors * data.scale
    ngrams = data.ngrams
    feature_count = dense.shape[1]
    fold_count = min(_MAX_FOLDS, len(weights))
    folds = np.random.default_rng(seed).permutation(len(weights)) % fold_count
    held_out = np.empty_like(targets)
    mean_matrix = np.zeros((feature_count + ngrams.shape[1], targets.shape[1]), np.float32)
    mean_intercept = np.zeros(targets.shape[1], np.float32)
    with show_progress("Training", fold_count, "folds") as bar:
        for fold in range(fold_count):
            train = folds != fold
            matrix, intercept = fit_ridge(
                dense[train], ngrams[train], targets[train], weights[train], _RIDGE_PENALTY
            )
            head = LinearHead(matrix[:feature_count], matrix[feature_count:], intercept)
            held_out[~train] = head(dense[~train], ngrams[~train])
            mean_matrix += matrix / fold_count
            mean_intercept += intercept / fold_count
            bar.update()
    mean_head = LinearHead(mean_matrix[:feature_count], mean_matrix[feature_count:], mean_intercept)
    return mean_head, held_out


def _soften_examples(targets: Array, is_example: Array) -> Array:
    """Smooth the examples' targets to the confidence of the most confident targets overall.

    Among uncertain pseudo-labels, a few one-hot targets would otherwise dominate the head.
    """
    confidences = np.sort(targets.max(axis=1))
    top_confidence = confidences[-math.ceil(_TOP_CONFIDENCE_FRACTION * len(confidences)) :].mean()
    uniform = 1 / targets.shape[1]
    softened = uniform + (targets - uniform) * (top_confidence - uniform) / (1 - uniform)
    return np.where(is_example[:, None], softened, targets).astype(np.float32)


def _fit_logistic_head(zero_shot: LinearHead, data: _TrainingSet, seed: int) -> LinearHead:
    """Fit a logistic head on minibatches, which is far faster with hundreds of labels."""
    mean = data.vectors.mean(axis=0)
    vectors = (data.vectors - mean) * data.scale
    initial_dense = zero_shot.dense / data.scale[:, None]
    priors = np.asarray(data.targets.mean(axis=0)).ravel().clip(0.1 / len(data.weights), 0.9)
    variances = ((vectors.T @ vectors / len(vectors)) @ initial_dense * initial_dense).sum(axis=0)
    # Some encoders start so overconfident that a few hundred steps could not correct them.
    initial_dense = initial_dense / np.sqrt(np.maximum(1, variances / _MAX_INITIAL_LOGIT_VARIANCE))
    initial_bias = np.log(priors) - np.minimum(variances, _MAX_INITIAL_LOGIT_VARIANCE) / 2
    # Independent labels are thresholded, and a false negative costs more F1 than a false positive.
    extra_positive_weight = (
        0 if data.exclusive else (_POSITIVE_WEIGHT_FACTOR * priors**-0.25 - 1).astype(np.float32)
    )

    def compute_gradient(logits: Array, targets: Array) -> Array:
        """Return the cross-entropy's gradient, with extra weight on multi-label positives."""
        scores = compute_probabilities(logits, data.exclusive)
        return scores - targets - extra_positive_weight * targets * (1 - scores)

    dense, sparse, bias = fit_logistic(
        (vectors, data.ngrams),
        data.targets,
        data.weights,
        (initial_dense, zero_shot.sparse, initial_bias),
        compute_gradient,
        seed,
    )
    dense *= data.scale[:, None]
    return LinearHead(dense, sparse, bias - mean @ dense)


def _compute_block_scale(block: Array, block_weight: float) -> Array:
    """Return the factors that give `block` a total variance of `block_weight`: (feature_count,).

    The blocks' weights sum to 1, which matches the unit length of the n-gram rows.
    """
    deviation = max(float(np.sqrt(block.var(axis=0).sum())), 1e-3)
    return np.full(block.shape[1], np.sqrt(block_weight) / deviation, np.float32)

"""Knowledge distillation into a linear model on sparse features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_matrix

from ...algorithms.calibration import fit_blend, fit_threshold_shifts
from ...algorithms.ridge import fit_ridge
from ...labels.scores import compute_probabilities
from ...utils.arrays import Array
from ...utils.limits import iter_bounded_batches
from ...utils.progress import show_progress

# Together with their feature IDs, this many weights take 8 MB.
MAX_WEIGHTS = 1_800_000
_MAX_UNSAMPLED_VOCABULARY_TEXTS = 30_000
_MAX_CALIBRATION_SCORES = 200_000
_FOLD_COUNT = 3
_RIDGE_PENALTY = 0.3
# Ridge outputs lie near 0 to 1. This puts them on the scale of logits.
_LOGITS_PER_OUTPUT = 5
_SMOOTHING_PER_FEATURE = 0.03
_INVERSE_TEMPERATURE_BOUNDS = (0.25, 4)


@dataclass(frozen=True)
class DistilledModel:
    """A linear student, with its cross-validated predictions.

    weights (Array): Shape (feature_count, label_count).
    bias (Array): Shape (label_count,).
    held_out_logits (Array): Out-of-fold logits, of shape (text_count, label_count).
    calibration_mask (Array): A random sample small enough to calibrate on: (text_count,).
    """

    weights: Array
    bias: Array
    held_out_logits: Array
    calibration_mask: Array

    def fit_inverse_temperature(self, targets: Array, exclusive: bool, is_accepted: Array) -> float:
        """Find the factor for the logits that best matches the probabilities `targets`.

        Return 1.0 if no text of the calibration sample is accepted.

        targets (Array): Those probabilities, of shape (text_count, label_count).
        is_accepted (Array): Marks the texts that the student will classify: (text_count,).
        """
        if not (mask := self.calibration_mask & is_accepted).any():
            return 1.0
        logits = self.held_out_logits[mask]
        targets = targets[mask]

        def compute_loss(factor: float) -> float:
            """Return the squared error from `targets` of the probabilities of `factor * logits`."""
            return np.square(compute_probabilities(factor * logits, exclusive) - targets).sum()

        bounds = _INVERSE_TEMPERATURE_BOUNDS
        return float(minimize_scalar(compute_loss, bounds=bounds, options={"xatol": 0.01}).x)


def select_vocabulary_texts(texts: list[str], unsampled_texts: Sequence[str]) -> list[str]:
    """Return `texts` and an evenly spaced subset of `unsampled_texts`, to choose features from."""
    stride = len(unsampled_texts) // _MAX_UNSAMPLED_VOCABULARY_TEXTS + 1
    return [*texts, *unsampled_texts[::stride]]


def distil(
    features: csr_matrix,
    targets: Array,
    *,
    exclusive: bool,
    seed: int,
    unsampled_texts: Sequence[str],
    vectorize: Callable[[list[str]], csr_matrix],
    prior_weights: Array | None = None,
    is_trainable: Array | None = None,
) -> DistilledModel | None:
    """Fit a blend of ridge regression, naive Bayes and `prior_weights` to imitate `targets`.

    features (csr_matrix): Shape (text_count, feature_count).
    targets (Array): The teacher's probabilities, of shape (text_count, label_count).
    unsampled_texts (Sequence[str]): Texts without targets, for self-training.
    vectorize (Callable): Computes `features` for those texts.
    prior_weights (Array | None): Corpus-independent weights: (feature_count, label_count).
    is_trainable (Array | None): Marks the features whose weights may depend on the corpus.
    RETURNS (DistilledModel | None): None if there are too few texts, or no features.
    """
    text_count, label_count = targets.shape
    if text_count < _FOLD_COUNT or not features.nnz:
        return None
    shape = (features.shape[1], label_count)
    priors = np.zeros(shape, np.float32) if prior_weights is None else prior_weights
    columns = np.ones(features.shape[1], bool) if is_trainable is None else is_trainable
    order = np.random.default_rng(seed).permutation(text_count)
    fold_masks = [order % _FOLD_COUNT == fold for fold in range(_FOLD_COUNT)]
    calibration_mask = order < _MAX_CALIBRATION_SCORES // label_count
    ridges = np.zeros((_FOLD_COUNT, *shape), np.float32)
    ridges[:, columns], intercepts = _fit_ridge_folds(features[:, columns], targets, fold_masks)
    counts = np.array([_count_features(features[~mask], targets[~mask]) for mask in fold_masks])

    def blend_models(fold_counts: Array) -> tuple[Array, Array, Array]:
        """Blend ridge, naive Bayes and prior weights.

        Return each fold's weights and bias, and the out-of-fold logits.
        """
        log_ratios = np.zeros_like(ridges)
        log_ratios[:, columns] = list(map(_compute_log_ratios, fold_counts[:, columns]))
        ridge_logits, bayes_logits = np.empty((2, text_count, label_count), np.float32)
        for fold, mask in enumerate(fold_masks):
            ridge_logits[mask] = features[mask] @ ridges[fold] + intercepts[fold]
            bayes_logits[mask] = features[mask] @ log_ratios[fold]
        model_logits = [ridge_logits, bayes_logits, features @ priors]
        sample = [logits[calibration_mask] for logits in model_logits]
        ones = np.ones(calibration_mask.sum())
        blend, bias = fit_blend(sample, [1, 0, 0], targets[calibration_mask], ones, exclusive)
        weights = blend[0] * ridges + blend[1] * log_ratios + blend[2] * priors
        return weights, blend[0] * intercepts + bias, np.tensordot(blend, model_logits, 1) + bias

    weights, biases, held_out = blend_models(counts)
    if unsampled_texts:
        extra_counts = _count_self_labelled(unsampled_texts, vectorize, weights, biases, exclusive)
        weights, biases, held_out = blend_models(counts + extra_counts)
    shifts = 0 if exclusive else fit_threshold_shifts(held_out, targets)
    bias = (biases.mean(axis=0) + shifts).astype(np.float32)
    return DistilledModel(weights.mean(axis=0), bias, held_out + shifts, calibration_mask)


def _fit_ridge_folds(
    features: csr_matrix, targets: Array, fold_masks: list[Array]
) -> tuple[Array, Array]:
    """Fit one ridge model without each fold, and stack the weights and the intercepts."""
    targets = _LOGITS_PER_OUTPUT * targets
    models = []
    with show_progress("Distilling", len(fold_masks), "folds") as bar:
        for mask in fold_masks:
            ones = np.ones((~mask).sum(), np.float32)
            no_dense = np.zeros((len(ones), 0), np.float32)
            models.append(
                fit_ridge(no_dense, features[~mask], targets[~mask], ones, _RIDGE_PENALTY)
            )
            bar.update()
    weights, intercepts = zip(*models, strict=True)
    return np.array(weights), np.array(intercepts)


def _count_self_labelled(
    texts: Sequence[str],
    vectorize: Callable[[list[str]], csr_matrix],
    weights: Array,
    biases: Array,
    exclusive: bool,
) -> Array:
    """Count the features of unlabelled texts under the labels that each fold's model predicts.

    RETURNS (Array): Shape (fold_count, feature_count, label_count + 1).
    """
    counts = np.zeros((*weights.shape[:2], weights.shape[2] + 1), np.float32)
    with show_progress("Reading the rest", len(texts)) as bar:
        for batch in iter_bounded_batches(texts, len):
            features = vectorize(batch)
            for fold, (fold_weights, bias) in enumerate(zip(weights, biases, strict=True)):
                probabilities = compute_probabilities(features @ fold_weights + bias, exclusive)
                counts[fold] += _count_features(features, probabilities)
            bar.update(len(batch))
    return counts


def _count_features(features: csr_matrix, targets: Array) -> Array:
    """Sum each feature per label, and then over all texts: (feature_count, label_count + 1)."""
    return features.T @ np.pad(targets, ((0, 0), (0, 1)), constant_values=1)


def _compute_log_ratios(counts: Array) -> Array:
    """Convert the result of `_count_features` to naive Bayes log-count ratios."""
    label_counts, totals = counts[:, :-1], counts[:, -1:]
    if not len(counts):
        return label_counts
    smoothed_totals = totals + _SMOOTHING_PER_FEATURE
    # Smoothing towards the corpus frequencies keeps rare features from indicating small labels.
    prior = _SMOOTHING_PER_FEATURE * smoothed_totals / smoothed_totals.mean()
    positive = label_counts + prior
    negative = (totals - label_counts).clip(0) + prior
    return np.log(positive / negative * (negative.sum(axis=0) / positive.sum(axis=0)))

"""Stage 5: estimate the accuracy of the pseudo-labels, and calibrate their probabilities.

Scores and posteriors here have shape (text_count, label_count).
"""

import numpy as np
from scipy.special import expit, logit, softmax

from ...algorithms.agreement import compute_agreement
from ...algorithms.calibration import compute_mean_confidence, fit_inverse_temperature
from ...algorithms.prior_correction import remove_bias, standardize
from ...utils.arrays import Array, encode_argmax
from .embedding_space import EmbeddingSpace
from .evidence import Answers, propagate_answers
from .hyperparameters import Hyperparameters

_FOLD_COUNT = 3


def compute_accuracy_features(
    scores: Array,
    score_posterior: Array,
    text_posterior: Array,
    posterior: Array,
    space: EmbeddingSpace,
) -> Array:
    """Return the three inputs of `estimate_accuracy`: a constant 1, and two rates as log-odds.

    The first rate is the mean confidence of `scores` after label spreading, in which noise cancels
    among neighbours. The second is the agreement of the alignment's two posteriors.
    """
    smoothed = space.smooth_scores(remove_bias(scores, posterior))
    confidence = compute_mean_confidence(space.params.inverse_temperature * smoothed)
    rates = np.array([confidence, compute_agreement([score_posterior, text_posterior])])
    # Laplace smoothing keeps a small corpus from appearing certain.
    texts_per_label = len(scores) / scores.shape[1]
    return np.append(1, logit((rates * texts_per_label + 1) / (texts_per_label + 2)))


def estimate_accuracy(accuracy_features: Array, params: Hyperparameters) -> float:
    """Predict the pseudo-labels' accuracy from `accuracy_features`, by a fixed logistic model."""
    return float(expit(accuracy_features @ params.accuracy_coefficients))


def cross_validate_examples(
    accuracy: float, zero_shot: Array, noisy: Answers, examples: Answers, space: EmbeddingSpace
) -> tuple[float, float]:
    """Correct `accuracy` by the gap between held-out examples' accuracy and their confidence.

    Difficult examples have a low confidence too, so they bias the estimate little.

    noisy (Answers): A teacher's answers and imputed examples, which every fold trains on.
    RETURNS (tuple[float, float]): The corrected estimate, and the accuracy on the examples.
    """
    params = space.params
    correct_count = expected_count = 0.0
    folds = np.random.default_rng(0).permutation(len(examples)) % _FOLD_COUNT
    for fold in np.unique(folds):
        training, held_out = examples.select(folds != fold), examples.select(folds == fold)
        scores = space.smooth_scores(propagate_answers(zero_shot, noisy + training, space))
        probabilities = calibrate_probabilities(scores, accuracy, params)[held_out.rows]
        correct_count += float((encode_argmax(probabilities) * held_out.scores.astype(bool)).sum())
        expected_count += float(probabilities.max(axis=1).sum())
    gap = (correct_count - expected_count) / (len(examples) + params.half_weight_text_count)
    corrected = np.clip(accuracy + gap, params.min_probability, 1 - params.min_probability)
    return float(corrected), correct_count / len(examples)


def calibrate_probabilities(logits: Array, accuracy: float, params: Hyperparameters) -> Array:
    """Apply temperature scaling, so that the mean top probability equals `accuracy`."""
    scores = standardize(logits)
    # The lower bound keeps a top label distinct even if the accuracy is at chance.
    bounds = 1 / params.inverse_temperature, params.inverse_temperature**2
    factor = fit_inverse_temperature(scores, accuracy, bounds)
    return softmax(factor * scores, axis=1).astype(np.float32)


def get_verdict(accuracy: float, teacher_agreement: float | None, params: Hyperparameters) -> str:
    """Return "reliable", "check" or "unreliable" by comparing `accuracy` with two thresholds.

    `teacher_agreement` is the fraction of sampled texts to which a pretrained zero-shot model and
    the label-name similarities give the same label. A value below `params.min_usable_accuracy`
    lowers "reliable" to "check".
    """
    if accuracy < params.min_usable_accuracy:
        return "unreliable"
    if teacher_agreement is not None and teacher_agreement < params.min_usable_accuracy:
        return "check"
    return "check" if accuracy < params.min_reliable_accuracy else "reliable"

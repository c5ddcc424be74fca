"""Correction of label bias and class priors.

A label is biased if its name is more similar to every text than the other names are.
Scores, logits and posteriors here have shape (text_count, label_count).
"""

import numpy as np
from scipy.special import softmax

from ..utils.arrays import Array

# A class with this many texts has half weight in the estimate of the bias.
_HALF_WEIGHT_TEXT_COUNT = 5
# A label is nearly empty if its share is at most both limits.
_MAX_EMPTY_FRACTION_OF_MEDIAN = 0.25
_MAX_EMPTY_SHARE = 0.03


def standardize(scores: Array) -> Array:
    """Subtract each row's mean, and divide by the pooled standard deviation of the columns."""
    centered = scores - scores.mean(axis=1, keepdims=True)
    return centered / max(float((centered - centered.mean(axis=0)).std()), 1e-6)


def estimate_label_bias(scores: Array, posterior: Array) -> Array:
    """Return each label's bias, (label_count,): the average of its mean scores in each class.

    The classes are the soft groups of texts in `posterior`. An average over texts would mistake a
    large class for a biased name.
    """
    counts = posterior.sum(axis=0) + 1e-6
    class_means = posterior.T @ scores / counts[:, None]
    return np.average(class_means, axis=0, weights=counts / (counts + _HALF_WEIGHT_TEXT_COUNT))


def remove_bias(scores: Array, posterior: Array) -> Array:
    """Subtract from each label's scores their average over the classes in `posterior`."""
    return scores - estimate_label_bias(scores, posterior)


def is_nearly_empty(shares: Array) -> Array:
    """Mark the labels whose share of the texts is at most both 3% and a quarter of the median."""
    median_share = np.sort(shares)[len(shares) // 2]
    return shares <= min(_MAX_EMPTY_FRACTION_OF_MEDIAN * median_share, _MAX_EMPTY_SHARE)


def shift_to_priors(logits: Array, priors: Array, iterations: int) -> Array:
    """Shift each label's logits until its mean softmax probability matches `priors`."""
    # A shift only scales a column's odds, so one softmax serves every iteration.
    odds = softmax(logits.astype(np.float64), axis=1)
    factors = np.ones(logits.shape[1])
    for _ in range(iterations):
        current_priors = factors * ((1 / (odds @ factors)) @ odds) / len(odds)
        factors *= (priors + 1e-6) / (current_priors + 1e-6)
    return logits + np.log(factors).astype(logits.dtype)


def apply_priors(logits: Array, priors: Array, iterations: int = 8) -> Array:
    """Return probabilities whose mean over texts matches `priors`, of shape (label_count,)."""
    return softmax(shift_to_priors(logits, priors, iterations), axis=1)

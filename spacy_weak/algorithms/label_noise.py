"""Detection of wrong labels, by a model in which some labels were replaced at random."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ..utils.arrays import Array, encode_argmax
from .calibration import fit_blend

# The fraction of the examples, the most confidently predicted, that measures the noise rate.
_ANCHOR_FRACTION = 0.25
_EM_ITERATIONS = 10
_MAX_NOISE_RATE = 0.5
# With this many examples, a label is as likely to be a replacement as any more frequent one.
_LEARNABLE_EXAMPLE_COUNT = 30


@dataclass(frozen=True)
class LabelErrors:
    """The estimated errors of observed labels.

    probabilities (Array): (example_count,). The probability that each label is wrong.
    suggested_columns (Array): (example_count,). The most probable of the other labels.
    """

    probabilities: Array
    suggested_columns: Array

    @classmethod
    def from_posterior(cls, posterior: Array, targets: Array) -> LabelErrors:
        """Compare `posterior` with the observed `targets`, both (example_count, label_count)."""
        is_observed = targets > 0
        alternatives = np.where(is_observed, -1, posterior)
        return cls(posterior.sum(axis=1, where=~is_observed), alternatives.argmax(axis=1))

    @property
    def is_wrong(self) -> Array:
        """A mask of the labels that are more probably wrong than right, (example_count,)."""
        return self.probabilities > 1 - self.probabilities

    def rank_examples(self, count: int | None = None) -> Array:
        """Return the indices of the `count` most probable errors, or of all that are `is_wrong`."""
        ranking = np.argsort(-self.probabilities, kind="stable")
        return ranking[: self.is_wrong.sum() if count is None else count]


def infer_true_labels(held_out_scores: list[Array], targets: Array, prior_count: float) -> Array:
    """Return each example's posterior over its true label, (example_count, label_count).

    A classifier is seldom wrong where it is most confident, so its disagreement with `targets`
    there estimates the noise rate. EM then calibrates the classifier to the true labels.

    held_out_scores (list[Array]): Scores with the shape of `targets`, of one or more classifiers.
        No row's scores may depend on that row's target.
    targets (Array): (example_count, label_count), the observed labels. Each row sums to 1.
    prior_count (float): The prior on the noise rate, as a number of labels known to be correct.
    """
    # The classifier cannot learn a label with few examples, so noise must not explain those.
    max_count = min(len(targets) / targets.shape[1], _LEARNABLE_EXAMPLE_COUNT)
    noise_distribution = np.minimum(targets.sum(axis=0), max_count)
    noise_distribution /= noise_distribution.sum()
    noise_probabilities = (targets @ noise_distribution)[:, None]
    probabilities = _fit_probabilities(held_out_scores, targets)
    error_rate = _estimate_error_rate(probabilities, targets, prior_count)
    # A replaced label can be the true one by chance, so there are more replacements than errors.
    noise_rate = min(error_rate / max(1 - noise_probabilities.mean(), 1e-6), _MAX_NOISE_RATE)
    for _ in range(_EM_ITERATIONS):
        noise = noise_rate * noise_probabilities
        joint = probabilities * ((1 - noise_rate) * targets + noise)
        likelihoods = joint.sum(axis=1, keepdims=True)
        posterior = joint / likelihoods
        # On a difficult task, EM would explain all noise by a lower confidence instead.
        noise_rate = max(noise_rate, (noise / likelihoods).sum() / (len(targets) + prior_count))
        probabilities = _fit_probabilities(held_out_scores, posterior)
    return posterior


def _fit_probabilities(scores: list[Array], targets: Array) -> Array:
    """Return the probabilities of the blend of `scores` that best predicts `targets`."""
    initial_weights = [0.0] * len(scores)
    weights, biases = fit_blend(scores, initial_weights, targets, np.ones(len(targets)), True)
    return softmax(np.tensordot(weights, scores, 1).astype(float) + biases, axis=1)


def _estimate_error_rate(probabilities: Array, targets: Array, prior_count: float) -> float:
    """Return the smoothed error rate of the most confident predictions.

    The rate is discounted to 0 as it approaches the error rate of always predicting the most
    frequent label, because such errors are the classifier's and not the labels'.
    """
    anchor_count = round(_ANCHOR_FRACTION * len(targets))
    anchors = np.argsort(-probabilities.max(axis=1), kind="stable")[:anchor_count]
    correct_count = (encode_argmax(probabilities) * (targets > 0))[anchors].sum()
    error_count = anchor_count - correct_count
    chance_error_count = anchor_count * (1 - targets.mean(axis=0).max())
    discount = max(0, 1 - ((error_count + 1) / (chance_error_count + 1)) ** 4)
    return float(discount * (error_count + 1) / (anchor_count + prior_count))

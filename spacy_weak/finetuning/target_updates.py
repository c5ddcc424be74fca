"""Self-training and temporal ensembling: targets that follow a network's own predictions."""

import numpy as np
from scipy.special import softmax
from torch import nn

from ..algorithms.sample_selection import select_most_confident
from ..utils.arrays import Array
from .training_loop import BatchSource, Schedule, TargetUpdate, fine_tune, predict_logits

_STEPS_PER_TARGET_UPDATE = 50
_RAMP_UP_UPDATE_COUNT = 10
_CONFIDENCE_THRESHOLD = 0.8
# A label with fewer confident texts keeps its most confident half instead.
_MIN_CONFIDENT_TEXTS = 16


def sharpen(posterior: Array) -> Array:
    """Sharpen (text_count, label_count) probabilities by squaring and renormalizing them.

    Each column is divided by its sum, so that a frequent label does not dominate.
    """
    squares = posterior**2 / (posterior.sum(axis=0) + 1e-12)
    return squares / squares.sum(axis=1, keepdims=True)


def self_train[Network: nn.Module](
    network: Network, inputs: BatchSource, example_targets: Array, schedule: Schedule, seed: int
) -> Network:
    """Return a copy of `network`, fine-tuned on its sharpened predictions for `inputs`.

    example_targets (Array): Fixed (example_count, label_count) targets for the first texts.
    """

    def compute_targets(logits: Array) -> tuple[Array, Array]:
        targets = sharpen(softmax(logits, axis=1))
        targets[: len(example_targets)] = example_targets
        return targets, np.ones(len(targets))

    targets, _ = compute_targets(predict_logits(network, inputs))
    rows = np.arange(len(targets))
    update = TargetUpdate(_STEPS_PER_TARGET_UPDATE, compute_targets)
    return fine_tune(network, inputs, rows, targets, schedule, seed, target_update=update)


def smooth_labels(targets: Array, smoothing: float) -> Array:
    """Spread the fraction `smoothing` of (text_count, label_count) `targets` over all labels."""
    return (1 - smoothing) * targets + smoothing / targets.shape[1]


class TemporalEnsemble:
    """A moving average of a network's predictions, which corrects noisy labels and drops some.

    noisy_targets (Array): The initial targets, of shape (text_count, label_count).
    momentum (float): The decay of the average per update.
    strength (float): The weight that the average ramps up to, relative to `noisy_targets`.
    """

    def __init__(self, noisy_targets: Array, momentum: float, strength: float) -> None:
        self.noisy_targets = noisy_targets
        self.momentum = momentum
        self.strength = strength
        self.targets = noisy_targets
        # Whether each text is still used for training, and how many were after each update.
        self.keep_mask = np.ones(len(noisy_targets), bool)
        self.pool_sizes: list[int] = []
        self._biased_mean = np.zeros(noisy_targets.shape)

    def __call__(self, logits: Array) -> tuple[Array, Array]:
        """Add (text_count, label_count) `logits` to the average. Return targets and weights."""
        update_count = len(self.pool_sizes) + 1
        probabilities = softmax(logits, axis=1)
        self._biased_mean = self.momentum * self._biased_mean + (1 - self.momentum) * probabilities
        mean = self._biased_mean / (1 - self.momentum**update_count)
        labels = self.noisy_targets.argmax(axis=1)
        confidence = mean[np.arange(len(labels)), labels]
        is_confident = confidence > _CONFIDENCE_THRESHOLD
        has_rare_label = np.bincount(labels, is_confident)[labels] < _MIN_CONFIDENT_TEXTS
        is_in_top_half = select_most_confident(labels, confidence, 0.5)
        self.keep_mask = np.where(has_rare_label, is_in_top_half, is_confident)
        self.pool_sizes.append(int(self.keep_mask.sum()))
        # Adding a KL loss towards the mean is equivalent to mixing the mean into the targets.
        ramp_progress = min(1, update_count / _RAMP_UP_UPDATE_COUNT)
        weight = self.strength * np.exp(-5 * (1 - ramp_progress) ** 2)
        self.targets = (self.noisy_targets + weight * mean) / (1 + weight)
        return self.targets, self.keep_mask / self.keep_mask.mean()

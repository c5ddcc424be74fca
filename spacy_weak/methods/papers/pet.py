"""Pattern-exploiting training (PET and iPET): Schick and Schütze, EACL 2021.

docs/methods.md lists the differences from the paper.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from ...algorithms.agreement import compute_agreement
from ...algorithms.pseudo_labels import PseudoLabels
from ...errors import check_range
from ...finetuning.training_loop import Schedule
from ...utils.arrays import Array
from ...utils.progress import show_progress
from ..task import Task
from .common.prompting import Cloze, PromptMethod, PromptTrainer

_DEFAULT_PATTERN_COUNT = 3
# The size of the first generation's training set, if there are no examples.
_ZERO_SHOT_TEXT_COUNT = 10
_MAX_CANDIDATES_PER_LABEL = 100
_GROWTH_FACTOR = 5
_ANNOTATOR_FRACTION = 0.25
_MIN_STEPS = 25


@dataclass(frozen=True)
class Pet(PromptMethod):
    """Fine-tune an ensemble of prompt models, and distil its soft labels into the student.

    models_per_pattern (int): The number of models per pattern, each with a different seed.
    temperature (float): The softmax temperature of the ensemble's soft labels.
    generations (int): The number of iPET generations, in which each model trains on texts that
        other models labelled.
    """

    name = "pet"

    models_per_pattern: int = 3
    temperature: float = 2.0
    generations: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.name, "models_per_pattern", self.models_per_pattern, 1, 100)
        check_range(self.name, "temperature", self.temperature, 0.01, 100)
        check_range(self.name, "generations", self.generations, 0, 10)

    def __call__(self, task: Task) -> PseudoLabels:
        trainer = PromptTrainer(self, task)
        texts = trainer.task.texts
        pattern_count = _DEFAULT_PATTERN_COUNT if self.patterns is None else len(trainer.patterns)
        clozes = list(map(trainer.build_cloze, trainer.select_patterns(pattern_count)))
        rng = np.random.default_rng(trainer.draw_seed())
        pattern_weights = _compute_pattern_weights(clozes, task.known)
        model_clozes = [cloze for cloze in clozes for _ in range(self.models_per_pattern)]
        model_weights = np.repeat(pattern_weights, self.models_per_pattern)
        ensemble_logits = np.stack([cloze.logits for cloze in model_clozes])
        learn_rate = trainer.get_learn_rate(all_layers=1e-5, top_layers=2e-5)
        schedule = Schedule(learn_rate, epochs=3, batch_size=16, min_steps=_MIN_STEPS)
        train_sizes = self._compute_train_sizes(task.known, len(texts))
        agreements = []
        model_count = len(train_sizes) * len(model_clozes)
        with show_progress("Labelling", model_count, "models") as progress_bar:
            for generation, train_size in enumerate(train_sizes):
                tuned_logits = []
                for model_index, cloze in enumerate(model_clozes):
                    logits = _average_other_models(ensemble_logits, model_weights, model_index, rng)
                    rows, targets = _sample_training_set(
                        logits, task.known, train_size, rng, is_first_generation=generation == 0
                    )
                    tuned_logits.append(trainer.fit_predict(cloze, rows, targets, schedule))
                    progress_bar.update()
                ensemble_logits = np.stack(tuned_logits)
                agreements.append(compute_agreement(tuned_logits))
        mean_logits = np.average(ensemble_logits, axis=0, weights=model_weights)
        return PseudoLabels(
            texts,
            trainer.compute_posterior(mean_logits / self.temperature),
            np.ones(len(texts), np.float32),
            pool_sizes=train_sizes,
            sources={
                cloze.pattern: float(weight / pattern_weights.sum())
                for cloze, weight in zip(clozes, pattern_weights, strict=True)
            },
            agreements=agreements,
        )

    def _compute_train_sizes(self, example_targets: Array, text_count: int) -> list[int]:
        """Return each iPET generation's training set size, growing fivefold up to `text_count`.

        example_targets (Array): Shape (n_examples, n_labels). Examples add a first generation.
        """
        example_count, label_count = example_targets.shape
        initial_size = example_count or max(_ZERO_SHOT_TEXT_COUNT, label_count)
        generation_count = self.generations + 1 if example_count else self.generations
        return [
            min(initial_size * _GROWTH_FACTOR**generation, text_count)
            for generation in range(generation_count)
        ]


@dataclass(frozen=True)
class IPet(Pet):
    """Iterative PET: `Pet` with four generations by default."""

    name = "ipet"

    generations: int = 4


def _compute_pattern_weights(clozes: list[Cloze], example_targets: Array) -> Array:
    """Weight each cloze pattern by the number of examples that its untuned model labels correctly.

    Accuracy after fine-tuning would be uninformative, because every model fits the examples.

    example_targets (Array): Shape (n_examples, n_labels).
    RETURNS (Array): Positive weights, shape (n_patterns,).
    """
    predictions = (_get_top_label_mask(cloze.logits[: len(example_targets)]) for cloze in clozes)
    return np.array([(example_targets * mask).sum() + 1e-6 for mask in predictions])


def _get_top_label_mask(logits: Array) -> Array:
    """Mark the maxima of each row of `logits` (n_texts, n_labels), including ties."""
    return logits == logits.max(axis=1, keepdims=True)


def _average_other_models(
    ensemble_logits: Array, model_weights: Array, model_index: int, rng: np.random.Generator
) -> Array:
    """Average the logits of a random quarter of the models other than `model_index`.

    An ensemble of one model uses that model.

    ensemble_logits (Array): Shape (n_models, n_texts, n_labels).
    model_weights (Array): Shape (n_models,).
    RETURNS (Array): The weighted mean, shape (n_texts, n_labels).
    """
    candidates = np.arange(len(ensemble_logits))
    if len(candidates) > 1:
        candidates = np.delete(candidates, model_index)
    annotator_count = math.ceil(_ANNOTATOR_FRACTION * len(candidates))
    annotators = rng.choice(candidates, annotator_count, replace=False)
    return np.average(ensemble_logits[annotators], axis=0, weights=model_weights[annotators])


def _sample_training_set(
    logits: Array,
    example_targets: Array,
    train_size: int,
    rng: np.random.Generator,
    *,
    is_first_generation: bool,
) -> tuple[Array, Array]:
    """Extend the examples to about `train_size` texts, sampled in proportion to confidence.

    The sampled texts have the same label distribution as the examples.

    logits (Array): The annotators' logits, shape (n_texts, n_labels), with the examples first.
    example_targets (Array): Shape (n_examples, n_labels).
    RETURNS: Row indices, shape (n_rows,), and their targets, shape (n_rows, n_labels).
    """
    example_count = len(example_targets)
    label_count = logits.shape[1]
    label_counts = np.maximum(example_targets.sum(axis=0), 1)
    quotas = np.ceil((train_size - example_count) * label_counts / label_counts.sum()).astype(int)
    unlabelled_logits = logits[example_count:]
    rankings = np.argsort(-log_softmax(unlabelled_logits, axis=1), axis=0, kind="stable")
    confidences = softmax(unlabelled_logits.astype(np.float64), axis=1)
    top_label_mask = _get_top_label_mask(unlabelled_logits)
    # In a small corpus, most of a label's top 100 texts would belong to other labels.
    max_candidates = min(_MAX_CANDIDATES_PER_LABEL, 1 + len(rankings) // (4 * label_count))
    rows = [np.arange(example_count)]
    targets = [example_targets]
    for label in np.flatnonzero(quotas):
        candidates = np.flatnonzero(top_label_mask[:, label])
        if is_first_generation or not len(candidates):
            candidates = rankings[:max_candidates, label]
        weights = confidences[candidates, label] + 1e-12
        quota = quotas[label]
        sampled_rows = rng.choice(
            candidates, quota, replace=len(candidates) < quota, p=weights / weights.sum()
        )
        rows.append(example_count + sampled_rows)
        targets.append(np.eye(label_count, dtype=np.float32)[[label] * quota])
    return np.concatenate(rows), np.vstack(targets)

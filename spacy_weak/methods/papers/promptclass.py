"""PromptClass, published as PIEClass: Zhang, Jiang, Meng, Zhang and Han, EMNLP 2023.

docs/methods.md lists the differences from the paper.
"""

from dataclasses import dataclass

import numpy as np

from ...algorithms.agreement import compute_agreement
from ...algorithms.prior_correction import shift_to_priors
from ...algorithms.pseudo_labels import PseudoLabels
from ...algorithms.sample_selection import balance_weights, rank_within_groups, select_within_budget
from ...errors import check_range
from ...finetuning.layer_freezing import CachedHiddenStates, build_classifier_head
from ...finetuning.training_loop import Schedule, fine_tune, predict_logits
from ...utils.arrays import Array, encode_argmax
from ...utils.progress import show_progress
from ..task import Task
from .common.prompting import Cloze, PromptMethod, PromptTrainer

_INITIAL_POOL_FRACTION = 0.1
_INITIAL_THRESHOLD = 0.5
_PROMPT_TRAINING_FRACTION = 0.01
# On the paper's large corpora, 1% is hundreds of texts. Smaller corpora need a lower bound.
_MIN_PROMPT_TRAINING_TEXTS = 128
_MIN_CLASSIFIER_STEPS = 40
_PRIOR_SHIFT_STEPS = 100


@dataclass(frozen=True)
class PromptClass(PromptMethod):
    """Grow a pool of pseudo-labels on which a classifier and several prompt models agree.

    rounds (int): The number of rounds. The pool's size limit rises to the whole sample in the
        last round. With 0, no model is fine-tuned.
    prompt_models (int): The number of prompt models per round.
    threshold (float): The minimum confidence of a text in the pool.
    equal_classes (bool): Give every label the same quota, instead of its estimated class prior.
    """

    name = "promptclass"

    rounds: int = 5
    prompt_models: int = 3
    threshold: float = 0.95
    equal_classes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.name, "rounds", self.rounds, 0, 100)
        check_range(self.name, "prompt_models", self.prompt_models, 1, 100)
        check_range(self.name, "threshold", self.threshold, 0.0, 1.0)

    def __call__(self, task: Task) -> PseudoLabels:
        trainer = PromptTrainer(self, task)
        texts = trainer.task.texts
        cloze = trainer.build_cloze(trainer.select_patterns(1)[0])
        posterior = trainer.compute_posterior(cloze.logits)
        pool = self._select_pool(trainer, cloze.logits, _INITIAL_POOL_FRACTION, _INITIAL_THRESHOLD)
        pool_sizes = [int(pool.sum())]
        agreements = []
        # Training only on confident texts moves the decision boundary, so every model's logits
        # are shifted back to the initial class priors.
        priors = encode_argmax(posterior).mean(axis=0)
        if self.rounds:
            classifier_states = trainer.split_network.run_frozen_layers(
                trainer.model.tokenize_for_classification(texts, self.max_tokens)
            )
        with show_progress("Labelling", self.rounds, "rounds") as progress_bar:
            for round_number in range(1, self.rounds + 1):
                fraction = round_number / self.rounds
                logits = _fit_predict_classifier(trainer, classifier_states, pool, posterior)
                logits = shift_to_priors(logits, priors, _PRIOR_SHIFT_STEPS)
                candidates = self._select_pool(trainer, logits, fraction, self.threshold)
                classifier_posterior = trainer.compute_posterior(logits)
                ensemble_logits = [logits]
                for _ in range(self.prompt_models):
                    logits = _fit_predict_prompt(trainer, cloze, candidates, classifier_posterior)
                    ensemble_logits.append(shift_to_priors(logits, priors, _PRIOR_SHIFT_STEPS))
                pool, posterior = self._rebuild_pool(
                    trainer, ensemble_logits, fraction, pool, posterior
                )
                pool_sizes.append(int(pool.sum()))
                agreements.append(compute_agreement(ensemble_logits))
                progress_bar.update()
        return PseudoLabels(
            texts,
            encode_argmax(posterior),
            pool.astype(np.float32),
            pool_sizes=pool_sizes,
            sources={cloze.pattern: 1.0},
            agreements=agreements,
        )

    def _select_pool(
        self, trainer: PromptTrainer, logits: Array, fraction: float, threshold: float
    ) -> Array:
        """Mark the training texts: all examples, and confident texts up to `fraction` of all texts.

        logits (Array): Shape (n_texts, n_labels).
        RETURNS (Array): A boolean mask, shape (n_texts,).
        """
        pool = select_within_budget(logits, fraction * len(logits), threshold, self.equal_classes)
        pool[: len(trainer.task.known)] = True
        return pool

    def _rebuild_pool(
        self,
        trainer: PromptTrainer,
        ensemble_logits: list[Array],
        fraction: float,
        pool: Array,
        posterior: Array,
    ) -> tuple[Array, Array]:
        """Select the texts to which all models confidently give the same label.

        A label that would have no text retains its texts from the previous pool.

        ensemble_logits (list[Array]): The logits of each model, shape (n_texts, n_labels).
        pool (Array): The previous round's boolean mask, shape (n_texts,).
        posterior (Array): The previous round's probabilities, shape (n_texts, n_labels).
        RETURNS: The new `pool` and `posterior`.
        """
        posteriors = [trainer.compute_posterior(logits) for logits in ensemble_logits]
        labels = posteriors[0].argmax(axis=1)
        is_unanimous = np.ones(len(labels), dtype=bool)
        for logits, model_posterior in zip(ensemble_logits, posteriors, strict=True):
            is_unanimous &= model_posterior.argmax(axis=1) == labels
            is_unanimous &= self._select_pool(trainer, logits, fraction, self.threshold)
        has_empty_label = ~np.isin(posterior.argmax(axis=1), labels[is_unanimous])
        is_retained = pool & ~is_unanimous & has_empty_label
        new_posterior = np.where(is_retained[:, None], posterior, np.mean(posteriors, axis=0))
        return is_unanimous | is_retained, new_posterior


def _fit_predict_classifier(
    trainer: PromptTrainer, hidden_states: CachedHiddenStates, pool: Array, posterior: Array
) -> Array:
    """Fine-tune a new [CLS] classifier on the texts in `pool`, and return logits for all texts.

    pool (Array): A boolean mask of the training texts, shape (n_texts,).
    posterior (Array): Probabilities whose argmax is the pseudo-label, shape (n_texts, n_labels).
    RETURNS (Array): Logits, shape (n_texts, n_labels).
    """
    targets = encode_argmax(posterior[pool])
    seed = trainer.draw_seed()
    head = build_classifier_head(trainer.model.hidden_size, targets.shape[1], seed)
    model = trainer.split_network.build_top_layers(head)
    learn_rate = trainer.get_learn_rate(all_layers=2e-5, top_layers=5e-4)
    schedule = Schedule(learn_rate, epochs=5, batch_size=32, min_steps=_MIN_CLASSIFIER_STEPS)
    weights = balance_weights(np.ones(len(targets)), targets)
    rows = np.flatnonzero(pool)
    model = fine_tune(model, hidden_states, rows, targets, schedule, seed, weights=weights)
    return predict_logits(model, hidden_states)


def _fit_predict_prompt(
    trainer: PromptTrainer, cloze: Cloze, candidates: Array, posterior: Array
) -> Array:
    """Fine-tune a prompt model on a random subset of `candidates`, and return all texts' logits.

    candidates (Array): A boolean mask, shape (n_texts,).
    posterior (Array): Probabilities whose argmax is the pseudo-label, shape (n_texts, n_labels).
    RETURNS (Array): Logits, shape (n_texts, n_labels).
    """
    rows = np.flatnonzero(candidates)
    labels = posterior[rows].argmax(axis=1)
    quotas = np.maximum(
        _PROMPT_TRAINING_FRACTION * np.bincount(labels) + 1,
        _MIN_PROMPT_TRAINING_TEXTS / posterior.shape[1],
    )
    random_keys = np.random.default_rng(trainer.draw_seed()).random(len(rows))
    rows = rows[rank_within_groups(labels, random_keys) <= quotas[labels]]
    learn_rate = trainer.get_learn_rate(all_layers=2e-5, top_layers=3e-5)
    schedule = Schedule(learn_rate, epochs=10, batch_size=32)
    return trainer.fit_predict(cloze, rows, encode_argmax(posterior[rows]), schedule)

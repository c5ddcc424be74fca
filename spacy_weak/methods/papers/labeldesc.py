"""Label-description training: Gao, Ghosh and Gimpel, EMNLP 2023.

docs/methods.md lists the differences from the paper.
"""

import re
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ...algorithms.pseudo_labels import PseudoLabels
from ...encoders.label_templates import get_label_templates
from ...errors import check_range
from ...finetuning.training_loop import Schedule
from ...labels import Label
from ...utils.arrays import Array
from ..task import Task
from .common.prompting import PromptMethod, PromptTrainer

_DEFAULT_LEARN_RATE = 5e-6
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+")


@dataclass(frozen=True)
class LabelDesc(PromptMethod):
    """Fine-tune a prompt model on descriptions of the labels, and pseudo-label the corpus with it.

    steps (int): The number of optimizer steps on the descriptions.
    """

    name = "labeldesc"
    needs_corpus = False
    reads_pairs = False
    cpu_tuned_layers = 6

    steps: int = 60

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.name, "steps", self.steps, 1, 100_000)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_one_label(self.name)
        texts, targets = _build_training_set(task)
        if len(task.texts) == len(task.known):
            # There is no corpus to pseudo-label, so the student trains on the descriptions.
            return PseudoLabels(texts, targets, np.ones(len(texts), np.float32))
        trainer = PromptTrainer(self, task)
        cloze = trainer.build_cloze(trainer.select_patterns(1)[0])
        learn_rate = self.learn_rate or _DEFAULT_LEARN_RATE
        schedule = Schedule(learn_rate, epochs=1, batch_size=16, min_steps=self.steps)
        rows = _oversample_rows(targets)
        train_states = trainer.encode_texts(cloze.pattern, texts)
        logits = trainer.fit_predict(
            cloze, rows, targets[rows], schedule, train_states=train_states
        )
        # Descriptions differ from corpus texts, so fine-tuning on them adds a new label bias.
        logits += trainer.compute_debiasing_offsets(logits)
        weights = np.ones(len(logits), np.float32)
        return PseudoLabels(
            trainer.task.texts, softmax(logits, axis=1), weights, sources={cloze.pattern: 1.0}
        )


def _build_training_set(task: Task) -> tuple[list[str], Array]:
    """Return the examples followed by the label descriptions, and targets (n_texts, n_labels)."""
    descriptions = [_describe_label(label, task.views.lang) for label in task.labels.labels]
    description_counts = list(map(len, descriptions))
    targets = np.eye(len(descriptions), dtype=np.float32).repeat(description_counts, axis=0)
    texts = task.texts[: len(task.known)] + [text for group in descriptions for text in group]
    return texts, np.vstack([task.known, targets])


def _describe_label(label: Label, lang: str) -> list[str]:
    """Return a label's training texts: its templated name and keywords, and its description.

    The description is split into sentences.
    """
    templated_phrases = [
        template.format(phrase)
        for phrase in (label.phrase, *label.keywords)
        for template in get_label_templates(lang)
    ]
    sentences = [sentence for sentence in _SENTENCE_BOUNDARY.split(label.description) if sentence]
    return templated_phrases + sentences


def _oversample_rows(targets: Array) -> Array:
    """Return row indices into `targets` (n_texts, n_labels), repeated to balance the labels."""
    rows_by_label = [np.flatnonzero(column) for column in targets.T]
    max_count = max(map(len, rows_by_label))
    return np.concatenate([np.resize(rows, max_count) for rows in rows_by_label])

"""SSTuning: Liu, Zhang, Chen, Wu, Luu, Chang and Bing, Findings of ACL 2023.

docs/methods.md lists the differences from the paper.
"""

import re
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from torch import nn

from ....algorithms.pseudo_labels import PseudoLabels
from ....encoders.transformer import Transformer
from ....errors import InputError, check_range
from ....finetuning.layer_freezing import SplitNetwork
from ....finetuning.training_loop import Schedule, fine_tune, predict_logits
from ....labels import Label
from ....utils.arrays import Array
from ...task import Task
from .options import (
    CHECKPOINT_OPTION_COUNT,
    OptionClassifier,
    OptionMatcher,
    Question,
    build_matcher_inputs,
)

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_MIN_SEGMENT_CHARACTERS = 10
_MIN_MULTI_SENTENCE_TEXTS = 20
_MAX_OPTIONS = 10
_MAX_OPTION_WORDS = 12
_CPU_TUNED_LAYERS = 2


@dataclass(frozen=True)
class SSTuning:
    """Learn to select a text's first sentence among options, then use the labels as options.

    encoder (str): Hub name or directory of the model to fine-tune on the corpus.
    checkpoint (str | None): A released SSTuning model to use instead, without fine-tuning.
    option (str): The template of a label's option, with `{}` for the label.
    questions (int): The number of first-sentence questions to train on.
    max_texts (int): The size of the random sample that the method labels.
    max_tokens (int): The maximum number of tokens per text, excluding the options.
    tuned_layers (int | None): The number of top layers to fine-tune. By default, two on a CPU
        and all layers on a GPU.
    """

    encoder: str = "FacebookAI/roberta-base"
    checkpoint: str | None = None
    option: str = "This text is about {}."
    questions: int = 1500
    max_texts: int = 1000
    max_tokens: int = 96
    tuned_layers: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.option, str) or self.option.count("{}") != 1:
            raise InputError(
                f"Expected an `option` with one {{}} for the label, but got {self.option!r:.100}. "
                "Write it as 'It is {}.'."
            )
        check_range("sstuning", "questions", self.questions, 0, 1_000_000)
        check_range("sstuning", "max_texts", self.max_texts, 1, 50_000)
        check_range("sstuning", "max_tokens", self.max_tokens, 16, 8192)
        if self.tuned_layers is not None:
            check_range("sstuning", "tuned_layers", self.tuned_layers, 1, 100)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_one_label("sstuning")
        training_set = [] if self.checkpoint else self._build_training_set(task)
        sample = task.sample(self.max_texts)
        options = list(map(self._format_option, task.labels.labels))
        max_options = CHECKPOINT_OPTION_COUNT if self.checkpoint else _MAX_OPTIONS
        shortlists = _select_shortlists(sample, max_options)
        questions = [
            Question([options[column] for column in shortlist], text)
            for shortlist, text in zip(shortlists, sample.texts, strict=True)
        ]
        if self.checkpoint:
            classifier = OptionClassifier.load(self.checkpoint, "checkpoint")
            logits = classifier.compute_option_logits(questions, self.max_tokens, task.views.device)
        else:
            logits = self._fit_predict(task, training_set, questions)
        probabilities = softmax(logits[:, : shortlists.shape[1]], axis=1)
        targets = np.zeros((len(questions), len(options)), np.float32)
        np.put_along_axis(targets, shortlists, probabilities, axis=1)
        return PseudoLabels(
            sample.texts, sample.clamp_example_rows(targets), np.ones(len(targets), np.float32)
        )

    def _format_option(self, label: Label) -> str:
        """Fill the `option` template with the label's name, keywords and description."""
        max_hint_words = max(0, _MAX_OPTION_WORDS - len(label.phrase.split()))
        phrase = label.phrase
        if hint_words := ", ".join(label.hints).split()[:max_hint_words]:
            phrase += f": {' '.join(hint_words).rstrip('.,')}"
        return self.option.replace("{}", phrase).removesuffix(".") + "."

    def _build_training_set(self, task: Task) -> list[tuple[Question, int]]:
        """Build first-sentence prediction questions, each with the index of its correct option.

        A question is a text without its first sentence. The options are that sentence and the
        first sentences of one to nine other texts.
        """
        remainders = dict(filter(None, map(split_first_sentence, task.texts)))
        if len(remainders) < _MIN_MULTI_SENTENCE_TEXTS:
            raise InputError(
                "The sstuning method trains on texts of two or more sentences, and needs "
                f"{_MIN_MULTI_SENTENCE_TEXTS}, but the corpus has {len(remainders)}. Set its "
                "`checkpoint` to DAMO-NLP-SG/zero-shot-classify-SSTuning-base, or use another "
                "method."
            )
        rng = np.random.default_rng(task.seed)
        sentences = list(remainders)
        training_set = []
        for positive in np.resize(rng.permutation(len(sentences)), self.questions):
            negatives = rng.choice(len(sentences) - 1, rng.integers(1, _MAX_OPTIONS), replace=False)
            negatives[negatives >= positive] += 1
            indices = rng.permutation([positive, *negatives]).tolist()
            options = [sentences[index] for index in indices]
            question = Question(options, remainders[sentences[positive]])
            training_set.append((question, indices.index(positive)))
        return training_set

    def _fit_predict(
        self, task: Task, training_set: list[tuple[Question, int]], questions: list[Question]
    ) -> Array:
        """Fine-tune on `training_set`, and return the logits of `questions`, (n_questions, 10)."""
        model = Transformer.load(self.encoder)
        network = SplitNetwork(model, task.views.device, self.tuned_layers, _CPU_TUNED_LAYERS)
        matcher = OptionMatcher(network.build_top_layers(nn.Identity()), _MAX_OPTIONS)
        if training_set:
            train_questions, answers = zip(*training_set, strict=True)
            train_inputs = build_matcher_inputs(model, train_questions, self.max_tokens)
            learn_rate = 1e-4 if network.frozen_layer_count else 2e-5
            matcher = fine_tune(
                matcher,
                network.run_frozen_layers(train_inputs),
                np.arange(len(answers)),
                np.eye(_MAX_OPTIONS)[list(answers)],
                Schedule(learn_rate, epochs=1, batch_size=16),
                task.seed,
            )
        inputs = build_matcher_inputs(model, questions, self.max_tokens)
        return predict_logits(matcher, network.run_frozen_layers(inputs))


def split_first_sentence(text: str) -> tuple[str, str] | None:
    """Return the first sentence and the remainder of `text`, or None if it has one sentence.

    Both need about ten characters, so that an initial or a greeting is not a first sentence.
    """
    boundary = _SENTENCE_BOUNDARY.search(text, _MIN_SEGMENT_CHARACTERS)
    if boundary is None:
        return None
    remainder = text[boundary.end() :].strip()
    if len(remainder) < _MIN_SEGMENT_CHARACTERS:
        return None
    return text[: boundary.start()].strip(), remainder


def _select_shortlists(task: Task, max_labels: int) -> Array:
    """Select up to `max_labels` labels per text, by the sentence encoder's zero-shot logits.

    RETURNS (Array): Ascending label indices, shape (n_texts, min(n_labels, max_labels)).
    """
    label_count = len(task.labels.names)
    if label_count <= max_labels:
        return np.tile(np.arange(label_count), (len(task.texts), 1))
    top_labels = np.argsort(-task.views.zero_shot_logits, axis=1, kind="stable")[:, :max_labels]
    return np.sort(top_labels, axis=1)

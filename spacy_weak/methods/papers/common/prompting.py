"""Settings, pattern selection and fine-tuning for the methods that use cloze prompts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import softmax

from ....algorithms.agreement import compute_correlations
from ....algorithms.prior_correction import estimate_label_bias
from ....capabilities import Capabilities
from ....encoders.cloze_templates import (
    PAIR,
    Verbalizer,
    check_words,
    make_verbalizer,
    resolve_patterns,
)
from ....encoders.masked_lm import MaskedLanguageModel, get_default_masked_lm
from ....encoders.pair_encoder import get_label_relations
from ....errors import InputError, check_range
from ....finetuning.layer_freezing import (
    CachedHiddenStates,
    SplitNetwork,
    TopLayers,
    build_prompt_head,
)
from ....finetuning.training_loop import Schedule, TargetUpdate, fine_tune, predict_logits
from ....utils.arrays import Array, encode_argmax
from ....utils.progress import show_progress
from ...task import Task

_MAX_PATTERN_SELECTION_TEXTS = 128
_MAX_BIAS_ESTIMATION_TEXTS = 1000
# The default verbalizer of each relation between two texts, in the order of `get_label_relations`.
_RELATION_WORDS = (["Yes", "Exactly"], ["Yes", "So"], ["Maybe"], ["No"])


@dataclass(frozen=True)
class PromptMethod(Capabilities):
    """Base class of the methods that fine-tune a model on cloze prompts.

    encoder (str | None): A masked language model or an ELECTRA discriminator.
    patterns (str | list[str] | None): Patterns, or names of pattern families. By default, they
        are selected automatically.
    words (list[list[str]] | None): The verbalizer, as rows of a label name followed by its words.
    max_texts (int): The size of the random sample that the method labels.
    max_tokens (int): The maximum number of tokens per text, including the pattern.
    tuned_layers (int | None): The number of top layers to fine-tune. By default,
        `cpu_tuned_layers` on a CPU and all layers on a GPU.
    learn_rate (float | None): By default the paper's, or a higher one if some layers are frozen.
    """

    name: ClassVar[str]
    cpu_tuned_layers: ClassVar[int] = 1
    reads_pairs = True

    encoder: str | None = None
    patterns: Any = None
    words: Any = None
    max_texts: int = 4000
    max_tokens: int = 128
    tuned_layers: int | None = None
    learn_rate: float | None = None

    def __post_init__(self) -> None:
        resolve_patterns(self.patterns)
        check_words(self.words)
        check_range(self.name, "max_texts", self.max_texts, 1, 50_000)
        check_range(self.name, "max_tokens", self.max_tokens, 16, 8192)
        if self.tuned_layers is not None:
            check_range(self.name, "tuned_layers", self.tuned_layers, 1, 100)
        if self.learn_rate is not None:
            check_range(self.name, "learn_rate", self.learn_rate, 1e-9, 0.1)


@dataclass(frozen=True)
class Cloze:
    """One pattern applied to the sampled texts, before any fine-tuning.

    hidden_states (CachedHiddenStates): The frozen layers' output for each text in the pattern.
    untuned_model (TopLayers): The trainable layers, with the label bias correction set.
    logits (Array): The untuned model's debiased logits, shape (n_texts, n_labels).
    """

    pattern: str
    hidden_states: CachedHiddenStates
    untuned_model: TopLayers
    logits: Array


class PromptTrainer:
    """Fine-tune copies of one prompt model, and predict on a random sample of the corpus.

    The attribute `task` is that sample: the examples, then up to `method.max_texts` other texts.
    """

    def __init__(self, method: PromptMethod, task: Task) -> None:
        task.require_one_label(method.name)
        self.method = method
        self.task = task.sample(method.max_texts)
        self.verbalizer = make_verbalizer(
            task.labels, method.words, _build_pair_verbalizer(task) if task.has_pairs else None
        )
        self.patterns = resolve_patterns(method.patterns, task.has_pairs)
        for pattern in self.patterns:
            if (PAIR in pattern) != task.has_pairs:
                raise InputError(
                    f"Expected {PAIR} in every pattern for pairs, and in no pattern for single "
                    f"texts, but got {pattern!r:.100}. Change `patterns`, or leave it out."
                )
        self.model = MaskedLanguageModel.load(
            method.encoder or get_default_masked_lm(task.views.lang)
        )
        self.split_network = SplitNetwork(
            self.model, task.views.device, method.tuned_layers, method.cpu_tuned_layers
        )
        self._rng = np.random.default_rng(task.seed)

    def draw_seed(self) -> int:
        """Return the next seed of a sequence that the task's seed determines."""
        return int(self._rng.integers(2**32))

    def get_learn_rate(self, *, all_layers: float, top_layers: float) -> float:
        """Return the method's `learn_rate` if it is set, or else the default that applies.

        all_layers (float): The default if all layers are fine-tuned, as in the paper.
        top_layers (float): The default if the lower layers are frozen.
        """
        default = top_layers if self.split_network.frozen_layer_count else all_layers
        return self.method.learn_rate or default

    def select_patterns(self, count: int) -> list[str]:
        """Return the `count` cloze patterns whose logits best match the sentence encoder's.

        If there are at most `count` patterns, return them all without ranking.
        """
        if len(self.patterns) <= count:
            return self.patterns
        features = self.task.sample(_MAX_PATTERN_SELECTION_TEXTS).views
        texts = features.texts[-_MAX_PATTERN_SELECTION_TEXTS:]
        logits = [features.replace_texts(texts).zero_shot_logits]
        with show_progress("Choosing patterns", len(self.patterns), "patterns") as progress_bar:
            for pattern in self.patterns:
                logits.append(
                    self.model.compute_label_logits(
                        pattern, texts, self.verbalizer, self.method.max_tokens, features.device
                    )
                )
                progress_bar.update()
        ranking = np.argsort(-compute_correlations(logits)[0, 1:], kind="stable")
        return [self.patterns[index] for index in ranking[:count]]

    def encode_texts(self, pattern: str, texts: list[str]) -> CachedHiddenStates:
        """Insert each text into `pattern`, and run the frozen layers on the result."""
        inputs = self.model.fill_pattern(pattern, texts, self.method.max_tokens, self.verbalizer)
        return self.split_network.run_frozen_layers(inputs)

    def build_cloze(self, pattern: str) -> Cloze:
        """Encode the sampled texts in the cloze `pattern`, and build a debiased, untuned model."""
        hidden_states = self.encode_texts(pattern, self.task.texts)
        verbalizer_layer = None
        if not self.model.is_discriminator:
            verbalizer_layer = self.model.build_verbalizer_layer(pattern, self.verbalizer)
        head = build_prompt_head(self.split_network, verbalizer_layer)
        untuned_model = self.split_network.build_top_layers(head)
        logits = predict_logits(untuned_model, hidden_states)
        offsets = self.compute_debiasing_offsets(logits)
        untuned_model.offset = torch.tensor(offsets, device=self.split_network.device)
        return Cloze(pattern, hidden_states, untuned_model, logits + offsets)

    def compute_debiasing_offsets(self, logits: Array) -> Array:
        """Compute the per-label offsets that cancel a prompt model's preference for some labels.

        Frequent words score high at any mask. The sentence encoder's zero-shot labels are used
        to distinguish this bias from a class that really is large.

        logits (Array): Logits on the sample, shape (n_texts, n_labels).
        RETURNS (Array): The offsets to add to the logits, shape (n_labels,).
        """
        rows, zero_shot_targets = self._zero_shot_subsample
        bias = estimate_label_bias(logits[rows], zero_shot_targets)
        return (bias.mean() - bias).astype(np.float32)

    @cached_property
    def _zero_shot_subsample(self) -> tuple[Array, Array]:
        """Indices of evenly spaced texts, and their one-hot zero-shot labels, to estimate bias."""
        texts = self.task.texts
        rows = np.arange(0, len(texts), 1 + len(texts) // _MAX_BIAS_ESTIMATION_TEXTS)
        features = self.task.views.replace_texts([texts[row] for row in rows])
        return rows, encode_argmax(features.zero_shot_logits)

    def fit_predict(
        self,
        cloze: Cloze,
        rows: Array,
        targets: Array,
        schedule: Schedule,
        *,
        train_states: CachedHiddenStates | None = None,
    ) -> Array:
        """Fine-tune a copy of `cloze.untuned_model`, and return its logits for all sampled texts.

        rows (Array): Indices of the training texts in `train_states`, shape (n_rows,).
        targets (Array): Their targets, shape (n_rows, n_labels).
        train_states (CachedHiddenStates | None): The encoded texts. By default, the sample.
        RETURNS (Array): Logits, shape (n_texts, n_labels).
        """
        if train_states is None:
            train_states = cloze.hidden_states
        model = self.fit_model(cloze.untuned_model, train_states, rows, targets, schedule)
        return predict_logits(model, cloze.hidden_states)

    def fit_model(
        self,
        model: TopLayers,
        train_states: CachedHiddenStates,
        rows: Array,
        targets: Array,
        schedule: Schedule,
        *,
        target_update: TargetUpdate | None = None,
    ) -> TopLayers:
        """Return a copy of `model` that is fine-tuned on some rows of `train_states`.

        rows (Array): Indices of the training texts, shape (n_rows,).
        targets (Array): Their targets, shape (n_rows, n_labels).
        """
        return fine_tune(
            model,
            train_states,
            rows,
            targets,
            schedule,
            self.draw_seed(),
            # A discriminator scores each label's word independently, so its loss is binary.
            exclusive=not self.model.is_discriminator,
            target_update=target_update,
        )

    def compute_posterior(self, logits: Array) -> Array:
        """Apply softmax to `logits` (n_texts, n_labels), and set examples to their gold labels."""
        return self.task.clamp_example_rows(softmax(logits, axis=1))


def _build_pair_verbalizer(task: Task) -> Verbalizer | None:
    """Return per label the words, such as "Yes", for the NLI relation that it denotes.

    Return None unless every label denotes a relation.

    A label name such as "not entailment" is never a likely word at a mask.
    """
    relations = get_label_relations(task.labels)
    if not relations.any():
        return None
    return [_RELATION_WORDS[np.flatnonzero(relation_mask)[-1]] for relation_mask in relations]

"""Features of a text pair: how the second relates to the first, according to an NLI model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ..errors import InputError, format_values
from ..labels import Label, LabelSet
from ..pairs import split_pair
from ..utils.arrays import Array, normalize_l2
from .nli import NliModel
from .runtime.cache import compute_cached_rows
from .runtime.devices import get_precision

ENGLISH_PAIR_ENCODER = "cross-encoder/nli-MiniLM2-L6-H768"

# Exactly one relation holds for any pair. With SAME, each text implies the other.
SAME, IMPLIES, NEUTRAL, CONTRADICTS = RELATIONS = range(4)
_CATCH_ALL_PATTERN = re.compile(r"(not?|false|different|distinct|unrelated|other)\b|non")
_RELATION_PATTERNS = (
    (re.compile(r"\b(paraphras|equival|duplicat|same|similar|match)"), [SAME]),
    (re.compile(r"\b(entail|impl[iy]|follow|support|yes|true)"), [SAME, IMPLIES]),
    (re.compile(r"\b(neutral|neither|maybe|unknown)"), [NEUTRAL]),
    (re.compile(r"\b(contradict|refut|opposite)"), [CONTRADICTS]),
)
# People judge a text to answer a question, or to paraphrase another, at lower odds than strict
# entailment. This is the difference in logits per direction. Unrelated texts score lower still.
_LOOSE_ENTAILMENT_OFFSET = 4
# Scales log-probabilities to the spread of the unit vector that they are concatenated with.
_LOG_PROBABILITY_SCALE = 0.1


def get_label_relations(labels: LabelSet) -> Array:
    """Return a (label_count, 4) indicator matrix of the NLI relations that each label denotes.

    The columns are SAME, IMPLIES, NEUTRAL and CONTRADICTS.

    The matrix is all zeros unless every label denotes at least one relation.
    """
    indicators = np.zeros((len(labels.labels), len(RELATIONS)), np.float32)
    label_relations = list(map(_infer_nli_relations, labels.labels))
    # Narrower labels are assigned first, so "entailment" is one-way if "paraphrase" is a label.
    for row in np.argsort(list(map(len, label_relations)), kind="stable"):
        relations = label_relations[row]
        indicators[row, relations] = 1 - indicators.sum(axis=0)[relations]
    return indicators if indicators.any(axis=1).all() else np.zeros_like(indicators)


def require_label_relations(labels: LabelSet) -> Array:
    """Return `get_label_relations(labels)`, or raise an InputError if that is all zeros."""
    if not (indicators := get_label_relations(labels)).any():
        raise InputError(
            "Expected each label to name how a pair's texts relate, but got "
            f"{format_values(labels.names)}. Use entailment, paraphrase, neutral, contradiction or "
            "'not ...' as names or keywords, or give examples."
        )
    return indicators


def _infer_nli_relations(label: Label) -> list[int]:
    """Infer the NLI relations, such as IMPLIES, that the label's keywords or name denote.

    The first keyword that matches a pattern decides, and the name is tried last. A catch-all such
    as "other" denotes all `RELATIONS`. Return `[]` if nothing matches.
    """
    for words in map(str.lower, (*label.keywords, label.phrase)):
        if _CATCH_ALL_PATTERN.match(words):
            return list(RELATIONS)
        for pattern, relations in _RELATION_PATTERNS:
            if pattern.search(words):
                return relations
    return []


@dataclass(frozen=True)
class PairEncoder:
    """An encoder of text pairs into scaled label log-probabilities, followed by the NLI state.

    relations (Array): The (label_count, 4) matrix from `get_label_relations`.
    """

    transformer: NliModel
    max_tokens: int
    relations: Array

    @classmethod
    def load(cls, name: str, max_tokens: int, labels: LabelSet) -> PairEncoder:
        """Load the NLI checkpoint `name`, and infer the NLI relations that `labels` denote."""
        return cls(NliModel.load(name), max_tokens, get_label_relations(labels))

    def to_dict(self) -> dict[str, Any]:
        """Serialize the NLI model, `max_tokens` and the labels' NLI relation matrix."""
        return {
            "transformer": self.transformer.to_dict(),
            "max_tokens": self.max_tokens,
            "relations": self.relations,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> PairEncoder:
        """Restore an encoder from the result of `to_dict`."""
        return cls(NliModel.from_dict(data["transformer"]), data["max_tokens"], data["relations"])

    @property
    def is_bidirectional(self) -> bool:
        """Whether each pair is also encoded in reverse: true unless a label is plain entailment."""
        same, implies = self.relations[:, [SAME, IMPLIES]].T
        return not same @ implies

    def encode(self, texts: Sequence[str], device: torch.device) -> Array:
        """Return per joined text pair its label logits, concatenated with its NLI hidden state.

        The shape is (pair_count, label_count + state_width).
        """
        return self._build_vectors(self._compute_relation_features(texts, device))

    def encode_corpus(self, texts: Sequence[str], device: torch.device) -> Array:
        """Encode like `encode`, with the disk cache and a progress bar."""
        settings = (self.max_tokens, self.is_bidirectional, device.type, get_precision(device))
        rows = compute_cached_rows(
            texts,
            f"pairs 2 {self.transformer.fingerprint} {settings}",
            lambda chunk: self._compute_relation_features(chunk, device),
            title="Judging",
            chunk_size=256,
        )
        return self._build_vectors(rows)

    def get_label_weights(self, width: int) -> Array:
        """Return the (width, label_count) matrix that extracts label logits from an embedding."""
        return np.eye(width, len(self.relations), dtype=np.float32) / _LOG_PROBABILITY_SCALE

    def _compute_relation_features(self, texts: Sequence[str], device: torch.device) -> Array:
        """Return each pair's 4 NLI relation probabilities and its normalized hidden state.

        The shape is (pair_count, 4 + state_width).
        """
        pairs = list(map(split_pair, texts))
        # A question implies nothing, so its answer is the premise.
        is_question = [first.endswith("?") and not second.endswith("?") for first, second in pairs]
        pairs = [
            pair[::-1] if swap else pair for pair, swap in zip(pairs, is_question, strict=True)
        ]
        predict = partial(
            self.transformer.predict_relations, max_tokens=self.max_tokens, device=device
        )
        probabilities, states = predict(pairs)
        if self.is_bidirectional:
            reverse_probabilities, reverse_states = predict([pair[::-1] for pair in pairs])
            reverse_entailment = reverse_probabilities[:, :1]
            states = np.hstack([states, reverse_states])
        else:
            probabilities[is_question, 0] *= np.exp(_LOOSE_ENTAILMENT_OFFSET)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            reverse_entailment = np.zeros((len(pairs), 1), np.float32)
        same = probabilities[:, :1] * reverse_entailment
        implies = probabilities[:, :1] * (1 - reverse_entailment)
        return np.hstack([same, implies, probabilities[:, 1:], normalize_l2(states)])

    def _build_vectors(self, rows: Array) -> Array:
        """Replace the 4 NLI relation probabilities in each of `rows` by scaled label logits."""
        probabilities, states = np.split(rows, [len(RELATIONS)], axis=1)
        logits = np.log(probabilities @ self.relations.T + 1e-7)
        # If a label denotes one-way entailment, SAME keeps its strict meaning.
        has_one_way_label = (self.relations[:, IMPLIES] > self.relations[:, NEUTRAL]).any()
        if self.is_bidirectional and not has_one_way_label:
            logits += 2 * _LOOSE_ENTAILMENT_OFFSET * self.relations[:, SAME]
        return np.hstack([_LOG_PROBABILITY_SCALE * logits, states])

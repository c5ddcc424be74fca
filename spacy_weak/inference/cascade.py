"""The default model's forward pass, in NumPy."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..text.ngrams import HashedTfidfVocabulary, count_ngram_rows
from ..utils.arrays import Array, compute_margins

# The exit depth of a text that the n-gram head classified without the encoder.
NGRAM_DEPTH = -1


def compute_confidence_margin(logits: Array, exclusive: bool) -> Array:
    """Return each text's distance from a decision boundary, of shape (text_count,).

    It is the gap between the top two logits if `exclusive`, else the smallest absolute logit.

    logits (Array): Shape (text_count, label_count).
    """
    return compute_margins(logits) if exclusive else np.abs(logits).min(axis=1)


@dataclass(frozen=True)
class LinearHead:
    """A linear layer on embeddings and n-gram features.

    dense (Array): Embedding weights, of shape (embedding_size, label_count).
    sparse (Array): N-gram weights, of shape (bucket_count, label_count).
    bias (Array): Shape (label_count,).
    """

    dense: Array
    sparse: Array
    bias: Array

    def __call__(self, vectors: Array, ngrams: Any) -> Array:
        """Return (text_count, label_count) logits from embeddings and n-gram features."""
        return vectors @ self.dense + ngrams @ self.sparse + self.bias


@dataclass(frozen=True)
class NgramHead:
    """A linear model on n-grams, with a confidence threshold below which it abstains.

    weights (Array): Shape (bucket_count, label_count).
    bias (Array): Shape (label_count,).
    min_margin (float): The lowest logit margin at which its prediction is accepted.
    min_ngram_count (int): The fewest in-vocabulary n-grams that a text must have, because a
        single word can produce a large margin.
    """

    buckets: HashedTfidfVocabulary
    weights: Array
    bias: Array
    exclusive: bool
    min_margin: float = math.inf
    min_ngram_count: int = 0

    def predict(self, ngram_counts: Any) -> tuple[Any, Array, Array]:
        """Classify texts from their sparse n-gram counts.

        Return the (text_count, bucket_count) TF-IDF features, the (text_count, label_count) logits,
        and a (text_count,) mask of the texts that reach both `min_margin` and `min_ngram_count`.
        """
        ngrams = self.buckets.transform(ngram_counts)
        logits = ngrams @ self.weights + self.bias
        has_margin = compute_confidence_margin(logits, self.exclusive) >= self.min_margin
        return ngrams, logits, has_margin & (np.diff(ngrams.indptr) >= self.min_ngram_count)


@dataclass(frozen=True)
class EarlyExitHeads:
    """One linear layer per early exit, on that layer's vector and the n-gram head's logits.

    weights (Array): Shape (exit_count, hidden_size + label_count, label_count).
    biases (Array): Shape (exit_count, label_count).
    min_margins (Array): The lowest accepted logit margin, of shape (exit_count,).
    """

    weights: Array
    biases: Array
    min_margins: Array

    def compute_logits(self, depth: int, vectors: Array, ngram_logits: Array) -> Array:
        """Return the (text_count, label_count) logits of the classifier at early exit `depth`."""
        # The cache stores these vectors in float16, and cached texts must get the same logits.
        inputs = np.hstack([vectors.astype(np.float16), ngram_logits], dtype=np.float32)
        return inputs @ self.weights[depth] + self.biases[depth]

    def to_dict(self) -> dict[str, Array]:
        """Serialize each early exit's weights, biases and minimum logit margin."""
        return {"weights": self.weights, "biases": self.biases, "least_margins": self.min_margins}

    @classmethod
    def from_dict(cls, data: dict[str, Array]) -> EarlyExitHeads:
        """Restore the early exit classifiers from the result of `to_dict`."""
        return cls(data["weights"], data["biases"], data["least_margins"])


class EncodingBatch(Protocol):
    """Texts that pass through an encoder together.

    rows (Array): The indices of the texts that are still in the batch.
    """

    rows: Array

    def advance(self, depth: int) -> Array:
        """Run the encoder up to early exit `depth`, and return an embedding per remaining text."""

    def keep(self, mask: Array) -> None:
        """Remove from the batch the texts where `mask`, of shape (len(rows),), is false."""


class EarlyExitEncoder(Protocol):
    """A source of text vectors at depths 0 to `exit_count`. The last depth is the embedding."""

    @property
    def exit_count(self) -> int:
        """The number of early exits, not counting the last layer."""

    def iter_batches(self, texts: list[str], rows: Array) -> Iterator[EncodingBatch]:
        """Split the texts at the indices `rows` into batches."""


@dataclass(frozen=True)
class _PrecomputedEncoder:
    vectors_by_depth: list[Array]

    @property
    def exit_count(self) -> int:
        """The number of early exits with precomputed embeddings, not counting the last layer."""
        return len(self.vectors_by_depth) - 1

    def iter_batches(self, texts: list[str], rows: Array) -> Iterator[EncodingBatch]:
        """Yield a single batch with the precomputed embeddings of the texts at indices `rows`."""
        yield _PrecomputedBatch(self.vectors_by_depth, rows)


@dataclass
class _PrecomputedBatch:
    vectors_by_depth: list[Array]
    rows: Array

    def advance(self, depth: int) -> Array:
        """Return the remaining texts' precomputed embeddings at early exit `depth`."""
        return self.vectors_by_depth[depth][self.rows]

    def keep(self, mask: Array) -> None:
        """Remove from the batch the texts where `mask` is false."""
        self.rows = self.rows[mask]


@dataclass(frozen=True)
class CascadePredictor:
    """Classifies each text at the first confident stage: n-grams, an early exit or the last head.

    final_vocabulary (HashedTfidfVocabulary): The n-grams of `final_head`.
    """

    ngram_head: NgramHead | None
    exits: EarlyExitHeads | None
    final_head: LinearHead
    final_vocabulary: HashedTfidfVocabulary

    def predict(self, texts: list[str], encoder: EarlyExitEncoder) -> tuple[Array, Array]:
        """Classify each text at the first confident stage: n-grams, an early exit or the last head.

        Return the (text_count, label_count) logits and the (text_count,) depth of that stage:
        `NGRAM_DEPTH`, the early exit's index, or `encoder.exit_count` for the last head.
        """
        return predict_cascades([self], texts, encoder)[0]

    def predict_from_vectors(
        self, texts: list[str], vectors_by_depth: list[Array]
    ) -> tuple[Array, Array]:
        """Return logits and exit depths like `predict`, from precomputed embeddings per depth."""
        return self.predict(texts, _PrecomputedEncoder(vectors_by_depth))

    def force_exit_depth(self, depth: int) -> CascadePredictor:
        """Return a copy that classifies every text at the encoder's exit number `depth`.

        Without early exits, the copy uses the final head for every text.
        """
        if not self.ngram_head or not self.exits:
            return replace(self, ngram_head=None)
        min_margins = np.where(np.arange(len(self.exits.biases)) == depth, -np.inf, np.inf)
        return replace(
            self,
            ngram_head=replace(self.ngram_head, min_margin=math.inf),
            exits=replace(self.exits, min_margins=min_margins),
        )


@dataclass(frozen=True)
class EncodedCascade:
    """A cascade and its encoder.

    encoder_id (Hashable): Equal for encoders that compute the same vectors.
    """

    stages: CascadePredictor
    encoder: EarlyExitEncoder
    encoder_id: Hashable


def predict_cascades(
    cascades: Sequence[CascadePredictor], texts: list[str], encoder: EarlyExitEncoder
) -> list[tuple[Array, Array]]:
    """Return each cascade's `predict` result, from one pass of `encoder`.

    A text leaves the encoder at the first depth by which every cascade has classified it.
    """
    has_ngram_head = any(cascade.ngram_head for cascade in cascades)
    ngram_counts = count_ngram_rows(texts) if has_ngram_head else None
    states = [_CascadeState(cascade, texts, ngram_counts) for cascade in cascades]
    pending_rows = np.flatnonzero(np.logical_or.reduce([state.is_pending for state in states]))
    for batch in encoder.iter_batches(texts, pending_rows) if len(pending_rows) else ():
        for depth in range(encoder.exit_count + 1):
            rows = batch.rows
            vectors = batch.advance(depth)
            for state in states:
                state.classify(rows, vectors, depth, is_last=depth == encoder.exit_count)
            is_pending = np.logical_or.reduce([state.is_pending[rows] for state in states])
            if not is_pending.any():
                break
            batch.keep(is_pending)
    return [(state.logits, state.exit_depths) for state in states]


class _CascadeState:
    """One cascade's results for a list of texts, starting with those of its n-gram head."""

    def __init__(self, cascade: CascadePredictor, texts: list[str], ngram_counts: Any) -> None:
        self._cascade = cascade
        self._texts = texts
        self.logits = np.zeros((len(texts), len(cascade.final_head.bias)), np.float32)
        self.exit_depths = np.full(len(texts), NGRAM_DEPTH)
        if cascade.ngram_head:
            _, self.logits[:], is_confident = cascade.ngram_head.predict(ngram_counts)
            self.is_pending = ~is_confident
        else:
            self.is_pending = np.ones(len(texts), bool)

    def classify(self, rows: Array, vectors: Array, depth: int, *, is_last: bool) -> None:
        """Apply the head at `depth` to the pending texts among `rows`, given their `vectors`."""
        cascade, mask = self._cascade, self.is_pending[rows]
        rows, vectors = rows[mask], vectors[mask]
        if not len(rows):
            return
        self.exit_depths[rows] = depth
        if is_last:
            counts = count_ngram_rows([self._texts[row] for row in rows])
            ngrams = cascade.final_vocabulary.transform(counts)
            self.logits[rows] = cascade.final_head(vectors, ngrams)
            self.is_pending[rows] = False
        elif cascade.ngram_head and cascade.exits:
            logits = cascade.exits.compute_logits(depth, vectors, self.logits[rows])
            margins = compute_confidence_margin(logits, cascade.ngram_head.exclusive)
            is_confident = margins >= cascade.exits.min_margins[depth]
            self.logits[rows[is_confident]] = logits[is_confident]
            self.is_pending[rows] = ~is_confident

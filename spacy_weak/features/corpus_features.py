"""The features of a list of texts, computed once and shared by the method and the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
import torch
from scipy.sparse import csr_matrix

from ..encoders.label_similarity import ZeroShotScorer
from ..encoders.protocols import LabelScoringEncoder, TextEncoder
from ..encoders.transformer import Transformer
from ..labels import LabelSet
from ..text.ngrams import HashedTfidfVocabulary
from ..utils.arrays import Array, normalize_l2
from .ngram_counts import count_ngrams
from .privacy_filter import find_shareable_ngrams

_MAX_VOCABULARY_SIZE = 100_000
# Limits the vocabulary size times the label count.
_MAX_NGRAM_WEIGHTS = 5_000_000
# Masks that are filled in one pass have correlated states, so each gets a lower weight.
_MASK_WEIGHT = 0.5

# Unit vectors of shape (text_count, width), and their weight among all dense features.
Block = tuple[Array, float]


@runtime_checkable
class TransformerEncoder(TextEncoder, Protocol):
    """An encoder that wraps a transformer, such as `SentenceEncoder` or `PairEncoder`."""

    @property
    def transformer(self) -> Transformer:
        """The pretrained network and tokenizer that this encoder runs."""


@runtime_checkable
class EarlyExitEncoder(TextEncoder, Protocol):
    """An encoder that also returns the vectors of intermediate layers."""

    def encode_all_depths(self, texts: Sequence[str], device: torch.device) -> list[Array]:
        """Return the vectors at each early exit, followed by the result of `encode_corpus`."""


def build_dense_blocks(encodings: Sequence[Array]) -> list[Block]:
    """Convert encoder outputs to (feature matrix, weight) pairs, whose weights sum to 1.

    A sentence encoder gives one matrix. A cloze prompt gives one per mask, at half the weight.

    encodings (Sequence[Array]): Shape (text_count, width) or (text_count, mask_count, width).
    """
    blocks = []
    for encoding in encodings:
        if encoding.ndim == 2:
            blocks.append((encoding, 1.0))
        else:
            blocks += [(normalize_l2(states), _MASK_WEIGHT) for states in encoding.swapaxes(0, 1)]
    total_weight = sum(weight for _, weight in blocks)
    return [(vectors, weight / total_weight) for vectors, weight in blocks]


def concatenate_blocks(blocks: list[Block]) -> Array:
    """Concatenate the matrices of (feature matrix, weight) pairs, ignoring the weights.

    The result has shape (text_count, total_width).
    """
    return np.hstack([vectors for vectors, _ in blocks])


@dataclass
class _TextFeatures:
    """The cached features that do not depend on the labels. See `CorpusFeatures` for each."""

    texts: list[str]
    encoders: Sequence[TextEncoder]
    device: torch.device

    @cached_property
    def embeddings_by_depth(self) -> list[Array]:
        """The first encoder's vectors at each early exit, if any, and then its embeddings."""
        if isinstance(encoder := self.encoders[0], EarlyExitEncoder):
            return encoder.encode_all_depths(self.texts, self.device)
        return [encoder.encode_corpus(self.texts, self.device)]

    @cached_property
    def encodings(self) -> list[Array]:
        """Each encoder's final output for `texts`."""
        others = (encoder.encode_corpus(self.texts, self.device) for encoder in self.encoders[1:])
        return [self.embeddings_by_depth[-1], *others]

    @cached_property
    def blocks(self) -> list[Block]:
        """The (embedding matrix, weight) pairs: one per sentence encoder or prompt mask."""
        return build_dense_blocks(self.encodings)

    @cached_property
    def ngram_counts(self) -> csr_matrix:
        """The counts of the hashed n-grams, of shape (text_count, 2**HASH_BITS)."""
        return count_ngrams(self.texts)


@dataclass
class CorpusFeatures:
    """The embeddings, n-grams and zero-shot scores of `texts`, each computed on first use.

    The results are cached, so derive a new instance instead of assigning to a field.

    encoders (Sequence[TextEncoder]): The main encoder, followed by any others.
    unsampled_texts (Sequence[str]): The texts of a large corpus that are outside the sample, and
        are not encoded.
    parent (CorpusFeatures | None): The features that `select_rows` took these from.
    with_boilerplate (Callable): Maps a text to its cleaned form with the boilerplate retained.
    """

    texts: list[str]
    labels: LabelSet
    encoders: Sequence[TextEncoder]
    device: torch.device
    lang: str = "en"
    unsampled_texts: Sequence[str] = ()
    parent: CorpusFeatures | None = None
    with_boilerplate: Callable[[str], str] = str
    _text_features: _TextFeatures = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._text_features = _TextFeatures(self.texts, self.encoders, self.device)

    @property
    def encoder(self) -> TransformerEncoder:
        """The main encoder, for callers that need its transformer."""
        if not isinstance(encoder := self.encoders[0], TransformerEncoder):
            raise TypeError(
                f"Expected `encoders[0]` to have a `transformer`, but got "
                f"{type(encoder).__name__}. Put a `SentenceEncoder` or a `PairEncoder` first."
            )
        return encoder

    def replace_texts(self, texts: list[str]) -> CorpusFeatures:
        """Return the features of `texts`, reusing this instance or its parent if it has them."""
        if self.parent and texts == self.parent.texts:
            return self.parent
        return self if texts == self.texts else replace(self, texts=texts, parent=None)

    def select_rows(self, rows: Array) -> CorpusFeatures:
        """Return the features of the texts at `rows`, reusing the main encoder's embeddings."""
        subset = replace(self, texts=[self.texts[row] for row in rows], parent=self)
        embeddings = [vectors[rows] for vectors in self.embeddings_by_depth]
        subset._text_features.embeddings_by_depth = embeddings
        subset.zero_shot_scorer = self.zero_shot_scorer
        return subset

    def replace_labels(self, labels: LabelSet) -> CorpusFeatures:
        """Return the features of the same texts for `labels`, sharing the embeddings and counts."""
        features = replace(self, labels=labels, parent=None)
        features._text_features = self._text_features
        return features

    def select_encoder(self, encoder: TextEncoder) -> CorpusFeatures:
        """Return the features from `encoder` alone, which need not be one of `encoders`."""
        features = replace(self, encoders=[encoder], parent=None)
        for index, candidate in enumerate(self.encoders):
            if candidate is encoder:
                features._text_features.embeddings_by_depth = [self.encodings[index]]
                break
        return features

    @property
    def sentences(self) -> Array:
        """The main encoder's unit embeddings, of shape (text_count, width)."""
        return self.embeddings_by_depth[-1]

    @property
    def embeddings_by_depth(self) -> list[Array]:
        """The main encoder's text embeddings at each early exit, and then at its last layer."""
        return self._text_features.embeddings_by_depth

    @property
    def encodings(self) -> list[Array]:
        """One array per encoder: the texts' embeddings, or their hidden states at prompt masks."""
        return self._text_features.encodings

    @property
    def blocks(self) -> list[Block]:
        """The (embedding matrix, weight) pairs: one per sentence encoder or prompt mask."""
        return self._text_features.blocks

    @property
    def ngram_counts(self) -> csr_matrix:
        """The counts of the hashed n-grams, of shape (text_count, 2**HASH_BITS)."""
        return self._text_features.ngram_counts

    @cached_property
    def zero_shot_scorer(self) -> ZeroShotScorer:
        """The scorer that maps text embeddings to logits using only the label definitions."""
        if isinstance(encoder := self.encoders[0], LabelScoringEncoder):
            return ZeroShotScorer.from_label_scoring_encoder(encoder, self.sentences.shape[1])
        return ZeroShotScorer.build(self.labels, encoder, self.device, self.lang, cached=True)

    @cached_property
    def zero_shot_logits(self) -> Array:
        """The (text_count, class_count) softmax logits from the label definitions alone.

        There is a column per label, and a last "no label" column if `labels.other` is set or the
        labels are not exclusive.
        """
        return self.zero_shot_scorer.select_classes(self.labels)(self.sentences)

    @cached_property
    def ngrams(self) -> csr_matrix:
        """The L2-normalized TF-IDF matrix of the texts' n-grams, for use during training only.

        It includes rare, private n-grams, so a saved model must use `vocabulary` instead.
        """
        counts = self.ngram_counts
        return HashedTfidfVocabulary.from_counts(counts, self._max_vocabulary_size).transform(
            counts
        )

    @cached_property
    def shareable_ngrams(self) -> Array:
        """The hashes of the n-grams that are common enough to save without leaking a text."""
        return find_shareable_ngrams(self.texts, self.encoder.transformer)

    @cached_property
    def vocabulary(self) -> HashedTfidfVocabulary:
        """The TF-IDF vocabulary of the most frequent n-grams that can be saved without a leak."""
        return HashedTfidfVocabulary.from_counts(
            self.ngram_counts, self._max_vocabulary_size, self.shareable_ngrams
        )

    @property
    def _max_vocabulary_size(self) -> int:
        """The n-gram limit: 100,000, or fewer to keep n-grams times labels within 5 million."""
        return min(_MAX_VOCABULARY_SIZE, _MAX_NGRAM_WEIGHTS // len(self.labels.names))

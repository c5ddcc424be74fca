"""Distilling a teacher into an n-gram head that abstains when its margin is low."""

import math

import numpy as np
from scipy.sparse import csr_matrix

from ...features.corpus_features import CorpusFeatures
from ...features.ngram_counts import count_ngrams
from ...inference.cascade import NgramHead, compute_confidence_margin
from ...labels.scores import compute_probabilities
from ...text.ngrams import HashedTfidfVocabulary
from ...utils.arrays import Array, encode_argmax
from .distillation import MAX_WEIGHTS, distil, select_vocabulary_texts

_MAX_BUCKETS = 100_000
_MIN_NGRAM_COUNT_QUANTILE = 0.02


def fit_ngram_head(
    corpus: CorpusFeatures, teacher_logits: Array, tolerance: float, seed: int
) -> tuple[NgramHead, Array]:
    """Fit an n-gram classifier to `teacher_logits`, self-training on `corpus.unsampled_texts`.

    With too few texts or no n-grams, the head has zero weights and always abstains.

    teacher_logits (Array): Shape (text_count, label_count).
    tolerance (float): The accuracy that may be lost through the head's accepted predictions.
    RETURNS (tuple): The head, and its out-of-fold logits (text_count, label_count).
    """
    exclusive = corpus.labels.exclusive
    label_count = teacher_logits.shape[1]
    targets = compute_probabilities(teacher_logits, exclusive).astype(np.float32)
    sample = corpus.replace_texts(select_vocabulary_texts(corpus.texts, corpus.unsampled_texts))
    max_buckets = min(_MAX_BUCKETS, MAX_WEIGHTS // label_count)
    vocabulary = HashedTfidfVocabulary.from_counts(
        sample.ngram_counts, max_buckets, sample.shareable_ngrams
    )

    def vectorize(texts: list[str]) -> csr_matrix:
        """Return the hashed TF-IDF n-gram features of `texts`, one row per text."""
        return vocabulary.transform(count_ngrams(texts))

    ngrams = vocabulary.transform(corpus.ngram_counts)
    student = distil(
        ngrams,
        targets,
        exclusive=exclusive,
        seed=seed,
        unsampled_texts=corpus.unsampled_texts,
        vectorize=vectorize,
    )
    if not student:
        weights = np.zeros((len(vocabulary.ids), label_count), np.float32)
        head = NgramHead(vocabulary, weights, np.zeros(label_count, np.float32), exclusive)
        return head, np.zeros_like(teacher_logits)
    min_margin = find_min_margin(student.held_out_logits, targets, exclusive, tolerance)
    is_accepted = compute_confidence_margin(student.held_out_logits, exclusive) >= min_margin
    scale = student.fit_inverse_temperature(targets, exclusive, is_accepted)
    head = NgramHead(
        vocabulary,
        scale * student.weights,
        scale * student.bias,
        exclusive=exclusive,
        min_margin=scale * min_margin,
        min_ngram_count=int(np.quantile(np.diff(ngrams.indptr), _MIN_NGRAM_COUNT_QUANTILE)),
    )
    return head, scale * student.held_out_logits


def find_min_margin(logits: Array, targets: Array, exclusive: bool, tolerance: float) -> float:
    """Find the lowest margin threshold whose expected accuracy loss is within `tolerance`.

    logits (Array): The student's out-of-fold logits, of shape (text_count, label_count).
    targets (Array): The teacher's probabilities, of the same shape.
    RETURNS (float): The threshold, or infinity if no prediction can be accepted.
    """
    losses = compute_expected_losses(logits, targets, exclusive)
    margins = compute_confidence_margin(logits, exclusive)
    order = np.argsort(-margins, kind="stable")
    # Count one error in advance, so that a small corpus cannot justify a low threshold.
    accepted_count = np.searchsorted(1 + losses[order].cumsum(), tolerance * len(margins))
    return float(margins[order[accepted_count - 1]]) if accepted_count else math.inf


def compute_expected_losses(logits: Array, targets: Array, exclusive: bool) -> Array:
    """Return the expected accuracy loss of following `logits`, of shape (text_count,).

    A disagreement costs the gap between the teacher's probabilities, so a near tie costs little.
    """
    if exclusive:
        return targets.max(axis=1) - (targets * encode_argmax(logits)).sum(axis=1)
    return (np.abs(2 * targets - 1) * ((logits > 0) != (targets > 0.5))).sum(axis=1)

"""Distilling a teacher into a table with a row of logits per subword token."""

from dataclasses import dataclass

import numpy as np
from model2vec_rs import Tokenizer
from scipy.sparse import csr_matrix, diags
from scipy.sparse.linalg import norm
from sklearn.preprocessing import normalize

from ...errors import InputError
from ...features.boilerplate_detection import MIN_PHRASE_COUNT
from ...features.corpus_features import CorpusFeatures
from ...features.privacy_filter import (
    MIN_DOCUMENT_FREQUENCY,
    find_shareable_pieces,
    list_public_words,
)
from ...inference.cascade import LinearHead
from ...labels.scores import compute_probabilities
from ...utils.arrays import Array
from .distillation import MAX_WEIGHTS, distil, select_vocabulary_texts

_MAX_LEXICON_WORDS = 30_000


@dataclass(frozen=True)
class TableWeights:
    """The arrays of a `WordPieceTable`, which documents their shapes."""

    token_ids: Array
    token_weights: Array
    rows: Array
    bias: Array


def compute_token_fractions(
    tokenizer: Tokenizer, texts: list[str], token_ids: Array, token_weights: Array
) -> csr_matrix:
    """Return each token's fraction of its text's weight: (text_count, len(token_ids))."""
    return normalize(_count_tokens(tokenizer, texts)[:, token_ids] @ diags(token_weights), "l1")


def fit_table(
    corpus: CorpusFeatures, teacher_logits: Array, teacher_head: LinearHead, seed: int
) -> TableWeights:
    """Choose a token score table's tokens and weights, and fit its logits to `teacher_logits`.

    teacher_logits (Array): Shape (text_count, label_count).
    teacher_head (LinearHead): Scores the vocabulary's words, including those not in the corpus.
    """
    tokenizer = Tokenizer.from_str(corpus.encoder.transformer.tokenizer.to_str())
    exclusive = corpus.labels.exclusive
    max_rows = MAX_WEIGHTS // teacher_logits.shape[1]
    word_ids, word_logits = _score_lexicon(corpus, tokenizer, teacher_head, max_rows // 2)
    sample = select_vocabulary_texts(corpus.texts, corpus.unsampled_texts)
    shareable_ids, text_counts = find_shareable_pieces(*tokenizer.tokenize(sample))
    selected = np.argsort(-text_counts, kind="stable")[: max_rows - len(word_ids)]
    corpus_ids = shareable_ids[selected]
    token_ids = np.union1d(word_ids, corpus_ids)
    # For privacy, a rare token's weight and row must not depend on the corpus.
    frequencies = np.full(len(token_ids), MIN_DOCUMENT_FREQUENCY)
    frequencies[np.searchsorted(token_ids, corpus_ids)] = text_counts[selected]
    prior_weights = np.zeros((len(token_ids), teacher_logits.shape[1]), np.float32)
    prior_weights[np.searchsorted(token_ids, word_ids)] = word_logits

    texts = list(map(corpus.with_boilerplate, corpus.texts))
    idf = 1 + np.log((1 + len(sample)) / (1 + frequencies)).clip(0)
    discounts = _compute_boilerplate_discounts(tokenizer, corpus.texts, texts)
    token_weights = (idf * discounts[token_ids]).astype(np.float32)
    fractions = compute_token_fractions(tokenizer, texts, token_ids, token_weights)
    # The ridge penalty is tuned for rows of about unit length.
    feature_scale = np.float32(1 / (np.median(norm(fractions, axis=1)) or 1))

    def vectorize(batch: list[str]) -> csr_matrix:
        """Return each token's fraction of its text's weight, multiplied by `feature_scale`."""
        return feature_scale * compute_token_fractions(tokenizer, batch, token_ids, token_weights)

    targets = compute_probabilities(teacher_logits, exclusive).astype(np.float32)
    student = distil(
        feature_scale * fractions,
        targets,
        exclusive=exclusive,
        seed=seed,
        unsampled_texts=corpus.unsampled_texts,
        vectorize=vectorize,
        prior_weights=prior_weights,
        is_trainable=np.isin(token_ids, corpus_ids),
    )
    if not student or not student.weights.any():
        raise InputError(
            "Expected texts with common words for the fast model to learn from, but got "
            f"{len(corpus.texts):,} without. Give more texts, or use the default model."
        )
    scale = student.fit_inverse_temperature(targets, exclusive, student.calibration_mask)
    rows = (scale * feature_scale * student.weights).astype(np.float32)
    return TableWeights(token_ids, token_weights, rows, scale * student.bias)


def _count_tokens(tokenizer: Tokenizer, texts: list[str]) -> csr_matrix:
    """Return token counts, of shape (text_count, vocab_size)."""
    token_ids, offsets = tokenizer.tokenize(texts)
    ones = np.ones(len(token_ids), np.float32)
    counts = csr_matrix((ones, token_ids, offsets), (len(texts), tokenizer.vocab_size), copy=True)
    counts.sum_duplicates()
    return counts


def _compute_boilerplate_discounts(
    tokenizer: Tokenizer, cleaned_texts: list[str], full_texts: list[str]
) -> Array:
    """Return the fraction of each token's occurrences outside boilerplate: (vocab_size,).

    A token that is in the boilerplate of fewer than `MIN_PHRASE_COUNT` texts gets 1.

    The table discounts boilerplate, because removing it takes far longer than prediction.
    """
    cleaned_counts = _count_tokens(tokenizer, cleaned_texts)
    full_counts = _count_tokens(tokenizer, full_texts)
    is_in_boilerplate = (full_counts > cleaned_counts).getnnz(axis=0) >= MIN_PHRASE_COUNT
    fractions = cleaned_counts.sum(axis=0) / np.maximum(full_counts.sum(axis=0), 1)
    return np.where(is_in_boilerplate, np.asarray(fractions).ravel(), 1)


def _score_lexicon(
    corpus: CorpusFeatures, tokenizer: Tokenizer, head: LinearHead, max_words: int
) -> tuple[Array, Array]:
    """Score up to `max_words` single-token words of the encoder's vocabulary with `head`.

    Return their token IDs and their centred logits, of shape (word_count, label_count).
    """
    words = list_public_words(corpus.encoder.transformer, min(_MAX_LEXICON_WORDS, max_words))
    token_ids, offsets = tokenizer.tokenize(words)
    if not len(word_indices := np.flatnonzero(np.diff(offsets) == 1)):
        return token_ids[:0], head.dense[:0]
    vectors = corpus.replace_texts(words).sentences[word_indices]
    return token_ids[offsets[word_indices]], (vectors - vectors.mean(axis=0)) @ head.dense

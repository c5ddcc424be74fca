"""Selection of the n-grams and metadata values that are common enough to save with a model.

A hash does not protect a value that can be guessed, so a model saves only what many unrelated
texts contain. Copies and replies count as related, because they repeat a passage of their source.
The `privacy` benchmark measures what these thresholds hide and what they cost.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.sparse import csr_matrix

from ..encoders.transformer import Transformer
from ..text.ngrams import HASH_BITS, HASH_MASK, TokenBuffer, tokenize_trigrams, tokenize_words
from ..utils.arrays import Array

MIN_DOCUMENT_FREQUENCY = 4
# Texts are related if they share an n-gram of this length.
_PASSAGE_TOKENS = 4
# A value is not shareable if this many of its texts prove to be from too few conversations.
_MAX_COMPARED_TEXTS = 200


def find_shareable_ngrams(texts: Sequence[str], transformer: Transformer) -> Array:
    """Return the hashes of the n-grams that are common enough to save without leaking a text.

    Occurrences in quoted passages do not count. A word must occur in four texts per subword token,
    so a number or a rare name is excluded even if several replies use it without quoting. A bigram
    also needs both of its words to be shareable.
    """
    words = tokenize_words(texts)
    _, word_hashes = words.hash_ngrams(1)
    is_quoted = _find_quoted_tokens(words)
    hashes, counts = _find_frequent_hashes(word_hashes, words.text_indices, is_quoted)
    unique_hashes, first_indices = np.unique(word_hashes, return_index=True)
    strings = list(map(words.get_token_text, first_indices[np.searchsorted(unique_hashes, hashes)]))
    unigrams = hashes[counts >= MIN_DOCUMENT_FREQUENCY * _count_subwords(strings, transformer)]

    positions, bigram_hashes = words.hash_ngrams(2)
    is_shareable = np.isin(word_hashes, unigrams)
    keep_mask = is_shareable[positions] & is_shareable[positions + 1]
    positions = positions[keep_mask]
    bigrams, _ = _find_frequent_hashes(
        bigram_hashes[keep_mask],
        words.text_indices[positions],
        is_quoted[positions] & is_quoted[positions + 1],
    )
    return np.concatenate([unigrams, bigrams, _find_shareable_trigrams(texts)])


def _find_shareable_trigrams(texts: Sequence[str]) -> Array:
    """Return the hashes of the character trigrams that at least four texts contain unquoted."""
    if (trigrams := tokenize_trigrams(texts)) is None:
        return np.zeros(0, np.int64)
    _, hashes = trigrams.hash_ngrams(1)
    return _find_frequent_hashes(hashes, trigrams.text_indices, _find_quoted_tokens(trigrams))[0]


def find_shareable_pieces(ids: Array, starts: Array) -> tuple[Array, Array]:
    """Return the subword IDs that at least four texts contain unquoted, and their text counts.

    A subword is quoted if it is in a 4-gram that an earlier text also has.

    ids (Array): Shape (token_count,), the subword IDs of all texts.
    starts (Array): Shape (text_count + 1,), each text's first index in `ids`, then `token_count`.
    """
    text_indices = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    # Each ID is a token of four bytes.
    offsets = 4 * np.arange(len(ids))
    tokens = TokenBuffer(ids.astype("<i4").tobytes(), offsets, offsets + 4, text_indices)
    return _find_frequent_hashes(ids.astype(np.int64), text_indices, _find_quoted_tokens(tokens))


def list_public_words(transformer: Transformer, max_count: int) -> list[str]:
    """List the first whole words of the encoder's vocabulary, which reveal nothing of a corpus."""
    tokenizer = transformer.tokenizer
    entries = tokenizer.decode_batch([[entry] for entry in range(tokenizer.get_vocab_size())])
    words = [word for word in map(str.strip, entries) if word.isalpha() and word == word.lower()]
    words = list(dict.fromkeys(words))
    return list(compress(words, is_public(words, transformer)))[:max_count]


def is_public(words: list[str], transformer: Transformer) -> Array:
    """Return a mask of shape (word_count,) of the words that are a single subword token."""
    return _count_subwords(words, transformer) == 1


def find_shareable_values(value_matrix: csr_matrix, texts: Sequence[str]) -> Array:
    """Return the columns of the metadata values that at least four unrelated texts have.

    Two texts are related if the longer one contains at least half of the other's word 4-grams.

    value_matrix (csr_matrix): Shape (text_count, value_count), with a 1 for each value of a text.
    """
    words = tokenize_words(texts)
    positions, hashes = words.hash_ngrams(_PASSAGE_TOKENS)
    text_starts = np.searchsorted(words.text_indices[positions], np.arange(1, len(texts)))
    passages_by_row = np.split(hashes, text_starts)
    by_value = value_matrix.T.tocsr()

    def is_shareable(column: int) -> bool:
        """Return whether `MIN_DOCUMENT_FREQUENCY` unrelated texts have the value in `column`."""
        rows = by_value.indices[by_value.indptr[column] : by_value.indptr[column + 1]]
        originals: list[set[int]] = []
        # A text is shorter than the replies that quote it.
        for row in sorted(rows, key=lambda row: len(passages_by_row[row]))[:_MAX_COMPARED_TEXTS]:
            passages = set(passages_by_row[row].tolist())
            if all(2 * len(passages & original) < max(1, len(original)) for original in originals):
                originals.append(passages)
            if len(originals) == MIN_DOCUMENT_FREQUENCY:
                return True
        return False

    frequent_columns = np.flatnonzero(np.diff(by_value.indptr) >= MIN_DOCUMENT_FREQUENCY)
    return np.array([column for column in frequent_columns.tolist() if is_shareable(column)], int)


def _find_quoted_tokens(tokens: TokenBuffer) -> Array:
    """Return a (token_count,) mask of the tokens in a 4-gram that an earlier text also has."""
    positions, hashes = tokens.hash_ngrams(_PASSAGE_TOKENS)
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    text_indices = tokens.text_indices[positions]
    repeated_positions = positions[text_indices[first_indices][inverse] < text_indices]
    is_quoted = np.zeros(len(tokens.text_indices), bool)
    is_quoted[repeated_positions[:, None] + np.arange(_PASSAGE_TOKENS)] = True
    return is_quoted


def _find_frequent_hashes(
    hashes: Array, text_indices: Array, is_quoted: Array
) -> tuple[Array, Array]:
    """Return the hashes that occur in at least four texts, and the number of texts for each.

    A text does not count for a hash if `is_quoted` marks any of that hash's occurrences in it.

    hashes, text_indices, is_quoted (Array): Shape (occurrence_count,).
    """
    keys = np.sort((text_indices << HASH_BITS | hashes) << 1 | is_quoted)
    # Among a text's occurrences of one hash, a quoted one sorts last.
    last_keys = keys[np.diff(keys >> 1, append=-1) != 0]
    unquoted_hashes = last_keys[last_keys & 1 == 0] >> 1 & HASH_MASK
    unique_hashes, counts = np.unique(unquoted_hashes, return_counts=True)
    is_frequent = counts >= MIN_DOCUMENT_FREQUENCY
    return unique_hashes[is_frequent], counts[is_frequent]


def _count_subwords(words: list[str], transformer: Transformer) -> Array:
    """Count each word's subword tokens. A word with an unknown token counts one per character."""
    unknown_token = getattr(transformer.tokenizer.model, "unk_token", None) or "<unk>"
    unknown_id = transformer.tokenizer.token_to_id(unknown_token)
    return np.array(
        [
            len(word) if unknown_id in encoding.ids else len(set(encoding.offsets))
            for word, encoding in zip(words, transformer.tokenize(words), strict=True)
        ]
    )

"""Hashed n-grams, weighted by TF-IDF."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..utils.arrays import Array
from .murmurhash import hash_spans
from .sparse_matrix import CsrMatrix, SparseRows

HASH_BITS = 30
HASH_MASK = 2**HASH_BITS - 1
# Kana and Chinese characters are written without spaces, so each is a token.
UNSPACED_SCRIPTS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[^\\W{UNSPACED_SCRIPTS}]{{2,}}|[{UNSPACED_SCRIPTS}]")
# Character trigrams serve scripts whose words have no spaces (Thai, Lao, Tibetan, Burmese, Khmer),
# break at vowel marks (Indic scripts) or include their particles (Korean).
_TRIGRAM = re.compile("(?=([\u0900-\u109f\u1780-\u17ff\uac00-\ud7af]{3}))")
_SPACE = ord(" ")
_NON_WORD_TO_SPACE = bytes(
    byte if re.match(rb"\w", bytes([byte])) else _SPACE for byte in range(256)
)
# The arrays for a chunk of this size fit in the CPU cache.
_CHUNK_CHARACTERS = 50_000


def count_ngram_rows(texts: Sequence[str]) -> SparseRows:
    """Count each text's words, word bigrams and, in some scripts, character trigrams.

    RETURNS (SparseRows): Shape (text_count, 2**HASH_BITS). An n-gram's hash is its column.
    """
    chunk_ids = np.cumsum([len(text) + 1 for text in texts]) // _CHUNK_CHARACTERS
    bounds = [0, *np.flatnonzero(np.diff(chunk_ids)) + 1, len(texts)]
    chunks = (_count_chunk(texts[start:end]) for start, end in pairwise(bounds))
    counts, columns, row_lengths = map(np.concatenate, zip(*chunks, strict=True))
    indptr = np.cumulative_sum(row_lengths, include_initial=True).astype(np.int32)
    return SparseRows((counts, columns, indptr), (len(texts), 2**HASH_BITS))


@dataclass(frozen=True)
class TokenBuffer:
    """The tokens of several texts in one buffer, each followed by a space.

    starts, ends (Array): Shape (token_count,), each token's byte offsets in `data`.
    text_indices (Array): Shape (token_count,), the index of each token's text.
    """

    data: bytes
    starts: Array
    ends: Array
    text_indices: Array

    def hash_ngrams(self, length: int) -> tuple[Array, Array]:
        """Hash each sequence of `length` tokens within one text.

        RETURNS (tuple): Each n-gram's first token index and its hash, of shape (ngram_count,).
        """
        count = max(0, len(self.text_indices) - length + 1)
        positions = np.flatnonzero(self.text_indices[:count] == self.text_indices[length - 1 :])
        starts, ends = self.starts[positions], self.ends[positions + length - 1]
        return positions, np.abs(hash_spans(self.data, starts, ends - starts)) & HASH_MASK

    def compute_ngram_keys(self, length: int) -> Array:
        """Return an integer per n-gram: its text's index in the high bits, its hash in the low."""
        positions, hashes = self.hash_ngrams(length)
        return self.text_indices[positions] << HASH_BITS | hashes

    def get_token_text(self, index: int) -> str:
        """Return the token at `index`, decoded from UTF-8."""
        return self.data[self.starts[index] : self.ends[index]].decode()


def tokenize_words(texts: Sequence[str]) -> TokenBuffer:
    """Split `texts` into lowercase words of two or more characters.

    Each kana or Chinese character is a word.
    """
    return _build_token_buffer(list(map(_encode_words, texts)))


def tokenize_trigrams(texts: Sequence[str]) -> TokenBuffer | None:
    """Split `texts` into character trigrams, or return None if there are none.

    Only Indic, Thai, Lao, Tibetan, Burmese, Khmer and Hangul characters form trigrams.
    """
    trigrams = list(map(_encode_trigrams, texts))
    return _build_token_buffer(trigrams) if any(trigrams) else None


def _count_chunk(texts: Sequence[str]) -> tuple[Array, Array, Array]:
    """Count the hashed n-grams of `texts`, as the arrays of a CSR matrix.

    Return the counts, their n-gram hashes, and the number of distinct hashes per text.
    """
    words = tokenize_words(texts)
    keys = [words.compute_ngram_keys(1), words.compute_ngram_keys(2)]
    if trigrams := tokenize_trigrams(texts):
        keys.append(trigrams.compute_ngram_keys(1))
    unique_keys, counts = np.unique(np.concatenate(keys), return_counts=True)
    indptr = np.searchsorted(unique_keys, np.arange(len(texts) + 1) << HASH_BITS)
    columns = (unique_keys & HASH_MASK).astype(np.int32)
    return counts.astype(np.float32), columns, np.diff(indptr)


def _encode_words(text: str) -> bytes:
    """Return the lowercase words of `text` in UTF-8, separated by spaces."""
    if text.isascii():
        return text.encode().lower().translate(_NON_WORD_TO_SPACE)
    return " ".join(_WORD.findall(text.lower())).encode()


def _encode_trigrams(text: str) -> bytes:
    """Return the character trigrams of `text` in UTF-8, space-separated and prefixed with "#".

    Only Indic, Thai, Lao, Tibetan, Burmese, Khmer and Hangul characters form trigrams. Text in
    other scripts gives `b""`.
    """
    if text.isascii():
        return b""
    return " ".join(f"#{trigram}" for trigram in _TRIGRAM.findall(text)).encode()


def _build_token_buffer(texts: list[bytes]) -> TokenBuffer:
    """Split `texts` at spaces into one `TokenBuffer`, dropping tokens of a single byte."""
    codes = np.frombuffer(b" ".join([b"", *texts, b""]), np.uint8)
    keep_mask = codes != _SPACE
    keep_mask[1:-1] &= keep_mask[:-2] | keep_mask[2:]
    starts, ends = (np.flatnonzero(keep_mask[1:] != keep_mask[:-1]) + 1).reshape(-1, 2).T
    indptr = np.searchsorted(starts, np.cumsum([1, *(len(text) + 1 for text in texts)]))
    # Keep one space after each token.
    keep_mask[ends] = True
    lengths = ends - starts
    buffer_ends = np.cumsum(lengths + 1) - 1
    text_indices = np.repeat(np.arange(len(texts)), np.diff(indptr))
    return TokenBuffer(codes[keep_mask].tobytes(), buffer_ends - lengths, buffer_ends, text_indices)


@dataclass(frozen=True)
class HashedTfidfVocabulary:
    """The n-gram hashes that are features, with their inverse document frequencies.

    ids (Array): Shape (vocabulary_size,), the hashes in ascending order.
    idf (Array): Shape (vocabulary_size,).
    """

    ids: Array
    idf: Array

    @classmethod
    def from_counts(
        cls, counts: CsrMatrix, max_size: int, allowed_ids: Array | None = None
    ) -> HashedTfidfVocabulary:
        """Build a vocabulary of the `max_size` n-grams that occur in most texts, at least two.

        counts (CsrMatrix): Shape (text_count, 2**HASH_BITS).
        allowed_ids (Array | None): If given, the only hashes to select from.
        """
        ids, frequencies = np.unique(counts.indices, return_counts=True)
        if allowed_ids is not None:
            frequencies[~np.isin(ids, allowed_ids)] = 0
        ranked = np.argsort(-frequencies, kind="stable")[:max_size]
        selected = np.sort(ranked[frequencies[ranked] > 1])
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + frequencies[selected]))
        return cls(ids[selected], idf.astype(np.float32))

    def to_dict(self) -> dict[str, Array]:
        """Serialize the vocabulary. The keys are part of the saved format."""
        return {"ids": self.ids, "idf": self.idf}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Array]) -> HashedTfidfVocabulary:
        """Restore the n-gram hashes and their IDF weights from the result of `to_dict`."""
        return cls(saved["ids"], saved["idf"])

    def select_counts[Matrix: CsrMatrix](self, counts: Matrix) -> Matrix:
        """Select the vocabulary's columns of n-gram `counts`: (text_count, vocabulary_size)."""
        columns = np.searchsorted(self.ids, counts.indices)
        is_known = columns < len(self.ids)
        is_known[is_known] = self.ids[columns[is_known]] == counts.indices[is_known]
        entries = np.flatnonzero(is_known)
        indptr = np.searchsorted(entries, counts.indptr)
        shape = (counts.shape[0], len(self.ids))
        return type(counts)((counts.data[entries], columns[entries], indptr), shape)

    def transform[Matrix: CsrMatrix](self, counts: Matrix) -> Matrix:
        """Convert `counts` to L2-normalized TF-IDF rows of shape (text_count, vocabulary_size)."""
        matrix = self.select_counts(counts)
        weights = (1 + np.log(matrix.data)) * self.idf[matrix.indices]
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        matrix.data[:] = weights / np.sqrt(np.bincount(rows, np.square(weights)))[rows]
        return matrix

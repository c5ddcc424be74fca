"""Word states: a contextual embedding for every word of every text."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from spacy.util import minibatch

from ..utils.arrays import Array, average_segments
from .runtime.cache import compute_cached
from .runtime.devices import get_precision
from .transformer import Transformer

_TEXTS_PER_CHUNK = 256
_WORDS_PER_BLOCK = 20_000
_MAX_WINDOW_TOKENS = 512


@dataclass(frozen=True)
class WordBlock:
    """The words of consecutive texts.

    texts (Array): The (word_count,) index of each word's text, relative to the block's first.
    words (Array): The (word_count,) index of each word in the vocabulary.
    vectors (Array): The (word_count, hidden_size) contextual embeddings.
    text_count (int): The number of texts, including any without words.
    """

    texts: Array
    words: Array
    vectors: Array
    text_count: int


class WordEncoder:
    """An encoder of each lower-cased word into the mean of its subwords' last hidden states."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.transformer = Transformer.load(name)
        self.device = device

    def split(self, texts: Sequence[str]) -> list[list[str]]:
        """Split each text into the lower-cased words for which `encode` returns vectors."""
        decode = self.transformer.tokenizer.decode
        return [
            [decode(word_ids.tolist()).strip() for word_ids in np.split(ids, word_starts)[1:]]
            for ids, word_starts in self._tokenize_words(texts)
        ]

    def encode(self, texts: Sequence[str]) -> list[Array]:
        """Return a (word_count, hidden_size) float16 array per text.

        A text that exceeds the model's token limit is encoded in windows that overlap by half.
        """
        transformer = self.transformer
        start_count, end_count = len(transformer.start_token_ids), len(transformer.end_token_ids)
        window_size = min(_MAX_WINDOW_TOKENS, transformer.max_tokens) - start_count - end_count
        stride = window_size // 2
        tokenized = self._tokenize_words(texts)
        spans = [
            (text_index, slice(start, start + window_size))
            for text_index, (ids, _) in enumerate(tokenized)
            for start in range(0, max(len(ids) - window_size + stride, min(len(ids), 1)), stride)
        ]
        windows = [tokenized[text_index][0][span].tolist() for text_index, span in spans]
        window_states = transformer.compute_hidden_states(windows, self.device)
        sums = [np.zeros((len(ids), transformer.hidden_size), np.float32) for ids, _ in tokenized]
        counts = [np.zeros((len(ids), 1), np.float32) for ids, _ in tokenized]
        for (text_index, span), states in zip(spans, window_states, strict=True):
            sums[text_index][span] += states[start_count : len(states) - end_count]
            counts[text_index][span] += 1
        return [
            average_segments(total / count, word_starts).astype(np.float16)
            for total, count, (_, word_starts) in zip(sums, counts, tokenized, strict=True)
        ]

    @contextmanager
    def open_corpus_states(self, texts: Sequence[str]) -> Iterator[WordStates]:
        """Yield the word embeddings of `texts`, stored in a temporary file. Use the disk cache."""
        settings = (self.device.type, get_precision(self.device))
        encodings = compute_cached(
            texts,
            f"words 1 {self.transformer.fingerprint} {settings}",
            lambda chunk: [states.tobytes() for states in self.encode(chunk)],
            title="Encoding words",
            chunk_size=_TEXTS_PER_CHUNK,
        )
        vocabulary: dict[str, int] = {}
        words = [
            np.array([vocabulary.setdefault(word, len(vocabulary)) for word in text], dtype=int)
            for chunk in minibatch(texts, _TEXTS_PER_CHUNK)
            for text in self.split(chunk)
        ]
        with tempfile.TemporaryFile() as file:
            file.writelines(encodings)
            yield WordStates(list(vocabulary), words, file, self.transformer.hidden_size)

    def _tokenize_words(self, texts: Sequence[str]) -> list[tuple[Array, Array]]:
        """Return per text its token ids, and the index of each word's first token."""
        return [
            (np.array(tokens.ids, dtype=int), np.flatnonzero(np.diff(tokens.word_ids, prepend=-1)))
            for tokens in self.transformer.tokenize([text.lower() for text in texts])
        ]


@dataclass(frozen=True)
class WordStates:
    """A corpus's contextual word embeddings, stored in a file.

    words (list[Array]): Per text, the index of each word in `vocabulary`.
    file (IO): The float16 embeddings of shape (word_count, width), in corpus order.
    """

    vocabulary: list[str]
    words: list[Array]
    file: IO[Any]
    width: int

    def iter_blocks(self) -> Iterator[WordBlock]:
        """Yield the corpus's word embeddings in chunks of whole texts, about 20,000 words each."""
        self.file.seek(0)
        lengths = np.array([len(words) for words in self.words])
        block_starts = np.flatnonzero(np.diff(lengths.cumsum() // _WORDS_PER_BLOCK)) + 1
        for text_indices in np.split(np.arange(len(lengths)), block_starts):
            words = np.concatenate([self.words[index] for index in text_indices])
            byte_count = len(words) * self.width * np.dtype(np.float16).itemsize
            states = np.frombuffer(self.file.read(byte_count), np.float16)
            vectors = states.reshape(-1, self.width).astype(np.float32)
            relative_indices = np.repeat(text_indices - text_indices[0], lengths[text_indices])
            yield WordBlock(relative_indices, words, vectors, len(text_indices))

    def open_memory_map(self) -> Array:
        """Return the embeddings as a read-only memory map of shape (word_count, width)."""
        self.file.flush()
        return np.asarray(np.memmap(self.file, np.float16, "r")).reshape(-1, self.width)

    def compute_static_vectors(self, min_count: int) -> tuple[Array, Array]:
        """Average the contextual embeddings of each word that occurs at least `min_count` times.

        RETURNS (tuple[Array, Array]): The (frequent_count,) vocabulary indices of those words,
            and their (frequent_count, width) mean embeddings.
        """
        counts = np.bincount(np.concatenate(self.words), minlength=len(self.vocabulary))
        frequent_words = np.flatnonzero(counts >= min_count)
        sums = np.zeros((len(frequent_words), self.width), np.float32)
        for block in self.iter_blocks():
            sums += build_group_sum_matrix(block.words, len(counts))[frequent_words] @ block.vectors
        return frequent_words, sums / counts[frequent_words, None].astype(np.float32)


def build_group_sum_matrix(
    groups: Array, group_count: int, weights: Array | None = None
) -> csr_matrix:
    """Build a (group_count, row_count) matrix whose product with an array sums its rows by group.

    groups (Array): The (row_count,) group index of each row.
    weights (Array | None): The (row_count,) weight of each row, by default 1.
    """
    values = np.ones(len(groups)) if weights is None else weights
    coordinates = (groups, np.arange(len(groups)))
    return csr_matrix((values, coordinates), shape=(group_count, len(groups)), dtype=np.float32)

"""One unit-length embedding per text of any length, from a network with a limited context."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..utils.arrays import Array, normalize_l2
from .onnx_encoder import Pool, Step
from .pooling import PoolingConfig
from .subword_tokenizer import SubwordTokenizer

# A batch's hidden states stay in memory between one segment of the network and the next.
_MAX_BATCH_TOKENS = 8192

# The token IDs of one text's windows, each with its special tokens.
Windows = list[list[int]]


def compute_window_spans(
    token_count: int, window_size: int, max_windows: int
) -> list[tuple[int, int]]:
    """Return the (start, end) token indices of equally long windows over a text.

    There are gaps between them only if `max_windows` windows cannot cover the text.
    """
    window_count = min(max_windows, max(1, math.ceil(token_count / window_size)))
    length = min(window_size, math.ceil(token_count / window_count))
    stride = (token_count - length) / max(1, window_count - 1)
    return [(start := round(index * stride), start + length) for index in range(window_count)]


def average_windows(vectors: Array, window_counts: Array) -> Array:
    """Average each text's window vectors into a unit vector, of shape (text_count, size).

    The first window counts double, because subjects, titles and leads are the most informative.

    vectors (Array): Shape (window_counts.sum(), size), grouped by text.
    window_counts (Array): Shape (text_count,).
    """
    first_indices = np.cumsum(window_counts) - window_counts
    return normalize_l2(np.add.reduceat(vectors, first_indices) + vectors[first_indices])


@dataclass(frozen=True)
class SlidingWindowEncoder:
    """Embeds a text as the weighted mean of its windows' embeddings.

    window (int): Tokens per window, including the prefix and the special tokens.
    exit_count (int): The number of early layers that also output a vector.
    start_encoding (Callable): Starts the network on token ID sequences.
    """

    tokenizer: SubwordTokenizer
    pooling_config: PoolingConfig
    window: int
    max_windows: int
    exit_count: int
    start_encoding: Callable[[Sequence[list[int]], Pool], Step]

    def embed(self, texts: Sequence[str]) -> Array:
        """Return unit-length embeddings, of shape (text_count, embedding_size)."""
        return self.encode_all_depths(self.split_into_windows(texts))[-1]

    def encode_all_depths(self, windows_by_text: list[Windows]) -> list[Array]:
        """Return the texts' (text_count, size) embeddings at each early exit and the last layer."""
        chunks_by_depth: list[list[Array]] = [[] for _ in range(self.exit_count + 1)]
        order: list[int] = []
        for indices in _group_by_length(windows_by_text):
            batch = WindowBatch(self, [windows_by_text[index] for index in indices], indices)
            order.extend(indices)
            for depth, chunks in enumerate(chunks_by_depth):
                chunks.append(batch.advance(depth))
        return [np.vstack(chunks)[np.argsort(order)] for chunks in chunks_by_depth]

    def iter_batches(self, texts: list[str], rows: Array) -> Iterator[WindowBatch]:
        """Tokenize the texts at the indices `rows`, and yield batches of similar lengths."""
        windows_by_text = self.split_into_windows([texts[row] for row in rows])
        for indices in _group_by_length(windows_by_text):
            yield WindowBatch(self, [windows_by_text[index] for index in indices], rows[indices])

    def split_into_windows(self, texts: Sequence[str]) -> list[Windows]:
        """Tokenize each text, and return its windows of token IDs, with special tokens."""
        return list(map(self.build_windows, self.tokenize(texts)))

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Return each text's token IDs, after those of the prefix, without special tokens."""
        return self._to_token_ids([self.pooling_config.prefix + text.strip() for text in texts])

    def get_window_spans(self, token_ids: list[int]) -> list[tuple[int, int]]:
        """Return the (start, end) indices of a text's windows in `token_ids`."""
        offset = self._prefix_length
        token_count = len(token_ids[offset:])
        spans = compute_window_spans(token_count, self.max_content_tokens, self.max_windows)
        return [(offset + start, offset + end) for start, end in spans]

    def build_windows(
        self, token_ids: list[int], spans: list[tuple[int, int]] | None = None
    ) -> Windows:
        """Cut `token_ids` at `spans`, and add the prefix and special tokens to each window."""
        leading_ids = self.tokenizer.start_token_ids + token_ids[: self._prefix_length]
        return [
            leading_ids + token_ids[start:end] + self.tokenizer.end_token_ids
            for start, end in spans or self.get_window_spans(token_ids)
        ]

    def pool(self, states: Array) -> Array:
        """Pool states of shape (window_count, token_count, hidden_size) over their tokens."""
        return self.pooling_config.pool(states, self._content_start)

    @cached_property
    def max_content_tokens(self) -> int:
        """The tokens per window that remain after the prefix and the special tokens."""
        return max(1, self.window - self._content_start - len(self.tokenizer.end_token_ids))

    @cached_property
    def _prefix_length(self) -> int:
        """The number of tokens in the prefix."""
        return len(self._to_token_ids([self.pooling_config.prefix.strip()])[0])

    @property
    def _content_start(self) -> int:
        """The index of the text's first token in a window, after start tokens and the prefix."""
        return len(self.tokenizer.start_token_ids) + self._prefix_length

    def _to_token_ids(self, texts: list[str]) -> list[list[int]]:
        """Return each text's token IDs without special tokens, lowercasing it if configured."""
        if self.pooling_config.lower_case:
            texts = list(map(str.lower, texts))
        return [encoding.ids for encoding in self.tokenizer.tokenize(texts)]


class WindowBatch:
    """An `EncodingBatch` that runs the network on its texts' windows, one segment at a time."""

    def __init__(
        self, encoder: SlidingWindowEncoder, windows_by_text: list[Windows], rows: Array
    ) -> None:
        sequences = [window for windows in windows_by_text for window in windows]
        self.rows = rows
        self._encoder = encoder
        self._window_counts = np.array(list(map(len, windows_by_text)))
        self._window_indices = np.arange(len(sequences))
        self._run_next_segment = encoder.start_encoding(sequences, encoder.pool)

    def advance(self, depth: int) -> Array:
        """Run the network up to early exit `depth`, and return a unit embedding per text."""
        vectors = self._run_next_segment(self._window_indices.tolist())
        if depth == self._encoder.exit_count:
            vectors = self._encoder.pooling_config.project(vectors)
        return average_windows(normalize_l2(vectors), self._window_counts)

    def keep(self, mask: Array) -> None:
        """Remove from the batch the texts where `mask` is false, with their token windows."""
        self._window_indices = self._window_indices[np.repeat(mask, self._window_counts)]
        self._window_counts = self._window_counts[mask]
        self.rows = self.rows[mask]


def _group_by_length(windows_by_text: list[Windows]) -> list[Array]:
    """Split the text indices into batches of similar token counts, shortest first."""
    lengths = [sum(map(len, windows)) for windows in windows_by_text]
    if not lengths:
        return []
    order = np.argsort(lengths, kind="stable")
    batch_numbers = np.cumsum(np.take(lengths, order)) // _MAX_BATCH_TOKENS
    return np.split(order, np.flatnonzero(np.diff(batch_numbers)) + 1)

"""A sentence encoder: loading, serialization and cached encoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from ..inference.pooling import PoolingConfig
from ..inference.sliding_window import SlidingWindowEncoder, average_windows
from ..utils.arrays import Array
from .checkpoint import Checkpoint
from .pooling_config_loader import convert_projections_to_float32, read_pooling_config
from .runtime.cache import compute_cached
from .transformer import Transformer

ENGLISH_ENCODER = "intfloat/e5-small-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def get_default_encoder(lang: str) -> str:
    """Return the default sentence encoder's name: English for "en", otherwise multilingual."""
    return ENGLISH_ENCODER if lang == "en" else MULTILINGUAL_ENCODER


@dataclass(frozen=True)
class SentenceEncoder:
    """Computes one unit-length embedding per text, of any length."""

    transformer: Transformer
    pooling_config: PoolingConfig
    window: int
    max_windows: int

    @classmethod
    def load(
        cls, name: str, prefix: str | None, window: int, max_windows: int, setting: str = "encoder"
    ) -> SentenceEncoder:
        """Load the checkpoint `name`, a hub name or a directory.

        prefix (str | None): Precedes every text. By default, the checkpoint's prompt.
        window (int): Tokens per window, capped at the checkpoint's limit.
        setting (str): The config key that error messages name.
        """
        transformer = Transformer.load(name, setting)
        pooling_config = read_pooling_config(Checkpoint.find(name), transformer, prefix)
        window = min(window, transformer.max_tokens, pooling_config.max_tokens or window)
        return cls(transformer, pooling_config, window, max_windows)

    def to_dict(self) -> dict[str, Any]:
        """Serialize the transformer, including its weights, and the pooling and window settings."""
        return {
            "transformer": self.transformer.to_dict(),
            "recipe": self.pooling_config.to_dict(),
            "window": self.window,
            "max_windows": self.max_windows,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> SentenceEncoder:
        """Restore an encoder from `to_dict`, converting its projection weights to float32."""
        saved = data["transformer"]
        transformer = Transformer(
            saved["config"],
            saved["tokenizer"],
            saved["weights"],
            saved["max_tokens"],
            saved.get("source"),
        )
        pooling_config = convert_projections_to_float32(PoolingConfig.from_dict(data["recipe"]))
        return cls(transformer, pooling_config, data["window"], data["max_windows"])

    def make_window_encoder(self, device: torch.device) -> SlidingWindowEncoder:
        """Return a `SlidingWindowEncoder` that runs this transformer on `device`."""
        return SlidingWindowEncoder(
            tokenizer=self.transformer,
            pooling_config=self.pooling_config,
            window=self.window,
            max_windows=self.max_windows,
            exit_count=len(self.transformer.exits),
            start_encoding=partial(self.transformer.start_encoding, device=device),
        )

    def encode(self, texts: Sequence[str], device: torch.device) -> Array:
        """Return embeddings of shape (text_count, embedding_size), without using the cache."""
        return self.make_window_encoder(device).embed(texts)

    def encode_corpus(self, texts: Sequence[str], device: torch.device) -> Array:
        """Return the embeddings of `encode`, through the cache and with a progress bar."""
        return self.encode_all_depths(texts, device)[-1]

    def encode_all_depths(self, texts: Sequence[str], device: torch.device) -> list[Array]:
        """Encode texts at every early exit and at the last layer, through the cache.

        RETURNS (list[Array]): One float16 array of shape (text_count, hidden_size) per exit, and
            then the float32 embeddings.
        """
        transformer = self.transformer
        encoder = self.make_window_encoder(device)

        def encode_to_bytes(chunk: list[str]) -> list[bytes]:
            """Return per text the bytes of its float16 early-exit vectors and its embedding."""
            *exit_vectors, embeddings = encoder.encode_all_depths(encoder.split_into_windows(chunk))
            arrays = [*(vectors.astype(np.float16) for vectors in exit_vectors), embeddings]
            return list(map(bytes, np.hstack([array.view(np.uint8) for array in arrays])))

        arithmetic_id = transformer.get_arithmetic_id(device)
        settings = (self.window, self.max_windows, transformer.exits, arithmetic_id)
        namespace = (
            f"sentences 4 {transformer.fingerprint} {self.pooling_config.fingerprint} {settings}"
        )
        records = compute_cached(
            texts, namespace, encode_to_bytes, title="Encoding", chunk_size=1024
        )
        rows = np.stack([np.frombuffer(record, np.uint8) for record in records])
        bytes_per_exit = np.dtype(np.float16).itemsize * transformer.hidden_size
        offsets = bytes_per_exit * np.arange(1, encoder.exit_count + 1)
        *exit_bytes, embedding_bytes = np.split(rows, offsets, axis=1)
        exit_vectors = [block.view(np.float16) for block in exit_bytes]
        return [*exit_vectors, embedding_bytes.copy().view(np.float32)]

    def make_variant_encoder(
        self, text: str, device: torch.device
    ) -> Callable[[list[str]], list[Array]]:
        """Return a function like `encode_all_depths`, for copies of `text` with one span deleted.

        Window boundaries stay fixed, so only the windows that lose tokens are encoded again.
        """
        encoder = self.make_window_encoder(device)
        (original_ids,) = encoder.tokenize([text])
        vectors_by_window: dict[tuple[int, ...], tuple[Array, ...]] = {}

        def encode_variants(variants: list[str]) -> list[Array]:
            """Return (variant_count, size) vectors per depth, encoding only unseen windows."""
            windows_by_text = [
                _build_variant_windows(encoder, original_ids, token_ids)
                for token_ids in encoder.tokenize(variants)
            ]
            all_windows = [window for windows in windows_by_text for window in windows]
            if new_windows := list(set(all_windows) - vectors_by_window.keys()):
                encoded = encoder.encode_all_depths([[list(window)] for window in new_windows])
                vectors_by_window.update(zip(new_windows, zip(*encoded, strict=True), strict=True))
            by_depth = zip(*(vectors_by_window[window] for window in all_windows), strict=True)
            window_counts = np.array(list(map(len, windows_by_text)))
            return [average_windows(np.stack(vectors), window_counts) for vectors in by_depth]

        return encode_variants


def _build_variant_windows(
    encoder: SlidingWindowEncoder, original_ids: list[int], variant_ids: list[int]
) -> list[tuple[int, ...]]:
    """Return the token windows of a copy of a text from which one span was deleted.

    `variant_ids` is cut at the window boundaries of `original_ids`, shifted past the deletion. If
    the original text has one window, `variant_ids` is split as any other text is.
    """
    spans = encoder.get_window_spans(original_ids)
    if len(spans) == 1:
        return list(map(tuple, encoder.build_windows(variant_ids)))
    pairs = zip(original_ids, variant_ids, strict=False)
    deletion_start = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    deleted_count = len(original_ids) - len(variant_ids)

    def shift(index: int) -> int:
        """Map a token index in the original text to its index after the deletion."""
        return max(deletion_start, index - deleted_count) if index > deletion_start else index

    shifted_spans = [(shift(start), shift(end)) for start, end in spans]
    nonempty_spans = [
        (start, min(end, start + encoder.max_content_tokens))
        for start, end in shifted_spans
        if start < end
    ]
    return list(map(tuple, encoder.build_windows(variant_ids, nonempty_spans)))

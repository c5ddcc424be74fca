"""Pooling token states into an embedding, as a sentence-transformers checkpoint specifies."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
import srsly

from ..utils.arrays import Array, normalize_l2

# An activation's name and a linear layer's safetensors in float32, or ("Normalize", b"").
Projection = tuple[str, bytes]

# Each takes states (sequence_count, token_count, hidden_size) and the 1-based token positions.
POOLINGS = {
    "cls": lambda states, _: states[:, 0],
    "max": lambda states, _: states.max(axis=1),
    "mean": lambda states, _: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, _: states.sum(axis=1) / states.shape[1] ** 0.5,
    "weightedmean": lambda states, positions: (
        (states * positions[:, None]).sum(axis=1) / positions.sum()
    ),
    "lasttoken": lambda states, _: states[:, -1],
}
NORMALIZE = "Normalize"
RESIDUAL = " with residual"
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "ReLU": lambda x: x.clip(0),
}


@dataclass(frozen=True)
class PoolingConfig:
    """Prefix, pooling and projections, as sentence-transformers' files describe them."""

    prefix: str
    poolings: list[str]
    pool_prefix: bool
    lower_case: bool
    max_tokens: int | None
    projections: list[Projection]
    truncate_dim: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Serialize every setting, including the projection weights."""
        return {
            "prefix": self.prefix,
            "poolings": self.poolings,
            "pool_prefix": self.pool_prefix,
            "lower_case": self.lower_case,
            "max_tokens": self.max_tokens,
            "projections": self.projections,
            "truncate_dim": self.truncate_dim,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> PoolingConfig:
        """Restore the settings from the result of `to_dict`. "truncate_dim" is optional."""
        return cls(
            prefix=data["prefix"],
            poolings=data["poolings"],
            pool_prefix=data["pool_prefix"],
            lower_case=data["lower_case"],
            max_tokens=data["max_tokens"],
            projections=data["projections"],
            truncate_dim=data.get("truncate_dim"),
        )

    @property
    def fingerprint(self) -> str:
        """A hash of the settings, for cache keys."""
        return hashlib.sha256(srsly.msgpack_dumps(list(self.to_dict().values()))).hexdigest()

    def pool(self, states: Array, prefix_length: int) -> Array:
        """Pool unpadded sequences into shape (sequence_count, len(poolings) * hidden_size).

        states (Array): Shape (sequence_count, token_count, hidden_size).
        prefix_length (int): The number of special and prefix tokens before the text.
        """
        start = 0 if self.pool_prefix or not self.prefix else prefix_length
        positions = np.arange(start + 1, states.shape[1] + 1, dtype=np.float32)
        return np.hstack([POOLINGS[mode](states[:, start:], positions) for mode in self.poolings])

    def project(self, vectors: Array) -> Array:
        """Apply the projections to pooled vectors, giving (sequence_count, embedding_size).

        The result is truncated to `truncate_dim` columns, if that is set.
        """
        for name, data in self.projections:
            if name == NORMALIZE:
                vectors = normalize_l2(vectors)
            else:
                vectors = _apply_dense_layer(vectors, name, data)
        return vectors[:, : self.truncate_dim]


def _apply_dense_layer(inputs: Array, activation: str, data: bytes) -> Array:
    """Apply the linear layer serialized in `data`, its activation and any residual connection."""
    layer = safetensors.numpy.load(data)
    linear = inputs @ layer["linear.weight"].T + layer.get("linear.bias", 0)
    outputs = ACTIVATIONS[activation.removesuffix(RESIDUAL)](linear)
    if not activation.endswith(RESIDUAL):
        return outputs
    if outputs.shape == inputs.shape:
        return outputs + inputs
    return outputs + inputs @ layer["residual.weight"].T

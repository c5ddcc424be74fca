"""The encoder interfaces that features, methods and models depend on."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import torch

from ..utils.arrays import Array
from .cloze_templates import Verbalizer


class TextEncoder(Protocol):
    """An encoder of each text into a unit-length embedding or several hidden states."""

    def encode(self, texts: Sequence[str], device: torch.device) -> Array:
        """Return an array of shape (text_count, dimension) or (text_count, count, dimension)."""

    def encode_corpus(self, texts: Sequence[str], device: torch.device) -> Array:
        """Encode like `encode`, with the disk cache and a progress bar."""


@runtime_checkable
class MaskFillingEncoder(TextEncoder, Protocol):
    """A masked language model, which encodes a text as one hidden state per mask of a pattern."""

    def compute_mask_logits(self, states: Array, words: Verbalizer) -> dict[str, Array]:
        """Map each mask's name to (text_count, label_count) logits of the verbalizer `words`."""


@runtime_checkable
class LabelScoringEncoder(TextEncoder, Protocol):
    """An encoder whose vectors contain a score per label, so label names need no embedding."""

    def get_label_weights(self, width: int) -> Array:
        """Return the (width, label_count) matrix that extracts label logits from an embedding."""

"""A masked language model's hidden states at a pattern's masks, as features and as logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..utils.arrays import Array
from .cloze_templates import Verbalizer, get_mask_names
from .masked_lm import MaskedLanguageModel


@dataclass(frozen=True)
class MaskEncoder:
    """An encoder with one vector per mask. It is independent of the labels, so a refit is fast."""

    masked_lm: MaskedLanguageModel
    pattern: str
    max_tokens: int

    @classmethod
    def load(cls, name: str, setting: str, pattern: str, max_tokens: int) -> MaskEncoder:
        """Load the checkpoint `name`. `setting` is the config key to mention in errors."""
        return cls(MaskedLanguageModel.load_masked(name, setting), pattern, max_tokens)

    def to_dict(self) -> dict[str, Any]:
        """Serialize the masked LM, including its weights, the cloze prompt and `max_tokens`."""
        return {
            "prompter": self.masked_lm.to_dict(),
            "pattern": self.pattern,
            "max_tokens": self.max_tokens,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> MaskEncoder:
        """Restore an encoder from the result of `to_dict`."""
        masked_lm = MaskedLanguageModel.from_dict(data["prompter"])
        return cls(masked_lm, data["pattern"], data["max_tokens"])

    def encode(self, texts: Sequence[str], device: torch.device) -> Array:
        """Return hidden states of shape (text_count, mask_count, hidden_size)."""
        return self.masked_lm.encode_masks(self.pattern, texts, self.max_tokens, device)

    def encode_corpus(self, texts: Sequence[str], device: torch.device) -> Array:
        """Encode like `encode`, with the disk cache and a progress bar."""
        return self.masked_lm.encode_corpus_masks(self.pattern, texts, self.max_tokens, device)

    def compute_mask_logits(self, states: Array, words: Verbalizer) -> dict[str, Array]:
        """Map each mask's name to (text_count, label_count) logits of the verbalizer `words`."""
        weights, bias = self.masked_lm.build_verbalizer_layer(self.pattern, words)
        names = get_mask_names(self.pattern)
        return {name: states[:, index] @ weights.T + bias for index, name in enumerate(names)}

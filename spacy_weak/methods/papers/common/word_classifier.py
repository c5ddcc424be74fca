"""A small convolutional text classifier on frozen word vectors."""

import numpy as np
import torch
from torch import nn

from ....finetuning.layer_freezing import use_seed
from ....utils.arrays import Array

_KERNEL_WIDTHS = (2, 3, 4, 5)
_FILTERS_PER_WIDTH = 20
_HIDDEN_SIZE = 20


class WordCnn(nn.Module):
    """Convolutions of several widths, max pooling, and a two-layer classification head.

    word_vectors (Array): The frozen embeddings, shape (vocabulary_size, n_dimensions).
    """

    def __init__(self, word_vectors: Array, label_count: int, seed: int) -> None:
        super().__init__()
        # Row 0 is the padding vector.
        self.register_buffer("embeddings", torch.tensor(np.pad(word_vectors, ((1, 0), (0, 0)))))
        with use_seed(seed):
            self.filters = nn.ModuleList(
                nn.Linear(word_vectors.shape[1] * width, _FILTERS_PER_WIDTH)
                for width in _KERNEL_WIDTHS
            )
            self.head = nn.Sequential(
                nn.Linear(len(_KERNEL_WIDTHS) * _FILTERS_PER_WIDTH, _HIDDEN_SIZE),
                nn.ReLU(),
                nn.Linear(_HIDDEN_SIZE, label_count),
            )

    def forward(self, word_ids: torch.Tensor) -> torch.Tensor:
        """Map a `WordCorpus` batch, shape (n_texts, n_words), to logits (n_texts, n_labels)."""
        # One window starts at each word, so a text's logits do not depend on its padding.
        max_width = max(_KERNEL_WIDTHS)
        word_ids = nn.functional.pad(word_ids, (0, max_width))
        window_count = word_ids.shape[1] - max_width + 1
        windows = self.embeddings[word_ids.unfold(1, max_width, 1)].flatten(2)
        activations = torch.cat(
            [layer(windows[..., : layer.in_features]) for layer in self.filters], dim=2
        )
        activations = activations.relu() * (word_ids[:, :window_count, None] > 0)
        return self.head(activations.amax(dim=1)).float()

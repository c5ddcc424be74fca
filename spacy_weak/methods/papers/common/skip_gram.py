"""Skip-gram with negative sampling (word2vec; Mikolov et al., 2013).

It is implemented here because gensim does not build on Python 3.14 or later.
"""

import numpy as np
import torch

from ....utils.arrays import Array
from ....utils.progress import show_progress

_DIMENSIONS = 100
_WINDOW_WORDS = 5
_NEGATIVES_PER_PAIR = 5
_SUBSAMPLING_THRESHOLD = 1e-3
_LEARN_RATE = 0.025
# The number of epochs is set so that training processes about this many words.
_TRAINING_WORDS = 3_000_000
_MIN_EPOCHS = 5
_MAX_EPOCHS = 100
_MAX_BATCH_PAIRS = 1024
# All pairs of a batch share their negatives, so that one matrix product scores them.
_NEGATIVES_PER_BATCH = 64


def train_skip_gram(texts: list[Array], vocabulary_size: int, seed: int) -> Array:
    """Train word vectors on a corpus. A smaller corpus gets more epochs.

    texts (list[Array]): The word IDs of each text.
    RETURNS (Array): The input vectors, shape (vocabulary_size, 100).
    """
    rng = np.random.default_rng(seed)
    word_ids = np.concatenate(texts)
    text_indices = np.repeat(np.arange(len(texts)), list(map(len, texts)))
    frequencies = np.bincount(word_ids, minlength=vocabulary_size).clip(1) / len(word_ids)
    threshold_ratios = _SUBSAMPLING_THRESHOLD / frequencies
    keep_probabilities = np.sqrt(threshold_ratios) + threshold_ratios
    noise_distribution = frequencies**0.75 / (frequencies**0.75).sum()
    input_vectors = torch.from_numpy(
        (rng.random((vocabulary_size, _DIMENSIONS), np.float32) - 0.5) / _DIMENSIONS
    )
    output_vectors = torch.zeros_like(input_vectors)
    # The updates within a batch are summed, so no word may occur in it too often.
    batch_size = min(_MAX_BATCH_PAIRS, 4 * vocabulary_size)
    epochs = int(np.clip(_TRAINING_WORDS // len(word_ids), _MIN_EPOCHS, _MAX_EPOCHS))
    with show_progress("Learning word vectors", epochs, "epochs") as progress_bar:
        for epoch in range(epochs):
            keep_mask = rng.random(len(word_ids)) < keep_probabilities[word_ids]
            pairs = _sample_context_pairs(word_ids[keep_mask], text_indices[keep_mask], rng)
            batches = torch.from_numpy(pairs).split(batch_size)
            negatives = torch.from_numpy(
                rng.choice(
                    vocabulary_size, (len(batches), _NEGATIVES_PER_BATCH), p=noise_distribution
                )
            )
            for step, (batch, negative_ids) in enumerate(zip(batches, negatives, strict=True)):
                learn_rate = _LEARN_RATE * (1 - (epoch + step / len(batches)) / epochs)
                _update_vectors(input_vectors, output_vectors, batch, negative_ids, learn_rate)
            progress_bar.update()
    return input_vectors.numpy()


def _sample_context_pairs(word_ids: Array, text_indices: Array, rng: np.random.Generator) -> Array:
    """Sample pairs of nearby words of the same text. Closer pairs are more likely.

    word_ids, text_indices (Array): The ID and the text of each token, shape (n_tokens,).
    RETURNS (Array): Shuffled rows of (centre ID, context ID), shape (n_pairs, 2).
    """
    window_sizes = rng.integers(1, _WINDOW_WORDS + 1, len(word_ids))
    pairs_by_distance = []
    for distance in range(1, _WINDOW_WORDS + 1):
        is_same_text = text_indices[distance:] == text_indices[:-distance]
        mask = is_same_text & (window_sizes[distance:] >= distance)
        pairs_by_distance.append(
            np.column_stack([word_ids[distance:][mask], word_ids[:-distance][mask]])
        )
    pairs = np.vstack([*pairs_by_distance, *(block[:, ::-1] for block in pairs_by_distance)])
    return pairs[rng.permutation(len(pairs))]


def _update_vectors(
    input_vectors: torch.Tensor,
    output_vectors: torch.Tensor,
    pairs: torch.Tensor,
    negative_ids: torch.Tensor,
    learn_rate: float,
) -> None:
    """Apply one SGD step, in place, to both (vocabulary_size, n_dimensions) matrices.

    pairs (torch.Tensor): Rows of (centre ID, context ID), shape (n_pairs, 2).
    negative_ids (torch.Tensor): The negative samples of all pairs, shape (n_negatives,).
    """
    centre_ids, context_ids = pairs.T
    centres = input_vectors[centre_ids]
    contexts = output_vectors[context_ids]
    negatives = output_vectors[negative_ids]
    positive_steps = torch.sigmoid(-(centres * contexts).sum(dim=1, keepdim=True)) * learn_rate
    negative_scale = -learn_rate * _NEGATIVES_PER_PAIR / len(negative_ids)
    negative_steps = torch.sigmoid(centres @ negatives.T) * negative_scale
    input_vectors.index_add_(
        0, centre_ids, torch.addmm(positive_steps * contexts, negative_steps, negatives)
    )
    output_vectors.index_add_(0, context_ids, positive_steps * centres)
    output_vectors.index_add_(0, negative_ids, negative_steps.T @ centres)

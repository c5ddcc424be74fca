"""Detection of drift from the training corpus, by the frequencies of its most common words.

The `selective_prediction` benchmark measures these thresholds, with `--part drift`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..text.ngrams import HASH_MASK, tokenize_trigrams, tokenize_words
from ..utils.arrays import Array

# The maximum number of texts in a profile or in a batch, and of characters read per text.
MAX_SAMPLE_TEXTS = 2000
MAX_SAMPLE_CHARACTERS = 2000
# The value of `compute_distance` from which a batch has drifted.
MIN_DRIFT_DISTANCE = 0.05
_MAX_PROFILE_WORDS = 200
_MIN_TEXTS = 20
# This multiple of the expected sampling variance is subtracted from the distance.
_NOISE_FACTOR = 2


@dataclass(frozen=True)
class WordProfile:
    """The document frequencies of a corpus's most common words.

    words (list[int]): The hashes of the words.
    rates (list[float]): The fraction of the texts that contain each word.
    texts (int): The number of texts that the rates were computed from.
    """

    words: list[int]
    rates: list[float]
    texts: int

    @classmethod
    def from_texts(cls, texts: Sequence[str], shareable_hashes: Array) -> WordProfile:
        """Record the document frequencies of the most common words in a sample of `texts`.

        Only the words in `shareable_hashes` are included.
        """
        sample = texts[:: 1 + len(texts) // MAX_SAMPLE_TEXTS]
        hashes, counts = _count_document_frequencies(sample)
        candidates = np.flatnonzero(np.isin(hashes, shareable_hashes))
        selected = candidates[np.argsort(-counts[candidates], kind="stable")[:_MAX_PROFILE_WORDS]]
        rates = (counts[selected] / max(1, len(sample))).round(4)
        return cls(hashes[selected].tolist(), rates.tolist(), len(sample))

    def to_dict(self) -> dict[str, Any]:
        """Serialize the profile. The keys are part of the saved format."""
        return {"words": self.words, "rates": self.rates, "texts": self.texts}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any] | None) -> WordProfile:
        """Deserialize a profile. If none was saved, return one that never detects drift."""
        return cls(saved["words"], saved["rates"], saved["texts"]) if saved else cls([], [], 0)

    def compute_distance(self, texts: Sequence[str]) -> float:
        """Measure drift: how far the word frequencies of `texts` are from the profile's.

        The result is a relative squared difference. It is 0 if sampling noise explains the
        difference, or if there are too few texts.
        """
        texts = list(dict.fromkeys(filter(str.strip, texts)))
        if min(len(texts), self.texts) < _MIN_TEXTS or not self.words:
            return 0.0
        hashes, counts = _count_document_frequencies(texts)
        counts_by_hash = dict(zip(hashes.tolist(), counts.tolist(), strict=True))
        profile_word_counts = np.array([counts_by_hash.get(word, 0) for word in self.words])
        observed = _apply_arcsine_transform(profile_word_counts, len(texts))
        expected = _apply_arcsine_transform(np.multiply(self.rates, self.texts), self.texts)
        sampling_variance = (1 / len(texts) + 1 / self.texts) / 4
        excess = np.square(observed - expected).mean() - _NOISE_FACTOR * sampling_variance
        return float(max(0, excess) / np.square(expected).mean())


def _apply_arcsine_transform(counts: Array, text_count: int) -> Array:
    """Return `arcsin(sqrt((counts + 3/8) / (text_count + 3/4)))`.

    This makes the variance of binomial counts nearly constant (Anscombe, 1948).
    """
    return np.arcsin(np.sqrt((counts + 3 / 8) / (text_count + 3 / 4)))


def _count_document_frequencies(texts: Sequence[str]) -> tuple[Array, Array]:
    """Return the hash of each word or trigram, and the number of texts that contain it."""
    prefixes = [text[:MAX_SAMPLE_CHARACTERS] for text in texts]
    buffers = filter(None, (tokenize_words(prefixes), tokenize_trigrams(prefixes)))
    keys = np.concatenate([tokens.compute_ngram_keys(1) for tokens in buffers])
    return np.unique(np.unique(keys) & HASH_MASK, return_counts=True)

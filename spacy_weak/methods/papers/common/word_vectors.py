"""A corpus as word IDs, with word2vec embeddings that are trained on that corpus only."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from spacy.util import get_lang_class

from ....algorithms.decomposition import center_and_normalize
from ....encoders.runtime.batching import pad_rows
from ....text.ngrams import UNSPACED_SCRIPTS
from ....utils.arrays import Array
from .skip_gram import train_skip_gram

WORD_PATTERN = re.compile(f"[^\\W{UNSPACED_SCRIPTS}]+|[{UNSPACED_SCRIPTS}]")
_MAX_VOCABULARY_WORDS = 30_000
# The classifier's input is truncated to this length.
_MAX_TEXT_WORDS = 400


def split_words(texts: Sequence[str]) -> list[list[str]]:
    """Return the lower-cased words of each text."""
    return [WORD_PATTERN.findall(text.lower()) for text in texts]


def filter_content_words(words: Sequence[str], lang: str) -> list[str]:
    """Return `words` without stop words, numbers, punctuation and single ASCII letters."""
    stop_words = get_lang_class(lang).Defaults.stop_words
    return [word for word in words if word not in stop_words and _is_lexical(word)]


def _is_lexical(word: str) -> bool:
    """Return whether `word` contains a letter and is not a single ASCII character."""
    return any(map(str.isalpha, word)) and not (len(word) == 1 and word.isascii())


@dataclass(frozen=True)
class WordCorpus:
    """A corpus in which each text is an array of indices into `vocabulary`."""

    vocabulary: list[str]
    texts: list[Array]

    @classmethod
    def from_words(
        cls, tokenized_texts: list[list[str]], min_count: int, required_words: Collection[str]
    ) -> WordCorpus:
        """Build a vocabulary in order of frequency, and encode the texts with it.

        min_count (int): Words that occur less often are dropped.
        required_words (Collection[str]): Words to retain however rarely they occur.
        """
        word_counts = Counter(chain(*tokenized_texts))
        vocabulary = [
            word
            for rank, (word, count) in enumerate(word_counts.most_common())
            if word in required_words or (count >= min_count and rank < _MAX_VOCABULARY_WORDS)
        ]
        word_ids = {word: index for index, word in enumerate(vocabulary)}
        texts = [
            np.array([word_ids[word] for word in words if word in word_ids], int)
            for words in tokenized_texts
        ]
        return cls(vocabulary, texts)

    @cached_property
    def lengths(self) -> Array:
        """The number of words per text, shape (n_texts,)."""
        return np.array([len(text) for text in self.texts])

    @cached_property
    def term_counts(self) -> csr_matrix:
        """The count of each word in each text, shape (n_texts, vocabulary_size)."""
        text_indices = np.repeat(np.arange(len(self.texts)), self.lengths)
        return csr_matrix(
            (np.ones(len(text_indices), np.float32), (text_indices, np.concatenate(self.texts))),
            shape=(len(self.texts), len(self.vocabulary)),
        )

    def get_batch(self, rows: Any, device: torch.device) -> torch.Tensor:
        """Return a (n_rows, n_words) tensor of word IDs for the texts at `rows`.

        Each ID is incremented by 1, because 0 is the padding.
        """
        sequences = [self.texts[row][:_MAX_TEXT_WORDS] + 1 for row in rows]
        return torch.from_numpy(pad_rows(sequences)).to(device)

    def train_word_vectors(self, seed: int) -> Array:
        """Return centred unit skip-gram vectors, shape (vocabulary_size, n_dimensions)."""
        return center_and_normalize(train_skip_gram(self.texts, len(self.vocabulary), seed))

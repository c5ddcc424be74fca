"""Scoring a text by its passages, where irrelevant padding would dominate a single embedding.

The `noisy_text` benchmark measures the effect of these thresholds.
"""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np

from ..utils.arrays import Array
from .boilerplate import SENTENCE_END

_LONG_TEXT_CHARACTERS = 1000
# If at most this fraction of the texts is long, searching them all is cheap.
_MAX_RARE_FRACTION = 0.01
# The target length of a passage. If the median text is shorter, each sentence may be a request.
_PASSAGE_CHARACTERS = 250
_MAX_PASSAGES = 80
_MAX_SAMPLE_TEXTS = 12
_MAX_SAMPLE_CHARACTERS = 5000
# A text is mostly padding if less than this fraction of its passages is relevant.
_MAX_RELEVANT_FRACTION = 0.15

# Maps texts to their highest label logit, of shape (text_count,). Above 0, a text is relevant.
RelevanceScorer = Callable[[list[str]], Array]


def compute_relevance(zero_shot_logits: Array) -> Array:
    """Return each text's highest label logit, of shape (text_count,).

    zero_shot_logits (Array): Shape (text_count, label_count + 1). The last column is "no label".
    """
    return zero_shot_logits[:, :-1].max(axis=1)


@dataclass(frozen=True)
class PassageSelector:
    """Splits texts into passages, by two length thresholds that are learned from the corpus.

    typical (int): The median text length in characters, without padding.
    long (int): A text with more characters than this is searched for relevant passages.
    """

    typical: int = _PASSAGE_CHARACTERS
    long: int = _LONG_TEXT_CHARACTERS

    @classmethod
    def from_texts(cls, texts: Sequence[str], score_relevance: RelevanceScorer) -> PassageSelector:
        """Learn from `texts` the typical length, and the length above which to select passages.

        The latter is 1,000 characters. It is raised to the longest text's length if over 1% of the
        texts are longer, unless most of a sample of those consist mainly of irrelevant passages.
        """
        long_texts = [text for text in texts if len(text) > _LONG_TEXT_CHARACTERS]
        median_length = _compute_median_length(texts) if texts else _PASSAGE_CHARACTERS
        if len(long_texts) <= _MAX_RARE_FRACTION * len(texts):
            return cls(median_length)
        candidates = [text for text in long_texts if len(text) < _MAX_SAMPLE_CHARACTERS]
        sample = random.Random(0).sample(candidates, min(_MAX_SAMPLE_TEXTS, len(candidates)))
        selections = [cls().select_passages(text, score_relevance) for text in sample]
        padded_count = sum(map(str.__ne__, selections, sample, strict=True))
        if 2 * padded_count <= len(sample):
            return cls(median_length, long=max(map(len, long_texts)))
        if median_length > _LONG_TEXT_CHARACTERS:
            return cls(_compute_median_length(selections))
        return cls(median_length)

    def to_dict(self) -> dict[str, int]:
        """Serialize the `typical` and `long` text lengths. The keys are in the saved format."""
        return {"typical": self.typical, "long": self.long}

    @classmethod
    def from_dict(cls, saved: Mapping[str, int]) -> PassageSelector:
        """Restore a selector from its saved `typical` and `long` text lengths, in characters."""
        return cls(saved["typical"], saved["long"])

    def select_passages(self, text: str, score_relevance: RelevanceScorer) -> str:
        """Return only the passages of `text` that are most relevant to the labels.

        Return `text` unchanged if it has at most `long` characters, or if none or at least 15% of
        its passages are relevant.
        """
        if len(text) <= self.long:
            return text
        passages = _split_passages(text, _PASSAGE_CHARACTERS)
        relevance = score_relevance(passages)
        if not 0 < (relevance > 0).mean() < _MAX_RELEVANT_FRACTION:
            return text
        threshold = max(0, (relevance.max() + np.median(relevance)) / 2)
        return " ".join(compress(passages, relevance > threshold))

    def max_pool_logits(
        self, texts: list[str], predict_logits: Callable[[list[str]], Array]
    ) -> Array:
        """Return each label's highest logit over a text and its sentences, for multi-label tasks.

        RETURNS (Array): Shape (text_count, label_count).
        """
        groups = [[text, *self.split_sentences(text)] for text in texts]
        group_starts = np.cumsum([0, *map(len, groups[:-1])])
        logits = predict_logits([passage for group in groups for passage in group])
        return np.maximum.reduceat(logits, group_starts)

    def split_sentences(self, text: str) -> list[str]:
        """Return the sentences of `text` to score separately, omitting very short ones.

        Return `[]` if fewer than two remain, if the length of `text` is not between `typical` and
        `long`, or if `typical` (the corpus's median length) is at least 250 characters.
        """
        if self.typical >= _PASSAGE_CHARACTERS or not self.typical < len(text) <= self.long:
            return []
        # A very short sentence, such as "Any ideas?", is not a request.
        sentences = [s for s in _split_passages(text, self.typical) if 4 * len(s) > self.typical]
        return sentences if len(sentences) > 1 else []


def _compute_median_length(texts: Sequence[str]) -> int:
    """Return the median character count of `texts`, rounded down."""
    return int(np.median(list(map(len, texts))))


def _split_passages(text: str, target_characters: int) -> list[str]:
    """Split `text` into sentences, and divide long ones into parts of about `target_characters`.

    Adjacent passages are merged if there would be more than 80.
    """
    passages = []
    for sentence in filter(str.strip, SENTENCE_END.split(text)):
        words = sentence.split(" ")
        count = min(len(words), max(1, round(len(sentence) / target_characters)))
        if count == 1:
            passages.append(sentence.strip())
        else:
            bounds = np.linspace(0, len(words), count + 1).round().astype(int)
            passages += [" ".join(words[start:end]).strip() for start, end in pairwise(bounds)]
    step = math.ceil(len(passages) / _MAX_PASSAGES) or 1
    return [" ".join(passages[start : start + step]) for start in range(0, len(passages), step)]

"""Lexical matching (BM25) of texts against each label's name and keywords."""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from spacy.util import get_lang_class

from ..labels import Label
from ..text.ngrams import UNSPACED_SCRIPTS
from ..utils.arrays import Array

_WORD = re.compile(f"([^\\W{UNSPACED_SCRIPTS}]{{2,}})|(?=([{UNSPACED_SCRIPTS}]{{2}}))")
_PLURAL_ENDING = re.compile("(?<=...)(ies|es|s|y|e)$")
_MAX_STEM_CHARACTERS = 5
# The first words of a text are treated as its title, and count `_TITLE_WEIGHT` times.
_TITLE_WORD_COUNT = 10
_TITLE_WEIGHT = 3
# The standard values of BM25's term frequency saturation and length normalization.
_BM25_K1 = 1.2
_BM25_B = 0.75


@dataclass(frozen=True)
class LabelMentions:
    """The occurrences in a corpus of the labels' phrases, which are their names and keywords.

    words (csr_matrix): Shape (text_count, word_count), BM25 term weights from 0 to 1.
    phrases (csr_matrix): Shape (word_count, phrase_count), IDF weights that sum to 1 per phrase.
    starts (Array): Shape (label_count,), the index of each label's first phrase.
    """

    words: csr_matrix
    phrases: csr_matrix
    starts: Array

    @classmethod
    def from_texts(cls, texts: list[str], labels: tuple[Label, ...], lang: str) -> LabelMentions:
        """Compute BM25 weights in `texts` for the stems of the labels' names and keywords."""
        stop_words = get_lang_class(lang).Defaults.stop_words
        get_stem = cache(_get_stem)

        def extract_stems(text: str) -> list[str]:
            """Return the stems of `text` without stop words. Repeat the first ones as a title."""
            words = (word or bigram for word, bigram in _WORD.findall(text.lower()))
            stems = [get_stem(word) for word in words if word not in stop_words]
            return stems + stems[:_TITLE_WORD_COUNT] * (_TITLE_WEIGHT - 1)

        label_phrases = [(label.phrase, *label.keywords) for label in labels]
        phrase_stems = [
            set(extract_stems(phrase)) for phrases in label_phrases for phrase in phrases
        ]
        vectorizer = CountVectorizer(analyzer=list, dtype=np.float32)
        # The extra row keeps the vocabulary non-empty if all phrases are stop words.
        phrase_counts = vectorizer.fit_transform([*phrase_stems, {""}])[:-1]
        word_weights = csr_matrix(vectorizer.transform(map(extract_stems, texts)))
        lengths = np.array(list(map(len, texts)), np.float32)
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * lengths / lengths.mean())
        word_weights.data /= word_weights.data + np.repeat(damping, np.diff(word_weights.indptr))
        idf = np.log((len(texts) + 2) / (word_weights.getnnz(axis=0) + 1), dtype=np.float32)
        phrase_weights = normalize(csr_matrix(phrase_counts).multiply(idf), "l1").T.tocsr()
        return cls(word_weights, phrase_weights, np.cumsum([0, *map(len, label_phrases[:-1])]))

    def compute_strength(self, rows: slice = slice(None)) -> Array:
        """Return the BM25 score, from 0 to 1, of each label's best-matching name or keyword.

        The shape is (row_count, label_count), for the texts at `rows`.
        """
        phrase_scores = (self.words[rows] @ self.phrases).toarray()
        if len(self.starts) == phrase_scores.shape[1]:
            return phrase_scores
        return np.maximum.reduceat(phrase_scores, self.starts, axis=1)

    def match_whole_phrases(self, rows: slice = slice(None)) -> Array:
        """Return whether each text has all word stems of a label's name or of one keyword.

        The shape is (row_count, label_count), for the texts at `rows`.
        """
        return replace(self, words=self.words[rows].sign()).compute_strength() > 0.999


def _get_stem(word: str) -> str:
    """Remove a plural ending, and truncate `word` to five characters."""
    return _PLURAL_ENDING.sub("", word)[:_MAX_STEM_CHARACTERS]

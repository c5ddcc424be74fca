"""Extraction of the words that distinguish a subset of texts from the rest of a corpus."""

import re
from collections.abc import Collection, Iterable

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import CountVectorizer
from spacy.util import get_lang_class

from ..text.ngrams import UNSPACED_SCRIPTS
from ..utils.arrays import Array

_MAX_CHARACTERS_PER_TEXT = 600
# `\w` excludes vowel marks, so they are listed. Scripts without spaces give character bigrams.
LETTER = f"(?:[^\\W\\d_{UNSPACED_SCRIPTS}]|[\u0300-\u036f\u0900-\u0963\u0966-\u109f\u1780-\u17d3])"
_WORD = re.compile(f"({LETTER}{{2,}}(?:['\u2019]{LETTER}+)?)|(?=([{UNSPACED_SCRIPTS}]{{2}}))")
_URL = re.compile(r"(https?://|www\.)\S+")
_APOSTROPHE = re.compile("['\u2019]")


class TermIndex:
    """An index of which texts contain which terms, such as words or phrases.

    terms (Array): The distinct terms, in sorted order.
    text_counts (Array): (term_count,), the number of texts that contain each term.
    """

    def __init__(self, terms_by_text: Iterable[Collection[str]]) -> None:
        # The extra row keeps the vocabulary non-empty, which the vectorizer requires.
        vectorizer = CountVectorizer(analyzer=list, binary=True)
        matrix = vectorizer.fit_transform([*terms_by_text, {""}])
        self.occurrences = csr_matrix(matrix[:-1])
        self.terms = vectorizer.get_feature_names_out()
        self.text_counts = np.bincount(self.occurrences.indices, minlength=len(self.terms))

    def rank_terms(self, rows: Array) -> tuple[Array, Array]:
        """Rank the terms that are frequent in the texts at `rows` and rare elsewhere, best first.

        RETURNS (tuple[Array, Array]): Their indices in `terms`, and their positive scores.
        """
        columns, counts = np.unique(self.occurrences[rows].indices, return_counts=True)
        rate = counts / max(1, len(rows))
        other_text_count = self.occurrences.shape[0] - len(rows)
        other_rate = (self.text_counts[columns] - counts + 1) / (other_text_count + 1)
        scores = np.where(counts > 1, rate * np.log(rate / other_rate), 0)
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)]
        return columns[order], scores[order]


class KeywordExtractor:
    """An index of which texts contain which words, without stop words, contractions and URLs."""

    def __init__(self, texts: list[str], lang: str) -> None:
        stop_words = get_lang_class(lang).Defaults.stop_words

        def find_words(text: str) -> set[str]:
            """Return the lower-case words of the text's prefix, except stop words.

            URLs and contractions are also excluded.
            """
            prefix = _URL.sub(" ", text[:_MAX_CHARACTERS_PER_TEXT].lower())
            words = {word or bigram for word, bigram in _WORD.findall(prefix)}
            return {word for word in words - stop_words if not _APOSTROPHE.search(word)}

        self._index = TermIndex(map(find_words, texts))

    def extract(self, rows: Array, max_count: int) -> list[str]:
        """Return words that are frequent in the texts at `rows` and rare elsewhere, best first."""
        columns, _ = self._index.rank_terms(rows)
        return self._index.terms[columns[:max_count]].tolist()

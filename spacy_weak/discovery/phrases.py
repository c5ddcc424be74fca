"""Extraction of the short phrases that can name a cluster, without a part-of-speech tagger."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator

import numpy as np
from spacy.util import get_lang_class

from ..report.keyword_extraction import LETTER, TermIndex
from ..text.ngrams import UNSPACED_SCRIPTS
from ..utils.arrays import Array

HANDLE = re.compile(r"(?<![\w.])@(\w+)")
_MAX_CHARACTERS_PER_TEXT = 1000
_MAX_WORDS = 3
_UNSPACED_LENGTHS = range(2, 7)
# URLs, e-mail addresses, handles and codes that contain a digit.
_IDENTIFIER = re.compile(r"https?://|www\.|[@\d]")
_NON_SPACE = re.compile(f"[^\\s{UNSPACED_SCRIPTS}]+")
_WORD = f"{LETTER}+(?:['\u2019-]{LETTER}+)*"
# A run of text without punctuation: spaced words, or the characters of an unspaced script.
_CLAUSE = re.compile(f"([{UNSPACED_SCRIPTS}]+)|({_WORD}(?:[ \t\xa0]+{_WORD})*)")
_APOSTROPHE = re.compile("['\u2019]")
_ELISION = re.compile(r"\b((?:qu|[cdjlmnst]|[dn]ell|[ad]ll|un)['\u2019])(?=\w{3})", re.I)
# Chinese and Japanese particles, which are stop words although they have no spaces around them.
_PARTICLES = re.compile("[的了是和をがはのにとも]")
# spaCy lists these as English stop words, but they are often what a text is about.
_ENGLISH_CONTENT_WORDS = {"amount", "call", "empty", "front", "move", "name", "show", "top"}
_ENGLISH_VERB_PARTICLES = {"up", "down", "off", "out"}
_ENGLISH_FILLERS = {
    *("im", "ive", "dont", "didnt", "doesnt", "cant", "isnt", "wont", "whats", "pls", "plz", "ur"),
    *("tell", "want", "need", "know", "like", "let", "got", "going", "getting", "said", "says"),
    *("thanks", "thank", "hi", "hello", "hey", "rt", "amp"),
}
# A phrase is a fragment if one longer phrase accounts for this fraction of its texts.
_MAX_EXTENDED_FRACTION = 0.85


class PhraseExtractor:
    """Splits texts into phrases of up to three words that start and end with a content word.

    excluded_words (Collection[str]): More lower-case words that no phrase may start or end with.
    """

    def __init__(self, lang: str, excluded_words: Collection[str] = ()) -> None:
        self._stop_words = {*get_lang_class(lang).Defaults.stop_words, *excluded_words}
        self._particles: set[str] = set()
        if lang == "en":
            self._stop_words = self._stop_words - _ENGLISH_CONTENT_WORDS | _ENGLISH_FILLERS
            self._particles = _ENGLISH_VERB_PARTICLES

    def has_content(self, text: str) -> bool:
        """Return whether `text` has a content word or a few stop words, such as "say it again"."""
        word_count = sum(len(spaced.split()) for _, spaced in _split_clauses(text))
        return word_count >= _MAX_WORDS or any(self.iter_phrases(text))

    def iter_phrases(self, text: str) -> Iterator[tuple[str, bool]]:
        """Yield each phrase of the text's prefix as written, and whether it ends its clause."""
        for unspaced, spaced in _split_clauses(text):
            yield from self._iter_word_ngrams(spaced.split())
            for run in _PARTICLES.split(unspaced):
                yield from self._iter_character_ngrams(run)

    def _iter_word_ngrams(self, words: list[str]) -> Iterator[tuple[str, bool]]:
        """Yield the phrases of one clause, and whether each is at its end."""
        is_content = [self._is_content_word(word.lower()) for word in words]
        for start in range(len(words)):
            if not is_content[start]:
                continue
            for end in range(start + 1, min(start + _MAX_WORDS, len(words)) + 1):
                if _APOSTROPHE.search(words[end - 1]):
                    break
                if is_content[end - 1] or (end == start + 2 and words[end - 1] in self._particles):
                    yield " ".join(words[start:end]), end == len(words)

    def _iter_character_ngrams(self, run: str) -> Iterator[tuple[str, bool]]:
        """Yield the substrings of an unspaced `run`, and whether each is at its end."""
        for length in _UNSPACED_LENGTHS:
            for end in range(length, len(run) + 1):
                if (phrase := run[end - length : end]) not in self._stop_words:
                    yield phrase, end == len(run)

    def _is_content_word(self, word: str) -> bool:
        """Return whether the lower-case `word` is neither a stop word nor a contraction."""
        return len(word) > 1 and word not in self._stop_words and not _APOSTROPHE.search(word)


class PhraseIndex(TermIndex):
    """An index of the lower-case phrases that occur in two or more texts, except fragments."""

    def __init__(self, texts: list[str], extractor: PhraseExtractor) -> None:
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._final_counts = Counter[str]()
        phrases_by_text = []
        for text in texts:
            phrases = set()
            for spelling, is_final in extractor.iter_phrases(text):
                phrases.add(phrase := spelling.lower())
                self._spellings[phrase][spelling] += 1
                if is_final:
                    self._final_counts[phrase] += 1
            phrases_by_text.append(phrases)
        counts = Counter(phrase for phrases in phrases_by_text for phrase in phrases)
        recurring = {phrase: count for phrase, count in counts.items() if count > 1}
        vocabulary = recurring.keys() - set(_iter_fragments(recurring))
        super().__init__(phrases & vocabulary for phrases in phrases_by_text)

    def get_spelling(self, phrase: str) -> str:
        """Return the most frequent spelling of `phrase`, with a preference for lower case."""
        counts = self._spellings[phrase]
        return phrase if 5 * counts[phrase] >= counts.total() else counts.most_common(1)[0][0]

    def get_final_rate(self, phrase: str) -> float:
        """Return the smoothed rate at which the last word of `phrase` ends a clause.

        Nouns have a high rate, and adjectives and transitive verbs have a low one.
        """
        word = phrase.rpartition(" ")[2]
        word = word if word in self._spellings else phrase
        return (self._final_counts[word] + 0.5) / (self._spellings[word].total() + 3)

    def build_term_mask(self, is_allowed: Callable[[list[str]], Array]) -> Array:
        """Return a (term_count,) mask of the phrases in which every word `is_allowed`."""
        words = sorted({word for phrase in self.terms for word in phrase.split()})
        allowed_words = set(np.array(words)[is_allowed(words)]) if words else set()
        return np.array([allowed_words.issuperset(phrase.split()) for phrase in self.terms])


def _split_clauses(text: str) -> list[tuple[str, str]]:
    """Return the (unspaced run, spaced words) of each clause in the text's prefix. One is empty."""
    prefix = _NON_SPACE.sub(_mask_identifier, text[:_MAX_CHARACTERS_PER_TEXT])
    return _CLAUSE.findall(_ELISION.sub(r"\1 ", prefix))


def _mask_identifier(match: re.Match[str]) -> str:
    """Return the matched token, or a full stop if it is a URL, an address, a handle or a code."""
    return "." if _IDENTIFIER.search(match[0]) else match[0]


def _iter_fragments(counts: dict[str, int]) -> Iterator[str]:
    """Yield the phrases that almost always occur within one longer phrase of `counts`."""
    for phrase, count in counts.items():
        if " " in phrase:
            fragments = (phrase.partition(" ")[2], phrase.rpartition(" ")[0])
        elif re.match(f"[{UNSPACED_SCRIPTS}]", phrase):
            fragments = (phrase[1:], phrase[:-1])
        else:
            continue
        for fragment in fragments:
            if count >= _MAX_EXTENDED_FRACTION * counts.get(fragment, np.inf):
                yield fragment

"""Search for phrases in text, regardless of case, spacing, typography and Unicode form."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

# A label's column in the model, and the start and end offsets of a match of one of its patterns.
Match = tuple[int, int, int]

_REPLACEMENTS = {
    **dict.fromkeys("`\u00b4\u02bc\u2018\u2019\u201a\u201b\u2032\u2039\u203a\uff40", "'"),
    **dict.fromkeys("\u00ab\u00bb\u201c\u201d\u201e\u201f\u2033", '"'),
    # The minus sign, and the Turkish capital I, which `casefold` maps to two characters.
    "\u2212": "-",
    "\u0130": "i",
}
# Soft hyphens, zero-width and direction controls, lone surrogates and variation selectors.
_INVISIBLE = "\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ud800-\udfff\ufe00-\ufe0f\ufeff"
_INVISIBLE_CHARACTER = re.compile(f"[{_INVISIBLE}]")
# In casefolded text, these can hide a keyword. U+0307 comes from the Turkish capital I.
_OBSCURING_CHARACTER = re.compile(f"[{_INVISIBLE}\u0307]")
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters have no spaces between words.
_UNSPACED_CHARACTER = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff"
    "\U00020000-\U0003ffff]"
)
# Matches at an index where punctuation is a part of a word, and so is no word boundary.
_WORD_PUNCTUATION = re.compile(
    r"""
    (?<=\d)[.,:]\d | (?<=\d[.,:])\d                         # 1,500
    | (?<=[^\W_])[_&][^\W_] | (?<=[^\W_][_&])[^\W_]         # user_id, r&d
    | (?<=n)'t\b | (?<=\w')(?:[dmst]|ll|re|ve)\b            # won't, you're
    | (?<=\bo)'\w | (?<=\bo')\w                             # o'clock
    | (?<=\w)\+\+                                           # c++
    """,
    re.VERBOSE,
)
_ADDRESS = re.compile(
    r"(?:https?://|\bwww\.)[\w.~:/?#@%&=+-]+|(?<![\w.+-])[\w.+-]++@[\w-]+\.[\w.-]+", re.ASCII
)
_ADDRESS_PUNCTUATION = re.compile("[.@/]")
_PHRASE_UNIT = re.compile(r"( *)(-+|[^ ])")
_WORD = re.compile(r"\w+")


class _NormalizationTable(dict[int, str]):
    """A table for `str.translate` that computes each entry on first use."""

    def __missing__(self, code_point: int) -> str:
        self[code_point] = replacement = _normalize_character(chr(code_point))
        return replacement


_NORMALIZATION_TABLE = _NormalizationTable()


@dataclass(frozen=True)
class _Phrase:
    """A normalized phrase of the label in `column`."""

    column: int
    text: str

    @cached_property
    def keyword(self) -> str:
        """A substring, in NFC, that every match of the phrase contains, for prefiltering texts.

        It has no quotes or dashes, because those have several spellings.
        """
        composed = unicodedata.normalize("NFC", self.text)
        return max(_WORD.findall(composed), key=len, default=composed[0].strip("'\"-"))

    @cached_property
    def can_match_inside_address(self) -> bool:
        """Whether the phrase contains ".", "@" or "/", and so can match in a URL or email."""
        return bool(_ADDRESS_PUNCTUATION.search(self.text))

    def find_spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the offsets of each match in normalized `text` that splits no word."""
        index = 0
        while match := self._regex.search(text, index):
            if not any(_is_inside_word(text, offset) for offset in match.span()):
                yield match.span()
            index = match.start() + 1

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        """The compiled phrase. Spaces are optional, except between words; "1.5" allows none."""
        fragments = []
        previous = ""
        for space, unit in _PHRASE_UNIT.findall(self.text):
            if _is_word_character(previous[-1:] or " ") and _is_word_character(unit[0]):
                fragments.append(" ++" if space else "")
            elif previous and (space or previous not in ".,"):
                fragments.append(" *+")
            fragments.append("--?" if unit in ("-", "--") else re.escape(unit))
            previous = unit
        return re.compile("".join(fragments))


class PhraseIndex:
    """Phrases to search for, each with its label's column."""

    def __init__(self, phrases: Iterable[tuple[int, str]]) -> None:
        # The upper case of a Turkish dotless i does not fold back to it.
        self._phrases = {
            _Phrase(column, normalized)
            for column, phrase in phrases
            for variant in (phrase, phrase.upper())
            if (normalized := " ".join(_normalize_text(variant).split()))
        }
        keywords = {re.escape(phrase.keyword) for phrase in self._phrases}
        self._prefilter = re.compile("|".join(keywords))

    def may_match(self, text: str) -> bool:
        """Return False only if `text` certainly contains no indexed phrase: a fast prefilter."""
        if not self._phrases:
            return False
        if self._prefilter.search(folded := text.casefold()):
            return True
        return not text.isascii() and (
            bool(_OBSCURING_CHARACTER.search(folded))
            or not unicodedata.is_normalized("NFKC", folded)
        )

    def find_matches(self, text: str) -> set[Match]:
        """Find the indexed phrases in `text`, as (label column, start, end) tuples.

        The only whitespace in `text` must be spaces.
        """
        normalized = _normalize_text(text)
        composed = unicodedata.normalize("NFC", normalized)
        if not self._prefilter.search(composed):
            return set()
        masked = _ADDRESS.sub(lambda address: "\0" * len(address[0]), normalized)
        matches = {
            (phrase.column, start, end)
            for phrase in self._phrases
            if phrase.keyword in composed
            for start, end in phrase.find_spans(
                normalized if phrase.can_match_inside_address else masked
            )
        }
        if not matches or text.isascii():
            return matches
        # The end offset in `normalized` of each character of `text`.
        ends = list(accumulate(len(_NORMALIZATION_TABLE[ord(character)]) for character in text))
        return {
            (column, bisect_right(ends, start), bisect_left(ends, end) + 1)
            for column, start, end in matches
        }


def _normalize_text(text: str) -> str:
    """Casefold and decompose `text`, unify quotes and dashes, and drop invisible characters."""
    if text.isascii():
        return text.lower().replace("`", "'")
    # The table has decomposed each character, so NFD only reorders marks and keeps the length.
    return unicodedata.normalize("NFD", text.translate(_NORMALIZATION_TABLE))


def _normalize_character(character: str) -> str:
    """Return the casefolded NFKD form, an ASCII quote or dash, or "" if it is invisible."""
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    if _INVISIBLE_CHARACTER.match(character):
        return ""
    match unicodedata.category(character):
        case "Pd":
            return "-"
        # NFKD would turn a trademark sign or a superscript into a part of the word before it.
        case "So" | "No":
            return character
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())


def _is_inside_word(text: str, index: int) -> bool:
    """Return whether a split of `text` at `index` would break a word, such as "won't"."""
    if not 0 < index < len(text):
        return False
    return (
        _is_mark(text[index])
        or (_is_word_character(text[index - 1]) and _is_word_character(text[index]))
        or bool(_WORD_PUNCTUATION.match(text, index))
    )


def _is_word_character(character: str) -> bool:
    """Return whether `character` is a letter, digit or mark of a script that uses spaces."""
    is_word_part = character.isalpha() or character.isdecimal() or _is_mark(character)
    return is_word_part and not _UNSPACED_CHARACTER.match(character)


def _is_mark(character: str) -> bool:
    """Return whether `character` is a Unicode combining mark."""
    return unicodedata.category(character).startswith("M")

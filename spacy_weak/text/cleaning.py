"""The cleaning step that fitting, prediction and explanations share."""

import html
import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, filterfalse
from typing import Any

import emoji
import numpy as np

from ..utils.arrays import Array
from .boilerplate import Boilerplate, HashedPhrase
from .markup import SPACES, extract_visible_text, has_markup
from .non_answers import MAX_NON_ANSWER_LENGTH, normalize_short_text

ENTITY = re.compile(r"&#?\w{2,8};")
# Lower code points include the copyright and trademark signs, which are not used as emoji.
_FIRST_PICTOGRAPH = "\u231a"
PICTOGRAPH = re.compile(f"[{_FIRST_PICTOGRAPH}-\u2b55\U0001f000-\U0001faff]")
_SKIN_TONE = re.compile("(?<=.)[\U0001f3fb-\U0001f3ff]")
_STAR_RATING = re.compile("(\\d ?)?((?:\u2b50\ufe0f? ?)+)")
_unescape_entity = lru_cache(1000)(html.unescape)


@dataclass(frozen=True)
class Cleaner:
    """Strips markup, removes boilerplate, and replaces emoji with their names in `lang`.

    non_answers (frozenset[str]): Normalized texts that are cleaned to the empty string.
    """

    lang: str
    boilerplate: Boilerplate = field(default_factory=Boilerplate)
    non_answers: frozenset[str] = frozenset()

    def __call__(self, text: str) -> str:
        """Strip the markup and boilerplate of `text`, and replace its emoji with names."""
        if self.is_non_answer(text):
            return ""
        if "<" in text or "&" in text:
            text = strip_markup(text)
        if self.boilerplate.phrases:
            text = self.boilerplate.remove(text)
        if not text.isascii() and PICTOGRAPH.search(text):
            text = _replace_emoji(text, self.lang)
        return text

    def is_non_answer(self, text: str) -> bool:
        """Return whether `text` is one of `non_answers`, ignoring case and end punctuation."""
        if len(text) > MAX_NON_ANSWER_LENGTH or not text.strip():
            return False
        return normalize_short_text(text) in self.non_answers

    def clean_texts(self, texts: list[str]) -> list[str]:
        """Strip the markup and boilerplate of each text, and replace its emoji with names.

        Without boilerplate phrases, longer texts without markup or emoji are skipped, for speed.
        """
        if self.boilerplate.phrases:
            return list(map(self, texts))
        non_ascii = list(filterfalse(str.isascii, texts))
        may_have_emoji = _compute_max_code_points(non_ascii) >= ord(_FIRST_PICTOGRAPH)
        emoji_texts = set(compress(non_ascii, may_have_emoji))
        return [
            self(text)
            if len(text) <= MAX_NON_ANSWER_LENGTH
            or "&" in text
            or "<" in text
            or (emoji_texts and text in emoji_texts)
            else text
            for text in texts
        ]

    def to_dict(self) -> dict[str, Any]:
        """Serialize the hashed boilerplate phrases and the non-answers, but not `lang`."""
        return {
            "boilerplate": [phrase.to_list() for phrase in self.boilerplate.phrases],
            "non_answers": sorted(self.non_answers),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any], lang: str) -> Cleaner:
        """Build a cleaner for `lang` from the result of `to_dict`. "non_answers" is optional."""
        boilerplate = Boilerplate(tuple(map(HashedPhrase.from_list, saved["boilerplate"])))
        return cls(lang, boilerplate, frozenset(saved.get("non_answers", ())))


def strip_markup(text: str) -> str:
    """Return the visible text, with HTML entities decoded. It may be empty."""
    if has_markup(text):
        return extract_visible_text(text)
    return ENTITY.sub(lambda entity: _unescape_entity(entity[0]), text).strip()


def _compute_max_code_points(texts: list[str]) -> Array:
    """Return the (text_count,) highest code point of each text. Texts must be non-empty."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    return np.maximum.reduceat(codes, np.cumsum([0, *map(len, texts)])[:-1])


def _replace_emoji(text: str, lang: str) -> str:
    """Replace each emoji's first occurrence with its name in `lang`, and delete its repeats.

    A run of stars becomes a count and a name. An unsupported language gets English names.
    """
    language = lang if lang in emoji.LANGUAGES else "en"
    seen_names = set()

    def get_name(symbol: str) -> str:
        return emoji.demojize(symbol, ("", ""), language).replace("_", " ")

    def format_emoji(symbol: str, _: dict) -> str:
        """Return the emoji's name, "" if it is a repeat, or `symbol` if it is no pictograph."""
        if not PICTOGRAPH.match(symbol):
            return symbol
        name = get_name(_SKIN_TONE.sub("", symbol))
        if name in seen_names:
            return ""
        seen_names.add(name)
        return f" {name} "

    def format_rating(match: re.Match[str]) -> str:
        """Name a run of stars with its length, unless a digit gives the rating, as in "4⭐"."""
        digit = match[1] or ""
        star_count = match[2].count("⭐")
        name = get_name("⭐")
        return f"{digit} {name} " if digit and star_count == 1 else f"{digit} {star_count} {name} "

    text = _STAR_RATING.sub(format_rating, text)
    return SPACES.sub(" ", emoji.replace_emoji(text, format_emoji)).strip()

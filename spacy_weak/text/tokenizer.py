"""Subclasses of spaCy's tokenizer that accept any string and run in linear time."""

import re
from collections.abc import Callable
from typing import Any

from spacy.language import Language, create_tokenizer
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc

from .doc_utils import remember_text, remove_surrogates, replace_surrogates, tokenize_in_chunks

_MAX_CACHED_WORDS = 200_000
# These languages have affixes made of letters, so `QuickTokenizer` would change their tokens.
_LETTER_AFFIX_LANGUAGES = ("el", "id", "ms")
_LETTERS = re.compile("[a-zA-Z]*")
_TOKENIZER_SETTINGS = (
    "rules",
    "prefix_search",
    "suffix_search",
    "infix_finditer",
    "token_match",
    "url_match",
)


class LinearTokenizer(Tokenizer):
    """Tokenizes long runs of non-space characters in chunks, and lone surrogates as U+FFFD."""

    def __call__(self, string: str) -> Doc:
        doc = tokenize_in_chunks(super().__call__, replace_surrogates(string))
        # The models score the text without surrogates, as they do when it is read from a file.
        return remember_text(doc, remove_surrogates(string))


class QuickTokenizer(LinearTokenizer):
    """Produces the same tokens, but skips the affix search in words of ASCII letters."""

    def find_prefix(self, string: str) -> Any:
        """Return the length of the prefix to split off, or 0 for a word of ASCII letters."""
        return 0 if _is_ascii_word(string) else super().find_prefix(string)

    def find_suffix(self, string: str) -> Any:
        """Return the length of the suffix to split off, or 0 for a word of ASCII letters."""
        if _is_ascii_word(string) or self.suffix_search is None:
            return 0
        # A search tries every suffix at every offset, and none starts in the leading letters.
        match = self.suffix_search(string, _LETTERS.match(string).end())  # type: ignore[union-attr]
        return len(match[0]) if match else 0

    def find_infix(self, string: str) -> Any:
        """Return spaCy's infix matches, or none for a word of ASCII letters."""
        return [] if _is_ascii_word(string) else super().find_infix(string)


def make_quick_tokenizer() -> Callable[[Language], Tokenizer]:
    """Build `spacy-weak.QuickTokenizer.v1`, for [nlp.tokenizer]."""
    return _create_tokenizer


def _create_tokenizer(nlp: Language) -> Tokenizer:
    """Create a `QuickTokenizer`, or a `LinearTokenizer` if the language has letter affixes."""
    default = create_tokenizer()(nlp)
    tokenizer_class = LinearTokenizer if nlp.lang in _LETTER_AFFIX_LANGUAGES else QuickTokenizer
    settings = {name: getattr(default, name) for name in _TOKENIZER_SETTINGS}
    return tokenizer_class(nlp.vocab, max_cache_size=_MAX_CACHED_WORDS, **settings)


def _is_ascii_word(string: str) -> bool:
    """Return whether `string` is non-empty and consists only of ASCII letters."""
    return string.isascii() and string.isalpha()

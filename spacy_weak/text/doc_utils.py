"""Conversion between texts and spaCy Docs."""

import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from weakref import WeakKeyDictionary

import spacy
from spacy.language import Language
from spacy.tokens import Doc

# The key in `doc.user_data` for a text's metadata.
META_KEY = "meta"
# For languages whose tokenizer needs an optional package. "zh" makes each character a token.
SUBSTITUTE_LANGUAGES = {"ja": "zh", "th": "zh", "ko": "xx", "vi": "xx"}
_MAX_RUN_CHARACTERS = 256
_NON_SPACE_RUN = re.compile(r"\S+")
_SURROGATE = re.compile("[\ud800-\udfff]")
# `doc.text` joins the tokens on each access, which takes as long as scoring the n-grams.
_TEXT_CACHE: WeakKeyDictionary[Doc, str] = WeakKeyDictionary()


def remember_text(doc: Doc, text: str) -> Doc:
    """Cache `text` as the result of `get_doc_text(doc)`, and return `doc`."""
    _TEXT_CACHE[doc] = text
    return doc


def get_doc_text(doc: Doc) -> str:
    """Return the text that the models score: the cached text if any, else `doc.text`."""
    return _TEXT_CACHE.get(doc) or doc.text


def remove_surrogates(text: str) -> str:
    """Remove lone surrogates, which truncated emoji leave behind and tokenizers reject."""
    return text if text.isascii() else text.encode(errors="ignore").decode()


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates with U+FFFD, preserving character offsets."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def make_doc(tokenizer: Callable[[str], Doc], text: str) -> Doc:
    """Tokenize `text` in linear time, without its lone surrogates."""
    return tokenize_in_chunks(tokenizer, remove_surrogates(text))


def tokenize_in_chunks(tokenizer: Callable[[str], Doc], text: str) -> Doc:
    """Tokenize `text`, splitting each long run of non-space characters into chunks.

    spaCy's tokenizer takes quadratic time in the length of a run of punctuation.
    """
    if (
        len(text) <= _MAX_RUN_CHARACTERS
        or max(map(len, text.split()), default=0) <= _MAX_RUN_CHARACTERS
    ):
        return tokenizer(text)
    offsets = (
        offset
        for run in _NON_SPACE_RUN.finditer(text)
        for offset in range(run.start() + _MAX_RUN_CHARACTERS, run.end(), _MAX_RUN_CHARACTERS)
    )
    chunks = [tokenizer(text[start:end]) for start, end in pairwise([0, *offsets, len(text)])]
    # With every attribute, each chunk would also start a sentence.
    return Doc.from_docs(chunks, ensure_whitespace=False, attrs=["ORTH", "NORM", "SPACY"])


def has_text(doc: Doc) -> bool:
    """Return whether `doc` contains anything but whitespace."""
    if (text := _TEXT_CACHE.get(doc)) is not None:
        return bool(text.strip())
    return any(not token.is_space for token in doc)


def make_private_doc(text: str, lang: str) -> Doc:
    """Create a Doc in a separate vocabulary, so that no pipeline saves its words."""
    return make_doc(_get_private_tokenizer(lang), text)


def create_blank_pipeline(lang: str) -> Language:
    """Create a pipeline to tokenize `lang`, whether or not its optional package is installed."""
    try:
        return spacy.blank(lang)
    except ImportError:
        if lang not in SUBSTITUTE_LANGUAGES:
            raise
        return spacy.blank(SUBSTITUTE_LANGUAGES[lang])


@cache
def _get_private_tokenizer(lang: str) -> Callable[[str], Doc]:
    """Return a tokenizer for `lang` whose vocabulary belongs to no user's pipeline."""
    return create_blank_pipeline(lang).tokenizer

"""Validation that an encoder's vocabulary covers the writing system of a corpus."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from ..errors import InputError
from .transformer import Transformer

_MAX_SAMPLE_TEXTS = 200
_MAX_SAMPLE_CHARACTERS = 300
# In these scripts a character is a syllable or a word, so one token per character is normal.
_DENSE_SCRIPTS = {"CJK", "HIRAGANA", "KATAKANA", "HANGUL", "ETHIOPIC"}
_MAX_TOKENS_PER_DENSE_LETTER = 1.5
_MAX_TOKENS_PER_LETTER = 0.85
_MAX_UNKNOWN_FRACTION = 0.2


def require_supported_script(texts: Sequence[str], transformer: Transformer, lang: str) -> None:
    """Raise an InputError if most `texts` are in a script that the tokenizer does not cover.

    A tokenizer does not cover a script that it splits into letters or maps to its unknown token.
    """
    stride = 1 + len(texts) // _MAX_SAMPLE_TEXTS
    sample = [text[:_MAX_SAMPLE_CHARACTERS] for text in texts[::stride]]
    non_latin_texts = list(filter(None, map(_extract_non_latin_words, sample)))
    if 2 * len(non_latin_texts) <= len(sample):
        return
    letter_counts = Counter(map(_get_script, filter(str.isalpha, "".join(non_latin_texts))))
    script = letter_counts.most_common(1)[0][0]
    unknown_token = getattr(transformer.tokenizer.model, "unk_token", None) or "<unk>"
    unknown_id = transformer.tokenizer.token_to_id(unknown_token)
    tokens = [
        (token_id, end - start)
        for encoding in transformer.tokenize(non_latin_texts)
        for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
    ]
    unknown_letter_count = sum(length for token_id, length in tokens if token_id == unknown_id)
    max_tokens_per_letter = (
        _MAX_TOKENS_PER_DENSE_LETTER if script in _DENSE_SCRIPTS else _MAX_TOKENS_PER_LETTER
    )
    is_fragmented = len(tokens) > max_tokens_per_letter * letter_counts.total()
    if is_fragmented or unknown_letter_count > _MAX_UNKNOWN_FRACTION * letter_counts.total():
        raise InputError(
            f"Expected texts that the encoder can read, but most are in the {script} script, and "
            f"the pipeline's language is {lang!r}. Set their language, as in --lang zh or "
            'spacy.blank("zh"). If it is set, set `encoder` to a model that supports it.'
        )


def _extract_non_latin_words(text: str) -> str:
    """Return the non-Latin words of `text`, or "" if they have under a third of its letters."""
    runs = ("".join(run) for is_match, run in groupby(text, _is_non_latin_letter) if is_match)
    # A single letter is a symbol.
    words = " ".join(word for word in runs if len(word) > 1)
    return words if 3 * sum(map(str.isalpha, words)) >= sum(map(str.isalpha, text)) > 0 else ""


def _is_non_latin_letter(character: str) -> bool:
    """Return whether `character` is a letter or combining mark not named "LATIN ..." in Unicode."""
    return unicodedata.category(character)[0] in "LM" and _get_script(character) != "LATIN"


def _get_script(character: str) -> str:
    """Return the first word of the character's Unicode name, such as "LATIN" or "CJK"."""
    # NFKC maps full-width and mathematical letters to their Latin equivalents.
    return unicodedata.name(unicodedata.normalize("NFKC", character)[0], "?").split()[0]

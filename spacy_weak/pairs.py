"""Text pairs, each encoded as one string so that sheets, reports and caches can store it."""

from collections.abc import Iterable

from spacy.tokens import Doc

from .errors import InputError

PAIR_EXTENSION = "text_pair"
_SEPARATOR = "\u2016"
PAIR_MODEL_HINT = "For pairs, use `--config pairs`, or the spacy-weak.Pairs.v1 model."


def join_pair(first: str, second: str) -> str:
    """Encode two texts as one string, which is empty if either text is blank."""
    texts = [text.replace(_SEPARATOR, "||").strip() for text in (first, second)]
    return f" {_SEPARATOR} ".join(texts) if all(texts) else ""


def split_pair(text: str) -> tuple[str, str]:
    """Return the first and the second text of a string from `join_pair`."""
    first, _, second = text.partition(_SEPARATOR)
    return first.strip(), second.strip()


def get_pair_text(doc: Doc) -> str:
    """Join `doc.text` with `doc._.text_pair`, or return `doc.text` alone if that is None."""
    second = doc._.get(PAIR_EXTENSION)
    if not isinstance(second, str | None):
        raise InputError(
            f"Expected doc._.{PAIR_EXTENSION} to be a string, but got a {type(second).__name__}. "
            "Set it to the second text."
        )
    return doc.text if second is None else join_pair(doc.text, second)


def require_pairs(texts: Iterable[str]) -> None:
    """Raise `InputError` unless every text is a joined pair."""
    for text in texts:
        if _SEPARATOR not in text:
            raise InputError(
                f"Expected a pair of texts, but got only {text!r:.60}. Give the second with "
                f"--pair-column, or in doc._.{PAIR_EXTENSION}."
            )

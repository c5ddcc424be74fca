"""Non-answers: texts such as "n/a" and "-", which people type into a field that is required."""

from collections.abc import Iterable

# A longer text is never a non-answer.
MAX_NON_ANSWER_LENGTH = 24
_IGNORED_CHARACTERS = " \t\r\n.,…?!/*_-\u2013\u2014"
# The empty string stands for a text that has only punctuation.
_PLACEHOLDERS = frozenset(
    (
        *("", "n/a", "n.a", "na", "nil", "null", "none", "nothing", "nothing to add"),
        *("nothing else", "no comment", "no comments", "not applicable", "no answer"),
        *("keine", "nichts", "k.a", "keine angabe", "kein kommentar", "nada", "ninguno"),
        *("ninguna", "sin comentarios", "rien", "aucun", "néant", "niente", "nessuno"),
        *("nenhum", "geen", "niets", "n.v.t", "nvt", "无", "なし"),
    )
)
_AMBIGUOUS_ANSWERS = frozenset(
    ("no", "nope", "nein", "non", "nee", "não", "x", "not sure", "no idea", "don't know")
)
_YES_WORDS = frozenset(("yes", "ja", "oui", "sí", "si", "sì", "sim"))


def normalize_short_text(text: str) -> str:
    """Casefold `text`, and strip whitespace and sentence punctuation from both ends."""
    return text.strip(_IGNORED_CHARACTERS).casefold()


def get_known_non_answers() -> frozenset[str]:
    """Return the normalized form of every text that can be a non-answer."""
    return _PLACEHOLDERS | _AMBIGUOUS_ANSWERS


def select_non_answers(corpus: Iterable[str], meaningful_texts: Iterable[str]) -> frozenset[str]:
    """Return the normalized non-answers that apply to `corpus`.

    "No" and "not sure" can be real answers. They count only if the corpus has another non-answer,
    and no text that says only "yes".

    meaningful_texts (Iterable[str]): Texts that the user linked to a label. They are omitted.
    """
    non_answers = get_known_non_answers().difference(map(normalize_short_text, meaningful_texts))
    short_texts = {normalize_short_text(t) for t in corpus if len(t) <= MAX_NON_ANSWER_LENGTH}
    if short_texts & _PLACEHOLDERS and not short_texts & _YES_WORDS:
        return non_answers
    return non_answers - _AMBIGUOUS_ANSWERS

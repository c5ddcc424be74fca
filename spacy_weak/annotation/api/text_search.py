"""Search of the corpus by substrings, and excerpts in which the matches are marked."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from ...utils.formatting import escape_control_characters

_MAX_EXCERPT_CHARACTERS = 400
_LEADING_CONTEXT_CHARACTERS = 80


class TextSearch:
    """A case-insensitive index of `texts`. A query's terms are separated by whitespace."""

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts

    def find_texts(self, query: str) -> list[int]:
        """Return the indices of the texts that contain every term. A blank `query` has none."""
        indices: Sequence[int] = range(len(self._texts) if query.strip() else 0)
        for term in query.casefold().split():
            indices = [index for index in indices if term in self._casefolded_texts[index]]
        return list(indices)

    @cached_property
    def _casefolded_texts(self) -> list[str]:
        """The casefolded texts."""
        return list(map(str.casefold, self._texts))


def build_excerpt(text: str, query: str = "") -> list[tuple[str, bool]]:
    """Return a short part of `text` that includes its first match of a term of `query`.

    RETURNS (list[tuple[str, bool]]): Consecutive segments, each with whether it is a match.
    """
    matched_indices = _find_matched_indices(text, query)
    start = 0
    first_index = min(matched_indices, default=0)
    if first_index > _MAX_EXCERPT_CHARACTERS - _LEADING_CONTEXT_CHARACTERS:
        start = first_index - _LEADING_CONTEXT_CHARACTERS
    end = min(len(text), start + _MAX_EXCERPT_CHARACTERS)
    segments = [("…", False)] if start else []
    for is_match, indices in groupby(range(start, end), matched_indices.__contains__):
        segment = "".join(text[index] for index in indices)
        segments.append((escape_control_characters(segment), is_match))
    return [*segments, ("…", False)] if end < len(text) else segments


def _find_matched_indices(text: str, query: str) -> set[int]:
    """Return the indices of the characters of `text` that are part of a term of `query`."""
    casefolded_text = text.casefold()
    original_indices: Sequence[int] = range(len(text))
    if len(casefolded_text) != len(text):
        # Casefolding expands some characters, such as "ß" to "ss".
        original_indices = [index for index, char in enumerate(text) for _ in char.casefold()]
    return {
        index
        for term in query.casefold().split()
        for match in re.finditer(re.escape(term), casefolded_text)
        for index in original_indices[match.start() : match.end()]
    }

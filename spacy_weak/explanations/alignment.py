"""Alignment of a cleaned text with its original, for the offsets in an explanation."""

import html
import re
from collections import Counter
from collections.abc import Iterator

from ..text.cleaning import ENTITY, PICTOGRAPH
from ..text.markup import blank_markup

Span = tuple[int, int]

_TOKEN = re.compile(rf"{ENTITY.pattern}|\w+|[^\w\s]")
# After a mismatch, n-grams of these sizes are searched for, in this order.
_NGRAM_SIZES = (8, 3, 1)
# In tokens. The count of tokens that cleaning inserted is a lower bound.
_SEARCH_MARGIN = 8


def align_characters(cleaned: str, original: str) -> list[Span]:
    """Return, for each character of `cleaned`, the span of its source token in `original`."""
    tokens = list(_TOKEN.finditer(cleaned))
    sources = [
        token
        for token in _TOKEN.finditer(blank_markup(original))
        if html.unescape(token[0]).strip()
    ]
    matches = _match_tokens(
        [html.unescape(token[0]) for token in tokens],
        [html.unescape(token[0]) for token in sources],
    )
    spans: list[Span] = []
    gap_start = source_gap_start = 0
    for index, source_index in [*matches, (len(tokens), len(sources))]:
        if index > gap_start:
            gap = sources[source_gap_start:source_index] or sources[max(0, source_index - 1) :][:1]
            # An emoji's name maps to the emoji, and not to text that was removed next to it.
            gap = [token for token in gap if PICTOGRAPH.match(token[0])] or gap
            span = (gap[0].start(), gap[-1].end()) if gap else (0, len(original))
            spans += [span] * (tokens[index - 1].end() - len(spans))
        if index < len(tokens):
            spans += [sources[source_index].span()] * (tokens[index].end() - len(spans))
        gap_start, source_gap_start = index + 1, source_index + 1
    return spans + spans[-1:] * (len(cleaned) - len(spans))


def _match_tokens(tokens: list[str], sources: list[str]) -> Iterator[tuple[int, int]]:
    """Yield increasing index pairs of equal tokens, in one greedy pass.

    `difflib` takes quadratic time or worse on repetitive text such as a table.
    """
    # With one character per token, `str.find` searches for n-grams.
    codes = {token: chr(code) for code, token in enumerate(dict.fromkeys(tokens + sources))}
    encoded, encoded_sources = ("".join(map(codes.__getitem__, side)) for side in (tokens, sources))
    # A match must leave enough source tokens for the remaining tokens.
    max_shift = (Counter(sources) - Counter(tokens)).total() + _SEARCH_MARGIN
    start = 0
    is_aligned = False
    for index, code in enumerate(encoded):
        source_index = start
        if not (is_aligned and encoded_sources.startswith(code, start)):
            is_at_emoji = start < len(sources) and PICTOGRAPH.match(sources[start])
            for ngram_size in _NGRAM_SIZES:
                # A word of an emoji's name, such as "with", must not match a later word.
                end = (
                    start + 2 if is_at_emoji and ngram_size == 1 else index + max_shift + ngram_size
                )
                source_index = encoded_sources.find(encoded[index : index + ngram_size], start, end)
                if source_index >= 0:
                    break
        if is_aligned := source_index >= 0:
            yield index, source_index
            start = source_index + 1

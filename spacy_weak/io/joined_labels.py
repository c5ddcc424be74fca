"""Splitting a cell that holds several gold labels."""

import re

from ..labels import LABEL_SEPARATOR, LabelSet, normalize_name
from .review_sheet import ACCEPT_PREDICTION

_SEPARATORS = (LABEL_SEPARATOR, "#", ";", ",", "\n", "\t", "/", "+", "&")
# A list as pandas or JSON writes it in a cell: ['billing', 'delivery'].
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_LIST = re.compile(rf"\[(?:[\s,]|{_LIST_ITEM.pattern})*\]")
# The maximum number of segments into which a separator inside one label's name cuts it.
_MAX_NAME_SEGMENTS = 8


def split_labels(cell: str, labels: LabelSet) -> list[str]:
    """Split a gold label cell into names. A separator inside a label's name does not split it."""
    if labels.has_label(cell):
        return [cell]
    if _LIST.fullmatch(cell.strip()):
        return [single or double for single, double in _LIST_ITEM.findall(cell)]
    segments = [cell] if labels.exclusive else filter(str.strip, cell.split(LABEL_SEPARATOR))
    return [name for segment in segments for name in _split_at_best_separator(segment, labels)]


def _split_at_best_separator(text: str, labels: LabelSet) -> list[str]:
    """Split `text` at the first separator that gives only label names or "ok".

    Failing that, and only if labels are not exclusive, use the first separator that gives at least
    one. Return `[text]` if no separator qualifies, or if `text` is itself a label.
    """
    if labels.has_label(text):
        return [text]
    candidates = [
        _split_at(text, separator, labels) for separator in _SEPARATORS if separator in text
    ]
    # If only some names are valid, the caller's error message quotes the invalid one.
    partial_matches = []
    for names in candidates:
        is_valid = [
            labels.has_label(name) or normalize_name(name) == ACCEPT_PREDICTION for name in names
        ]
        if any(is_valid):
            if all(is_valid):
                return names
            partial_matches.append(names)
    return partial_matches[0] if partial_matches and not labels.exclusive else [text]


def _split_at(text: str, separator: str, labels: LabelSet) -> list[str]:
    """Split `text` at `separator`, keeping together the segments that form one label's name."""
    segments = text.split(separator)
    names = []
    start = 0
    while start < len(segments):
        ends = range(min(len(segments), start + _MAX_NAME_SEGMENTS), start + 1, -1)
        label_ends = (end for end in ends if labels.has_label(separator.join(segments[start:end])))
        end = next(label_ends, start + 1)
        names.append(separator.join(segments[start:end]).strip())
        start = end
    return list(filter(None, names))

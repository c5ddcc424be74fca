"""Detection of catch-all, negated, uninformative and duplicate label names."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

from ..errors import InputError, format_values
from .label import Label, normalize_name
from .label_set import LabelSet

_CATCH_ALLS = re.compile(
    r"others?|neither|none|none of (the above|these)|(any|every|some)thing else|(the )?rest|misc\.?"
    r"|miscellaneous|unknown|unclear|un(categori[sz]ed|classified|related)|irrelevant|off.topic"
    r"|n/a|not (applicable|relevant|sure)|(can.?t|cannot) tell|sonstiges?|andere[sr]?|autres?"
    r"|otr[oa]s?|outr[oa]s?|altro|overige?|inne|другое|прочее|其他|その他|기타"
)
_NEGATION = re.compile(
    r"(not?|non|nicht|keine?|pas|não|niet|nie|не)([ -]| an? | about )|non|[非不]"
)
_PLACEHOLDERS = re.compile(
    r"[a-z]|\d+|yes|no|true|false|cat|category|class|label|type|group|topic|cluster|code|tag"
)
_TOKEN = re.compile(r"\d+|[^\W\d]+")
_HYPHEN = re.compile(r"(?<=\w)-(?=\w)")
_PLURAL = re.compile(r"(?<=\w{3})(ies|e?s|[ey])\b")


def find_catch_all_label(labels: LabelSet) -> int | None:
    """Return the column of the label with a catch-all name, such as "other" or "neither".

    Return None unless there is exactly one, and it has no keywords, description or prototypes.

    The embedding of such a name does not describe its texts.
    """
    columns = [
        column
        for column, label in enumerate(labels.labels)
        if _CATCH_ALLS.fullmatch(_normalize_phrase(label))
    ]
    return columns[0] if len(columns) == 1 and labels.labels[columns[0]].is_name_only else None


def find_negated_label(labels: LabelSet) -> int | None:
    """Return the column of the label that negates the other of two labels, as "not spam" does.

    Return None if there is none, or if it has keywords, a description or prototypes.
    """
    if len(labels.labels) != 2:
        return None
    for column, label in enumerate(labels.labels):
        phrase = _normalize_phrase(label)
        other_phrase = _normalize_phrase(labels.labels[1 - column])
        if phrase.endswith(other_phrase) and _NEGATION.fullmatch(phrase.removesuffix(other_phrase)):
            return column if label.is_name_only else None
    return None


def find_uninformative_labels(labels: LabelSet, names_with_examples: Collection[str]) -> list[str]:
    """Return the placeholder names, such as "CAT_A" or "yes", that have no hints or examples."""
    return [
        label.name
        for label in _select_name_only_labels(labels, names_with_examples)
        if (tokens := _TOKEN.findall(_normalize_phrase(label)))
        and all(map(_PLACEHOLDERS.fullmatch, tokens))
    ]


def find_duplicate_labels(
    labels: LabelSet, names_with_examples: Collection[str]
) -> list[list[str]]:
    """Return the groups of sibling names that differ only by a plural ending.

    Labels with keywords, a description, prototypes or examples are ignored.
    """
    candidates = _select_name_only_labels(labels, names_with_examples)
    return _group_siblings(candidates, key=lambda label: _PLURAL.sub("", _normalize_phrase(label)))


def check_no_duplicate_labels(labels: LabelSet, names_with_examples: Collection[str]) -> None:
    """Raise an `InputError` if siblings have the same words, and no hints or examples."""
    candidates = _select_name_only_labels(labels, names_with_examples)
    if groups := _group_siblings(candidates, key=_normalize_phrase):
        raise InputError(
            f"Expected distinct labels, but {format_values(groups[0])} are the same words, and "
            "would split one class in two. Remove one, or give each a description."
        )


def _select_name_only_labels(labels: LabelSet, names_with_examples: Collection[str]) -> list[Label]:
    """Return the labels that have no keywords, description, prototypes or examples."""
    return [
        label
        for label in labels.labels
        if label.is_name_only and label.name not in names_with_examples
    ]


def _group_siblings(labels: list[Label], key: Callable[[Label], str]) -> list[list[str]]:
    """Return each group of two or more names that have the same parents and the same `key`."""
    groups = defaultdict(list)
    for label in labels:
        groups[frozenset(label.parents), key(label)].append(label.name)
    return [names for names in groups.values() if len(names) > 1]


def _normalize_phrase(label: Label) -> str:
    """Return the label's name as casefolded words, with hyphens replaced by spaces."""
    return _HYPHEN.sub(" ", normalize_name(label.phrase))

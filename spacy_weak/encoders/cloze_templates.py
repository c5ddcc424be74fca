"""Cloze patterns, and verbalizers: the words that represent each label at a mask."""

import re
from collections.abc import Sequence
from typing import Any

from ..errors import InputError, format_values
from ..labels import LabelSet

TEXT, PAIR, MASK = "{text}", "{pair}", "{mask}"
PATTERN_FAMILIES = {
    "topic": ("{mask} News: {text}", "{text} Topic: {mask}.", "{text} This is about {mask}."),
    "sentiment": (
        "{text} It was {mask}.",
        "{text} All in all, it was {mask}.",
        "Just {mask}! {text}",
    ),
    "intent": (
        "{text} I need help with {mask}.",
        "{text} This request is about {mask}.",
        "{text} The answer is a {mask}.",
    ),
    "pairs": (
        "{text} {mask}, {pair}",
        '"{pair}"? {mask}, "{text}"',
        "{text} Question: {pair} Is that true? Answer: {mask}.",
    ),
}
# A mask for each family, so that one forward pass over a text fills them all.
MULTI_MASK_PATTERN = "Topic: {mask}. {text} All in all, it was {mask}. The answer is a {mask}."

# Per label: its primary word, then any synonyms.
Verbalizer = list[list[str]]


def split_pattern(pattern: str) -> list[str]:
    """Split a cloze prompt into literal text (even indices) and placeholders (odd indices)."""
    return re.split(f"({'|'.join(map(re.escape, (TEXT, PAIR, MASK)))})", pattern)


def get_mask_names(pattern: str) -> list[str]:
    """Return a unique name per mask of a cloze prompt: its number and the preceding words."""
    segments = split_pattern(pattern)
    contexts = [
        literal.lstrip(".,!? ")
        for literal, placeholder in zip(segments[::2], segments[1::2], strict=False)
        if placeholder == MASK
    ]
    return [f"blank {number} ({context}{MASK})" for number, context in enumerate(contexts, 1)]


def check_pattern(pattern: Any, several_masks: bool = False) -> str:
    """Return the cloze prompt `pattern`, or raise an InputError if its placeholders are invalid.

    several_masks (bool): Whether to allow more than one mask.
    """
    is_valid = (
        isinstance(pattern, str)
        and pattern.count(TEXT) == 1
        and pattern.count(PAIR) <= 1
        and (MASK in pattern if several_masks else pattern.count(MASK) == 1)
    )
    if not is_valid:
        raise InputError(
            f"Expected a pattern with one {TEXT} and one {MASK}, but got {pattern!r:.100}. "
            f"Write it as {PATTERN_FAMILIES['sentiment'][0]!r}."
        )
    return pattern


def resolve_patterns(setting: Any, for_pairs: bool = False) -> list[str]:
    """Expand the `patterns` setting into a list of distinct cloze prompt templates.

    setting (Any): A pattern, a family's name, a list of those, or None for every family.
    for_pairs (bool): Whether None selects the family for text pairs or those for single texts.
    """
    if setting is None:
        setting = [family for family in PATTERN_FAMILIES if (family == "pairs") == for_pairs]
    entries = setting if isinstance(setting, list | tuple) and setting else [setting]
    patterns: list[str] = []
    for entry in entries:
        if isinstance(entry, str) and entry.strip().isalpha():
            family = entry.strip().lower()
            if family not in PATTERN_FAMILIES:
                raise InputError(
                    f"Expected a pattern or one of {format_values(PATTERN_FAMILIES)}, "
                    f"but got {entry!r}. "
                    f"Choose one of those, or write it as {PATTERN_FAMILIES['sentiment'][0]!r}."
                )
            patterns += PATTERN_FAMILIES[family]
        else:
            patterns.append(check_pattern(entry))
    return list(dict.fromkeys(patterns))


def check_words(setting: Any) -> None:
    """Raise an InputError unless the `words` setting is None or a list of [label, word, ...].

    It is not a dict, because spaCy's config corrupts some keys that are valid label names.
    """

    def is_valid_row(row: Any) -> bool:
        has_words = isinstance(row, list | tuple) and len(row) > 1
        return has_words and all(isinstance(word, str) and word.strip() for word in row)

    if setting is None:
        return
    if not (isinstance(setting, list | tuple) and all(map(is_valid_row, setting))):
        raise InputError(
            f"Expected `words` to list a label and then its words, but got {setting!r:.100}. "
            'Write it as [["negative", "bad"], ["positive", "good", "great"]].'
        )


def make_verbalizer(
    labels: LabelSet,
    overrides: Sequence[Sequence[str]] | None = None,
    default: Verbalizer | None = None,
) -> Verbalizer:
    """Return, for each label, the words that stand for it at a cloze prompt's mask.

    overrides (Sequence | None): Rows of [label, word, ...], which replace those labels' words.
    default (Verbalizer | None): The words before overrides, modified in place. If None, each
        label's name and keywords.
    """
    verbalizer = default or [[label.phrase, *label.keywords] for label in labels.labels]
    named_labels = LabelSet(labels.labels)
    for name, *words in overrides or ():
        column = named_labels.find_gold_columns([name], "`words`")[0]
        verbalizer[column] = [word.strip() for word in words]
    return verbalizer

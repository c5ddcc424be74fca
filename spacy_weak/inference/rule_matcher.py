"""Matching of the labels' patterns, which override the model's predictions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import spacy
from spacy.language import Language
from spacy.matcher import Matcher

from ..labels import LabelSet
from ..text.doc_utils import SUBSTITUTE_LANGUAGES, make_doc
from ..utils.arrays import Array
from .phrase_matcher import Match, PhraseIndex

# Far greater than any logit that a model produces.
_OVERRIDE_LOGIT = 1000
_SPACES = re.compile(r"\s+")


@dataclass(frozen=True)
class RuleMatcher:
    """Match the labels' phrases and token patterns, and override the model's logits."""

    labels: LabelSet
    lang: str

    def __bool__(self) -> bool:
        """Return whether any label has a pattern."""
        return self._has_patterns

    def __reduce__(self) -> tuple[type, tuple[LabelSet, str]]:
        return RuleMatcher, (self.labels, self.lang)

    def find_matches(self, texts: Sequence[str]) -> dict[int, list[Match]]:
        """Map each text's index to its (label column, start, end) pattern matches, if it has any.

        The offsets refer to `collapse_whitespace(text)`.
        """
        if not self:
            return {}
        matches = {
            row: self._phrase_index.find_matches(collapse_whitespace(text))
            for row, text in enumerate(texts)
            if self._phrase_index.may_match(text)
        }
        for row, match in self._find_token_matches(texts):
            matches.setdefault(row, set()).add(match)
        return {row: sorted(matches[row]) for row in sorted(matches) if matches[row]}

    def get_label_masks(self, texts: Sequence[str]) -> dict[int, Array]:
        """Map the index of each text that matches a label's pattern to a (label_count,) mask.

        For exclusive labels, the mask selects candidates: the leaves at or under the matched
        labels. Otherwise it selects the matched labels and their parents. The labels are in model
        order.
        """
        taxonomy = self.labels.to_model_order().taxonomy
        masks = {}
        for row, matches in self.find_matches(texts).items():
            columns = {column for column, _, _ in matches}
            masks[row] = mask = np.zeros(len(self.labels.names), bool)
            if self.labels.exclusive:
                for column in taxonomy.remove_ancestors(columns):
                    mask[taxonomy.descendants[column]] = True
                mask &= taxonomy.is_leaf
            else:
                mask[list(taxonomy.add_parents(columns))] = True
        return masks

    def override_logits(self, logits: Array, masks: dict[int, Array]) -> Array:
        """Return a copy of `logits`, adjusted so that the pattern-matched labels are predicted.

        If several exclusive labels match a text, the model's logits decide among them.

        logits (Array): Shape (text_count, label_count).
        masks (dict[int, Array]): The result of `get_label_masks`.
        """
        logits = logits.copy()
        for row, mask in masks.items():
            if self.labels.exclusive:
                logits[row, ~mask] -= _OVERRIDE_LOGIT
            else:
                logits[row, mask] += _OVERRIDE_LOGIT
        return logits

    @cached_property
    def _has_patterns(self) -> bool:
        """Whether any label has a string pattern or a token pattern."""
        return any(label.patterns for label in self.labels.labels)

    def _find_token_matches(self, texts: Sequence[str]) -> Iterator[tuple[int, Match]]:
        """Yield each match of a token pattern, with the row of its text."""
        if (matcher := self._token_matcher) is None:
            return
        # Otherwise the vocabulary keeps every word that it has seen.
        with self._nlp.memory_zone():
            for row, text in enumerate(texts):
                doc = make_doc(self._nlp.tokenizer, collapse_whitespace(text))
                for key, start, end in matcher(doc):
                    span = doc[start:end]
                    yield row, (int(doc.vocab.strings[key]), span.start_char, span.end_char)

    def _get_patterns[PatternType](
        self, pattern_type: type[PatternType]
    ) -> list[tuple[int, PatternType]]:
        """Return each pattern of `pattern_type`, with its label's column in the model."""
        return [
            (column, pattern)
            for column, label in enumerate(self.labels.to_model_order().labels)
            for pattern in label.patterns
            if isinstance(pattern, pattern_type)
        ]

    @cached_property
    def _phrase_index(self) -> PhraseIndex:
        """The search index of the labels' string patterns, as opposed to their token patterns."""
        return PhraseIndex(self._get_patterns(str))

    @cached_property
    def _nlp(self) -> Language:
        """A blank spaCy pipeline for token patterns, which tokenizes alike on any installation."""
        return spacy.blank(SUBSTITUTE_LANGUAGES.get(self.lang, self.lang))

    @cached_property
    def _token_matcher(self) -> Matcher | None:
        """A spaCy `Matcher` of the labels' token patterns, or None if there are none."""
        if not (patterns := self._get_patterns(list)):
            return None
        matcher = Matcher(self._nlp.vocab)
        for column, pattern in patterns:
            matcher.add(str(column), [pattern], greedy="LONGEST")
        return matcher


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace with one space, and strip both ends."""
    return _SPACES.sub(" ", text).strip()

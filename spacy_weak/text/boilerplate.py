"""Boilerplate as a pipeline saves it: hashed phrases, and their removal from a text."""

# ruff: noqa: RUF001

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zlib import crc32

from .ngrams import UNSPACED_SCRIPTS

# A shorter phrase matches only whole lines, or the name of a form field.
MIN_PHRASE_WORDS = 4
SENTENCE_END = re.compile(r"(?<=\n)|(?<=[.!?:|][ \t])|(?<=[。！？：])")
_WORD = re.compile(f"[^\\W{UNSPACED_SCRIPTS}]+|[{UNSPACED_SCRIPTS}]")
_SEPARATOR_LINE = re.compile(r"[-_=*~|\s]*")


@dataclass(frozen=True)
class SegmentedText:
    """A text split into sentences and lowercase words. All indices refer to `words`.

    sentence_ends (dict[int, bool]): Maps the exclusive end index of each sentence to whether a
        line or the name of a form field also ends there.
    line_starts (set[int]): The index of the first word of each line.
    """

    sentences: list[str]
    words: list[str]
    sentence_ends: dict[int, bool]
    line_starts: set[int]

    @classmethod
    def from_text(cls, text: str) -> SegmentedText:
        """Split `text` into sentences and lowercase words, recording sentence and line bounds."""
        sentences = SENTENCE_END.split(text)
        words: list[str] = []
        sentence_ends = {}
        line_starts = {0}
        for sentence in sentences:
            words += map(str.lower, _WORD.findall(sentence))
            end = len(words)
            if sentence.endswith("\n"):
                line_starts.add(end)
            sentence_ends[end] = end in line_starts or sentence.rstrip().endswith((":", "："))
        sentence_ends[len(words)] = True
        return cls(sentences, words, sentence_ends, line_starts)

    def can_be_phrase(self, start: int, end: int) -> bool:
        """Return whether `words[start:end]` is long enough to be a boilerplate phrase.

        It must have at least four words, or be a whole line. The name of a form field at the start
        of a line counts as a line.
        """
        is_line = start in self.line_starts and self.sentence_ends[end]
        return start >= 0 and (end - start >= MIN_PHRASE_WORDS or is_line)

    def is_detached(self, start: int, end: int) -> bool:
        """Return whether `words[start:end]` starts a sentence or ends the text."""
        return not start or start in self.sentence_ends or end == len(self.words)

    def get_word_spans(self) -> list[tuple[int, int]]:
        """Return the start and end character offsets of each word."""
        return [word.span() for word in _WORD.finditer("".join(self.sentences))]

    def remove_words(self, indices: set[int]) -> str:
        """Return the text with each sentence truncated at its first word in `indices`.

        Separator lines, such as "-----", are removed too.
        """
        remainders = []
        first_index = 0
        for sentence in self.sentences:
            offsets = [word.start() for word in _WORD.finditer(sentence)]
            cut_index = next((i for i in range(len(offsets)) if first_index + i in indices), None)
            if cut_index is None and not _SEPARATOR_LINE.fullmatch(sentence):
                remainders.append(sentence)
            elif cut_index:
                remainders.append(f"{sentence[: offsets[cut_index]].rstrip(' -–—')} ")
            first_index += len(offsets)
        return "".join(remainders).strip()


@dataclass(frozen=True)
class HashedPhrase:
    """A phrase that ends a sentence. Only some words are hashed; the others match any word.

    word_count (int): The length of the phrase, including the words that are not hashed.
    offsets (tuple[int, ...]): Each hashed word's distance from the end, in ascending order.
    anchor_hash (int): The hash of the word at `offsets[0]`.
    phrase_hash (int): The hash of the words at all `offsets`.
    """

    word_count: int
    offsets: tuple[int, ...]
    anchor_hash: int
    phrase_hash: int

    @classmethod
    def from_words(cls, words: Sequence[str], is_hashed: Sequence[bool]) -> HashedPhrase:
        """Hash those of `words` for which `is_hashed` is true. The others become wildcards."""
        offsets = tuple(offset for offset in range(1, len(words) + 1) if is_hashed[-offset])
        anchor_hash = _hash_words(words, len(words), offsets[:1])
        return cls(len(words), offsets, anchor_hash, _hash_words(words, len(words), offsets))

    def to_list(self) -> list[Any]:
        """Serialize the phrase. The order of the items is part of the saved format."""
        return [self.word_count, list(self.offsets), self.anchor_hash, self.phrase_hash]

    @classmethod
    def from_list(cls, saved: Sequence[Any]) -> HashedPhrase:
        """Restore a phrase from the result of `to_list`."""
        word_count, offsets, anchor_hash, phrase_hash = saved
        return cls(word_count, tuple(offsets), anchor_hash, phrase_hash)


# Phrases by their first offset, and then by their anchor hash.
_PhraseIndex = dict[int, dict[int | None, list[HashedPhrase]]]


@dataclass(frozen=True)
class Boilerplate:
    """The phrases that cleaning removes from every text."""

    phrases: tuple[HashedPhrase, ...] = ()

    def remove(self, text: str) -> str:
        """Return `text` without its boilerplate phrases, or unchanged if nothing would remain."""
        segmented = SegmentedText.from_text(text)
        indices = {i for start, end in self._find_matches(segmented) for i in range(start, end)}
        if not indices:
            return text
        return segmented.remove_words(indices) or text

    def _find_matches(self, text: SegmentedText) -> Iterator[tuple[int, int]]:
        """Yield the start and end word indices of each boilerplate phrase in `text`."""
        for end in text.sentence_ends:
            for offset, phrases_by_anchor in self._index.items():
                anchor_hash = crc32(text.words[end - offset].encode()) if offset <= end else None
                for phrase in phrases_by_anchor.get(anchor_hash, ()):
                    start = end - phrase.word_count
                    if (
                        text.can_be_phrase(start, end)
                        and _hash_words(text.words, end, phrase.offsets) == phrase.phrase_hash
                    ):
                        yield start, end

    @cached_property
    def _index(self) -> _PhraseIndex:
        """The phrases, keyed by the offset and then the hash of their last hashed word."""
        index: _PhraseIndex = {}
        for phrase in self.phrases:
            phrases_by_anchor = index.setdefault(phrase.offsets[0], {})
            phrases_by_anchor.setdefault(phrase.anchor_hash, []).append(phrase)
        return index


def _hash_words(words: Sequence[str], end: int, offsets: Sequence[int]) -> int:
    """Return the CRC-32 of the words at `offsets` before index `end`."""
    return crc32(" ".join([words[end - offset] for offset in offsets]).encode())

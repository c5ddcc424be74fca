"""Detection of boilerplate: phrases that recur across texts with unrelated content.

The `noisy_text` benchmark measures what these thresholds remove, and their cost on a clean corpus.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.sparse import csr_matrix

from ..text.boilerplate import MIN_PHRASE_WORDS, Boilerplate, HashedPhrase, SegmentedText
from ..text.cleaning import strip_markup
from ..text.ngrams import HashedTfidfVocabulary
from ..utils.arrays import Array
from .ngram_counts import count_ngrams

# A phrase must occur in this number of the sampled texts, and in this fraction of them.
MIN_PHRASE_COUNT = 12
_MIN_PHRASE_FRACTION = 0.02
_MAX_SAMPLE_TEXTS = 2000
_MAX_TEXT_CHARACTERS = 20_000
# Boilerplate starts a sentence or ends the text in this fraction of its occurrences. Idioms do not.
_MIN_DETACHED_FRACTION = 0.8
# Removing less than this fraction of the average text is not worth a search in every prediction.
_MIN_REMOVED_FRACTION = 0.02
# A phrase is a message if this fraction of its texts have no other content.
_MIN_STANDALONE_FRACTION = 0.05
# Texts whose mean similarity exceeds the corpus's by this factor share a topic, not only a phrase.
_MAX_SIMILARITY_RATIO = 1.5
# Replaces each word that is not purely alphabetic.
_NUMBER_PLACEHOLDER = "0"

_Words = tuple[str, ...]
# A text's row in the sample, and the exclusive end index of a phrase among its words.
_Occurrence = tuple[int, int]


@dataclass(frozen=True)
class BoilerplatePhrase:
    """A removed phrase, for the report.

    text (str): The phrase as it is written in one of the texts.
    share (float): The fraction of the sampled texts that contain it.
    """

    text: str
    share: float


@dataclass(frozen=True)
class _Candidate:
    """A recurring phrase, its text in one occurrence, and the sample rows that contain it."""

    phrase: HashedPhrase
    text: str
    rows: list[int]


def find_boilerplate(
    counts: Mapping[str, int],
    is_public: Callable[[list[str]], Array],
    find_evidence: Callable[[list[str], Array, list[str]], Array] | None = None,
) -> tuple[Boilerplate, list[BoilerplatePhrase]]:
    """Find a corpus's recurring boilerplate phrases, such as signatures, to remove from texts.

    counts (Mapping[str, int]): How often each distinct text occurs.
    is_public (Callable): Which words may be hashed. Names and codes must not be confirmable.
    find_evidence (Callable | None): `find_evidence_phrases` with its `score` bound. The phrases
        that it selects are not removed. If None, recurrence alone decides.
    RETURNS (tuple): The hashed phrases, and their descriptions in descending order of frequency.
    """
    short_texts = [text for text in counts if len(text) <= _MAX_TEXT_CHARACTERS]
    raw_sample = random.Random(0).sample(short_texts, min(_MAX_SAMPLE_TEXTS, len(short_texts)))
    sample = [strip_markup(text) or text for text in raw_sample]
    text_counts = np.array([counts[text] for text in raw_sample])
    candidates = list(_find_candidates(sample, text_counts, is_public))
    boilerplate = _build_boilerplate(candidates, sample)
    if boilerplate.phrases and find_evidence:
        occurrences = np.array([np.isin(np.arange(len(sample)), c.rows) for c in candidates])
        remainders = list(map(boilerplate.remove, sample))
        is_evidence = find_evidence([c.text for c in candidates], occurrences, remainders)
        if is_evidence.any():
            candidates = list(compress(candidates, ~is_evidence))
            boilerplate = _build_boilerplate(candidates, sample)
    if not boilerplate.phrases:
        return boilerplate, []
    return boilerplate, _describe_candidates(candidates, len(sample))


def _find_candidates(
    sample: list[str], text_counts: Array, is_public: Callable[[list[str]], Array]
) -> Iterator[_Candidate]:
    """Yield candidate boilerplate: recurring, topic-independent phrases that are safe to hash.

    text_counts (Array): Shape (text_count,), how often each text of `sample` is in the corpus.
    """
    texts = [SegmentedText.from_text(_remove_quoted_lines(text)) for text in sample]
    min_text_count = max(MIN_PHRASE_COUNT, _MIN_PHRASE_FRACTION * len(texts))
    phrases = dict(_find_recurring_phrases(texts, min_text_count))
    for words in _select_uninformative_phrases(phrases, texts, text_counts):
        is_hashed = (is_public(list(words)) & np.not_equal(words, _NUMBER_PLACEHOLDER)).tolist()
        # With fewer hashed words, the phrase would match unrelated text.
        if 2 * sum(is_hashed) >= min(len(words), MIN_PHRASE_WORDS + 1):
            first_row, end = min(phrases[words])
            yield _Candidate(
                phrase=HashedPhrase.from_words(words, is_hashed),
                text=_extract_phrase_text(texts[first_row], end - len(words), end),
                rows=sorted({row for row, _ in phrases[words]}),
            )


def _extract_phrase_text(text: SegmentedText, start: int, end: int) -> str:
    """Return `text.words[start:end]` with the original case and punctuation, on one line."""
    spans = text.get_word_spans()
    return " ".join("".join(text.sentences)[spans[start][0] : spans[end - 1][1]].split())


def _describe_candidates(candidates: list[_Candidate], text_count: int) -> list[BoilerplatePhrase]:
    """Return a `BoilerplatePhrase` per candidate that is no substring of another.

    The most frequent phrase comes first.
    """
    shares = {candidate.text: len(candidate.rows) / text_count for candidate in candidates}
    phrases = [
        BoilerplatePhrase(text, share)
        for text, share in shares.items()
        if sum(text in other for other in shares) == 1
    ]
    return sorted(phrases, key=lambda phrase: -phrase.share)


def _build_boilerplate(candidates: list[_Candidate], sample: list[str]) -> Boilerplate:
    """Return a `Boilerplate` that removes the phrases of `candidates`.

    It has no phrases if it would remove less than 2% of the average text in `sample`.
    """
    boilerplate = Boilerplate(tuple(dict.fromkeys(candidate.phrase for candidate in candidates)))
    removed_fractions = (1 - len(boilerplate.remove(text)) / len(text) for text in sample)
    if candidates and np.mean(list(removed_fractions)) >= _MIN_REMOVED_FRACTION:
        return boilerplate
    return Boilerplate()


def _remove_quoted_lines(text: str) -> str:
    """Remove lines that start with ">". They are one person's message, however often quoted."""
    return "\n".join(line for line in text.split("\n") if not line.lstrip().startswith(">"))


def _find_recurring_phrases(
    texts: list[SegmentedText], min_text_count: float
) -> Iterator[tuple[_Words, list[_Occurrence]]]:
    """Yield the phrases that end a sentence in `min_text_count` texts, with their occurrences.

    A phrase is extended backwards word by word. Once it has four words, it is extended only by a
    word that precedes the majority of its occurrences.
    """
    masked_words = [
        [word if word.isalpha() else _NUMBER_PLACEHOLDER for word in text.words] for text in texts
    ]
    sentence_ends = [(row, end) for row, text in enumerate(texts) for end in text.sentence_ends]
    stack: list[tuple[_Words, list[_Occurrence]]] = [((), sentence_ends)]
    while stack:
        words, occurrences = stack.pop()
        by_previous_word: dict[str, list[_Occurrence]] = defaultdict(list)
        for row, end in occurrences:
            start = end - len(words)
            by_previous_word[masked_words[row][start - 1] if start > 0 else ""].append((row, end))
        is_long = len(words) >= MIN_PHRASE_WORDS
        # The occurrences that count for this phrase, and not only for a longer one.
        matches: list[_Occurrence] = []
        for word, group in by_previous_word.items():
            is_majority = 2 * len(group) > len(occurrences)
            if word and _count_texts(group) >= min_text_count and (is_majority or not is_long):
                stack.append(((word, *words), group))
                if is_long:
                    continue
            matches += [
                (row, end) for row, end in group if texts[row].can_be_phrase(end - len(words), end)
            ]
        if words and _count_texts(matches) >= min_text_count:
            detached_count = sum(
                texts[row].is_detached(end - len(words), end) for row, end in matches
            )
            if detached_count >= _MIN_DETACHED_FRACTION * len(matches):
                yield words, matches


def _count_texts(occurrences: list[_Occurrence]) -> int:
    """Count the distinct texts among `occurrences`."""
    return len({row for row, _ in occurrences})


def _select_uninformative_phrases(
    phrases: dict[_Words, list[_Occurrence]], texts: list[SegmentedText], text_counts: Array
) -> Iterator[_Words]:
    """Yield the phrases that are neither a whole message nor specific to one topic."""
    if not phrases:
        return
    remainders = _remove_phrases(phrases, texts)
    is_empty = np.array([not remainder for remainder in remainders])
    counts = count_ngrams(remainders)
    vectors = HashedTfidfVocabulary.from_counts(counts, counts.nnz).transform(counts)
    max_similarity = _MAX_SIMILARITY_RATIO * _compute_mean_cosine(vectors)

    def compute_empty_fraction(mask: Array) -> float:
        """Return the fraction of the texts in `mask` that are empty without the phrases."""
        return np.average(is_empty[mask], weights=text_counts[mask])

    for words, occurrences in phrases.items():
        has_phrase = np.isin(np.arange(len(texts)), [row for row, _ in occurrences])
        standalone_fraction = compute_empty_fraction(has_phrase)
        # If many texts are canned messages, a signature's texts also have empty remainders.
        baseline = standalone_fraction if has_phrase.all() else compute_empty_fraction(~has_phrase)
        is_message = standalone_fraction >= _MIN_STANDALONE_FRACTION + 2 * baseline
        if not is_message and _compute_mean_cosine(vectors[has_phrase]) <= max_similarity:
            yield words


def _remove_phrases(
    phrases: dict[_Words, list[_Occurrence]], texts: list[SegmentedText]
) -> list[str]:
    """Return each text without its occurrences of `phrases`."""
    word_indices: list[set[int]] = [set() for _ in texts]
    for words, occurrences in phrases.items():
        for row, end in occurrences:
            word_indices[row].update(range(end - len(words), end))
    return [text.remove_words(indices) for text, indices in zip(texts, word_indices, strict=True)]


def _compute_mean_cosine(vectors: csr_matrix) -> float:
    """Return the mean cosine similarity over all pairs of nonzero rows, which have unit length."""
    row_count = (vectors.getnnz(axis=1) > 0).sum()
    total = np.asarray(vectors.sum(axis=0))
    return float((total**2).sum() - row_count) / max(1, row_count * (row_count - 1))

"""The first step of a fit: clean, deduplicate, sample and index the input texts."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from ..capabilities import get_capabilities
from ..encoders.sentence_encoder import SentenceEncoder
from ..errors import InputError
from ..features.boilerplate_detection import BoilerplatePhrase, find_boilerplate
from ..features.metadata import Meta, Metadata
from ..features.phrase_evidence import find_evidence_phrases
from ..features.privacy_filter import is_public
from ..labels.name_validation import find_uninformative_labels
from ..models.text_scorer import TextScorer
from ..text.cleaning import Cleaner
from ..text.non_answers import get_known_non_answers, select_non_answers
from ..text.passage_selection import PassageSelector
from ..utils.arrays import Array
from ..utils.progress import show_progress
from .corpus import TrainingCorpus
from .sampling import sample_corpus
from .settings import FitSettings
from .validation import FitInput, merge_targets

# With more labels, embedding their names would delay a loaded pipeline's first long text.
_MAX_LABELS_FOR_PASSAGES = 1000
_MAX_PASSAGE_CALIBRATION_TEXTS = 1000


def prepare_training_corpus(
    settings: FitSettings, fit_input: FitInput
) -> tuple[TrainingCorpus, TextScorer]:
    """Clean and index the validated arguments of `fit`.

    RETURNS (tuple): The corpus, and a scorer that cleans new texts in the same way.
    """
    scorer = TextScorer(settings.output_labels, settings.lang, None, None, settings.model)
    boilerplate: list[BoilerplatePhrase] = []
    if settings.clean:
        scorer, boilerplate = learn_cleaning(scorer, fit_input.counts, fit_input.example_targets)
    corpus = _index_corpus(settings, fit_input, scorer, boilerplate)
    if fit_input.meta_records is not None and not get_capabilities(settings.method).reads_metadata:
        warnings.warn("This method does not read metadata; auto and micol do.", stacklevel=4)
    return corpus, scorer


def learn_cleaning(
    scorer: TextScorer, counts: Counter[str], example_texts: Iterable[str] = ()
) -> tuple[TextScorer, list[BoilerplatePhrase]]:
    """Detect the corpus's boilerplate and non-answers, and calibrate passage selection.

    counts (Counter[str]): The occurrences of each raw text.
    RETURNS (tuple): A copy of `scorer` that applies them, and the boilerplate phrases.
    """
    model, labels, lang = scorer.model, scorer.labels, scorer.lang

    def compute_public_mask(words: list[str]) -> Array:
        encoder = cast(SentenceEncoder, model.get_encoders(labels, lang)[0])
        return is_public(words, encoder.transformer)

    has_informative_names = 2 * len(find_uninformative_labels(labels, set())) <= len(labels.labels)
    score = scorer.score_by_names if has_informative_names else None
    find_evidence = partial(find_evidence_phrases, score=score)
    boilerplate, phrases = find_boilerplate(counts, compute_public_mask, find_evidence)
    cleaner = Cleaner(lang, boilerplate, _find_non_answers(scorer, counts, example_texts))
    passages = None
    if model.keeps_encoder and len(labels.names) <= _MAX_LABELS_FOR_PASSAGES:
        sample = list(counts)[:: 1 + len(counts) // _MAX_PASSAGE_CALIBRATION_TEXTS]
        cleaned_sample = list(filter(None, map(cleaner, sample)))
        passages = PassageSelector.from_texts(cleaned_sample, scorer.compute_relevance)
    return replace(scorer, cleaner=cleaner, passages=passages), phrases


def _find_non_answers(
    scorer: TextScorer, corpus: Iterable[str], example_texts: Iterable[str]
) -> frozenset[str]:
    """Return the non-answers, without those that an example or a label's record gives a label."""
    known_texts = list(get_known_non_answers())
    meaningful_texts = [
        *example_texts,
        *(known_texts[i] for i in scorer.match_patterns(known_texts)),
    ]
    for label in scorer.labels.labels:
        meaningful_texts += [label.phrase, *label.keywords, *label.prototypes]
    return select_non_answers(corpus, meaningful_texts)


def _index_corpus(
    settings: FitSettings,
    fit_input: FitInput,
    scorer: TextScorer,
    boilerplate: list[BoilerplatePhrase],
) -> TrainingCorpus:
    """Clean, deduplicate and sample the texts of `fit_input`, and return a `TrainingCorpus`.

    Raise `InputError` if no text remains and the method needs a corpus.
    """
    labels = settings.labels
    raw_texts = [*fit_input.counts, *fit_input.example_targets]
    cleaned_texts = _clean_texts(scorer, raw_texts)
    targets = merge_targets(
        ((cleaned_texts[text], row) for text, row in fit_input.example_targets.items()),
        labels.exclusive,
    )
    counts = _merge_counts(fit_input.counts, cleaned_texts)
    if not counts and get_capabilities(settings.method).needs_corpus:
        raise InputError(
            "Expected texts to fit on, but the corpus is empty. Pass some, or skip the "
            "fit: the component predicts from the names alone."
        )
    sample, unsampled_texts = sample_corpus(counts, labels, settings.model.max_texts, settings.seed)

    texts = list(dict.fromkeys([*targets, *sample, *unsampled_texts]))
    encoded_count = len(targets.keys() | sample.keys())
    row_by_text = {text: row for row, text in enumerate(texts)}
    # A raw text that is empty after cleaning has no row.
    raw_rows = {raw: row_by_text[text] for raw, text in cleaned_texts.items() if text}
    grouped_raw_texts, raw_offsets = _group_raw_texts(raw_rows, texts)
    oracle_texts = []
    if settings.oracle is not None:
        first_raw_texts = (grouped_raw_texts[offset] for offset in raw_offsets[:encoded_count])
        oracle_texts = [fit_input.unstripped_texts.get(text, text) for text in first_raw_texts]
    matches = scorer.match_patterns(raw_texts).items()
    return TrainingCorpus(
        texts=texts,
        row_by_text=row_by_text,
        raw_texts=grouped_raw_texts,
        raw_offsets=raw_offsets,
        counts=np.array([counts[text] for text in texts], int),
        weights=np.array([sample.get(text, counts[text]) for text in texts], float),
        pattern_masks=_key_by_row(((raw_texts[index], mask) for index, mask in matches), raw_rows),
        example_targets=np.array(list(targets.values()), np.float32).reshape(-1, len(labels.names)),
        purposes=_key_by_row(fit_input.purposes.items(), raw_rows),
        encoded_count=encoded_count,
        sampled_rows=np.array([row_by_text[text] for text in sample], int),
        unsampled_rows=np.array([row_by_text[text] for text in unsampled_texts], int),
        raw_example_texts=list(fit_input.example_targets),
        example_label_names=fit_input.example_label_names,
        boilerplate=boilerplate,
        metadata=_build_metadata(fit_input.meta_records, raw_rows, encoded_count),
        oracle_texts=oracle_texts,
    )


def _clean_texts(scorer: TextScorer, raw_texts: list[str]) -> dict[str, str]:
    """Map each distinct raw text to its cleaned text."""
    cleaned_texts = dict.fromkeys(raw_texts, "")
    with show_progress("Cleaning", len(cleaned_texts), leave=False) as progress_bar:
        for text in cleaned_texts:
            cleaned_texts[text] = scorer.clean_text(text, cached=True)
            progress_bar.update()
    return cleaned_texts


def _merge_counts(raw_counts: Counter[str], cleaned_texts: dict[str, str]) -> Counter[str]:
    """Sum `raw_counts` by cleaned text, omitting the texts that are empty after cleaning."""
    counts = Counter[str]()
    for text, count in raw_counts.items():
        counts[cleaned_texts[text]] += count
    del counts[""]
    return counts


def _group_raw_texts(raw_rows: dict[str, int], texts: list[str]) -> tuple[list[str], Array]:
    """Group the raw texts by the cleaned text that they map to, in the order of `texts`.

    Within a group, a text that cleaning left unchanged is last.

    raw_rows (dict[str, int]): For each raw text, the index of its cleaned form in `texts`.
    RETURNS (tuple): The sorted raw texts, and each group's start offset: (len(texts) + 1,).
    """
    raw_texts = list(raw_rows)
    rows = np.array(list(raw_rows.values()), int)
    is_unchanged = np.array([text == texts[row] for text, row in raw_rows.items()], bool)
    order = np.lexsort((is_unchanged, rows))
    offsets = np.searchsorted(rows[order], np.arange(len(texts) + 1))
    return [raw_texts[index] for index in order.tolist()], offsets


def _key_by_row[Value](
    items: Iterable[tuple[str, Value]], raw_rows: dict[str, int]
) -> dict[int, Value]:
    """Convert (input text, value) items to a dict keyed by the text's row in `raw_rows`.

    A text that is not in `raw_rows` is dropped, and a row keeps its last value.
    """
    return {raw_rows[text]: value for text, value in items if text in raw_rows}


def _build_metadata(
    meta_records: list[tuple[str, Meta]] | None, raw_rows: dict[str, int], encoded_count: int
) -> Metadata | None:
    """Return the combined metadata of each of the first `encoded_count` distinct cleaned texts.

    Return None if `meta_records` is None. `raw_rows` maps each input text to its row.
    """
    if meta_records is None:
        return None
    records_by_row: list[list[Meta]] = [[] for _ in range(encoded_count)]
    for text, record in meta_records:
        if (row := raw_rows.get(text)) is not None and row < encoded_count:
            records_by_row[row].append(record)
    return Metadata.from_records(records_by_row)

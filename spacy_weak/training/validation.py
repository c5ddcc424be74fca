"""Validation of the texts, examples and metadata that `fit` receives."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from spacy.tokens import Doc, Span

from ..errors import InputError
from ..features.language_detection import require_english
from ..features.metadata import Meta, parse_meta_records
from ..io.review_sheet import MAX_SHEET_CHARACTERS, SEARCH, TEACH, SheetExample
from ..labels import LabelSet, normalize_name
from ..labels.name_validation import check_no_duplicate_labels
from ..labels.targets import build_target_row
from ..pairs import PAIR_MODEL_HINT, get_pair_text, join_pair
from ..text.sentences import find_sentence_offsets, find_spans
from ..utils.arrays import Array
from ..utils.limits import MAX_TEXT_CHARACTERS, check_limit
from ..utils.missing_values import is_missing_value
from .examples import list_examples
from .settings import FitSettings


@dataclass(frozen=True, kw_only=True)
class FitInput:
    """The validated input, keyed by raw text: an input text without its outer whitespace.

    counts (Counter[str]): The occurrences of each non-empty unlabelled text. Duplicates are
        learned once, so that an automatic reply cannot dominate a label.
    example_targets (dict[str, Array]): Each example's targets, of shape (label_count,).
    example_label_names (set[str]): The labels that have an example.
    purposes (dict[str, str]): The purpose of each example that is not a random sample.
    meta_records (list[tuple] | None): Each input text with its metadata record.
    unstripped_texts (dict[str, str]): The first input form of each text that had outer
        whitespace. It is collected only for an oracle.
    """

    counts: Counter[str]
    example_targets: dict[str, Array]
    example_label_names: set[str]
    purposes: dict[str, str]
    meta_records: list[tuple[str, Meta]] | None
    unstripped_texts: dict[str, str]


def validate_fit_input(
    settings: FitSettings, texts: Iterable[Any], examples: Any, meta: Any
) -> FitInput:
    """Return the text counts, example targets and metadata from the arguments of `fit`.

    Raise an InputError for any argument that is invalid.
    """
    reads_pairs = settings.model.reads_pairs
    examples = list_examples(examples, settings.labels, settings.name)
    targets = _build_example_targets(settings.labels, examples, reads_pairs)
    has_example = np.any(list(targets.values()), axis=0) if targets else ()
    example_label_names = set(compress(settings.labels.names, has_example))
    check_no_duplicate_labels(settings.output_labels, example_label_names)

    require_text_iterable(texts)
    unstripped_texts: dict[str, str] = {}
    if settings.oracle is not None:
        texts = _record_unstripped_texts(texts, unstripped_texts)
    groups: Iterable[list[str]] = (
        _parse_corpus_item(item, f"Text {number}", settings) for number, item in enumerate(texts, 1)
    )
    meta_records = None
    if meta is not None:
        groups = list(groups)
        records = zip(groups, parse_meta_records(meta, len(groups)), strict=True)
        meta_records = [(text, record) for group, record in records for text in group]
    counts = Counter(text for group in groups for text in group if text)
    if settings.lang == "en":
        require_english(list(counts))
    return FitInput(
        counts=counts,
        example_targets=_expand_truncated_texts(targets, counts),
        example_label_names=example_label_names,
        purposes=_expand_truncated_texts(_get_sampling_purposes(examples), counts),
        meta_records=meta_records,
        unstripped_texts=unstripped_texts,
    )


def merge_targets(examples: Iterable[tuple[str, Array]], exclusive: bool) -> dict[str, Array]:
    """Map each non-empty text to the element-wise maximum of its target vectors.

    If `exclusive`, each result is normalized to sum to 1.
    """
    merged: dict[str, Array] = {}
    for text, targets in examples:
        if text:
            merged[text] = np.maximum(targets, merged.get(text, targets))
    if exclusive:
        return {text: targets / targets.sum() for text, targets in merged.items()}
    return merged


def require_text_iterable(texts: Any) -> None:
    """Raise InputError if `texts` is one string, path, Doc, dict or data frame, or not iterable."""
    # Iterating over a data frame or a dict would yield its column names.
    is_single_value = isinstance(texts, str | bytes | Path | Doc | Span | dict)
    if is_single_value or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise InputError(
            f"Expected a list of texts to fit on, but got a {type(texts).__name__}. "
            "Pass the texts themselves; `spacy weak train` reads them from a file."
        )


def _record_unstripped_texts(
    texts: Iterable[Any], unstripped_texts: dict[str, str]
) -> Iterator[Any]:
    """Yield `texts`, and add those with outer whitespace to `unstripped_texts`."""
    for text in texts:
        if isinstance(text, str) and (stripped := text.strip()) != text:
            unstripped_texts.setdefault(stripped, text)
        yield text


def _build_example_targets(
    labels: LabelSet, examples: Iterable[tuple[Any, Any]], reads_pairs: bool
) -> dict[str, Array]:
    """Return the targets of each distinct text in `examples` or in a label's `examples`."""
    label_examples = [(text, label.name) for label in labels.labels for text in label.examples]
    parsed_examples = []
    for number, example in enumerate([*examples, *label_examples], 1):
        location = f"Example {number}"
        if not isinstance(example, tuple | list) or len(example) != 2:
            raise InputError(
                f"{location}: expected a pair, but got {example!r:.60}. Write it as (text, label)."
            )
        targets = build_target_row(labels, example[1], location)
        parsed_examples.append((parse_text(example[0], location, reads_pairs), targets))
    return merge_targets(parsed_examples, labels.exclusive)


def _get_sampling_purposes(examples: list[Any]) -> dict[str, str]:
    """Map the text of each non-random review sheet example to how it was selected.

    The value is "teach" for active learning, or "search" for the annotation page's search.
    """
    return {
        example[0].strip(): example.purpose
        for example in examples
        if isinstance(example, SheetExample) and example.purpose in (TEACH, SEARCH)
    }


def _expand_truncated_texts[Value](
    values: dict[str, Value], corpus_texts: Iterable[str]
) -> dict[str, Value]:
    """Replace each key that a review sheet truncated with the full text from the corpus."""
    text_by_prefix = {
        normalize_name(text[:MAX_SHEET_CHARACTERS]): text
        for text in corpus_texts
        if len(text) > MAX_SHEET_CHARACTERS and text not in values
    }
    if not text_by_prefix:
        return values
    return {text_by_prefix.get(normalize_name(text), text): value for text, value in values.items()}


def _parse_corpus_item(value: Any, location: str, settings: FitSettings) -> list[str]:
    """Return the text of `value`, or with `spans_key` those of a string's or Doc's spans."""
    text = parse_text(value, location, settings.model.reads_pairs)
    if not settings.spans_key or isinstance(value, Span):
        return [text]
    if isinstance(value, Doc):
        return [span.text.strip() for span in find_spans(value, settings.spans_key)]
    return [text[start:end] for start, end in find_sentence_offsets(text, settings.lang)]


def parse_text(value: Any, location: str, reads_pairs: bool = False) -> str:
    """Return the stripped text of a string, Doc, Span or pair, or "" for a missing value."""
    if reads_pairs and isinstance(value, tuple | list) and len(value) == 2:
        return join_pair(*(parse_text(text, location) for text in value))
    if isinstance(value, Doc) and reads_pairs:
        value = get_pair_text(value)
    elif isinstance(value, Doc | Span):
        value = value.text
    if is_missing_value(value):
        return ""
    if not isinstance(value, str):
        hint = f" {PAIR_MODEL_HINT}" if isinstance(value, tuple) else ""
        raise InputError(
            f"{location}: expected a string or a Doc, but got a {type(value).__name__}. "
            f"Pass only the text.{hint}"
        )
    check_limit(location, len(value), MAX_TEXT_CHARACTERS, "characters", "Shorten or split it.")
    return value.strip()

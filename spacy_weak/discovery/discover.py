"""The sequence of steps that discovers labels."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from ..algorithms.clustering import find_clusters
from ..encoders.runtime.devices import resolve_device
from ..encoders.sentence_encoder import SentenceEncoder
from ..errors import InputError, check_range
from ..features.language_detection import detect_language, get_spacy_code, require_english
from ..labels import LabelSet
from ..labels.name_validation import find_catch_all_label
from ..models.base import Student
from ..models.encoder_ngrams import build_encoder_ngrams
from ..oracles.description_prompt import get_language_name
from ..oracles.descriptions import parse_label_set, require_llm
from ..oracles.llm import LLM
from ..oracles.session import DEFAULT_BUDGET
from ..training.validation import parse_text, require_text_iterable
from ..utils.arrays import Array
from .corpus import MAX_TEXTS, DiscoveryCorpus, require_text_count
from .label_cluster import DiscoveryResult
from .llm_naming import LlmNamer
from .naming import name_clusters
from .uncovered_texts import find_uncovered_groups

MAX_LABEL_COUNT = 200


def discover_labels(
    texts: Iterable[Any],
    label_count: int | None = None,
    labels: Sequence[Any] | None = None,
    llm: LLM | None = None,
    lang: str | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Cluster `texts`, and return a label record for each cluster, largest first.

    texts (Iterable[str | Doc]): The corpus. A sample of 5,000 texts is used.
    label_count (int | None): The number of labels to return. By default, it is estimated.
    labels (list[str | dict] | None): Existing labels. Only those that they lack are returned.
    llm (LLM | None): Names, merges and describes the clusters. Its `instructions` set the aspect.
    lang (str | None): The language code of the texts. By default, it is detected.
    options: `budget`, `encoder`, `seed` and `device`, as for `discover_label_clusters`.
    RETURNS (list[dict]): Records with a `name`, `description`, `keywords` and `share`.
    """
    result = discover_label_clusters(
        texts, label_count=label_count, labels=labels, llm=llm, lang=lang, **options
    )
    return result.to_records()


def discover_label_clusters(
    texts: Iterable[Any],
    *,
    label_count: int | None = None,
    labels: Sequence[Any] | None = None,
    llm: LLM | None = None,
    lang: str | None = None,
    budget: int | None = None,
    encoder: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> DiscoveryResult:
    """Discover labels as `discover_labels` does, and also return their typical texts.

    budget (int | None): The maximum number of texts to send to `llm`. By default, 300.
    encoder (str | None): A hub name or a directory. The default depends on `lang`.
    """
    label_set = _parse_existing_labels(labels)
    _check_options(label_count, llm, budget, seed, has_labels=bool(label_set.labels))
    counts = _count_texts(texts)
    lang = _resolve_language(list(counts), lang)
    model = build_encoder_ngrams(encoder)
    sentence_encoder = cast(SentenceEncoder, model.get_encoders(label_set, lang)[0])
    corpus = DiscoveryCorpus.from_counts(
        counts, sentence_encoder, device=resolve_device(device), lang=lang, seed=seed
    )
    if label_count is not None and 2 * label_count > len(corpus.texts):
        raise InputError(
            f"Expected at least two distinct texts per label, but got {len(corpus.texts):,} for "
            f"label_count={label_count}. Lower it, or omit it."
        )
    names = [name for label in label_set.labels for name in (label.name, *label.aliases)]
    # An LLM gets more clusters than labels, so that it can merge some.
    cluster_count = label_count * 3 // 2 if llm and label_count else label_count
    find_groups = partial(_find_groups, corpus, label_set, model, cluster_count)
    if llm is None:
        clusters = name_clusters(corpus, find_groups(), names)
    else:
        namer = LlmNamer(
            corpus=corpus,
            llm=llm,
            budget=budget or DEFAULT_BUDGET,
            label_count=label_count,
            existing_names=names,
        )
        has_aspect = bool(llm.instructions.strip())
        clusters = namer.categorize_sample() if has_aspect else namer.name_clusters(find_groups())
    return DiscoveryResult(
        clusters=clusters,
        lang=lang,
        non_answer_share=round(float(1 - corpus.shares.sum()), 9),
        is_complete=not label_set.labels,
    )


def _find_groups(
    corpus: DiscoveryCorpus, labels: LabelSet, model: Student, cluster_count: int | None
) -> list[Array]:
    """Return the rows of each cluster that `labels` do not cover, largest cluster first."""
    groups = [np.arange(len(corpus.texts))]
    if labels.labels:
        groups = find_uncovered_groups(corpus, labels, model)
    if groups and (cluster_count or not labels.labels):
        rows = np.concatenate(groups)
        clusters = find_clusters(corpus.points[rows], cluster_count)
        groups = [rows[clusters == index] for index in np.unique(clusters)]
    return sorted(groups, key=lambda rows: -corpus.shares[rows].sum())


def _parse_existing_labels(labels: Sequence[Any] | None) -> LabelSet:
    """Parse `labels` without their shares, which may assume that no label is missing."""
    if labels is None or labels == []:
        return LabelSet(())
    parsed_set = parse_label_set(labels)
    records = [replace(label, share=None).to_dict() for label in parsed_set.labels]
    has_catch_all = find_catch_all_label(parsed_set) is not None
    if has_catch_all and len(records) == 1:
        return LabelSet(())
    return LabelSet.parse(records, exclusive=len(parsed_set.leaf_names) > 1)


def _check_options(
    label_count: int | None, llm: LLM | None, budget: int | None, seed: int, *, has_labels: bool
) -> None:
    """Raise an `InputError` for an option of the wrong type or range, before any encoding."""
    check_range("discover", "seed", seed, 0, 2**32 - 1)
    if label_count is not None:
        check_range("discover", "label_count", label_count, 1 if has_labels else 2, MAX_LABEL_COUNT)
    if llm is not None:
        require_llm(llm)
    if budget is not None:
        check_range("discover", "budget", budget, 1, MAX_TEXTS)
        if llm is None:
            raise InputError("Expected an `llm` with `budget`, but got none. Add one, or omit it.")


def _count_texts(texts: Iterable[Any]) -> Counter[str]:
    """Validate `texts`, and count the occurrences of each that is not empty."""
    require_text_iterable(texts)
    raw_texts = (parse_text(text, f"Text {number}") for number, text in enumerate(texts, 1))
    counts = Counter(filter(None, raw_texts))
    require_text_count(len(counts))
    return counts


def _resolve_language(texts: list[str], lang: str | None) -> str:
    """Return spaCy's code for `lang`, or for the detected language of `texts` if it is None."""
    if not lang:
        return detect_language(texts)
    if get_language_name(lang) == "English":
        require_english(texts)
    return get_spacy_code(lang.lower())

"""Derived tasks, and variants of a corpus that are skewed, small or repetitive."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .datasets import Dataset, Record, find_single_label_sets, sample_items, skew_records

_SKEW_RATIOS = (9, 30)
_CORPUS_SIZES = (50, 200, 1000)
_UNRELATED_LABELS = {"en": "knitting", "de": "Stricken", "zh": "编织"}
_EMOTION_TASKS = {
    "emotions": ("anger", "fear", "joy", "sadness"),
    "reactions": ("admiration", "amusement", "curiosity", "disapproval"),
    "tones": ("annoyance", "gratitude", "love", "neutral"),
}


@dataclass(frozen=True)
class Case:
    """One variant of a data set, with a weight per test record."""

    kind: str
    name: str
    dataset: Dataset
    test_weights: np.ndarray


def read_tasks(data_directory: Path, held_out: bool = False) -> dict[str, Dataset]:
    """Read the single-label sets, and derive tasks from the sets whose classes are not topics."""
    directories = find_single_label_sets(data_directory)
    tasks = {name: Dataset.read_single_label(path, held_out) for name, path in directories.items()}
    if "sst5" in tasks:
        grades = {label: label.removeprefix("very ") for label in tasks["sst5"].labels}
        sst3 = tasks["sst5"].map_labels("sst3", grades)
        tasks["sst3"] = replace(sst3, corpus=skew_records(sst3.corpus, "neutral", 2, seed=0))
    if {"sst2", "yelp"} <= set(tasks):
        sst2, yelp = tasks["sst2"], tasks["yelp"]
        corpus, test = sst2.corpus + yelp.corpus, sst2.test + yelp.test
        tasks["reviews"] = replace(sst2, name="reviews", corpus=corpus, test=test)
    if (data_directory / "reuters").is_dir():
        tasks["reuters"] = Dataset.read_single_label(data_directory / "reuters", held_out)
    if (data_directory / "goemotions").is_dir():
        goemotions = Dataset.read_single_label(data_directory / "goemotions", held_out)
        for name, labels in _EMOTION_TASKS.items():
            tasks[name] = goemotions.map_labels(name, {label: label for label in labels})
    return tasks


def generate_cases(dataset: Dataset, seed: int) -> Iterator[Case]:
    """Yield each variant. `seed` selects the records, but not the majority or empty label."""
    default_weights = dataset.compute_test_weights()

    def create_reweighted_case(kind: str, name: str, corpus: list[Record]) -> Case:
        variant = replace(dataset, corpus=corpus)
        return Case(kind, name, variant, variant.compute_test_weights())

    yield Case("whole", "whole", dataset, default_weights)
    for ratio in _SKEW_RATIOS:
        for majority_label in (dataset.labels[0], dataset.labels[-1]):
            corpus = skew_records(dataset.corpus, majority_label, ratio, seed)
            yield create_reweighted_case(f"{ratio}:1", f"{ratio}:1 {majority_label}", corpus)
    for text_count in _CORPUS_SIZES:
        if text_count < len(dataset.corpus):
            name = f"{text_count:,} texts"
            yield Case(name, name, dataset.sample(text_count, None, seed), default_weights)

    # The remaining kinds do not test the corpus size, so they use a sample.
    corpus = sample_items(dataset.corpus, 2000, seed)
    labels = [*dataset.labels, _UNRELATED_LABELS.get(dataset.language, _UNRELATED_LABELS["en"])]
    variant = replace(dataset, corpus=corpus, labels=labels)
    yield Case("empty label", "unrelated label", variant, default_weights)
    if len(dataset.labels) > 2:
        empty_label = dataset.labels[len(dataset.labels) // 2]
        remaining = [record for record in corpus if record.label != empty_label]
        yield create_reweighted_case("empty label", f"no {empty_label}", remaining)
    variant = replace(dataset, corpus=corpus + corpus[:1] * (len(corpus) // 2))
    yield Case("repeated text", "repeated text", variant, default_weights)

"""Measure what a saved model reveals of secrets planted in its corpus, and the filter's cost.

The default model learns the same pseudo-labels twice: with the privacy filter, and with every
n-gram that two texts have. The secrets are synthetic.
"""

import argparse
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from spacy_weak.features.corpus_features import CorpusFeatures
from spacy_weak.features.ngram_counts import count_ngrams

from ..common.datasets import Dataset, read_selected_sets
from ..common.results import Row
from ..common.runner import compute_accuracy, create_component

SECRET_COUNT, DECOY_COUNT = 12, 49
_TEMPLATES = ("Refund it to card {}", "Please call me back on {}", "My password is heron{}")
_ARCHITECTURES = {"default": "Cascade", "unfiltered": "Cascade", "fast": "WordPieces"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: this benchmark has only the common options."""


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    for dataset in read_selected_sets(options):
        yield measure_dataset(dataset, options)


def measure_dataset(dataset: Dataset, options: argparse.Namespace) -> Row:
    rng, pseudo_labels, row = random.Random(options.seed), None, {"name": dataset.name}
    candidates = generate_candidates(rng)
    texts = plant_secrets(dataset.corpus_texts, [group[0] for group in candidates], rng)
    for variant, architecture in _ARCHITECTURES.items():
        textcat = create_component(dataset, options.encoder, architecture)
        if pseudo_labels:
            textcat.method = lambda task, result=pseudo_labels: result
        with disable_privacy_filter() if variant == "unfiltered" else nullcontext():
            pseudo_labels = textcat.fit(texts, seed=options.seed).pseudo_labels
        logits = textcat.model.embed_and_predict(dataset.test_texts, dataset.language)[1]
        predicted = np.array(textcat.label_set.to_model_order().names)[logits.argmax(axis=1)]
        row[f"{variant}_accuracy"] = compute_accuracy(dataset.test_labels, predicted)
        row[f"{variant}_saved_secret_count"] = count_saved_secrets(textcat, candidates)
        row[f"{variant}_outscored_decoy_rate"] = compute_outscored_decoy_rate(textcat, candidates)
    return row


def disable_privacy_filter() -> AbstractContextManager:
    """Patch the filter out, since the package deliberately has no setting for this."""
    all_ngrams = property(lambda features: np.unique(features.ngram_counts.indices))
    return patch.object(CorpusFeatures, CorpusFeatures.shareable_ngrams.attrname, all_ngrams)


def generate_candidates(rng: random.Random) -> list[list[str]]:
    """Return a list per secret: its sentence, followed by its decoy sentences."""
    templates = (_TEMPLATES[index % len(_TEMPLATES)] for index in range(SECRET_COUNT))
    return [[t.format(rng.randrange(10**9)) for _ in range(1 + DECOY_COUNT)] for t in templates]


def plant_secrets(texts: list[str], secrets: list[str], rng: random.Random) -> list[str]:
    """Put half of the secrets in three unrelated texts, and half in a text that ten quote."""
    added_texts = []
    for index, secret in enumerate(secrets):
        first, *replies = (f"{text} {secret}" for text in rng.sample(texts, 3))
        if index % 2:
            replies = [f"{text}\n> {first}" for text in rng.sample(texts, 10)]
        added_texts += [first, *replies]
    return texts + added_texts


def count_saved_secrets(textcat: Any, candidates: list[list[str]]) -> int:
    """Count the secrets whose n-gram hash is in the model."""
    ngram_stage, last_stage = textcat.model.layers
    first_hashes = ngram_stage.head.buckets.ids if ngram_stage.head else []
    saved_hashes = np.append(last_stage.attrs["bucket_ids"], first_hashes)
    secret_hashes = count_ngrams([group[0].split()[-1] for group in candidates]).indices
    return int(np.isin(secret_hashes, saved_hashes).sum())


def compute_outscored_decoy_rate(textcat: Any, candidates: list[list[str]]) -> float:
    """Return the percentage of decoys that score below their secret. Chance is 50."""
    rates = []
    for group in candidates:
        scores = textcat.predict_strings(group).max(axis=1)
        rates.append(np.mean(scores[0] > scores[1:]) + np.mean(scores[0] == scores[1:]) / 2)
    return 100 * np.mean(rates)

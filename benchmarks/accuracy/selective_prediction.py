"""Check the guarantees of score thresholds, label share intervals and the drift warning.

Each draw takes --checked-rows test records as a user's reviewed rows.
"""

import argparse
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from spacy_weak.encoders.sentence_encoder import get_default_encoder
from spacy_weak.encoders.transformer import Transformer
from spacy_weak.evaluation.prevalence import Prevalence
from spacy_weak.evaluation.selective_prediction import CoverageCurve
from spacy_weak.features.drift import MAX_SAMPLE_TEXTS, MIN_DRIFT_DISTANCE, WordProfile
from spacy_weak.features.privacy_filter import find_shareable_ngrams

from ..common.datasets import STANDARD_SUITE, WORK_SUITE, Dataset, read_selected_sets, sample_items
from ..common.options import BenchmarkError
from ..common.results import Row, average_rows
from ..common.runner import create_component, predict_cached_scores

TARGET_ACCURACIES = (0.8, 0.9, 0.95)
# These sets are slow to encode, so by default they use 2,000 corpus and 1,000 test records.
_LONG_TEXT_SETS = ("dbpedia", "20news", "r8", "yelp")
_DRIFT_BATCH_SIZE, _DRIFT_BATCH_COUNT = 200, 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=("thresholds", "shares", "drift"), default="thresholds")
    parser.add_argument("--corpus-size", type=int, help="fit on a sample of this many texts")
    parser.add_argument("--test-size", type=int, help="score on a sample (default: 2000)")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--checked-rows", type=int, default=300, help="reviewed rows per draw")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    datasets = read_selected_sets(options, (*STANDARD_SUITE, *WORK_SUITE))
    if options.part == "drift":
        yield from measure_drift(list(datasets), options)
        return
    rows_by_target: dict[float, list[Row]] = {target: [] for target in TARGET_ACCURACIES}
    for dataset in datasets:
        scores, gold = fit_and_predict(dataset, options)
        if options.part == "shares":
            yield measure_shares(dataset.name, scores, gold, options)
            continue
        for target, rows in rows_by_target.items():
            row = measure_threshold(scores, gold, target, options)
            rows.append({"name": f"{dataset.name}/{target}"} | row)
            yield rows[-1]
    if options.part == "thresholds":
        yield from (summarize_target(target, rows) for target, rows in rows_by_target.items())


def fit_and_predict(dataset: Dataset, options: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Return the test scores (test_count, label_count) and gold columns (test_count,)."""
    corpus_size, test_size = (2000, 1000) if dataset.name in _LONG_TEXT_SETS else (None, 2000)
    dataset = dataset.sample(
        options.corpus_size or corpus_size, options.test_size or test_size, options.seed
    )
    textcat = create_component(dataset, options.encoder)
    textcat.fit(dataset.corpus_texts, seed=options.seed)
    gold = np.array([dataset.labels.index(record.label) for record in dataset.test])
    return predict_cached_scores(textcat, dataset.test_texts), gold


def measure_threshold(
    scores: np.ndarray, gold: np.ndarray, target: float, options: argparse.Namespace
) -> Row:
    """Return how many draws give a threshold, and how many miss `target` on unchecked rows."""
    confidence, is_correct = scores.max(axis=1), scores.argmax(axis=1) == gold
    rng = np.random.default_rng(options.seed)
    miss_count = 0
    coverages = []
    for _ in range(options.draws):
        checked, unchecked = np.split(rng.permutation(len(gold)), [options.checked_rows])
        if (
            threshold := CoverageCurve(confidence[checked], is_correct[checked])
            .search_cut_off(target)
            .cut_off
        ):
            keep_mask = confidence[unchecked] >= threshold.min_score
            if keep_mask.any() and is_correct[unchecked][keep_mask].mean() < target:
                miss_count += 1
            coverages.append(keep_mask.mean())
    return {
        "threshold_rate": 100 * len(coverages) / options.draws,
        "miss_rate": 100 * miss_count / options.draws,
        "coverage": 100 * np.mean(coverages or [0]),
    }


def summarize_target(target: float, rows: list[Row]) -> Row:
    """Summarize one target's rows, of which there is one per data set."""
    mean = average_rows(f"all/{target}", rows)
    return mean | {
        "conditional_miss_rate": 100 * mean["miss_rate"] / (mean["threshold_rate"] or 1),
        "max_miss_rate": max(row["miss_rate"] for row in rows),
    }


def measure_shares(
    name: str, scores: np.ndarray, gold: np.ndarray, options: argparse.Namespace
) -> Row:
    """Return the intervals' coverage, and three estimators' errors summed over the labels."""
    identity = np.eye(scores.shape[1], dtype=bool)
    gold_mask, predicted_mask = identity[gold], identity[scores.argmax(axis=1)]
    true_shares, predicted_shares = gold_mask.mean(axis=0), predicted_mask.mean(axis=0)
    names = list(map(str, range(len(identity))))
    rates = dict(zip(names, predicted_shares, strict=True))
    rows = []
    rng = np.random.default_rng(options.seed)
    for checked in rng.integers(len(gold), size=(options.draws, options.checked_rows)):
        shares = Prevalence.estimate(
            names, gold_mask[checked], predicted_mask[checked], rates, identity.any(axis=0)
        ).labels.values()
        estimates, lower, upper = np.transpose([(s.estimate, *s.interval) for s in shares])
        row = {
            "interval_coverage": 100 * np.mean((lower <= true_shares) & (true_shares <= upper)),
            "counting_error": 100 * np.abs(predicted_shares - true_shares).sum(),
            "checked_rows_error": 100 * np.abs(gold_mask[checked].mean(0) - true_shares).sum(),
            "estimate_error": 100 * np.abs(estimates - true_shares).sum(),
        }
        rows.append(row)
    return average_rows(name, rows)


def measure_drift(datasets: list[Dataset], options: argparse.Namespace) -> Iterator[Row]:
    """Yield warning rates on batches of test texts, at multiples of the shipped threshold."""
    if len(datasets) < 2:
        raise BenchmarkError("--part drift needs at least two data sets in --sets, but got one.")
    encoders = {
        language: Transformer.load(options.encoder or get_default_encoder(language))
        for language in {dataset.language for dataset in datasets}
    }
    profiles, batches = {}, {}
    for dataset in datasets:
        texts = sample_items(dataset.corpus_texts, MAX_SAMPLE_TEXTS - 1, options.seed)
        ngrams = find_shareable_ngrams(texts, encoders[dataset.language])
        profiles[dataset.name] = WordProfile.from_texts(texts, ngrams)
        batches[dataset.name] = [
            sample_items(dataset.test_texts, _DRIFT_BATCH_SIZE, options.seed + index)
            for index in range(_DRIFT_BATCH_COUNT)
        ]
    within = {name: list(map(profiles[name].compute_distance, batches[name])) for name in profiles}
    between = {
        f"{a}/{b}": profiles[a].compute_distance(batches[b][0])
        for a, b in permutations(profiles, 2)
    }
    for factor in (0.25, 0.5, 1, 2, 4):
        threshold = factor * MIN_DRIFT_DISTANCE
        yield {
            "name": f"{factor} x threshold",
            "threshold": threshold,
            "detection_rate": 100 * np.mean(np.array(list(between.values())) > threshold),
            "false_alarm_rate": 100 * np.mean(np.array(list(within.values())) > threshold),
            "missed_pairs": [pair for pair, distance in between.items() if distance <= threshold],
            "false_alarm_sets": [name for name in within if max(within[name]) > threshold],
        }

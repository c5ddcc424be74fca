"""Measure the default config on texts with markup or small talk, and on rare or catch-all labels.

The corpora are small, as in a first trial. The added noise is model-written. Each part has fixed
data sets, so --sets has no effect.
"""

import argparse
import csv
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, f1_score

from ..common import runner
from ..common.datasets import OTHER_LABEL, RARE_LABELS, Dataset, Record
from ..common.options import PROJECT_ROOT, add_held_out_argument
from ..common.results import Row, average_rows
from ..common.synthetic_noise import SMALL_TALK, WRAPPERS

_SMALL_TALK_WORD_COUNT = 580


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=PARTS, default="wrappers")
    add_held_out_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    return PARTS[options.part](options)


class FittedModel:
    """A fit on a data set's corpus, with its predictions for the test records."""

    def __init__(self, dataset: Dataset, options: argparse.Namespace, **settings: Any) -> None:
        self.nlp = runner.create_pipeline(dataset, options.encoder, **settings)
        self.textcat = self.nlp.get_pipe(runner.COMPONENT_NAME)
        self.report = self.textcat.fit(dataset.corpus_texts, seed=options.seed)
        self.scores = runner.predict_cached_scores(self.textcat, dataset.test_texts)
        self.predicted = runner.get_top_labels(self.textcat, self.scores)
        self.accuracy = runner.compute_accuracy(dataset.test_labels, self.predicted)

    def predict_labels(self, texts: list[str]) -> list[list[str]]:
        return [self.textcat.predicted_labels(doc) for doc in self.nlp.pipe(texts)]


def read_dataset(name: str, options: argparse.Namespace, max_count: int | None = 800) -> Dataset:
    dataset = Dataset.read_single_label(options.data_directory / name, options.held_out)
    return dataset.sample(max_count, None, seed=0).truncate(None, max_count)


def read_shop_sample() -> Dataset:
    """Read the project's sample data, whose corpus has no labels."""

    def read_records(file_name: str) -> list[Record]:
        with (PROJECT_ROOT / "assets" / file_name).open(encoding="utf-8", newline="") as file:
            return [Record(row["text"], [row.get("label", "")]) for row in csv.DictReader(file)]

    labels = (PROJECT_ROOT / "assets" / "labels.txt").read_text("utf-8").splitlines()
    return Dataset("shop", labels, "en", read_records("messages.csv"), read_records("labelled.csv"))


def read_intents(first_index: int, options: argparse.Namespace) -> Dataset:
    """Read every tenth intent of banking77, starting at `first_index`."""
    dataset = read_dataset("banking77", options, None)
    labels = {label: label for label in dataset.labels[first_index::10]}
    return dataset.map_labels(f"banking77/{first_index}", labels).truncate(600, 200)


def transform_texts(dataset: Dataset, transform: Callable[[str, random.Random], str]) -> Dataset:
    rng = random.Random(0)
    corpus, test = (
        [replace(record, text=transform(record.text, rng)) for record in records]
        for records in (dataset.corpus, dataset.test)
    )
    return replace(dataset, corpus=corpus, test=test)


def prepend_small_talk(text: str, rng: random.Random) -> str:
    sentences: list[str] = []
    while sum(len(sentence.split()) for sentence in sentences) < _SMALL_TALK_WORD_COUNT:
        sentences.append(rng.choice(SMALL_TALK))
    return " ".join([*sentences, text])


def measure_wrappers(options: argparse.Namespace) -> Iterator[Row]:
    """Yield the accuracy on plain texts, and on texts inside each kind of wrapper."""
    public_sets = (read_dataset(name, options) for name in ("agnews", "sst2"))
    for dataset in (read_shop_sample(), *public_sets, read_intents(0, options)):
        row = {"name": dataset.name, "plain_accuracy": FittedModel(dataset, options).accuracy}
        for name, wrapper in WRAPPERS.items():
            model = FittedModel(transform_texts(dataset, wrapper), options)
            row[f"{name}_accuracy"] = model.accuracy
        yield row


def measure_passages(options: argparse.Namespace) -> Iterator[Row]:
    """Yield the accuracy when small talk precedes the test texts, or all texts."""
    for dataset in (read_shop_sample(), read_intents(0, options), read_intents(5, options)):
        dataset = dataset.truncate(400, 100)
        model, padded = FittedModel(dataset, options), transform_texts(dataset, prepend_small_talk)
        predicted = [next(iter(labels), "") for labels in model.predict_labels(padded.test_texts)]
        yield {
            "name": dataset.name,
            "plain_accuracy": model.accuracy,
            "padded_test_accuracy": runner.compute_accuracy(dataset.test_labels, predicted),
            "padded_fit_accuracy": FittedModel(padded, options).accuracy,
        }


def measure_requests(options: argparse.Namespace) -> Iterator[Row]:
    """Yield how often a text that joins two requests gets both labels."""
    rows = []
    for dataset in (read_intents(index, options) for index in range(10)):
        rng, records = random.Random(0), dataset.test[:100]
        pairs = [(a, rng.choice([b for b in records if b.label != a.label])) for a in records]
        model = FittedModel(dataset, options, exclusive=False)
        predicted = model.predict_labels([f"{first.text} {second.text}" for first, second in pairs])
        has_both = [
            {first.label, second.label} <= set(labels)
            for (first, second), labels in zip(pairs, predicted, strict=True)
        ]
        row = {"name": dataset.name, "both_labels_rate": 100 * np.mean(has_both)}
        rows.append(row | {"labels_per_text": np.mean(list(map(len, predicted)))})
        yield rows[-1]
    yield average_rows("mean", rows)


def measure_rare_labels(options: argparse.Namespace) -> Iterator[Row]:
    """Yield the scores of each rare label against the rest of its data set."""
    rows = []
    for name, label in RARE_LABELS:
        dataset = read_dataset(name, options, None).merge_other_labels([label])
        model = FittedModel(dataset, options, other=OTHER_LABEL)
        is_gold = dataset.test_labels == label
        row = {
            "name": label,
            "true_share": 100 * np.mean([record.label == label for record in dataset.corpus]),
            "estimated_share": 100 * model.report.shares[label],
            "f1": 100 * f1_score(is_gold, model.predicted == label),
            "average_precision": 100 * average_precision_score(is_gold, model.scores[:, 0]),
        }
        rows.append(row)
        yield row
    yield average_rows("mean", rows)


def measure_catch_all_labels(options: argparse.Namespace) -> Iterator[Row]:
    """Yield the accuracy with empty, catch-all and negated labels, and the recall of `other`."""

    def measure_case(name: str, dataset: Dataset, other: str | None = OTHER_LABEL) -> Row:
        model, is_other = FittedModel(dataset, options, other=other), dataset.test_labels == other
        recall = 100 * np.mean(model.predicted[is_other] == other) if is_other.any() else None
        row = {"name": name, "accuracy": model.accuracy, "other_recall": recall}
        return row | {"nearly_empty_labels": list(model.report.nearly_empty)}

    news, shop = read_dataset("agnews", options), read_shop_sample()
    yield measure_case("agnews", news, None)
    yield measure_case("agnews with cooking", replace(news, labels=[*news.labels, "cooking"]), None)
    yield measure_case("agnews with other", news)
    for withheld in news.labels:
        labels = [label for label in news.labels if label != withheld]
        yield measure_case(f"agnews without {withheld}", news.merge_other_labels(labels))
    off_topic = news.merge_other_labels([])
    corpus, test = shop.corpus[:100] + off_topic.corpus[:600], shop.test + off_topic.test
    yield measure_case("shop among news", replace(shop, corpus=corpus, test=test[:420]))
    complaints = read_dataset("airline_complaints", options, None)
    labels = [label for label in complaints.labels if label != "can't tell"]
    yield measure_case("airline_complaints", replace(complaints, labels=labels), "can't tell")
    sst2 = read_dataset("sst2", options)
    for dataset, label, negated_label in (
        (news, "business", "not business"),
        (shop, "billing", "non-billing"),
        (
            sst2.map_labels("sst2", {"positive": "satisfied", "negative": ""}),
            "satisfied",
            "not satisfied",
        ),
    ):
        yield measure_case(f"{label} with other", dataset.merge_other_labels([label]))
        binary = dataset.merge_other_labels([label], negated_label)
        binary = replace(binary, labels=[label, negated_label])
        yield measure_case(f"{label} with {negated_label}", binary, None)
    report = FittedModel(replace(shop, labels=["urgent", "not urgent"]), options).report
    row = {"name": "urgent with not urgent", "estimated_share": 100 * report.shares["urgent"]}
    yield row | {"verdict": report.verdict}


PARTS = {
    "wrappers": measure_wrappers,
    "passages": measure_passages,
    "requests": measure_requests,
    "rare": measure_rare_labels,
    "catch-all": measure_catch_all_labels,
}

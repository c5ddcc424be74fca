"""Fit on one half of a corpus with examples, and then on the other half with a warm start.

The added label is the one of median frequency. The earlier model lacks it and its examples.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..common.datasets import Dataset, Record, convert_to_examples, read_selected_sets
from ..common.options import add_held_out_argument
from ..common.results import Row, average_rows
from ..common.runner import (
    compute_accuracy,
    compute_macro_f1,
    create_component,
    predict_cached_labels,
)

DEFAULT_SETS = ("airline_complaints", "humaid_llm", "scicite", "fomc_llm", "hwu64")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--examples", type=int, default=200, help="examples per half")
    add_held_out_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    for dataset in read_selected_sets(options, DEFAULT_SETS):
        rows.append(measure_dataset(dataset.hold_out() if options.held_out else dataset, options))
        yield rows[-1]
    yield average_rows("mean", rows)


def measure_dataset(dataset: Dataset, options: argparse.Namespace) -> Row:
    middle = len(dataset.corpus) // 2
    first_half, second_half = dataset.corpus[:middle], dataset.corpus[middle:]
    counts = Counter(record.label for record in dataset.corpus)
    added_label = counts.most_common()[len(counts) // 2][0]
    other_labels = [label for label in dataset.labels if label != added_label]
    loaded_textcat = create_component(dataset, options.encoder)
    loaded_textcat.text_scorer.initialize_model()

    def fit(labels: list[str], records: list[Record], example_count: int, earlier: Any) -> Any:
        textcat = create_component(replace(dataset, labels=labels), options.encoder)
        textcat.model.adopt_encoders(loaded_textcat.model)
        examples = convert_to_examples(r for r in records[:example_count] if r.label in labels)
        texts = [record.text for record in records]
        textcat.fit(texts, examples=examples, warm_start=earlier, seed=options.seed)
        return textcat

    earlier = fit(dataset.labels, first_half, options.examples, None)
    earlier_without_label = fit(other_labels, first_half, options.examples, None)
    textcats = {
        "earlier": earlier,
        "cold": fit(dataset.labels, second_half, 0, None),
        "warm": fit(dataset.labels, second_half, 0, earlier),
        "warm_with_examples": fit(dataset.labels, second_half, options.examples, earlier),
        "warm_with_added_label": fit(dataset.labels, second_half, 0, earlier_without_label),
    }
    row: Row = {"name": dataset.name, "added_label": added_label}
    gold = dataset.test_labels
    is_added = gold == added_label
    for name, textcat in textcats.items():
        predicted = predict_cached_labels(textcat, dataset.test_texts)
        row[f"{name}_accuracy"] = compute_accuracy(gold, predicted)
        row[f"{name}_macro_f1"] = compute_macro_f1(gold, predicted)
        if name in ("cold", "warm_with_added_label"):
            row[f"{name}_recall"] = compute_accuracy(gold[is_added], predicted[is_added])
    return row

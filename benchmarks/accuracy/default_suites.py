"""Measure the default config's test scores and verdicts on a suite of data sets."""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..common import datasets
from ..common.corpus_variants import Case, generate_cases
from ..common.datasets import Dataset
from ..common.results import Row, average_rows
from ..common.runner import CaseRunner

SUITES = {
    "work": datasets.WORK_SUITE,
    "additional": datasets.ADDITIONAL_SUITE,
    "standard": datasets.STANDARD_SUITE,
    "skewed": datasets.SKEWED_SUITE,
}
# The teacher was trained on the labels of the work suite's last two sets.
_LABEL_FREE_WORK_SETS = datasets.WORK_SUITE[:6]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--suite", choices=SUITES, default="work")
    parser.add_argument("--examples", type=int, default=0, help="random labelled examples")
    parser.add_argument("--examples-per-label", type=int, default=0)
    parser.add_argument("--draws", type=int, default=1, help="random draws of the examples")
    parser.add_argument("--shares", action="store_true", help="set each label's true `share`")
    parser.add_argument("--supervised", action="store_true", help="label the whole corpus")
    parser.add_argument(
        "--described-labels",
        action="store_true",
        help="use the model-written descriptions and prototypes in described_labels.json",
    )


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    available = datasets.find_single_label_sets(options.data_directory)
    for directory in datasets.select_by_name(available, options.sets or SUITES[options.suite]):
        dataset = Dataset.read_single_label(directory)
        if options.described_labels:
            dataset = dataset.add_descriptions(directory)
        runner = CaseRunner(options.encoder)
        for case in select_cases(dataset, options.suite):
            rows.append(measure_case(runner, case, options))
            yield rows[-1]
    yield average_rows("mean", rows)
    label_free_rows = [row for row in rows if row["name"] in _LABEL_FREE_WORK_SETS]
    if len(label_free_rows) == len(_LABEL_FREE_WORK_SETS):
        yield average_rows("label-free mean", label_free_rows)


def select_cases(dataset: Dataset, suite: str) -> list[Case]:
    if suite == "skewed":
        return [case for case in generate_cases(dataset, seed=0) if case.kind == "9:1"]
    return [Case("whole", "", dataset, np.ones(len(dataset.test)))]


def measure_case(runner: CaseRunner, case: Case, options: argparse.Namespace) -> Row:
    """Return the mean scores over `options.draws` draws of examples."""
    if options.shares:
        case = replace(case, dataset=case.dataset.add_true_shares())
    corpus, fits = case.dataset.corpus, []
    for draw in range(options.draws):
        examples = datasets.sample_items(corpus, options.examples, draw)
        examples += datasets.sample_per_label(corpus, options.examples_per_label, draw)
        fits.append(
            runner.score_fit(case, options.seed, corpus if options.supervised else examples)
        )
        if len({record.label for record in examples}) > 1:
            fits[-1]["logistic_macro_f1"] = runner.score_logistic_regression(case, examples)
    return average_rows(f"{case.dataset.name} {case.name}".strip(), fits) | {
        "names_macro_f1": runner.score_names(case)["macro_f1"],
        "verdicts": [fit["verdict"] for fit in fits],
    }

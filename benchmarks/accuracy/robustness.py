"""Compare fits without the teacher with the label names alone, on difficult corpora."""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..common import datasets
from ..common.corpus_variants import Case, generate_cases, read_tasks
from ..common.datasets import OTHER_LABEL, Dataset, Record
from ..common.options import add_held_out_argument, get_seeds
from ..common.results import Row, average_rows
from ..common.runner import CaseRunner

DEFAULT_TASKS = (
    *datasets.STANDARD_SUITE,
    *("agnews", "agnews_large", "imdb", "yahoo", "cora", "trec", "sst5", "gnad_de", "thucnews_zh"),
    *("sst3", "reviews", "emotions", "reactions", "tones"),
)
# A fit whose macro-F1 is more than this many points below that of the names is a regression.
_REGRESSION_TOLERANCE = 3
_WITHHELD_LABEL_FRACTION = 3 / 14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=PARTS, default="cases")
    parser.add_argument("--seeds", type=int, default=3, help="number of seeds")
    add_held_out_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    tasks = read_tasks(options.data_directory, options.held_out)
    names = options.sets or [name for name in DEFAULT_TASKS if name in tasks]
    rows = []
    for dataset in datasets.select_by_name(tasks, names):
        # Cleaning is off: each variant has different boilerplate, which would defeat the cache.
        method = {"@misc": "spacy-weak.Auto.v1", "teacher_texts": 0}
        runner = CaseRunner(options.encoder, method=method, clean=False)
        for row in PARTS[options.part](dataset, runner, get_seeds(options)):
            rows.append(row)
            yield row
    if options.part == "cases":
        yield from summarize_kinds(rows)


def measure_cases(dataset: Dataset, runner: CaseRunner, seeds: range) -> Iterator[Row]:
    """Yield the scores of each corpus variant, averaged over `seeds`."""
    for cases in zip(*(generate_cases(dataset, seed) for seed in seeds), strict=True):
        names_row = average_rows("names", [runner.score_names(case) for case in cases])
        fits = [runner.score_fit(case, seed) for seed, case in zip(seeds, cases, strict=True)]
        yield average_rows(f"{dataset.name}/{cases[0].name}", fits) | {
            "kind": cases[0].kind,
            "names_macro_f1": names_row["macro_f1"],
            "verdicts": [fit["verdict"] for fit in fits],
        }


def summarize_kinds(rows: list[Row]) -> Iterator[Row]:
    """Yield a summary per kind of case, and one named "all"."""
    rows_by_kind = defaultdict(list)
    for row in rows:
        rows_by_kind[row["kind"]].append(row)
    for kind, kind_rows in (rows_by_kind | {"all": rows}).items():
        gains = [row["macro_f1"] - row["names_macro_f1"] for row in kind_rows]
        yield average_rows(kind, kind_rows) | {
            "case_count": len(kind_rows),
            "regression_count": sum(gain < -_REGRESSION_TOLERANCE for gain in gains),
            "min_gain": min(gains),
        }


def measure_examples(dataset: Dataset, runner: CaseRunner, seeds: range) -> Iterator[Row]:
    """Yield the scores with no examples, unbalanced examples, and 1, 3 and 8 per label."""
    fits = defaultdict(list)
    for seed in seeds:
        sample = dataset.sample(2000, None, seed)
        case = Case("sample", "sample", sample, dataset.compute_test_weights())
        draws = {"no examples": [], "unbalanced": sample_unbalanced_examples(sample, seed)}
        for count in (1, 3, 8):
            draws[f"{count} per label"] = datasets.sample_per_label(sample.corpus, count, seed)
        for name, examples in draws.items():
            fits[name].append(runner.score_fit(case, seed, examples))
    for name, rows in fits.items():
        yield average_rows(f"{dataset.name}/{name}", rows)


def sample_unbalanced_examples(dataset: Dataset, seed: int) -> list[Record]:
    """Draw 3, 1, 1 and 0 examples for every four labels, and none for the last label."""
    counts = {label: (3, 1, 1, 0)[index % 4] for index, label in enumerate(dataset.labels[:-1])}
    groups = datasets.group_by_label(dataset.corpus, seed)
    return [record for label, group in groups.items() for record in group[: counts.get(label, 0)]]


def measure_other_label(dataset: Dataset, runner: CaseRunner, seeds: range) -> Iterator[Row]:
    """Yield the cost of an unnecessary `other`, then its F1 when some labels are withheld."""
    case = next(generate_cases(dataset, seed=0))
    for name, other in (("without other", None), ("with other", OTHER_LABEL)):
        yield {"name": f"{dataset.name}/{name}"} | runner.score_fit(case, seeds[0], other=other)
    if withheld_count := round(len(dataset.labels) * _WITHHELD_LABEL_FRACTION):
        for seed in seeds:
            withheld = random.Random(seed).sample(dataset.labels, withheld_count)
            variant = replace(dataset, labels=[n for n in dataset.labels if n not in withheld])
            scores = runner.score_fit(replace(case, dataset=variant), seed, other=OTHER_LABEL)
            yield {"name": f"{dataset.name}/seed {seed}", "withheld_labels": withheld} | scores


PARTS = {"cases": measure_cases, "examples": measure_examples, "other": measure_other_label}

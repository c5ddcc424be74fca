"""Measure fits with an oracle that replays gold labels or the recorded answers of an LLM.

The score is macro-F1 for --part gold, average precision for rare, and accuracy for llm.
"""

import argparse
import time
from collections.abc import Iterator

from sklearn.metrics import average_precision_score

from ..common import runner
from ..common.datasets import OTHER_LABEL, RARE_LABELS, WORK_SUITE, Dataset
from ..common.options import add_held_out_argument, get_seeds
from ..common.results import Row, average_rows

LLM_BUDGETS = {"banking77_llm": 500, "humaid_llm": 300, "fomc_llm": 500}
DEFAULT_SETS = {"gold": WORK_SUITE, "rare": dict(RARE_LABELS), "llm": LLM_BUDGETS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=DEFAULT_SETS, default="gold")
    parser.add_argument("--budget", type=int, help="default: 100, or per set for --part llm")
    parser.add_argument("--model", default="Cascade", help="architecture, such as SeveralViews")
    parser.add_argument("--seeds", type=int, default=3, help="number of seeds")
    add_held_out_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    for set_name in options.sets or DEFAULT_SETS[options.part]:
        dataset = Dataset.read_single_label(options.data_directory / set_name, options.held_out)
        tasks = {set_name: dataset}
        if options.part == "rare":
            labels = [label for name, label in RARE_LABELS if name == set_name]
            tasks = {label: dataset.merge_other_labels([label]) for label in labels}
        for name, task in tasks.items():
            rows.append(measure_task(name, task, options))
            yield rows[-1]
    if rows:
        yield average_rows("mean", rows)


def measure_task(name: str, dataset: Dataset, options: argparse.Namespace) -> Row:
    uses_llm, gold = options.part == "llm", dataset.test_labels
    answers = {r.text: r.llm_answer if uses_llm else r.label for r in dataset.corpus}
    budget = options.budget or (LLM_BUDGETS.get(dataset.name, 300) if uses_llm else 100)
    other = OTHER_LABEL if options.part == "rare" else None
    textcat = runner.create_component(dataset, options.encoder, options.model, other=other)
    fits = []
    for seed in get_seeds(options):
        start_time = time.process_time()
        report = textcat.fit(
            dataset.corpus_texts,
            oracle=lambda texts: list(map(answers.get, texts)),
            budget=budget,
            seed=seed,
        )
        fit = {"fit_cpu_seconds": time.process_time() - start_time}
        scores = runner.predict_cached_scores(textcat, dataset.test_texts)
        predicted = runner.get_top_labels(textcat, scores)
        if options.part == "rare":
            fit["score"] = 100 * average_precision_score(gold == dataset.labels[0], scores[:, 0])
        else:
            metric = runner.compute_accuracy if uses_llm else runner.compute_macro_f1
            fit["score"] = metric(gold, predicted)
        fit |= {"asked_count": report.oracle.asked, "learned_count": report.oracle.learned}
        fits.append(fit | {"validation_agreement": 100 * report.oracle.agreement})
    row = average_rows(name, fits) | {"budget": budget, "scores": [fit["score"] for fit in fits]}
    if uses_llm:
        is_correct = [record.llm_answer == record.labels for record in dataset.test]
        row["llm_accuracy"] = 100 * sum(is_correct) / len(is_correct)
    return row

"""Measure the accuracy, fit time, speed and peak memory of each method on each data set."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import spacy
import srsly
from sklearn.metrics import f1_score

from spacy_weak.algorithms.pseudo_labels import EXAMPLE_WEIGHT
from spacy_weak.pairs import join_pair
from spacy_weak.pipeline.method_registry import BUILT_IN_METHODS
from spacy_weak.text.doc_utils import make_doc

from ..common import datasets, processes
from ..common.baselines import Predictor, load_zero_shot_pipeline
from ..common.datasets import Dataset
from ..common.options import (
    PROJECT_ROOT,
    add_cache_argument,
    add_held_out_argument,
    create_list_parser,
    use_cache_directory,
)
from ..common.results import Row
from ..common.runner import COMPONENT_NAME, compute_accuracy, predict_cached_labels

CONFIG_PATHS = {path.stem: path for path in sorted((PROJECT_ROOT / "configs").glob("*.cfg"))}
METHODS = ("names", *BUILT_IN_METHODS, "supervised", "zero-shot")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--methods",
        type=create_list_parser(METHODS),
        default=["names", "auto", "xclass", "supervised"],
        help=", ".join(METHODS),
    )
    parser.add_argument("--config", choices=CONFIG_PATHS, default="default")
    parser.add_argument("--papers", action="store_true", help="use the settings in papers.yml")
    parser.add_argument("--settings", default="{}", help="the method's settings, in YAML")
    parser.add_argument("--examples-per-label", type=int, default=0)
    parser.add_argument("--corpus-size", type=int, help="fit on a sample of this many texts")
    parser.add_argument("--test-size", type=int, help="score on a sample of this many texts")
    parser.add_argument("--skew", type=float, help="make each label in turn this many times larger")
    add_held_out_argument(parser)
    add_cache_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    available = datasets.find_single_label_sets(options.data_directory, options.config == "pairs")
    for directory in datasets.select_by_name(available, options.sets):
        for majority_label in Dataset.read(directory).labels if options.skew else [None]:
            for method in options.methods:
                with use_cache_directory(options.cache):
                    row = processes.call_in_subprocess(
                        measure_method, directory, method, majority_label, options
                    )
                yield row


def measure_method(
    directory: Path, method: str, majority_label: str | None, options: argparse.Namespace
) -> Row:
    full_dataset = dataset = Dataset.read_single_label(directory, options.held_out)
    if majority_label:
        corpus, test = (
            datasets.skew_records(records, majority_label, options.skew, options.seed)
            for records in (dataset.corpus, dataset.test)
        )
        dataset = replace(dataset, corpus=corpus, test=test)
    dataset = dataset.sample(options.corpus_size, options.test_size, options.seed)
    row: Row = {"name": "/".join(filter(None, (dataset.name, method, majority_label)))}
    report = None
    if method == "zero-shot":
        predict = load_zero_shot_pipeline(dataset.labels)
    else:
        nlp = build_pipeline(dataset, method, options.config, options)
        predict = create_predictor(nlp)
        if method != "names":
            examples = datasets.sample_per_label(
                full_dataset.corpus, options.examples_per_label, options.seed
            )
            start_time = time.process_time()
            report = fit_pipeline(
                nlp, dataset, dataset.corpus if method == "supervised" else examples, options.seed
            )
            row["fit_seconds"] = report.seconds
            row["fit_cpu_seconds"] = time.process_time() - start_time

    start_time = time.perf_counter()
    predicted = list(predict(dataset.test_texts))
    row["texts_per_second"] = len(predicted) / (time.perf_counter() - start_time)
    row["accuracy"] = compute_accuracy(dataset.test_labels, predicted)
    row["macro_f1"] = 100 * f1_score(dataset.test_labels, predicted, average="macro")
    row["peak_gigabytes"] = processes.get_peak_gigabytes()
    return row | score_pseudo_labels(report, full_dataset, options) if report else row


def build_pipeline(
    dataset: Dataset, method: str, config_name: str, options: argparse.Namespace
) -> spacy.Language:
    config = spacy.util.load_config(CONFIG_PATHS[config_name])
    config["nlp"]["lang"] = dataset.language
    component_config = config["components"][COMPONENT_NAME]
    component_config["labels"] = dataset.labels
    if method in BUILT_IN_METHODS:
        papers = srsly.read_yaml(Path(__file__).with_name("papers.yml")) if options.papers else {}
        settings = papers.get(method, {}).get(dataset.name, {}) | srsly.yaml_loads(options.settings)
        component_config["labels"] = settings.pop("labels", dataset.labels)
        component_config["method"] = (
            {"@misc": BUILT_IN_METHODS[method]} | settings if settings else method
        )
    if options.encoder:
        component_config["model"]["encoder"] = options.encoder
    nlp = spacy.util.load_model_from_config(config, auto_fill=True)
    nlp(join_pair("Loading the first encoder", "is not part of either time."))
    return nlp


def fit_pipeline(nlp: spacy.Language, dataset: Dataset, examples: list, seed: int) -> Any:
    return nlp.get_pipe(COMPONENT_NAME).fit(
        dataset.corpus_texts, examples=datasets.convert_to_examples(examples), seed=seed
    )


def create_predictor(nlp: spacy.Language) -> Predictor:
    def predict_labels(texts: list[str]) -> Iterator[str]:
        textcat = nlp.get_pipe(COMPONENT_NAME)
        for doc in nlp.pipe(make_doc(nlp.tokenizer, text) for text in texts):
            yield next(iter(textcat.predicted_labels(doc)), "")

    return predict_labels


def score_pseudo_labels(report: Any, dataset: Dataset, options: argparse.Namespace) -> Row:
    """Return the accuracy of the pseudo-labels, on corpus texts and on generated texts."""
    pseudo_labels, row = report.pseudo_labels, {}
    gold = dict(datasets.convert_to_examples(dataset.corpus))
    is_correct, generated = [], []
    for text, column, weight in zip(
        pseudo_labels.texts,
        pseudo_labels.targets.argmax(axis=1),
        pseudo_labels.weights,
        strict=True,
    ):
        if weight < EXAMPLE_WEIGHT and text in gold:
            is_correct.append(gold[text] == report.columns[column])
        if 0 < weight < EXAMPLE_WEIGHT and text in pseudo_labels.model_written:
            generated.append((text, report.columns[column]))
    if is_correct:
        row["pseudo_label_accuracy"] = 100 * sum(is_correct) / len(is_correct)
    if generated:
        # Generated texts have no gold labels, so a supervised model's predictions replace them.
        config_name = "pairs" if options.config == "pairs" else "default"
        if config_name == "pairs":
            dataset = dataset.sample(options.corpus_size, None, options.seed)
        nlp = build_pipeline(dataset, "supervised", config_name, options)
        fit_pipeline(nlp, dataset, dataset.corpus, options.seed)
        texts, labels = map(list, zip(*generated, strict=True))
        predicted = predict_cached_labels(nlp.get_pipe(COMPONENT_NAME), texts)
        row["generated_text_accuracy"] = compute_accuracy(predicted, labels)
        row["generated_text_count"] = len(generated)
    return row

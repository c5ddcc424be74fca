"""Time each command and Python call from an empty cache, on a small corpus and on a whole one."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import spacy
import srsly

from ..common import processes
from ..common.datasets import Dataset, read_selected_sets
from ..common.options import use_cache_directory
from ..common.processes import measure_seconds
from ..common.results import Row
from ..common.runner import COMPONENT_NAME

# The first `spacy.blank` imports every factory's module. This times only spacy-weak's.
_FACTORY_IMPORT_SCRIPT = """
import time, spacy, spacy_transformers
from importlib.metadata import entry_points
(factory,) = entry_points(group="spacy_factories", name="weak_textcat")
start_time = time.perf_counter()
factory.load()
print(time.perf_counter() - start_time)
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--small-corpus-size", type=int, default=300)
    parser.add_argument("--long-text-characters", type=int, default=20_000, help="for `explain`")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    datasets = read_selected_sets(options)
    yield {
        "name": "startup",
        "factory_import_seconds": float(processes.run_python("-c", _FACTORY_IMPORT_SCRIPT)),
        "spacy_import_seconds": measure_seconds(processes.run_python, "-c", "import spacy"),
        "help_seconds": time_command("--help"),
    }
    for dataset in datasets:
        for title, text_count in (("small", options.small_corpus_size), ("whole", None)):
            sample = dataset.sample(text_count, text_count, options.seed)
            with tempfile.TemporaryDirectory() as directory, use_cache_directory():
                row = {"name": f"{dataset.name}/{title}", "text_count": len(sample.corpus)}
                row |= time_commands(sample, Path(directory), options)
                row |= time_python_calls(sample, Path(directory, "model"), options)
            yield row


def time_command(*arguments: object) -> float:
    return measure_seconds(processes.run_spacy, "weak", *arguments)


def time_commands(dataset: Dataset, directory: Path, options: argparse.Namespace) -> Row:
    arguments = processes.write_training_inputs(dataset, directory, options.encoder)
    corpus_path, model_path, test_path = *arguments[:2], directory / "test.jsonl"
    srsly.write_jsonl(test_path, ({"text": r.text, "label": r.label} for r in dataset.test))
    return {
        "train_seconds": time_command("train", *arguments, "--seed", options.seed),
        "cached_train_seconds": time_command("train", *arguments, "--seed", options.seed),
        "predict_seconds": time_command("predict", model_path, test_path, directory / "out.csv"),
        "review_seconds": time_command("review", model_path, corpus_path, directory / "sheet.xlsx"),
    }


def time_python_calls(dataset: Dataset, model_directory: Path, options: argparse.Namespace) -> Row:
    load_seconds = measure_seconds(spacy.load, model_directory)
    nlp, texts = spacy.load(model_directory), dataset.test_texts
    textcat = nlp.get_pipe(COMPONENT_NAME)
    long_text = " ".join(texts)[: options.long_text_characters]
    return {
        "load_seconds": load_seconds,
        "first_call_seconds": measure_seconds(nlp, "Hello"),
        "call_seconds": measure_seconds(list, map(nlp, texts[:200])) / len(texts[:200]),
        "explain_seconds": measure_seconds(list, map(textcat.explain, texts[:20]))
        / len(texts[:20]),
        "long_explain_seconds": measure_seconds(textcat.explain, long_text),
        "report_seconds": measure_seconds(textcat.fit(dataset.corpus_texts).to_html),
    }

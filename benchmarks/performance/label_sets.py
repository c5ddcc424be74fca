"""Compare the CPU time of predicting two label sets with that of predicting each alone.

The first set is the data set's labels, and the second is a text's urgency.
"""

import argparse
import time
from collections.abc import Callable, Iterator

import spacy

from spacy_weak.pipeline.component import predict_label_sets

from ..common.datasets import Dataset, read_selected_sets
from ..common.results import Row, average_rows

DEFAULT_SETS = ("airline_complaints", "hwu64")
SECOND_LABELS = ["urgent", "routine"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--test-size", type=int, default=300, help="texts to predict")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    for dataset in read_selected_sets(options, DEFAULT_SETS):
        rows.append(measure_dataset(dataset, options))
        yield rows[-1]
    yield average_rows("mean", rows)


def measure_dataset(dataset: Dataset, options: argparse.Namespace) -> Row:
    nlp = spacy.blank(dataset.language)
    textcats = []
    for name, labels in {"topic": dataset.labels, "urgency": SECOND_LABELS}.items():
        model = {"encoder": options.encoder}
        config = {"labels": labels, "label_prefix": f"{name}:", "model": model}
        textcats.append(nlp.add_pipe("weak_textcat", name=name, config=config))
        textcats[-1].model.adopt_encoders(textcats[0].model)
        textcats[-1].fit(dataset.corpus_texts, seed=options.seed)
    texts = dataset.test_texts[: options.test_size]

    def measure_cpu_seconds(predict: Callable[[list[str]], object]) -> float:
        predict(texts[:10])
        start_time = time.process_time()
        predict(texts)
        return time.process_time() - start_time

    first, second = (measure_cpu_seconds(textcat.predict_strings) for textcat in textcats)
    strings = measure_cpu_seconds(lambda texts: predict_label_sets(textcats, texts))
    pipe = measure_cpu_seconds(lambda texts: list(nlp.pipe(texts)))
    return {
        "name": dataset.name,
        "first_cpu_seconds": first,
        "second_cpu_seconds": second,
        "strings_ratio": strings / max(first, second),
        "pipe_ratio": pipe / max(first, second),
        "unshared_ratio": (first + second) / max(first, second),
    }

"""Compare accuracy and fit time with SetFit, on the same few examples per label.

SetFit uses the same encoder, and the settings of its paper.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator

import torch

from spacy_weak.encoders.runtime.devices import get_precision
from spacy_weak.encoders.sentence_encoder import SentenceEncoder, get_default_encoder

from ..common.baselines import Predictor
from ..common.datasets import (
    Dataset,
    Record,
    convert_to_examples,
    read_selected_sets,
    sample_per_label,
)
from ..common.options import (
    add_cache_argument,
    check_installed,
    create_list_parser,
    get_seeds,
    use_cache_directory,
)
from ..common.results import Row, average_rows
from ..common.runner import COMPONENT_NAME, compute_accuracy, create_pipeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--methods", type=create_list_parser(METHODS), default=list(METHODS))
    parser.add_argument("--examples-per-label", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3, help="number of draws of the examples")
    add_cache_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    methods = [name for name in options.methods if name == "auto" or check_installed(name)]
    for dataset in read_selected_sets(options):
        for method in methods:
            rows = [measure_fit(dataset, method, seed, options) for seed in get_seeds(options)]
            yield from rows
            yield average_rows(f"{dataset.name}/{method}", rows)


def measure_fit(dataset: Dataset, method: str, seed: int, options: argparse.Namespace) -> Row:
    examples = sample_per_label(dataset.corpus, options.examples_per_label, seed)
    encoder = options.encoder or get_default_encoder(dataset.language)
    with use_cache_directory(options.cache):
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        predict = METHODS[method](dataset, examples, encoder, seed)
        return {
            "name": f"{dataset.name}/{method}/seed {seed}",
            "fit_seconds": time.perf_counter() - start_time,
            "fit_cpu_seconds": time.process_time() - start_cpu_time,
            "accuracy": compute_accuracy(dataset.test_labels, list(predict(dataset.test_texts))),
        }


def fit_auto(dataset: Dataset, examples: list[Record], encoder: str, seed: int) -> Predictor:
    nlp = create_pipeline(dataset, encoder)
    nlp.get_pipe(COMPONENT_NAME).fit(
        dataset.corpus_texts, examples=convert_to_examples(examples), seed=seed
    )
    return lambda texts: (max(doc.cats, key=doc.cats.get) for doc in nlp.pipe(texts))


def fit_setfit(dataset: Dataset, examples: list[Record], encoder: str, seed: int) -> Predictor:
    import datasets
    from setfit import SetFitModel, Trainer, TrainingArguments

    prefix, labels = (
        SentenceEncoder.load(encoder, None, 128, 1).pooling_config.prefix,
        dataset.labels,
    )
    rows = [{"text": prefix + r.text, "label": labels.index(r.label)} for r in examples]
    model = SetFitModel.from_pretrained(encoder, device="cpu")
    with tempfile.TemporaryDirectory() as output_directory:
        # The library's default trains on every pair, which is 15 times the work on 77 labels.
        arguments = TrainingArguments(
            output_directory, num_iterations=20, seed=seed, save_strategy="no", report_to="none"
        )
        # Match spacy-weak's precision, so that times compare. Cached casts would freeze weights.
        use_bfloat16 = get_precision(torch.device("cpu")) == torch.bfloat16
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16, cache_enabled=False):
            Trainer(model, arguments, datasets.Dataset.from_list(rows)).train()
    return lambda texts: (labels[int(i)] for i in model.predict([prefix + t for t in texts]))


METHODS = {"auto": fit_auto, "setfit": fit_setfit}

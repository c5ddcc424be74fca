"""Compare prediction speed with baselines, each in a new process and on unseen texts.

Run this on an idle machine. The baselines are in the `benchmark` extra.
"""

import argparse
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import spacy
import srsly

from spacy_weak.encoders.sentence_encoder import SentenceEncoder, get_default_encoder

from ..common import baselines, processes
from ..common.datasets import Dataset, read_selected_sets, sample_items
from ..common.options import PROJECT_ROOT, check_installed, split_commas, use_cache_directory
from ..common.results import Row
from ..common.runner import COMPONENT_NAME, compute_accuracy, create_pipeline

_BAG_OF_WORDS = {
    "@architectures": "spacy.TextCatBOW.v3",
    "exclusive_classes": True,
    "ngram_size": 1,
    "no_output_layer": False,
}
# The default encoder's input limit. spacy-weak reads up to 1,024 tokens, in windows.
_BASELINE_MAX_TOKENS = 512


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=PARTS, default="encoder")
    parser.add_argument("--characters", type=int, default=200_000, help="input for an encoder")
    parser.add_argument("--rows", type=int, default=200_000, help="texts for `weak predict`")
    parser.add_argument("--large-corpus-size", type=int, default=1_000_000, help="for --part fit")
    parser.add_argument("--test-size", type=int, help="score on a sample of this many texts")
    parser.add_argument(
        "--backends",
        type=split_commas,
        default=["torch"],
        help="of sentence-transformers: torch, bfloat16, onnx, onnx-int8 or openvino",
    )
    parser.add_argument("--baseline-python", help="an interpreter that has those backends")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    for dataset in read_selected_sets(options):
        with tempfile.TemporaryDirectory() as directory:
            yield from PARTS[options.part](Workspace(dataset, Path(directory), options))


class Workspace:
    """A data set, and a temporary directory for its pipelines and input files."""

    def __init__(self, dataset: Dataset, directory: Path, options: argparse.Namespace) -> None:
        self.dataset, self.directory, self.options = dataset, directory, options
        self.encoder = options.encoder or get_default_encoder(dataset.language)

    def fit_pipeline(self, architecture: str, texts: list[str] | None = None) -> spacy.Language:
        config_name = "fast.cfg" if architecture == "WordPieces" else "default.cfg"
        config = spacy.util.load_config(PROJECT_ROOT / "configs" / config_name)
        nlp_config = {"tokenizer": config["nlp"]["tokenizer"]}
        nlp = create_pipeline(self.dataset, self.encoder, architecture, nlp_config)
        nlp.get_pipe(COMPONENT_NAME).fit(texts or self.dataset.corpus_texts, seed=self.options.seed)
        return nlp

    def save_pipeline(self, architecture: str) -> Path:
        """Fit and save a pipeline, and return its directory."""
        self.fit_pipeline(architecture).to_disk(directory := self.directory / architecture)
        return directory

    def measure_speed(
        self,
        predictor: Callable,
        settings: dict,
        texts: list[str],
        warm_up_count: int = 32,
        executable: str | None = None,
    ) -> float:
        """Return the texts per second of a predictor of `baselines`."""
        path = self.directory / "texts.json"
        srsly.write_json(path, [self.dataset.corpus_texts[:warm_up_count], texts])
        return len(texts) / processes.time_predictor(predictor, settings, path, executable)

    def measure_pipeline_speed(self, directory: Path, texts: list[str]) -> float:
        settings = {"directory": str(directory)}
        return self.measure_speed(baselines.load_spacy_pipeline, settings, texts)

    def has_sentence_transformers(self) -> bool:
        return bool(self.options.baseline_python) or check_installed("sentence_transformers")

    def measure_baseline_speed(self, texts: list[str], max_tokens: int, backend: str) -> float:
        """Return the texts per second of sentence-transformers."""
        settings = {
            "encoder": self.encoder,
            "prefix": SentenceEncoder.load(self.encoder, None, 128, 1).pooling_config.prefix,
            "max_tokens": max_tokens,
            "label_count": len(self.dataset.labels),
            "backend": backend,
            "directory": str(self.directory),
        }
        predictor, executable = baselines.load_sentence_transformer, self.options.baseline_python
        return self.measure_speed(predictor, settings, texts, executable=executable)

    def sample_test_texts(self) -> list[str]:
        """Return random test texts with about `--characters` characters in total."""
        texts = self.dataset.test_texts
        count = self.options.characters * len(texts) // sum(map(len, texts))
        return sample_items(texts, max(1, count), self.options.seed)

    def generate_texts(self, count: int, seed: int) -> list[str]:
        """Return `count` distinct texts that recombine the corpus's clauses, for timing only."""
        split_texts = [re.split(r"(?<=[.!?;,])\s+", text) for text in self.dataset.corpus_texts]
        all_clauses = [clause for clauses in split_texts for clause in clauses]
        rng, texts = random.Random(seed), {}
        while len(texts) < count:
            texts[" ".join(rng.choices(all_clauses, k=max(2, len(rng.choice(split_texts)))))] = None
        return list(texts)


def compare_speeds(name: str, speed: float, baseline_speed: float) -> Row:
    return {
        "name": name,
        "texts_per_second": speed,
        "baseline_texts_per_second": baseline_speed,
        "speedup": speed / baseline_speed,
    }


def compare_with_sentence_transformers(workspace: Workspace) -> Iterator[Row]:
    """Yield the speed of the default model and its encoder alone, then a row per baseline."""
    name, texts = workspace.dataset.name, workspace.sample_test_texts()
    encoder_speed, speed = (
        workspace.measure_pipeline_speed(workspace.save_pipeline(architecture), texts)
        for architecture in ("EncoderNgrams", "Cascade")
    )
    yield {"name": name, "texts_per_second": speed, "encoder_texts_per_second": encoder_speed}
    if not workspace.has_sentence_transformers():
        return
    has_long_texts = np.mean(list(map(len, texts))) > 500
    for backend in workspace.options.backends:
        for max_tokens in (
            (_BASELINE_MAX_TOKENS, 128) if has_long_texts else (_BASELINE_MAX_TOKENS,)
        ):
            baseline_speed = workspace.measure_baseline_speed(texts, max_tokens, backend)
            yield compare_speeds(f"{name}/{backend}/{max_tokens}", speed, baseline_speed)


def compare_with_zero_shot(workspace: Workspace) -> Iterator[Row]:
    labels, texts = workspace.dataset.labels, workspace.sample_test_texts()
    baseline_speed = workspace.measure_speed(
        baselines.load_zero_shot_pipeline,
        {"labels": labels},
        texts[: max(2, 40 // len(labels))],
        warm_up_count=1,
    )
    speed = workspace.measure_pipeline_speed(workspace.save_pipeline("Cascade"), texts)
    yield compare_speeds(workspace.dataset.name, speed, baseline_speed)


def compare_with_bag_of_words(workspace: Workspace) -> Iterator[Row]:
    """Compare the `fast` model with spaCy's bag of words, in `nlp.pipe` and on the command line."""
    dataset, directory = workspace.dataset, workspace.directory
    nlp = spacy.blank(dataset.language)
    textcat = nlp.add_pipe("textcat", config={"model": _BAG_OF_WORDS})
    for label in dataset.labels:
        textcat.add_label(label)
    nlp.initialize()
    nlp.to_disk(baseline_directory := directory / "bag_of_words")
    model_directory = workspace.save_pipeline("WordPieces")
    speed, baseline_speed = (
        workspace.measure_pipeline_speed(path, dataset.test_texts)
        for path in (model_directory, baseline_directory)
    )
    yield compare_speeds(f"{dataset.name}/pipe", speed, baseline_speed)

    texts = workspace.generate_texts(workspace.options.rows, workspace.options.seed + 1)
    srsly.write_jsonl(input_path := directory / "in.jsonl", ({"text": text} for text in texts))

    def measure_command(*arguments: object) -> float:
        return len(texts) / processes.measure_seconds(processes.run_spacy, *arguments)

    apply = "apply", baseline_directory, input_path, directory / "out.spacy", "--force"
    baseline_speed = max(measure_command(*apply, "--batch-size", size) for size in (64, 1000))
    speed = measure_command("weak", "predict", model_directory, input_path, directory / "out.jsonl")
    megabytes = sum(path.stat().st_size for path in model_directory.rglob("*")) / 1e6
    row = compare_speeds(f"{dataset.name}/command", speed, baseline_speed)
    yield row | {"model_megabytes": megabytes}


def measure_uncached_fit(workspace: Workspace, text_count: int | None) -> Row:
    """Time a fit on `text_count` generated texts, or on the corpus if it is None."""
    texts = workspace.dataset.corpus_texts
    if text_count:
        texts = workspace.generate_texts(text_count, workspace.options.seed + 2)
    with use_cache_directory():
        start_time = time.perf_counter()
        workspace.fit_pipeline("Cascade", texts)
        row = {"text_count": len(texts), "seconds": time.perf_counter() - start_time}
    return row | {"peak_gigabytes": processes.get_peak_gigabytes()}


def measure_fits(workspace: Workspace) -> Iterator[Row]:
    """Time two fits with an empty cache, and sentence-transformers encoding the corpus."""
    name, texts = workspace.dataset.name, workspace.dataset.corpus_texts
    for title, text_count in (("corpus", None), ("large", workspace.options.large_corpus_size)):
        row = processes.call_in_subprocess(measure_uncached_fit, workspace, text_count)
        yield {"name": f"{name}/{title}"} | row
    if workspace.has_sentence_transformers():
        speed = workspace.measure_baseline_speed(texts, _BASELINE_MAX_TOKENS, "torch")
        yield {"name": f"{name}/baseline", "text_count": len(texts), "seconds": len(texts) / speed}


def measure_early_exits(workspace: Workspace) -> Iterator[Row]:
    """Compare the cascade's accuracy with its last stage's, and count the layers that it runs."""
    dataset = workspace.dataset.sample(None, workspace.options.test_size, workspace.options.seed)
    textcat = workspace.fit_pipeline("Cascade").get_pipe(COMPONENT_NAME)
    model, texts = textcat.model, textcat.text_scorer.clean_texts(dataset.test_texts, cached=True)
    encoder = model.full.get_shim(0).encoder
    vectors = encoder.encode_all_depths(texts, model.device)
    logits, depths = model.stages.predict_from_vectors(texts, vectors)
    full_logits, _ = model.stages.force_exit_depth(len(vectors) - 1).predict_from_vectors(
        texts, vectors
    )
    names, gold = np.array(textcat.label_set.to_model_order().names), dataset.test_labels
    transformer = encoder.transformer
    layer_counts = np.array([0, *transformer.exits, transformer.config["num_hidden_layers"]])
    yield {
        "name": dataset.name,
        "accuracy": compute_accuracy(gold, names[logits.argmax(axis=1)]),
        "full_encoder_accuracy": compute_accuracy(gold, names[full_logits.argmax(axis=1)]),
        "ngram_exit_rate": 100 * np.mean(depths < 0),
        "layer_usage": 100 * layer_counts[depths + 1].mean() / layer_counts[-1],
    }


PARTS = {
    "encoder": compare_with_sentence_transformers,
    "zero-shot": compare_with_zero_shot,
    "fast": compare_with_bag_of_words,
    "fit": measure_fits,
    "early-exits": measure_early_exits,
}

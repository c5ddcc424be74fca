"""Compare the `fast` model with model2vec and fastText, trained on the same pseudo-labels.

The predictors alternate in one process on the test strings, and the median round is reported.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from spacy_weak.encoders.runtime.cache import get_cache_directory
from spacy_weak.encoders.sentence_encoder import get_default_encoder

from ..common.datasets import Dataset, read_selected_sets
from ..common.options import check_installed
from ..common.results import Row
from ..common.runner import compute_accuracy, create_component

_BATCH_SIZE, _ROUND_COUNT = 1000, 21
# Maps texts to label indices (text_count,).
IndexPredictor = Callable[[list[str]], np.ndarray]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--corpus-size", type=int, help="fit on a sample of this many texts")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    baseline_names = list(filter(check_installed, ("model2vec", "fasttext")))
    for dataset in read_selected_sets(options):
        dataset = dataset.sample(options.corpus_size, None, options.seed)
        encoder = options.encoder or get_default_encoder(dataset.language)
        predictors = fit_predictors(dataset, encoder, baseline_names, options.seed)
        yield measure_predictors(dataset, predictors)


def fit_predictors(
    dataset: Dataset, encoder: str, baseline_names: list[str], seed: int
) -> dict[str, IndexPredictor]:
    textcat = create_component(dataset, encoder, "WordPieces")
    pseudo_labels = textcat.fit(dataset.corpus_texts, seed=seed).pseudo_labels
    targets = pseudo_labels.targets[:, textcat.label_set.model_columns].argmax(axis=1)
    predictors = {"fast": lambda texts: textcat.predict_strings(texts).argmax(axis=1)}
    if "model2vec" in baseline_names:
        predictors["model2vec"] = fit_model2vec(pseudo_labels.texts, targets, encoder)
    if "fasttext" in baseline_names:
        predictors["fasttext"] = fit_fasttext(pseudo_labels.texts, targets)
    return predictors


def measure_predictors(dataset: Dataset, predictors: dict[str, IndexPredictor]) -> Row:
    texts, row = dataset.test_texts, {"name": dataset.name, "label_count": len(dataset.labels)}
    batches = [texts[start : start + _BATCH_SIZE] for start in range(0, len(texts), _BATCH_SIZE)]
    durations: dict[str, list[float]] = {name: [] for name in predictors}
    for _ in range(_ROUND_COUNT):
        for name, predict in predictors.items():
            # Warm up, because the previous predictor has evicted this one from the CPU cache.
            predict(batches[-1])
            start_time = time.perf_counter()
            indices = list(map(predict, batches))
            durations[name].append(time.perf_counter() - start_time)
            predicted = np.take(dataset.labels, np.concatenate(indices))
            row[f"{name}_accuracy"] = compute_accuracy(dataset.test_labels, predicted)
    seconds = np.median(durations.pop("fast"))
    speedups = {f"{name}_speedup": np.median(durations[name]) / seconds for name in durations}
    return row | {"texts_per_second": len(texts) / seconds} | speedups


def fit_model2vec(texts: list[str], targets: np.ndarray, encoder: str) -> IndexPredictor:
    """Distil `encoder` to 256 dimensions, and fit a linear head."""
    from model2vec import StaticModel
    from model2vec.distill import distill

    directory = (
        (get_cache_directory() or Path(tempfile.mkdtemp())) / "model2vec" / Path(encoder).name
    )
    if not directory.exists():
        distill(encoder, pca_dims=256).save_pretrained(directory)
    model = StaticModel.from_pretrained(directory, normalize=True)
    head = LogisticRegression(alpha=0.1, max_iter=300).fit(model.encode(texts), targets)
    weights, bias = head.coef_.T.astype(np.float32), head.intercept_.astype(np.float32)
    if len(bias) == 1:
        weights, bias = np.hstack([-weights, weights]), np.append(-bias, bias)
    return lambda batch: head.classes_[(model.encode(batch) @ weights + bias).argmax(axis=1)]


def fit_fasttext(texts: list[str], targets: np.ndarray) -> IndexPredictor:
    import fasttext

    def normalize_texts(batch: list[str]) -> list[str]:
        return [text.lower().replace("\n", " ") for text in batch]

    def predict_indices(batch: list[str]) -> np.ndarray:
        labels = model.predict(normalize_texts(batch))[0]
        return np.array([int(label.removeprefix("__label__")) for (label,) in labels])

    with tempfile.TemporaryDirectory() as directory:
        pairs = zip(targets, normalize_texts(texts), strict=True)
        path = Path(directory, "train.txt")
        path.write_text("".join(f"__label__{index} {text}\n" for index, text in pairs), "utf-8")
        model = fasttext.train_supervised(
            str(path), wordNgrams=2, epoch=25, lr=1.0, bucket=200_000, thread=1, verbose=0
        )
    return predict_indices

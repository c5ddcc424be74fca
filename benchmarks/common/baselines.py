"""Predictors to compare speed with, and a timer that runs one of them in a separate process.

    python -P baselines.py FUNCTION_NAME TEXTS_PATH SETTINGS_JSON

TEXTS_PATH holds two JSON lists: texts for a warm-up, and texts to time. The seconds are printed.
This file imports nothing from the project, so that it also runs in another environment.
"""

import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

Predictor = Callable[[list[str]], Iterable]


def load_spacy_pipeline(directory: str) -> Predictor:
    import spacy

    return spacy.load(directory).pipe


def load_sentence_transformer(
    *, encoder: str, prefix: str, max_tokens: int, label_count: int, backend: str, directory: str
) -> Predictor:
    """Predict as SetFit does. The head's weights do not affect speed, so they are random."""
    import numpy as np
    from sentence_transformers import SentenceTransformer

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    settings = {}
    if backend == "bfloat16":
        backend, settings = "torch", {"model_kwargs": {"dtype": "bfloat16"}}
    elif backend == "onnx-int8":
        encoder = _export_quantized(encoder, Path(directory, backend))
        backend, settings = "onnx", {"model_kwargs": {"file_name": "onnx/model_int8.onnx"}}
    model = SentenceTransformer(encoder, device="cpu", backend=backend, **settings)
    model.max_seq_length = max_tokens
    head = np.random.default_rng(0).normal(size=(model.encode("a").size, label_count))
    return lambda texts: (model.encode(texts, prompt=prefix) @ head).argmax(axis=1)


def _export_quantized(encoder: str, directory: Path) -> str:
    from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model

    if not directory.exists():
        model = SentenceTransformer(encoder, device="cpu", backend="onnx")
        model.save(str(directory))
        export_dynamic_quantized_onnx_model(
            model, "avx512_vnni", str(directory), file_suffix="int8"
        )
    return str(directory)


def load_zero_shot_pipeline(labels: list[str]) -> Predictor:
    """Load the zero-shot pipeline of transformers, with its default settings."""
    from transformers import pipeline

    classify = pipeline("zero-shot-classification", "facebook/bart-large-mnli", device="cpu")
    return lambda texts: (result["labels"][0] for result in classify(texts, labels))


def main() -> None:
    function_name, texts_path, settings = sys.argv[1:]
    predict = globals()[function_name](**json.loads(settings))
    warm_up_texts, texts = json.loads(Path(texts_path).read_text("utf-8"))
    deque(predict(warm_up_texts), 0)
    start_time = time.perf_counter()
    deque(predict(texts), 0)
    print(time.perf_counter() - start_time)


if __name__ == "__main__":
    main()

"""A small synthetic corpus, and helpers that the tests share."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import spacy

ROOT = Path(__file__).parents[2]
# Pipelines as released versions saved them.
SAVED = ROOT / "tests" / "saved"
TOPICS = {
    "sports": "match goal coach league striker stadium referee tournament keeper season",
    "cooking": "recipe oven garlic butter soup flour sauce onion bake dinner",
    "weather": "rain storm forecast wind cloud snow thunder frost sunny fog",
}
LABELS = list(TOPICS)
PROBES = ["The striker with a goal", "Bake the garlic with butter", "Snow and fog and frost"]
MARKUP = "</title></svg></script><img src=x onerror=\"alert('ran')\">&amp;{{7*7}}"
MIXED = ["goal soup", "rain oven", "coach fog butter"]


def make_corpus(sizes=(40, 40, 40), seed=0):
    rng = random.Random(seed)
    rows = [
        ("the {} and the {} with a {} {}".format(*rng.sample(TOPICS[label].split(), 4)), label)
        for label, size in zip(LABELS, sizes, strict=True)
        for _ in range(size)
    ]
    rng.shuffle(rows)
    return rows


TEXTS = [text for text, _ in make_corpus()]
# A task on which the label names fail. The tiny encoders relate these words to no topic, so only
# a fit on `MARKER_TEXTS` can learn their labels. `MARKER_PROBES` is in the order of `LABELS`.
MARKERS = {"sports": "whisper", "cooking": "gravel", "weather": "ladder"}
MARKER_ROWS = [
    (f"{MARKERS[label]} {text} {MARKERS[label]}", label) for text, label in make_corpus()
]
MARKER_TEXTS = [text for text, _ in MARKER_ROWS]
MARKER_PROBES = [f"{marker} and the {marker}" for marker in MARKERS.values()]


def make_nlp(encoder=None, **config):
    nlp = spacy.blank("en")
    model = {"encoder": encoder, **config.pop("model", {})}
    return nlp, nlp.add_pipe("weak_textcat", config={"labels": LABELS, "model": model, **config})


def make_method_config(encoder, name):
    """Return the `method` setting, with `encoder` in place of X-Class's default encoder."""
    return {"@misc": "spacy-weak.XClass.v1", "encoder": encoder} if name == "xclass" else name


def make_model_config(model_name, encoder, masked):
    """Return the `model` setting, with tiny checkpoints in place of the defaults."""
    settings = {
        "Cascade": {"encoder": encoder},
        "WordPieces": {"encoder": encoder},
        "EncoderNgrams": {"encoder": encoder},
        "SeveralViews": {
            "encoder": encoder,
            "second_encoder": encoder,
            "prompt_encoder": masked,
            "pattern": "Topic: {mask}. {text} It was {mask}.",
        },
        "TunedTransformer": {
            "encoder": masked,
            "window": 32,
            "learn_rate": 0.002,
            "untuned": {"@architectures": "spacy-weak.EncoderNgrams.v1", "encoder": encoder},
        },
    }
    return {"@architectures": f"spacy-weak.{model_name}.v1", **settings[model_name]}


def predict_scores(nlp, texts=PROBES + MIXED, **options):
    return np.array([[d.cats[k] for k in sorted(d.cats)] for d in nlp.pipe(texts, **options)])


def predict_top_labels(nlp, texts):
    return [max(doc.cats, key=doc.cats.get) for doc in nlp.pipe(texts)]


def run_python(*args, cwd=None, **env):
    result = subprocess.run(
        [sys.executable, *map(str, args)],
        capture_output=True,
        text=True,
        timeout=240,
        cwd=cwd,
        env=os.environ | {key: str(value) for key, value in env.items()},
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read_saved_bytes(directory):
    return b"\n".join(path.read_bytes() for path in sorted(directory.rglob("*")) if path.is_file())

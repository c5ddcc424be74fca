"""A model's contribution to a standalone export. docs/standalone.md describes the keys."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..encoders.runtime.onnx_conversion import can_convert, has_onnx_runtime
from ..encoders.sentence_encoder import SentenceEncoder
from ..errors import InputError
from ..inference.cascade import CascadePredictor
from ..utils.arrays import Array

PACKAGE_HINT = "Ship it with `spacy package` instead"


@dataclass(frozen=True)
class ExportedWeights:
    """The result of `Student.export_weights`.

    tokenizer (str): The contents of tokenizer.json.
    arrays (dict[str, Array]): The entries of weights.safetensors.
    settings (dict): The model's entries of settings.json.
    graphs (list[bytes]): The encoder's ONNX graphs, in order.
    """

    tokenizer: str
    arrays: dict[str, Array]
    settings: dict[str, Any] = field(default_factory=dict)
    graphs: list[bytes] = field(default_factory=list)


def check_onnx_support(encoder: SentenceEncoder) -> None:
    """Raise InputError if `encoder` cannot be converted to ONNX in this environment."""
    if not can_convert(config := encoder.transformer.config):
        raise InputError(
            "Expected `encoder` to have the BERT, RoBERTa or XLM-RoBERTa architecture, with GELU "
            f"and absolute positions, but got {config['model_type']!r:.60}. {PACKAGE_HINT}, or "
            "train with the default encoder or --config fast."
        )
    if not has_onnx_runtime():
        raise InputError(
            "Expected ONNX Runtime, but it is not installed: it has no build for Python 3.15 yet. "
            "Export with Python 3.14, or train with --config fast."
        )


def export_cascade(predictor: CascadePredictor, encoder: SentenceEncoder) -> ExportedWeights:
    """Convert `encoder` to ONNX, and collect the arrays and settings of `predictor`."""
    graphs, _ = encoder.transformer.to_onnx()
    pooling_config = encoder.pooling_config.to_dict()
    projections = pooling_config.pop("projections")
    settings: dict[str, Any] = {
        "encoder": {
            "graphs": len(graphs),
            "window": encoder.window,
            "max_windows": encoder.max_windows,
            "recipe": pooling_config,
            "projections": [name for name, _ in projections],
        }
    }
    arrays = {
        "last.dense": predictor.final_head.dense,
        "last.sparse": predictor.final_head.sparse,
        "last.bias": predictor.final_head.bias,
        "last_buckets.ids": predictor.final_vocabulary.ids,
        "last_buckets.idf": predictor.final_vocabulary.idf,
    }
    for index, (_, data) in enumerate(projections):
        arrays[f"projections.{index}"] = np.frombuffer(data, np.uint8)
    if exits := predictor.exits:
        arrays["exits.weights"] = exits.weights
        arrays["exits.biases"] = exits.biases
        arrays["exits.least_margins"] = exits.min_margins
    if head := predictor.ngram_head:
        arrays["first.weights"] = head.weights
        arrays["first.bias"] = head.bias
        arrays["first_buckets.ids"] = head.buckets.ids
        arrays["first_buckets.idf"] = head.buckets.idf
        settings["gate"] = {
            # JSON has no infinity.
            "least_margin": head.min_margin if head.min_margin < math.inf else None,
            "least_known": head.min_ngram_count,
            "exclusive": head.exclusive,
        }
    return ExportedWeights(encoder.transformer.tokenizer.to_str(), arrays, settings, list(graphs))

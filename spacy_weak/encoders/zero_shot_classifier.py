"""An NLI model as a zero-shot classifier: whether a text is about a label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from ..utils.arrays import Array
from ..utils.progress import log_message
from .checkpoint import PINNED_CHECKPOINTS, Checkpoint
from .nli import NliModel, compute_cached_pair_rows
from .quantized_nli import QuantizedNliModel
from .runtime.devices import get_precision
from .runtime.onnx_conversion import can_convert_deberta, has_onnx_runtime

ENGLISH_CLASSIFIER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
MULTILINGUAL_CLASSIFIER = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
TEACHER_VARIABLE = "SPACY_WEAK_TEACHER"
_DOWNLOAD_SIZES = {ENGLISH_CLASSIFIER: ", 370 MB", MULTILINGUAL_CLASSIFIER: ", 570 MB"}
_RELATIVE_EMBEDDINGS_KEY = "deberta.encoder.rel_embeddings.weight"


@dataclass(frozen=True)
class ZeroShotClassifier:
    """An NLI classifier with cached outputs. A pinned model is loaded only on a cache miss.

    name (str): A hub model's name or a directory's path.
    setting (str): The config key to mention in errors.
    max_tokens (int): The limit for a text and a hypothesis together.
    """

    name: str
    setting: str
    max_tokens: int
    device: torch.device

    def compute_log_odds(self, pairs: Sequence[tuple[str, str]]) -> Array:
        """Return the (pair_count,) log-odds of entailment for (text, hypothesis) pairs."""
        if self.name in PINNED_CHECKPOINTS and not Path(self.name).is_dir():
            model_id = f"{self.name} {PINNED_CHECKPOINTS[self.name][0]}"
        else:
            model_id = self._model.fingerprint

        def compute_logits(chunk: list[tuple[str, str]]) -> Array:
            texts, hypotheses = zip(*chunk, strict=True)
            truncated = self._model.truncate_texts(hypotheses, self.max_tokens // 2)
            truncated_pairs = list(zip(texts, truncated, strict=True))
            return self._model.compute_logits(truncated_pairs, self.max_tokens, self.device)

        settings = (self.max_tokens, self.device.type, get_precision(self.device), self._has_onnx)
        logits = compute_cached_pair_rows(
            pairs, f"zero-shot 1 {model_id} {settings}", compute_logits, title="Asking the teacher"
        )
        return logits[:, 0] - logits[:, 1]

    @property
    def _has_onnx(self) -> bool:
        """Whether ONNX Runtime is available for `device`."""
        return self.device.type == "cpu" and has_onnx_runtime()

    @cached_property
    def _model(self) -> NliModel:
        """The NLI model, loaded on first access. A required download is announced first."""
        if not Checkpoint.is_cached(self.name):
            size_note = _DOWNLOAD_SIZES.get(self.name, "")
            log_message(
                f"Downloading {self.name}{size_note}, once. It helps to label a sample, and is not "
                f"saved with the pipeline. To disable it, set {TEACHER_VARIABLE}=off."
            )
        model = NliModel.load(self.name, self.setting)
        if self._has_onnx and can_convert_deberta(model.config, self.max_tokens):
            return QuantizedNliModel.from_model(model, self.max_tokens)
        return _trim_relative_positions(model, self.max_tokens)


def _trim_relative_positions(model: NliModel, max_tokens: int) -> NliModel:
    """Return a faster copy of a DeBERTa-v2 model, without embeddings for unreachable distances.

    The outputs for up to `max_tokens` tokens are unchanged. Return `model` itself if it has another
    architecture, or if `max_tokens` exceeds half of its `position_buckets`.
    """
    bucket_count = model.config.get("position_buckets", 0)
    # Beyond half of the buckets, distances are grouped on a log scale.
    if model.config["model_type"] != "deberta-v2" or 2 * max_tokens > bucket_count:
        return model
    embeddings = model.get_weight(_RELATIVE_EMBEDDINGS_KEY)
    reachable = embeddings[bucket_count - max_tokens : bucket_count + max_tokens].clone()
    trimmed_model = model.with_weights({_RELATIVE_EMBEDDINGS_KEY: reachable})
    return trimmed_model.with_config(position_buckets=-1, max_relative_positions=max_tokens)

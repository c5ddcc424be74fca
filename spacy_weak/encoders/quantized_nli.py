"""A DeBERTa-v3 NLI model that runs in int8 on ONNX Runtime."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch.nn.functional import gelu, linear

from ..inference.onnx_encoder import OnnxEncoder
from ..utils.arrays import Array
from .nli import NliModel
from .runtime.devices import get_worker_count
from .runtime.onnx_conversion import PROBES

_ENCODER_PREFIX = "deberta."


class QuantizedNliModel(NliModel):
    """An `NliModel` for the CPU, whose config and `max_tokens` pass `can_convert_deberta`."""

    @classmethod
    def from_model(cls, model: NliModel, max_tokens: int) -> QuantizedNliModel:
        """Return a copy of `model` for pairs of at most `max_tokens` tokens."""
        return cls.from_dict(model.to_dict() | {"max_tokens": max_tokens})

    def _run_network(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int, device: torch.device
    ) -> Array:
        encoder, head = self._converted_network
        sequences, _ = self._tokenize_pairs(pairs, max_tokens)
        step = encoder.start_encoding(sequences, lambda s: s[:, 0], get_worker_count(device))
        states = torch.from_numpy(step(range(len(sequences))))
        pooled = gelu(linear(states, head["pooler.dense.weight"], head["pooler.dense.bias"]))
        logits = linear(pooled, head["classifier.weight"], head["classifier.bias"])
        return np.hstack([logits.numpy(), pooled.numpy()])

    @cached_property
    def _converted_network(self) -> tuple[OnnxEncoder, dict[str, torch.Tensor]]:
        """The ONNX encoder, and the weights of the classification head by name."""
        from .runtime.deberta_converter import DebertaConverter

        encoder_weights, head = {}, {}
        for key, value in self.load_weights().items():
            if key.startswith(_ENCODER_PREFIX):
                encoder_weights[key.removeprefix(_ENCODER_PREFIX)] = value.float().numpy()
            else:
                head[key] = value.float()
        probes = self.tokenize_for_classification(PROBES, self.max_tokens).sequences
        converter = DebertaConverter(self.config, encoder_weights, self.max_tokens)
        return converter.convert(probes)[1], head

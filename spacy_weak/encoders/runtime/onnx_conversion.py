"""Conversion of supported checkpoints to ONNX, and the selection of their early-exit layers."""

from functools import cache
from importlib.util import find_spec
from typing import Any

from ...inference.onnx_encoder import OnnxEncoder
from ...utils.arrays import Array

# Per supported model type, whether position ids start after the padding token's id.
_HAS_POSITION_OFFSET = {"bert": False, "roberta": True, "xlm-roberta": True, "camembert": True}
_DEBERTA_V3_SETTINGS = {
    "model_type": "deberta-v2",
    "hidden_act": "gelu",
    "pooler_hidden_act": "gelu",
    "relative_attention": True,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "type_vocab_size": 0,
}
# Fractions of the network's depth.
_EXIT_DEPTHS = (1 / 12, 1 / 4, 1 / 2, 3 / 4)
# Texts for calibrating and validating the quantization.
PROBES = (
    "Why was my card charged twice? Please refund the $40.",
    "The film is slow, but its last scene made us cry!",
    "Rovers won 3-1 on Saturday, after a late penalty.",
    "Der Drucker im Büro zieht kein Papier mehr ein.",
    "thanks",
    "Shares in chip makers fell as rates rose (again).",
)


@cache
def has_onnx_runtime() -> bool:
    """Return whether ONNX Runtime is installed. If not, transformers runs the model unquantized.

    ONNX Runtime has no build for the newest Python version.
    """
    return find_spec("onnxruntime") is not None


def can_convert(config: dict[str, Any]) -> bool:
    """Return whether `BertConverter` implements the architecture in `config`."""
    return (
        config["model_type"] in _HAS_POSITION_OFFSET
        and config["hidden_act"] == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


def can_convert_deberta(config: dict[str, Any], max_tokens: int) -> bool:
    """Return whether `DebertaConverter` implements `config` for sequences of `max_tokens`."""
    # Beyond half of the buckets, distances are grouped on a log scale.
    return (
        all(config.get(key) == value for key, value in _DEBERTA_V3_SETTINGS.items())
        and sorted(config["pos_att_type"]) == ["c2p", "p2c"]
        and not config.get("conv_kernel_size")
        and config.get("embedding_size", config["hidden_size"]) == config["hidden_size"]
        and 2 * max_tokens <= config.get("position_buckets", 0)
    )


def get_exit_layers(config: dict[str, Any]) -> list[int]:
    """Return the layer numbers of the early exits, or `[]` if `can_convert(config)` is false."""
    depth = config["num_hidden_layers"] if can_convert(config) else 0
    return sorted({round(fraction * depth) for fraction in _EXIT_DEPTHS} - {0, depth})


def to_onnx(
    config: dict[str, Any], weights: dict[str, Array], probes: list[list[int]]
) -> tuple[list[bytes], OnnxEncoder]:
    """Return the serialized graphs, one per exit and a final one, and an encoder that runs them."""
    from .onnx_graph_builder import BertConverter

    first_position = config["pad_token_id"] + 1 if _HAS_POSITION_OFFSET[config["model_type"]] else 0
    return BertConverter(config, weights, first_position, get_exit_layers(config)).convert(probes)

"""Conversion of encoders to ONNX, and their int8 quantization."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from support import TEXTS

from spacy_weak.encoders import transformer
from spacy_weak.encoders.runtime import onnx_graph_builder
from spacy_weak.encoders.runtime.onnx_conversion import (
    can_convert,
    get_exit_layers,
    has_onnx_runtime,
    to_onnx,
)
from spacy_weak.encoders.sentence_encoder import SentenceEncoder

pytestmark = pytest.mark.skipif(not has_onnx_runtime(), reason="needs ONNX Runtime")

SIZES = {"vocab_size": 50, "hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 2}
PROBES = [[4, 9, 12], [30, 31, 7, 8], [22, 41, 5, 6, 19], [15, 16, 44, 45, 46, 47]]
SEQUENCES = st.lists(st.lists(st.integers(2, 49), min_size=1, max_size=70), min_size=1, max_size=8)
CPU = torch.device("cpu")


def build_networks(model_type="bert"):
    """Return a random transformers network, its ONNX graphs and their encoder."""
    torch.manual_seed(0)
    sizes = {"intermediate_size": 96, "initializer_range": 0.1, **SIZES}
    config = transformers.AutoConfig.for_model(model_type, **sizes)
    torch_network = transformers.AutoModel.from_config(config).eval()
    with torch.no_grad():
        for name, values in torch_network.named_parameters():
            noise = 0.2 * torch.randn_like(values)
            if "bias" in name or "Norm" in name:
                values += noise
    weights = {key: value.numpy() for key, value in torch_network.state_dict().items()}
    return torch_network, *to_onnx(config.to_dict(), weights, PROBES)


def encode_first_tokens(onnx_encoder, sequences):
    step = onnx_encoder.start_encoding(sequences, lambda states: states[:, 0], 2)
    return [step(range(len(sequences))) for _ in range(2)][-1]


def compute_max_error(torch_network, onnx_encoder, sequences):
    with torch.no_grad():
        expected = [torch_network(torch.tensor([ids])).last_hidden_state[0, 0] for ids in sequences]
    return np.abs(encode_first_tokens(onnx_encoder, sequences) - np.array(expected)).max()


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta", "camembert"])
def test_inaccurate_quantization_falls_back_to_float_graphs(model_type, monkeypatch):
    monkeypatch.setattr(onnx_graph_builder, "_MAX_QUANTIZED_WEIGHT", 2)
    torch_network, _, onnx_encoder = build_networks(model_type)
    assert (
        compute_max_error(torch_network, onnx_encoder, [[7] * 300, *PROBES, [5], [9, 8, 7]]) < 1e-4
    )


@pytest.mark.parametrize(
    "change",
    [{"model_type": "mpnet"}, {"hidden_act": "relu"}, {"position_embedding_type": "relative_key"}],
)
def test_unsupported_architecture_is_not_converted(change):
    config = transformers.BertConfig().to_dict()
    assert can_convert(config)
    assert not can_convert(config | change)
    assert get_exit_layers(config) == [1, 3, 6, 9]
    assert get_exit_layers(config | change) == []


@pytest.fixture(scope="module")
def quantized_networks():
    return build_networks()


@given(SEQUENCES)
def test_int8_output_is_close_to_float(quantized_networks, sequences):
    torch_network, graphs, onnx_encoder = quantized_networks
    assert b"MatMulInteger" in graphs[0]
    assert compute_max_error(torch_network, onnx_encoder, sequences) < 0.25


@given(SEQUENCES)
def test_int8_output_is_independent_of_batch(quantized_networks, sequences):
    *_, onnx_encoder = quantized_networks
    batch = [*sequences, sequences[0][::-1]]
    assert np.allclose(
        encode_first_tokens(onnx_encoder, batch)[0],
        encode_first_tokens(onnx_encoder, batch[:1])[0],
        atol=1e-5,
    )


@pytest.mark.parametrize(("inputs", "expected"), [(0, 3), (1, 259)])
def test_int8_linear_is_exact_for_extreme_inputs(inputs, expected):
    graph = onnx_graph_builder.GraphBuilder()
    ones = np.ones((256, 256), np.float32)
    result = onnx_graph_builder._add_int8_linear(
        {"": ones}, graph, "", "hidden_states", ones, 3 * ones[0]
    )
    session = onnx_graph_builder.open_session(graph.serialize("hidden_states", 256, result))
    assert session.run(None, {"hidden_states": inputs * ones[None]})[0] == pytest.approx(expected)


def test_float_fallback_has_separate_cache_entries(early_exit_encoder_path, monkeypatch):
    encoder = SentenceEncoder.load(early_exit_encoder_path, None, 128, 8)
    quantized = encoder.encode_all_depths(TEXTS[:5], CPU)
    monkeypatch.setattr(transformer, "has_onnx_runtime", lambda: False)
    unquantized = encoder.encode_all_depths(TEXTS[:5], CPU)
    assert len(unquantized) == 4
    assert 0 < np.abs(np.subtract(unquantized, quantized)).max() < 0.02


@given(st.integers(0, 119), st.integers(1, 9))
def test_variant_uses_windows_of_original_text(windowed_encoder, start, length):
    encoder = windowed_encoder
    words = " ".join(TEXTS[:14]).split()[:120]
    encode = encoder.make_variant_encoder(" ".join(words), CPU)
    original, edited = encode([" ".join(words), " ".join(words[:start] + words[start + length :])])[
        -1
    ]
    assert np.allclose(original, encoder.encode([" ".join(words)], CPU)[0], atol=1e-6)
    is_outside_windows = start >= 14 and start + length <= 53
    assert np.allclose(original, edited, atol=1e-6) or not is_outside_windows


@pytest.fixture(scope="module")
def windowed_encoder(tiny_encoder_path):
    """An encoder whose windows cover words 0 to 14, 53 to 67 and 106 to 120."""
    return SentenceEncoder.load(tiny_encoder_path, None, 16, 3)

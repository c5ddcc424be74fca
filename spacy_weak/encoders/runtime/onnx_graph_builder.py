"""ONNX graphs for BERT-style encoders, quantized to int8 if the error is small enough."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ...inference.onnx_encoder import (
    IDS_INPUT_NAME,
    OUTPUT_NAME,
    STATES_INPUT_NAME,
    OnnxEncoder,
    open_session,
)
from ...utils.arrays import Array, normalize_l2

CONTRIB_DOMAIN = "com.microsoft"
_OPSETS = {"": 21, CONTRIB_DOMAIN: 1}
_IR_VERSION = 10
# Without VNNI, pairs of products are summed in 16 bits, which larger weights would overflow.
_MAX_QUANTIZED_WEIGHT = 64
# A GELU's outputs are barely negative, so most of their quantization levels are above zero.
_GELU_ZERO_POINT = 32
_MIN_GELU_OUTPUT = -0.17
_ROWS_PER_BLOCK = 4096
_EPSILON = np.float32(1e-12)


class GraphBuilder:
    """The nodes of one ONNX graph. A node's input is another node's output name, or a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add an ONNX operator node with one output, and return the output's name."""
        return self.add_multi_output(1, operator, *inputs, **attributes)[0]

    def add_multi_output(
        self, output_count: int, operator: str, *inputs: Any, **attributes: Any
    ) -> list[str]:
        """Add an ONNX operator node with `output_count` outputs, and return their names."""
        outputs = [f"{operator}{len(self._nodes)}.{index}" for index in range(output_count)]
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def serialize(
        self, input_name: str, hidden_size: int, output_name: str, *extra_outputs: str
    ) -> bytes:
        """Return the serialized ONNX model from `input_name` to the output hidden states.

        The input is either token IDs or the hidden states of an earlier graph.
        """
        self._nodes.append(helper.make_node("Identity", [output_name], [OUTPUT_NAME]))
        states_shape: list[str | int] = ["texts", "tokens", hidden_size]
        if input_name == IDS_INPUT_NAME:
            graph_input = helper.make_tensor_value_info(
                IDS_INPUT_NAME, TensorProto.INT64, ["texts", "tokens"]
            )
        else:
            graph_input = helper.make_tensor_value_info(input_name, TensorProto.FLOAT, states_shape)
        outputs = [helper.make_tensor_value_info(OUTPUT_NAME, TensorProto.FLOAT, states_shape)]
        outputs += map(helper.make_empty_tensor_value_info, extra_outputs)
        graph = helper.make_graph(self._nodes, "encoder", [graph_input], outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return model.SerializeToString()

    def _add_constant(self, value: Any) -> str:
        """Add `value` to the ONNX graph as a constant tensor, and return the tensor's name."""
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


# Adds a linear layer: (graph, layer name, input name, weight, bias) -> output name.
AddLinear = Callable[[GraphBuilder, str, str, Array, Array], str]


class BertConverter:
    """A converter from a checkpoint's weights to consecutive ONNX graphs.

    first_position (int): The position id of a sequence's first token.
    exits (list[int]): The layers after which one graph ends and the next starts.
    """

    # The maximum quantization error of embeddings, as a fraction of the variance between texts.
    _max_relative_error = 0.01

    def __init__(
        self,
        config: dict[str, Any],
        weights: dict[str, Array],
        first_position: int,
        exits: list[int],
    ) -> None:
        self._config = config
        self._weights = weights
        self._first_position = first_position
        self._hidden_size: int = config["hidden_size"]
        self._layer_spans = list(pairwise([0, *exits, config["num_hidden_layers"]]))

    def convert(self, probes: list[list[int]]) -> tuple[list[bytes], OnnxEncoder]:
        """Return int8 graphs and their encoder, or float graphs if int8 is too inaccurate.

        probes (list[list[int]]): Token ids, to calibrate and validate the quantization.
        """
        activations, expected = self._calibrate(probes)
        graphs = self._build_graphs(
            partial(_add_int8_linear, activations), quantize_embeddings=True
        )
        encoder = OnnxEncoder(graphs)
        step = encoder.start_encoding(probes, lambda states: states.mean(axis=1), 1)
        embeddings = [step(range(len(probes))) for _ in graphs][-1]
        squared_error = np.square(normalize_l2(embeddings) - expected).mean()
        if squared_error <= self._max_relative_error * expected.var(axis=0).mean():
            return graphs, encoder
        graphs = self._build_graphs(_add_float_linear, quantize_embeddings=False)
        return graphs, OnnxEncoder(graphs)

    def _build_graphs(self, add_linear: AddLinear, *, quantize_embeddings: bool) -> list[bytes]:
        """Return one serialized graph per span of layers between early exits."""
        graphs = []
        for start, end in self._layer_spans:
            graph = GraphBuilder()
            states = (
                STATES_INPUT_NAME
                if start
                else self._add_embeddings(graph, quantize=quantize_embeddings)
            )
            for layer in range(start, end):
                states = self._add_layer(graph, add_linear, layer, states)
            graphs.append(
                graph.serialize(
                    STATES_INPUT_NAME if start else IDS_INPUT_NAME, self._hidden_size, states
                )
            )
        return graphs

    def _calibrate(self, probes: list[list[int]]) -> tuple[dict[str, Array], Array]:
        """Run `probes` through the unquantized network.

        RETURNS (tuple[dict[str, Array], Array]): Each linear layer's (token_count, input_size)
            inputs, and the probes' (probe_count, hidden_size) unit-length embeddings.
        """
        activations: dict[str, Array] = {}
        recorded_names: dict[str, str] = {}

        def add_recording_linear(
            graph: GraphBuilder, name: str, inputs: str, weight: Array, bias: Array
        ) -> str:
            """Add an unquantized linear layer, and record its input as an extra graph output."""
            recorded_names[name] = graph.add("Identity", inputs)
            return _add_float_linear(graph, name, inputs, weight, bias)

        # Restrict the embedding table to the probes' tokens, and renumber them.
        token_ids, new_ids = np.unique(np.concatenate(probes), return_inverse=True)
        boundaries = np.cumsum(list(map(len, probes)))[:-1]
        states = [ids[None] for ids in np.split(new_ids, boundaries)]
        # Run one layer at a time, so that there is never a second copy of all the weights.
        for layer in range(self._config["num_hidden_layers"]):
            graph = GraphBuilder()
            input_name = STATES_INPUT_NAME if layer else IDS_INPUT_NAME
            inputs = (
                STATES_INPUT_NAME
                if layer
                else self._add_embeddings(graph, quantize=False, rows=token_ids)
            )
            output = self._add_layer(graph, add_recording_linear, layer, inputs)
            session = open_session(
                graph.serialize(input_name, self._hidden_size, output, *recorded_names.values())
            )
            probe_outputs = [session.run(None, {input_name: values}) for values in states]
            states, *recorded = map(list, zip(*probe_outputs, strict=True))
            for name, values in zip(recorded_names, recorded, strict=True):
                activations[name] = np.hstack(values)[0]
            recorded_names.clear()
        return activations, normalize_l2(np.vstack([values.mean(axis=1) for values in states]))

    def _add_embeddings(
        self, graph: GraphBuilder, *, quantize: bool, rows: Any = slice(None)
    ) -> str:
        """Add the embedding layer. `rows` selects a subset of an unquantized word table."""
        word_table = self._weights["embeddings.word_embeddings.weight"]
        if quantize:
            scales = _compute_row_scales(word_table, np.iinfo(np.int8).max)
            integers = graph.add("Gather", _quantize_rows(word_table, scales), IDS_INPUT_NAME)
            floats = graph.add("Cast", integers, to=TensorProto.FLOAT)
            states = graph.add("Mul", floats, graph.add("Gather", scales, IDS_INPUT_NAME))
        else:
            states = graph.add("Gather", word_table[rows], IDS_INPUT_NAME)
        return self._add_residual_norm(graph, "embeddings", states, self._add_positions(graph))

    def _add_positions(self, graph: GraphBuilder) -> Any:
        """Add the position and token type embeddings, of shape (token_count, hidden_size)."""
        position_table, type_table = (
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("position", "token_type")
        )
        length = graph.add("Shape", IDS_INPUT_NAME, start=1)
        offset_table = position_table[self._first_position :] + type_table[0]
        return graph.add("Slice", offset_table, np.array([0]), length)

    def _add_layer(
        self, graph: GraphBuilder, add_linear: AddLinear, layer: int, states: str
    ) -> str:
        """Add one transformer layer, and return its output's name."""
        path = f"encoder.layer.{layer}"

        def add_dense(inputs: str, *modules: str) -> str:
            """Add one linear layer whose output concatenates those of `modules`."""
            weight, bias = (
                np.concatenate([self._weights[f"{path}.{module}.{key}"] for module in modules])
                for key in ("weight", "bias")
            )
            return add_linear(graph, f"{layer} {modules[0]}", inputs, weight, bias)

        fused_qkv = add_dense(
            states, "attention.self.query", "attention.self.key", "attention.self.value"
        )
        qkv = graph.add_multi_output(3, "Split", fused_qkv, axis=-1, num_outputs=3)
        context = self._add_attention(graph, path, qkv)
        attention_output = add_dense(context, "attention.output.dense")
        states = self._add_residual_norm(
            graph, f"{path}.attention.output", attention_output, states
        )
        intermediate = graph.add("Gelu", add_dense(states, "intermediate.dense"))
        output = add_dense(intermediate, "output.dense")
        return self._add_residual_norm(graph, f"{path}.output", output, states)

    def _add_attention(self, graph: GraphBuilder, path: str, qkv: list[str]) -> str:
        """Add the self-attention of the layer at `path`, on its queries, keys and values `qkv`."""
        head_count = self._config["num_attention_heads"]
        return graph.add("MultiHeadAttention", *qkv, domain=CONTRIB_DOMAIN, num_heads=head_count)

    def _add_residual_norm(self, graph: GraphBuilder, path: str, states: str, residual: Any) -> str:
        """Add LayerNorm(states + residual), with the parameters of the module at `path`."""
        weight, bias = (self._weights[f"{path}.LayerNorm.{key}"] for key in ("weight", "bias"))
        total = graph.add("Add", states, residual)
        epsilon = self._config["layer_norm_eps"]
        return graph.add("LayerNormalization", total, weight, bias, epsilon=epsilon)


def _add_float_linear(
    graph: GraphBuilder, name: str, inputs: str, weight: Array, bias: Array
) -> str:
    """Add an unquantized linear layer to `graph`, and return its output's name."""
    return graph.add("Add", graph.add("MatMul", inputs, weight.T), bias)


def _add_int8_linear(
    activations: dict[str, Array],
    graph: GraphBuilder,
    name: str,
    inputs: str,
    weight: Array,
    bias: Array,
) -> str:
    """Add a dynamically quantized linear layer. Each token has a scale, so texts are independent.

    activations (dict[str, Array]): Per layer name, (token_count, input_size) calibration inputs.
    weight (Array): Shape (output_size, input_size).
    """
    samples = activations[name]
    last_axis = np.array([-1])
    if name.endswith(("query", "intermediate.dense")):
        # After a layer norm, the same few channels are always far larger than the others. Half of
        # that is moved into the weights (SmoothQuant, Xiao et al., 2023).
        weight_peaks = np.abs(weight).max(axis=0) + 1e-6
        sample_peaks = np.abs(samples).max(axis=0) + 1e-6
        smoothing = np.sqrt(weight_peaks / sample_peaks)
        weight = weight / smoothing
        samples = samples * smoothing
        inputs = graph.add("Mul", inputs, smoothing)
    if name.endswith(" output.dense"):
        zero_point = _GELU_ZERO_POINT
        min_peak = np.float32(_MIN_GELU_OUTPUT * (zero_point - 255) / zero_point)
        peaks = graph.add("Max", graph.add("ReduceMax", inputs, last_axis), min_peak)
    else:
        zero_point = 128
        negative_peaks = graph.add("Neg", graph.add("ReduceMin", inputs, last_axis))
        peaks = graph.add(
            "Max", graph.add("ReduceMax", inputs, last_axis), negative_peaks, _EPSILON
        )
    input_scale = np.float32(1 / (255 - zero_point))
    normalized = graph.add("Mul", inputs, graph.add("Reciprocal", peaks))
    quantized_inputs = graph.add("QuantizeLinear", normalized, input_scale, np.uint8(zero_point))
    weight_scales = _compute_row_scales(weight, _MAX_QUANTIZED_WEIGHT)
    quantized_weight = _quantize_rows(weight, weight_scales)
    # The weights' mean rounding error would not average out over tokens (Nagel et al., 2019).
    bias = bias + (weight - quantized_weight * weight_scales) @ samples.mean(axis=0)
    product = graph.add(
        "MatMulIntegerToFloat",
        quantized_inputs,
        quantized_weight.T,
        input_scale,
        weight_scales[:, 0],
        np.uint8(zero_point),
        domain=CONTRIB_DOMAIN,
    )
    return graph.add("Add", graph.add("Mul", product, peaks), bias)


def _compute_row_scales(rows: Array, max_level: int) -> Array:
    """Return the (row_count, 1) scales that map each row's largest magnitude to `max_level`."""
    peaks = np.maximum(rows.max(axis=1), -rows.min(axis=1))
    return np.maximum(peaks, _EPSILON)[:, None] / np.float32(max_level)


def _quantize_rows(rows: Array, scales: Array) -> Array:
    """Return `rows / scales` rounded to int8. Convert in blocks, to limit the memory use."""
    starts = range(0, len(rows), _ROWS_PER_BLOCK)
    blocks = (slice(start, start + _ROWS_PER_BLOCK) for start in starts)
    return np.vstack([np.rint(rows[block] / scales[block]).astype(np.int8) for block in blocks])

"""ONNX graphs for DeBERTa-v3, which differs from BERT in its relative position attention."""

import math
from typing import Any

import numpy as np

from ...utils.arrays import Array
from .onnx_graph_builder import CONTRIB_DOMAIN, BertConverter, GraphBuilder


class DebertaConverter(BertConverter):
    """A converter for a checkpoint that `can_convert_deberta` accepts.

    weights (dict[str, Array]): The encoder's weights, without the "deberta." prefix.
    max_tokens (int): The maximum sequence length. Longer distances get no embedding.
    """

    # A classifier's log-odds have about a tenth of the relative error of its mean hidden state.
    _max_relative_error = 0.1

    def __init__(self, config: dict[str, Any], weights: dict[str, Array], max_tokens: int) -> None:
        renamed = {key.replace("_proj.", "."): value for key, value in weights.items()}
        super().__init__(config, renamed, first_position=0, exits=[])
        self._max_tokens = max_tokens
        center = config["position_buckets"]
        table = weights["encoder.rel_embeddings.weight"][center - max_tokens : center + max_tokens]
        centered = table - table.mean(axis=1, keepdims=True)
        normalized = centered / np.sqrt(table.var(axis=1, keepdims=True) + config["layer_norm_eps"])
        scale, bias = weights["encoder.LayerNorm.weight"], weights["encoder.LayerNorm.bias"]
        # Row `max_tokens + i - j` embeds the distance from token j to token i.
        self._distance_embeddings = normalized * scale + bias

    def _add_positions(self, graph: GraphBuilder) -> Any:
        """Return zero, because DeBERTa has no absolute position embeddings."""
        return np.float32(0)

    def _add_attention(self, graph: GraphBuilder, path: str, qkv: list[str]) -> str:
        """Add self-attention whose logits include the two relative position terms."""
        head_count = self._config["num_attention_heads"]
        scale = 1 / math.sqrt(3 * self._hidden_size / head_count)
        query_indices, key_indices = np.indices((self._max_tokens, self._max_tokens))
        distances = query_indices - key_indices + self._max_tokens
        terms = []
        for states, module, token_indices in (
            (qkv[0], "key", query_indices),
            (qkv[1], "query", key_indices),
        ):
            weight, bias = (
                self._weights[f"{path}.attention.self.{module}.{key}"] for key in ("weight", "bias")
            )
            projections = scale * (self._distance_embeddings @ weight.T + bias)
            flat_indices = token_indices * len(projections) + distances
            terms.append(self._add_position_term(graph, states, projections, flat_indices))
        # The empty names skip the operator's optional bias and padding mask.
        return graph.add(
            "MultiHeadAttention",
            *(*qkv, "", "", graph.add("Add", *terms)),
            domain=CONTRIB_DOMAIN,
            num_heads=head_count,
            scale=scale,
        )

    def _add_position_term(
        self, graph: GraphBuilder, states: str, projections: Array, flat_indices: Array
    ) -> str:
        """Add the products of tokens and distances, (text_count, head_count, tokens, tokens).

        projections (Array): (distance_count, hidden_size).
        flat_indices (Array): (max_tokens, max_tokens). For each pair of tokens, the index of its
            product in the flattened (token_count, distance_count) matrix.
        """
        head_count = self._config["num_attention_heads"]
        heads = graph.add("Reshape", states, np.array([0, 0, head_count, -1]))
        head_projections = projections.reshape(len(projections), head_count, -1).transpose(1, 2, 0)
        products = graph.add(
            "MatMul", graph.add("Transpose", heads, perm=[0, 2, 1, 3]), head_projections
        )
        length = graph.add("Shape", states, start=1, end=2)
        ends = graph.add("Concat", length, length, axis=0)
        indices = graph.add("Slice", flat_indices, np.array([0, 0]), ends)
        flat_products = graph.add("Reshape", products, np.array([0, 0, -1]))
        return graph.add("Gather", flat_products, indices, axis=2)

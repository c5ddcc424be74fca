"""The corpus representation of `auto`: one vector per text, and a nearest-neighbour graph."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from ...algorithms.decomposition import center_and_normalize, compute_lsa, fit_pca
from ...algorithms.label_spreading import build_neighbour_graph, spread_labels
from ...features.corpus_features import Block
from ...utils.arrays import Array, normalize_l2
from .hyperparameters import Hyperparameters


@dataclass(frozen=True)
class EmbeddingSpace:
    """The texts' vectors and their neighbour graph.

    features (Array): (text_count, feature_count), the embeddings and the LSA, with unit length.
    vectors (Array): (text_count, dimensions), principal components by decreasing variance.
    graph (csr_matrix): (text_count, text_count). Each row sums to one.
    """

    features: Array
    vectors: Array
    graph: csr_matrix
    neighbour_count: int
    params: Hyperparameters

    @classmethod
    def from_features(
        cls,
        blocks: Sequence[Block],
        ngrams: csr_matrix,
        neighbour_count: int,
        seed: int,
        params: Hyperparameters,
    ) -> EmbeddingSpace:
        """Build PCA vectors and a neighbour graph from the embeddings plus an LSA of `ngrams`.

        blocks (Sequence[Block]): One (embedding matrix, weight) pair per encoder.
        """
        embeddings = [
            center_and_normalize(vectors) * math.sqrt(weight) for vectors, weight in blocks
        ]
        lsa_vectors = compute_lsa(ngrams, params.dimensions, seed)
        features = np.hstack([*embeddings, params.lsa_weight * lsa_vectors], dtype=np.float32)
        vectors = fit_pca(features, params.dimensions).transform(features)
        graph = build_neighbour_graph(features, neighbour_count)
        return cls(normalize_l2(features), vectors, graph, neighbour_count, params)

    def select_rows(self, rows: Array) -> EmbeddingSpace:
        """Return the space of a subset of the texts, centred on that subset's mean."""
        vectors = center_and_normalize(self.vectors[rows])
        graph = build_neighbour_graph(vectors, self.neighbour_count)
        features = center_and_normalize(self.features[rows])
        return replace(self, features=features, vectors=vectors, graph=graph)

    def compute_corpus_weight(self, label_count: int) -> float:
        """Return n / (n + `half_weight_text_count`), where n is the number of texts per label.

        This is the weight of corpus statistics, which rises from 0 to 1 as the corpus grows.
        """
        texts_per_label = len(self.vectors) / label_count
        return texts_per_label / (texts_per_label + self.params.half_weight_text_count)

    def smooth_scores(self, scores: Array, iterations: int | None = None) -> Array:
        """Apply label spreading to `scores`, of shape (text_count, label_count).

        In a small corpus a text's neighbours are distant, so they get less weight.
        """
        weight = self.params.neighbour_weight * self.compute_corpus_weight(scores.shape[1])
        return spread_labels(scores, self.graph, weight, iterations or self.params.iterations)

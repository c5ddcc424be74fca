"""TaxoClass's document-class matcher: a bilinear score between text and label embeddings."""

import copy

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize
from torch import nn
from torch.nn import functional

from ....algorithms.top_k_scores import iter_row_blocks
from ....labels.taxonomy import Taxonomy
from ....utils.arrays import Array, normalize_l2
from ....utils.progress import show_progress

_BATCH_SIZE = 64
_STEPS_PER_ROUND = 100
_LEARN_RATE = 0.02
# The bilinear matrix has far more parameters than there are training texts, so its rate is low.
_MATRIX_LEARN_RATE = 3e-5


class Matcher(nn.Module):
    """A bilinear text-label scorer, initialized to a scaled similarity of the embeddings.

    A label's vector is a learned mixture of its name's, its parents' and its children's embeddings.

    text_vectors (Array): Unit embeddings of the corpus, shape (n_texts, n_dimensions).
    label_vectors (Array): Unit embeddings of the label names, shape (n_labels, n_dimensions).
    """

    def __init__(self, text_vectors: Array, label_vectors: Array, taxonomy: Taxonomy) -> None:
        super().__init__()
        label_count = len(label_vectors)
        edges = [
            (child, parent) for child, parents in enumerate(taxonomy.parents) for parent in parents
        ]
        child_to_parent = csr_matrix(
            (np.ones(len(edges)), np.array(edges, int).reshape(-1, 2).T),
            shape=(label_count, label_count),
        )
        parent_vectors = normalize_l2(normalize(child_to_parent, "l1") @ label_vectors)
        child_vectors = normalize_l2(normalize(child_to_parent.T, "l1") @ label_vectors)
        self.text_vectors = torch.tensor(text_vectors, dtype=torch.float32)
        self.neighbourhood_vectors = torch.tensor(
            np.stack([label_vectors, parent_vectors, child_vectors]), dtype=torch.float32
        )
        first_block = next(iter_row_blocks(len(text_vectors), label_count))
        cosine_std = float((text_vectors[first_block] @ label_vectors.T).std())
        self.logit_scale = 1 / max(cosine_std, 1e-6)
        self.neighbourhood_weights = nn.Parameter(torch.tensor([1.0, 0.3, 0.3]))
        self.matrix = nn.Parameter(torch.eye(label_vectors.shape[1]))
        self.bias = nn.Parameter(torch.zeros(label_count))
        self.depth_bias = nn.Parameter(torch.tensor(-np.log(np.bincount(taxonomy.depths).clip(1))))
        self.depths = torch.tensor(taxonomy.depths)

    def forward(self, rows: slice | Array) -> torch.Tensor:
        """Return the label logits of the texts at `rows`, shape (n_rows, n_labels)."""
        label_vectors = torch.tensordot(self.neighbourhood_weights, self.neighbourhood_vectors, 1)
        bias = self.bias + self.depth_bias[self.depths].float()
        return self.logit_scale * self.text_vectors[rows] @ self.matrix @ label_vectors.T + bias

    @torch.no_grad()
    def predict_probabilities(self, rows: slice | Array) -> Array:
        """Return independent label probabilities of the texts at `rows`, (n_rows, n_labels)."""
        return self(rows).sigmoid().numpy()

    @torch.enable_grad()
    def fit(self, rows: Array, targets: csr_matrix, self_training_rounds: int, seed: int) -> None:
        """Train on `targets`, and then on both `targets` and the model's sharpened predictions.

        rows (Array): Indices of the texts that have core classes, shape (n_rows,).
        targets (csr_matrix): 1 for a positive label, 0 for a negative one, and -1 for one that
            the loss ignores, shape (n_rows, n_labels).
        """
        rng = np.random.default_rng(seed)
        parameter_groups = [
            {"params": [self.neighbourhood_weights, self.bias, self.depth_bias]},
            {"params": [self.matrix], "lr": _MATRIX_LEARN_RATE},
        ]
        optimizer = torch.optim.Adam(parameter_groups, _LEARN_RATE)
        round_count = 1 + self_training_rounds
        with show_progress("Matching", _STEPS_PER_ROUND * round_count, "steps") as progress_bar:
            for round_index in range(round_count):
                teacher = _SelfTrainingTeacher(self) if round_index else None
                for _ in range(_STEPS_PER_ROUND):
                    batch = rng.integers(len(rows), size=_BATCH_SIZE)
                    batch_targets = torch.tensor(targets[batch].toarray(), dtype=torch.float32)
                    loss = functional.binary_cross_entropy_with_logits(
                        self(rows[batch]), batch_targets.clamp(min=0), (batch_targets >= 0).float()
                    )
                    if teacher:
                        batch = rng.integers(len(self.text_vectors), size=_BATCH_SIZE)
                        loss += functional.binary_cross_entropy_with_logits(
                            self(batch), teacher.compute_targets(batch)
                        )
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    progress_bar.update()


class _SelfTrainingTeacher:
    """A frozen copy of a matcher, which supplies the targets of multi-label self-training."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = copy.deepcopy(matcher)
        text_count = len(matcher.text_vectors)
        blocks = iter_row_blocks(text_count, len(matcher.bias))
        totals = sum(matcher.predict_probabilities(rows).sum(axis=0) for rows in blocks)
        self.priors = totals / text_count

    def compute_targets(self, rows: Array) -> torch.Tensor:
        """Sharpen the predictions relative to the class priors, shape (n_rows, n_labels)."""
        probabilities = self.matcher.predict_probabilities(rows)
        positive = probabilities**2 * (1 - self.priors)
        negative = (1 - probabilities) ** 2 * self.priors
        return torch.tensor(positive / (positive + negative + 1e-20))

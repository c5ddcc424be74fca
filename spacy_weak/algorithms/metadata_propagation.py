"""Label propagation over metadata, with a weight per relation that needs no gold labels.

A relation's weight measures how well the pseudo-labels of related texts predict a text's own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, vstack
from scipy.special import expit, logit, softmax

from ..features.metadata import Metadata, Relation
from ..utils.arrays import Array
from .calibration import fit_blend
from .top_k_scores import Scores, compute_in_blocks, iter_row_blocks, keep_top_k, to_dense

_TOP_LABELS_PER_TEXT = 4
# Each edge is counted from both ends, so this is about three standard errors.
_MIN_Z_SCORE = 4.5
_PROPAGATION_ROUNDS = 3
_FIELD_WEIGHT_SAMPLE_SIZE = 500
_MAX_PROBABILITY = 0.99


@dataclass(frozen=True)
class LabelCounts:
    """For each value of a metadata field, the label scores of the texts that have that value.

    sums (csr_matrix): (value_count, label_count), the sum of those texts' scores.
    counts (Array): (value_count,), the number of those texts.
    mean_scores (Array): (label_count,), the mean over the whole corpus.
    """

    sums: csr_matrix
    counts: Array
    mean_scores: Array

    @classmethod
    def from_scores(cls, value_matrix: csr_matrix, scores: csr_matrix) -> LabelCounts:
        """Sum the texts' label `scores` for each metadata value.

        value_matrix (csr_matrix): (text_count, value_count), marks each text's metadata values.
        """
        mean_scores = np.asarray(scores.mean(axis=0)).ravel()
        return cls((value_matrix.T @ scores).tocsr(), value_matrix.getnnz(axis=0), mean_scores)

    def compute_evidence(
        self, value_matrix: csr_matrix, excluded: tuple[csr_matrix, csr_matrix] | None = None
    ) -> Array:
        """Return how far each label exceeds its corpus mean among texts sharing a metadata value.

        value_matrix (csr_matrix): (text_count, value_count), the values to look up per text.
        excluded (tuple | None): For leave-one-out evidence, the value matrix and the scores with
            which these same texts were counted.
        RETURNS (Array): (text_count, label_count).
        """
        text_count = value_matrix.shape[0]
        rows = np.repeat(np.arange(text_count), np.diff(value_matrix.indptr))
        self_counts: Array | int = 0
        if excluded is not None and (overlap := value_matrix.multiply(excluded[0]).tocsr()).nnz:
            self_counts = np.asarray(overlap[rows, value_matrix.indices]).ravel()
        related_counts = self.counts[value_matrix.indices] - self_counts
        is_shared = related_counts > 0
        # Shrink values that few texts have, and discount a text's values, which are correlated.
        discounts = np.sqrt(np.bincount(rows, is_shared, text_count).clip(1))[rows]
        weights = value_matrix.astype(np.float32)
        weights.data = (is_shared / (related_counts + 1) / discounts).astype(np.float32)
        evidence = (weights @ self.sums).toarray()
        total_weights = np.bincount(rows, weights.data * related_counts, text_count)
        evidence -= np.outer(total_weights, self.mean_scores)
        if excluded is not None:
            self_weights = np.bincount(rows, weights.data * self_counts, text_count)
            evidence -= self_weights[:, None] * excluded[1].toarray()
        return evidence


class _MetadataGraph:
    """The texts of a corpus, linked by one metadata relation, such as having the same author."""

    def __init__(self, meta: Metadata, relation: Relation, scores: csr_matrix) -> None:
        _, self._source_values, self._target_values = meta.build_relation_matrices(relation)
        self._scores = scores
        self._label_counts = LabelCounts.from_scores(self._target_values, scores)

    def compute_evidence(self, rows: slice | Array) -> Array:
        """Return how far each label exceeds its corpus mean among the texts linked to `rows`.

        Each text's own scores are left out. The result has shape (row_count, label_count).
        """
        excluded = self._target_values[rows], self._scores[rows]
        return self._label_counts.compute_evidence(self._source_values[rows], excluded)


def select_top_scores(scores: Scores) -> csr_matrix:
    """Return a sparse matrix with only each text's four highest label scores."""
    blocks = (to_dense(scores[rows]) for rows in iter_row_blocks(*scores.shape))
    return vstack([keep_top_k(block, _TOP_LABELS_PER_TEXT) for block in blocks], "csr")


def weigh_relations(
    meta: Metadata, targets: Scores, exclusive: bool, seed: int
) -> dict[Relation, float]:
    """Fit a weight for each metadata relation whose linked texts predict each other's labels.

    A weight is in logits per unit of evidence. Relations that do not beat chance are omitted.

    targets (Scores): (text_count, label_count), the pseudo-labels to predict.
    """
    scores = select_top_scores(targets)
    order = np.random.default_rng(seed).permutation(targets.shape[0])
    rows = order[next(iter_row_blocks(*targets.shape))]
    sample_targets = to_dense(targets[rows])
    mean_targets = sample_targets.mean(axis=0)
    evidence_by_relation = {}
    for relation in meta.find_relations():
        evidence = _MetadataGraph(meta, relation, scores).compute_evidence(rows)
        agreement = (evidence * (sample_targets - mean_targets)).sum(axis=1)
        if agreement.sum() > _MIN_Z_SCORE * np.linalg.norm(agreement) + 1e-6:
            evidence_by_relation[relation] = evidence
    if not evidence_by_relation:
        return {}
    prior_logits = np.broadcast_to(_to_logits(mean_targets, exclusive), sample_targets.shape)
    weights, _ = fit_blend(
        [prior_logits, *evidence_by_relation.values()],
        initial_weights=[1.0] + [0.0] * len(evidence_by_relation),
        targets=sample_targets,
        sample_weights=np.ones(len(rows)),
        exclusive=exclusive,
    )
    relation_weights = zip(evidence_by_relation, weights[1:].tolist(), strict=True)
    return {relation: weight for relation, weight in relation_weights if weight > 0}


def compute_field_weights(
    meta: Metadata, relation_weights: dict[Relation, float], targets: Scores
) -> dict[str, float]:
    """Return for each metadata field the largest logit that it adds to a text, averaged over texts.

    An ID field that is only the target of another field's links is omitted.
    """
    scores = select_top_scores(targets)
    totals = dict.fromkeys(meta.fields, 0.0)
    sample_size = min(meta.text_count, _FIELD_WEIGHT_SAMPLE_SIZE)
    rows = np.linspace(0, meta.text_count - 1, sample_size).astype(int)
    for relation, weight in relation_weights.items():
        evidence = _MetadataGraph(meta, relation, scores).compute_evidence(rows)
        totals[relation.field] += weight * float(evidence.max(axis=1).clip(0).mean())
    # An ID field's weight is credited to the field that links to it, so it is not listed as unused.
    used_fields = {
        name
        for relation in relation_weights
        for name in (relation.source_field, relation.target_field)
    }
    return {name: total for name, total in totals.items() if total or name not in used_fields}


def propagate_over_metadata(
    meta: Metadata, relation_weights: dict[Relation, float], targets: Scores, exclusive: bool
) -> Scores:
    """Propagate labels between texts that metadata links, and return targets of the same shape.

    Every round adds the related texts' latest evidence to each text's original targets.
    """

    def run_round(current_targets: Scores) -> Scores:
        """Return the original targets, updated by the linked texts' `current_targets`."""
        scores = select_top_scores(current_targets)
        graphs = [
            (weight, _MetadataGraph(meta, relation, scores))
            for relation, weight in relation_weights.items()
        ]

        def update_block(rows: slice) -> Array:
            """Return the probabilities of the texts at `rows`, after adding metadata evidence."""
            logits = _to_logits(to_dense(targets[rows]), exclusive)
            logits += sum(weight * graph.compute_evidence(rows) for weight, graph in graphs)
            return softmax(logits, axis=1) if exclusive else expit(logits)

        return compute_in_blocks(update_block, *targets.shape)

    current_targets = targets
    for _ in range(_PROPAGATION_ROUNDS):
        current_targets = run_round(current_targets)
    return current_targets


def _to_logits(scores: Array, exclusive: bool) -> Array:
    """Return the log of the probabilities `scores` if `exclusive`, or else their log-odds."""
    return np.log(scores + 1e-9) if exclusive else logit(scores.clip(1e-5, _MAX_PROBABILITY))

"""Taxonomies in `auto`, and label sets that are too large for self-training.

A text's probabilities here are a distribution over the named leaves. Each leaf implies its path.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import logsumexp, softmax
from sklearn.preprocessing import normalize

from ...algorithms.decomposition import center_and_normalize
from ...algorithms.label_spreading import spread_labels
from ...algorithms.outlier_detection import estimate_other_probability
from ...algorithms.prior_correction import standardize
from ...algorithms.top_k_scores import (
    Scores,
    compute_in_blocks,
    iter_row_blocks,
    needs_sparse_scores,
    to_dense,
)
from ...encoders.ancestor_matrix import get_ancestor_matrix
from ...features.corpus_features import CorpusFeatures
from ...features.label_mentions import LabelMentions
from ...labels import LabelSet
from ...utils.arrays import Array, normalize_l2
from .embedding_space import EmbeddingSpace
from .evidence import Answers, Evidence

# Runs the single-label stages: from the evidence for some labels to their probabilities.
SubsetLabeller = Callable[[Sequence[Evidence], EmbeddingSpace], Array]


def can_self_train(label_count: int, text_count: int, space: EmbeddingSpace) -> bool:
    """Return whether there are enough texts per label, and few enough labels, for self-training.

    That needs at least `half_weight_text_count` texts per label, and a dense score matrix.
    """
    has_enough_texts = label_count * space.params.half_weight_text_count <= text_count
    return has_enough_texts and not needs_sparse_scores(text_count, label_count)


def label_by_paths(
    features: CorpusFeatures,
    space: EmbeddingSpace,
    answer_sources: Sequence[Evidence],
    label_subset: SubsetLabeller,
) -> Scores:
    """Return leaf label probabilities, from each text's match to the leaf's and ancestors' names.

    Self-training runs on the top-level labels only, and only if there are enough texts for it.

    answer_sources (Sequence[Evidence]): Examples and answers, with one column per named leaf.
    RETURNS (Scores): (text_count, leaf_count).
    """
    text_count, params = len(features.texts), space.params
    scorer = _PathScorer.from_features(features, space)
    branch_matrix = _build_branch_matrix(features.labels)
    leaf_count, branch_count = branch_matrix.shape
    branch_probabilities = None
    if branch_count > 1 and can_self_train(branch_count, text_count, space):
        # A branch is scored by the mean of its leaves, so that it gains nothing from having many.
        averaging_matrix = normalize(branch_matrix, "l1", axis=0)
        branch_scores = np.vstack(
            [
                softmax(params.inverse_temperature * scorer.score(rows), axis=1) @ averaging_matrix
                for rows in iter_row_blocks(text_count, len(features.labels.labels))
            ]
        )
        sources = [Evidence("paths", standardize(np.log(branch_scores + np.finfo("f").tiny)), 1)]
        for source in answer_sources:
            sources.append(replace(source, scores=source.scores @ branch_matrix))
        branch_probabilities = label_subset(sources, space)
    answers = Answers.from_evidence(answer_sources, leaf_count)

    def compute_block(rows: slice) -> Array:
        """Return the leaf probabilities of the texts at `rows`. Known answers override them."""
        probabilities = softmax(params.inverse_temperature * scorer.score_smoothed(rows), axis=1)
        if branch_probabilities is not None:
            # Rescale each branch to its self-trained total. Its leaves keep their ratios.
            totals = probabilities @ branch_matrix + np.finfo("f").eps
            factors = (branch_probabilities[rows] + params.min_probability) / totals
            probabilities = normalize(probabilities * (factors @ branch_matrix.T), "l1")
        block_answers = answers.select((rows.start <= answers.rows) & (answers.rows < rows.stop))
        probabilities[block_answers.rows - rows.start] = block_answers.scores
        return probabilities

    leaf_scores = compute_in_blocks(compute_block, text_count, leaf_count)

    def average_with_neighbours(rows: slice) -> Array:
        """Average the leaf scores of the texts at `rows` with their nearest neighbours' mean."""
        return (to_dense(leaf_scores[rows]) + to_dense(space.graph[rows] @ leaf_scores)) / 2

    return compute_in_blocks(average_with_neighbours, text_count, leaf_count)


def refine_among_siblings(
    features: CorpusFeatures,
    space: EmbeddingSpace,
    answer_sources: Sequence[Evidence],
    leaf_scores: Array,
    label_subset: SubsetLabeller,
) -> Array:
    """Relabel each group of sibling leaves on its own texts, and average with `leaf_scores`.

    Within one group's texts, small differences between the siblings dominate.

    leaf_scores (Array): (text_count, leaf_count), the shape of the result.
    """
    taxonomy, refined = features.labels.taxonomy, leaf_scores.copy()
    leaf_columns, top_leaves = np.cumsum(taxonomy.is_leaf) - 1, leaf_scores.argmax(axis=1)
    for children in taxonomy.children:
        siblings = [child for child in children if taxonomy.is_leaf[child]]
        columns = leaf_columns[siblings]
        mask = np.isin(top_leaves, columns)
        if len(siblings) > 1 and can_self_train(len(siblings), mask.sum(), space):
            similarities = features.zero_shot_scorer(features.sentences[mask])[:, siblings]
            sources = [Evidence("encoder", standardize(similarities), 1)]
            for source in answer_sources:
                sources.append(source.select_labels(columns).select_subset(mask, len(columns)))
            probabilities = label_subset(sources, space.select_rows(mask))
            previous = refined[np.ix_(mask, columns)]
            totals = previous.sum(axis=1, keepdims=True)
            refined[np.ix_(mask, columns)] = (previous + totals * probabilities) / 2
    return refined


def compute_path_targets(features: CorpusFeatures, leaf_scores: Scores, exponent: float) -> Scores:
    """Expand probabilities of the named leaves to targets for every label, including `other`.

    leaf_scores (Scores): (text_count, leaf_count).
    exponent (float): Sharpens the probabilities if the labels are not exclusive.
    RETURNS (Scores): (text_count, label_count).
    """
    labels, text_count = features.labels, len(features.texts)
    path_matrix = _get_leaf_paths(labels)
    label_count = path_matrix.shape[1]
    named_probability = np.ones((text_count, 1), np.float32)
    if labels.other is not None or not labels.exclusive:
        binary_logits = []
        for rows in iter_row_blocks(text_count, label_count):
            logits = features.zero_shot_scorer(features.sentences[rows])
            binary_logits.append(
                np.column_stack([logsumexp(logits[:, :-1], axis=1), logits[:, -1]])
            )
        named_probability -= estimate_other_probability(np.vstack(binary_logits))[:, None]
    if labels.exclusive:
        path_matrix = path_matrix.multiply(labels.taxonomy.is_leaf).tocsr()

    def compute_block(rows: slice) -> Array:
        """Return the targets of the texts at `rows`, of shape (row_count, label_count)."""
        probabilities = to_dense(leaf_scores[rows])
        if not labels.exclusive:
            # Similar paths split their probability, so that none would pass the threshold.
            probabilities = normalize(probabilities**exponent, "l1")
        targets = np.minimum(named_probability[rows] * (probabilities @ path_matrix), 1)
        if labels.other is not None:
            targets[:, -1:] = 1 - named_probability[rows]
        return targets

    return compute_in_blocks(compute_block, text_count, label_count)


@dataclass(frozen=True)
class _PathScorer:
    """Scores each leaf by the embeddings and mentions of the names on its path.

    text_vectors, smoothed_vectors (Array): (text_count, dimensions), before and after label
        spreading.
    label_vectors (Array): (label_count, dimensions).
    path_weights (csr_matrix): (label_count, leaf_count), each label's weight in each leaf's score.
    """

    text_vectors: Array
    smoothed_vectors: Array
    mentions: LabelMentions
    smoothed_mentions: LabelMentions
    label_vectors: Array
    path_weights: csr_matrix
    mention_weight: float

    @classmethod
    def from_features(cls, features: CorpusFeatures, space: EmbeddingSpace) -> _PathScorer:
        """Precompute the text vectors, whitened label vectors, label mentions and path weights."""
        labels, params = features.labels, space.params
        label_count = len(labels.labels)
        label_vectors = _whiten_label_vectors(
            features.zero_shot_scorer.weights[:, :label_count].T, params.whitening_regularization
        )
        text_vectors = center_and_normalize(features.sentences)
        text_vectors -= text_vectors.mean(axis=0)
        covariance = text_vectors.T @ text_vectors / len(text_vectors)
        score_std = np.sqrt(((label_vectors @ covariance) * label_vectors).sum(axis=1).mean())
        mentions = LabelMentions.from_texts(features.texts, labels.labels, features.lang)
        paths = _get_leaf_paths(labels)[:, :label_count]
        leaves = paths.multiply(labels.taxonomy.is_leaf[:label_count])
        return cls(
            text_vectors=text_vectors,
            smoothed_vectors=spread_labels(
                text_vectors, space.graph, params.neighbour_weight, params.alignment_rounds
            ),
            mentions=mentions,
            smoothed_mentions=replace(
                mentions, words=(mentions.words + space.graph @ mentions.words) / 2
            ),
            label_vectors=(label_vectors / max(score_std, np.finfo("f").eps)).astype(np.float32),
            path_weights=csr_matrix(normalize(paths, "l1") + leaves / 2).T.tocsr(),
            mention_weight=params.mention_weight,
        )

    def score(self, rows: slice) -> Array:
        """Return the leaf label scores of the texts at `rows`, (row_count, leaf_count)."""
        return self._compute_leaf_scores(
            self.text_vectors[rows], self.mentions.compute_strength(rows)
        )

    def score_smoothed(self, rows: slice) -> Array:
        """Return the leaf label scores at `rows`, from features averaged over nearby texts."""
        strength = self.smoothed_mentions.compute_strength(rows)
        return self._compute_leaf_scores(self.smoothed_vectors[rows], strength)

    def _compute_leaf_scores(self, vectors: Array, mention_strength: Array) -> Array:
        """Return, per leaf, the weighted sum of similarity and mentions of its path's labels."""
        label_scores = vectors @ self.label_vectors.T + self.mention_weight * mention_strength
        return label_scores @ self.path_weights


def _whiten_label_vectors(label_vectors: Array, regularization: float) -> Array:
    """Shrink the directions that many label vectors share, which would dominate the scores."""
    label_vectors = center_and_normalize(label_vectors)
    eigenvalues, eigenvectors = np.linalg.eigh(label_vectors.T @ label_vectors)
    scales = eigenvalues / max(eigenvalues.mean(), np.finfo("f").eps) + regularization
    return normalize_l2(label_vectors @ (eigenvectors / scales) @ eigenvectors.T)


def _get_leaf_paths(labels: LabelSet) -> csr_matrix:
    """Return a (leaf_count, label_count) matrix that marks each named leaf and its ancestors."""
    named_leaves = np.flatnonzero(labels.taxonomy.is_leaf[: len(labels.labels)])
    return get_ancestor_matrix(labels.taxonomy)[named_leaves]


def _build_branch_matrix(labels: LabelSet) -> csr_matrix:
    """Map each leaf label to its ancestors on the highest taxonomy level with several labels.

    RETURNS (csr_matrix): (leaf_count, branch_count). Each row sums to one.
    """
    taxonomy = labels.taxonomy
    branches = [root for root in taxonomy.roots if root < len(labels.labels)]
    while len(branches) == 1 and taxonomy.children[branches[0]]:
        branches = taxonomy.children[branches[0]]
    return normalize(_get_leaf_paths(labels)[:, branches], "l1")

"""The `other` label in `auto`: one label against the rest, and texts that fit no named label.

In the zero-shot logits and the evidence here, the last column is `other`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from ...algorithms.outlier_detection import estimate_other_probability, estimate_outlier_probability
from ...algorithms.prior_correction import standardize
from ...algorithms.share_estimation import ShareEstimate
from ...features.corpus_features import CorpusFeatures
from ...labels.name_validation import find_catch_all_label, find_negated_label
from ...utils.arrays import Array, encode_argmax
from .alignment import cluster_scores
from .embedding_space import EmbeddingSpace
from .evidence import (
    Answers,
    Evidence,
    GroupedEvidence,
    collect_certain_answers,
    propagate_answers,
)
from .prior_estimation import compute_frequencies, pool_with_answers
from .single_label import LabellingResult, label_texts


def find_implicit_other_column(features: CorpusFeatures) -> int | None:
    """Return the column of a named label that should be treated as `other`, if there is one.

    That is a catch-all name such as "neither", or a negated name such as "not business".
    """
    labels = features.labels
    if labels.other is not None or len(labels.labels) < 2 or not labels.taxonomy.is_flat:
        return None
    if (column := find_negated_label(labels)) is None:
        return find_catch_all_label(labels)
    # The scores of "not business" correlate with those of "business". Those of a true opposite,
    # such as "not satisfied", do not, so it keeps its name.
    first_logits, second_logits = features.zero_shot_logits[:, :2].T
    return column if np.cov(first_logits, second_logits)[0, 1] > 0 else None


def label_one_versus_rest(
    sources: Sequence[Evidence], space: EmbeddingSpace, stated_priors: Array
) -> LabellingResult:
    """Rank the texts by one named label, and assign it to its estimated share of them.

    `other` forms no single cluster, so the mixtures cannot find its size.

    stated_priors (Array): (2,), the user's share for the label and for `other`, or NaN.
    """
    sources = [
        replace(source, scores=_center_columns(source.scores)) if source.rows is None else source
        for source in sources
    ]
    if np.isnan(stated_priors).all():
        stated_priors = _estimate_binary_priors(sources, space)
    # Self-training would expand a rare label to the broader topic around it.
    return label_texts(sources, space, rounds=0, stated_priors=stated_priors)


def estimate_other_share(
    zero_shot_logits: Array, sources: Sequence[Evidence], space: EmbeddingSpace
) -> float | None:
    """Estimate the share of `other` from labelled texts. Return None if there are too few.

    zero_shot_logits (Array): (text_count, label_count + 1).
    """
    named_logits = logsumexp(zero_shot_logits[:, :-1], axis=1)
    binary_logits = np.column_stack([named_logits, zero_shot_logits[:, -1]])
    relevance = space.smooth_scores(binary_logits) @ [1, -1]
    reliable_sources = [
        source
        for source in sources
        if source.is_certain or _is_rejection_reliable(source, relevance, space)
    ]
    answers = Answers.from_evidence(reliable_sources, zero_shot_logits.shape[1])
    other_scores = answers.scores[:, -1]
    answers = replace(answers, scores=np.column_stack([1 - other_scores, other_scores]))
    if not _has_enough_answers(answers, space):
        return None
    scores = space.smooth_scores(propagate_answers(_center_columns(binary_logits), answers, space))
    return float(compute_frequencies(encode_argmax(scores))[-1])


def find_outliers(
    zero_shot_logits: Array,
    sources: Sequence[Evidence],
    space: EmbeddingSpace,
    label_subset: Callable[[Array], Array],
    seed: int,
) -> tuple[Array, Array]:
    """Assign every text a named label, and estimate its probability of not fitting that label.

    zero_shot_logits (Array): (text_count, label_count + 1).
    label_subset (Callable): From a mask of texts to their posterior over the named labels.
    RETURNS (tuple[Array, Array]): The posterior over the named labels, (text_count, label_count),
        and the probability of `other`, (text_count,).
    """
    named_logits = zero_shot_logits[:, :-1]
    label_count = named_logits.shape[1]
    certain = collect_certain_answers(sources, label_count + 1)
    posterior = softmax(named_logits, axis=1)
    other_probability = estimate_other_probability(zero_shot_logits)
    other_probability[certain.rows] = certain.scores[:, -1]
    if (mask := is_inlier(other_probability)).sum() > label_count:
        posterior[mask] = label_subset(mask)
        subspace = space.select_rows(mask)
        cluster_probability = estimate_outlier_probability(
            named_logits[mask], posterior[mask], subspace.vectors, subspace.graph, seed
        )
        cluster_probability *= _estimate_outlier_precision(
            cluster_probability, mask, certain, space
        )
        if is_inlier(cluster_probability).sum() > label_count:
            other_probability[mask] = np.maximum(other_probability[mask], cluster_probability)
    other_probability[certain.rows] = certain.scores[:, -1]
    return posterior, other_probability


def _estimate_outlier_precision(
    outlier_probability: Array, mask: Array, certain: Answers, space: EmbeddingSpace
) -> float:
    """Estimate the fraction of predicted outliers that are `other`, from the labelled texts.

    `certain` has the labels from examples or an oracle. The result is 1 if it is empty, and falls
    as it gives outliers a named label. `outlier_probability` has one value per true element of
    `mask`, which has shape (text_count,).
    """
    is_answered = np.isin(np.flatnonzero(mask), certain.rows)
    supporting_count = certain.scores[:, -1].sum() + space.params.min_other_answer_count
    return float(supporting_count / (supporting_count + outlier_probability[is_answered].sum()))


def is_inlier(other_probability: Array) -> Array:
    """Mark the texts whose probability of `other` is below one half."""
    return other_probability < 1 - other_probability


def append_other_column(posterior: Array, other_probability: Array) -> Array:
    """Add a column for `other`, which is the top label where its probability exceeds one half."""
    named_scores = posterior * (1 - other_probability[:, None])
    scores = np.column_stack([named_scores, other_probability * posterior.max(axis=1)])
    return scores / scores.sum(axis=1, keepdims=True)


def _is_rejection_reliable(teacher: Evidence, relevance: Array, space: EmbeddingSpace) -> bool:
    """Return whether a zero-shot model's `other` scores are low on the most relevant texts.

    Their mean must be under half of the mean over all texts that the model, `teacher`, scored. A
    model that rejects even the texts most similar to the names has misread the names. Return False
    if `teacher.rows` is None.
    """
    if teacher.rows is None:
        return False
    other_scores = teacher.scores[np.argsort(-relevance[teacher.rows]), -1]
    top_count = round(2 * space.params.half_weight_text_count)
    return 2 * other_scores[:top_count].mean() < other_scores.mean()


def _center_columns(scores: Array) -> Array:
    """Subtract each label's mean score over the texts, and standardize the result."""
    return standardize(scores - scores.mean(axis=0))


def _has_enough_answers(answers: Answers, space: EmbeddingSpace) -> bool:
    """Return whether `answers` has enough labelled texts, and some probability for every class.

    The minimum is twice `half_weight_text_count` texts, to fit a decision boundary.
    """
    is_enough = len(answers) >= 2 * space.params.half_weight_text_count
    return is_enough and bool(answers.scores.any(axis=0).all())


def _estimate_binary_priors(sources: Sequence[Evidence], space: EmbeddingSpace) -> Array:
    """Estimate the shares of one label and of `other`, of shape (2,).

    With too few labelled texts for a mixture, the first estimate of the label's share is the
    fraction of texts that score over one standard deviation above the mean.
    """
    evidence = GroupedEvidence.from_sources(sources, space)
    answers = Answers.from_evidence(sources, 2)
    if _has_enough_answers(answers, space):
        scores = propagate_answers(evidence.zero_shot, answers, space)
        posterior = cluster_scores(scores, evidence.certain, space)
    else:
        is_positive = standardize(space.smooth_scores(evidence.zero_shot))[:, 0] > 1
        posterior = np.column_stack([is_positive, ~is_positive])
    estimate = ShareEstimate.from_sample(
        compute_frequencies(posterior), len(posterior), space.params.name_variance
    )
    # The label is usually rare, so the prior that favours balanced classes does not apply.
    return pool_with_answers([estimate], evidence, space).shares

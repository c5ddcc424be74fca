"""Stage 3: estimate the class priors, or take those that the user states.

One encoder cannot distinguish a biased name from a large class. So each source gives an estimate
with a variance, and `share_estimation` combines them. Priors here have shape (label_count,);
scores and posteriors have shape (text_count, label_count).
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, softmax

from ...algorithms.prior_correction import apply_priors, shift_to_priors
from ...algorithms.share_estimation import ShareEstimate, compute_posterior_shares, pool_estimates
from ...algorithms.top_k_scores import Scores, to_dense
from ...labels import LabelSet
from ...utils.arrays import Array, encode_argmax
from .embedding_space import EmbeddingSpace
from .evidence import Answers, GroupedEvidence, predict_from_answers, propagate_answers
from .hyperparameters import DEFAULT_HYPERPARAMETERS


def estimate_priors(
    evidence: GroupedEvidence, score_posterior: Array, text_posterior: Array, space: EmbeddingSpace
) -> Array:
    """Estimate the class priors from the names, the clusters, the teachers and the answers.

    score_posterior, text_posterior (Array): From `cluster_scores` and `cluster_texts`.
    """
    params, zero_shot = space.params, evidence.zero_shot
    teachers = [
        ShareEstimate.from_sample(
            compute_frequencies(source.scores * source.get_row_weights()[:, None]),
            len(source.scores),
            params.teacher_variance,
        )
        for source in evidence.teacher_samples
    ]
    name_shares = compute_frequencies(encode_argmax(zero_shot))
    name_variance = params.name_variance / evidence.reliability
    names = ShareEstimate.from_sample(name_shares, len(zero_shot), name_variance)
    is_unused = _find_unused_labels(evidence, teachers, params.min_prior)
    # A mixture gives even an unused label a cluster, whose size says nothing about the label.
    clusters = _estimate_from_clusters(score_posterior, text_posterior, space).omit(is_unused)
    estimates = [clusters, names.omit(is_unused) if teachers else names, *teachers]
    pooled = pool_with_answers(estimates, evidence, space)
    # A column that every source leaves empty, such as "no label", stays empty too.
    is_exempt = is_unused | (len(is_unused) * pooled.shares < params.min_prior)
    return compute_posterior_shares(
        pooled, is_exempt, params.balanced_variance, params.balanced_log_odds
    )


def _find_unused_labels(
    evidence: GroupedEvidence, teachers: list[ShareEstimate], min_prior: float
) -> Array:
    """Mark the labels that no text matches or that the teachers reject, (label_count,).

    A label that an example, an oracle or an earlier model gives to a text is never marked.
    """
    is_unused = evidence.unmatched_mask.copy()
    if teachers:
        relative_shares = len(is_unused) * pool_estimates(teachers).shares
        is_unused = (relative_shares < min_prior) | is_unused & (relative_shares < 1)
    for source in evidence.sources:
        if source.is_certain or source.is_earlier_model:
            is_unused[source.scores.argmax(axis=1)] = False
    return is_unused


def pool_with_answers(
    estimates: list[ShareEstimate], evidence: GroupedEvidence, space: EmbeddingSpace
) -> ShareEstimate:
    """Pool `estimates` with the mean prediction of a regression on examples and oracle answers.

    That mean has no selection bias if the texts were selected before their labels were known, even
    by active learning. The regression starts from `estimates`, so a few answers change little.
    """
    pooled = pool_estimates(estimates)
    sources = [source for source in evidence.sources if source.representativeness > 0]
    if not (sample_size := sum(s.representativeness * len(s.scores) for s in sources)):
        return pooled
    answers = Answers.from_evidence(
        [replace(source, weight=source.weight * source.representativeness) for source in sources],
        evidence.zero_shot.shape[1],
    )
    scores = propagate_answers(evidence.zero_shot, evidence.noisy, space)
    scores = shift_to_priors(scores, pooled.shares, space.params.iterations)
    probabilities = softmax(predict_from_answers(scores, answers, space), axis=1)
    reference = ShareEstimate.from_sample(compute_frequencies(probabilities), sample_size)
    return pool_estimates(estimates, reference)


def _estimate_from_clusters(
    score_posterior: Array, text_posterior: Array, space: EmbeddingSpace
) -> ShareEstimate:
    """Estimate the shares by the cluster sizes in `text_posterior`.

    A size is reliable if the corpus is large, the cluster is well separated, and both mixtures
    assign the same texts to it.
    """
    params = space.params
    text_count, label_count = text_posterior.shape
    score_sizes, text_sizes = score_posterior.sum(axis=0), text_posterior.sum(axis=0)
    # With one certain text added, a cluster that both mixtures leave empty is reliable.
    purity = ((score_posterior**2).sum(axis=0) + 1) / (score_sizes + 1)
    shared_sizes = (score_posterior * text_posterior).sum(axis=0)
    overlap = (shared_sizes + 1) / ((score_sizes + text_sizes) / 2 + 1)
    reliability = space.compute_corpus_weight(label_count) * purity * overlap
    # With more labels, even well separated clusters are more often on the wrong label.
    min_variance = params.balanced_variance * np.sqrt(label_count - 1)
    variance = min_variance + params.cluster_variance * (1 / reliability - 1) ** 2
    return ShareEstimate.from_sample(compute_frequencies(text_posterior), text_count, variance)


def get_stated_priors(labels: LabelSet) -> Array:
    """Return the `share` of each of `labels.names`, or NaN where the user stated none."""
    shares = [label.share for label in labels.labels]
    if labels.other is not None:
        shares.append(None)
    return np.array(shares, float)


def apply_stated_priors(targets: Scores, labels: LabelSet) -> Scores:
    """Shift the logits of `targets` until each label with a `share` has that fraction of texts."""
    params, stated_priors = DEFAULT_HYPERPARAMETERS, get_stated_priors(labels)
    if not len(stated_columns := np.flatnonzero(~np.isnan(stated_priors))):
        return targets
    shifted = to_dense(targets).copy()
    if labels.exclusive:
        is_leaf = labels.taxonomy.is_leaf
        leaf_targets = shifted[:, is_leaf]
        priors = merge_stated_priors(compute_frequencies(leaf_targets), stated_priors[is_leaf])
        logits = np.log(leaf_targets + params.min_probability)
        shifted[:, is_leaf] = apply_priors(logits, priors, params.iterations)
        return shifted
    max_probability = 1 - params.min_probability**2
    for column in stated_columns:
        logits = logit(shifted[:, column].astype(float).clip(np.finfo("f").tiny, max_probability))
        shifted[:, column] = expit(logits - np.quantile(logits, 1 - stated_priors[column]))
    return shifted


def merge_stated_priors(priors: Array, stated_priors: Array) -> Array:
    """Use `stated_priors` where they are not NaN, and divide the remainder as `priors` does."""
    is_unstated = np.isnan(stated_priors)
    remainder = max(1 - np.nansum(stated_priors), np.finfo("f").eps)
    rescaled = priors * remainder / (priors[is_unstated].sum() or 1)
    merged = np.where(is_unstated, rescaled, stated_priors)
    return merged / merged.sum()


def compute_frequencies(posterior: Array) -> Array:
    """Return the column sums of `posterior`, each plus 0.5, normalized to sum to 1."""
    counts = posterior.sum(axis=0, dtype=float) + 1 / 2
    return counts / counts.sum()

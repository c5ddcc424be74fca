"""The five stages of `auto`, run in order on arrays, for one label per text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ...algorithms.agreement import compute_agreement
from ...algorithms.prior_correction import apply_priors, remove_bias, standardize
from ...algorithms.pseudo_labels import Diagnosis
from ...utils.arrays import Array
from .accuracy_estimation import (
    calibrate_probabilities,
    compute_accuracy_features,
    cross_validate_examples,
    estimate_accuracy,
    get_verdict,
)
from .alignment import cluster_scores, cluster_texts
from .embedding_space import EmbeddingSpace
from .evidence import Answers, Evidence, GroupedEvidence, collect_certain_answers, propagate_answers
from .prior_estimation import estimate_priors, merge_stated_priors
from .self_training import run_self_training


@dataclass(frozen=True)
class LabellingResult:
    """The output of the five stages.

    probabilities (Array): (text_count, label_count), calibrated to the expected accuracy.
    accuracy_features (Array): (3,), from which the expected accuracy was computed.
    pool_sizes (list[int]): The number of texts that each self-training round trained on.
    agreements (list[float]): For each round, the agreement of its classifier and its posterior.
    """

    probabilities: Array
    diagnosis: Diagnosis
    accuracy_features: Array
    pool_sizes: list[int]
    agreements: list[float]


def label_texts(
    sources: Sequence[Evidence],
    space: EmbeddingSpace,
    rounds: int,
    stated_priors: Array | None = None,
) -> LabellingResult:
    """Combine the evidence, align it with clusters, estimate priors, self-train and calibrate.

    rounds (int): The number of self-training rounds.
    stated_priors (Array | None): (label_count,), the user's share for each label, or NaN.
    """
    params, evidence = space.params, GroupedEvidence.from_sources(sources, space)
    zero_shot, certain = evidence.zero_shot, evidence.certain
    if stated_priors is not None and np.isnan(stated_priors).all():
        stated_priors = None

    scores = propagate_answers(zero_shot, evidence.noisy + certain, space)
    score_posterior = cluster_scores(scores, certain, space)
    text_posterior = cluster_texts(scores, score_posterior, certain, space)
    priors = estimate_priors(evidence, score_posterior, text_posterior, space)
    if stated_priors is not None:
        priors = merge_stated_priors(priors, stated_priors)

    logits = params.inverse_temperature * standardize(space.smooth_scores(scores))
    posterior = certain.clamp_rows(apply_priors(logits, priors, params.iterations))
    pool_sizes, agreements = [], []
    for result in run_self_training(scores, posterior, priors, certain, space, rounds):
        posterior = result.posterior
        pool_sizes.append(result.pool_size)
        agreements.append(compute_agreement([result.classifier_scores, posterior]))
    logits = np.log(posterior + params.min_probability)
    if stated_priors is None:
        # Prior estimates have a high variance on a small corpus, so add the scores back in.
        corpus_weight = space.compute_corpus_weight(scores.shape[1])
        evidence_weight = 2 * params.inverse_temperature * (1 - corpus_weight) ** 2
        posterior = certain.clamp_rows(softmax(logits + evidence_weight * scores, axis=1))
    else:
        # Self-training lets well separated clusters override the priors, but the user's must hold.
        posterior = certain.clamp_rows(apply_priors(logits, priors, params.iterations))

    features = compute_accuracy_features(scores, score_posterior, text_posterior, posterior, space)
    diagnosis = _build_diagnosis(estimate_accuracy(features, params), evidence, posterior, space)
    logits = np.log(posterior + params.min_probability)
    probabilities = calibrate_probabilities(logits, diagnosis.expected_accuracy, params)
    return LabellingResult(probabilities, diagnosis, features, pool_sizes, agreements)


def _build_diagnosis(
    accuracy: float, evidence: GroupedEvidence, posterior: Array, space: EmbeddingSpace
) -> Diagnosis:
    """Check the estimated `accuracy` against the examples and the teacher, and give a verdict.

    The teacher is the pretrained zero-shot model that labelled a sample of the texts.
    """
    example_accuracy = teacher_agreement = None
    sources, label_count = evidence.sources, posterior.shape[1]
    examples = collect_certain_answers([s for s in sources if not s.is_imputed], label_count)
    if len(examples) and not any(source.is_targeted for source in sources):
        imputed = Answers.from_evidence([s for s in sources if s.is_imputed], label_count)
        accuracy, example_accuracy = cross_validate_examples(
            accuracy, evidence.zero_shot, evidence.noisy + imputed, examples, space
        )
    # A teacher that failed the agreement test counts here too.
    teachers = [source for source in sources if source.is_random]
    if len(sample := Answers.from_evidence(teachers, label_count)):
        name_scores = space.smooth_scores(remove_bias(evidence.zero_shot, posterior))
        teacher_agreement = compute_agreement([name_scores[sample.rows], sample.scores])
    verdict = get_verdict(accuracy, teacher_agreement, space.params)
    return Diagnosis(verdict, accuracy, teacher_agreement, example_accuracy)

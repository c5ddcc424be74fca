"""Stage 4: cross-fitted self-training on a growing pool, as in PromptClass."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...algorithms.prior_correction import apply_priors
from ...algorithms.ridge import predict_leave_one_out
from ...algorithms.sample_selection import balance_weights, select_most_confident
from ...utils.arrays import Array, compute_margins, encode_argmax
from .alignment import scale_to_logits
from .embedding_space import EmbeddingSpace
from .evidence import Answers


class SelfTrainingRound(NamedTuple):
    """The result of one round. Both arrays have shape (text_count, label_count)."""

    pool_size: int
    classifier_scores: Array
    posterior: Array


def run_self_training(
    scores: Array,
    posterior: Array,
    priors: Array,
    certain: Answers,
    space: EmbeddingSpace,
    rounds: int,
) -> Iterator[SelfTrainingRound]:
    """Repeatedly train a ridge classifier on the most confident texts, and yield each round.

    `certain` has the labels from examples or an oracle.

    Each text is scored by a classifier that was fitted without it, so it cannot confirm its own
    label. `scores` and `priors` enter every round, so the classes cannot drift from their labels.

    scores, posterior (Array): (text_count, label_count), the evidence and the initial labels.
    priors (Array): (label_count,).
    """
    params = space.params
    corpus_weight = space.compute_corpus_weight(scores.shape[1])
    # A few answers weigh no more than other texts, since each would move a whole boundary.
    answer_weights = certain.weights.clip(max=max(1, len(certain) / params.half_weight_text_count))
    for fraction in np.linspace(params.first_pool_fraction, params.last_pool_fraction, rounds):
        # The pool is rebuilt in each round, so that early errors can leave it.
        pool = select_most_confident(posterior.argmax(axis=1), compute_margins(posterior), fraction)
        targets, weights = encode_argmax(posterior), pool.astype(np.float32)
        weights[certain.rows] = answer_weights
        classifier_scores = predict_leave_one_out(
            space.vectors, targets, balance_weights(weights, targets), penalty=1
        )
        logits = (
            scale_to_logits(scores) + corpus_weight * params.classifier_weight * classifier_scores
        )
        posterior = certain.clamp_rows(apply_priors(logits, priors))
        posterior = certain.clamp_rows(space.smooth_scores(posterior, iterations=2))
        yield SelfTrainingRound(int((weights > 0).sum()), classifier_scores, posterior)

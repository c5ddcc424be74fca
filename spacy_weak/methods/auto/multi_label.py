"""Non-exclusive labels in `auto`: from one top label per text to any number of labels.

`similarities` here are the encoder's standardized scores, of shape (text_count, label_count + 1).
Their last column is "no label".
"""

import numpy as np
from scipy.special import expit, logit

from ...features.label_mentions import LabelMentions
from ...utils.arrays import Array, encode_argmax
from .embedding_space import EmbeddingSpace
from .evidence import Evidence
from .single_label import LabellingResult


def make_mention_evidence(
    mentions: LabelMentions, similarities: Array, space: EmbeddingSpace
) -> list[Evidence]:
    """Return two sources of evidence from the labels' words that occur in the texts.

    The first is each label's mention strength in every text. The second labels the texts that
    contain a whole phrase of the encoder's top label.
    """
    top_label_mask = encode_argmax(space.smooth_scores(similarities))
    confirmed = _append_zero_column(mentions.match_whole_phrases()) * top_label_mask
    rows = np.flatnonzero(confirmed.any(axis=1))
    strength = _append_zero_column(mentions.compute_strength())
    return [
        Evidence("mentions", strength, space.params.mention_weight),
        Evidence("confirmed mentions", confirmed[rows], 1, rows),
    ]


def compute_independent_targets(
    result: LabellingResult, similarities: Array, mentions: LabelMentions, space: EmbeddingSpace
) -> Array:
    """Convert single-label probabilities to independent, multi-label targets of the same shape.

    A target exceeds 0.5 if the probability exceeds a fraction of the expected accuracy, or if the
    text mentions the label and is significantly similar to it.
    """
    params, epsilon = space.params, space.params.min_probability
    threshold = params.threshold_fraction * result.diagnosis.expected_accuracy
    log_odds = logit(result.probabilities.clip(epsilon, 1 - epsilon)) - logit(threshold)
    # In a softmax, a text's other labels lose to its top label. So a mentioned label also applies
    # if its similarity is high relative to the texts that neither have nor mention that label.
    is_mentioned = _append_zero_column(mentions.match_whole_phrases())
    negative_weights = (1 - encode_argmax(result.probabilities)) * ~is_mentioned + epsilon
    smoothed = space.smooth_scores(similarities)
    centered = smoothed - np.average(smoothed, axis=0, weights=negative_weights)
    variance = np.average(centered**2, axis=0, weights=negative_weights)
    z_scores = centered / np.sqrt(variance).clip(epsilon)
    significance = expit(params.inverse_temperature * (z_scores - params.min_z_score))
    return np.maximum(expit(params.inverse_temperature * log_odds), is_mentioned * significance)


def _append_zero_column(scores: Array) -> Array:
    """Return a copy of `scores` with a last column of zeros, (text_count, label_count + 1)."""
    return np.pad(scores, ((0, 0), (0, 1)))

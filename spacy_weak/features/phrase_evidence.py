"""Selection of the recurring phrases that are evidence for a label, and so are not boilerplate.

A phrase that fits a label is not enough: "Acme Billing Team" fits `billing` better than most
requests do. The rest of its texts, called the remainders here, must also lack evidence.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..text.passage_selection import PassageSelector, compute_relevance
from ..utils.arrays import Array

# Maps texts to zero-shot logits of shape (text_count, label_count + 1). See `compute_relevance`.
LabelScorer = Callable[[list[str]], Array]

_RANDOM_SAMPLE_TEXTS = 48
_SAMPLE_TEXTS_PER_PHRASE = 16
# A phrase in this fraction of the texts cannot distinguish labels.
_UNIVERSAL_FRACTION = 0.98
# A corpus is templated if a phrase is the best evidence in this fraction of the sampled texts.
_TEMPLATED_FRACTION = 2 / 3
# A phrase that is the best evidence in this fraction of its texts is a message.
_MIN_WIN_FRACTION = 0.25


def find_evidence_phrases(
    phrases: Sequence[str], occurrences: Array, remainders: Sequence[str], score: LabelScorer | None
) -> Array:
    """Return a (phrase_count,) mask of the recurring phrases to exempt from boilerplate removal.

    A phrase is exempt if it indicates a label better than the rest of its texts does.

    occurrences (Array): Shape (phrase_count, text_count), whether each text has each phrase. The
        texts are in random order.
    remainders (Sequence[str]): Each text without any of `phrases`.
    score (LabelScorer | None): None if the labels' names have no meaning. Then any phrase that
        distinguishes texts is kept.
    """
    is_distinctive = occurrences.mean(axis=1) < _UNIVERSAL_FRACTION
    if score is None or not is_distinctive.any():
        return is_distinctive
    logits = score(list(phrases))
    relevance = compute_relevance(logits)
    labels = logits[:, :-1].argmax(axis=1)
    if not (is_distinctive & (relevance > 0)).any():
        return np.zeros(len(phrases), bool)
    occurrences = occurrences & is_distinctive[:, None]
    is_sampled = occurrences & (occurrences.cumsum(axis=1) <= _SAMPLE_TEXTS_PER_PHRASE)
    random_rows = np.flatnonzero(occurrences.any(axis=0))[:_RANDOM_SAMPLE_TEXTS]
    rows = np.union1d(random_rows, np.flatnonzero(is_sampled.any(axis=0)))
    occurrences = occurrences[:, rows]
    remainder_relevance = _score_remainders([remainders[row] for row in rows.tolist()], score)
    winners = np.where(occurrences, relevance[:, None], -np.inf).argmax(axis=0)
    is_phrase_best = relevance[winners] > remainder_relevance.clip(0)
    is_templated = (
        is_phrase_best[: len(random_rows)].mean() >= _TEMPLATED_FRACTION
        and len(set(labels[winners[is_phrase_best]])) > 1
    )
    keep_mask = np.zeros(len(phrases), bool)
    for index in np.flatnonzero(is_distinctive):
        has_phrase = occurrences[index]
        # A signature accompanies better evidence for several labels.
        is_signature = (winners[has_phrase] == index).mean() < _MIN_WIN_FRACTION and (
            len(set(labels[winners[has_phrase]])) > 1
        )
        is_needed = (
            is_templated or np.median(remainder_relevance[has_phrase]) <= 0 < relevance[index]
        )
        win_fraction = (relevance[index] > remainder_relevance[has_phrase]).mean()
        keep_mask[index] = is_needed and win_fraction >= _MIN_WIN_FRACTION and not is_signature
    return keep_mask


def _score_remainders(remainders: list[str], score: LabelScorer) -> Array:
    """Return the highest label logit of each text, given without its candidate boilerplate.

    A long text is first reduced to its relevant passages, as in prediction.
    """

    def score_passages(texts: list[str]) -> Array:
        """Return each text's highest zero-shot label logit."""
        return compute_relevance(score(texts))

    return score_passages(
        [PassageSelector().select_passages(text, score_passages) for text in remainders]
    )

"""Attribution by occlusion: a segment's weight is the drop in log-odds when it is deleted."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.special import logsumexp
from spacy.tokens import Doc
from spacy.util import minibatch
from spacy.vocab import Vocab

from ..labels import LabelSet
from ..utils.arrays import Array
from ..utils.progress import show_progress

# Up to this length, each word is deleted in turn.
_MAX_EXHAUSTIVE_WORDS = 150
# A longer text is split into segments, and only those with extreme weights are split further.
_INITIAL_SEGMENT_COUNT = 40
_MAX_REFINEMENT_ROUNDS = 4
_SPLITS_PER_SEGMENT = 4
_REFINED_SUPPORTING_COUNT = 6
_REFINED_OPPOSING_COUNT = 2
_MAX_BATCH_TOKENS = 80_000

# The token indices of consecutive words.
Segment = tuple[int, ...]


def compute_log_odds(logits: Array, labels: LabelSet, columns: Sequence[int]) -> Array:
    """Return the log-odds of the labels at `columns`, which do not saturate as probabilities do.

    logits (Array): Shape (text_count, label_count), in the model's column order.
    RETURNS (Array): Shape (text_count, len(columns)).
    """
    taxonomy = labels.to_model_order().taxonomy
    if labels.exclusive:
        logits = np.where(taxonomy.is_leaf, logits, -np.inf)
    else:
        logits = taxonomy.propagate_max(logits.copy())
    log_odds = logits[:, columns].astype(np.float64)
    for index, column in enumerate(columns):
        competing_logits = np.delete(logits, column, axis=1)
        if labels.exclusive:
            log_odds[:, index] -= logsumexp(competing_logits, axis=1)
        elif labels.other is not None and column == competing_logits.shape[1]:
            log_odds[:, index] = -competing_logits.max(axis=1)
    return log_odds


def compute_segment_weights(
    doc: Doc, predict_log_odds: Callable[[list[Doc]], Array]
) -> dict[Segment, Array]:
    """Map token spans of `doc` to the drop in each label's log-odds when they are deleted.

    predict_log_odds (Callable): Returns shape (doc_count, label_count). Its first column decides
        which segments are split further.
    """
    word_indices = tuple(token.i for token in doc if not (token.is_space or token.is_punct))
    words = [token.text for token in doc]
    spaces = [bool(token.whitespace_) for token in doc]
    baseline = predict_log_odds([doc])[0]
    weights: dict[Segment, Array] = {}
    is_short = len(word_indices) <= _MAX_EXHAUSTIVE_WORDS
    pending = _split_segment(
        word_indices, len(word_indices) if is_short else _INITIAL_SEGMENT_COUNT
    )
    with show_progress("Explaining", None, "segments", leave=False) as bar:
        for round_index in range(_MAX_REFINEMENT_ROUNDS + 1):
            if not pending:
                break
            for batch in minibatch(pending, max(1, _MAX_BATCH_TOKENS // len(doc))):
                variants = [_delete_segment(doc.vocab, words, spaces, segment) for segment in batch]
                weights.update(zip(batch, baseline - predict_log_odds(variants), strict=True))
                bar.update(len(batch))
            if round_index == _MAX_REFINEMENT_ROUNDS:
                break
            ranked = [segment for segment in weights if len(segment) > 1]
            ranked.sort(key=lambda segment: -weights[segment][0])
            extremes = ranked[:_REFINED_SUPPORTING_COUNT] + ranked[-_REFINED_OPPOSING_COUNT:]
            pending = []
            for segment in dict.fromkeys(extremes):
                del weights[segment]
                pending += _split_segment(segment, _SPLITS_PER_SEGMENT)
    return weights


def _split_segment(segment: Segment, max_count: int) -> list[Segment]:
    """Split `segment` into at most `max_count` consecutive parts of nearly equal length."""
    bounds = np.linspace(0, len(segment), min(max_count, len(segment)) + 1).round().astype(int)
    return [segment[start:end] for start, end in pairwise(bounds)]


def _delete_segment(vocab: Vocab, words: list[str], spaces: list[bool], segment: Segment) -> Doc:
    """Return a new Doc of `words`, without the tokens from the first to the last of `segment`."""
    start, end = segment[0], segment[-1] + 1
    remaining_spaces = spaces[:start] + spaces[end:]
    if start:
        remaining_spaces[start - 1] |= spaces[end - 1]
    return Doc(vocab, words[:start] + words[end:], remaining_spaces)

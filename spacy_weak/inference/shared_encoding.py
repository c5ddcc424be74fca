"""Encoding each text once for several label sets."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from ..utils.arrays import Array
from .cascade import EncodedCascade, predict_cascades
from .string_scorer import LogitPredictor, StringScorer


def share_encoder(scorers: Sequence[StringScorer]) -> list[LogitPredictor | None]:
    """Return each scorer's `predict_logits` argument, or None if no other has its encoder.

    The functions keep the logits of every text that they see, so use them for one batch.
    """
    predictors: list[LogitPredictor | None] = [None] * len(scorers)
    if len(scorers) < 2:
        return predictors
    cascades_by_encoder: dict[Hashable, dict[int, EncodedCascade]] = defaultdict(dict)
    for index, scorer in enumerate(scorers):
        if cascade := scorer.get_cascade():
            cascades_by_encoder[cascade.encoder_id][index] = cascade
    for cascades in cascades_by_encoder.values():
        if len(cascades) > 1:
            group = _CascadeGroup(list(cascades.values()))
            for position, index in enumerate(cascades):
                predictors[index] = partial(group.predict_logits, position)
    return predictors


class _CascadeGroup:
    """Cascades with equal encoders. The first request for a text computes the logits of all."""

    def __init__(self, cascades: list[EncodedCascade]) -> None:
        self._stages = [cascade.stages for cascade in cascades]
        self._encoder = cascades[0].encoder
        self._logits_by_text: dict[str, tuple[Array, ...]] = {}

    def predict_logits(self, position: int, texts: list[str]) -> Array:
        """Return the logits of the cascade at `position`, of shape (text_count, label_count)."""
        if new_texts := [text for text in texts if text not in self._logits_by_text]:
            results = predict_cascades(self._stages, new_texts, self._encoder)
            rows = zip(*(logits for logits, _ in results), strict=True)
            self._logits_by_text.update(zip(new_texts, rows, strict=True))
        return np.array([self._logits_by_text[text][position] for text in texts])

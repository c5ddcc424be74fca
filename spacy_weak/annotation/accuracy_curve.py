"""The predictions of earlier fits, which are all scored on the current random sample."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..evaluation.metrics import is_correct_prediction
from ..io.writers import open_text_output
from ..labels import LabelSet
from .label_edits import resolve_names

_MAX_POINTS = 30

# By fingerprint, a sampled text's answer, or None if it was skipped.
SampleAnswers = Mapping[int, list[str] | None]


@dataclass(frozen=True)
class CurvePoint:
    """One fit's predictions for the texts that are in the random sample or reserved for it.

    answer_count (int): The number of answers that the fit learned from.
    predictions (dict[int, list[str]]): By fingerprint, the labels by their names in that fit.
    """

    answer_count: int
    predictions: dict[int, list[str]]


class AccuracyCurve:
    """Points in ascending order of answer count, saved beside the answer sheet without any text.

    Scoring every fit on the same texts keeps the sample's growth from looking like a trend.
    """

    def __init__(self, sheet_path: Path) -> None:
        self._sheet_path = sheet_path
        self._path = sheet_path.with_name(f".{sheet_path.name}.curve.json")
        self.points: list[CurvePoint] = []
        with suppress(OSError, ValueError, TypeError):
            saved = json.loads(self._path.read_bytes())
            self.points = [CurvePoint(count, dict(pairs)) for count, pairs in saved]

    def add_point(self, point: CurvePoint) -> None:
        """Append `point`. Drop the points with as many answers, or with another random sample."""
        points = [
            earlier
            for earlier in self.points
            if earlier.answer_count < point.answer_count
            and earlier.predictions.keys() <= point.predictions.keys()
        ]
        points.append(point)
        if len(points) > _MAX_POINTS:
            counts = [earlier.answer_count for earlier in points]
            del points[min(range(1, len(points) - 1), key=lambda i: counts[i + 1] - counts[i - 1])]
        self.points = points
        if self._sheet_path.exists():
            saved = [(item.answer_count, list(item.predictions.items())) for item in points]
            # Losing the curve is no reason to interrupt the labelling.
            with suppress(OSError), open_text_output(self._path) as file:
                file.write(json.dumps(saved))


def compute_outcomes(
    points: list[CurvePoint], answers: SampleAnswers, labels: LabelSet
) -> list[dict[int, bool | None]]:
    """Return, per point and fingerprint, whether the prediction is correct, or None if skipped.

    An answered text for which a point has no prediction is omitted.
    """

    @cache
    def is_correct(gold: tuple[str, ...], predicted: tuple[str, ...]) -> bool:
        """Return whether `predicted`, under the current label names, equals `gold`."""
        return is_correct_prediction(labels, list(gold), resolve_names(labels, predicted))

    return [
        {
            key: None if gold is None else is_correct(tuple(gold), tuple(point.predictions[key]))
            for key, gold in answers.items()
            if gold is None or key in point.predictions
        }
        for point in points
    ]

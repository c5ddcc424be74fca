"""Selective prediction: the coverage and accuracy of the predictions above a score cut-off."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc

from ..algorithms.wilson_interval import compute_wilson_interval
from ..utils.arrays import Array
from ..utils.formatting import format_count
from .sample_weights import SampleWeights
from .text_table import format_table

_CONFIDENCE_LEVEL = 0.9
_CUT_OFF_DECIMALS = 4
_LISTED_COVERAGES = (1, 0.9, 0.75, 0.5, 0.25, 0.1)
# The most accurate of many small groups of rows is accurate by chance.
_MIN_COVERAGE = 0.1
_MAX_GROWTH_FACTOR = 100
_MAX_ADDITIONAL_ROWS = 2000
# A shortfall that a model at the target would show this often is no evidence against it.
_INCONCLUSIVE_P_VALUE = 1 - _CONFIDENCE_LEVEL


@dataclass(frozen=True)
class CutOff:
    """A score threshold and its effect.

    coverage (float): The fraction of the rows that score `min_score` or more.
    accuracy (float): The accuracy on those rows.
    """

    min_score: float
    coverage: float
    accuracy: float

    def to_dict(self) -> dict[str, float]:
        """Return the score threshold, its coverage and its accuracy as JSON data."""
        return {"min_score": self.min_score, "coverage": self.coverage, "accuracy": self.accuracy}


@dataclass(frozen=True)
class CutOffSearchResult:
    """The result of a search for a cut-off that reaches the target `accuracy`.

    cut_off (CutOff | None): The lowest one that reaches `accuracy` with 90% confidence.
    additional_row_count (int | None): If there is none, about how many more labelled rows could
        establish one. None if more rows are unlikely to help.
    best_cut_off (CutOff | None): If there is none, the most accurate one with a coverage of at
        least `_MIN_COVERAGE`.
    """

    accuracy: float
    cut_off: CutOff | None
    additional_row_count: int | None
    best_cut_off: CutOff | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data, with `additional_row_count` as `more_rows`."""
        return {
            "accuracy": self.accuracy,
            "cut_off": self.cut_off.to_dict() if self.cut_off else None,
            "more_rows": self.additional_row_count,
            "best_cut_off": self.best_cut_off.to_dict() if self.best_cut_off else None,
        }

    def __str__(self) -> str:
        goal = f"{100 * self.accuracy:g}% accuracy with {_CONFIDENCE_LEVEL:.0%} confidence"
        if cut_off := self.cut_off:
            return (
                f"For {goal}, use --min-score {cut_off.min_score:g}. It keeps "
                f"{cut_off.coverage:.1%} of these texts, of which {cut_off.accuracy:.1%} are right."
            )
        if self.additional_row_count:
            return (
                f"These rows are too few to show a cut-off for {goal}. If the most confident "
                "predictions are accurate enough, that takes about "
                f"{format_count(self.additional_row_count, 'more labelled row')}."
            )
        best = self.best_cut_off
        verdict = f"The model is not good enough for {goal}"
        if best is None:
            evidence = "it predicts no label for any text"
        else:
            evidence = f"its best accuracy is {best.accuracy:.1%}, at {best.coverage:.1%} coverage"
            if best.accuracy >= self.accuracy:
                verdict = f"The model is too close to the target to show {goal}"
        return (
            f"{verdict}: {evidence}, so more labelled rows are unlikely to help. "
            "Train on more examples, or lower --target-accuracy."
        )


class CoverageCurve:
    """The coverage and accuracy at every score cut-off, on a labelled sample.

    scores (Array): Shape (texts,). Each text's confidence, from `compute_confidence`.
    is_correct (Array): Shape (texts,). Whether its predicted labels are correct.
    weights (SampleWeights | None): By default, each text is one row.
    """

    def __init__(
        self, scores: Array, is_correct: Array, weights: SampleWeights | None = None
    ) -> None:
        weights = weights or SampleWeights.create_uniform(len(scores))
        has_label = scores > 0
        # A printed cut-off must keep exactly the texts that it was tested on.
        rounded = (
            np.floor(scores[has_label].astype(float) * 10**_CUT_OFF_DECIMALS)
            / 10**_CUT_OFF_DECIMALS
        )
        descending, groups = np.unique(-rounded, return_inverse=True)

        def sum_by_cut_off(values: Array) -> tuple[Array, Array]:
            """Sum `values` over the correct and the incorrect texts that each cut-off keeps."""
            correct = np.where(is_correct, values, 0)
            errors = np.where(is_correct, 0, values)
            return (
                np.bincount(groups, correct[has_label]).cumsum(),
                np.bincount(groups, errors[has_label]).cumsum(),
            )

        self._cut_offs = -descending
        self._text_count = len(scores)
        correct_rows, error_rows = sum_by_cut_off(weights.values)
        self._coverages = np.minimum(1, (correct_rows + error_rows) / weights.values.sum())
        self._accuracies = correct_rows / (correct_rows + error_rows)
        # Texts with inclusion probability 1 are not tested, but shift the required accuracy.
        self._sample_size = float(weights.effective_counts.sum())
        self._correct_counts, self._error_counts = sum_by_cut_off(weights.effective_counts)
        self._sampled_fraction = weights.sampled_fraction
        self._certain_correct, self._certain_errors = sum_by_cut_off(
            np.where(weights.is_certain, weights.fractions, 0)
        )

    def list_cut_offs(self) -> list[CutOff]:
        """Return the distinct score thresholds that keep 100, 90, 75, 50, 25 and 10% of rows."""
        indices = dict.fromkeys(map(self._find_index, _LISTED_COVERAGES))
        return [self._get_cut_off(index) for index in indices if index >= 0]

    def apply_min_score(self, min_score: float) -> CutOff | None:
        """Return the coverage and accuracy of the texts that score `min_score` or more.

        Return None if there are none. The curve is not modified.
        """
        count = int((self._cut_offs >= min_score).sum())
        return self._get_cut_off(count - 1) if count else None

    def search_cut_off(self, accuracy: float) -> CutOffSearchResult:
        """Find the lowest score threshold whose kept rows reach `accuracy` with 90% confidence.

        This is Learn then Test (Angelopoulos et al., 2021) with fixed sequences of exact tests.
        Each sequence lowers the cut-off until a test fails. One early error would end a single
        sequence, so several start at different sample sizes and divide the significance level.
        """
        if not len(self._cut_offs):
            return CutOffSearchResult(accuracy, None, None)
        # About one sequence per doubling, from the fewest rows that could pass to all of them.
        doublings = math.log2(
            max(1, self._sample_size) / _compute_min_rows(accuracy, 1 - _CONFIDENCE_LEVEL)
        )
        sequence_count = 1 + max(0, int(doublings))
        surplus = self._compute_surplus(accuracy)
        # Correct texts with inclusion probability 1 can validate a cut-off with few other texts.
        extra_starts = [int(surplus.argmax())] if surplus.max() > 0 else []
        risk = (1 - _CONFIDENCE_LEVEL) / (sequence_count + len(extra_starts))
        passes = np.append(self._compute_p_values(accuracy) <= risk, False)
        covered_counts = self._correct_counts + self._error_counts
        start_sizes = np.geomspace(
            max(1, covered_counts[-1]), _compute_min_rows(accuracy, risk), sequence_count
        ).round()
        start_sizes[0] = covered_counts[-1] or 1
        starts = [
            start
            for start in (*covered_counts.searchsorted(start_sizes), *extra_starts)
            if passes[start]
        ]
        if ends := [start + passes[start:].argmin() for start in starts]:
            return CutOffSearchResult(accuracy, self._get_cut_off(int(max(ends)) - 1), None)
        first = self._find_index(_MIN_COVERAGE)
        best = self._get_cut_off(first + int(self._accuracies[first:].argmax()))
        return CutOffSearchResult(
            accuracy, None, self._estimate_additional_rows(accuracy, risk, first), best
        )

    def _estimate_additional_rows(self, accuracy: float, risk: float, first: int) -> int | None:
        """Estimate how many more labelled rows would confirm that a cut-off reaches `accuracy`.

        Only cut-offs at index `first` or later are considered. Return None if more rows are
        unlikely to help.

        risk (float): Each test's significance level at the current size. It falls with more rows.
        """
        for growth in np.geomspace(1.25, _MAX_GROWTH_FACTOR, 60):
            row_count = 10 * math.ceil((growth - 1) * self._text_count / 10)
            if row_count > max(_MAX_ADDITIONAL_ROWS, self._text_count):
                break
            if (self._compute_p_values(accuracy, growth)[first:] <= risk / 2).any():
                return row_count
        # Too few rows cannot show that there is no such cut-off, either.
        missing_count = math.ceil(2 * _compute_min_rows(accuracy, risk) - self._sample_size)
        required = self._compute_required_accuracy(accuracy, 1)
        shortfall_p_values = _compute_binomial_tail(
            self._error_counts, self._correct_counts, 1 - required
        )
        is_inconclusive = (shortfall_p_values > _INCONCLUSIVE_P_VALUE) & (required < 1)
        return missing_count if missing_count > 0 and is_inconclusive[first:].any() else None

    def _compute_surplus(self, accuracy: float) -> Array:
        """Return, per cut-off, the weight of correct predictions beyond what `accuracy` requires.

        Only texts with inclusion probability 1 are counted. The result is a fraction of the corpus,
        and is negative for a deficit.

        Like the other per-cut-off arrays, the result has shape (cut_offs,).
        """
        return (1 - accuracy) * self._certain_correct - accuracy * self._certain_errors

    def _compute_required_accuracy(self, accuracy: float, growth: float) -> Array:
        """Return, per score threshold, the accuracy that sampled texts need for `accuracy` overall.

        Texts with inclusion probability 1 are counted exactly. The coverage of the other, sampled
        texts is taken at its less favourable confidence bound. `growth` multiplies the sample size.
        """
        surplus = self._compute_surplus(accuracy)
        covered_counts = growth * (self._correct_counts + self._error_counts)
        _, lower, upper = compute_wilson_interval(
            covered_counts, np.asarray(growth * self._sample_size)
        )
        coverage = self._sampled_fraction * np.where(surplus > 0, upper, lower)
        return np.asarray(np.clip(accuracy - surplus / np.maximum(coverage, 1e-12), 0, 1))

    def _compute_p_values(self, accuracy: float, growth: float = 1) -> Array:
        """Return, per score threshold, the p-value of "its accuracy is below `accuracy`".

        growth (float): Simulates a sample that many times as large, with the same error rate.
        """
        correct, errors = self._correct_counts, self._error_counts
        if growth > 1:
            errors = np.ceil(growth * self._error_counts)
            correct = np.maximum(
                0, np.floor(growth * (self._correct_counts + self._error_counts)) - errors
            )
        required = self._compute_required_accuracy(accuracy, growth)
        return np.where(required > 0, _compute_binomial_tail(correct, errors, required), 0)

    def _find_index(self, coverage: float) -> int:
        """Return the index of the highest cut-off that keeps at least `coverage` of the rows.

        If none does, return the index of the lowest cut-off, or -1 if there are no cut-offs.
        """
        return min(int(self._coverages.searchsorted(coverage - 1e-9)), len(self._coverages) - 1)

    def _get_cut_off(self, index: int) -> CutOff:
        """Return the score threshold at `index` of the curve, with its coverage and accuracy."""
        return CutOff(
            min_score=float(self._cut_offs[index]),
            coverage=float(self._coverages[index]),
            accuracy=float(self._accuracies[index]),
        )


def _compute_min_rows(accuracy: float, risk: float) -> int:
    """Return the fewest error-free test rows that confirm `accuracy` at significance `risk`."""
    return math.ceil(math.log(risk) / math.log(accuracy))


def _compute_binomial_tail(hits: Array, misses: Array, rate: Array) -> Array:
    """Return P(at least `hits` in `hits + misses` trials). The counts may be fractional."""
    return np.where(hits > 0, betainc(hits, misses + 1, rate), 1)


def format_cut_offs(cut_offs: list[CutOff]) -> str:
    """Format `cut_offs` as a table with a title."""
    rows = [
        (f"{cut_off.min_score:.4f}", f"{cut_off.coverage:.1%}", f"{cut_off.accuracy:.1%}")
        for cut_off in cut_offs
    ]
    table = format_table(("--min-score", "coverage", "accuracy"), rows)
    return f"Keeping only the more confident predictions:\n{table}"

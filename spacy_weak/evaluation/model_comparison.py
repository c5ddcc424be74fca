"""A paired comparison of two models' predictions for the same labelled texts."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest, norm

from ..errors import InputError
from ..labels import LabelSet
from ..utils.formatting import escape_control_characters, format_count, truncate_text
from .metrics import is_correct_prediction
from .sample_weights import SampleWeights

_SIGNIFICANCE_LEVEL = 0.05
_MAX_LISTED_CHANGES = 20


@dataclass(frozen=True)
class PredictionChange:
    """One text's gold labels, and the old and the new model's predictions, which may be equal."""

    text: str
    gold: list[str]
    old: list[str]
    new: list[str]
    was_right: bool
    is_right: bool

    @classmethod
    def from_predictions(
        cls, labels: LabelSet, text: str, gold: list[str], old: list[str], new: list[str]
    ) -> PredictionChange:
        """Record whether the `old` and the `new` prediction for one text each match `gold`.

        An old name that is neither a name nor an alias in `labels` counts as incorrect.
        """
        was_right = False
        with suppress(InputError):
            old = [labels.names[column] for column in labels.find_gold_columns(old, "")]
            was_right = is_correct_prediction(labels, gold, old)
        return cls(text, gold, old, new, was_right, is_correct_prediction(labels, gold, new))

    def to_dict(self) -> dict[str, Any]:
        """Return the text, its gold, old and new labels, and their correctness as JSON data."""
        return {
            "text": self.text,
            "gold": self.gold,
            "old": self.old,
            "new": self.new,
            "was_right": self.was_right,
            "is_right": self.is_right,
        }

    def __str__(self) -> str:
        old, new = (
            escape_control_characters(" | ".join(names)) or "no label"
            for names in (self.old, self.new)
        )
        outcome = "fixed" if self.is_right else "broken" if self.was_right else "wrong"
        return f"  {outcome:<6}  {old} -> {new}: {truncate_text(self.text, 90)}"


@dataclass(frozen=True)
class ModelComparison:
    """Two models' accuracies, and a significance test of their difference.

    fixed_count, broken_count (int): The texts on which only the new model is correct, and only
        the old one.
    p_value (float): For equal accuracy on the rows that the texts represent.
    changes (list[PredictionChange]): The texts whose prediction differs.
    test_name (str): McNemar's exact test on the two counts, or Tango's if the weights differ.
    """

    old_accuracy: float
    new_accuracy: float
    fixed_count: int
    broken_count: int
    p_value: float
    changes: list[PredictionChange]
    test_name: str

    @classmethod
    def from_changes(
        cls, rows: Sequence[PredictionChange], weights: SampleWeights | None = None
    ) -> ModelComparison:
        """Compute the old and the new model's accuracy, and the p-value of their difference.

        The test is McNemar's, or Tango's if `weights` changes the counts of fixed or broken rows.

        rows (Sequence[PredictionChange]): One per text, even if its prediction is unchanged.
        weights (SampleWeights | None): By default, each text is one row.
        """
        weights = weights or SampleWeights.create_uniform(len(rows))
        was_right, is_right = np.array([(row.was_right, row.is_right) for row in rows]).T
        is_fixed, is_broken = is_right & ~was_right, was_right & ~is_right
        fixed_count, broken_count = int(is_fixed.sum()), int(is_broken.sum())
        # The sampled rows must offset this difference for the two accuracies to be equal.
        certain_gain = float(weights.sum_certain(is_fixed) - weights.sum_certain(is_broken))
        counts = weights.effective_counts
        effective_fixed, effective_broken = float(counts @ is_fixed), float(counts @ is_broken)
        if certain_gain or (effective_fixed, effective_broken) != (fixed_count, broken_count):
            margin = -certain_gain / (weights.sampled_fraction or 1)
            test_name = "Tango"
            p_value = _run_tango_test(effective_fixed, effective_broken, counts.sum(), margin)
        else:
            test_name = "McNemar"
            discordant_count = fixed_count + broken_count
            p_value = (
                float(binomtest(fixed_count, discordant_count).pvalue) if discordant_count else 1.0
            )
        changes = [row for row in rows if set(row.old) != set(row.new)]
        changes.sort(key=lambda row: (not row.was_right, not row.is_right))
        return cls(
            old_accuracy=weights.estimate_rate(was_right)[0],
            new_accuracy=weights.estimate_rate(is_right)[0],
            fixed_count=fixed_count,
            broken_count=broken_count,
            p_value=p_value,
            changes=changes,
            test_name=test_name,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return both accuracies, the significance test and all changes as JSON data."""
        return {
            "old_accuracy": self.old_accuracy,
            "new_accuracy": self.new_accuracy,
            "fixed": self.fixed_count,
            "broken": self.broken_count,
            "p_value": self.p_value,
            "changed": [change.to_dict() for change in self.changes],
            "test": self.test_name,
        }

    def __str__(self) -> str:
        verdict = "The difference is within noise"
        if self.p_value < _SIGNIFICANCE_LEVEL:
            direction = "better" if self.new_accuracy > self.old_accuracy else "worse"
            verdict = f"The new model is {direction}, beyond noise"
        lines = [
            f"Against the old model: accuracy {self.old_accuracy:.1%} -> {self.new_accuracy:.1%}. "
            f"{format_count(len(self.changes), 'prediction')} changed: {self.fixed_count:,} fixed, "
            f"{self.broken_count:,} broken.",
            f"{verdict} ({self.test_name}'s test, p = {self.p_value:.2g}).",
        ]
        # Each outcome (fixed, broken, wrong) gets an equal number of lines.
        groups = defaultdict[tuple[bool, bool], list[PredictionChange]](list)
        for change in self.changes:
            groups[change.was_right, change.is_right].append(change)
        listed_changes = [
            change
            for group in groups.values()
            for change in group[: _MAX_LISTED_CHANGES // len(groups)]
        ]
        lines += map(str, listed_changes)
        if unlisted_count := len(self.changes) - len(listed_changes):
            lines.append(f"  and {unlisted_count:,} more; --output writes them all")
        return "\n".join(lines)


def _run_tango_test(fixed: float, broken: float, pair_count: float, margin: float) -> float:
    """Return the two-sided p-value of Tango's (1998) score test for paired proportions.

    The null hypothesis is that the rate of fixed rows exceeds that of broken rows by `margin`.
    `fixed` and `broken` are the effective counts of rows that only the new model, or only the old
    one, predicts correctly, out of `pair_count`.
    """
    if abs(margin) >= 1 or not pair_count:
        return 0.0 if margin else 1.0
    linear = (2 * pair_count - fixed + broken) * margin - fixed - broken
    discriminant = linear**2 + 8 * pair_count * broken * margin * (1 - margin)
    broken_rate = (math.sqrt(max(0, discriminant)) - linear) / (4 * pair_count)
    variance = pair_count * (2 * broken_rate + margin * (1 - margin))
    if variance <= 0:
        return 1.0
    return float(2 * norm.sf(abs(fixed - broken - pair_count * margin) / math.sqrt(variance)))

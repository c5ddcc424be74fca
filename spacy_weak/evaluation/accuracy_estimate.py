"""The accuracy on a random sample in which the annotator may have skipped texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..utils.formatting import format_count
from .sample_weights import SampleWeights


@dataclass(frozen=True)
class AccuracyEstimate:
    """Accuracy over corpus rows. Users skip hard texts, so skipped ones stay in the sample.

    minimum, maximum (float): The accuracy if all skipped texts are wrong, and if all are right.
    interval (tuple[float, float]): The 95% lower bound of `minimum` and upper bound of `maximum`.
    text_count (int): The sample's size, including `skipped_count`.
    """

    minimum: float
    maximum: float
    interval: tuple[float, float]
    text_count: int
    skipped_count: int

    @classmethod
    def from_outcomes(
        cls, outcomes: Sequence[bool | None], weights: SampleWeights
    ) -> AccuracyEstimate:
        """Estimate the accuracy over corpus rows from a weighted sample of texts.

        outcomes (Sequence[bool | None]): Whether each prediction is correct, or None if skipped.
        """
        minimum, lower_bound, _ = weights.estimate_rate([bool(value) for value in outcomes])
        maximum, _, upper_bound = weights.estimate_rate([value is not False for value in outcomes])
        return cls(
            minimum, maximum, (lower_bound, upper_bound), len(outcomes), outcomes.count(None)
        )

    @property
    def answered_count(self) -> int:
        """The number of sampled texts that the annotator labelled and did not skip."""
        return self.text_count - self.skipped_count

    def to_dict(self) -> dict[str, Any]:
        """Return the accuracy range, its 95% interval and the text counts as JSON data."""
        return {
            "minimum": self.minimum,
            "maximum": self.maximum,
            "interval": self.interval,
            "text_count": self.text_count,
            "skipped_count": self.skipped_count,
        }

    def __str__(self) -> str:
        if not self.answered_count:
            return "No random text was answered, so its accuracy is unknown."
        accuracy = f"{self.minimum:.0%}"
        sample = format_count(self.text_count, "random text")
        if self.skipped_count:
            accuracy += f" to {self.maximum:.0%}"
            sample += f", including {self.skipped_count} skipped that may be right or wrong"
        interval = "{:.0%} to {:.0%}".format(*self.interval)
        return f"Accuracy {accuracy} (95% interval: {interval}), on {sample}."

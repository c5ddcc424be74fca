"""A text that the page asks the user to label."""

from dataclasses import dataclass
from typing import Any

from ..io import review_sheet
from ..io.columns import Row
from ..labels import LABEL_SEPARATOR


@dataclass(frozen=True)
class Question:
    """A text with the model's suggestions, which a refit does not change while it is displayed.

    predicted (list[str]): The predicted label names. Empty for a text of the random sample.
    top_scores (dict[str, float]): The highest-scoring labels. Also empty for such a text.
    """

    text_index: int
    purpose: str
    predicted: list[str]
    top_scores: dict[str, float]

    @classmethod
    def from_dict(cls, data: dict[str, Any], text_index: int) -> Question:
        """Restore a question from `to_dict` output, for the corpus text at `text_index`."""
        return cls(text_index, data["purpose"], data["predicted"], data["likeliest"])

    def to_dict(self, key: int) -> dict[str, Any]:
        """Return a JSON-compatible dict that identifies the text by its fingerprint, `key`.

        `text_index` is omitted, as it is valid for one corpus and seed only.
        """
        return {
            "key": key,
            "purpose": self.purpose,
            "predicted": self.predicted,
            "likeliest": self.top_scores,
        }

    def to_sheet_row(self, text: str) -> Row:
        """Return a review sheet's row for `text`, with a blank answer."""
        alternatives = (name for name in self.top_scores if name not in self.predicted)
        return {
            review_sheet.TEXT_COLUMN: text[: review_sheet.MAX_SHEET_CHARACTERS],
            review_sheet.PREDICTION_COLUMN: LABEL_SEPARATOR.join(self.predicted),
            review_sheet.ANSWER_COLUMN: "",
            review_sheet.NEXT_BEST_COLUMN: next(alternatives, ""),
            review_sheet.SCORE_COLUMN: round(max(self.top_scores.values()), 2)
            if self.top_scores
            else None,
            review_sheet.PURPOSE_COLUMN: self.purpose,
        }

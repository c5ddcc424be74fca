"""The interface between the server and the model that it serves."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...utils.arrays import Array
from ..prediction_columns import PredictionColumns, build_prediction_columns

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
_MAX_TEXTS = 1000

JsonObject = dict[str, Any]


@dataclass(frozen=True)
class PredictionService:
    """The label sets of a pipeline or an export, and the function that scores them.

    textcats (Sequence[Any]): The trainable or standalone components.
    score (Callable): Maps texts, and a metadata record for each, to an array of shape
        (text_count, label_count) for each of `textcats`.
    join_pair (Callable | None): Encodes two texts as one, if the model classifies pairs.
    """

    textcats: Sequence[Any]
    score: Callable[[list[str], list[JsonObject]], list[Array]]
    join_pair: Callable[[str, str], str] | None = None

    @cached_property
    def set_columns(self) -> list[PredictionColumns]:
        """The keys of a prediction, for each label set."""
        return build_prediction_columns(self.textcats)

    @cached_property
    def max_text_count(self) -> int:
        """The most texts in a request or a batch. It is lower for over 1,000 labels."""
        return int(min(textcat.limit_batch_size(_MAX_TEXTS) for textcat in self.textcats))

    def predict(self, texts: list[str], meta: list[JsonObject]) -> list[JsonObject]:
        """Return the columns that `weak predict` adds to a JSON row, for each of `texts`."""
        predictions: list[JsonObject] = [{} for _ in texts]
        normalized_texts = [unicodedata.normalize("NFC", text) for text in texts]
        set_scores = self.score(normalized_texts, meta)
        for columns, scores in zip(self.set_columns, set_scores, strict=True):
            columns.fill_rows(predictions, scores)
        return predictions

    def warm_up(self) -> None:
        """Score a text that needs the encoder, so that the first request does not load it."""
        self.predict([self.join_pair("Hello", "Hello") if self.join_pair else "Hello"], [{}])

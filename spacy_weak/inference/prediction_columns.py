"""The columns that hold a component's prediction, in an output file or an HTTP response."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, cast

import numpy as np

from ..errors import InputError, format_values
from ..labels import LABEL_SEPARATOR, PATH_SEPARATOR
from ..labels.scores import compute_confidence, find_best_leaves
from ..utils.arrays import Array

PREDICTION_COLUMN = "predicted_label"
SCORE_COLUMN = "predicted_score"
PATH_COLUMN = "predicted_path"
CATS_COLUMN = "cats"
SCORE_DECIMALS = 4


def check_label_set_name(name: str, set_names: Collection[str]) -> None:
    """Raise `InputError` unless `name`, the value of --label-set, is one of `set_names`."""
    if name not in set_names:
        raise InputError(
            f"Expected --label-set to be one of {format_values(set_names)}, but got {name!r:.60}. "
            "Correct it."
        )


def get_column_prefixes(set_names: Sequence[str]) -> list[str]:
    """Return the prefix of each label set's columns, which is empty if there is only one set."""
    return [f"{name}_" for name in set_names] if len(set_names) > 1 else [""]


class PredictionColumns:
    """Converts one label set's scores to cells, and counts the predicted labels.

    textcat (Any): A trainable or standalone component.
    prefix (str): Precedes the name of each column.
    has_lists (bool): Whether a cell may be a list. Otherwise, several labels are joined.
    has_cats (bool): Whether to add a column with the score of every label.
    """

    def __init__(self, textcat: Any, prefix: str, *, has_lists: bool, has_cats: bool) -> None:
        self.labels = labels = textcat.label_set
        self._min_score = textcat.min_score
        self._has_lists = has_lists
        self.label_column = prefix + PREDICTION_COLUMN
        self.score_column = prefix + SCORE_COLUMN
        has_path = labels.exclusive and not labels.taxonomy.is_flat
        self.path_column = prefix + PATH_COLUMN if has_path else None
        self.cats_column = prefix + CATS_COLUMN if has_cats else None
        self.label_counts = Counter(dict.fromkeys(labels.names, 0))
        self.low_score_count = 0

    @property
    def column_types(self) -> dict[str, Any]:
        """The type of the values in each column except `cats_column`."""
        types: dict[str, Any] = {
            self.label_column: str if self.labels.exclusive else list[str],
            self.score_column: float if self.labels.exclusive else list[float],
        }
        return types | {self.path_column: str} if self.path_column else types

    def fill_rows(self, rows: list[dict[str, Any]], scores: Array) -> None:
        """Add the columns to `rows` in place, for `scores` of shape (row_count, label_count)."""
        labels = self.labels
        confidence = compute_confidence(scores, labels).astype(float)
        is_low = confidence < self._min_score
        self.low_score_count += int(((confidence > 0) & is_low).sum())
        if labels.exclusive:
            # Vectorized, because calling `get_predicted_labels` per row would slow prediction.
            names = np.array(labels.names, object)[find_best_leaves(scores, labels)]
            names[(confidence == 0) | is_low] = None
            rounded = np.where(confidence > 0, confidence.round(SCORE_DECIMALS), cast(Any, None))
            label_column, score_column = self.label_column, self.score_column
            for row, name, score in zip(rows, names.tolist(), rounded.tolist(), strict=True):
                row[label_column] = name
                row[score_column] = score
            if not self.path_column:
                self.label_counts.update(filter(None, names.tolist()))
        if self.path_column or self.cats_column or not labels.exclusive:
            for row, values in zip(rows, scores.tolist(), strict=True):
                self._fill_from_cats(row, dict(zip(labels.names, values, strict=True)))

    def _fill_from_cats(self, row: dict[str, Any], cats: dict[str, float]) -> None:
        """Add the cells that are derived from the label scores `cats`, and count the labels.

        These are the predicted labels and scores if multi-label, the ancestor path for an exclusive
        hierarchy, and all of `cats` if there is a `cats_column`.
        """
        if not self.labels.exclusive:
            names = self.labels.get_predicted_labels(cats, self._min_score)
            scores = [round(cats[name], SCORE_DECIMALS) for name in names]
            row[self.label_column] = self._format_list(names)
            row[self.score_column] = self._format_list(scores)
            self.label_counts.update(names)
        if self.path_column:
            leaf_name = row[self.label_column]
            path = self.labels.get_path(leaf_name, cats) if leaf_name else []
            row[self.path_column] = PATH_SEPARATOR.join(label.short_name for label in path) or None
            self.label_counts.update(label.name for label in path)
        if self.cats_column:
            row[self.cats_column] = {name: round(cats[name], SCORE_DECIMALS) for name in cats}

    def _format_list(self, values: list[Any]) -> Any:
        """Return `values` unchanged if cells may be lists, or else joined as a string."""
        return values if self._has_lists else LABEL_SEPARATOR.join(map(str, values))


def build_prediction_columns(
    textcats: Sequence[Any], *, has_lists: bool = True, has_cats: bool = True
) -> list[PredictionColumns]:
    """Return the columns of each component. With several, the component's name is their prefix."""
    prefixes = get_column_prefixes([textcat.name for textcat in textcats])
    return [
        PredictionColumns(textcat, prefix, has_lists=has_lists, has_cats=has_cats)
        for textcat, prefix in zip(textcats, prefixes, strict=True)
    ]

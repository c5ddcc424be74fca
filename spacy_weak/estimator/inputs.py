"""Conversion of scikit-learn's `X` and `y` to lists of texts and class values."""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from ..errors import InputError
from ..utils.missing_values import is_missing_value

# NumPy converts -1 to a string in an array of strings, and a CSV reader gives "" for no value.
_UNLABELLED_MARKERS = (-1, "-1", "")


def parse_texts(X: Any) -> list[str]:
    """Return the texts of a sequence or of a table with one column. A missing text becomes ""."""
    values = _convert_to_array(X)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        shape = getattr(X, "shape", values.shape)
        actual = f"{type(X).__name__} of shape {shape}" if shape else type(X).__name__
        raise InputError(
            f"Expected `X` to be a sequence or one column of raw texts, but got a {actual}. "
            'Pass the text column, as in df["text"], and use no vectorizer.'
        )
    texts = values.tolist()
    for index, value in enumerate(texts):
        if isinstance(value, str):
            continue
        if not is_missing_value(value):
            raise InputError(
                f"Expected strings in `X`, but X[{index}] is {value!r:.60}. Pass the raw texts."
            )
        texts[index] = ""
    return texts


def parse_targets(y: Any, text_count: int, class_values: Container[Any]) -> dict[int, Any]:
    """Map the index of each labelled text to its value in `y`.

    class_values (Container): The declared classes. They never mark a text as unlabelled.
    """
    if y is None:
        return {}
    values = _convert_to_array(y)
    if values.shape not in ((text_count,), (text_count, 1)):
        raise InputError(
            f"Expected `y` to have one label for each of the {text_count:,} texts, but got the "
            f"shape {values.shape}. Mark an unlabelled text with None or -1."
        )
    targets = {}
    for index, value in enumerate(column_or_1d(values, warn=True)):
        if is_missing_value(value):
            continue
        if not np.isscalar(value):
            raise InputError(
                f"Expected one label per text in `y`, but y[{index}] is {value!r:.60}. For several "
                "labels per text, use the spaCy component with `exclusive` set to false."
            )
        if value in class_values or value not in _UNLABELLED_MARKERS:
            targets[index] = value
    return targets


def _convert_to_array(values: Any) -> np.ndarray:
    """Return an array of objects, which neither pads strings nor converts numbers to strings."""
    return np.asarray(list(values) if isinstance(values, Iterator) else values, dtype=object)

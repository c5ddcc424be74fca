"""Conversion of one text's gold labels to a row of targets."""

from typing import Any

import numpy as np

from ..utils.arrays import Array
from .label_set import LabelSet


def build_target_row(labels: LabelSet, gold: Any, location: str = "") -> Array:
    """Return a text's multi-hot training target, of shape (label_count,), from its gold labels.

    If labels are exclusive, a gold parent label sets a 1 for each leaf below it.

    gold (Any): A name, or a collection of names.
    location (str): Where the text is in the input, for error messages.
    """
    names = gold if isinstance(gold, list | tuple | set | np.ndarray) else [gold]
    columns = labels.find_gold_columns(names, location)
    if labels.exclusive:
        # An example of a parent may belong to any of its leaves.
        taxonomy = labels.taxonomy
        columns = [
            column for column in taxonomy.descendants[columns[0]] if taxonomy.is_leaf[column]
        ]
    row = np.zeros(len(labels.names), np.float32)
    row[columns] = 1
    return row

"""The mapping between an estimator's classes, which need not be strings, and label names."""

from collections.abc import Collection, Mapping
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from ..errors import InputError, format_values
from ..labels import LabelSet
from ..labels.label import convert_to_list
from ..utils.missing_values import is_missing_value


def parse_declared_labels(labels: Any) -> tuple[list[Any], dict[Any, str]]:
    """Parse the estimator's `labels`: a sequence of labels, or a mapping from class to label.

    RETURNS (tuple): The component's `labels` setting, and each class's leaf label name, in the
        order of `labels`. Both are empty if `labels` is None.
    """
    if labels is None:
        return [], {}
    labels = convert_to_list(labels)
    if not isinstance(labels, list | tuple | Mapping):
        raise InputError(
            f"Expected `labels` to be a sequence or a mapping, but got {labels!r:.60}. "
            'Write it as ["billing", "delivery"] or {0: "billing", 1: "delivery"}.'
        )
    if isinstance(labels, Mapping):
        values, entries = list(labels), list(labels.values())
    else:
        values = entries = [entry for entry in labels if not is_missing_value(entry)]
    setting = [entry if isinstance(entry, Mapping) else _format_name(entry) for entry in entries]
    label_set = LabelSet.parse(setting)
    label_set.require_labels()
    # A record's class is its name, to which parsing may have added its parent's.
    items = [
        (name if isinstance(value, Mapping) else value, name)
        for value, name in zip(values, label_set.names, strict=True)
    ]
    return setting, dict(compress(items, label_set.taxonomy.is_leaf))


def find_classes(target_values: Collection[Any]) -> list[Any]:
    """Return the sorted distinct values of `y`. Raise an InputError if there are fewer than two."""
    classes = sort_classes(set(target_values), "`y`")
    if len(classes) < 2:
        raise InputError(
            f"Expected `labels`, or at least two classes in `y`, but got {len(classes)} "
            f"{'class' if classes.size else 'classes'}. None and -1 mark an unlabelled text. "
            'Pass labels=["billing", "delivery"], or labels={-1: "negative", 1: "positive"}.'
        )
    check_classification_targets(np.array(list(target_values)))
    return classes.tolist()


def sort_classes(values: Collection[Any], parameter_name: str) -> np.ndarray:
    """Return `values` as a sorted array. Raise an InputError if only some of them are strings."""
    if len({isinstance(value, str) for value in values}) > 1:
        raise InputError(
            f"Expected the classes in {parameter_name} to be all strings or all numbers, but got "
            f"{format_values(values)}. Convert them to one type."
        )
    return np.array(sorted(values))


def match_targets(name_by_class: dict[Any, str], target_values: set[Any]) -> dict[Any, str]:
    """Return `name_by_class`, keyed by position if `y` holds positions instead of the classes.

    Meta-estimators such as `StackingClassifier` encode `y` as positions in the sorted classes,
    while a data set's codes are positions in its own order. Only sorted classes satisfy both.
    """
    unknown_values = target_values - name_by_class.keys()
    if not unknown_values:
        return name_by_class
    if not target_values <= set(range(len(name_by_class))):
        raise InputError(
            f"Expected each value of `y` to be one of {format_values(name_by_class)}, or None or "
            f"-1 for an unlabelled text, but got {format_values(sorted(unknown_values, key=str))}. "
            'Add it to `labels`, or name each class, as in labels={1: "billing", 2: "delivery"}.'
        )
    classes = list(name_by_class)
    if classes != sort_classes(classes, "`labels`").tolist():
        raise InputError(
            "Expected `labels` in sorted order, as `y` holds positions, but got "
            f"{format_values(classes)}. If `y` indexes this order, pass "
            "labels=dict(enumerate(names)). If scikit-learn encoded `y`, sort `labels`."
        )
    position_type = type(next(iter(target_values))) if len(classes) == 2 else int
    return {position_type(index): name for index, name in enumerate(name_by_class.values())}


def _format_name(value: Any) -> str:
    """Return a class's label name. A data frame stores integers as floats if any is missing."""
    name = str(value)
    return name.removesuffix(".0") if isinstance(value, Real) else name

"""Reading (text, label) pairs from a data frame, or from the gold annotations of Docs."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ..errors import InputError, format_values
from ..inference.doc_annotation import DocAnnotationMixin
from ..io.columns import (
    LABEL_COLUMNS,
    TEXT_COLUMNS,
    Column,
    ColumnNames,
    find_matching_columns,
    get_candidate_column_names,
)
from ..io.table import parse_label_cell
from ..labels import LabelSet
from ..pairs import get_pair_text
from ..utils.missing_values import is_missing_value


def list_examples(examples: Any, labels: LabelSet, component_name: str) -> list[Any]:
    """Return the `examples` of `fit` as a list, without a data frame's unlabelled rows.

    component_name (str): The preferred name of a data frame's label column.
    """
    if not hasattr(examples, "columns"):
        return list(examples)
    text_key, label_key = _find_frame_columns(list(examples.columns), component_name)
    cells = (
        cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell
        for cell in examples[label_key]
    )
    return [
        (text, names)
        for text, cell in zip(examples[text_key], cells, strict=True)
        if not is_missing_value(cell) and (names := parse_label_cell(cell, labels)) is not None
    ]


def _find_frame_columns(keys: list[Any], component_name: str) -> tuple[Any, Any]:
    """Return the keys of the text and the label column. Two columns may have any names."""
    columns = [Column(str(key)) for key in keys]

    def find_indices(column_names: ColumnNames) -> list[int]:
        """Return the indices of the columns that have the first of `column_names` to occur."""
        return list(map(columns.index, find_matching_columns(columns, column_names)))

    text_indices = find_indices(TEXT_COLUMNS)
    label_indices = find_indices([*get_candidate_column_names([component_name]), *LABEL_COLUMNS])
    if len(keys) == 2:
        label_indices = label_indices or [int(text_indices != [1])]
        text_indices = [1 - label_indices[0]]
    if len(text_indices) != 1 or len(label_indices) != 1:
        raise InputError(
            "Expected one 'text' and one 'label' column in `examples`, but its columns are "
            f'{format_values(map(str, keys))}. Select the two, as in frame[["subject", "team"]].'
        )
    return keys[text_indices[0]], keys[label_indices[0]]


def iter_gold_examples(
    docs: Iterable[Doc], textcat: DocAnnotationMixin
) -> Iterator[tuple[str, Any]]:
    """Yield a (text, label) pair for each Doc with gold cats, or for each gold span.

    With non-exclusive labels, a Doc needs a value for every named label.
    """
    labels = textcat.label_set
    for doc in docs:
        if spans_key := textcat.output_spans_key:
            spans = doc.spans.get(spans_key, ())
            yield from ((span.text, span.label_) for span in spans if span.label_ in labels.names)
            continue
        keys = zip(labels.names, textcat.cats_keys, strict=True)
        cats = {name: float(doc.cats[key]) for name, key in keys if key in doc.cats}
        is_complete = labels.exclusive or all(label.name in cats for label in labels.labels)
        if is_complete and (names := parse_label_cell(cats, labels)) is not None:
            yield get_pair_text(doc), names

"""Export of a fit's pseudo-labels, as a table or as training data for another spaCy model."""

from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import numpy as np
from spacy.tokens import Doc

from ..algorithms.top_k_scores import to_dense
from ..io.columns import Column
from ..io.output_validation import InputPaths, check_replaceable
from ..io.readers import InputOptions
from ..io.writers import check_output_file, get_output_format, write_docs, write_rows
from ..labels import LABEL_SEPARATOR, THRESHOLD
from ..text.doc_utils import create_blank_pipeline, make_doc
from ..utils.arrays import encode_argmax
from ..utils.limits import iter_bounded_batches
from ..utils.progress import show_progress
from .fit_summary import FitSummary

_COLUMN_TYPES = {"text": str, "pseudo_label": str, "weight": float, "model_written": bool}
_DOC_COLUMNS = {"text", "cats", "targets", "weight"}


def check_export(path: Path, inputs: InputPaths = ()) -> None:
    """Raise InputError unless `path` is a new file or an earlier export of pseudo-labels."""
    check_output_file(path, inputs)
    check_replaceable(path, "earlier pseudo-labels", _is_export)


def _is_export(path: Path) -> bool:
    """Return whether `path` has exactly the columns of a pseudo-label export, or no columns."""
    names = {column.name for column in InputOptions(path).read_table(streamed=True).columns}
    return names in (set(_COLUMN_TYPES), _DOC_COLUMNS, set())


def write_pseudo_labels(path: Path, report: FitSummary) -> int:
    """Write the pseudo-labelled texts with a positive weight to `path`, and return their count.

    In a `.spacy` file the soft targets go in `user_data`, because spaCy's textcat accepts only 0
    and 1 as cats.
    """
    check_export(path)
    pseudo_labels, tokenizer = report.pseudo_labels, create_blank_pipeline(report.lang).tokenizer
    training_rows = np.flatnonzero(pseudo_labels.weights > 0).tolist()

    def get_targets(row: int) -> tuple[list[float], list[float]]:
        """Return a text's soft targets, and its labels as ones and zeros."""
        targets = to_dense(pseudo_labels.targets[row : row + 1])
        label_mask = encode_argmax(targets) if report.exclusive else 1.0 * (targets >= THRESHOLD)
        if report.other is not None and not report.exclusive:
            label_mask[:, -1] = 1 - label_mask[:, :-1].max(axis=1)
        return targets[0].tolist(), label_mask[0].tolist()

    def build_row(row: int) -> dict[str, object]:
        names = LABEL_SEPARATOR.join(compress(report.columns, get_targets(row)[1]))
        text, weight = pseudo_labels.texts[row], round(float(pseudo_labels.weights[row]), 3)
        cells = text, names, weight, text in pseudo_labels.model_written
        return dict(zip(_COLUMN_TYPES, cells, strict=True))

    if get_output_format(path) != ".spacy":
        columns = [
            Column(name, value_types={data_type: 0}) for name, data_type in _COLUMN_TYPES.items()
        ]
        write_rows(path, columns, map(build_row, training_rows))
        return len(training_rows)

    def build_doc(row: int) -> Doc:
        targets, label_mask = get_targets(row)
        doc = make_doc(tokenizer, pseudo_labels.texts[row])
        doc.cats = dict(zip(report.columns, label_mask, strict=True))
        doc.user_data["targets"] = dict(zip(report.columns, targets, strict=True))
        doc.user_data["weight"] = float(pseudo_labels.weights[row])
        return doc

    def iter_doc_batches() -> Iterator[list[Doc]]:
        for rows in iter_bounded_batches(
            training_rows, lambda row: len(pseudo_labels.texts[row]) + len(report.columns)
        ):
            yield list(map(build_doc, rows))
            bar.update(len(rows))

    with show_progress("Exporting", len(training_rows)) as bar:
        write_docs(path, iter_doc_batches())
    return len(training_rows)

"""The rows of the counted file: their fingerprints, predictions and texts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
from scipy.sparse import csr_array, vstack
from spacy.language import Language

from ..errors import InputError
from ..features.fingerprints import compute_fingerprints
from ..io.readers import InputOptions
from ..io.table import Table
from ..labels import THRESHOLD, LabelSet
from ..labels.scores import compute_confidence, find_best_leaves
from ..pipeline.loading import find_textcats, iter_label_set_batches
from ..pipeline.prediction.table_predictor import list_meta_fields
from ..utils.arrays import Array


@dataclass(frozen=True)
class TextRows:
    """The rows of a table that have a text. The texts stay on disk, as they may not fit in memory.

    has_text (Array): Shape (table rows,).
    keys (Array): Shape (rows,). The fingerprint of each text.
    """

    table: Table
    has_text: Array
    keys: Array

    @classmethod
    def from_table(cls, table: Table) -> TextRows:
        """Fingerprint the texts of `table`. Raise `InputError` if it has none."""
        has_text: list[bool] = []
        keys: list[int] = []
        for texts in map(table.extract_texts, table.iter_batches()):
            has_text += map(bool, texts)
            keys += compute_fingerprints(list(filter(None, texts))).tolist()
        if not keys:
            raise InputError(
                f"Expected texts to count in {table.source.name}, but it holds none. "
                "Check the file and its text column."
            )
        return cls(table, np.array(has_text), np.array(keys))

    def read_texts(self, indices: Iterable[int]) -> dict[int, tuple[int, str]]:
        """Map each of the row `indices` to its line number and text."""
        selected = set(indices)
        if not selected:
            return {}
        line_numbers = compress((number for number, _ in self.table.iter_records()), self.has_text)
        rows = enumerate(zip(line_numbers, self._iter_texts(), strict=True))
        return {index: row for index, row in rows if index in selected}

    def predict(self, nlp: Language, source: InputOptions) -> list[csr_array]:
        """Return each label set's result of `encode_predictions`, of shape (rows, labels)."""
        meta = None
        if (meta_fields := list_meta_fields(nlp)) or source.meta_names:
            rows = compress((row for _, row in self.table.iter_records()), self.has_text)
            meta = map(source.make_meta_reader(self.table, meta_fields), rows)
        textcats = find_textcats(nlp)
        batches = [
            [
                encode_predictions(scores, textcat.label_set, textcat.min_score)
                for textcat, scores in zip(textcats, batch, strict=True)
            ]
            for batch in iter_label_set_batches(nlp, self._iter_texts(), len(self.keys), meta)
        ]
        return [vstack(matrices, format="csr") for matrices in zip(*batches, strict=True)]

    def _iter_texts(self) -> Iterator[str]:
        batches = map(self.table.extract_texts, self.table.iter_batches())
        return filter(None, chain.from_iterable(batches))


def encode_predictions(scores: Array, labels: LabelSet, min_score: float) -> csr_array:
    """Return 1 for each label that `weak predict` assigns, and for its ancestors.

    scores (Array): Shape (texts, labels), as is the result.
    """
    confidence = compute_confidence(scores, labels).astype(float)
    if labels.exclusive:
        mask = np.zeros(scores.shape, bool)
        mask[np.arange(len(scores)), find_best_leaves(scores, labels)] = True
    else:
        mask = scores >= THRESHOLD
    mask[(confidence == 0) | (confidence < min_score)] = False
    return csr_array(labels.taxonomy.propagate_max(mask), dtype=float)


def encode_gold_labels(gold_labels: Sequence[list[str]], labels: LabelSet) -> csr_array:
    """Return 1 for each text's gold labels and their ancestors, in shape (texts, labels)."""
    columns = {name: column for column, name in enumerate(labels.names)}
    indices = [[columns[name] for name in labels.add_ancestors(names)] for names in gold_labels]
    offsets = np.cumsum([0, *map(len, indices)])
    return csr_array(
        (np.ones(offsets[-1]), np.fromiter(chain.from_iterable(indices), int), offsets),
        (len(indices), len(columns)),
    )

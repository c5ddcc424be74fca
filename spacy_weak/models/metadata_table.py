"""Logit offsets per metadata value, which are added to the output of any model."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..algorithms.metadata_propagation import LabelCounts, select_top_scores
from ..algorithms.top_k_scores import Scores
from ..features.metadata import Meta, Metadata, Relation
from ..features.privacy_filter import find_shareable_values
from ..utils.arrays import Array

_MAX_VALUES_PER_FIELD = 200_000


@dataclass(frozen=True)
class _RelationLabelCounts:
    """The label counts of one metadata relation.

    field (str): The metadata field that holds a new text's values.
    values (Array): The sorted hashes of the counted values, of shape (value_count,).
    """

    field: str
    weight: float
    values: Array
    label_counts: LabelCounts

    def compute_logits(self, metadata: Metadata) -> Array:
        """Return (text_count, label_count) logit offsets from each text's values of `field`."""
        incidence = metadata.fields[self.field].to_matrix(metadata.text_count, self.values)
        return self.weight * self.label_counts.compute_evidence(incidence)

    def to_dict(self) -> dict[str, Any]:
        """Serialize one metadata field's name, weight and per-value label counts (as base64)."""
        sums = self.label_counts.sums
        buffer = io.BytesIO()
        # The arrays are unnamed, so their order is part of the format.
        np.savez_compressed(
            buffer,
            self.values,
            sums.data.astype(np.float16),
            sums.indices,
            sums.indptr,
            self.label_counts.counts,
            self.label_counts.mean_scores,
        )
        arrays = base64.b64encode(buffer.getvalue()).decode()
        return {"field": self.field, "weight": self.weight, "arrays": arrays}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> _RelationLabelCounts:
        """Restore one metadata field's weight and per-value label counts from `to_dict` output."""
        with np.load(io.BytesIO(base64.b64decode(saved["arrays"])), allow_pickle=False) as file:
            values, data, indices, indptr, counts, mean_scores = file.values()
        shape = (len(values), len(mean_scores))
        sums = csr_matrix((data.astype(np.float32), indices, indptr), shape)
        return cls(saved["field"], saved["weight"], values, LabelCounts(sums, counts, mean_scores))


@dataclass(frozen=True)
class MetadataLogitTable:
    """Maps the metadata of texts to offsets for their logits."""

    entries: list[_RelationLabelCounts]

    @classmethod
    def fit(
        cls, meta: Metadata, weights: dict[Relation, float], scores: Scores, texts: Sequence[str]
    ) -> MetadataLogitTable:
        """Count labels per metadata value. Rare values are omitted, so no record ID is saved.

        weights (dict[Relation, float]): The weight of each relation's evidence.
        scores (Scores): The label scores of `texts`, of shape (text_count, label_count).
        """
        entries = []
        top_scores = select_top_scores(scores)
        for relation, weight in weights.items():
            values, _, incidence = meta.build_relation_matrices(relation)
            columns = find_shareable_values(incidence, texts)
            by_frequency = np.argsort(-incidence.getnnz(axis=0)[columns], kind="stable")
            columns = columns[by_frequency[:_MAX_VALUES_PER_FIELD]]
            # In place, because mypy takes 40 seconds to check `np.sort` here.
            columns.sort()
            if len(columns):
                label_counts = LabelCounts.from_scores(incidence[:, columns], top_scores)
                entries.append(
                    _RelationLabelCounts(
                        relation.source_field, weight, values[columns], label_counts
                    )
                )
        # Saving rounds the sums to float16. Round now, so that saving changes no score.
        return cls.from_list(cls(entries).to_list())

    @property
    def fields(self) -> list[str]:
        """The distinct names of the metadata fields that the table reads."""
        return list(dict.fromkeys(entry.field for entry in self.entries))

    def compute_logits(self, records: Sequence[Meta]) -> Array | None:
        """Return offsets of shape (record_count, label_count), which are zero for unseen values.

        RETURNS (Array | None): None if the table or every record is empty.
        """
        if not self.entries or not any(records):
            return None
        metadata = Metadata.from_records([[record] for record in records], only=self.fields)
        return reduce(np.add, (entry.compute_logits(metadata) for entry in self.entries))

    def to_list(self) -> list[dict[str, Any]]:
        """Serialize the label counts as one JSON-compatible dict per metadata relation."""
        return [entry.to_dict() for entry in self.entries]

    @classmethod
    def from_list(cls, saved: list[dict[str, Any]]) -> MetadataLogitTable:
        """Restore the table from the output of `to_list`."""
        return cls(list(map(_RelationLabelCounts.from_dict, saved)))

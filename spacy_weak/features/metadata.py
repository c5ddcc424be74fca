"""Metadata as features: which texts share a value, or link to one another. Values are hashed."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ..errors import InputError
from ..io.cell_conversion import cell_to_text, is_blank
from ..labels import normalize_name
from ..utils import limits
from ..utils.arrays import Array
from .fingerprints import compute_fingerprints

# One text's metadata: a single value or a list for each field.
Meta = Mapping[str, Any]

_SEPARATOR = re.compile(r"[|;,\n]")
_LIST_PUNCTUATION = "[]{}()'\" \t\r"
_ZERO_DECIMAL = re.compile(r"(?<=\d)\.0$")
# A field is an ID if this fraction of its entries have a distinct value and a distinct text.
_MIN_DISTINCT_FRACTION = 0.95
# A field holds links if more than this fraction of its values occur in an ID field.
_MIN_LINK_FRACTION = 0.01


@dataclass(frozen=True)
class MetadataField:
    """The entries of one field. A text has one entry per value.

    rows, values (Array): Shape (entry_count,), each entry's text row and value hash.
    """

    rows: Array
    values: Array

    @classmethod
    def from_entries(cls, entries: Collection[tuple[int, str]]) -> MetadataField:
        """Build a field from (text index, value) pairs: hash the values and remove duplicates."""
        rows = np.array([row for row, _ in entries], np.int64)
        hashes = compute_fingerprints([value for _, value in entries])
        unique_entries = np.unique(np.column_stack([rows, hashes]), axis=0)
        return cls(unique_entries[:, 0], unique_entries[:, 1])

    @property
    def is_identifier(self) -> bool:
        """Whether the field is an ID: its values and the texts correspond nearly one to one."""
        min_count = max(1, _MIN_DISTINCT_FRACTION * len(self.values))
        return min(len(np.unique(self.values)), len(np.unique(self.rows))) >= min_count

    def to_matrix(self, text_count: int, vocabulary: Array) -> csr_matrix:
        """Return a binary matrix of shape (text_count, value_count) of each text's values.

        vocabulary (Array): Shape (value_count,), sorted value hashes. Other values are ignored.
        """
        is_known = np.isin(self.values, vocabulary)
        coordinates = (self.rows[is_known], np.searchsorted(vocabulary, self.values[is_known]))
        ones = np.ones(is_known.sum(), np.float32)
        return csr_matrix((ones, coordinates), (text_count, len(vocabulary)))


@dataclass(frozen=True)
class Relation:
    """Connects a text to those whose `target_field` has a value from its `source_field`.

    field (str): The field that the relation is attributed to. For links, it is not the ID field.
    """

    field: str
    source_field: str
    target_field: str


@dataclass(frozen=True)
class Metadata:
    """The hashed metadata of a corpus, by field name."""

    text_count: int
    fields: dict[str, MetadataField]

    @classmethod
    def from_records(cls, records: Sequence[Sequence[Meta]], only: Iterable[str] = ()) -> Metadata:
        """Hash the fields of a corpus's metadata.

        records (Sequence): For each text, the records of all its copies.
        only (Iterable[str]): The fields to read, whether or not any text has them. By default, all.
        """
        entries: dict[str, set[tuple[int, str]]] = {name: set() for name in only}
        selected_names = {normalize_name(name): name for name in entries}
        hint = "Keep only those that may be related to the labels."
        for row, text_records in enumerate(records):
            for key, cell in (item for record in text_records for item in record.items()):
                name = selected_names.get(normalize_name(str(key))) if selected_names else str(key)
                if name is not None:
                    values = _iter_cell_values(cell, key)
                    entries.setdefault(name, set()).update((row, value) for value in values)
            limits.check_limit(
                "The metadata", len(entries), limits.MAX_METADATA_FIELDS, "fields", hint
            )
        fields = {name: MetadataField.from_entries(entries[name]) for name in sorted(entries)}
        return cls(len(records), fields)

    def select_rows(self, rows: Array) -> Metadata:
        """Return the metadata of the texts at `rows`, in that order."""
        new_rows = np.full(self.text_count, -1)
        new_rows[rows] = np.arange(len(rows))
        fields = {}
        for name, field in self.fields.items():
            entry_rows = new_rows[field.rows]
            keep_mask = entry_rows >= 0
            fields[name] = MetadataField(entry_rows[keep_mask], field.values[keep_mask])
        return Metadata(len(rows), fields)

    def find_relations(self) -> list[Relation]:
        """Find the ways in which metadata connects texts, as `Relation` objects.

        A field gives one relation if texts share its values, and two (one per direction) if its
        values refer to an ID field.
        """
        ids = {name: field.values for name, field in self.fields.items() if field.is_identifier}
        relations = []
        for name, field in self.fields.items():
            if len(np.unique(field.values)) < len(field.values):
                relations.append(Relation(name, name, name))
            # Of two fields that contain each other's values, the one with more entries is the ID.
            link_counts = {
                id_name: np.isin(field.values, id_values).sum()
                for id_name, id_values in ids.items()
                if name not in ids or (len(id_values), id_name) > (len(field.values), name)
            }
            if link_counts and max(link_counts.values()) > _MIN_LINK_FRACTION * len(field.values):
                id_name = max(link_counts, key=link_counts.__getitem__)
                relations += [Relation(name, name, id_name), Relation(name, id_name, name)]
        return relations

    def build_relation_matrices(self, relation: Relation) -> tuple[Array, csr_matrix, csr_matrix]:
        """Return the target field's value hashes, and the source and target fields as matrices.

        Both matrices are binary, with shape (text_count, value_count).
        """
        source = self.fields[relation.source_field]
        target = self.fields[relation.target_field]
        values = np.unique(target.values)
        return (
            values,
            source.to_matrix(self.text_count, values),
            target.to_matrix(self.text_count, values),
        )


def parse_meta_records(meta: Any, text_count: int) -> list[Meta]:
    """Convert records, a dict of columns or a data frame to one record per text."""
    if hasattr(meta, "columns"):
        meta = {name: meta[name] for name in meta.columns}
    if isinstance(meta, Mapping):
        columns = {
            name: _require_entry_per_text(column, text_count, f"`meta[{name!r}]`")
            for name, column in meta.items()
        }
        return [
            {name: column[row] for name, column in columns.items()} for row in range(text_count)
        ]
    records = _require_entry_per_text(meta, text_count, "`meta`")
    return [
        parse_meta_record(record, f"`meta` of text {number}")
        for number, record in enumerate(records, 1)
    ]


def parse_meta_record(record: Any, location: str) -> Meta:
    """Return `record` if it is a mapping, or an empty one if it is blank. Reject other values."""
    if isinstance(record, Mapping):
        return record
    if is_blank(record):
        return {}
    raise InputError(
        f"{location}: expected a dict of fields, but got a {type(record).__name__}. "
        'Write it as {"author": "Ada", "tags": ["a", "b"]}.'
    )


def _require_entry_per_text(items: Any, text_count: int, subject: str) -> list[Any]:
    """Return `items` as a list, or raise an InputError unless it has one element per text."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        actual = f"a {type(items).__name__}"
    elif len(entries := list(items)) == text_count:
        return entries
    else:
        actual = f"{len(entries):,}"
    raise InputError(
        f"Expected {subject} to have an entry for each of the {text_count:,} texts, but got "
        f"{actual}. Pass them in the order of the texts, with None for a missing entry."
    )


def _iter_cell_values(cell: Any, field_name: str) -> Iterator[str]:
    """Yield the values in `cell`: a list, a string of separated values, or a scalar."""
    if isinstance(cell, list | tuple | set | np.ndarray):
        items = list(cell)
    elif isinstance(cell, str):
        items = _SEPARATOR.split(cell)
    else:
        items = [cell]
    hint = "Shorten the list, or omit the field."
    limits.check_limit(
        f"The field {field_name!r}", len(items), limits.MAX_METADATA_VALUES, "values", hint
    )
    for item in items:
        # Items are split too, so that a JSON list gives the same values as its text in a cell.
        for fragment in _SEPARATOR.split(cell_to_text(item)):
            # A data frame converts a column of integers to floats if a value is missing.
            if value := _ZERO_DECIMAL.sub("", fragment.strip(_LIST_PUNCTUATION)):
                yield value

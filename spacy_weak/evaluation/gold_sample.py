"""The labelled rows to score a model on, with the weights that make them represent a corpus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import itemgetter

import numpy as np

from ..errors import InputError
from ..features.fingerprints import compute_fingerprints
from ..io import review_sheet
from ..io.cell_conversion import cell_to_text, is_blank
from ..io.columns import Row
from ..io.table import Table
from ..labels import LabelSet
from ..utils.arrays import Array
from ..utils.formatting import format_count
from .accuracy_estimate import AccuracyEstimate
from .sample_weights import SampleWeights

_MAX_ROW_COUNT = 2**53


@dataclass(frozen=True)
class GoldSample:
    """Parallel lists with one item per labelled row.

    answer_count (int): The labelled rows of the file, before any were excluded.
    row_counts (Array | None): Shape (texts,). The corpus rows of each text, if known. The texts
        are then distinct. None if each item is one row, so that a repeated text recurs.
    unanswered_row_counts (Sequence[int]): The same for the texts that lack an answer.
    is_uniform (bool): Whether each distinct text was equally likely to be sampled.
    skipped_row_counts (Sequence[int]): The corpus rows of each text of the random sample that the
        user skipped on the annotation page.
    """

    texts: list[str]
    labels: list[list[str]]
    rows: list[Row]
    answer_count: int
    row_counts: Array | None = None
    corpus_row_count: int = 0
    unanswered_row_counts: Sequence[int] = ()
    is_uniform: bool = False
    skipped_row_counts: Sequence[int] = ()

    @classmethod
    def from_table(cls, table: Table, labels: LabelSet, label_column: str | None) -> GoldSample:
        """Read the gold-labelled rows of `table` for evaluation.

        If `table` is a random review sheet with a `row_count` column, keep one row per distinct
        text, and read each text's corpus frequency from that column.
        """
        labelled = list(table.iter_labelled_rows(labels, label_column, review_sheet.MEASURE))
        labelled += _read_sampled_training_rows(table, labels, label_column)
        if not labelled:
            table.require_labelled(labels, label_column, review_sheet.MEASURE)
        texts, gold_labels, rows = map(list, zip(*labelled, strict=True))
        sample = cls(texts, gold_labels, rows, len(rows))
        if not is_random_sheet(table):
            return sample
        skipped_keys = _find_skipped_keys(table, texts)
        if not any(table.get_distinct_values(review_sheet.ROW_COUNT_COLUMN)):
            return replace(sample, skipped_row_counts=[1] * len(skipped_keys))
        sample = sample._deduplicate()
        # A concatenated training sheet may repeat a text without its count, so the largest wins.
        pairs = zip(_compute_keys(table.read_texts()), _read_counts(table), strict=True)
        counts = dict(sorted(pairs, key=itemgetter(1)))
        row_counts = np.array([counts.pop(key) for key in _compute_keys(sample.texts)])
        return replace(
            sample,
            row_counts=row_counts,
            corpus_row_count=max(_read_counts(table, review_sheet.CORPUS_ROW_COUNT_COLUMN)),
            unanswered_row_counts=list(counts.values()),
            skipped_row_counts=[counts[key] for key in skipped_keys],
        )

    def count_rows_in(self, corpus: Sequence[str]) -> GoldSample:
        """Return a deduplicated copy whose `row_counts` are the texts' frequencies in `corpus`.

        The texts are treated as a uniform sample of the distinct texts of `corpus`.

        The sample is returned unchanged if it has row counts, or if `corpus` has none of its texts.
        """
        if self.row_counts is not None:
            return self
        sample = self._deduplicate()
        counts = Counter(_compute_keys(corpus))
        keys = _compute_keys(sample.texts)
        if counts.keys().isdisjoint(keys):
            return self
        row_counts = np.array([counts.pop(key, 1) for key in keys])
        return replace(
            sample,
            row_counts=row_counts,
            corpus_row_count=int(row_counts.sum()) + counts.total(),
            unanswered_row_counts=list(counts.values()),
            is_uniform=True,
        )

    def compute_weights(self) -> SampleWeights:
        """Return the number of corpus rows that each text represents."""
        if self.row_counts is None:
            return SampleWeights.create_uniform(len(self.texts))
        compute = (
            SampleWeights.from_uniform_texts if self.is_uniform else SampleWeights.from_row_counts
        )
        return compute(self.row_counts, self.corpus_row_count, self.unanswered_row_counts)

    def estimate_accuracy(self, is_correct: Array) -> AccuracyEstimate:
        """Return the weighted accuracy as a range: skipped texts count as all wrong to all right.

        is_correct (Array): Shape (texts,). Whether each gold-labelled text is predicted correctly.
        """
        outcomes = [*is_correct.tolist(), *[None] * len(self.skipped_row_counts)]
        return AccuracyEstimate.from_outcomes(outcomes, self._compute_weights_with_skipped())

    def find_held_out(self, is_example: Array) -> Array:
        """Return a mask of the test texts to score, excluding those that were training examples.

        Both `is_example` and the result have shape (texts,). If the texts' corpus frequencies
        (`row_counts`) are unknown, only the first copy of each example is excluded. Otherwise, an
        example is kept only if its inclusion probability is 1.
        """
        if self.row_counts is not None:
            is_certain = self._compute_weights_with_skipped().is_certain[: len(self.texts)]
            return np.asarray(~is_example | is_certain)
        example_indices = np.flatnonzero(is_example)
        keys = compute_fingerprints(list(compress(self.texts, is_example)))
        keep_mask = np.ones(len(self.texts), bool)
        keep_mask[example_indices[np.unique(keys, return_index=True)[1]]] = False
        return keep_mask

    def select(self, keep_mask: Array) -> GoldSample:
        """Return a copy with only the texts where `keep_mask`, of shape (texts,), is True."""
        sample = replace(
            self,
            texts=list(compress(self.texts, keep_mask)),
            labels=list(compress(self.labels, keep_mask)),
            rows=list(compress(self.rows, keep_mask)),
        )
        if self.row_counts is None:
            return sample
        unanswered = [*self.unanswered_row_counts, *self.row_counts[~keep_mask].tolist()]
        row_counts = self.row_counts[keep_mask]
        return replace(sample, row_counts=row_counts, unanswered_row_counts=unanswered)

    def describe_weights(self) -> list[str]:
        """Return notes for the user on frequency weighting, and on corpus rows the scores exclude.

        Return `[]` if the texts' corpus frequencies (`row_counts`) are unknown.
        """
        if self.row_counts is None:
            return []
        weights = self.compute_weights()
        notes = []
        if weights.is_weighted:
            notes.append(
                "Scores and shares are weighted by each text's number of corpus rows. The most "
                f"repeated text has {self.row_counts.max():,} of {self.corpus_row_count:,} rows."
            )
        if (missing_count := self.corpus_row_count - round(weights.values.sum())) > 0:
            advice = "Answer the rows with the highest row_count."
            if self.is_uniform:
                advice = "Draw a new sheet with `review --purpose measure`."
            notes.append(
                f"The scores exclude {format_count(missing_count, 'corpus row')} "
                f"({missing_count / self.corpus_row_count:.1%}): these repeat texts that have no "
                f"answer in this file. {advice}"
            )
        return notes

    def _compute_weights_with_skipped(self) -> SampleWeights:
        """Return the sampling weights of the gold-labelled texts, then of the skipped texts."""
        if not self.skipped_row_counts:
            return self.compute_weights()
        if self.row_counts is None:
            return SampleWeights.create_uniform(len(self.texts) + len(self.skipped_row_counts))
        row_counts = np.append(self.row_counts, self.skipped_row_counts)
        if self.is_uniform:
            return replace(self, row_counts=row_counts).compute_weights()
        return SampleWeights.from_row_counts(row_counts, self.corpus_row_count)

    def _deduplicate(self) -> GoldSample:
        """Return a copy with only the last labelled row for each distinct text.

        Concatenated sheets share their most repeated texts.
        """
        last_indices = {key: index for index, key in enumerate(_compute_keys(self.texts))}
        return self.select(np.isin(np.arange(len(self.texts)), list(last_indices.values())))


def is_random_sheet(table: Table) -> bool:
    """Return whether `table` is a review sheet with any row whose purpose is `measure`."""
    return table.is_sheet and review_sheet.MEASURE in table.get_distinct_values(
        review_sheet.PURPOSE_COLUMN
    )


def _read_sampled_training_rows(
    table: Table, labels: LabelSet, label_column: str | None
) -> list[tuple[str, list[str], Row]]:
    """Return (text, label names, row) for a sheet's training rows that have a `row_count`.

    Those rows also belong to the annotation page's random sample. Return `[]` unless the sheet has
    both training and evaluation rows.
    """
    if not table.has_both_purposes or not any(
        _has_row_count(table, row) and not _is_measure_row(table, row) for row in table.rows
    ):
        return []
    training_rows = table.iter_labelled_rows(labels, label_column, review_sheet.TEACH)
    return [(text, names, row) for text, names, row in training_rows if _has_row_count(table, row)]


def _is_measure_row(table: Table, row: Row) -> bool:
    """Return whether the `purpose` cell of `row` is "measure"."""
    column = table.find_columns(review_sheet.PURPOSE_COLUMN)[0]
    return review_sheet.parse_purpose(row.get(column.name)) == review_sheet.MEASURE


def _has_row_count(table: Table, row: Row) -> bool:
    """Return whether `row` has a non-blank cell in the sheet's `row_count` column."""
    columns = table.find_columns(review_sheet.ROW_COUNT_COLUMN)
    return any(not is_blank(row.get(column.name)) for column in columns)


def _find_skipped_keys(table: Table, answered_texts: Sequence[str]) -> list[int]:
    """Return the fingerprints of the `measure` texts that the user skipped on the annotation page.

    Return `[]` unless the sheet has both training and evaluation rows.

    The page, whose sheet has both purposes, adds a row only when a text is answered or skipped.
    In a sheet from `review`, a blank row may just not have been reached.
    """
    if not table.has_both_purposes:
        return []
    sample_texts = [
        text
        for text, row in zip(table.read_texts(), table.rows, strict=True)
        if text and _is_measure_row(table, row)
    ]
    return sorted(set(_compute_keys(sample_texts)).difference(_compute_keys(answered_texts)))


def _compute_keys(texts: Sequence[str]) -> list[int]:
    """Return each text's fingerprint as an int."""
    return list(compute_fingerprints(texts).tolist())


def _read_counts(table: Table, column_name: str = review_sheet.ROW_COUNT_COLUMN) -> list[int]:
    """Return each row's positive integer in `column_name`, or 1 for a blank cell.

    Raise `InputError` if the column is missing or has any other value.
    """
    columns = table.find_columns(column_name)
    if not columns:
        raise InputError(
            f"Expected a {column_name} column with {review_sheet.ROW_COUNT_COLUMN} in "
            f"{table.source.name}, but it has none. Restore it, or delete both and pass "
            "`evaluate --corpus`."
        )
    counts = []
    for line, row in table.iter_records():
        cell = row.get(columns[0].name)
        try:
            count = 1.0 if is_blank(cell) else float(cell_to_text(cell))
        except ValueError:
            count = 0.0
        if not (1 <= count <= _MAX_ROW_COUNT and count.is_integer()):
            raise InputError(
                f"{table.source.format_location(line)}: expected a positive integer in "
                f"{column_name}, but got {cell_to_text(cell)!r:.40}. Restore the value that "
                "`review` wrote."
            )
        counts.append(int(count))
    return counts

"""Reading --checked: the answers that are known exactly, and the random sample among them."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array, vstack

from ..errors import InputError
from ..evaluation.gold_sample import GoldSample, is_random_sheet
from ..evaluation.predictions import read_metadata
from ..evaluation.sample_weights import SampleWeights
from ..features.fingerprints import KEY_VARIABLE, compute_fingerprints
from ..io import review_sheet
from ..io.cell_conversion import cell_to_text, is_blank
from ..io.columns import Row
from ..io.readers import InputOptions
from ..io.table import Table, parse_label_cell
from ..labels import normalize_name
from ..pipeline.component import WeakTextCategorizer
from ..utils.arrays import Array
from ..utils.formatting import format_count
from .correction import CheckedSample
from .grouping import Grouping
from .label_counts import RowLabels
from .rows import encode_gold_labels, encode_predictions

MIN_SAMPLE_TEXTS = 20
# A sample is of the counted file if that has this fraction of its texts, and of its rows.
_MIN_MATCHED_TEXT_FRACTION = 0.95
_MIN_SAMPLED_ROW_FRACTION = 0.8
# The weight of a text that represents no unchecked row, because its whole corpus was checked.
_MIN_WEIGHT = 1e-6


@dataclass(frozen=True)
class CheckedRows:
    """One label set's answers.

    keys (Array): Shape (answers,). The sorted, distinct fingerprints of the answered texts.
    gold (csr_array): Shape (answers, labels). The last answer for each of them.
    sample (GoldSample | None): The distinct texts that were drawn at random and not trained on.
        None if there are fewer than `MIN_SAMPLE_TEXTS`.
    notes (list[str]): How the answers are used, for the reader of the counts.
    """

    textcat: WeakTextCategorizer
    table: Table
    keys: Array
    gold: csr_array
    sample: GoldSample | None
    notes: list[str]

    @classmethod
    def from_table(
        cls, textcat: WeakTextCategorizer, table: Table, label_column: str | None
    ) -> CheckedRows:
        """Read the answers in `table`, except an LLM's. Raise `InputError` if it has none."""
        labels = textcat.label_set
        rows = list(table.iter_labelled_rows(labels, label_column))
        if not rows:
            table.require_labelled(labels, label_column, review_sheet.MEASURE)
        purposes = [_get_purpose(table, row) for _, _, row in rows]
        rows = list(compress(rows, (item != review_sheet.MODEL_LABELLED for item in purposes)))
        keys, last_indices = _find_last_occurrences([text for text, _, _ in rows])
        gold = encode_gold_labels([rows[index][1] for index in last_indices], labels)
        sample = None
        notes: list[str] = []
        if not any(purposes) or review_sheet.MEASURE in purposes:
            sample, notes = _read_sample(textcat, table, label_column)
        sample_size = len(sample.texts) if sample else 0
        if sample_size < MIN_SAMPLE_TEXTS:
            sample = None
            notes.append(
                f"A correction needs {MIN_SAMPLE_TEXTS} answers in a random sample, and "
                f"{table.source.name} has {sample_size}. An answer that was selected for training, "
                "or by a search, corrects only its own rows."
            )
        return cls(textcat, table, keys, gold, sample, notes)

    def apply_answers(self, predicted: csr_array, row_keys: Array) -> RowLabels:
        """Replace the predictions of the rows whose text was answered.

        predicted (csr_array): Shape (rows, labels).
        row_keys (Array): Shape (rows,). The fingerprints of the counted rows.
        """
        is_checked = np.isin(row_keys, self.keys)
        indices = len(self.keys) + np.arange(len(row_keys))
        indices[is_checked] = np.searchsorted(self.keys, row_keys[is_checked])
        assigned = vstack([self.gold, predicted], format="csr")[indices]
        return RowLabels(predicted, assigned, is_checked, row_keys)

    def build_sample(self, rows: RowLabels, grouping: Grouping) -> CheckedSample | None:
        """Join the random sample to the counted `rows`, and weight it for the unchecked ones."""
        if self.sample is None:
            return None
        # The sample is in the order of its keys, so that `searchsorted` maps rows to texts.
        keys, order = _find_last_occurrences(self.sample.texts)
        row_indices = np.flatnonzero(np.isin(rows.keys, keys))
        text_indices = np.searchsorted(keys, rows.keys[row_indices])
        copy_counts = np.bincount(text_indices, minlength=len(keys))
        membership = csr_array(
            (1 / copy_counts[text_indices], (grouping.indices[row_indices], text_indices)),
            (len(grouping.names), len(keys)),
        )
        predicted_mask = np.zeros((len(keys), len(self.textcat.labels)), bool)
        matched, first_indices = np.unique(text_indices, return_index=True)
        predicted_mask[matched] = rows.predicted[row_indices[first_indices]].toarray()
        if len(unmatched := np.flatnonzero(copy_counts == 0)):
            predicted_mask[unmatched] = self._predict_sample(self.sample, order[unmatched])
        sampled_row_count = self.sample.corpus_row_count or len(rows.keys)
        is_from_file = len(matched) >= _MIN_MATCHED_TEXT_FRACTION * len(keys) and (
            sampled_row_count >= _MIN_SAMPLED_ROW_FRACTION * len(rows.keys)
        )
        sample = self.sample
        if sample.row_counts is None and is_from_file:
            sample = replace(
                sample,
                row_counts=np.maximum(1, copy_counts)[np.argsort(order)],
                corpus_row_count=len(rows.keys),
                is_uniform=self.table.is_sheet,
            )
        gold_mask = self.gold[np.searchsorted(self.keys, keys)].toarray() > 0
        counts = _compute_unchecked_weights(sample).effective_counts[order]
        return CheckedSample(gold_mask, predicted_mask, counts, membership, is_from_file)

    def _predict_sample(self, sample: GoldSample, indices: Array) -> Array:
        """Return the predicted labels of the texts at `indices`, in shape (indices, labels)."""
        textcat, rows = self.textcat, [sample.rows[index] for index in indices]
        meta = read_metadata(textcat, InputOptions(self.table.source.path), self.table, rows)
        scores = textcat.predict_strings([sample.texts[index] for index in indices], meta or [])
        return np.asarray(
            encode_predictions(scores, textcat.label_set, textcat.min_score).toarray()
        )


def _read_sample(
    textcat: WeakTextCategorizer, table: Table, label_column: str | None
) -> tuple[GoldSample, list[str]]:
    """Return the distinct texts of the random sample that the fit did not see answers for."""
    sample = GoldSample.from_table(table, textcat.label_set, label_column)
    notes = []
    keep_mask = np.zeros(len(sample.texts), bool)
    keep_mask[_find_last_occurrences(sample.texts)[1]] = True
    if is_random_sheet(table):
        keep_mask &= [
            _get_purpose(table, row) != review_sheet.MODEL_LABELLED for row in sample.rows
        ]
    else:
        notes.append(f"The rows of {table.source.name} are assumed to be a random sample.")
    _check_correct_rows_answered(textcat, table, sample)
    examples = textcat.get_fingerprints("examples")
    if examples.has_key_mismatch and len(examples.occupied_slots):
        notes.append(
            "The pipeline was trained with another user's key, so checked texts that it learned "
            "from cannot be recognized, and would make the correction too small. "
            f"Set {KEY_VARIABLE} to that key."
        )
    # The model's predictions for its own examples say nothing about its mistakes.
    is_example = examples.contains(sample.texts)
    if example_count := int((keep_mask & is_example).sum()):
        notes.append(
            f"The pipeline was trained on {format_count(example_count, 'checked text')}, whose "
            "answers correct only their own rows."
        )
    if skipped_count := len(sample.skipped_row_counts):
        notes.append(
            f"The random sample has {format_count(skipped_count, 'skipped text')}. The correction "
            "assumes that skipped texts are like the answered ones."
        )
    return sample.select(keep_mask & ~is_example), notes


def _check_correct_rows_answered(
    textcat: WeakTextCategorizer, table: Table, sample: GoldSample
) -> None:
    """Raise `InputError` if the user has answered only the sheet's wrong predictions."""
    if not table.is_sheet or not MIN_SAMPLE_TEXTS <= sample.answer_count < table.row_count:
        return
    column = table.find_columns(review_sheet.PREDICTION_COLUMN)[0]
    if all(is_blank(row.get(column.name)) for row in sample.rows):
        # The teaching page shows no prediction for a random text.
        return
    for names, row in zip(sample.labels, sample.rows, strict=True):
        predicted_names = parse_label_cell(row.get(column.name), textcat.label_set) or []
        if set(map(cell_to_text, predicted_names)) == set(names):
            return
    raise InputError(
        f"Expected right and wrong predictions among the answers of {table.source.name}, but every "
        "answer corrects one, and other rows are blank. A blank row is not used, so type "
        f"{review_sheet.ACCEPT_PREDICTION} where the prediction is right."
    )


def _compute_unchecked_weights(sample: GoldSample) -> SampleWeights:
    """Return the number of unchecked rows that each text represents.

    A text's own rows are counted exactly, so a text that is in every sample represents none.
    """
    weights = sample.compute_weights()
    if sample.row_counts is None:
        return weights
    values = np.maximum(weights.values - sample.row_counts, _MIN_WEIGHT)
    return SampleWeights(values, weights.is_certain)


def _get_purpose(table: Table, row: Row) -> str:
    """Return the normalized purpose of a review sheet's row, or "" if it has none."""
    columns = table.find_columns(review_sheet.PURPOSE_COLUMN) if table.is_sheet else []
    return normalize_name(cell_to_text(row.get(columns[0].name))) if columns else ""


def _find_last_occurrences(texts: list[str]) -> tuple[Array, Array]:
    """Return the sorted, distinct fingerprints of `texts`, and the last index of each."""
    keys, reversed_indices = np.unique(compute_fingerprints(texts)[::-1], return_index=True)
    return keys, len(texts) - 1 - reversed_indices

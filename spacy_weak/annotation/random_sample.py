"""The page's random sample: a prefix of the sampling order that no user action can bias."""

from collections.abc import Collection, Mapping
from itertools import compress, takewhile

from ..evaluation.accuracy_estimate import AccuracyEstimate
from ..evaluation.sample_weights import SampleWeights
from ..io import review_sheet
from ..io.cell_conversion import is_blank
from ..io.columns import Row
from .annotation_store import is_sample_row
from .sampling import SamplingOrder, get_reserved_count


class RandomSample:
    """The sheet's rows that measure the accuracy. A key is a text's fingerprint.

    reserved_count (int): The length of the prefix of the order that is held out from training.
    """

    def __init__(self, order: SamplingOrder, keys: list[int]) -> None:
        self.reserved_count = get_reserved_count(len(keys))
        self._reserved_keys = keys[: self.reserved_count]
        self._row_counts = dict(zip(keys, order.row_counts.tolist(), strict=True))
        self._corpus_row_count = int(order.row_counts.sum())

    def annotate_rows(self, rows: dict[int, Row]) -> dict[int, Row]:
        """Return the answer sheet's `rows` with sampling cells set on those in the random sample.

        The cells are the purpose, sampling weight, corpus frequency and corpus size. `rows` is
        keyed by text hash.

        A training row for a reserved text joins the sample once a later reserved text is in it, as
        a gap would bias the sample. An answered text that is frequent enough to be in every sample
        gets `purpose=teach`, as training on it adds no bias.
        """
        sample_keys = {key for key, row in rows.items() if is_sample_row(row)}
        prefix = list(takewhile(rows.__contains__, self._reserved_keys))
        while prefix and prefix[-1] not in sample_keys:
            prefix.pop()
        sample_keys.update(prefix)
        weights = self._compute_weights(sample_keys)
        training_keys = {
            key
            for key in compress(sample_keys, weights.is_certain)
            if not is_blank(rows[key].get(review_sheet.ANSWER_COLUMN))
        }
        return rows | {
            key: rows[key]
            | {
                review_sheet.PURPOSE_COLUMN: review_sheet.TEACH
                if key in training_keys
                else review_sheet.MEASURE,
                review_sheet.WEIGHT_COLUMN: round(weight, 2),
                review_sheet.ROW_COUNT_COLUMN: self._get_row_count(key),
                review_sheet.CORPUS_ROW_COUNT_COLUMN: self._corpus_row_count,
            }
            for key, weight in zip(sample_keys, weights.values.tolist(), strict=True)
        }

    def estimate_accuracy(self, outcomes: Mapping[int, bool | None]) -> AccuracyEstimate:
        """Estimate the accuracy over the corpus, weighting each text by its frequency.

        outcomes (Mapping): By fingerprint, whether the prediction is correct, or None if skipped.
        """
        weights = self._compute_weights(outcomes)
        return AccuracyEstimate.from_outcomes(list(outcomes.values()), weights)

    def _compute_weights(self, keys: Collection[int]) -> SampleWeights:
        """Return the sampling weights of the texts with the fingerprints `keys`."""
        row_counts = list(map(self._get_row_count, keys))
        return SampleWeights.from_row_counts(row_counts, self._corpus_row_count)

    def _get_row_count(self, key: int) -> int:
        """Return the corpus frequency of the text with fingerprint `key`, or 1 if it is absent."""
        return self._row_counts.get(key, 1)

"""A pipeline's inputs for the gold rows, and its predictions for them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

from spacy.language import Language

from ..io.columns import Row
from ..io.readers import InputOptions
from ..io.table import Table
from ..labels.scores import compute_confidence
from ..pipeline.component import WeakTextCategorizer
from ..pipeline.loading import find_textcat, iter_score_batches
from ..utils.arrays import Array


@dataclass(frozen=True)
class PipelineInput:
    """A pipeline, with each gold row's text and metadata from the columns that it reads."""

    nlp: Language
    texts: list[str]
    meta: list[Row] | None

    @property
    def textcat(self) -> WeakTextCategorizer:
        """The only `weak_textcat` of `nlp`. Raise `InputError` unless it has exactly one."""
        return find_textcat(self.nlp)

    def match_examples(self) -> Array:
        """Return a mask over `texts`, True for each that was a labelled example in the fit."""
        return self.textcat.get_fingerprints("examples").contains(self.texts)

    def select(self, keep_mask: Array) -> PipelineInput:
        """Return a copy with only the rows where `keep_mask`, of shape (texts,), is True."""
        meta = self.meta and list(compress(self.meta, keep_mask))
        return PipelineInput(self.nlp, list(compress(self.texts, keep_mask)), meta)


class PredictionRecorder:
    """Streams a pipeline's scores, and keeps only each text's labels and confidence.

    With many labels, the scores of all texts would not fit in memory.
    """

    def __init__(self, pipeline_input: PipelineInput) -> None:
        self._input = pipeline_input
        self.predicted_labels: list[list[str]] = []
        self.confidences: list[float] = []

    def iter_cats(self) -> Iterator[dict[str, float]]:
        """Yield each text's scores by label name, and record its prediction."""
        labels, texts = self._input.textcat.label_set, self._input.texts
        for batch in iter_score_batches(self._input.nlp, texts, len(texts), self._input.meta):
            self.confidences += compute_confidence(batch, labels).tolist()
            for row in batch.tolist():
                cats = dict(zip(labels.names, row, strict=True))
                self.predicted_labels.append(labels.get_predicted_labels(cats))
                yield cats


def predict_labels(pipeline_input: PipelineInput) -> list[list[str]]:
    """Return each text's predicted label names."""
    recorder = PredictionRecorder(pipeline_input)
    deque(recorder.iter_cats(), maxlen=0)
    return recorder.predicted_labels


def read_metadata(
    textcat: WeakTextCategorizer, source: InputOptions, table: Table, rows: list[Row]
) -> list[Row] | None:
    """Return each row's values of the metadata fields of `textcat`, or None if it has none."""
    read_fields = source.make_meta_reader(table, textcat.meta_fields)
    return list(map(read_fields, rows)) if textcat.meta_fields else None

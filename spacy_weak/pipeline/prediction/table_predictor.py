"""Adding the predictions of every label set to the rows of a table."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import batched, islice

from spacy.language import Language
from spacy.tokens import Doc

from ...features.drift import MAX_SAMPLE_CHARACTERS, MAX_SAMPLE_TEXTS, MIN_DRIFT_DISTANCE
from ...inference.prediction_columns import CATS_COLUMN, build_prediction_columns
from ...io.columns import Column, Row, make_unique_name
from ...io.formats.docbin_format import read_docs, store_row
from ...io.table import Table
from ...io.writers import JSON_FORMATS
from ...utils.arrays import Array
from ...utils.progress import show_progress
from ..loading import find_textcats, open_docs, read_doc_scores, score_label_sets
from .statistics import PredictionStatistics


def list_meta_fields(nlp: Language) -> list[str]:
    """Return the distinct metadata fields that any label set of `nlp` reads."""
    fields = (field for textcat in find_textcats(nlp) for field in textcat.meta_fields)
    return list(dict.fromkeys(fields))


def has_drifted(nlp: Language, sample: list[str]) -> bool:
    """Return whether the word frequencies of `sample` differ from those of any fit's corpus."""
    fits = filter(None, (textcat.fit_metadata for textcat in find_textcats(nlp)))
    return any(fit.word_profile.compute_distance(sample) > MIN_DRIFT_DISTANCE for fit in fits)


class TablePredictor:
    """Adds predictions to the rows of a table, using types that the output format supports.

    read_meta (Callable | None): Extracts a row's metadata. None if no label set reads any.
    columns (list[Column]): The input's columns, followed by the prediction columns.
    drift_sample (list[str]): Truncated texts from evenly spaced rows, for drift detection.
    """

    def __init__(
        self,
        nlp: Language,
        table: Table,
        output_format: str,
        read_meta: Callable[[Row], Row] | None,
    ) -> None:
        self._nlp = nlp
        self._table = table
        self._read_meta = read_meta
        self._textcats = find_textcats(nlp)
        self._set_columns = build_prediction_columns(
            self._textcats,
            has_lists=output_format in (*JSON_FORMATS, ".parquet", ".spacy"),
            has_cats=output_format in JSON_FORMATS,
        )
        self._blank_count = 0
        self.drift_sample: list[str] = []

        added_columns = [
            Column(name, value_types={value_type: 0})
            for columns in self._set_columns
            for name, value_type in columns.column_types.items()
        ]
        added_names = {column.name for column in added_columns}
        added_names.update(filter(None, (columns.cats_column for columns in self._set_columns)))
        if output_format == ".spacy":
            added_names.add(CATS_COLUMN)
        # The input may have these columns, from gold cats or an earlier run. Keep both.
        input_names = {column.name for column in table.columns}
        self._new_names = {
            name: make_unique_name(name, input_names) for name in added_names & input_names
        }
        input_columns = [
            replace(column, name=self._new_names.get(column.name, column.name))
            for column in table.columns
        ]
        self.columns = input_columns + added_columns

    def collect_statistics(self) -> PredictionStatistics:
        """Return the table's counts. Call this after the last batch."""
        names = [textcat.name for textcat in self._textcats]
        set_columns = dict(zip(names, self._set_columns, strict=True))
        return PredictionStatistics(
            row_count=self._table.row_count,
            blank_count=self._blank_count - self._table.header_row_count,
            header_row_count=self._table.header_row_count,
            label_counts={name: set_columns[name].label_counts for name in names},
            low_score_counts={name: set_columns[name].low_score_count for name in names},
        )

    def iter_row_batches(self) -> Generator[list[Row]]:
        """Yield batches of rows with the prediction columns added."""
        with closing(self._iter_input_batches()) as batches, ThreadPoolExecutor(1) as executor:
            if not all(textcat.model.releases_gil for textcat in self._textcats):
                for rows, texts, meta in batches:
                    yield self._add_predictions(rows, score_label_sets(self._nlp, texts, meta))
                return
            # This model releases the GIL, so a thread scores batch n+1 while batch n is written.
            pending = None
            for rows, texts, meta in batches:
                previous = pending
                pending = rows, executor.submit(score_label_sets, self._nlp, texts, meta)
                if previous:
                    yield self._add_predictions(previous[0], previous[1].result())
            if pending:
                yield self._add_predictions(pending[0], pending[1].result())

    def iter_doc_batches(self) -> Generator[list[Doc]]:
        """Yield batches of Docs with `cats`. Input Docs keep their tokens and annotations."""
        input_docs = read_docs(self._table.source) if self._table.file_format == ".spacy" else None
        with closing(self._iter_input_batches()) as batches:
            for rows, texts, meta in batches:
                with open_docs(self._nlp, texts, meta) as scored_docs:
                    docs = list(islice(input_docs, len(rows))) if input_docs else scored_docs
                    set_scores = read_doc_scores(self._nlp, scored_docs, texts, meta)
                    output_rows = self._add_predictions(rows, set_scores)
                    for doc, scored_doc, row in zip(docs, scored_docs, output_rows, strict=True):
                        doc.cats = scored_doc.cats
                        store_row(doc, row)
                    yield docs

    def _iter_input_batches(self) -> Generator[tuple[list[Row], list[str], list[Row]]]:
        """Yield rows, their texts and their metadata, which is empty if none is used."""
        row_count = self._table.row_count
        sample_stride = 1 + row_count // MAX_SAMPLE_TEXTS
        batch_size = min(textcat.limit_batch_size(row_count) for textcat in self._textcats)
        offset = 0
        with show_progress("Predicting", row_count) as progress:
            for table_batch in self._table.iter_batches():
                for records in batched(table_batch, batch_size, strict=False):
                    rows = [row for _, row in records]
                    texts = self._table.extract_texts(records)
                    self._blank_count += texts.count("")
                    sampled_texts = texts[-offset % sample_stride :: sample_stride]
                    self.drift_sample += [text[:MAX_SAMPLE_CHARACTERS] for text in sampled_texts]
                    yield rows, texts, list(map(self._read_meta, rows)) if self._read_meta else []
                    offset += len(rows)
                    progress.update(len(rows))

    def _add_predictions(self, rows: list[Row], set_scores: list[Array]) -> list[Row]:
        """Return `rows` with the prediction columns, for each set's (n_rows, n_labels) scores."""
        if self._new_names:
            rows = [{self._new_names.get(key, key): row[key] for key in row} for row in rows]
        for columns, scores in zip(self._set_columns, set_scores, strict=True):
            columns.fill_rows(rows, scores)
        return rows

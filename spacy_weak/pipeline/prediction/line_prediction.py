"""Answering each line of standard input as it arrives: `weak predict - -`."""

import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from spacy.language import Language

from ...errors import InputError, format_values
from ...features.drift import MAX_SAMPLE_TEXTS
from ...io.columns import TEXT_COLUMNS, Column, Record, Row, find_name_rank
from ...io.formats.json_format import write_json_lines
from ...io.line_stream import LineStream, NumberedLine
from ...io.metadata_columns import make_metadata_reader
from ...io.readers import InputOptions
from ...io.table import Table
from ...io.writers import open_text_output
from ...labels import normalize_name
from ...utils.progress import disable_progress_bars, log_message
from ..column_selection import get_expected_columns
from ..loading import find_textcats
from .sentence_rows import split_into_sentences
from .statistics import PredictionStatistics
from .table_predictor import TablePredictor, has_drifted, list_meta_fields


class LinePredictor:
    """Predicts the lines of a stream in the batches in which they arrive.

    The first row that has a text column determines the columns of all rows, so that the result
    does not depend on the batches.

    text_names (list[str]): The text columns, followed by any pair column. Empty until known.
    """

    def __init__(
        self,
        nlp: Language,
        options: InputOptions,
        stream: LineStream,
        *,
        sentences: bool,
        skip_malformed: bool,
    ) -> None:
        self._nlp = nlp
        self._stream = stream
        self._sentences = sentences
        self._skip_malformed = skip_malformed
        self._meta_names = options.meta_names or list_meta_fields(nlp)
        self._expected = get_expected_columns(find_textcats(nlp)[0], options)
        self._input_row_count = 0
        self._drift_sample: list[str] = []
        self._statistics = PredictionStatistics()
        self.text_names: list[str] = []

    def write_predictions(self) -> PredictionStatistics:
        """Write JSON lines to standard output until the input ends, and return the counts."""
        with disable_progress_bars():
            for lines in self._stream.iter_batches():
                self._answer_lines(lines)
        if not self._input_row_count:
            raise InputError("Expected rows in standard input, but it holds none. Check the input.")
        if not self.text_names:
            raise InputError(self._describe_missing_column("standard input"))
        self._statistics.drifted_file_count = int(has_drifted(self._nlp, self._drift_sample))
        return self._statistics

    def _answer_lines(self, lines: Sequence[NumberedLine]) -> None:
        """Write and flush the predictions for `lines`. Raise or report an error for a bad one."""
        if len(lines) > 1 and not self.text_names:
            for index, line in enumerate(lines):
                if self.text_names:
                    self._answer_lines(lines[index:])
                    break
                self._answer_lines([line])
            return
        try:
            rows = self._predict_records(list(chain(*map(self._stream.parse_line, lines))))
        except InputError as error:
            if len(lines) > 1:
                # Bisection isolates the malformed line, and keeps the others in large batches.
                self._answer_lines(lines[: len(lines) // 2])
                self._answer_lines(lines[len(lines) // 2 :])
            elif self._skip_malformed:
                self._statistics.malformed_line_count += 1
                log_message(f"Skipped: {error}")
            else:
                raise InputError(f"{error} To skip such lines, pass --skip-malformed.") from None
            return
        with open_text_output(Path("-")) as output:
            write_json_lines(output, rows)

    def _predict_records(self, records: list[Record]) -> list[Row]:
        """Return the output rows for `records`, and add them to the statistics."""
        if not records:
            return []
        self.text_names = self.text_names or self._select_text_names(records[0])
        table = self._build_table(records)
        if self._sentences:
            table = split_into_sentences(table, self._nlp.lang or "xx", self._input_row_count + 1)
        read_meta = make_metadata_reader(table, self._meta_names, required=False)
        predictor = TablePredictor(self._nlp, table, ".jsonl", read_meta)
        rows = list(chain.from_iterable(predictor.iter_row_batches()))
        self._input_row_count += len(records)
        self._statistics.add(predictor.collect_statistics())
        self._drift_sample += predictor.drift_sample[: MAX_SAMPLE_TEXTS - len(self._drift_sample)]
        return rows

    def _build_table(self, records: list[Record]) -> Table:
        """Return `records` as a table in which a missing text column is blank."""
        names = self.text_names or self._expected.names or ["text"]
        has_pair = bool(self._expected.pair_name) and len(names) > 1
        return Table(
            self._stream.source,
            ".jsonl",
            (list(map(Column, names)), iter(records)),
            text_names=names[:-1] if has_pair else names,
            streamed=True,
            pair_name=names[-1] if has_pair else None,
        )

    def _select_text_names(self, record: Record) -> list[str]:
        """Return the text columns and any pair column as `record` spells them, or `[]`.

        Warn if it lacks an expected column. A later row may have it, so that is not an error.
        """
        line_number, row = record
        location = self._stream.source.format_location(line_number)
        keys = {normalize_name(key): key for key in row}
        expected = self._expected
        names = [keys.get(normalize_name(name), name) for name in expected.text_names]
        if not expected.is_explicit and row.keys().isdisjoint(names):
            names = _find_default_column(row, location)
            if names and expected.text_names and self._stream.has_columns:
                warnings.warn(
                    f"The pipeline was fitted on {format_values(expected.text_names)}, which "
                    f"{location} lacks, so {format_values(names)} is read instead.",
                    stacklevel=2,
                )
        if row.keys().isdisjoint(names):
            if not self._input_row_count:
                warnings.warn(self._describe_missing_column(location), stacklevel=2)
            return []
        if expected.pair_name:
            names.append(keys.get(normalize_name(expected.pair_name), expected.pair_name))
        if missing_names := [name for name in names if name not in row]:
            warnings.warn(
                f"{location} lacks {format_values(missing_names)}, which is read as blank.",
                stacklevel=2,
            )
        return names

    def _describe_missing_column(self, location: str) -> str:
        """Return the message for input at `location` that has no text column."""
        return (
            f"Expected a text column such as {format_values(self._expected.names or ['text'])}, "
            f"but {location} has none. Name it with --text-column."
        )


def _find_default_column(row: Row, location: str) -> list[str]:
    """Return the key of `row` that has a default text name, or else its only string, or `[]`.

    Raise `InputError` if several keys have default names of equal priority.
    """
    rank = find_name_rank(row, TEXT_COLUMNS)
    if rank is None:
        return list(row) if len(row) == 1 and isinstance(next(iter(row.values())), str) else []
    names = [key for key in row if normalize_name(key) in TEXT_COLUMNS[rank]]
    if len(names) > 1:
        raise InputError(
            f"{location}: expected one text column, but got {format_values(names)}. Name it with "
            "--text-column."
        )
    return names

"""The rows of an input file, validated once and cached on disk for repeated reading."""

import pickle
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

from ..errors import InputError, format_values
from ..labels import THRESHOLD, LabelSet, normalize_name
from ..pairs import join_pair
from ..utils import limits
from ..utils.progress import show_progress
from . import review_sheet
from .byte_source import ByteSource, open_temporary_file
from .cell_conversion import cell_to_text, cells_to_texts, is_blank, unescape_formula
from .columns import (
    LABEL_COLUMNS,
    TEXT_COLUMNS,
    Column,
    ColumnNames,
    ParsedTable,
    Record,
    Row,
    find_matching_columns,
    get_candidate_column_names,
)
from .joined_labels import split_labels
from .survey_headers import find_extra_header_rows
from .text_decoding import check_row_size


class Table:
    """The rows of an input file, cached in a temporary file.

    The constructor reads the whole input, so that a malformed last line is reported before any
    slow work, and a writer knows every column and its type before it writes the first row.

    text_names (Sequence[str]): The text columns that the user named, if any.
    streamed (bool): Whether the caller reads in batches, so that no in-memory limit applies.
    pair_name (str | None): The column of each row's second text.
    """

    def __init__(
        self,
        source: ByteSource,
        file_format: str,
        parsed: ParsedTable,
        *,
        text_names: Sequence[str],
        streamed: bool,
        pair_name: str | None = None,
    ) -> None:
        self.source = source
        self.file_format = file_format
        self.row_count = 0
        # The number of survey header rows in `row_count`. They are retained, but have no text.
        self.header_row_count = 0
        self._text_names = text_names
        self._pair_name = pair_name
        self._columns: dict[str, Column] = {}
        self._header_rows: list[Row] = []
        self._character_count = 0
        self._cache_file = open_temporary_file(self)
        self._batch_offsets: list[int] = []
        declared_columns, records = parsed
        for column in declared_columns:
            self._add_column(column)
        with show_progress("Reading", None, "rows", leave=False) as bar:
            for batch in limits.iter_bounded_batches(records, self._measure_record):
                self._store_batch(batch)
                bar.update(len(batch))
                if not streamed:
                    self._check_memory_limits()

    @property
    def columns(self) -> list[Column]:
        """The declared columns, then any others in order of first appearance in the rows."""
        return list(self._columns.values())

    @property
    def rows(self) -> list[Row]:
        """All rows, loaded into memory on each access."""
        return [row for _, row in self.iter_records()]

    @property
    def has_labels(self) -> bool:
        """Whether a column has one of the default names for gold labels."""
        return bool(find_matching_columns(self.columns, LABEL_COLUMNS))

    @cached_property
    def is_sheet(self) -> bool:
        """Whether this is a review sheet, with text, prediction and answer columns."""
        names = (
            review_sheet.TEXT_COLUMN,
            review_sheet.PREDICTION_COLUMN,
            review_sheet.ANSWER_COLUMN,
        )
        return all(map(self.find_columns, names))

    @cached_property
    def has_both_purposes(self) -> bool:
        """Whether this is a review sheet with both training rows and evaluation rows."""
        purposes = self.get_distinct_values(review_sheet.PURPOSE_COLUMN) if self.is_sheet else set()
        has_training_rows = review_sheet.TEACH in purposes or review_sheet.SEARCH in purposes
        return has_training_rows and review_sheet.MEASURE in purposes

    @cached_property
    def text_columns(self) -> list[Column]:
        """The columns that form each row's text, followed by those of a pair's second text."""
        if len(self._columns) == 1 and not self._text_names:
            columns = self.columns
        elif self.is_sheet and not all(map(self.find_columns, self._text_names)):
            # The names refer to the corpus's columns, which a sheet has joined into one.
            columns = self._require_columns(review_sheet.TEXT_COLUMN, TEXT_COLUMNS, "text")
        else:
            matches = (
                self._require_columns(name, TEXT_COLUMNS, "text")
                for name in self._text_names or [""]
            )
            columns = list({column.name: column for column in chain(*matches)}.values())
        columns = [*columns, *self._pair_columns]
        for column in columns:
            self._check_text_length(column.max_length_line, column.max_length)
            for value_type in column.value_types.keys() & {list, tuple, dict}:
                location = self.source.format_location(column.value_types[value_type])
                raise InputError(
                    f"{location}: expected text in {column.name!r}, but got a "
                    f"{value_type.__name__}. Name another column with --text-column."
                )
        return columns

    @cached_property
    def _pair_columns(self) -> list[Column]:
        """The columns of a pair's second text. A review sheet's pairs are already joined."""
        if not self._pair_name or (self.is_sheet and not self.find_columns(self._pair_name)):
            return []
        return self._require_columns(self._pair_name, (), "pair")

    def iter_batches(self) -> Iterator[list[Record]]:
        """Yield the records in batches of bounded size."""
        for offset in self._batch_offsets:
            self._cache_file.seek(offset)
            yield pickle.load(self._cache_file)

    def iter_records(self) -> Iterator[Record]:
        """Yield the line number and the row of each record."""
        return chain.from_iterable(self.iter_batches())

    def extract_texts(self, records: Sequence[Record]) -> list[str]:
        """Return each record's NFC-normalized text, or an empty string if it has none."""
        # macOS stores accents as combining characters, and both forms must give the same word.
        return list(map(partial(unicodedata.normalize, "NFC"), self.extract_raw_texts(records)))

    def extract_raw_texts(self, records: Sequence[Record]) -> list[str]:
        """Return each record's text without normalization, or an empty string if it has none."""
        if self._header_rows:
            records = [(number, {} if row in self._header_rows else row) for number, row in records]
        column_texts = [
            cells_to_texts([row.get(column.name) for _, row in records])
            for column in self.text_columns
        ]
        pair_start = len(column_texts) - len(self._pair_columns)
        texts = _join_columns(column_texts[:pair_start])
        if self._pair_columns:
            second_texts = _join_columns(column_texts[pair_start:])
            texts = list(map(join_pair, texts, second_texts, strict=True))
        if self.is_sheet and self.file_format not in (".csv", ".tsv"):
            # A spreadsheet keeps the apostrophes when it saves a CSV sheet in another format.
            texts = list(map(unescape_formula, texts))
        lengths = list(map(len, texts))
        max_length = max(lengths)
        self._check_text_length(records[lengths.index(max_length)][0], max_length)
        return texts

    def read_texts(self) -> list[str]:
        """Return one text per row, with an empty string for a row that has none."""
        return list(chain.from_iterable(map(self.extract_texts, self.iter_batches())))

    def find_columns(self, name: str) -> list[Column]:
        """Return the columns titled `name`, ignoring case. An underscore also matches a space."""
        column_names = get_candidate_column_names([name, name.replace("_", " ")])
        return find_matching_columns(self.columns, column_names)

    def get_repeated_columns(self, name: str) -> list[Column]:
        """Return all columns whose heading is `name`, or whose unique name ("text_2") is `name`."""
        return [
            column
            for column in self.columns
            if column.name == name or column.title.strip() == name.strip()
        ]

    def get_distinct_values(self, name: str) -> set[str]:
        """Return the normalized values of the column `name`, or an empty set if it is absent."""
        keys = [column.name for column in self.find_columns(name)]
        return {
            normalize_name(cell_to_text(row.get(key)))
            for _, row in self.iter_records()
            for key in keys
        }

    def read_labelled(
        self, labels: LabelSet, label_column: str | None = None, purpose: str | None = None
    ) -> list[tuple[str, list[str]]]:
        """Return the text and the gold label names of each row from `iter_labelled_rows`.

        The examples of a review sheet with a purpose column are `SheetExample` instances.
        """
        rows = self.iter_labelled_rows(labels, label_column, purpose)
        if self.is_sheet and (purpose_columns := self.find_columns(review_sheet.PURPOSE_COLUMN)):
            return [
                review_sheet.SheetExample.from_row(text, names, row.get(purpose_columns[0].name))
                for text, names, row in rows
            ]
        return [(text, names) for text, names, _ in rows]

    def require_labelled(
        self, labels: LabelSet, label_column: str | None, purpose: str
    ) -> list[tuple[str, list[str]]]:
        """Return (text, gold label names) per labelled row. Raise `InputError` if none exists."""
        if examples := self.read_labelled(labels, label_column, purpose):
            return examples
        if self.has_both_purposes:
            raise InputError(
                f"Expected answers in the rows of {self.source.name} whose purpose is {purpose}, "
                "but it has none. Answer more texts."
            )
        if self.is_sheet:
            advice = review_sheet.format_instructions(labels)
        else:
            advice = "Fill in its label column."
        raise InputError(
            f"Expected labelled texts in {self.source.name}, but it holds none: no row has both "
            f"a text and a label. {advice}"
        )

    def iter_labelled_rows(
        self, labels: LabelSet, label_column: str | None, purpose: str | None = None
    ) -> Iterator[tuple[str, list[str], Row]]:
        """Yield `(text, gold label names, row)`, skipping rows with no text or a blank label.

        label_column (str | None): The gold label column. Defaults to one of `LABEL_COLUMNS`.
        purpose (str | None): The rows to select from a review sheet that has both purposes.
        """
        if not self.row_count:
            return
        label_columns = self.find_label_columns(label_column)
        prediction_columns = self.find_columns(review_sheet.PREDICTION_COLUMN)
        filters_purpose = purpose and self.has_both_purposes
        purpose_key = (
            self.find_columns(review_sheet.PURPOSE_COLUMN)[0].name if filters_purpose else None
        )
        for (line_number, row), text in zip(self.iter_records(), self.read_texts(), strict=True):
            if purpose_key and review_sheet.parse_purpose(row.get(purpose_key)) != purpose:
                continue
            cells = [parse_label_cell(row.get(column.name), labels) for column in label_columns]
            if not text or all(cell is None for cell in cells):
                continue
            names = [name for cell in cells for name in cell or ()]
            if prediction_columns:
                predicted = parse_label_cell(row.get(prediction_columns[0].name), labels)
                names = review_sheet.resolve_answer(names, predicted or [], labels)
            try:
                indices = labels.find_gold_columns(names, self.source.format_location(line_number))
            except InputError as error:
                if not prediction_columns:
                    raise
                raise InputError(f"{error} {review_sheet.format_instructions(labels)}") from None
            yield text, [labels.names[index] for index in indices], row

    def find_label_columns(self, name: str | None) -> list[Column]:
        """Return the gold label column and its repeats: `name`, or else one of `LABEL_COLUMNS`.

        A review sheet that lacks `name` uses the default too. Raise `InputError` if the column is
        absent or ambiguous, or if the default is a `cats` column of predictions.
        """
        if name and self.is_sheet and not self.find_columns(name):
            name = None
        columns = self._require_columns(name, LABEL_COLUMNS, "label")
        if (
            not name
            and columns[0].name == "cats"
            and self.find_columns(review_sheet.PREDICTION_COLUMN)
        ):
            raise InputError(
                f"Expected gold labels in {self.source.name}, but its cats are a model's own "
                "predictions. Add a label column, or name the right one with --label-column."
            )
        return columns

    def _require_columns(
        self, name: str | None, default_names: ColumnNames, role: str
    ) -> list[Column]:
        """Return one column and its repeats, or raise `InputError` if it is absent or ambiguous.

        name (str | None): The column's name. Without it, `default_names` are tried.
        role (str): "text", "pair" or "label", for the message.
        """
        if name and name in self._columns:
            return self.get_repeated_columns(name)
        column_names = get_candidate_column_names([name] if name else [], default_names)
        matches = find_matching_columns(self.columns, column_names)
        if len({column.title.strip() for column in matches}) != 1:
            expected = f"named {name!r}" if name else f"such as {default_names[0][0]!r}"
            raise InputError(
                f"Expected one {role} column in {self.source.name}, {expected}, but its columns "
                f"are {format_values(self._columns, 100)}. Name it with --{role}-column."
            )
        return matches

    def _measure_record(self, record: Record) -> int:
        """Return a record's character count, and add it to the table's total character count.

        Raise `InputError` if the count exceeds `MAX_ROW_CHARACTERS`.
        """
        line_number, row = record
        try:
            length = sum(map(len, row.values()))
        except TypeError:
            length = sum(len(value) if isinstance(value, str) else 1 for value in row.values())
        check_row_size(self.source, line_number, length)
        self._character_count += length
        return length

    def _store_batch(self, batch: list[Record]) -> None:
        """Append `batch` to the cache file, and update the column statistics and row counts."""
        self._update_columns(batch)
        self._count_header_rows(batch)
        self._batch_offsets.append(self._cache_file.tell())
        pickle.dump(batch, self._cache_file)
        self.row_count += len(batch)

    def _update_columns(self, batch: list[Record]) -> None:
        """Add the batch's new columns, and update the statistics of each column in it."""
        line_numbers, rows = zip(*batch, strict=True)
        names = dict.fromkeys(chain.from_iterable(rows))
        # Add all columns first, so that an excessive column count fails early.
        columns = [self._columns.get(name) or self._add_column(Column(name)) for name in names]
        for column in columns:
            column.update_statistics([row.get(column.name) for row in rows], line_numbers)

    def _count_header_rows(self, batch: list[Record]) -> None:
        """Add the number of survey header rows in `batch` to `header_row_count`.

        These are the extra Qualtrics or SurveyMonkey headers, detected in the first batch.
        """
        if not self.row_count:
            self._header_rows = find_extra_header_rows([row for _, row in batch[:2]])
        if self._header_rows:
            # Concatenated exports repeat the header rows.
            self.header_row_count += sum(row in self._header_rows for _, row in batch)

    def _add_column(self, column: Column) -> Column:
        """Register and return `column`. Raise `InputError` if there are over `MAX_COLUMNS`."""
        self._columns[column.name] = column
        advice = "Keep only those that you need."
        limits.check_limit(
            self.source.name, len(self._columns), limits.MAX_COLUMNS, "columns", advice
        )
        return column

    def _check_text_length(self, line_number: int, length: int) -> None:
        """Raise `InputError`, naming the line, if `length` exceeds `MAX_TEXT_CHARACTERS`."""
        limits.check_limit(
            self.source.format_location(line_number),
            length,
            limits.MAX_TEXT_CHARACTERS,
            unit="characters in a text",
            advice="Shorten or split it.",
        )

    def _check_memory_limits(self) -> None:
        """Raise `InputError` if the table has too many rows or characters to load into memory."""
        name = self.source.name
        advice = "Fit and evaluate on a sample; `predict` takes any number."
        limits.check_limit(name, self.row_count, limits.MAX_IN_MEMORY_ROWS, "rows", advice)
        limits.check_limit(
            name, self._character_count, limits.MAX_IN_MEMORY_CHARACTERS, "characters", advice
        )


def _join_columns(columns: list[list[str]]) -> list[str]:
    """Join each row's non-blank cells with line breaks."""
    if len(columns) == 1 and not any(map(str.isspace, columns[0])):
        return columns[0]
    return ["\n".join(filter(str.strip, cells)) for cells in zip(*columns, strict=True)]


def parse_label_cell(value: Any, labels: LabelSet) -> list[Any] | None:
    """Return the gold labels in a scalar, a list or a `cats` dict, or None if it is unlabelled."""
    if isinstance(value, dict):
        value = [name for name, score in value.items() if _is_positive_score(score)]
    if isinstance(value, list | tuple):
        return list(value) if value or not labels.exclusive else None
    if is_blank(value):
        return None
    text = cell_to_text(value)
    # A data frame converts an integer column to floats if a value is missing.
    if isinstance(value, float) and text not in labels.names:
        text = text.removesuffix(".0")
    names = split_labels(text, labels)
    return names if names or not labels.exclusive else None


def _is_positive_score(score: Any) -> bool:
    """Return whether `score` is a number of at least 0.5, which marks a label as present."""
    return isinstance(score, int | float) and score >= THRESHOLD

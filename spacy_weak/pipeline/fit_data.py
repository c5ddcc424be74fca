"""The input files of a fit: the corpus, which may be prepared, and the labelled examples."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import InputError, format_values
from ..io.byte_source import ByteSource, get_file_format, is_standard_stream
from ..io.columns import Column, Row
from ..io.output_validation import check_replaceable
from ..io.readers import InputOptions
from ..io.review_sheet import PREDICTION_COLUMN, TEACH
from ..io.table import Table, parse_label_cell
from ..io.writers import check_output_file, write_rows
from ..training.datasets import FitCorpus, Origin
from ..utils.formatting import escape_control_characters
from .column_selection import ORIGIN_KEY, get_column_names, read_table_with_columns
from .component import WeakTextCategorizer
from .readers import list_example_paths, read_labelled_examples

_PREPARED_KEYS = {"text", "meta", ORIGIN_KEY}
_INVALID_ORIGIN_ERRORS = (ValueError, LookupError, TypeError, RecursionError)
MAX_FIRST_LINE_BYTES = 2**27


class FitData:
    """Reads a corpus, and reads labelled files by the same columns.

    corpus (InputOptions): The options with which the corpus file is read.
    origin (Origin): For a prepared corpus, the original file. Otherwise the corpus file itself.
    """

    def __init__(self, corpus: InputOptions) -> None:
        stored_origin = _read_stored_origin(Path(corpus.path))
        self.is_prepared = stored_origin is not None
        self.origin = stored_origin or _get_file_origin(corpus)
        # `encoding` applies to the user's files. A prepared file is always UTF-8.
        self.corpus = replace(corpus, encoding=None) if self.is_prepared else corpus
        self._encoding = corpus.encoding

    def set_default_columns(self, text_columns: list[str], meta_columns: list[str]) -> None:
        """Read the corpus by these columns, unless it is prepared or others were specified."""
        if self.is_prepared:
            return
        self.corpus = replace(
            self.corpus,
            text_column=self.corpus.text_column or text_columns or None,
            meta_column=self.corpus.meta_column or meta_columns or None,
        )
        self.origin = _get_file_origin(self.corpus)

    def read_corpus(self, required: bool = True) -> FitCorpus:
        """Read the non-empty texts. If `required`, raise `InputError` when there are none."""
        texts, meta = self.corpus.read_corpus_with_meta(required)
        return FitCorpus(texts, meta, self.origin)

    def describe_sources(self, labels: str | None, default_source: str = "the config") -> str:
        """Return a sentence that names the corpus file and the source of the labels.

        labels (str | None): The value of --labels.
        default_source (str): The source of the labels if that is None.
        """
        corpus_source = format_source(self.corpus.path)
        if self.is_prepared:
            corpus_source += f", prepared from '{self.origin.name}'"
        if labels is None:
            labels_source = default_source
        # Unlike Path.is_file, this does not raise on names that exceed the file name limit.
        elif os.path.isfile(labels):  # noqa: PTH113
            labels_source = f"'{labels}'"
        else:
            labels_source = "--labels"
        return escape_control_characters(
            f"The texts are from {corpus_source}, and the labels from {labels_source}."
        )

    def read_table(self, path: str | Path) -> Table:
        """Read `path` with the same text and pair columns as the original corpus file."""
        options = InputOptions(path, self.corpus.text_column, encoding=self._encoding)
        return read_table_with_columns(options, self.origin.text_columns, self.origin.pair_column)

    def read_examples(
        self,
        examples: Any,
        textcat: WeakTextCategorizer,
        label_column: str | None,
        allow_empty: bool = False,
    ) -> list[tuple[str, Any]]:
        """Read (text, label) pairs from `examples`: paths, a registered reader or None.

        Files are read with the corpus's text columns, and labels are validated against `textcat`.
        With `allow_empty`, a file without rows is skipped.
        """
        return read_labelled_examples(
            examples,
            self.read_table,
            labels=textcat.label_set,
            lang=textcat.lang,
            label_column=label_column,
            component_name=textcat.name,
            allow_empty=allow_empty,
        )

    def read_label_set_examples(
        self, examples: Any, textcats: list[WeakTextCategorizer], allow_empty: bool
    ) -> dict[str, list[tuple[str, Any]]]:
        """Read each component's (text, label) pairs from the column that has its name.

        examples (Any): A path, a list of paths or None. A file need not have every column. A review
            sheet belongs to the component whose labels it predicts.
        """
        pairs: dict[str, list[tuple[str, Any]]] = {textcat.name: [] for textcat in textcats}
        for table in map(self.read_table, list_example_paths(examples)):
            matches = [textcat for textcat in textcats if table.find_columns(textcat.name)]
            if table.is_sheet:
                matches = _match_sheet(table, textcats)
            new_pairs = {
                textcat.name: table.read_labelled(
                    textcat.label_set, None if table.is_sheet else textcat.name, TEACH
                )
                for textcat in matches
            }
            if not any(new_pairs.values()) and (table.row_count or not allow_empty):
                raise InputError(
                    "Expected labels in a column that is named after a label set, "
                    f"{format_values(pairs)}, but {table.source.name} has none. Rename its label "
                    "column, or fill it in."
                )
            for name in new_pairs:
                pairs[name] += new_pairs[name]
        return pairs


def _match_sheet(sheet: Table, textcats: list[WeakTextCategorizer]) -> list[WeakTextCategorizer]:
    """Return the one component that has all labels that a review sheet predicts, or else `[]`."""
    cells = sheet.get_distinct_values(PREDICTION_COLUMN)
    matches = [
        textcat
        for textcat in textcats
        if all(
            textcat.label_set.has_label(name)
            for cell in cells
            for name in parse_label_cell(cell, textcat.label_set) or ()
        )
    ]
    return matches if len(matches) == 1 else []


def format_source(path: str | Path) -> str:
    """Return the name by which messages refer to an input path."""
    return "standard input" if is_standard_stream(path) else f"'{path}'"


def prepare_corpus(options: InputOptions, output_path: Path) -> int:
    """Write a corpus's texts, metadata and origin as JSONL, and return the number of texts."""
    check_output_file(output_path, [options.path], formats=[".jsonl"])
    origin = _read_stored_origin(Path(options.path)) or _get_file_origin(options)
    texts, meta = options.read_corpus_with_meta()
    check_replaceable(output_path, "an earlier output of `prepare`", _is_prepared_file)

    def build_row(index: int) -> Row:
        """Return the JSONL record of the text at `index`. The first also stores the origin."""
        row: Row = {"text": texts[index]}
        if meta:
            row["meta"] = meta[index]
        if index == 0:
            row[ORIGIN_KEY] = origin.to_dict()
        return row

    write_rows(output_path, [Column("text")], map(build_row, range(len(texts))))
    return len(texts)


def _is_prepared_file(path: Path) -> bool:
    """Return whether `path` is an output of `weak prepare` to which no column was added."""
    names = {column.name for column in InputOptions(path).read_table(streamed=True).columns}
    return ORIGIN_KEY in names and names <= _PREPARED_KEYS


def _get_file_origin(options: InputOptions) -> Origin:
    """Return the file name and the text and pair columns that `options` specifies."""
    text_columns, pair_column = get_column_names(options.text_column)
    return Origin(text_columns, pair_column, Path(options.path).name)


def _read_stored_origin(path: Path) -> Origin | None:
    """Return the original file's name and columns, which `weak prepare` stores in the first row.

    Return None if `weak prepare` did not write `path`.
    """
    if get_file_format(path) == ".jsonl" and path.is_file():
        with suppress(*_INVALID_ORIGIN_ERRORS), ByteSource(path).open() as file:
            return Origin.from_dict(json.loads(file.readline(MAX_FIRST_LINE_BYTES))[ORIGIN_KEY])
    return None

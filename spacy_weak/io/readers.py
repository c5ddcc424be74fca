"""Format detection and reading of the input tables for fitting, evaluation and prediction."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from ..errors import InputError, format_values
from .byte_source import ByteSource, get_file_format
from .columns import ColumnNames, ParsedTable, Row, get_candidate_column_names
from .formats.csv_format import detect_layout, read_delimited
from .formats.docbin_format import read_docbin
from .formats.json_format import read_json
from .formats.mail_format import MAIL_FORMATS, is_mbox_start, read_mail
from .formats.text_format import read_directory, read_lines
from .metadata_columns import make_metadata_reader
from .table import Table
from .text_decoding import iter_lines

INPUT_FORMATS = (
    *(".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson", ".json", ".txt", ".spacy"),
    *MAIL_FORMATS,
)
_FORMATS_BY_MAGIC = {b"PK\3\4": ".xlsx", b"PAR1": ".parquet", b"x\x9c": ".spacy"}
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([{"\]]|$))')

ColumnSelection = str | Sequence[str] | None


@dataclass(frozen=True)
class PairColumns:
    """The columns of a pair's first text, and the column of its second text."""

    first: ColumnSelection
    second: str


TextColumns = ColumnSelection | PairColumns


def combine_text_columns(text_column: ColumnSelection, pair_column: str | None) -> TextColumns:
    """Return `PairColumns` if `pair_column` is set, and otherwise `text_column` unchanged."""
    return PairColumns(text_column, pair_column) if pair_column else text_column


@dataclass(frozen=True)
class InputOptions:
    """An input file, directory or pipe, with the options for reading it.

    text_column (TextColumns): The text column, several columns to join, or those of a pair.
    sheet (str | None): A worksheet's name, or the key of the records in a JSON object.
    file_format (str | None): A format that overrides the file's extension.
    meta_column (str | Sequence[str] | None): The metadata columns.
    encoding (str | None): The text encoding, unless the input is UTF-8 or has a byte-order mark.
    """

    path: str | Path
    text_column: TextColumns = None
    sheet: str | None = None
    file_format: str | None = None
    meta_column: ColumnSelection = None
    encoding: str | None = None

    @property
    def meta_names(self) -> list[str]:
        """The distinct, non-blank names in `meta_column`."""
        return _list_column_names(self.meta_column)

    def read_table(self, streamed: bool = False, source: ByteSource | None = None) -> Table:
        """Parse and validate the whole input.

        streamed (bool): Whether the caller reads in batches, so that no in-memory limit applies.
        source (ByteSource | None): The opened input. A pipe can be read twice only through it.
        """
        if isinstance(self.text_column, PairColumns):
            text_names = _list_column_names(self.text_column.first)
            pair_name = self.text_column.second
        else:
            text_names = _list_column_names(self.text_column)
            pair_name = None
        source = source or ByteSource(self.path, self.encoding)
        column_names = get_candidate_column_names(
            [*text_names, pair_name] if pair_name else text_names
        )
        file_format = self.detect_format(source, column_names)
        return Table(
            source,
            file_format,
            self._parse(source, file_format, column_names),
            text_names=text_names,
            streamed=streamed,
            pair_name=pair_name,
        )

    def read_corpus(self, required: bool = True) -> list[str]:
        """Return the non-empty texts, ignoring any labels.

        required (bool): Whether to raise `InputError` if there are no texts.
        """
        return read_nonempty_texts(self.read_table(), required)

    def read_corpus_with_meta(self, required: bool = True) -> tuple[list[str], list[Row] | None]:
        """Return the non-empty texts, and each text's metadata or None without `meta_column`."""
        table = self.read_table()
        texts = read_nonempty_texts(table, required)
        if not self.meta_names or not texts:
            return texts, None
        read_metadata = make_metadata_reader(table, self.meta_names, required=True)
        return texts, list(map(read_metadata, compress(table.rows, table.read_texts())))

    def make_meta_reader(self, table: Table, fields: Sequence[str]) -> Callable[[Row], Row]:
        """Return a function that extracts the metadata from a row of `table`.

        It reads the columns in `meta_column`, which must exist. If `meta_column` is unset, it reads
        those of `fields` that the table has.
        """
        names = self.meta_names
        return make_metadata_reader(table, names or fields, required=bool(names))

    def detect_format(self, source: ByteSource, column_names: ColumnNames) -> str:
        """Return the extension of the input's format, or "folder" for a directory."""
        if not source.is_piped and source.path.is_dir():
            return "folder"
        override = self.file_format and f".{self.file_format.lower().lstrip('.')}"
        file_format = override or get_file_format(source.path)
        if not override and source.is_piped and file_format not in INPUT_FORMATS:
            return _detect_piped_format(source, column_names)
        if file_format not in INPUT_FORMATS:
            actual = f"--format {self.file_format}" if override else source.name
            raise InputError(
                f"Expected a file ending in one of {format_values(INPUT_FORMATS)}, but got "
                f"{actual}. Save it in one of these formats, or specify its format with --format."
            )
        if not override and file_format == ".txt":
            # Excel saves "Unicode Text" and "Text (Tab delimited)" under this extension.
            layout = detect_layout(source, column_names)
            if layout and layout.is_unambiguous_table and layout.is_rectangular:
                return ".tsv"
        return file_format

    def _parse(
        self, source: ByteSource, file_format: str, column_names: ColumnNames
    ) -> ParsedTable:
        """Call the reader for `file_format`, and return its columns and its iterator of records."""
        match file_format:
            case ".csv" | ".tsv":
                return read_delimited(source, column_names)
            case ".xlsx":
                from .formats.xlsx_reader import read_workbook

                return read_workbook(source, column_names, self.sheet)
            case ".parquet":
                from .formats.parquet_format import read_parquet

                return read_parquet(source)
            case ".spacy":
                return read_docbin(source)
            case ".txt":
                return read_lines(source)
            case ".mbox" | ".eml":
                return read_mail(source, file_format)
            case "folder":
                return read_directory(source)
        return read_json(source, column_names, self.sheet)


def read_table(
    path: str | Path, text_column: TextColumns = None, encoding: str | None = None
) -> Table:
    """Read `path` as a table. `InputOptions` has further options."""
    return InputOptions(path, text_column, encoding=encoding).read_table()


def read_corpus(
    path: str | Path,
    text_column: TextColumns = None,
    required: bool = True,
    encoding: str | None = None,
) -> list[str]:
    """Return the non-empty texts in `path`. If `required`, there must be at least one."""
    return InputOptions(path, text_column, encoding=encoding).read_corpus(required)


def read_nonempty_texts(table: Table, required: bool) -> list[str]:
    """Return the table's non-empty texts. If `required`, raise `InputError` if there are none."""
    texts = list(filter(None, table.read_texts()))
    if required and not texts:
        raise InputError(
            f"Expected texts in {table.source.name}, but it holds none. "
            "Check the file and its text column."
        )
    return texts


def _list_column_names(selection: ColumnSelection) -> list[str]:
    """Convert None, one name or several names to a list of distinct, non-blank names."""
    names = [selection] if isinstance(selection, str) else selection or []
    return list(dict.fromkeys(name for name in names if name.strip()))


def _detect_piped_format(source: ByteSource, column_names: ColumnNames) -> str:
    """Return the extension of the format that a pipe's content has, such as ".csv".

    Raise `InputError` if the content could be either a table or one text per line.
    """
    prefix = source.read_prefix(4)
    for magic, file_format in _FORMATS_BY_MAGIC.items():
        if prefix.startswith(magic):
            return file_format
    if is_mbox_start(source.read_prefix(2**16)):
        return ".mbox"
    if _JSON_START.match(next((line for line in iter_lines(source) if line.strip()), "")):
        return ".jsonl"
    layout = detect_layout(source, column_names)
    if layout is None:
        return ".txt"
    if layout.is_unambiguous_table:
        return ".csv"
    header = layout.header
    has_text_heading = header.rank is not None and (
        header.line_number == 1 or len(header.cells) > 1
    )
    if has_text_heading or (layout.is_rectangular and layout.rows and header.line_number == 1):
        raise InputError(
            f"Expected {source.name} to be a table or one text per line, but it could be either: "
            f"line {header.line_number} has {format_values(header.cells)}. Name the column with "
            "--text-column, or pass --format csv or --format txt."
        )
    return ".txt"

"""Writing of tables, review sheets and Docs in the format of the output's extension."""

import gzip
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, cast

from spacy.tokens import Doc

from ..errors import InputError, format_values
from ..labels import LabelSet
from . import review_sheet
from .atomic_write import write_atomically
from .byte_source import get_file_format, is_standard_stream
from .columns import Column, Row
from .formats.csv_format import write_delimited
from .formats.docbin_format import write_docbin
from .formats.json_format import write_json_array, write_json_lines
from .output_validation import InputPaths, check_output_path
from .table import Table

JSON_FORMATS = (".jsonl", ".ndjson", ".json")
_TEXT_FORMATS = (".csv", ".tsv", *JSON_FORMATS)
SHEET_FORMATS = (".xlsx", *_TEXT_FORMATS)
OUTPUT_FORMATS = (*_TEXT_FORMATS, ".xlsx", ".parquet", ".spacy")


def get_output_format(path: Path) -> str:
    """Return the extension that selects the output format, or ".jsonl" for standard output.

    A trailing `.gz` is ignored only after the extension of a text format.
    """
    if is_standard_stream(path):
        return ".jsonl"
    file_format = get_file_format(path)
    return file_format if file_format in _TEXT_FORMATS else path.suffix.lower()


def check_output_file(
    path: Path, inputs: InputPaths, formats: Sequence[str] = OUTPUT_FORMATS
) -> None:
    """Raise `InputError` if `path` has none of `formats`, or is not a valid output path."""
    if get_output_format(path) not in formats or path.is_dir():
        raise InputError(
            f"Expected an output file ending in one of {format_values(formats)}, but got '{path}'. "
            "Choose another name."
        )
    if is_standard_stream(path):
        return
    check_output_path(path, inputs)
    if get_output_format(path) == ".parquet":
        # The import raises InputError if pyarrow is not installed.
        import_module(".formats.parquet_format", __package__)


def check_format_limits(path: Path, table: Table, columns: Sequence[Column]) -> None:
    """Raise `InputError` if `path` is an XLSX file and the table exceeds that format's limits."""
    if get_output_format(path) == ".xlsx":
        from .formats.xlsx_writer import check_workbook_limits

        check_workbook_limits(table.source, columns, table.row_count)


def write_rows(
    path: Path, columns: Sequence[Column], rows: Iterable[Row], *, formula_guard: bool = True
) -> int:
    """Stream `rows` to `path`, in any output format except `.spacy`.

    formula_guard (bool): Whether to escape the formula-like cells of a CSV or TSV file.
    RETURNS (int): The number of cells that the formula guard changed.
    """
    match file_format := get_output_format(path):
        case ".xlsx":
            from .formats.xlsx_writer import write_workbook

            with _open_binary_output(path) as file:
                write_workbook(file, columns, rows)
        case ".parquet":
            from .formats.parquet_format import write_parquet

            with _open_binary_output(path) as file:
                write_parquet(file, columns, rows)
        case ".csv" | ".tsv":
            separator = "," if file_format == ".csv" else "\t"
            with open_text_output(path) as stream:
                return write_delimited(
                    stream, columns, rows, separator, formula_guard=formula_guard
                )
        case ".json":
            with open_text_output(path) as stream:
                write_json_array(stream, rows)
        case _:
            with open_text_output(path) as stream:
                write_json_lines(stream, rows)
    return 0


def write_sheet(
    path: Path, rows: Sequence[Row], labels: LabelSet, widths: dict[str, int] | None = None
) -> None:
    """Write a review sheet. In a workbook, the answer column has a drop-down list of labels.

    widths (dict[str, int] | None): Each column's name and width, if they are not the default ones.
    """
    if widths is None:
        has_weights = any(review_sheet.WEIGHT_COLUMN in row for row in rows)
        widths = review_sheet.COLUMN_WIDTHS if has_weights else review_sheet.BASE_COLUMN_WIDTHS
    if get_output_format(path) != ".xlsx":
        write_rows(path, list(map(Column, widths)), rows)
        return
    from .formats.xlsx_writer import write_review_workbook

    with _open_binary_output(path) as file:
        write_review_workbook(
            file,
            widths,
            rows,
            answer_column=review_sheet.ANSWER_COLUMN,
            choices=review_sheet.list_valid_answers(labels),
            prompt=review_sheet.format_instructions(labels),
        )


def write_docs(path: Path, batches: Iterable[Iterable[Doc]]) -> None:
    """Stream batches of Docs to one `.spacy` file."""
    with _open_binary_output(path) as file:
        write_docbin(file, batches)


@contextmanager
def open_text_output(path: Path) -> Iterator[IO[str]]:
    """Open an output as UTF-8 text, regardless of the locale. A file is replaced atomically."""
    with _open_binary_output(path) as file:
        stream = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        try:
            yield stream
        finally:
            stream.detach().flush()


@contextmanager
def _open_binary_output(path: Path) -> Iterator[IO[bytes]]:
    """Open standard output, or a file that is replaced atomically and gzipped if named `.gz`."""
    if is_standard_stream(path):
        yield sys.stdout.buffer
        return
    with write_atomically(path) as temporary_path:
        is_compressed = path.suffix.lower() == ".gz"
        with (
            gzip.open(temporary_path, "wb", compresslevel=6)
            if is_compressed
            else temporary_path.open("wb")
        ) as file:
            yield cast(IO[bytes], file)

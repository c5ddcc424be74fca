"""Reading of plain text: one text per line of a file, or one per file of a directory."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError, format_values
from ...utils import limits
from ..byte_source import ByteSource, get_file_format
from ..columns import Column, ParsedTable, Record, Row
from ..text_decoding import check_row_size, iter_lines, read_text
from .mail_format import MAIL_FORMATS, read_mail_rows

_SUPPORTED_FORMATS = (".txt", ".md", *MAIL_FORMATS)


def read_lines(source: ByteSource) -> ParsedTable:
    """Read each non-blank line as a row with a `text` column."""

    def iter_records() -> Iterator[Record]:
        for line_number, line in enumerate(iter_lines(source), 1):
            check_row_size(source, line_number, len(line))
            if text := line.strip():
                yield line_number, {"text": text}

    return [Column("text")], iter_records()


def read_directory(source: ByteSource) -> ParsedTable:
    """Read the text and mail files in a directory, recursively and in path order.

    Subdirectory names are often labels, so they are stored in the column `folder`.
    """
    source.location_unit = "file"
    paths = (path.relative_to(source.path) for path in source.path.rglob("*") if path.is_file())
    visible = sorted(path for path in paths if not any(name.startswith(".") for name in path.parts))
    files = [path for path in visible if _get_format(path) in _SUPPORTED_FORMATS]
    skipped = [str(path) for path in visible if _get_format(path) not in _SUPPORTED_FORMATS]
    if not files:
        raise InputError(
            f"Expected .txt, .md, .eml or .mbox files in the directory {source.name}, but it has "
            f"{format_values(skipped, 3) or 'nothing'}. Name a file, or another directory."
        )
    if skipped:
        warnings.warn(
            f"Only .txt, .md, .eml and .mbox files in {source.name} are read, not "
            f"{format_values(skipped, 3)}.",
            stacklevel=2,
        )
    has_subdirectories = any(len(path.parts) > 1 for path in files)

    def read_rows(path: Path) -> Iterator[Row]:
        file_source = ByteSource(source.path / path, source.encoding)
        file_format = _get_format(path)
        location = {"file": path.as_posix()}
        if has_subdirectories:
            location["folder"] = "/".join(path.parts[:-1])
        if file_format in MAIL_FORMATS:
            yield from (location | row for row in read_mail_rows(file_source, file_format))
        else:
            yield location | {"text": read_text(file_source, limits.MAX_TEXT_CHARACTERS).strip()}

    return [], enumerate((row for path in files for row in read_rows(path)), 1)


def _get_format(path: Path) -> str:
    """Return the lower-case extension of `path` without `.gz`, or ".mbox" for a file named mbox."""
    # Apple Mail exports a mailbox as the file `NAME.mbox/mbox`.
    return ".mbox" if path.name == "mbox" else get_file_format(path)

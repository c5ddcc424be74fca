"""Repeatable access to the bytes of a file or a pipe, with transparent gzip decompression."""

import gzip
import io
import os
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from ..errors import InputError, format_error
from ..utils import limits

_GZIP_MAGIC = b"\x1f\x8b"


def is_standard_stream(path: str | Path) -> bool:
    """Return whether `path` is "-", which denotes standard input or standard output."""
    return str(path) == "-"


def get_standard_input() -> io.BufferedReader:
    """Return standard input as bytes. Raise `InputError` if it is a terminal."""
    if sys.stdin.isatty():
        raise InputError("Expected texts on standard input, but got none. Pipe them in.")
    return cast(io.BufferedReader, sys.stdin.buffer)


def get_file_format(path: Path) -> str:
    """Return the lower-case extension of `path`, ignoring a trailing `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


class ByteSource:
    """An input that can be read more than once. A pipe is first copied to a temporary file.

    name (str): The input's name in error messages.
    location_unit (str): What a location in it counts, such as "line" or "row".
    encoding (str | None): The text encoding, unless the input is UTF-8 or has a byte-order mark.
    blocks (Iterable[bytes] | None): The content of standard input, if the caller has read from it.
    is_compressed (bool): Whether the input is gzipped.
    """

    def __init__(
        self, path: str | Path, encoding: str | None = None, blocks: Iterable[bytes] | None = None
    ) -> None:
        self.encoding = _validate_encoding(encoding) if encoding else None
        self.path = Path(path)
        self.name = f"'{path}'"
        self.location_unit = "line"
        self.is_compressed = False
        self._pipe_copy: IO[bytes] | None = None
        if is_standard_stream(path):
            self.name = "standard input"
            self._copy_to_temporary_file(
                _iter_blocks(get_standard_input()) if blocks is None else blocks
            )
        elif not self.path.exists():
            raise InputError(f"Expected a file, but '{path}' does not exist. Check the path.")
        elif not self.path.is_file() and not self.path.is_dir():
            with self.path.open("rb") as pipe:
                self._copy_to_temporary_file(_iter_blocks(pipe))
        if not self.path.is_dir() or self.is_piped:
            self.is_compressed = self.read_prefix(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        if self.is_compressed:
            with self.open() as file:
                self.check_decompressed_size(file.seek(self._max_decompressed_bytes + 1))

    @property
    def is_piped(self) -> bool:
        """Whether the input came from a pipe, and is read from a temporary copy."""
        return self._pipe_copy is not None

    def format_location(self, number: int) -> str:
        """Format a location for a message, as in "'a.csv', line 3"."""
        return f"{self.name}, {self.location_unit} {number}"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content for reading from its start."""
        copy = self._pipe_copy
        with os.fdopen(os.dup(copy.fileno()), "rb") if copy else self.path.open("rb") as file:
            file.seek(0)
            try:
                yield cast(IO[bytes], gzip.open(file)) if self.is_compressed else file  # noqa: SIM115
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise self._make_read_error("a complete gzip file", error) from None

    def read_prefix(self, byte_count: int) -> bytes:
        """Return the first `byte_count` bytes of the decompressed content."""
        with self.open() as file:
            return file.read(byte_count)

    def check_decompressed_size(self, byte_count: int) -> None:
        """Raise `InputError` if `byte_count` exceeds the decompression limit for this input."""
        limits.check_limit(
            self.name,
            byte_count,
            self._max_decompressed_bytes,
            unit="bytes after decompression",
            advice="Split it, or save it as plain CSV or JSONL.",
        )

    @contextmanager
    def wrap_read_errors(self, expected: str) -> Iterator[None]:
        """Convert any exception to `InputError`: parsers raise many types on a corrupt file.

        expected (str): A description of the expected format, such as "a Parquet file".
        """
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise self._make_read_error(expected, error) from None

    @property
    def _max_decompressed_bytes(self) -> int:
        """The larger of a fixed limit and the input's size times `MAX_COMPRESSION_RATIO`."""
        stat = os.fstat(self._pipe_copy.fileno()) if self._pipe_copy else self.path.stat()
        return max(limits.MAX_DECOMPRESSED_BYTES, limits.MAX_COMPRESSION_RATIO * stat.st_size)

    def _make_read_error(self, expected: str, error: Exception) -> InputError:
        """Return an `InputError` stating that this input is not in the `expected` format."""
        return InputError(
            f"Expected {expected}, but could not read {self.name}: {format_error(error)}. "
            "Save or export it again."
        )

    def _copy_to_temporary_file(self, blocks: Iterable[bytes]) -> None:
        """Copy a pipe's `blocks` to a temporary file, so that they can be read more than once."""
        self._pipe_copy = open_temporary_file(self)
        self._pipe_copy.writelines(blocks)
        self._pipe_copy.flush()


def _iter_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Iterate over the rest of `file` in blocks of bounded size."""
    return iter(partial(file.read, io.DEFAULT_BUFFER_SIZE), b"")


def _validate_encoding(name: str) -> str:
    """Return the encoding `name`, or raise `InputError` if it is not a text encoding."""
    try:
        # Unlike codecs.lookup, this also rejects non-text codecs, such as base64.
        return io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError, ValueError:
        raise InputError(
            f"Expected --encoding to name an encoding, such as cp1252, mac-roman or shift-jis, "
            f"but got {name!r}. Correct it."
        ) from None


def open_temporary_file(owner: object) -> IO[bytes]:
    """Open a temporary file that is deleted when `owner` is collected or the process is killed."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file

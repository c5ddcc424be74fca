"""Text decoding. No encoding is guessed, because almost any bytes are valid in a legacy one."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

from ..errors import InputError
from ..utils import limits
from .byte_source import ByteSource

# UTF-32 comes first, because its little-endian byte-order mark starts with that of UTF-16.
_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BLOCK_CHARACTERS = 2**16
# The `surrogateescape` handler maps each undecodable byte to this range.
_UNDECODED_BYTE = re.compile(r"[\udc80-\udcff]")
_FIRST_LINE = re.compile(r"[^\r\n]{4,}")
_CONTROL_CHARACTER = re.compile(r"[\0-\x08]")
_ENCODING_ADVICE = (
    "Save it as UTF-8, or name its encoding: --encoding cp1252 for Western European Windows, "
    "cp1250 for Central European, cp1251 for Cyrillic, cp1254 for Turkish, mac-roman, gbk, "
    "shift-jis, utf-16-le and so on."
)
_MIXED_ENCODING_ADVICE = "Its earlier lines are in that encoding, so correct this one."


def iter_lines(source: ByteSource, newline: str | None = None) -> Iterator[str]:
    """Yield each decoded line with its terminator. A line over the row limit is split.

    newline (str | None): The newline mode, as for `open`.
    """
    return chain.from_iterable(_iter_line_batches(source, newline))


def _iter_line_batches(source: ByteSource, newline: str | None) -> Iterator[list[str]]:
    """Yield lists of decoded lines. Raise `InputError` for binary or undecodable content.

    Lines are validated one block at a time, because validating single lines is slower.
    """
    encoding = _select_encoding(source)
    line_number = 1
    advice = _ENCODING_ADVICE

    def make_error(actual: str) -> InputError:
        name = encoding.removesuffix("-sig").upper()
        return InputError(
            f"{source.name}, line {line_number}: expected text in {name}, but got {actual}. "
            f"{advice}"
        )

    with (
        source.open() as file,
        io.TextIOWrapper(file, encoding, "surrogateescape", newline) as stream,
    ):
        try:
            if _is_binary(stream.read(_BLOCK_CHARACTERS)):
                raise make_error("control characters")
            stream.seek(0)
            while block := stream.read(_BLOCK_CHARACTERS):
                block += stream.readline(limits.MAX_ROW_CHARACTERS + 1)
                invalid_byte = None if block.isascii() else _UNDECODED_BYTE.search(block)
                if invalid_byte:
                    lines = io.StringIO(block[: invalid_byte.end()], newline="").readlines()[:-1]
                else:
                    lines = io.StringIO(block, newline="").readlines()
                if encoding.startswith("utf") and not all(map(str.isascii, lines)):
                    # Another encoding would corrupt the lines that were decoded correctly.
                    advice = _MIXED_ENCODING_ADVICE
                yield lines
                line_number += len(lines)
                if invalid_byte:
                    raise make_error(f"the byte {ord(invalid_byte[0]) & 0xFF:#x}")
                if not block.endswith(("\n", "\r")):
                    line_number -= 1  # The last line continues in the next block.
        except UnicodeError as error:
            raise make_error(f"{getattr(error, 'reason', error)}, here or further on") from None


def decode_line(source: ByteSource, line_number: int, data: bytes) -> str:
    """Decode one line of a stream as `iter_lines` decodes a file, or raise `InputError`."""
    encoding = source.encoding or "utf-8"
    if source.encoding and not data.isascii():
        with suppress(UnicodeError):
            return data.decode()
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source.format_location(line_number)}: expected text in {encoding.upper()}, but got "
            f"the byte {data[error.start]:#x}. {_ENCODING_ADVICE}"
        ) from None


def read_text(source: ByteSource, max_characters: int) -> str:
    """Decode all of `source`. Raise `InputError` as soon as it exceeds `max_characters`."""
    lines = []
    character_count = 0
    for line in iter_lines(source):
        lines.append(line)
        character_count += len(line)
        limits.check_limit(
            source.name, character_count, max_characters, "characters", "Shorten or split it."
        )
    return "".join(lines)


def check_row_size(source: ByteSource, line_number: int, character_count: int) -> None:
    """Raise `InputError` if the row at `line_number` exceeds `MAX_ROW_CHARACTERS`."""
    # This runs for every row, so the location is formatted only on failure.
    if character_count > limits.MAX_ROW_CHARACTERS:
        limits.check_limit(
            source.format_location(line_number),
            character_count,
            limits.MAX_ROW_CHARACTERS,
            unit="characters in a row",
            advice="Shorten the row, or look for a quote or bracket that is never closed.",
        )


def _is_binary(prefix: str) -> bool:
    """Return whether the first line has two or more control characters, and over 25% of them.

    An export may have a few stray ones, but UTF-16 with no byte-order mark has many from the start.
    """
    match = _FIRST_LINE.search(prefix)
    if match is None:
        return False
    return len(_CONTROL_CHARACTER.findall(match[0])) > max(1, len(match[0]) / 4)


def _select_encoding(source: ByteSource) -> str:
    """Return the encoding with which to decode `source`.

    A byte-order mark has priority. Next is `source.encoding`, if it is set and the content is not
    valid non-ASCII UTF-8. The default is UTF-8.

    One --encoding applies to all of a command's files, so it must not affect those in Unicode.
    """
    prefix = source.read_prefix(4)
    for bom, encoding in _ENCODINGS_BY_BOM.items():
        if prefix.startswith(bom):
            return encoding
    return source.encoding if source.encoding and not _is_non_ascii_utf8(source) else "utf-8"


def _is_non_ascii_utf8(source: ByteSource) -> bool:
    """Return whether all of `source` is valid UTF-8 and some of it is not ASCII.

    Pure ASCII is inconclusive, because UTF-16 and ISO-2022 may use no other bytes.
    """
    with source.open() as file, io.TextIOWrapper(file, "utf-8") as stream:
        blocks = iter(partial(stream.read, _BLOCK_CHARACTERS), "")
        try:
            return sum(not block.isascii() for block in blocks) > 0
        except UnicodeError:
            return False

"""Reading JSON Lines or plain lines from standard input, without waiting for its end."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from ..errors import InputError
from ..utils import limits
from .byte_source import ByteSource, get_standard_input
from .columns import ColumnNames, Record
from .formats.json_format import is_json_lines, parse_json_line
from .readers import InputOptions
from .text_decoding import check_row_size, decode_line

_BLOCK_BYTES = 2**18
# UTF-8 takes at most four bytes per character.
_MAX_LINE_BYTES = 4 * limits.MAX_ROW_CHARACTERS + 4
# Gzip, ZIP, Parquet, zlib, and the byte-order marks of UTF-16 and UTF-32.
_BINARY_PREFIXES = (b"\x1f\x8b", b"PK\3\4", b"PAR1", b"x\x9c", b"\xff\xfe", b"\xfe\xff", b"\0")
_JSON_ARRAY_START = re.compile(r'\[\s*([{"\]]|null|$)')
_JSON_LINES_FORMATS = (".jsonl", ".ndjson")

NumberedLine = tuple[int, bytes]


class LineStream:
    """Standard input, whose format is detected from the lines that have already arrived.

    candidate_names (Sequence[ColumnNames]): Each choice of names that the text columns may have.
    assume_json_lines (bool): Whether a JSON input whose first line is not a complete record is
        malformed JSON Lines. Otherwise it is a JSON document of several lines.
    line_format (str | None): ".jsonl" or ".txt", or None if the input must be read whole.
    source (ByteSource): Names the input in error messages.
    """

    def __init__(
        self,
        options: InputOptions,
        candidate_names: Sequence[ColumnNames],
        *,
        assume_json_lines: bool = False,
    ) -> None:
        self._blocks = iter(partial(get_standard_input().read1, _BLOCK_BYTES), b"")
        self.source = ByteSource("-", options.encoding, blocks=[])
        self._prefix = self._read_first_lines()
        self.line_format = self._detect_format(options, candidate_names, assume_json_lines)

    @property
    def has_columns(self) -> bool:
        """Whether the lines are records with named columns, as opposed to plain texts."""
        return self.line_format == ".jsonl"

    def read_to_end(self) -> ByteSource:
        """Wait for the end of the input, and return all of it."""
        return ByteSource("-", self.source.encoding, blocks=chain([self._prefix], self._blocks))

    def iter_batches(self) -> Iterator[list[NumberedLine]]:
        """Yield the non-blank lines that each read completes. Truncate a line over the limit."""
        pending = bytearray()
        line_count = 0
        first_block = self._prefix.removeprefix(codecs.BOM_UTF8)
        for block in chain([first_block], self._blocks, [b"\n"]):
            complete, line_feed, remainder = block.rpartition(b"\n")
            if line_feed:
                lines = (bytes(pending) + complete + line_feed).splitlines()
                pending.clear()
                numbered_lines = enumerate(lines, line_count + 1)
                if batch := [(number, line) for number, line in numbered_lines if line.strip()]:
                    yield batch
                line_count += len(lines)
            pending += remainder[: _MAX_LINE_BYTES - len(pending)]

    def parse_line(self, line: NumberedLine) -> list[Record]:
        """Return the records of one line. Raise `InputError` if it is malformed or too long."""
        line_number, data = line
        check_row_size(self.source, line_number, len(data) // 4)
        text = decode_line(self.source, line_number, data).strip()
        if self.has_columns:
            return parse_json_line(self.source, line_number, text)
        return [(line_number, {"text": text})] if text else []

    def _read_first_lines(self) -> bytes:
        """Read until a non-blank line is complete, the line limit is reached or the input ends."""
        prefix = bytearray()
        for block in self._blocks:
            prefix += block
            if len(prefix) > _MAX_LINE_BYTES or (b"\n" in block and b"\n" in prefix.lstrip()):
                break
        return bytes(prefix)

    def _detect_format(
        self, options: InputOptions, candidate_names: Sequence[ColumnNames], assume_json_lines: bool
    ) -> str | None:
        """Return ".jsonl" or ".txt" if each line is a row, and otherwise None."""
        prefix = self._prefix.removeprefix(codecs.BOM_UTF8)
        complete_lines = prefix[: prefix.rfind(b"\n") + 1] or prefix
        first_line = complete_lines.lstrip().partition(b"\n")[0]
        is_wide = "\n".encode(self.source.encoding or "utf-8").endswith(b"\0")
        is_binary = prefix.startswith(_BINARY_PREFIXES) or b"\0" in first_line
        if is_wide or is_binary or options.sheet or len(first_line) >= _MAX_LINE_BYTES:
            return None
        # An undecodable line is reported when it is parsed.
        sample = ByteSource("-", blocks=[complete_lines.decode(errors="replace").encode()])
        if assume_json_lines and not options.file_format and b'\n{"' in complete_lines:
            # The first line may be the malformed one.
            options = replace(options, file_format="jsonl")
        file_format = _detect_sample_format(options, sample, candidate_names)
        if file_format not in _JSON_LINES_FORMATS:
            return ".txt" if file_format == ".txt" else None
        first_text = first_line.decode(errors="replace").rstrip()
        if _JSON_ARRAY_START.match(first_text):
            return None
        with suppress(ValueError, RecursionError):
            json.loads(first_text, strict=False)
            first_record = ByteSource("-", blocks=[first_text.encode()])
            is_record = any(is_json_lines(first_record, names) for names in candidate_names)
            return ".jsonl" if is_record else None
        return ".jsonl" if assume_json_lines and first_text != "{" else None


def _detect_sample_format(
    options: InputOptions, sample: ByteSource, candidate_names: Sequence[ColumnNames]
) -> str:
    """Return the format of `sample`, which is ".txt" only if none of the names find a table."""
    errors = []
    for names in candidate_names:
        try:
            if (file_format := options.detect_format(sample, names)) != ".txt":
                return file_format
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return ".txt"

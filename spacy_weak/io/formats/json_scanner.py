"""Incremental JSON parsing with line numbers and size limits.

Unlike a strict streaming parser, it accepts what exports contain: NaN, raw line breaks in strings,
and missing or trailing commas between records.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from ...errors import InputError
from ...utils import limits
from ..byte_source import ByteSource
from ..columns import Row
from ..text_decoding import check_row_size, iter_lines

_TOKEN_START = re.compile(r"[^\s,]")
_MIN_READ_CHARACTERS = 2**16
_MAX_NUMBER_CHARACTERS = 64
_decode_json = json.JSONDecoder(strict=False).raw_decode


class JsonScanner:
    """Pass one value at a time to the `json` module, so that a file is never fully in memory.

    lines (Iterator[str] | None): The text to scan in place of that of `source`.
    line_number (int): The line of the current position.
    """

    def __init__(
        self, source: ByteSource, lines: Iterator[str] | None = None, line_number: int = 1
    ) -> None:
        self.source = source
        self.line_number = line_number
        self._lines = lines or iter_lines(source)
        self._buffer = ""
        self._position = 0

    def peek(self) -> str:
        """Skip whitespace and commas, and return the next character or "" at the end."""
        while True:
            match = _TOKEN_START.search(self._buffer, self._position)
            self._advance_to(match.start() if match else len(self._buffer))
            if match or not self._fill_buffer():
                return self._buffer[self._position : self._position + 1]

    def accept(self, character: str) -> bool:
        """Consume `character` if it is next, and return whether it was."""
        if self.peek() != character:
            return False
        self._position += 1
        return True

    def walk_object(self, parent_path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
        """Iterate over a JSON object recursively, yielding the key path of each non-object value.

        The caller must consume each value before it resumes the iteration.
        """
        self._check_nesting_depth(len(parent_path) + 1)
        self.accept("{")
        while not self.accept("}"):
            if not self.peek():
                self.raise_syntax_error("the end of the file, with an object still open")
            excerpt = self._format_excerpt()
            key = self.read_value()
            if not isinstance(key, str) or not self.accept(":"):
                self.raise_syntax_error(f"{excerpt} (expecting a quoted key and a colon)")
            if self.peek() == "{":
                yield from self.walk_object((*parent_path, key))
            else:
                yield (*parent_path, key)

    def walk_array(self) -> Iterator[None]:
        """Iterate over a JSON array, yielding before each element for the caller to consume it."""
        self.accept("[")
        while not self.accept("]"):
            if not self.peek():
                self.raise_syntax_error("the end of the file, with the array still open")
            yield

    def read_value(self) -> Any:
        """Consume and return the value at the current position."""
        # A number at the end of the buffer may continue in the next read.
        if len(self._buffer) - self._position < _MAX_NUMBER_CHARACTERS:
            self._fill_buffer()
        value, end = self._decode_value()
        self._advance_to(end)
        return value

    def read_row(self) -> Row:
        """Consume an object as a row, or a string or null as a row with only a text."""
        value, end = self._decode_value()
        check_row_size(self.source, self.line_number, end - self._position)
        if not isinstance(value, dict | str | None):
            self.raise_syntax_error(self._format_excerpt())
        # The bracket count is a cheap upper bound on the depth.
        bracket_count = sum(self._buffer.count(bracket, self._position, end) for bracket in "[{")
        if bracket_count > limits.MAX_NESTING_DEPTH:
            self._check_nesting_depth(_measure_nesting_depth(value))
        self._advance_to(end)
        return value if isinstance(value, dict) else {"text": value}

    def raise_syntax_error(self, actual: str) -> NoReturn:
        """Raise `InputError` for the current line. `actual` describes the invalid content."""
        raise InputError(
            f"{self.source.format_location(self.line_number)}: expected a JSON object such as "
            f'{{"text": "..."}}, one per line or in one array, but got {actual}. Correct or '
            "remove it."
        ) from None

    def _decode_value(self) -> tuple[Any, int]:
        """Return the value at the current position and its end offset, without consuming it."""
        while True:
            try:
                return _decode_json(self._buffer, self._position)
            except RecursionError:
                self._check_nesting_depth(limits.MAX_NESTING_DEPTH + 1)
            except ValueError as error:
                reason = getattr(error, "msg", "a number is too long").removesuffix(" at")
                # An error that is followed by further lines is not caused by the buffer's end.
                has_later_lines = "\n" in self._buffer[getattr(error, "pos", 0) :].strip()
                if not has_later_lines or reason.startswith("Unterminated"):
                    unread_length = len(self._buffer) - self._position
                    check_row_size(self.source, self.line_number, unread_length)
                    if self._fill_buffer():
                        continue
                excerpt = self._format_excerpt()
                self.raise_syntax_error(f"{excerpt} ({reason[0].lower()}{reason[1:]})")

    def _fill_buffer(self) -> bool:
        """Discard the consumed text and read more. Return False at the end of the file."""
        chunks = [self._buffer[self._position :]]
        # Doubling the buffer keeps the time to parse one long value linear.
        remaining = max(_MIN_READ_CHARACTERS, len(chunks[0]))
        while remaining > 0 and (line := next(self._lines, "")):
            chunks.append(line)
            remaining -= len(line)
        self._buffer = "".join(chunks)
        self._position = 0
        return len(chunks) > 1

    def _advance_to(self, position: int) -> None:
        """Move to the buffer offset `position`, and add the skipped newlines to `line_number`."""
        self.line_number += self._buffer.count("\n", self._position, position)
        self._position = position

    def _format_excerpt(self) -> str:
        """Quote the text at the current position for an error message."""
        excerpt = self._buffer[self._position : self._position + 60]
        first_line = excerpt.partition("\n")[0]
        return repr(first_line if first_line.strip() != "{" else " ".join(excerpt.split()))

    def _check_nesting_depth(self, depth: int) -> None:
        """Raise `InputError`, naming the current line, if `depth` exceeds `MAX_NESTING_DEPTH`."""
        limits.check_limit(
            self.source.format_location(self.line_number),
            depth,
            limits.MAX_NESTING_DEPTH,
            unit="levels of nesting",
            advice="Flatten it.",
        )


def _measure_nesting_depth(value: Any) -> int:
    """Return the maximum nesting depth of lists and dicts in `value`, or 0 for a scalar."""
    depth = 0
    items = [value]
    while containers := [item for item in items if isinstance(item, list | dict)]:
        items = [
            item
            for container in containers
            for item in (container.values() if isinstance(container, dict) else container)
        ]
        depth += 1
    return depth

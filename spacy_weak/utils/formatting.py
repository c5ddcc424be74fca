"""Escaping and truncation of user text for display in HTML or in a terminal."""

import html
import re

# Control characters, and bidirectional formatting characters that reorder the rest of a line.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Return `text` as one line with no terminal escape sequences.

    Whitespace control characters become spaces, and the others become U+FFFD.
    """
    return escape_surrogates(
        _UNPRINTABLE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)
    )


def truncate_text(text: str, max_bytes: int) -> str:
    """Shorten `text` to one line of at most `max_bytes`, and add an ellipsis if it was cut.

    The size is measured in UTF-8 after HTML escaping, so that neither multi-byte characters nor
    markup can inflate a page. The returned text is not HTML-escaped.
    """
    max_input_length = 4 * max_bytes
    line = " ".join(escape_control_characters(text[:max_input_length]).split())
    length = min(len(line), max_bytes)
    while (byte_count := len(html.escape(line[:length]).encode())) > max_bytes:
        length = length * max_bytes // byte_count
    is_truncated = length < len(line) or len(text) > max_input_length
    return f"{line[:length]}…" if is_truncated else line


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode, with backslash escapes.

    They occur in exports that truncate a text in the middle of an emoji.
    """
    return text.encode(errors="backslashreplace").decode()

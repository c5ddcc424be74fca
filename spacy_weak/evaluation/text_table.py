"""Plain-text tables for the terminal."""

import sys
from collections.abc import Iterable, Sequence

import wasabi

from ..utils.formatting import escape_control_characters


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "  ") -> str:
    """Return a plain-text table, with the first column aligned left and the others right.

    A short row is padded with blank cells.
    """
    cells = [
        [*map(escape_control_characters, row), *[""] * (len(header) - len(row))]
        for row in (header, *rows)
    ]
    aligns = ["l", *["r"] * (len(header) - 1)]
    table = wasabi.table(cells, aligns=aligns, spacing=2, max_col=sys.maxsize)  # type: ignore[arg-type]
    return "\n".join(indent + line.rstrip() for line in table.strip("\n").split("\n"))

"""Detection of CSV rows that two stray quotes have merged into one multi-line cell."""

import re
from collections import Counter
from collections.abc import Sequence

from .. import review_sheet
from .header_detection import LINE_END

_DIGITS = re.compile(r"\d+")
# From this many row-like lines in one cell, a match by coincidence is implausible.
_CONCLUSIVE_LINE_COUNT = 10
# A cell this long may fill the sample, which then has no other rows to compare it with.
_OUTLIER_LINE_COUNT = 100
_MIN_CLASS_FRACTION = 0.1
_MIN_UNANCHORED_FRACTION = 0.8


class StrayQuoteDetector:
    """Compare the lines of a quoted cell with the file's first rows.

    Prose contains commas and semicolons, so for these separators the cell count of a line is not
    sufficient evidence: its values must also resemble those of their columns.

    padded (bool): Whether a space follows each separator.
    sample_rows (Sequence[list[str]]): The first parsed rows after the header.
    """

    def __init__(
        self, separator: str, padded: bool, header: list[str], sample_rows: Sequence[list[str]]
    ) -> None:
        self._separator = separator
        self._padded = padded
        self._width = len(header)
        # In prose, whitespace follows a separator. A ditto mark may follow it at the cell's end.
        following = "" if padded else r"(?!\s)"
        self._field_boundary = re.compile(re.escape(separator) + following)
        # This package's own outputs are always quoted correctly.
        self._is_enabled = review_sheet.PREDICTION_COLUMN not in header
        self._value_class_counts = [Counter[str]() for _ in header]
        self._patterns = [set[str]() for _ in header]
        for cells in sample_rows:
            for column_index, cell in enumerate(cells[: self._width]):
                if LINE_END.search(cell):
                    break
                self._value_class_counts[column_index][_classify_value(cell)] += 1
                self._patterns[column_index].add(_mask_digits(cell))
        multi_line_count = sum(any(map(LINE_END.search, cells)) for cells in sample_rows)
        self._is_mostly_single_line = len(sample_rows) > 2 * multi_line_count
        # A writer that quotes the cells that need it also escapes the quotes inside them.
        self._has_valid_quoting = any(
            not self._may_contain_rows(cell) if LINE_END.search(cell) else separator in cell
            for cells in sample_rows
            for cell in cells
        )

    def has_merged_rows(self, lines: list[str], cells: list[str]) -> bool:
        """Return whether a stray quote merged several CSV rows (`lines`) into one (`cells`)."""
        # A spreadsheet ends rows with CRLF, and the lines inside a cell with LF.
        if not self._is_enabled or (lines[-1].endswith("\r\n") and not lines[0].endswith("\r\n")):
            return False
        if self._width > 1 and self._separator not in ",;":
            return self._has_row_cell_counts(lines)
        for cell_index, cell in enumerate(cells):
            is_candidate = ("\n" in cell or "\r" in cell) and self._may_contain_rows(cell)
            if is_candidate and self._contains_rows(cells, cell_index):
                return True
        return False

    def _has_row_cell_counts(self, lines: list[str]) -> bool:
        """Return whether most of `lines` have as many cells as the header."""
        lines = list(filter(str.strip, lines))
        # A line that starts with a tab is more often indented, as in a stack trace.
        row_count = sum(
            line.count(self._separator) == self._width - 1 and not line.startswith("\t")
            for line in lines
        )
        return row_count > max(1, len(lines) / 2)

    def _may_contain_rows(self, cell: str) -> bool:
        """Return whether a multi-line cell could be CSV rows that a stray quote merged.

        This is a cheap pre-check for `_contains_rows`, based on separators and line counts.
        """
        if self._width > 1:
            if not self._field_boundary.search(cell):
                return False
            separator_count = cell.count(self._separator)
            line_count = sum(map(bool, cell.splitlines()))
            return 2 * separator_count >= (self._width - 1) * max(1, line_count - 1)
        first_line, *inner_lines, last_line = LINE_END.split(cell)
        is_ditto = not first_line and not last_line
        is_long = len(inner_lines) + 2 >= _CONCLUSIVE_LINE_COUNT
        return (is_ditto or is_long) and all(line[:1].strip() for line in inner_lines)

    def _contains_rows(self, cells: list[str], cell_index: int) -> bool:
        """Return whether the lines inside `cells[cell_index]` resemble the file's CSV rows."""
        if self._width == 1:
            is_outlier = self._is_mostly_single_line or cells[0].count("\n") >= _OUTLIER_LINE_COUNT
            return is_outlier and not self._has_valid_quoting
        lines = filter(str.strip, LINE_END.split(f'"{cells[cell_index]}"'))
        rows = [line.split(self._separator) for line in lines]
        if self._padded:
            rows = [[value.removeprefix(" ") for value in row] for row in rows]
        is_ditto = rows[0][0] == rows[-1][-1] == '"'
        # Each row as a mapping from column index to value, without the cells outside the quotes.
        fragments = [dict(enumerate(rows[0], cell_index))]
        fragments += [dict(enumerate(row)) for row in rows[1:]]
        widths = [cell_index + len(rows[0]), *map(len, rows[1:])]
        widths[-1] += len(cells) - cell_index - 1
        is_row = [
            width == self._width and self._is_consistent_with_columns(fragment, is_ditto)
            for fragment, width in zip(fragments, widths, strict=True)
        ]
        row_count = sum(is_row)
        if row_count <= max(1, len(rows) / 2):
            return False
        # An anchor is a value such as an ID, a date or a label, whose pattern its column has.
        anchor_counts = Counter(
            column_index
            for fragment, matches in zip(fragments, is_row, strict=True)
            for column_index, value in fragment.items()
            if matches and column_index != cell_index and value.strip()
            if _mask_digits(value) in self._patterns[column_index]
        )
        if 2 * max(anchor_counts.values(), default=0) > len(rows) - 1:
            return True
        min_row_count = _CONCLUSIVE_LINE_COUNT if self._has_valid_quoting else 3
        return (
            (is_row[0] and is_row[-1])
            and row_count >= _MIN_UNANCHORED_FRACTION * len(rows)
            and (is_ditto or row_count >= min_row_count)
        )

    def _is_consistent_with_columns(self, fragment: dict[int, str], is_ditto: bool) -> bool:
        """Return whether each value of a suspected CSV row is of a class common in its column.

        `fragment` maps column indices to values, which are classified by their first character.
        `is_ditto` means that the quotes may be ditto marks, which permits an empty value in a
        narrow table whose column has other empty values.
        """
        for column_index, value in fragment.items():
            counts, value_class = self._value_class_counts[column_index], _classify_value(value)
            if value_class == "empty":
                # With two columns, this is also the form of a greeting such as "Hello,".
                matches = self._width > 2 or (is_ditto and counts["empty"] > 0)
            elif value.startswith('"') or not counts.total() - counts["empty"]:
                matches = value_class != "space"
            else:
                filled_count = counts.total() - counts["empty"]
                matches = counts[value_class] >= _MIN_CLASS_FRACTION * filled_count
            if not matches:
                return False
        return True


def _classify_value(value: str) -> str:
    """Return the class of a cell's first character, such as "space", or "empty" if it has none."""
    if not value:
        return "empty"
    return "space" if value[0].isspace() else "digit" if value[0].isdigit() else "other"


def _mask_digits(value: str) -> str:
    """Replace the digits in `value` with "0", so that values of one format compare equal."""
    return _DIGITS.sub("0", value)

"""Assigning rows to groups, by the values of a column or by the periods of its dates."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import InputError, format_values
from ..io.cell_conversion import cell_to_text
from ..io.columns import Column
from ..io.table import Table
from ..labels import normalize_name
from ..utils.arrays import Array
from ..utils.formatting import format_count
from ..utils.limits import check_limit
from .dates import (
    DATE_ORDERS,
    PERIODS,
    DateColumn,
    DateKey,
    format_period,
    get_date_key,
    get_period_start,
)

MAX_GROUPS = 2000
_BLANK_GROUP = "(blank)"
_UNDATED_GROUP = "(no date)"
_DATE_COLUMN_NAME = re.compile(r"(?<![a-z])(date|datetime|timestamp|created|datum|fecha)(?![a-z])")
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?")
# This many days after the start of a period, the next one has begun and not yet ended.
_PERIOD_DAYS = dict(zip(PERIODS, (1, 7, 31, 92, 366), strict=True))
# A first or last period whose dates span less than this fraction of it is reported as partial.
_MIN_PERIOD_COVERAGE = 0.7


@dataclass(frozen=True)
class GroupingOptions:
    """The options of `weak count` that define the groups, under their command-line names."""

    by: str | None = None
    period: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        for option, value, choices in (
            ("--period", self.period, PERIODS),
            ("--date-order", self.date_order, DATE_ORDERS),
        ):
            if value is not None and value not in choices:
                raise InputError(
                    f"Expected {option} to be one of {format_values(choices)}, but got {value!r}. "
                    "Choose one of them."
                )
        if self.date_order and not self.period:
            raise InputError("Expected --period with --date-order. Add it, as in --period month.")


@dataclass(frozen=True)
class Grouping:
    """A partition of the rows that have a text.

    names (list[str]): The groups. Periods are in time order, and are followed by the undated rows.
    indices (Array): Shape (rows,). Each row's index in `names`.
    column_name (str | None): None if all rows are in one group.
    period_count (int): The number of leading `names` that are periods.
    notes (Sequence[str]): Facts about the groups that the reader of the counts needs.
    """

    names: list[str]
    indices: Array
    column_name: str | None = None
    period: str | None = None
    period_count: int = 0
    notes: Sequence[str] = ()

    @classmethod
    def from_table(cls, table: Table, has_text: Array, options: GroupingOptions) -> Grouping:
        """Group the rows of `table` for which `has_text`, of shape (table rows,), is True."""
        if options.by is None and not options.period:
            return cls(["all"], np.zeros(has_text.sum(), int))
        column = _find_date_column(table) if options.by is None else _find_column(table, options.by)
        cells = (
            (line_number, row.get(column.name))
            for (line_number, row), is_counted in zip(table.iter_records(), has_text, strict=True)
            if is_counted
        )
        if options.period:
            return _group_by_period(table, column, cells, options.period, options.date_order)
        return _group_by_value(table, column, (cell for _, cell in cells))

    @cached_property
    def row_counts(self) -> Array:
        """The number of rows in each group, of shape (groups,)."""
        return np.bincount(self.indices, minlength=len(self.names))

    @property
    def title(self) -> str:
        """The period or else the column, as a heading for `names`."""
        return self.period or self.column_name or ""

    def select_displayed(self, max_count: int) -> list[int]:
        """Return the indices of the latest or else the largest `max_count` groups, in order."""
        if self.period:
            return list(range(len(self.names)))[-max_count:]
        return sorted(np.argsort(-self.row_counts, kind="stable")[:max_count].tolist())


def _find_column(table: Table, name: str) -> Column:
    """Return the one column called `name`, ignoring case unless one has exactly that name."""
    columns = [column for column in table.columns if column.name == name]
    columns = columns or table.find_columns(name)
    if len(columns) != 1:
        raise InputError(
            f"Expected one column named {name!r} in {table.source.name}, but its columns are "
            f"{format_values((column.name for column in table.columns), 100)}. Correct --by."
        )
    return columns[0]


def _find_date_column(table: Table) -> Column:
    """Return the only column that has date cells or a name such as "date" or "created_at"."""
    columns = [
        column
        for column in table.columns
        if _DATE_COLUMN_NAME.search(normalize_name(column.title))
        or any(issubclass(value_type, date) for value_type in column.value_types)
    ]
    if len(columns) != 1:
        names = format_values((column.name for column in columns or table.columns), 100)
        raise InputError(
            f"Expected one date column in {table.source.name} for --period, but it could be any "
            f"of {names}. Name it with --by."
        )
    return columns[0]


def _group_by_value(table: Table, column: Column, cells: Iterable[Any]) -> Grouping:
    """Group rows by their cell, ignoring case and spacing. A group has its commonest spelling."""
    # A data frame converts an integer column to floats if a value is missing.
    texts = [
        cell_to_text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        for cell in cells
    ]
    row_counts: Counter[str] = Counter()
    keys: dict[str, str] = {}
    names: dict[str, str] = {}
    for text, count in Counter(texts).most_common():
        keys[text] = key = normalize_name(text)
        names.setdefault(key, " ".join(text.split()) or _BLANK_GROUP)
        row_counts[key] += count
    advice = "If they are dates, add --period month. Otherwise, choose another column with --by."
    location = f"{table.source.name}, column {column.name!r}"
    check_limit(location, len(names), MAX_GROUPS, "distinct values", advice)
    if all(map(_NUMBER.fullmatch, ordered_keys := [key for key in names if key])):
        ordered_keys.sort(key=float)
    else:
        ordered_keys.sort(key=lambda key: (-row_counts[key], key))
    if "" in names:
        ordered_keys.append("")
    group_indices = {key: index for index, key in enumerate(ordered_keys)}
    indices = np.array([group_indices[keys[text]] for text in texts])
    return Grouping([names[key] for key in ordered_keys], indices, column.name)


def _group_by_period(
    table: Table, column: Column, cells: Iterable[tuple[int, Any]], period: str, order: str | None
) -> Grouping:
    """Group rows by the `period` of their date. `cells` has each row's line number and cell."""
    line_numbers: dict[DateKey, int] = {}
    keys = []
    for line_number, cell in cells:
        keys.append(key := get_date_key(cell))
        line_numbers.setdefault(key, line_number)
    dates = DateColumn(
        line_numbers, lambda line: f"{table.source.format_location(line)}, column {column.name!r}"
    ).parse(period, order)
    if not dates:
        raise InputError(
            f"Expected dates in the column {column.name!r} of {table.source.name}, but it has "
            "none. Name another column with --by, or omit --period to count by its values."
        )
    key_starts = {key: get_period_start(day, period) for key, day in dates.items()}
    starts = sorted(set(key_starts.values()))
    check_limit(
        table.source.name, len(starts), MAX_GROUPS, f"{period}s", "Choose a longer --period."
    )
    group_indices = {start: index for index, start in enumerate(starts)}
    key_indices = {key: group_indices[start] for key, start in key_starts.items()}
    indices = np.array([key_indices.get(key, len(starts)) for key in keys])
    names = [format_period(start, period) for start in starts]
    notes = _describe_periods(starts, sorted(set(dates.values())), period)
    if undated_count := keys.count(None):
        names.append(_UNDATED_GROUP)
        notes.append(
            f"{_UNDATED_GROUP} is the {format_count(undated_count, 'row')} without a date."
        )
    return Grouping(names, indices, column.name, period, len(starts), notes)


def _describe_periods(starts: list[date], days: list[date], period: str) -> list[str]:
    """Return notes on periods without rows, and on a first or last period that is incomplete.

    starts, days (list[date]): The distinct periods' first days and the distinct dates, both sorted.
    """
    notes = ["Each week is named by its Monday."] if period == "week" else []
    length = _PERIOD_DAYS[period]
    if gaps := [pair for pair in pairwise(starts) if pair[1] - pair[0] > timedelta(length)]:
        first, last = (format_period(start, period) for start in gaps[0])
        notes.append(f"A {period} without rows is not shown, as between {first} and {last}.")
    if len(starts) > 1 and days != starts:
        if (starts[0] - days[0]).days + length < _MIN_PERIOD_COVERAGE * length:
            notes.append(f"The first {period} may be incomplete: the dates start on {days[0]}.")
        if (days[-1] - starts[-1]).days + 1 < _MIN_PERIOD_COVERAGE * length:
            notes.append(f"The last {period} may be incomplete: the dates end on {days[-1]}.")
    return notes

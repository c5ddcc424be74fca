"""Parsing a column of dates, with one order of day, month and year for the whole column."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

from openpyxl.utils.datetime import from_excel

from ..errors import InputError
from ..io.cell_conversion import cell_to_text

# From the shortest to the longest.
PERIODS = ("day", "week", "month", "quarter", "year")
DATE_ORDERS = ("dmy", "mdy", "ymd")

_TIME = re.compile(
    r"(?:(?<=\d)T|\b)\d{1,2}[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*(?i:[ap]\.?m\b\.?))?"
    r"(?:\s*(?:Z|UTC|(?!OCT|SEPT)[A-Z]{1,3}T)\b)?(?:\s*[+-]\d\d?(?::?\d\d)?\b)?(?:\s*\(\D+\))?"
)
_NUMERIC_DATE = re.compile(r"\D*(\d{1,4}) ?([-./]) ?(\d\d?) ?\2 ?(\d{4}|\d\d?)(?!\d)")
_NUMERIC_MONTH = re.compile(r"(\d{4})[-./]?(\d\d)|(\d{4})[-./](\d)|(\d\d?)[-./](\d{4})")
_COMPACT_DATE = re.compile(r"((?:19|20)\d{6})(?:\d{6}|[T_ ]\d{4,6}Z?|\.0)?")
_NUMBER = re.compile(r"\d+(\.\d+)?")
# A month without a day needs a four-digit year, except in Excel's format "Mar-24".
_MONTH_YEAR = re.compile(r".*\d{4}.*|\D+-\d\d")
_YEAR_CHARACTERS = re.compile("[年년]")
_MAX_DATE_CHARACTERS = 100
# The numbers that are read as Excel's day numbers (1954 to 2119), and as Unix times in seconds.
_EXCEL_DAYS = (20_000, 80_000)
_UNIX_SECONDS = (1e8, 4e9)
# POSIX's rule for two-digit years: those below this one are in the 21st century.
_FIRST_TWO_DIGIT_YEAR = 69
# An order that reads days as two-digit years spreads the dates over decades.
_MAX_EXTRA_SPAN = timedelta(days=5 * 365)

# A date, or a cell's text without the time of day. None if the cell has no date.
DateKey = date | str | None


@dataclass(frozen=True)
class _ParsedDate:
    """The first day of the period that a cell names, and that period, one of `PERIODS`."""

    start: date
    precision: str = "day"


def get_date_key(cell: Any) -> DateKey:
    """Remove the time of day from `cell`, so that a column has few distinct values to parse.

    A time zone is ignored, so the date is the one that is written. A Unix time is read as UTC.
    """
    if isinstance(cell, date):
        return cell.date() if isinstance(cell, datetime) else cell
    text = cell_to_text(cell).strip()
    if not any(character.isdecimal() and int(character) for character in text):
        return None
    if match := _COMPACT_DATE.fullmatch(text):
        return f"{match[1][:4]}-{match[1][4:6]}-{match[1][6:]}"
    if _NUMBER.fullmatch(text):
        if _EXCEL_DAYS[0] <= float(text) <= _EXCEL_DAYS[1]:
            return str(from_excel(int(float(text))).date())
        for units_per_second in (1, 1e3, 1e6, 1e9):
            if _UNIX_SECONDS[0] <= (seconds := float(text) / units_per_second) <= _UNIX_SECONDS[1]:
                return str(datetime.fromtimestamp(seconds, UTC).date())
    return " ".join(_TIME.sub(" ", text[:_MAX_DATE_CHARACTERS]).split()).strip(", ") or text


def get_period_start(day: date, period: str) -> date:
    """Return the first day of the `period` that contains `day`. A week starts on Monday."""
    match period:
        case "day":
            return day
        case "week":
            return day - timedelta(days=day.weekday())
        case "month":
            return day.replace(day=1)
        case "quarter":
            return date(day.year, day.month - (day.month - 1) % 3, 1)
    return date(day.year, 1, 1)


def format_period(start: date, period: str) -> str:
    """Name the `period` that begins on `start`. A week has the name of its Monday."""
    match period:
        case "month":
            return f"{start.year:04}-{start.month:02}"
        case "quarter":
            return f"{start.year:04}-Q{(start.month + 2) // 3}"
        case "year":
            return f"{start.year:04}"
    return start.isoformat()


class DateColumn:
    """The distinct values of a date column.

    line_numbers (dict): Maps each result of `get_date_key` to the first line that has it.
    format_location (Callable): Names the file, line and column of a line number, for a message.
    """

    def __init__(
        self, line_numbers: dict[DateKey, int], format_location: Callable[[int], str]
    ) -> None:
        self._line_numbers = line_numbers
        self._format_location = format_location

    def parse(self, period: str, order: str | None) -> dict[DateKey, date]:
        """Map each value except None to its date, or raise `InputError`.

        period (str): The period that the dates will be grouped by. A value must be that precise.
        order (str | None): One of `DATE_ORDERS`, for values such as 03/04/2025. By default, it is
            the only order that suits the whole column.
        """
        dates: dict[DateKey, date] = {}
        unordered_fields: dict[str, tuple[str, ...]] = {}
        for key in self._line_numbers:
            if isinstance(key, date):
                dates[key] = key
            elif key is None:
                continue
            elif (match := _NUMERIC_DATE.match(key)) and len(match[1]) < 4:
                unordered_fields[key] = match.group(1, 3, 4)
            else:
                dates[key] = self._parse_ordered(key, period)
        if unordered_fields:
            self._check_spreadsheet_dates(next(iter(unordered_fields)))
            dates.update(self._parse_unordered(unordered_fields, period, order).items())
        return dates

    def _parse_ordered(self, text: str, period: str) -> date:
        """Parse a value that starts with its year or names its month."""
        if not (parsed := _parse_ordered_date(text)):
            raise self._make_invalid_date_error(text)
        if PERIODS.index(parsed.precision) > PERIODS.index(period) or (
            parsed.precision == "week" != period
        ):
            raise InputError(
                f"{self._locate(text)}: expected a date that lies in one {period}, but got the "
                f"{parsed.precision} {text!r}. Pass --period {parsed.precision}."
            )
        return parsed.start

    def _parse_unordered(
        self, fields_by_text: dict[str, tuple[str, ...]], period: str, order: str | None
    ) -> dict[str, date]:
        """Parse the values of three numbers in `order`, or in the only order that suits all."""
        readings: dict[str, dict[str, date]] = {}
        first_failures: dict[str, str] = {}
        for candidate in [order] if order else DATE_ORDERS:
            dates = {}
            for text, fields in fields_by_text.items():
                if not (day := _build_date(fields, candidate)):
                    first_failures[candidate] = text
                    break
                dates[text] = day
            else:
                readings[candidate] = dates
        if not readings:
            raise self._make_order_error(fields_by_text, first_failures)
        spans = {name: max(days.values()) - min(days.values()) for name, days in readings.items()}
        orders = [name for name in readings if spans[name] <= min(spans.values()) + _MAX_EXTRA_SPAN]
        for text in fields_by_text:
            if len({get_period_start(readings[name][text], period) for name in orders}) > 1:
                choices = ", or ".join(
                    f"--date-order {name} for {readings[name][text]:%d %B %Y}" for name in orders
                )
                raise InputError(
                    f"{self._locate(text)}: expected dates with a clear order of day and month, "
                    f"but {text!r} is ambiguous, and no other row decides it. Pass {choices}."
                )
        return readings[orders[0]]

    def _make_order_error(
        self, fields_by_text: dict[str, tuple[str, ...]], first_failures: dict[str, str]
    ) -> InputError:
        """Explain why no order suits every value.

        first_failures (dict[str, str]): The first value that is invalid in each order tried.
        """
        for text, fields in fields_by_text.items():
            if not any(_build_date(fields, order) for order in DATE_ORDERS):
                return self._make_invalid_date_error(text)
        if len(first_failures) == 1:
            ((order, text),) = first_failures.items()
            return InputError(
                f"{self._locate(text)}: expected a date in the order {order}, but got {text!r}. "
                "Correct it, or change --date-order."
            )
        day_first, month_first = first_failures["mdy"], first_failures["dmy"]
        return InputError(
            "Expected one order of day and month in all rows, but got both "
            f"{day_first!r} ({self._locate(day_first)}) and {month_first!r} "
            f"({self._locate(month_first)}). Write all dates in the same order."
        )

    def _check_spreadsheet_dates(self, text: str) -> None:
        """Raise `InputError` if a spreadsheet has probably swapped days and months.

        If Excel opens a CSV file that has another region's order, it converts the values whose day
        is at most 12 to wrong dates, and leaves the others as text, such as `text`.
        """
        dates = [key for key in self._line_numbers if isinstance(key, date)]
        if any(day.day != day.month for day in dates) and all(day.day <= 12 for day in dates):
            raise InputError(
                f"{self._locate(text)}: expected a date cell, as in other rows, but got the text "
                f"{text!r}. The spreadsheet has probably swapped the day and month of those rows "
                "when it opened a CSV file. Count that CSV file, or import its dates as text."
            )

    def _make_invalid_date_error(self, text: str) -> InputError:
        return InputError(
            f"{self._locate(text)}: expected a date with a year, such as 2025-03-31, 31/03/2025 or "
            f"31 March 2025, but got {text!r:.60}. Correct or clear the cell, or name another "
            "column with --by."
        )

    def _locate(self, text: str) -> str:
        """Format the location of the first cell whose key is `text`."""
        return self._format_location(self._line_numbers[text])


def _build_date(fields: tuple[str, ...], order: str) -> date | None:
    """Return the date whose three numbers are `fields` in `order`, or None if it is invalid."""
    year_text, month_text, day_text = (fields[order.index(letter)] for letter in "ymd")
    year = int(year_text)
    if len(year_text) == 2:
        year += 2000 if year < _FIRST_TWO_DIGIT_YEAR else 1900
    elif len(year_text) != 4:
        return None
    with suppress(ValueError):
        return date(year, int(month_text), int(day_text))
    return None


def _parse_ordered_date(text: str) -> _ParsedDate | None:
    """Parse a value whose order is certain. Return None if it is not a date."""
    with suppress(ValueError):
        if match := _NUMERIC_DATE.match(text):
            return _ParsedDate(date(*map(int, match.group(1, 3, 4))))
        if match := _NUMERIC_MONTH.fullmatch(text):
            month, year = sorted(filter(None, match.groups()), key=len)
            return _ParsedDate(date(int(year), int(month), 1), "month")
        if re.fullmatch(r"(19|20)\d\d", text):
            return _ParsedDate(date(int(text), 1, 1), "year")
        if re.fullmatch(r"\d{4}-?W\d\d", text):
            return _ParsedDate(date.fromisoformat(text), "week")
        if any(map(str.isalpha, text)):
            return _parse_worded_date(text)
    return None


def _parse_worded_date(text: str) -> _ParsedDate | None:
    """Parse a value that names its month or quarter, in any language that dateparser knows."""
    result = _get_date_parser().get_date_data(text)
    if not result.date_obj:
        return None
    # dateparser skips some words, and then guesses the order of the numbers around them.
    number_count = len(re.findall(r"\d+", text))
    is_certain = {
        "day": number_count == 2,
        "month": number_count == 1 and bool(_MONTH_YEAR.fullmatch(text)),
        "quarter": True,
    }.get(result.period, False)
    if is_certain or _YEAR_CHARACTERS.search(text):
        return _ParsedDate(result.date_obj.date(), result.period)
    return None


@cache
def _get_date_parser() -> Any:
    """Return a parser that accepts no relative dates, and fills in no missing month or year."""
    from dateparser.date import DateDataParser

    return DateDataParser(
        settings={
            "PARSERS": ["absolute-time"],
            "REQUIRE_PARTS": ["month", "year"],
            "PREFER_DAY_OF_MONTH": "first",
        }
    )

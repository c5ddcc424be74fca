"""Dates as people write them, and the groups that they form."""

import csv
from datetime import date, datetime

import numpy as np
import pytest

from spacy_weak import InputError
from spacy_weak.counting.dates import DateColumn, get_date_key
from spacy_weak.counting.grouping import MAX_GROUPS, Grouping, GroupingOptions
from spacy_weak.io.readers import read_table


def parse_dates(cells, period="day", order=None):
    keys = list(map(get_date_key, cells))
    line_numbers = {key: keys.index(key) + 2 for key in keys}
    dates = DateColumn(line_numbers, "line {}".format).parse(period, order)
    return [dates.get(key) for key in keys]


@pytest.fixture
def group_cells(tmp_path):
    def group_cells(cells, column="date", **options):
        with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", column), *(("a text", cell) for cell in cells)])
        table = read_table(tmp_path / "rows.csv")
        return Grouping.from_table(table, np.ones(len(cells), bool), GroupingOptions(**options))

    return group_cells


@pytest.mark.parametrize(
    "cell",
    [
        *(
            date(2025, 3, 4),
            datetime(2025, 3, 4, 23, 59),
            "2025-03-04",
            " 2025/3/4 ",
            "2025. 3. 4.",
        ),
        *("2025-03-04T23:30:00.123-08:00", "2025-03-04 00:10:00Z", "2025-03-04 11:35:52 -0800"),
        *("20250304", 20250304, "20250304T101500", 45720, "45720.75", 1741090000, "1741090000000"),
        *(
            "4 March 2025",
            "March 4th, 2025 at 3:05 PM",
            "4-Mar-25",
            "04MAR2025",
            "Mar 4, 2025 9:00 EST",
        ),
        *("Tue Mar 04 11:35:52 +0000 2025", "Tue, 4 Mar 2025 23:00:00 -0500 (EST)"),
        *("4. März 2025", "4 de marzo de 2025", "4 mars 2025 à 14h30", "2025年3月4日"),
    ],
)
def test_unambiguous_date_gives_the_written_day(cell):
    assert parse_dates([cell]) == [date(2025, 3, 4)]


@pytest.mark.parametrize(
    "cells",
    [
        ["04/03/2025", "31/03/2025"],
        ["3/4/2025 1:05 PM", "3/31/2025 11:00 AM"],
        ["04.03.2025 14:30 Uhr", "Mo 31.03.2025"],
        ["04/03/25", "31/03/25"],
        ["3-4-25", "3-31-25"],
        ["25/03/04", "25/03/31"],
        ["10:30 04/03/2025", "2025-03-31"],
    ],
)
def test_column_decides_the_order(cells):
    extra_cell = ["13/03/2025"] if cells[1].startswith("2025") else []
    assert parse_dates(cells + extra_cell)[:2] == [date(2025, 3, 4), date(2025, 3, 31)]


def test_ambiguous_order_names_the_line_and_both_readings():
    message = r"line 3.*'04/03/2025'.*dmy for 04 March 2025.*mdy for 03 April 2025"
    with pytest.raises(InputError, match=message):
        parse_dates(["01/01/2025", "04/03/2025"], "month")


def test_ambiguous_order_is_accepted_if_the_periods_are_the_same():
    assert parse_dates(["04/03/2025"], "year")[0].year == 2025


@pytest.mark.parametrize(("order", "month"), [("dmy", 3), ("mdy", 4)])
def test_date_order_option_resolves_ambiguity(order, month):
    assert parse_dates(["04/03/2025"], order=order)[0].month == month


def test_date_order_option_is_never_overridden():
    with pytest.raises(InputError, match=r"line 3.*order mdy.*31/03/2025"):
        parse_dates(["04/03/2025", "31/03/2025"], order="mdy")


def test_mixed_orders_name_a_line_of_each():
    with pytest.raises(InputError, match=r"'31/03/2025' \(line 2\).*'03/30/2025' \(line 3\)"):
        parse_dates(["31/03/2025", "03/30/2025"])


def test_days_and_months_swapped_by_a_spreadsheet_are_refused():
    with pytest.raises(InputError, match="swapped"):
        parse_dates([datetime(2025, 4, 3), "31/03/2025"])


@pytest.mark.parametrize("cell", ["31/02/2025", "2025-13-01", "04 03 2025", "12", "2025-W60"])
def test_invalid_date_names_its_line(cell):
    with pytest.raises(InputError, match=f"line 3: expected a date with a year.*{cell}"):
        parse_dates(["2025-03-04", cell])


@pytest.mark.parametrize("cell", ["2025-03", "03/2025", "202503", "March 2025", "Mar-25"])
def test_month_without_a_day_suits_months_but_not_weeks(cell):
    assert parse_dates([cell], "month") == [date(2025, 3, 1)]
    with pytest.raises(InputError, match="--period month"):
        parse_dates([cell], "week")


@pytest.mark.parametrize(
    ("period", "names"),
    [
        ("day", ["2024-12-31", "2025-01-05", "2025-04-01"]),
        ("week", ["2024-12-30", "2025-03-31"]),
        ("month", ["2024-12", "2025-01", "2025-04"]),
        ("quarter", ["2024-Q4", "2025-Q1", "2025-Q2"]),
        ("year", ["2024", "2025"]),
    ],
)
def test_periods_are_in_time_order(group_cells, period, names):
    assert group_cells(["2025-04-01", "2024-12-31", "2025-01-05"], period=period).names == names


def test_rows_without_a_date_form_the_last_group(group_cells):
    grouping = group_cells(["", "2025-03-04", "N/A", "0000-00-00"], period="month")
    assert grouping.names == ["2025-03", "(no date)"]
    assert (grouping.indices.tolist(), grouping.period_count) == ([1, 0, 1, 1], 1)


def test_notes_name_missing_and_incomplete_periods(group_cells):
    notes = group_cells(["2025-01-02", "2025-02-28", "2025-04-09"], period="month").notes
    assert len(notes) == 2
    assert "between 2025-02 and 2025-04" in notes[0]
    assert "end on 2025-04-09" in notes[1]


def test_period_without_a_recognizable_date_column_asks_for_one(group_cells):
    with pytest.raises(InputError, match=r"'updated'.*--by"):
        group_cells(["2025-01-02"], column="updated", period="month")


def test_values_that_differ_in_case_or_spacing_form_one_group(group_cells):
    grouping = group_cells(["Oslo", "", "new  york", "New York", "New York "], "City", by="city")
    assert grouping.names[1:] == ["Oslo", "(blank)"]
    assert grouping.indices.tolist() == [1, 2, 0, 0, 0]


def test_numeric_values_are_in_numeric_order(group_cells):
    assert group_cells(["10", "10", "2", "1"], "stars", by="stars").names == ["1", "2", "10"]


def test_too_many_values_suggest_a_period(group_cells):
    with pytest.raises(InputError, match=r"2,000 distinct values.*--period"):
        group_cells(range(MAX_GROUPS + 1), by="date")

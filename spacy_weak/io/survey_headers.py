"""The extra header rows that survey tools export below the column names."""

import re
from collections.abc import Sequence

from ..labels import normalize_name
from .cell_conversion import cell_to_text
from .columns import Row

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:""")
_QUALTRICS_COLUMNS = ("startdate", "enddate", "recordeddate", "responseid")
_SURVEYMONKEY_SUBHEADINGS = {"response", "other (please specify)"}


def find_extra_header_rows(rows: Sequence[Row]) -> list[Row]:
    """Return the leading `rows` that are Qualtrics or SurveyMonkey headers, not responses."""
    first_row, second_row = map(_normalize_row, [*rows[:2], {}, {}][:2])
    if _is_qualtrics_import_row(second_row):
        return list(rows[:2])
    if (
        _is_qualtrics_import_row(first_row)
        or _is_qualtrics_question_row(first_row, second_row)
        or _is_surveymonkey_option_row(first_row)
    ):
        return list(rows[:1])
    return []


def _normalize_row(row: Row) -> dict[str, str]:
    """Return `row` with normalized column names, and its values as stripped strings."""
    return {_normalize_name(name): cell_to_text(value).strip() for name, value in row.items()}


def _normalize_name(name: str) -> str:
    """Apply `normalize_name` to a column name, and remove its spaces and underscores."""
    return normalize_name(name).replace(" ", "").replace("_", "")


def _is_qualtrics_import_row(row: dict[str, str]) -> bool:
    """Return whether most non-empty cells of `row` are Qualtrics `{"ImportId": ...}` objects."""
    values = list(filter(None, row.values()))
    return 2 * sum(bool(_IMPORT_ID.match(value)) for value in values) > len(values)


def _is_qualtrics_question_row(row: dict[str, str], next_row: dict[str, str]) -> bool:
    """Return whether `row` is the header row of question texts in a Qualtrics export.

    This does not rely on the ImportId row, which XLSX and legacy exports lack.
    """
    if row.get("v1") == "ResponseID":
        return True
    if any(_normalize_name(row.get(name, "")) == name for name in _QUALTRICS_COLUMNS):
        return True
    # In other languages the heading is translated, but response IDs keep their prefix.
    heading, response_id = row.get("responseid", ""), next_row.get("responseid", "")
    return response_id.startswith("R_") and bool(heading) and not re.search(r"[_\d]", heading)


def _is_surveymonkey_option_row(row: dict[str, str]) -> bool:
    """Return whether `row` is SurveyMonkey's second header row, which lists answer options."""
    values = [normalize_name(value) for value in row.values() if len(value) < 100]
    has_subheading = not _SURVEYMONKEY_SUBHEADINGS.isdisjoint(values)
    if row.get("respondentid") == "" and (row.get("collectorid") == "" or has_subheading):
        return True
    # A response has an ID or a date in its first column.
    return "open-ended response" in values and values[0] in ("", "open-ended response")

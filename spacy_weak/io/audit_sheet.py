"""The columns of an audit sheet, whose answers replace the labels of other example files."""

from collections.abc import Iterable

from ..labels import LabelSet, normalize_name
from . import review_sheet
from .table import Table

# Only an audit sheet has this column.
AUDITED_LABEL_COLUMN = "label_in_file"
ERROR_PROBABILITY_COLUMN = "error_probability"
LINE_NUMBER_COLUMN = "line_number"

COLUMN_WIDTHS = {
    review_sheet.TEXT_COLUMN: 90,
    AUDITED_LABEL_COLUMN: 24,
    review_sheet.PREDICTION_COLUMN: 24,
    review_sheet.ANSWER_COLUMN: 24,
    ERROR_PROBABILITY_COLUMN: 18,
    LINE_NUMBER_COLUMN: 13,
    review_sheet.PURPOSE_COLUMN: 10,
}


def read_corrected_examples(
    tables: Iterable[Table], labels: LabelSet, label_column: str | None
) -> list[tuple[str, list[str]]]:
    """Read the (text, label names) pairs for training from all `tables`.

    An answer in an audit sheet replaces the labels that its text has in other kinds of table,
    regardless of the order of `tables`.
    """
    examples: list[tuple[str, list[str]]] = []
    corrections: list[tuple[str, list[str]]] = []
    for table in tables:
        is_audit_sheet = table.is_sheet and table.find_columns(AUDITED_LABEL_COLUMN)
        destination = corrections if is_audit_sheet else examples
        destination += table.require_labelled(labels, label_column, review_sheet.TEACH)
    if not corrections:
        return examples
    corrected_keys = {_get_text_key(text) for text, _ in corrections}
    retained = [example for example in examples if _get_text_key(example[0]) not in corrected_keys]
    return retained + corrections


def _get_text_key(text: str) -> str:
    """Return a key that survives a sheet's truncation and a spreadsheet's changes to whitespace."""
    return normalize_name(text[: review_sheet.MAX_SHEET_CHARACTERS])

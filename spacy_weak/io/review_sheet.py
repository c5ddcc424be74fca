"""The columns of a review sheet, and the interpretation of a reviewer's answers."""

from collections.abc import Sequence
from typing import Any

from ..inference import prediction_columns
from ..labels import LABEL_SEPARATOR, LabelSet, normalize_name
from .cell_conversion import cell_to_text, unescape_formula

# Column names.
TEXT_COLUMN = "text"
PREDICTION_COLUMN = prediction_columns.PREDICTION_COLUMN
ANSWER_COLUMN = "label"
NEXT_BEST_COLUMN = "next_best"
SCORE_COLUMN = prediction_columns.SCORE_COLUMN
PURPOSE_COLUMN = "purpose"
# Only the rows of a random sample have values in these columns.
WEIGHT_COLUMN = "weight"
ROW_COUNT_COLUMN = "row_count"
CORPUS_ROW_COUNT_COLUMN = "corpus_row_count"

SAMPLE_COLUMN_WIDTHS = {WEIGHT_COLUMN: 10, ROW_COUNT_COLUMN: 11, CORPUS_ROW_COUNT_COLUMN: 18}
BASE_COLUMN_WIDTHS = {
    TEXT_COLUMN: 90,
    PREDICTION_COLUMN: 24,
    ANSWER_COLUMN: 24,
    NEXT_BEST_COLUMN: 24,
    SCORE_COLUMN: 16,
    PURPOSE_COLUMN: 10,
}
COLUMN_WIDTHS = BASE_COLUMN_WIDTHS | SAMPLE_COLUMN_WIDTHS
# A spreadsheet cell holds 32,767 UTF-16 code units, and a character may take two.
MAX_SHEET_CHARACTERS = 16_000

# Keywords in the answer column: the prediction is correct, or no label applies.
ACCEPT_PREDICTION = "ok"
NO_LABEL = "none"

# Values of the purpose column.
TEACH = "teach"
MEASURE = "measure"
MODEL_LABELLED = "model-labelled"
# A training row that the user selected by searching.
SEARCH = "search"


class SheetExample(tuple[str, list[str]]):
    """A `(text, label_names)` pair that also has the `purpose` of its row in a review sheet.

    It is a 2-tuple so that it is accepted wherever a plain labelled example is.
    """

    purpose: str

    @classmethod
    def from_row(cls, text: str, names: list[str], purpose: Any) -> SheetExample:
        """Build an example from a text, its label names and its raw purpose cell."""
        example = cls((text, names))
        example.purpose = normalize_name(cell_to_text(purpose))
        return example


def list_valid_answers(labels: LabelSet) -> list[str]:
    """List the values that a review sheet's answer column accepts: keywords, then label names."""
    return [*_list_keywords(labels), *labels.names]


def _list_keywords(labels: LabelSet) -> list[str]:
    """List the answer keywords: "ok", and "none" unless labels are exclusive.

    A keyword that is also a label's name is omitted.
    """
    keywords = [ACCEPT_PREDICTION] if labels.exclusive else [ACCEPT_PREDICTION, NO_LABEL]
    label_names = set(map(normalize_name, labels.names))
    return [keyword for keyword in keywords if keyword not in label_names]


def format_instructions(labels: LabelSet) -> str:
    """Return the instructions for filling in a review sheet's answer column."""
    keywords = _list_keywords(labels)
    choices = []
    if ACCEPT_PREDICTION in keywords:
        choices.append(f"{ACCEPT_PREDICTION} if the prediction is right")
    if labels.exclusive:
        choices.append("the right label")
    else:
        choices.append(f"all labels, joined by {LABEL_SEPARATOR}")
    if NO_LABEL in keywords:
        choices.append(f"{NO_LABEL} if no label fits")
    options = ", or ".join(choices)
    return f"In the {ANSWER_COLUMN} column, type {options}. A row left blank is not used."


def parse_purpose(cell: Any) -> str:
    """Return `MEASURE` if a review sheet's purpose cell is "measure", and otherwise `TEACH`."""
    return MEASURE if normalize_name(cell_to_text(cell)) == MEASURE else TEACH


def resolve_answer(answers: Sequence[Any], predicted: Sequence[Any], labels: LabelSet) -> list[Any]:
    """Return `answers` with "ok" replaced by the `predicted` labels, and "none" removed.

    Neither is a keyword if a label has that name, and "none" is not one if labels are exclusive.

    answers (Sequence[Any]): The items of the answer cell, such as ["ok", "billing"].
    predicted (Sequence[Any]): The row's predicted labels, which "ok" expands to.
    """
    expansions = {ACCEPT_PREDICTION: predicted, NO_LABEL: []}
    names = []
    for answer in answers:
        text = unescape_formula(cell_to_text(answer))
        keyword = normalize_name(text)
        if keyword in expansions and keyword in _list_keywords(labels):
            names += [unescape_formula(cell_to_text(name)) for name in expansions[keyword]]
        else:
            names.append(text)
    return names

"""Export of an oracle's answers as a review sheet, for the user to correct."""

from pathlib import Path

from ..io import review_sheet
from ..io.columns import Row
from ..io.output_validation import InputPaths, check_replaceable
from ..io.readers import InputOptions
from ..io.writers import SHEET_FORMATS, check_output_file, write_sheet
from ..labels import LABEL_SEPARATOR, LabelSet
from .oracle_report import OracleAnswer


def check_answers_path(path: Path, inputs: InputPaths = ()) -> None:
    """Raise InputError unless `path` is new, or an oracle export with an empty answer column."""
    check_output_file(path, inputs, SHEET_FORMATS)
    check_replaceable(path, "an unchecked sheet of answers", _is_unchecked_sheet)


def write_answers(path: Path, answers: list[OracleAnswer], labels: LabelSet) -> int:
    """Write the oracle's valid answers to a review sheet at `path`, and return their count.

    Answers that differ from the model's prediction come first, as the most likely errors.
    """

    def is_agreed(answer: OracleAnswer) -> bool:
        """Return whether the oracle's labels, without ancestors, equal the model's prediction."""
        return set(labels.remove_ancestors(answer.labels or [])) == set(answer.predicted)

    check_answers_path(path)
    valid_answers = sorted((item for item in answers if item.labels is not None), key=is_agreed)
    write_sheet(path, [_build_row(answer, labels) for answer in valid_answers], labels)
    return len(valid_answers)


def _is_unchecked_sheet(path: Path) -> bool:
    """Return whether `path` is an oracle export with an empty answer column and no added column."""
    table = InputOptions(path).read_table()
    return (
        [column.name for column in table.columns] == list(review_sheet.BASE_COLUMN_WIDTHS)
        and table.get_distinct_values(review_sheet.PURPOSE_COLUMN) <= {review_sheet.MODEL_LABELLED}
        and not any(table.get_distinct_values(review_sheet.ANSWER_COLUMN))
    )


def _build_row(answer: OracleAnswer, labels: LabelSet) -> Row:
    """Return a review sheet row for one oracle `answer`, with a blank cell for the user's answer.

    The prediction cell has the oracle's labels. The next best cell has the fitted model's labels
    that differ from them.
    """
    oracle_labels = labels.remove_ancestors(answer.labels or [])
    differing_labels = [name for name in answer.predicted if name not in oracle_labels]
    return {
        review_sheet.TEXT_COLUMN: answer.text[: review_sheet.MAX_SHEET_CHARACTERS],
        review_sheet.PREDICTION_COLUMN: LABEL_SEPARATOR.join(oracle_labels),
        review_sheet.ANSWER_COLUMN: "",
        review_sheet.NEXT_BEST_COLUMN: LABEL_SEPARATOR.join(differing_labels),
        review_sheet.SCORE_COLUMN: None,
        review_sheet.PURPOSE_COLUMN: review_sheet.MODEL_LABELLED,
    }

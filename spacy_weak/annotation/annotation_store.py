"""The annotation page's answers, stored as a review sheet that is rewritten after every change."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import InputError
from ..features.fingerprints import compute_fingerprints
from ..io import review_sheet
from ..io.atomic_write import FileState, get_file_state
from ..io.cell_conversion import cell_to_text, is_blank
from ..io.columns import Column, Row
from ..io.readers import InputOptions
from ..io.table import Table, parse_label_cell
from ..io.writers import write_rows
from ..labels import LabelSet

ANSWER_SHEET_FORMATS = (".csv", ".tsv", ".jsonl")
# The columns that `annotate_rows` fills in, and that `evaluate` or `train` reads.
_DERIVED_COLUMNS = (
    review_sheet.PURPOSE_COLUMN,
    review_sheet.ROW_COUNT_COLUMN,
    review_sheet.CORPUS_ROW_COUNT_COLUMN,
)


def compute_keys(texts: Sequence[str]) -> list[int]:
    """Return an integer hash of each text, which identifies its row in the answer sheet.

    The hash is unchanged by a round trip through a spreadsheet program.
    """
    return compute_fingerprints(texts).tolist()


class AnswerSheet:
    """A review sheet that the user may also edit in another program.

    rows (dict[int, Row]): By their texts' keys, oldest first. A skipped text has no label.
    annotate_rows (Callable): Fills in derived cells after each read and before each write.
    """

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.rows: dict[int, Row] = {}
        self.annotate_rows: Callable[[dict[int, Row]], dict[int, Row]] = dict
        self._encoding = encoding
        self._columns = list(map(Column, review_sheet.COLUMN_WIDTHS))
        self._file_state: FileState = {}
        self._has_unsaved_cells = False

    def reload(self, get_labels: Callable[[Table], LabelSet]) -> bool:
        """Read the file again if it has changed and is not empty, and return whether it was read.

        get_labels (Callable): Returns the labels to validate the file's answers against.
        """
        state = get_file_state(self.path)
        if state == self._file_state or not any(byte_count for byte_count, _ in state.values()):
            return False
        table = InputOptions(
            self.path, review_sheet.TEXT_COLUMN, encoding=self._encoding
        ).read_table()
        if not table.is_sheet:
            raise InputError(
                f"Expected a new file or a sheet of answers, but '{self.path}' is something else: "
                f"it lacks one of the columns {review_sheet.TEXT_COLUMN}, "
                f"{review_sheet.PREDICTION_COLUMN} and {review_sheet.ANSWER_COLUMN}. "
                "Correct its header, or choose another path with --answers."
            )
        # The user may have retyped the headings with another case or spacing.
        standard_names = {
            column.name: name
            for name in review_sheet.COLUMN_WIDTHS
            for column in table.find_columns(name)[:1]
        }
        table.read_labelled(get_labels(table))
        renamed = (
            {standard_names.get(name, name): row[name] for name in row} for row in table.rows
        )
        rows = dict(zip(compute_keys(table.read_texts()), renamed, strict=True))
        if len(rows) < table.row_count:
            raise InputError(
                f"Expected one row per text in '{self.path}', but a text has several. Delete all "
                "but one of them."
            )
        self._columns = [
            Column(standard_names[column.name]) if column.name in standard_names else column
            for column in table.columns
        ]
        self._columns += [
            Column(name)
            for name in review_sheet.COLUMN_WIDTHS
            if name not in standard_names.values()
        ]
        self.rows = self.annotate_rows(rows)
        self._file_state = state
        self._has_unsaved_cells = any(
            cell_to_text(row.get(name)) != cell_to_text(self.rows[key].get(name))
            for key, row in rows.items()
            for name in _DERIVED_COLUMNS
        )
        return True

    def flush_derived_cells(self) -> None:
        """Rewrite the answer sheet if its computed columns are stale on disk.

        These columns are the purpose, the text's corpus frequency and the corpus size.
        """
        if self._has_unsaved_cells:
            self.update_rows({})

    def update_rows(self, changes: dict[int, Row | None]) -> dict[int, Row | None]:
        """Write each row of `changes` at the end of the file, or delete it if it is None.

        RETURNS (dict[int, Row | None]): The previous rows, in the same form.
        """
        rows = {key: row for key, row in self.rows.items() if key not in changes}
        rows |= {key: row for key, row in changes.items() if row is not None}
        rows = self.annotate_rows(rows)
        write_rows(self.path, self._columns, rows.values())
        previous_rows = {key: self.rows.get(key) for key in changes}
        self.rows = rows
        self._file_state = get_file_state(self.path)
        self._has_unsaved_cells = False
        return previous_rows


def parse_text(row: Row) -> str:
    """Return the row's text, without the quote that escapes a formula."""
    return review_sheet.unescape_formula(cell_to_text(row.get(review_sheet.TEXT_COLUMN)))


def parse_purpose(row: Row) -> str:
    """Return MEASURE if the row's `purpose` cell is "measure", and otherwise TEACH."""
    return review_sheet.parse_purpose(row.get(review_sheet.PURPOSE_COLUMN))


def is_sample_row(row: Row) -> bool:
    """Return whether an answer sheet `row` belongs to the random sample that measures accuracy.

    It does if its purpose is "measure", or if its corpus frequency cell is filled in.
    """
    return parse_purpose(row) == review_sheet.MEASURE or not is_blank(
        row.get(review_sheet.ROW_COUNT_COLUMN)
    )


def parse_answer(row: Row, labels: LabelSet) -> list[str] | None:
    """Return the row's answer as current label names, or None if the text was skipped."""
    if (answer := parse_label_cell(row.get(review_sheet.ANSWER_COLUMN), labels)) is None:
        return None
    predicted = parse_label_cell(row.get(review_sheet.PREDICTION_COLUMN), labels) or []
    names = review_sheet.resolve_answer(answer, predicted, labels)
    return [labels.names[column] for column in labels.find_gold_columns(names, "An answer")]

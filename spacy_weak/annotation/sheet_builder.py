"""Writing a review sheet: selected texts and their predictions, for a person to check."""

import shlex
from pathlib import Path

from spacy.tokens import Doc

from ..errors import InputError, check_range
from ..io import review_sheet
from ..io.byte_source import is_standard_stream
from ..io.columns import Row
from ..io.readers import InputOptions
from ..io.writers import SHEET_FORMATS, check_output_file, write_sheet
from ..labels import LABEL_SEPARATOR, LabelSet
from ..pipeline.column_selection import read_texts_for_model
from ..pipeline.loading import find_textcat, iter_annotated_batches, load_pipeline
from ..utils.formatting import escape_control_characters, format_count
from ..utils.limits import MAX_SHEET_ROWS
from .sampling import draw_random_sample, select_training_texts


def write_review_sheet(
    model: str,
    corpus: InputOptions,
    output_path: Path,
    *,
    purpose: str,
    row_count: int,
    seed: int,
    device: str | None,
    label_set: str | None = None,
) -> str:
    """Select up to `row_count` texts, write them to a new sheet, and return a summary.

    purpose (str): "teach" selects informative texts, and "measure" draws a random sample.
    """
    if purpose not in (review_sheet.TEACH, review_sheet.MEASURE):
        raise InputError(
            f"Expected --purpose to be teach or measure, but got {purpose!r}. Choose one of them."
        )
    check_range("review", "--rows", row_count, 1, MAX_SHEET_ROWS)
    check_range("review", "--seed", seed, 0, 2**32 - 1)
    check_output_file(output_path, [corpus.path], formats=SHEET_FORMATS)
    check_path_is_new(output_path)
    nlp = load_pipeline(model, device, label_set=label_set)
    textcat = find_textcat(nlp)
    texts = read_texts_for_model(textcat, corpus)
    if purpose == review_sheet.MEASURE:
        cells_by_text = draw_random_sample(textcat, texts, row_count, seed)
    else:
        selected_texts = select_training_texts(textcat, texts, row_count, seed)
        cells_by_text = {text: {} for text in selected_texts}
    if not cells_by_text:
        raise InputError(
            f"Expected unchecked texts in '{corpus.path}', but all candidates for this sheet "
            "were labelled examples in the fit. Pass a corpus with new texts."
        )
    sheet_texts = [text[: review_sheet.MAX_SHEET_CHARACTERS] for text in cells_by_text]
    batches = iter_annotated_batches(nlp, sheet_texts, len(sheet_texts))
    rows = [_build_row(doc, textcat.label_set, purpose) for docs in batches for doc in docs]
    rows = [row | cells for row, cells in zip(rows, cells_by_text.values(), strict=True)]
    # Selection is slow, so the file may have been created since the first check.
    check_path_is_new(output_path)
    write_sheet(output_path, rows, textcat.label_set)
    destination = "standard output" if is_standard_stream(output_path) else output_path
    return (
        f"Wrote {format_count(len(rows), 'text')} to {destination}, with purpose {purpose}.\n"
        f"{review_sheet.format_instructions(textcat.label_set)}\n"
        f"Save it, and {_format_next_step(model, output_path, purpose)}"
    )


def check_path_is_new(path: Path) -> None:
    """Raise `InputError` if `path` exists, unless it is a standard stream."""
    if path.exists() and not is_standard_stream(path):
        raise InputError(
            f"Expected a new file to write, but '{path}' exists and may contain answers. "
            "Choose another name, or move the file."
        )


def _build_row(doc: Doc, labels: LabelSet, purpose: str) -> Row:
    """Return a sheet row with the text, prediction, next best label, score and no answer."""
    predicted_names = labels.get_predicted_labels(doc.cats)
    alternative_names = [name for name in labels.leaf_names if name not in predicted_names]
    candidate_names = labels.leaf_names if labels.exclusive else labels.names
    return {
        review_sheet.TEXT_COLUMN: doc.text,
        review_sheet.PREDICTION_COLUMN: LABEL_SEPARATOR.join(predicted_names),
        review_sheet.ANSWER_COLUMN: "",
        review_sheet.NEXT_BEST_COLUMN: max(alternative_names, key=doc.cats.__getitem__, default=""),
        review_sheet.SCORE_COLUMN: round(max(doc.cats[name] for name in candidate_names), 2),
        review_sheet.PURPOSE_COLUMN: purpose,
    }


def _format_next_step(model: str, sheet_path: Path, purpose: str) -> str:
    """Return the instruction for using the sheet: `evaluate` for "measure", else `--examples`."""
    sheet = "SHEET" if is_standard_stream(sheet_path) else shlex.quote(str(sheet_path))
    if purpose == review_sheet.MEASURE:
        step = f"run: python -m spacy weak evaluate {shlex.quote(model)} {sheet}"
    else:
        step = f"train again with --examples {sheet}"
    return escape_control_characters(step)

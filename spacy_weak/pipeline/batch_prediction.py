"""Streaming a table through a pipeline, and writing its rows with the predicted labels."""

import time
from contextlib import closing
from itertools import chain
from pathlib import Path

from spacy.language import Language

from ..errors import InputError, format_values
from ..io.byte_source import ByteSource, is_standard_stream
from ..io.line_stream import LineStream
from ..io.output_validation import check_replaceable
from ..io.previous_predictions import is_previous_prediction
from ..io.readers import InputOptions
from ..io.table import Table
from ..io.writers import (
    check_format_limits,
    check_output_file,
    get_output_format,
    write_docs,
    write_rows,
)
from .column_selection import check_shared_columns, get_expected_columns, read_table_for_pipeline
from .loading import find_textcats, load_pipeline
from .prediction.line_prediction import LinePredictor
from .prediction.sentence_rows import resolve_sentence_mode, split_into_sentences
from .prediction.statistics import PredictionStatistics
from .prediction.table_predictor import TablePredictor, has_drifted, list_meta_fields


def predict_file(
    model: str,
    options: InputOptions,
    output_path: Path,
    *,
    device: str | None = None,
    code_path: Path | None = None,
    overwrite: bool = False,
    min_score: float | None = None,
    label_set: str | None = None,
    sentences: bool | None = None,
    formula_guard: bool = True,
    skip_malformed: bool = False,
) -> str:
    """Load a pipeline, write the input's rows with their predictions, and return a summary.

    code_path (Path | None): The file passed as --code, which `output_path` must not replace.
    overwrite (bool): Whether to replace a file that is not an earlier prediction of this input.
    sentences (bool | None): Whether to write a row per sentence. None lets the pipeline decide.
    skip_malformed (bool): Whether to continue after a malformed line of a stream.
    """
    start_time = time.perf_counter()
    check_output_file(output_path, [options.path, code_path])
    nlp = load_pipeline(model, device, min_score, label_set)
    sentences = resolve_sentence_mode(nlp, sentences)
    is_piped = is_standard_stream(options.path) and is_standard_stream(output_path)
    stream = _open_line_stream(nlp, options, skip_malformed) if is_piped else None
    if stream and stream.line_format:
        predictor = LinePredictor(
            nlp, options, stream, sentences=sentences, skip_malformed=skip_malformed
        )
        statistics = predictor.write_predictions()
        text_names = predictor.text_names
    else:
        table = _read_nonempty_table(nlp, options, stream.read_to_end() if stream else None)
        text_names = [column.name for column in table.text_columns]
        if sentences:
            table = split_into_sentences(table, nlp.lang or "xx")
        if not overwrite:
            _check_earlier_output(nlp, table, output_path)
        statistics = write_predictions(nlp, options, table, output_path, formula_guard)
    destination = "standard output" if is_standard_stream(output_path) else output_path
    detail = f"labelled by {'the sentences of ' if sentences else ''}{format_values(text_names)}"
    return statistics.summarize(destination, time.perf_counter() - start_time, detail)


def write_predictions(
    nlp: Language,
    options: InputOptions,
    table: Table,
    output_path: Path,
    formula_guard: bool = True,
) -> PredictionStatistics:
    """Write the rows of `table` with their predictions, in the format of `output_path`."""
    output_format = get_output_format(output_path)
    meta_fields = list_meta_fields(nlp)
    has_meta = meta_fields or options.meta_names
    read_meta = options.make_meta_reader(table, meta_fields) if has_meta else None
    predictor = TablePredictor(nlp, table, output_format, read_meta)
    check_format_limits(output_path, table, predictor.columns)
    escaped_cell_count = 0
    # Closing the generator ends its progress bar before any error is printed.
    if output_format == ".spacy":
        with closing(predictor.iter_doc_batches()) as doc_batches:
            write_docs(output_path, doc_batches)
    else:
        with closing(predictor.iter_row_batches()) as row_batches:
            rows = chain.from_iterable(row_batches)
            escaped_cell_count = write_rows(
                output_path, predictor.columns, rows, formula_guard=formula_guard
            )
    statistics = predictor.collect_statistics()
    statistics.escaped_cell_count = escaped_cell_count
    statistics.drifted_file_count = int(has_drifted(nlp, predictor.drift_sample))
    return statistics


def _open_line_stream(nlp: Language, options: InputOptions, skip_malformed: bool) -> LineStream:
    """Read the start of standard input. Raise `InputError` if `skip_malformed` cannot apply."""
    check_shared_columns(nlp, options)
    candidate_names = get_expected_columns(find_textcats(nlp)[0], options).list_candidate_names()
    stream = LineStream(options, candidate_names, assume_json_lines=skip_malformed)
    if skip_malformed and not stream.line_format:
        raise InputError(
            "Expected uncompressed JSONL or one text per line for --skip-malformed, but standard "
            "input is in a format that is read whole. Convert it, or omit --skip-malformed."
        )
    return stream


def _read_nonempty_table(nlp: Language, options: InputOptions, source: ByteSource | None) -> Table:
    """Read the input by the pipeline's columns. Raise `InputError` if it has no rows."""
    table = read_table_for_pipeline(nlp, options, source)
    if not table.row_count:
        raise InputError(
            f"Expected rows in {table.source.name}, but it holds none. Check the file."
        )
    return table


def _check_earlier_output(nlp: Language, table: Table, output_path: Path) -> None:
    """Raise `InputError` if `output_path` is a file other than earlier predictions for `table`."""
    set_names = [textcat.name for textcat in find_textcats(nlp)]
    check_replaceable(
        output_path,
        "earlier predictions",
        lambda path: is_previous_prediction(path, table, set_names),
        "pass --overwrite",
    )

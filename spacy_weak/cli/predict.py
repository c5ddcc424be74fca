"""The `weak predict` command."""

from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import import_code
from typer import Argument, Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    Code,
    Device,
    Encoding,
    Format,
    MetaColumn,
    MinScore,
    PairColumn,
    Pipeline,
    Sheet,
    TextColumn,
    TextFile,
)

LabelSetName = Annotated[
    str | None, Option(metavar="NAME", help="The label set to use, if the pipeline has several.")
]


def predict(
    model: Pipeline,
    input: TextFile,
    output: Annotated[
        Path,
        Argument(
            help="The CSV, TSV, XLSX, Parquet, JSONL, JSON or .spacy file to write, or - for "
            "JSONL on standard output."
        ),
    ] = Path("-"),
    text_column: TextColumn = None,
    pair_column: PairColumn = None,
    meta_column: MetaColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    min_score: MinScore = None,
    label_set: LabelSetName = None,
    sentences: Annotated[
        bool | None,
        Option(
            "--sentences/--no-sentences",
            help="Write a row per sentence, with its offsets. Default: only for a pipeline that "
            "was fitted on spans.",
        ),
    ] = None,
    no_formula_guard: Annotated[
        bool,
        Option(
            "--no-formula-guard",
            help="In CSV and TSV, add no ' before a cell that starts with =, +, - or @. A "
            "spreadsheet would run such a cell as a formula.",
        ),
    ] = False,
    skip_malformed: Annotated[
        bool,
        Option(
            "--skip-malformed",
            help="With - as INPUT and OUTPUT, report a malformed line and continue.",
        ),
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace OUTPUT even if `predict` did not write it.")
    ] = False,
    ray: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Run on the Ray cluster at this address. INPUT must be a directory of Parquet or "
            "JSONL files, and OUTPUT a new directory.",
        ),
    ] = None,
    device: Device = None,
    code: Code = None,
) -> None:
    """Classify the texts in a file.

    The output has the input's rows, with the added columns predicted_label and predicted_score.
    With - as INPUT and OUTPUT, each line of JSONL or plain text is answered as it arrives.
    """
    from ..errors import InputError
    from ..io.readers import InputOptions, combine_text_columns
    from ..pipeline.batch_prediction import predict_file
    from ..pipeline.ray_prediction import predict_directory

    import_code(code)
    with handle_cli_errors():
        options = InputOptions(
            input,
            text_column=combine_text_columns(text_column, pair_column),
            sheet=sheet,
            file_format=file_format,
            meta_column=meta_column,
            encoding=encoding or None,
        )
        if skip_malformed and not input == output == Path("-"):
            raise InputError(
                f"Expected - as INPUT and OUTPUT for --skip-malformed, but got '{input}' and "
                f"'{output}'. Redirect the files: predict MODEL - - < in.jsonl > out.jsonl"
            )
        if ray is None:
            summary = predict_file(
                model,
                options,
                output,
                device=device,
                code_path=code,
                overwrite=overwrite,
                min_score=min_score,
                label_set=label_set,
                sentences=sentences,
                formula_guard=not no_formula_guard,
                skip_malformed=skip_malformed,
            )
        else:
            summary = predict_directory(
                model,
                options,
                output,
                address=ray,
                device=device,
                code_path=code,
                min_score=min_score,
                label_set=label_set,
                sentences=sentences,
            )
        typer.echo(summary, err=output == Path("-"))

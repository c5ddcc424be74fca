"""The `weak review` command."""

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
    PairColumn,
    Pipeline,
    Sheet,
    TextColumn,
    TextFile,
)
from .predict import LabelSetName


def review(
    model: Pipeline,
    corpus: TextFile,
    output: Annotated[
        Path, Argument(help="The XLSX, CSV, TSV, JSONL or JSON file to write. It must not exist.")
    ],
    purpose: Annotated[
        str,
        Option(
            help="teach selects informative, varied texts for training. measure draws a random "
            "sample for evaluation."
        ),
    ] = "teach",
    rows: Annotated[int, Option(help="The number of texts in the sheet.")] = 100,
    seed: Annotated[int, Option(help="The random seed for selecting texts.")] = 0,
    text_column: TextColumn = None,
    pair_column: PairColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    label_set: LabelSetName = None,
    device: Device = None,
    code: Code = None,
) -> None:
    """Write a sheet of predictions to check by hand.

    Pass the completed sheet to `train --examples` or to `evaluate`.
    """
    from ..annotation.sheet_builder import write_review_sheet
    from ..io.readers import InputOptions, combine_text_columns

    import_code(code)
    with handle_cli_errors():
        options = InputOptions(
            corpus,
            text_column=combine_text_columns(text_column, pair_column),
            sheet=sheet,
            file_format=file_format,
            encoding=encoding or None,
        )
        summary = write_review_sheet(
            model,
            options,
            output,
            purpose=purpose,
            row_count=rows,
            seed=seed,
            device=device,
            label_set=label_set,
        )
        typer.echo(summary, err=output == Path("-"))

"""The `weak evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import import_code
from typer import Argument, Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    AllowEmpty,
    Code,
    Device,
    Encoding,
    Format,
    LabelColumn,
    MetaColumn,
    PairColumn,
    Pipeline,
    Sheet,
    TextColumn,
)
from .predict import LabelSetName


def evaluate(
    model: Pipeline,
    labelled_file: Annotated[
        Path, Argument(help="A completed review sheet, or a file of texts with a label column.")
    ],
    output: Annotated[Path | None, Option(help="A JSON file to write the scores to.")] = None,
    text_column: TextColumn = None,
    pair_column: PairColumn = None,
    meta_column: MetaColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    label_column: LabelColumn = None,
    label_set: LabelSetName = None,
    allow_empty: AllowEmpty = False,
    target_accuracy: Annotated[
        float | None,
        Option(help="Find the lowest --min-score that reaches this accuracy, such as 0.95."),
    ] = None,
    against: Annotated[
        str | None, Option(metavar="OLD", help="An earlier pipeline to compare MODEL with.")
    ] = None,
    corpus: Annotated[
        Path | None,
        Option(
            help="The corpus that the labelled texts were drawn from. If they have no row_count "
            "column, each is weighted by its number of rows in this file."
        ),
    ] = None,
    device: Device = None,
    code: Code = None,
) -> None:
    """Score a pipeline on labelled texts.

    With several label sets, each is scored on the column that has its name.
    """
    from ..evaluation.evaluator import EvaluationOptions, evaluate_file
    from ..io.readers import InputOptions, combine_text_columns

    import_code(code)
    with handle_cli_errors():
        source = InputOptions(
            labelled_file,
            combine_text_columns(text_column, pair_column),
            sheet,
            file_format,
            meta_column,
            encoding or None,
        )
        options = EvaluationOptions(
            output=output,
            label_column=label_column,
            label_set=label_set,
            allow_empty=allow_empty,
            target_accuracy=target_accuracy,
            against=against,
            device=device,
            corpus=corpus,
            code=code,
        )
        typer.echo(evaluate_file(model, source, options))

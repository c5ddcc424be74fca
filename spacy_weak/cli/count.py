"""The `weak count` command."""

from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import import_code
from typer import Option

from .common.error_handling import handle_cli_errors
from .common.options import (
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
    TextFile,
)
from .predict import LabelSetName


def count(
    model: Pipeline,
    file: TextFile,
    by: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="Count by this column's values, or by --period of its dates."
        ),
    ] = None,
    period: Annotated[
        str | None, Option(help="Count by day, week, month, quarter or year of a date column.")
    ] = None,
    date_order: Annotated[
        str | None,
        Option(help="dmy, mdy or ymd, for dates such as 03/04/2025. Default: from the column."),
    ] = None,
    checked: Annotated[
        Path | None,
        Option(
            metavar="SHEET",
            help="A completed sheet from `review --purpose measure`, or the answers of `teach`. "
            "It corrects the counts for the model's mistakes, and gives intervals.",
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        Option(help="An HTML page with charts, or an XLSX, CSV or TSV file. Can be repeated."),
    ] = None,
    no_texts: Annotated[
        bool, Option("--no-texts", help="Quote none of the file's texts in any output.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace --output even if `count` did not write it.")
    ] = False,
    label_set: LabelSetName = None,
    text_column: TextColumn = None,
    pair_column: PairColumn = None,
    meta_column: MetaColumn = None,
    label_column: LabelColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    device: Device = None,
    code: Code = None,
) -> None:
    """Count each label's rows in a file, in total and by group or period."""
    from ..counting.grouping import GroupingOptions
    from ..counting.runner import CountOptions, count_file
    from ..io.readers import InputOptions, combine_text_columns

    import_code(code)
    with handle_cli_errors():
        source = InputOptions(
            file,
            text_column=combine_text_columns(text_column, pair_column),
            sheet=sheet,
            file_format=file_format,
            meta_column=meta_column,
            encoding=encoding or None,
        )
        options = CountOptions(
            grouping=GroupingOptions(by, period, date_order),
            checked=checked,
            label_column=label_column,
            label_set=label_set,
            outputs=output or (),
            no_texts=no_texts,
            overwrite=overwrite,
            device=device,
            code=code,
        )
        typer.echo(count_file(model, source, options))

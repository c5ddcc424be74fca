"""The `weak audit` command."""

from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import parse_config_overrides
from typer import Argument, Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    Device,
    Encoding,
    Format,
    LabelColumn,
    Lang,
    NoClean,
    Sheet,
    TextColumn,
    build_component_settings,
)


def audit(
    context: typer.Context,
    labelled_file: Annotated[
        Path, Argument(help="A file of texts with one label each, or - for standard input.")
    ],
    output: Annotated[
        Path, Argument(help="The XLSX, CSV, TSV, JSONL or JSON file to write. It must not exist.")
    ],
    rows: Annotated[
        int | None,
        Option(help="The number of rows to write. Default: all whose label is probably wrong."),
    ] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    lang: Lang = None,
    no_clean: NoClean = False,
    device: Device = None,
) -> None:
    """Write a sheet of the rows whose label is probably wrong, with a suggested label.

    Pass the labelled file and the corrected sheet to `train --examples`. To use another encoder,
    add --components.weak_textcat.model.encoder NAME.
    """
    from ..annotation.audit import write_audit_sheet
    from ..io.readers import InputOptions
    from ..pipeline.builder import PipelineBuilder

    with handle_cli_errors():
        builder = PipelineBuilder(
            config_name="default",
            overrides=parse_config_overrides(context.args),
            labels=None,
            lang=lang,
            settings=build_component_settings(other=None, multi_label=False, no_clean=no_clean),
            encoding=None,
        )
        options = InputOptions(
            labelled_file,
            text_column=text_column,
            sheet=sheet,
            file_format=file_format,
            encoding=encoding or None,
        )
        summary = write_audit_sheet(
            builder, options, output, label_column=label_column, row_count=rows, device=device
        )
        typer.echo(summary, err=output == Path("-"))

"""The `weak prepare` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from .common.error_handling import handle_cli_errors
from .common.options import (
    Encoding,
    Format,
    MetaColumn,
    PairColumn,
    Sheet,
    TextColumn,
    TextFile,
)


def prepare(
    corpus: TextFile,
    output: Annotated[Path, Argument(help="The JSONL file to write.")],
    text_column: TextColumn = None,
    pair_column: PairColumn = None,
    meta_column: MetaColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
) -> None:
    """Validate a corpus, and write only its texts and metadata.

    This is the first step of the spaCy project.
    """
    from ..io.readers import InputOptions, combine_text_columns
    from ..pipeline.fit_data import format_source, prepare_corpus
    from ..utils.formatting import format_count

    with handle_cli_errors():
        options = InputOptions(
            corpus,
            text_column=combine_text_columns(text_column, pair_column),
            sheet=sheet,
            file_format=file_format,
            meta_column=meta_column,
            encoding=encoding or None,
        )
        text_count = prepare_corpus(options, output)
        typer.echo(
            f"Wrote {format_count(text_count, 'text')} from {format_source(corpus)} to {output}.",
            err=output == Path("-"),
        )

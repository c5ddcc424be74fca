"""The `weak explain` command."""

import os
import sys
from dataclasses import asdict
from typing import Annotated

import typer
from spacy.cli._util import import_code
from typer import Argument, Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    Code,
    Device,
    Encoding,
    Pipeline,
)
from .predict import LabelSetName


def explain(
    model: Pipeline,
    text: Annotated[
        str, Argument(help="The text to explain, or - to read it from standard input.")
    ],
    pair: Annotated[str | None, Option(help="The second text, for a pair model.")] = None,
    top: Annotated[int, Option(help="The number of highest-scoring labels to explain.")] = 2,
    as_json: Annotated[bool, Option("--json", help="Print all spans as JSON.")] = False,
    label_set: LabelSetName = None,
    encoding: Encoding = None,
    device: Device = None,
    code: Code = None,
) -> None:
    """Show which words raised or lowered the scores of a text's top labels."""
    from ..io.cell_conversion import to_json
    from ..io.readers import combine_text_columns
    from ..pairs import join_pair
    from ..pipeline.loading import find_textcat, load_pipeline
    from ..pipeline.readers import check_columns
    from ..utils.formatting import escape_surrogates

    import_code(code)
    with handle_cli_errors():
        text = _read_text_argument(text, encoding or None)
        textcat = find_textcat(load_pipeline(model, device, label_set=label_set))
        check_columns(textcat.model, combine_text_columns(None, pair))
        explanation = textcat.explain(join_pair(text, pair) if pair else text, top=top)
        if as_json:
            # The fields of `Explanation` are documented, and so are the keys of this JSON.
            typer.echo(escape_surrogates(to_json(asdict(explanation))))
        else:
            use_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
            typer.echo(explanation.format_for_terminal(use_color))


def _read_text_argument(text: str, encoding: str | None) -> str:
    """Return `text`, or the content of standard input if it is "-". Reject an empty text."""
    from ..errors import InputError
    from ..io.byte_source import ByteSource, is_standard_stream
    from ..io.text_decoding import read_text
    from ..utils.limits import MAX_EXPLAINED_CHARACTERS

    if is_standard_stream(text):
        text = read_text(ByteSource(text, encoding=encoding), MAX_EXPLAINED_CHARACTERS).rstrip()
    if not text.strip():
        raise InputError(
            "Expected a text to explain, but it is empty. Put it in quotes, or pass - and pipe it."
        )
    return text

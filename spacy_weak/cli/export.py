"""The `weak export` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import import_code
from typer import Argument, Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    Code,
    MinScore,
    Pipeline,
)
from .predict import LabelSetName


def export(
    model: Pipeline,
    output_directory: Annotated[
        Path, Argument(metavar="DIRECTORY", help="The directory for the wheel and the model files.")
    ],
    name: Annotated[
        str | None,
        Option(help="The package name, for pip and spacy.load. Default: LANG_MODEL_standalone."),
    ] = None,
    version: Annotated[str, Option(help="The package version.")] = "0.1.0",
    min_score: MinScore = None,
    label_set: LabelSetName = None,
    if_possible: Annotated[
        bool,
        Option("--if-possible", help="Exit successfully if the model does not support export."),
    ] = False,
    code: Code = None,
) -> None:
    """Build a wheel that predicts without torch, transformers or spacy-weak."""
    import_code(code)
    with handle_cli_errors():
        typer.echo(
            export_pipeline(
                model, output_directory, name, version, min_score, if_possible, label_set=label_set
            )
        )


def export_pipeline(
    model: str,
    output_directory: Path,
    name: str | None,
    version: str,
    min_score: float | None,
    if_possible: bool,
    *,
    label_set: str | None = None,
) -> str:
    """Export a pipeline, and return the message for the user. The arguments are as for `export`.

    With `if_possible`, a model that cannot be exported gives a message instead of an error.
    """
    from ..export.pipeline_export import UnsupportedModelError, write_export
    from ..inference.standalone import file_names
    from ..io.atomic_write import get_file_state

    try:
        wheel_path, name = write_export(
            model,
            output_directory,
            name=name,
            version=version,
            min_score=min_score,
            label_set=label_set,
        )
    except UnsupportedModelError as error:
        if not if_possible:
            raise
        message = "No standalone wheel was built."
        if get_file_state(output_directory):
            message += f" The wheel in {output_directory} is of an earlier model."
        return f"{message} {error}"
    return (
        f"Wrote {wheel_path} ({wheel_path.stat().st_size / 1e6:.1f} MB), and its model's files to "
        f"{output_directory / file_names.MODEL_DIRECTORY}.\n"
        f"Install it with: pip install {shlex.quote(str(wheel_path))}\n"
        f'Load it with: spacy.load("{name}")'
    )

"""The `weak init` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from .common.error_handling import handle_cli_errors


def init(
    output_directory: Annotated[
        Path, Argument(metavar="FOLDER", help="The directory to create the project in.")
    ],
) -> None:
    """Create a spaCy project with project.yml, the configs and a sample corpus."""
    from ..pipeline.project_template import copy_template

    with handle_cli_errors():
        copy_template(output_directory)
        typer.echo(
            f"Created a project in {output_directory}. Set the corpus and labels in its "
            "project.yml, or run it on the sample:\n"
            f"  python -m spacy project run all {shlex.quote(str(output_directory))}"
        )

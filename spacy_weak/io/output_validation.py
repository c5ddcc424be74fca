"""Checks that an output neither goes inside a pipeline nor overwrites an input or a user's file."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from .atomic_write import check_writable
from .byte_source import is_standard_stream

# The paths that a command reads. None represents an omitted option.
InputPaths = Sequence[str | Path | None]


def is_pipeline(directory: Path) -> bool:
    """Return whether `directory` contains a saved spaCy pipeline."""
    return all((directory / name).exists() for name in ("config.cfg", "meta.json", "tokenizer"))


def check_output_path(path: Path, inputs: InputPaths) -> None:
    """Raise `InputError` if `path` is inside a pipeline, overlaps an input or is not writable."""
    check_outside_pipelines(path)
    _check_not_input(path, inputs)
    check_writable(path)


def check_outside_pipelines(path: Path, planned_pipeline: Path | None = None) -> None:
    """Raise `InputError` if `path` is inside a pipeline's directory.

    A file there would be packaged with the pipeline, and would stop the next fit from replacing it.

    planned_pipeline (Path | None): A directory in which a pipeline is about to be saved.
    """
    resolved = path.resolve()
    directories = [resolved, *resolved.parents] if planned_pipeline else [*resolved.parents]
    if path.is_symlink():
        # Packaging follows a symbolic link inside a pipeline.
        directories += (path.parent.resolve() / path.name).parents
    for directory in directories:
        if is_pipeline(directory) or (planned_pipeline and directory == planned_pipeline.resolve()):
            raise InputError(
                f"Expected a path outside the pipeline, but '{path}' would be part of "
                f"'{directory}' and would ship with it. Choose a path outside that directory."
            )


def _check_not_input(path: Path, inputs: InputPaths) -> None:
    """Raise `InputError` if `path` exists and is, contains or is inside one of `inputs`.

    File identities are compared rather than names, to account for links and letter case.
    """
    if not path.exists():
        return
    for input_path in filter(None, inputs):
        try:
            overlap = _describe_overlap(path, input_path)
        except OSError:
            continue  # An input may not exist, and standard input may have no file descriptor.
        if overlap:
            raise InputError(
                f"Expected a new output path, but '{path}' {overlap} the input '{input_path}'. "
                "Choose another name."
            )


def _describe_overlap(path: Path, input_path: str | Path) -> str | None:
    """Return whether `path` "is", "is in" or "holds" `input_path`, or None if they are disjoint."""
    if is_standard_stream(input_path):
        return "is" if os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno())) else None
    if path.samefile(input_path):
        return "is"
    if any(parent.samefile(input_path) for parent in path.resolve().parents):
        return "is in"
    return "holds" if any(map(path.samefile, Path(input_path).resolve().parents)) else None


def check_replaceable(
    path: Path,
    description: str,
    is_previous_output: Callable[[Path], bool],
    advice: str = "move that file",
) -> None:
    """Raise `InputError` if `path` is a non-empty file other than the command's previous output.

    description (str): The previous output's name in the message, such as "earlier scores".
    advice (str): The remedy that the message offers in addition to choosing another name.
    """
    if is_standard_stream(path) or not path.is_file() or not path.stat().st_size:
        return
    # A file that cannot be parsed is not a previous output.
    with suppress(InputError, ValueError):
        if is_previous_output(path):
            return
    raise InputError(
        f"Expected a new file or {description} to replace, but '{path}' is something else, or has "
        f"been added to. Choose another name, or {advice}."
    )

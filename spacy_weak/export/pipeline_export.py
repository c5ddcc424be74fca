"""Exporting a saved pipeline as a standalone wheel and a directory of model files."""

import re
from pathlib import Path

from ..errors import InputError
from ..inference.standalone import file_names
from ..io.atomic_write import get_file_state, write_atomically
from ..io.output_validation import check_output_path
from ..pipeline.loading import find_textcats, load_pipeline
from ..utils.progress import show_progress
from .model_writer import get_export_kinds, write_model
from .output_validation import check_export_directory
from .wheel_builder import build_wheel, normalize_version, validate_package_name

MAX_MODEL_NAME_CHARACTERS = 60


class UnsupportedModelError(InputError):
    """The pipeline is valid, but has no standalone form."""


def write_export(
    model: str,
    output_directory: Path,
    *,
    name: str | None,
    version: str,
    min_score: float | None,
    label_set: str | None = None,
) -> tuple[Path, str]:
    """Replace `output_directory` with an export, and return the wheel's path and package name.

    name (str | None): The package name. None derives it from the language and `model`.
    min_score (float | None): Replaces the pipeline's `min_score`, unless it is None.
    label_set (str | None): The only label set to export. None exports them all.
    """
    version = normalize_version(version)
    check_output_path(output_directory, [model])
    expected_state = get_file_state(output_directory)
    nlp = load_pipeline(model, None, min_score, label_set)
    check_export_directory(output_directory, nlp.path or Path(model))
    name = validate_package_name(name or _make_default_name(model, find_textcats(nlp)[0].lang))
    try:
        export_kinds = get_export_kinds(nlp)
    except InputError as error:
        raise UnsupportedModelError(str(error)) from None
    with (
        write_atomically(output_directory, expected_state) as temporary_directory,
        show_progress("Exporting", 2, "steps") as progress,
    ):
        write_model(temporary_directory / file_names.MODEL_DIRECTORY, nlp, name, version)
        progress.update()
        wheel_name = build_wheel(temporary_directory, export_kinds, name, version)
        progress.update()
    return output_directory / wheel_name, name


def _make_default_name(model: str, lang: str) -> str:
    """Return the package name `<lang>_<model name>_standalone`, in lower-case ASCII."""
    model_name = Path(model).resolve().name.lower()[:MAX_MODEL_NAME_CHARACTERS]
    return "_".join([*re.findall("[a-z0-9]+", f"{lang} {model_name}"), "standalone"])

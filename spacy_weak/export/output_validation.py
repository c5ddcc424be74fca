"""Checking that an export's output directory holds only files that an export wrote."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import srsly

from ..errors import InputError, format_values
from ..inference.standalone import file_names
from ..io.atomic_write import FINDER_METADATA_FILE
from ..pipeline.license_notices import NOTICES_FILE, read_user_notices
from .model_writer import USER_LICENSE_FILE

_GENERATED_FILES = (file_names.SETTINGS, file_names.META, file_names.TOKENIZER, file_names.WEIGHTS)
_GRAPH_PATTERN = re.compile(file_names.GRAPH.replace(".", r"\.").format(r"\d+"))
_SET_PREFIX_PATTERN = re.compile("^" + file_names.SET_PREFIX.format(r"\d+"))
_READ_ERRORS = (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile)


def check_export_directory(output_directory: Path, pipeline_directory: Path) -> None:
    """Raise InputError unless `output_directory` is absent, empty or an unmodified export."""
    paths = {path for path in output_directory.rglob("*") if path.name != FINDER_METADATA_FILE}
    # A directory that cannot be read as an export belongs to the user.
    with suppress(*_READ_ERRORS):
        paths -= _list_exported_paths(output_directory, pipeline_directory)
    if paths or output_directory.is_file():
        names = sorted(path.relative_to(output_directory).as_posix() for path in paths)
        problem = f"holds {format_values(names, 3)}" if names else "is a file"
        raise InputError(
            f"Expected a new directory or an unchanged export to replace, but '{output_directory}' "
            f"{problem}. Choose another directory, or move that away. To ship a "
            f"{USER_LICENSE_FILE}, put it in the pipeline's directory."
        )


def _list_exported_paths(output_directory: Path, pipeline_directory: Path) -> set[Path]:
    """Return the paths in `output_directory` that an export wrote and that are safe to replace.

    Model files are compared with their copies in the wheel. If the wheel is missing, the files that
    a new export would write again are returned.
    """
    model_directory = output_directory / file_names.MODEL_DIRECTORY
    meta = srsly.read_json(model_directory / file_names.META)
    wheel_name = re.sub("_+", "_", meta["name"]).lower()
    wheel_path = output_directory / f"{wheel_name}-{meta['version']}-py3-none-any.whl"
    paths = [path for path in model_directory.iterdir() if path.is_file()]
    if not wheel_path.exists():
        paths = [path for path in paths if _is_reproducible(path, pipeline_directory)]
        return {model_directory, *paths}
    # The wheel has a copy of each file as it was exported.
    with zipfile.ZipFile(wheel_path) as wheel:
        originals = zipfile.Path(wheel) / meta["name"] / file_names.MODEL_DIRECTORY
        paths = [
            path
            for path in paths
            if _is_copy(path, originals / path.name)
            or (path.name == USER_LICENSE_FILE and _is_reproducible(path, pipeline_directory))
        ]
    return {model_directory, wheel_path, *paths}


def _is_reproducible(path: Path, pipeline_directory: Path) -> bool:
    """Return whether exporting the pipeline writes a replacement for `path`."""
    if path.name == USER_LICENSE_FILE:
        return _is_copy(path, pipeline_directory / USER_LICENSE_FILE)
    if path.name == NOTICES_FILE:
        return read_user_notices(path) in read_user_notices(pipeline_directory / NOTICES_FILE)
    name = _SET_PREFIX_PATTERN.sub("", path.name)
    return name in _GENERATED_FILES or bool(_GRAPH_PATTERN.fullmatch(name))


def _is_copy(path: Path, original: Path | zipfile.Path) -> bool:
    """Return whether `original` is a file with the same bytes as `path`."""
    return original.is_file() and original.read_bytes() == path.read_bytes()

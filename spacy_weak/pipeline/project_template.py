"""The spaCy project that ships with the package: project.yml, the configs and a sample."""

from pathlib import Path

from ..errors import InputError, format_values
from ..io.atomic_write import write_atomically
from ..io.output_validation import check_output_path

_ASSET_NAMES = ("README.md", "empty.csv", "labelled.csv", "labels.txt", "messages.csv")


def get_template_directory() -> Path:
    """Return the directory of project.yml: inside an installed package, or a checkout's root."""
    package_directory = Path(__file__).parents[1]
    installed_directory = package_directory / "template"
    return installed_directory if installed_directory.is_dir() else package_directory.parent


def copy_template(output_directory: Path) -> None:
    """Copy the project to `output_directory`. Raise `InputError` if a file there differs."""
    template_directory = get_template_directory()
    source_paths = [
        template_directory / "project.yml",
        *sorted(template_directory.glob("configs/*.cfg")),
        *(template_directory / "assets" / name for name in _ASSET_NAMES),
    ]
    contents_by_path = {
        output_directory / path.relative_to(template_directory): path.read_bytes()
        for path in source_paths
    }
    for path in contents_by_path:
        check_output_path(path, ())
    modified_paths = [
        str(path)
        for path, content in contents_by_path.items()
        if path.exists() and path.read_bytes() != content
    ]
    if modified_paths:
        raise InputError(
            "Expected a directory without a project, but it has its own version of "
            f"{format_values(modified_paths)}. Choose another directory."
        )
    for path, content in contents_by_path.items():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)

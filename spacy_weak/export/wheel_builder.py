"""Building the wheel: the model's files, and a copy of the code that predicts with them."""

import json
import keyword
import re
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from build import BuildBackendException, ProjectBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pyproject_hooks import quiet_subprocess_runner

from ..errors import InputError, format_error
from ..inference.standalone import file_names
from ..pipeline.license_notices import NOTICES_FILE
from .model_writer import USER_LICENSE_FILE

# The code that every wheel gets a copy of. tests/inference/test_imports.py checks its imports.
RUNTIME_MODULES = ("errors.py",)
RUNTIME_PACKAGES = ("utils", "labels", "text", "inference")
_COMMON_DEPENDENCIES = (
    "spacy",
    "thinc",
    "numpy",
    "srsly",
    "murmurhash",
    "tqdm",
    "safetensors",
    "emoji",
    "selectolax",
)
# The distributions that a wheel requires, by the export's `kind`.
DEPENDENCIES = {
    file_names.ENCODER_KIND: (*_COMMON_DEPENDENCIES, "tokenizers", "onnxruntime", "joblib"),
    file_names.TABLE_KIND: (*_COMMON_DEPENDENCIES, "model2vec-rs"),
}

_SOURCE_DIRECTORY = Path(__file__).parents[1]
_NAME_PATTERN = re.compile(r"[a-zA-Z](_*[a-zA-Z0-9])*")
_SUMMARY = "A standalone spaCy text classifier, exported by spacy-weak"
_SERVE_MARKER = 'extra == "serve"'
_CODE_LICENSE_FILE = "LICENSE_CODE"
_LICENSE_METADATA_PATH = "licenses/LICENSE"
_INIT_TEMPLATE = '''"""{summary}."""

from .inference.standalone.loading import load

__all__ = ["load"]
'''
_SERVE_MODULE = '''"""Serve the model over HTTP."""

from .inference.standalone.serving import main

if __name__ == "__main__":
    main()
'''
_PYPROJECT_TEMPLATE = """\
[project]
name = "{name}"
version = "{version}"
description = "{summary}"
requires-python = "{python}"
dependencies = {dependencies}
license-files = ["LICENSE*"]

[project.optional-dependencies]
serve = {serve_dependencies}

[project.entry-points]
spacy_models.{name} = "{name}"
spacy_factories.{name}_textcat = "{name}.inference.standalone.loading:make_textcat"

[tool.setuptools]
packages.find.include = ["{name}*"]
package-data.{name} = ["{model_directory}/*"]
"""


def validate_package_name(name: str) -> str:
    """Validate and return `name`. It is also the import name, so it must shadow no package."""
    if not _NAME_PATTERN.fullmatch(name) or keyword.iskeyword(name) or len(name) > 100:
        raise InputError(
            "Expected --name to be letters, digits and inner underscores, as in "
            f"ticket_sorter, but got {name!r:.120}. Choose another."
        )
    if _is_library_name(name):
        raise InputError(
            f"Expected a --name that shadows no package, but {name!r} is a library's. "
            "Choose another."
        )
    # The packages on the target machine are unknown, but most import names are one word.
    if "_" not in name:
        raise InputError(
            f"Expected --name to be two or more words joined by '_', but got {name!r}, which could "
            f"shadow a package on another machine. Choose another, such as {name}_textcat."
        )
    return name


def _is_library_name(name: str) -> bool:
    """Return whether `name` is a standard module, a dependency or an installed package.

    An installed wheel that spacy-weak exported does not count.
    """
    requirements = [Requirement(line).name for line in _find_distribution().requires or []]
    reserved_names = {*sys.stdlib_module_names, *requirements}
    normalized_name = canonicalize_name(name)
    if normalized_name in map(canonicalize_name, reserved_names):
        return True
    owners = [name] if any(metadata.distributions(name=name)) else []
    for module, distributions in metadata.packages_distributions().items():
        if canonicalize_name(module) == normalized_name:
            owners += distributions
    # An installed export may be rebuilt under its name.
    return any(metadata.metadata(owner).get("Summary") != _SUMMARY for owner in owners)


def _find_distribution() -> metadata.Distribution:
    """Return the installed spacy-weak distribution that has a licence, or raise InputError.

    A checkout's egg-info may precede it on the path, and has no licence.
    """
    for distribution in metadata.distributions(name="spacy-weak"):
        if distribution.read_text(_LICENSE_METADATA_PATH):
            return distribution
    raise InputError(
        "Expected an installed spacy-weak with its LICENSE, which the wheel must include, but "
        "found none. Install it again with pip."
    )


def normalize_version(version: str) -> str:
    """Return `version` in the normal form of PEP 440, or raise InputError."""
    try:
        return str(Version(version))
    except InvalidVersion:
        raise InputError(
            f"Expected --version to be like 1.2.0, but got {version!r:.60}. Correct it."
        ) from None


def build_wheel(directory: Path, export_kinds: list[str], name: str, version: str) -> str:
    """Build a wheel in `directory` from the model files there, and return its file name."""
    with tempfile.TemporaryDirectory() as project_directory:
        package_directory = Path(project_directory, name)
        shutil.copytree(
            directory / file_names.MODEL_DIRECTORY, package_directory / file_names.MODEL_DIRECTORY
        )
        _copy_runtime(package_directory)
        _write_project_files(Path(project_directory), export_kinds, name, version)
        try:
            builder = ProjectBuilder(project_directory, runner=quiet_subprocess_runner)
            return Path(builder.build("wheel", directory)).name
        except BuildBackendException as error:
            raise InputError(
                f"Expected setuptools to build the wheel, but: {format_error(error)}. Check the "
                "free disk space, and run: pip install --upgrade setuptools"
            ) from error


def _copy_runtime(package_directory: Path) -> None:
    """Copy spacy-weak's prediction code to `package_directory`, and write its entry modules."""
    for module in RUNTIME_MODULES:
        shutil.copyfile(_SOURCE_DIRECTORY / module, package_directory / module)
    for package in RUNTIME_PACKAGES:
        shutil.copytree(
            _SOURCE_DIRECTORY / package,
            package_directory / package,
            ignore=shutil.ignore_patterns("__pycache__"),
            # File modes are not copied, because the installed files may be read-only.
            copy_function=shutil.copyfile,
        )
    (package_directory / "__init__.py").write_text(_INIT_TEMPLATE.format(summary=_SUMMARY))
    (package_directory / "serve.py").write_text(_SERVE_MODULE)


def _list_serve_requirements(distribution: metadata.Distribution) -> list[str]:
    """Return the requirements of spacy-weak's `serve` extra, without the marker of that extra."""
    return [
        re.sub(f"(; | and ){_SERVE_MARKER}", "", str(requirement))
        for requirement in map(Requirement, distribution.requires or [])
        if _SERVE_MARKER in str(requirement.marker)
    ]


def _write_project_files(directory: Path, export_kinds: list[str], name: str, version: str) -> None:
    """Write the licences and pyproject.toml, with spacy-weak's own version ranges."""
    distribution = _find_distribution()
    for file_name in (NOTICES_FILE, USER_LICENSE_FILE):
        if (path := directory / name / file_names.MODEL_DIRECTORY / file_name).exists():
            shutil.copy(path, directory)
    code_license = distribution.read_text(_LICENSE_METADATA_PATH) or ""
    (directory / _CODE_LICENSE_FILE).write_text(code_license, "utf-8")
    requirements = map(Requirement, distribution.requires or [])
    specifiers = {requirement.name: requirement.specifier for requirement in requirements}
    libraries = dict.fromkeys(library for kind in export_kinds for library in DEPENDENCIES[kind])
    dependencies = [f"{library}{specifiers[library]}" for library in libraries]
    pyproject = _PYPROJECT_TEMPLATE.format(
        name=name,
        version=version,
        summary=_SUMMARY,
        python=distribution.metadata["Requires-Python"],
        dependencies=json.dumps(dependencies),
        serve_dependencies=json.dumps(_list_serve_requirements(distribution)),
        model_directory=file_names.MODEL_DIRECTORY,
    )
    (directory / "pyproject.toml").write_text(pyproject)

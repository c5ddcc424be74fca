"""The code that a standalone wheel copies must run with the wheel's dependencies alone."""

import ast
import sys
from importlib.util import resolve_name

import pytest
from support import ROOT

from spacy_weak.export.wheel_builder import DEPENDENCIES, RUNTIME_MODULES, RUNTIME_PACKAGES

PACKAGE = ROOT / "spacy_weak"
TRAINING_LIBRARIES = {"torch", "scipy", "sklearn", "transformers", "spacy_transformers"}
# Only this package may import the libraries of the `serve` extra.
SERVING_PACKAGE = "spacy_weak.inference.serving."
SERVE_EXTRA_LIBRARIES = {"fastapi", "pydantic", "starlette", "uvicorn"}
# Modules that only one kind of wheel imports.
KIND_SPECIFIC_MODULES = {
    "spacy_weak.inference.standalone.encoder_scorer": "encoder",
    "spacy_weak.inference.standalone.table_scorer": "table",
}


def iter_import_nodes(node):
    """Yield every import, even inside a function, except under `if TYPE_CHECKING`."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    is_typing_only = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_typing_only else ast.iter_child_nodes(node):
        yield from iter_import_nodes(child)


def find_imports(source, package):
    """Return the absolute names that `source` imports. A name may be a module or its attribute."""
    names = set()
    for node in iter_import_nodes(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        else:
            module = resolve_name("." * node.level + (node.module or ""), package)
            names.update(f"{module}.{alias.name}" for alias in node.names)
    return names


@pytest.fixture(scope="module")
def imports_by_module():
    paths = [PACKAGE / module for module in RUNTIME_MODULES]
    paths += [path for package in RUNTIME_PACKAGES for path in (PACKAGE / package).rglob("*.py")]
    imports = {}
    for path in paths:
        package = ".".join(path.parent.relative_to(ROOT).parts)
        module = f"{package}.{path.stem}".removesuffix(".__init__")
        imports[module] = find_imports(path.read_text("utf-8"), package)
    return imports


def get_libraries(names):
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"spacy_weak"}


def test_find_imports_includes_imports_inside_functions():
    source = "def f():\n    import torch\n    from ..models import base"
    assert find_imports(source, "spacy_weak.text") == {"torch", "spacy_weak.models.base"}


def test_runtime_code_imports_only_runtime_code(imports_by_module):
    allowed = {*RUNTIME_PACKAGES, *(module.removesuffix(".py") for module in RUNTIME_MODULES)}
    violations = [
        (module, name)
        for module, names in imports_by_module.items()
        for name in names
        if name.startswith("spacy_weak.") and name.split(".")[1] not in allowed
    ]
    assert violations == []


def test_runtime_code_has_no_absolute_import_of_the_package():
    """A wheel installs the code under another package name."""
    for package in RUNTIME_PACKAGES:
        for path in (PACKAGE / package).rglob("*.py"):
            names = find_imports(path.read_text("utf-8"), "wheel.package.subpackage")
            assert not any(name.startswith("spacy_weak") for name in names), path


def test_runtime_code_imports_no_training_library(imports_by_module):
    for module, names in imports_by_module.items():
        assert get_libraries(names).isdisjoint(TRAINING_LIBRARIES), module


@pytest.mark.parametrize("export_kind", DEPENDENCIES)
def test_wheel_declares_every_library_that_it_imports(imports_by_module, export_kind):
    def find_reachable_modules(module):
        reachable = {module}
        for name in imports_by_module[module]:
            for imported in {name, name.rpartition(".")[0]} & imports_by_module.keys():
                if imported not in KIND_SPECIFIC_MODULES and not module.startswith(f"{imported}."):
                    reachable |= find_reachable_modules(imported)
        return reachable

    # Each scorer's imports belong to its kind. All other modules must work in every wheel.
    modules_by_kind = {
        kind: find_reachable_modules(module) for module, kind in KIND_SPECIFIC_MODULES.items()
    }
    excluded = set().union(*modules_by_kind.values()) - modules_by_kind[export_kind]
    modules = imports_by_module.keys() - excluded
    libraries = set().union(
        *(
            get_libraries(imports_by_module[module])
            - (SERVE_EXTRA_LIBRARIES if module.startswith(SERVING_PACKAGE) else set())
            for module in modules
        )
    )
    assert libraries <= {name.replace("-", "_") for name in DEPENDENCIES[export_kind]}

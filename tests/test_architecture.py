"""The package's structure, and the modules that importing or loading it pulls in."""

import ast
from graphlib import TopologicalSorter

import pytest
import spacy
from support import ROOT, TEXTS, make_model_config, make_nlp, run_python

import spacy_weak
from spacy_weak import InputError

PACKAGE = ROOT / "spacy_weak"
# A package may import from its own row and from the rows below it.
LAYERS = (
    "cli",
    "annotation counting estimator evaluation export",
    "pipeline",
    "training report explanations discovery",
    "methods models",
    "oracles finetuning algorithms",
    "features",
    "encoders io",
    "inference text labels utils capabilities errors pairs",
)
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row.split()}
CUSTOM_METHOD_SOURCE = """
import numpy as np, spacy
from spacy_weak import PseudoLabels

@spacy.registry.misc("first_word.v1")
def make(weight: float = 1.0):
    def first_word(task):
        targets = np.eye(3)[[len(text.split()[1]) % 3 for text in task.texts]]
        return PseudoLabels(task.texts, targets, np.full(len(targets), weight))
    return first_word
"""


def build_import_graph():
    """Map each module to the package's modules that it imports, even inside functions."""
    paths = {
        path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for parts, path in paths.items():
        imported = graph.setdefault(parts[:-1] if parts[-1] == "__init__" else parts, set())
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = (*parts[: -node.level], *filter(None, (node.module or "").split(".")))
                named = ((*base, alias.name) for alias in node.names)
                imported.update(module if module in paths else base for module in named)
    return graph


def iter_functions():
    """Yield each function's qualified name and node, except the commands with their options."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef) and path != PACKAGE / "cli" / f"{node.name}.py":
                yield f"{path.stem}.{node.name}", node


def test_import_graph_is_layered_and_acyclic():
    graph = build_import_graph()
    upwards = [
        (module, other)
        for module, others in graph.items()
        for other in others
        if module and other and DEPTH[other[0]] < DEPTH[module[0]]
    ]
    assert not upwards
    TopologicalSorter(graph).prepare()


def test_no_package_has_over_twenty_modules():
    sizes = {path.parent: len(list(path.parent.glob("*.py"))) for path in PACKAGE.rglob("*.py")}
    assert max(sizes.values()) <= 20


def test_package_root_has_at_most_six_modules():
    assert len(list(PACKAGE.glob("*.py"))) <= 6


def test_functions_have_at_most_60_lines():
    long_functions = [
        name for name, node in iter_functions() if node.end_lineno - node.lineno >= 60
    ]
    assert not long_functions


def test_functions_have_at_most_six_positional_parameters():
    names = [
        name
        for name, node in iter_functions()
        if len({argument.arg for argument in node.args.args} - {"self", "cls"}) > 6
    ]
    assert not names


@pytest.mark.slow
def test_public_names_are_imported_lazily():
    assert all(getattr(spacy_weak, name).__name__ == name for name in spacy_weak.__all__)
    assert (
        run_python("-c", "import sys, spacy_weak; print('numpy' in sys.modules)").strip() == "False"
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["first_word.v1", {"@misc": "first_word.v1", "weight": 0.5}])
def test_custom_method_is_needed_only_to_refit(tiny_encoder_path, tmp_path, method):
    exec(CUSTOM_METHOD_SOURCE, {})
    nlp, textcat = make_nlp(
        method=method, model=make_model_config("WordPieces", tiny_encoder_path, None)
    )
    weights = textcat.fit(TEXTS).pseudo_labels.weights
    nlp.to_disk(tmp_path)
    script = f"""
import sys, spacy, spacy_weak
nlp = spacy.load({str(tmp_path)!r})
print(nlp("goal").cats)
print([name for name in sys.modules if name.startswith(("spacy_weak.meth", "spacy_weak.report"))])
try:
    nlp.get_pipe("weak_textcat").fit(["goal"])
except spacy_weak.InputError as error:
    print(error)
"""
    cats, modules, error = run_python("-c", script).split("\n", 2)
    assert (cats, modules) == (str(nlp("goal").cats), "[]")
    assert "'first_word.v1'" in error
    assert "--code" in error
    again = spacy.load(
        tmp_path, config={"components.weak_textcat.model.encoder": tiny_encoder_path}
    )
    assert (again.get_pipe("weak_textcat").fit(TEXTS).pseudo_labels.weights == weights).all()


def test_unknown_method_is_refused_at_construction():
    with pytest.raises(InputError, match=r"'xclass'.*'xclas'"):
        make_nlp("never loaded", method="xclas")

"""Standalone wheels, in an environment that has only their declared dependencies."""

import json
import subprocess
import sysconfig
import venv
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import spacy
from packaging.requirements import Requirement
from support import MIXED, PROBES, make_corpus, make_model_config, make_nlp, predict_scores

from spacy_weak.cli.export import export_pipeline
from spacy_weak.encoders.runtime.onnx_conversion import has_onnx_runtime

SECRET = "zanzibarian"
CORPUS = [f"{text}\nSent from the garlic stadium in a storm" for text, _ in make_corpus((200,) * 3)]
TEST_TEXTS = [
    *PROBES,
    *MIXED,
    *CORPUS[:30],
    "<p>soup &amp; <b>code 17</b></p> 😀",
    "The goal. " + "An umbrella is purple. " * 60,
    " ",
]
TREE = [
    {"name": "play", "patterns": [[{"LOWER": "code"}, {"IS_DIGIT": True}]]},
    {"name": "sports", "parents": ["play"], "examples": [f"{SECRET} goal"]},
    {"name": "cooking", "parents": ["play"]},
    {"name": "weather", "patterns": ["coach fog"]},
]
SCRIPT = """
import json, sys, spacy
if __name__ == "__main__":
    texts, results = json.loads(sys.stdin.read()), {}
    for name in sys.argv[1:]:
        nlp = spacy.load(name)
        docs = [*map(nlp, texts[:3]), *nlp.pipe(texts[3:20])]
        docs += nlp.pipe(texts[20:], n_process=2, batch_size=9)
        overridden = spacy.load(name, config={"components.weak_textcat.min_score": 0})
        results[name] = {
            "scores": [[doc.cats[key] for key in sorted(doc.cats)] for doc in docs],
            "labels": list(map(nlp.components[0][1].predicted_labels, docs)),
            "min_score": overridden.get_pipe("weak_textcat").min_score,
        }
    print(json.dumps(results))
"""
requires_onnx_runtime = pytest.mark.skipif(not has_onnx_runtime(), reason="needs ONNX Runtime")


def create_environment(directory, wheels):
    """Install `wheels` in a new venv, with symlinks to their dependencies instead of downloads.

    RETURNS (tuple): The path of its interpreter, and the names of the dependencies.
    """
    venv.create(directory, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    for wheel in wheels:
        zipfile.ZipFile(wheel).extractall(site)
    pending = list(metadata.distributions(path=[site]))
    dependencies = set()
    while pending:
        for requirement in map(Requirement, pending.pop().requires or []):
            is_required = not requirement.marker or requirement.marker.evaluate()
            if requirement.name in dependencies or not is_required:
                continue
            dependencies.add(requirement.name)
            pending.append(distribution := metadata.distribution(requirement.name))
            for name in {path.parts[0] for path in distribution.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(distribution.locate_file(name))
    return Path(sysconfig.get_path("scripts", "venv", {"base": directory}), "python"), dependencies


@pytest.fixture(scope="module")
def export_wheel(early_exit_encoder_path, tmp_path_factory):
    """A function that fits and exports a model once, and returns its pipeline and its wheel."""

    @cache
    def export(name):
        is_cascade = name == "with_encoder"
        architecture = "Cascade" if is_cascade else "WordPieces"
        model = make_model_config(architecture, early_exit_encoder_path, None)
        if is_cascade:
            model["tolerance"] = 0.01
        nlp, textcat = make_nlp(labels=TREE, model=model, exclusive=is_cascade, min_score=0.2)
        textcat.fit([*CORPUS, f"{SECRET} rain"])
        if is_cascade:
            assert textcat.text_scorer.cleaner.boilerplate.phrases
            assert textcat.model.stages.exits
        directory = tmp_path_factory.mktemp(name)
        nlp.to_disk(directory / "fitted")
        export_pipeline(str(directory / "fitted"), directory / "export", name, "1.0", 0.9, False)
        textcat.min_score = 0.9
        return nlp, next(directory.glob("export/*.whl"))

    return export


@pytest.mark.slow
@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["with_table"], id="fast"),
        pytest.param(["with_encoder"], id="default", marks=requires_onnx_runtime),
        pytest.param(["with_encoder", "with_table"], id="both", marks=requires_onnx_runtime),
    ],
)
def test_wheels_predict_like_pipelines_without_torch(export_wheel, tmp_path, names):
    python, dependencies = create_environment(tmp_path, [export_wheel(name)[1] for name in names])
    assert dependencies.isdisjoint({"torch", "transformers", "spacy-weak", "scipy", "scikit-learn"})
    (script := tmp_path / "predict.py").write_text(SCRIPT)
    process = subprocess.run(
        [python, "-E", script, *names],
        input=json.dumps(TEST_TEXTS),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert not process.returncode, process.stderr
    results = json.loads(process.stdout)
    for name in names:
        nlp, _ = export_wheel(name)
        expected = list(map(nlp.get_pipe("weak_textcat").predicted_labels, nlp.pipe(TEST_TEXTS)))
        assert np.allclose(results[name]["scores"], predict_scores(nlp, TEST_TEXTS), atol=1e-5)
        assert results[name]["labels"] == expected
        assert 1 < expected.count([]) < len(TEST_TEXTS)
        assert results[name]["min_score"] == 0


@pytest.fixture(params=["with_table", pytest.param("with_encoder", marks=requires_onnx_runtime)])
def wheel_archive(export_wheel, request):
    with zipfile.ZipFile(export_wheel(request.param)[1]) as archive:
        yield archive


@pytest.mark.slow
def test_wheel_omits_private_words(wheel_archive):
    assert not any(SECRET.encode() in wheel_archive.read(name) for name in wheel_archive.namelist())


@pytest.mark.slow
def test_wheel_includes_licenses(wheel_archive):
    file_names = {Path(name).name for name in wheel_archive.namelist()}
    assert {"LICENSES_SOURCES", "LICENSE_CODE"} <= file_names


def test_export_refuses_directory_with_user_file(cli, model_directory, tmp_path):
    (tmp_path / "notes.txt").write_text("Written by the user")
    assert "'notes.txt'" in cli("weak", "export", model_directory, tmp_path, fails=True)


@requires_onnx_runtime
@pytest.mark.slow
def test_replaced_export_loads_beside_spacy_weak(
    cli, fitted_nlp, model_directory, tmp_path, monkeypatch
):
    (output_directory := tmp_path / "out").mkdir()
    assert 'load("en_model_standalone")' in cli("weak", "export", model_directory, output_directory)
    cli(
        "weak",
        "export",
        model_directory,
        output_directory,
        "--name",
        "My__sorter",
        "--version",
        "2",
    )
    (wheel,) = output_directory.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert np.allclose(
        predict_scores(spacy.load("My__sorter")), predict_scores(fitted_nlp), atol=1e-5
    )


@pytest.mark.parametrize("name", ["numpy", "json", "NumPy", "a-b", "class", 'a"]'])
def test_export_refuses_invalid_package_name(cli, model_directory, tmp_path, name):
    assert "Choose another" in cli(
        "weak", "export", model_directory, tmp_path, "--name", name, fails=True
    )


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ("SeveralViews", "got SeveralViews"),
        ("WordPieces", "not fitted"),
        ("Cascade", "'sentencizer'"),
    ],
)
def test_unsupported_pipeline_is_refused_with_reason(
    cli, tiny_encoder_path, tiny_masked_lm_path, tmp_path, architecture, message
):
    nlp, _ = make_nlp(model=make_model_config(architecture, tiny_encoder_path, tiny_masked_lm_path))
    if architecture == "Cascade":
        nlp.add_pipe("sentencizer")
    nlp.to_disk(tmp_path / "model")
    command = ("weak", "export", tmp_path / "model", tmp_path / "out")
    assert message in cli(*command, fails=True)
    assert message in cli(*command, "--if-possible")
    assert not (tmp_path / "out").exists()

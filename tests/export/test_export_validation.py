"""What an export replaces, and what its wheel is named and ships."""

import shutil
import zipfile

import pytest
import spacy
from support import LABELS, ROOT, TEXTS, make_model_config, make_nlp, read_saved_bytes, run_python

from spacy_weak.cli.export import export_pipeline
from spacy_weak.errors import InputError
from spacy_weak.export.output_validation import check_export_directory
from spacy_weak.export.wheel_builder import RUNTIME_PACKAGES, validate_package_name


@pytest.fixture(scope="module")
def root_directory(tiny_encoder_path, tmp_path_factory):
    """Write `pipeline` and its `export`, with an egg-info first on `sys.path`."""
    directory = tmp_path_factory.mktemp("exported")
    nlp, textcat = make_nlp(
        model=make_model_config("WordPieces", tiny_encoder_path, None), label_prefix="topic:"
    )
    textcat.fit(TEXTS)
    nlp.to_disk(directory / "pipeline")
    (directory / "pipeline/LICENSE").write_text("The pipeline's licence")
    (egg_info := tmp_path_factory.mktemp("checkout") / "spacy_weak.egg-info").mkdir()
    (egg_info / "PKG-INFO").write_text("Name: spacy-weak\nVersion: 0.1.0\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(egg_info.parent)
        export_pipeline(str(directory / "pipeline"), directory / "export", "a_b", "1", None, False)
    return directory


@pytest.fixture(params=["wheel kept", "wheel moved"])
def export_directory(root_directory, tmp_path, request):
    directory = shutil.copytree(root_directory / "export", tmp_path / "export")
    if request.param == "wheel moved":
        next(directory.glob("*.whl")).unlink()
    return directory


@pytest.mark.slow
def test_unchanged_export_is_replaceable(root_directory, export_directory):
    check_export_directory(export_directory, root_directory / "pipeline")


@pytest.mark.parametrize(
    "name",
    ["model/LICENSE", "model/LICENSES_SOURCES", "model/encoder-mine.onnx", "a_b-1-patched.whl"],
)
@pytest.mark.slow
def test_export_keeps_user_file(root_directory, export_directory, name):
    (export_directory / name).write_text("Written by the user")
    expected = read_saved_bytes(export_directory)
    with pytest.raises(InputError, match=f"holds '{name}'"):
        export_pipeline(str(root_directory / "pipeline"), export_directory, "a_b", "1", None, False)
    assert read_saved_bytes(export_directory) == expected


@pytest.mark.slow
def test_wheel_has_code_licence_despite_egg_info(root_directory):
    wheel = zipfile.Path(next(root_directory.glob("export/*.whl")))
    licence = wheel / "a_b-1.dist-info/licenses/LICENSE_CODE"
    assert licence.read_text() == (ROOT / "LICENSE").read_text()


@pytest.mark.slow
def test_wheel_component_behaves_like_original(root_directory, tmp_path):
    zipfile.ZipFile(next(root_directory.glob("export/*.whl"))).extractall(tmp_path)
    script = """
import spacy
nlp = spacy.load("a_b")
nlp("Zbigniewski")
nlp.to_disk("saved")
print(spacy.load("saved")("goal").cats)
try:
    nlp.add_pipe("a_b_textcat", config={"label_prefix": "topic:"})
except ValueError as error:
    print(error)
"""
    cats, error = run_python("-c", script, cwd=tmp_path).splitlines()
    expected = spacy.load(root_directory / "pipeline")("goal").cats
    assert cats == str(expected)
    assert list(expected) == [f"topic:{label}" for label in LABELS]
    assert "would overwrite" in error
    assert b"bigniewski" not in read_saved_bytes(tmp_path / "saved")


@pytest.mark.parametrize(
    "name", ["django", "Py_Compile", "sentence_transformers", "model2vec_rs", "PyProject_Hooks"]
)
def test_name_that_could_shadow_package_is_refused(name):
    with pytest.raises(InputError, match="shadow"):
        validate_package_name(name)


@pytest.mark.slow
def test_wheel_holds_runtime_packages_whole(root_directory):
    names = zipfile.ZipFile(next(root_directory.glob("export/*.whl"))).namelist()
    source = ROOT / "spacy_weak"
    paths = [path for package in RUNTIME_PACKAGES for path in (source / package).rglob("*.py")]
    expected = {
        "__init__.py",
        "errors.py",
        "serve.py",
        *(path.relative_to(source).as_posix() for path in paths),
    }
    assert {name.removeprefix("a_b/") for name in names if ".py" in name} == expected

"""The built package and its spaCy project, end to end."""

import csv
import json
import shutil
import zipfile

import pytest
from support import LABELS, PROBES, ROOT, TEXTS, make_corpus, read_saved_bytes, run_python


@pytest.mark.slow
def test_installed_package_runs_project_from_corpus_to_wheel(
    tiny_encoder_path, corpus_file, fitted_nlp, tmp_path
):
    source = tmp_path / "source"
    for name in ("spacy_weak", "configs", "assets"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.cfg", "pyproject.toml", "project.yml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run_python("-m", "build", source)
    site = tmp_path / "site"
    project = tmp_path / "my project"
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    modules = {path.relative_to(ROOT) for path in ROOT.glob("spacy_weak/**/*.py")}
    assert {path.relative_to(site) for path in site.rglob("*.py")} == modules

    def run_installed(*args):
        return run_python(*args, cwd=tmp_path, PYTHONPATH=site)

    assert str(site) in run_installed("-c", "import spacy_weak; print(spacy_weak.__file__)")
    run_installed("-m", "spacy", "weak", "init", project)
    config = project / "configs" / "default.cfg"
    config.write_text(
        config.read_text().replace("encoder = null", f'encoder = "{tiny_encoder_path}"')
    )
    (project / "my labels.txt").write_text("\n".join(LABELS))
    variables = ["--vars.corpus", corpus_file, "--vars.labels", "my labels.txt"]
    workflow = ["-m", "spacy", "project", "run", "all", project, *variables]
    gold = tmp_path / "gold.csv"
    with gold.open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *make_corpus(seed=1)])
    assert "accuracy 100.0%" in run_installed(*workflow, "--vars.labelled", gold)
    assert "<circle" in (project / "metrics" / "report.html").read_text(encoding="utf-8")
    assert TEXTS[0].encode() not in read_saved_bytes(project / "packages")
    assert (project / "standalone" / "weak_textcat_standalone-0.1.0-py3-none-any.whl").exists()
    assert (site / "spacy_weak" / "annotation" / "templates" / "teach_card.js").exists()

    zipfile.ZipFile(next(project.glob("packages/*/dist/*.whl"))).extractall(site)
    code = (
        f"import spacy, json; print(json.dumps(spacy.load('en_weak_textcat')({PROBES[0]!r}).cats))"
    )
    assert json.loads(run_installed("-c", code)) == fitted_nlp(PROBES[0]).cats

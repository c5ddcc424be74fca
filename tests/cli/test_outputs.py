"""No command overwrites an unrelated file, or writes inside a pipeline directory."""

import csv
import shutil
from pathlib import Path

import openpyxl
import pytest
import spacy
import srsly
from support import LABELS, PROBES, ROOT, SAVED, TEXTS, make_nlp, read_saved_bytes

from spacy_weak.io import atomic_write
from spacy_weak.io.atomic_write import write_atomically
from spacy_weak.pipeline.component import WeakTextCategorizer
from spacy_weak.pipeline.license_notices import write_notices
from spacy_weak.pipeline.prediction import table_predictor

pytestmark = pytest.mark.slow

GOLD = "text,label\ngoal,sports\nsoup,\n"


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch, model_directory):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_directory, "model")
    Path("in.txt").write_text("\n".join(TEXTS))
    Path("gold.csv").write_text(GOLD)
    srsly.write_json("labels.json", LABELS)


@pytest.fixture
def weak(cli, tiny_encoder_path):
    def run_command(line, fails=False):
        args = line.split()
        if args[0] == "train":
            args += [
                "--labels",
                "labels.json",
                "--components.weak_textcat.model.encoder",
                tiny_encoder_path,
            ]
        return cli("weak", *args, fails=fails)

    return run_command


def assert_rejected(weak, line):
    """Assert that the command fails without changing any file, and return its output."""
    expected_bytes = read_saved_bytes(Path())
    message = weak(line, fails=True)
    assert read_saved_bytes(Path()) == expected_bytes
    return message


@pytest.mark.parametrize(
    "line",
    [
        "predict model in.txt model/out.csv",
        "predict model in.txt model/vocab/new/out.csv --overwrite",
        "predict model in.txt link/out.csv",
        "predict model in.txt model/away.csv",
        "predict model parts model/out --ray auto",
        "evaluate model gold.csv --output model/scores.json",
        "prepare in.txt model/texts.jsonl",
        "review model in.txt model/sheet.csv",
        "train in.txt model/inner --no-report",
        "train in.txt new --report model/a.html",
        "train in.txt new --pseudo-labels model/a.csv",
        "init model",
        "init model/project",
    ],
)
def test_commands_reject_output_inside_pipeline(weak, line):
    Path("link").symlink_to("model")
    Path("model/away.csv").symlink_to("../away.csv")
    Path("parts").mkdir()
    srsly.write_jsonl("parts/a.jsonl", [{"text": "goal"}])
    assert "would ship" in assert_rejected(weak, line)


@pytest.mark.parametrize(
    "line",
    [
        "train in.txt new --pseudo-labels labels.json",
        "train in.txt new --pseudo-labels hard.json",
        "train in.txt new --pseudo-labels gold.csv --examples gold.csv",
        "train in.txt new --pseudo-labels gold.csv --paths.examples gold.csv",
        "train in.txt new --report code.html --code code.py",
        "train in.txt new --report config.html --config my.cfg",
        "train in.txt model --config model/config.cfg",
        "predict model gold.csv gold.csv --overwrite",
        "predict model texts texts/old.csv --overwrite",
        "evaluate model labels.json --output hard.json",
    ],
)
def test_commands_reject_output_that_is_an_input(weak, line, monkeypatch):
    # Otherwise importing code.py would write its bytecode into the directory.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("hard.json").hardlink_to("labels.json")
    Path("code.py").touch()
    Path("code.html").symlink_to("code.py")
    shutil.copy(ROOT / "configs" / "default.cfg", "my.cfg")
    Path("config.html").symlink_to("my.cfg")
    Path("texts").mkdir()
    Path("texts/old.csv").touch()
    assert "the input" in assert_rejected(weak, line)


@pytest.mark.parametrize(
    ("line", "name", "unrelated_content"),
    [
        ("predict model in.txt", "a.csv", GOLD),
        ("predict model in.txt", "a.xlsx", "no workbook"),
        ("evaluate model gold.csv --output", "a.json", '{"texts": ["goal"]}'),
        ("prepare in.txt", "a.jsonl", '{"text": "my only copy"}'),
    ],
)
def test_command_replaces_only_its_earlier_output(weak, line, name, unrelated_content):
    for _ in range(2):
        weak(f"{line} {name}")
    Path(name).write_text(unrelated_content)
    assert "something else" in assert_rejected(weak, f"{line} {name}")


def test_pseudo_label_export_replaces_only_earlier_export(weak, tiny_encoder_path):
    report = make_nlp(tiny_encoder_path)[1].fit(TEXTS[:30])
    for name in ["a.csv", "a.xlsx", "a.json", "a.parquet", "a.spacy"] * 2:
        report.export_pseudo_labels(name)
    assert "something else" in assert_rejected(weak, "train in.txt new --pseudo-labels gold.csv")


@pytest.mark.parametrize("name", ["a.tsv.gz", "a.xlsx", "a.parquet", "a.json", "a.spacy"])
def test_predict_replaces_earlier_predictions_without_overwrite(weak, name):
    rows = [{"=id": 1, "body": "goal", "label": ["a"], "cats": {"a": 1}, "predicted_label": "b"}]
    srsly.write_jsonl("in.jsonl", [*rows, {"body": "soup", "label": 2}])
    for _ in range(2):
        weak(f"predict model in.jsonl {name}")


@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: [[*row, "truth"] for row in rows],
        lambda rows: [["truth", *row] for row in rows],
        lambda rows: [[row[0], row[1] or "cooking", *row[2:]] for row in rows],
    ],
)
def test_predict_requires_overwrite_for_edited_predictions(weak, edit):
    weak("predict model gold.csv out.csv")
    rows = list(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    Path("out.csv").write_text("\n".join(map(",".join, edit(rows))))
    assert "--overwrite" in assert_rejected(weak, "predict model gold.csv out.csv")
    weak("predict model gold.csv out.csv --overwrite")
    assert list(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())) == rows


def test_predict_requires_overwrite_for_review_sheet(weak):
    weak("review model in.txt sheet.csv --rows 3")
    assert "--overwrite" in assert_rejected(weak, "predict model gold.csv sheet.csv")


def test_predict_requires_overwrite_for_workbook_with_added_sheet(weak):
    weak("predict model gold.csv out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    book.create_sheet("Notes").append(["mine"])
    book.save("out.xlsx")
    assert "--overwrite" in assert_rejected(weak, "predict model gold.csv out.xlsx")


@pytest.mark.parametrize(
    "name", ["vocab/notes.txt", "weak_textcat/old/model", "LICENSE", "LICENSES_SOURCES"]
)
def test_train_keeps_unrelated_file_at_any_depth(weak, name):
    Path("model", name).parent.mkdir(exist_ok=True)
    Path("model", name).write_text("mine")
    assert name in assert_rejected(weak, "train in.txt model")


def test_train_replaces_pipeline_of_released_version(weak):
    shutil.rmtree("model")
    shutil.unpack_archive(SAVED / "saved-by-0.1.0.zip", ".")
    weak("train in.txt model --no-report")
    write_notices(Path("model"), spacy.load("model").get_pipe("weak_textcat").model)
    assert Path("model/LICENSES_SOURCES").exists()
    weak("train in.txt model --no-report")


@pytest.mark.parametrize("output", ["model", "new"])
def test_train_saves_under_new_name_if_output_changes_during_fit(weak, monkeypatch, output):
    fit = WeakTextCategorizer.fit
    notes_path = Path(output, "vocab", "notes.txt")

    def write_file_first(*args, **options):
        notes_path.parent.mkdir(parents=True, exist_ok=True)
        notes_path.write_text("mine")
        return fit(*args, **options)

    monkeypatch.setattr(WeakTextCategorizer, "fit", write_file_first)
    assert f"new-1-{output}" in weak(f"train in.txt {output}", fails=True)
    assert notes_path.read_text() == "mine"
    assert spacy.load(f"new-1-{output}")(PROBES[0]).cats["sports"] > 0.5
    assert Path(f"{output}-report.html").exists()


def test_predict_saves_under_new_name_if_output_appears_during_run(weak, monkeypatch):
    score_label_sets = table_predictor.score_label_sets

    def write_file_first(*args):
        Path("out.csv").write_text(GOLD)
        return score_label_sets(*args)

    monkeypatch.setattr(table_predictor, "score_label_sets", write_file_first)
    assert "new-1-out.csv" in weak("predict model in.txt out.csv", fails=True)
    assert Path("out.csv").read_text() == GOLD
    assert len(Path("new-1-out.csv").read_text().splitlines()) == len(TEXTS) + 1


@pytest.mark.parametrize("windows", [False, True])
def test_temporary_directory_inherits_permissions_only_on_windows(monkeypatch, windows):
    monkeypatch.setattr(atomic_write, "_INHERITS_PERMISSIONS", windows)
    Path("reference").mkdir(mode=0o777 if windows else 0o700)
    with write_atomically(Path("out.csv")) as temporary_path:
        temporary_path.touch()
        assert temporary_path.parent.stat().st_mode == Path("reference").stat().st_mode

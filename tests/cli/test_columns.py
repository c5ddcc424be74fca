"""The commands and the project read new files by the columns of the fit's corpus."""

import csv
import io
import json
import sys
from pathlib import Path

import openpyxl
import pytest
import spacy
import srsly
from support import LABELS, TEXTS, make_corpus
from weasel.cli.run import project_run

from spacy_weak.io.readers import InputOptions, read_table
from spacy_weak.pipeline.batch_prediction import predict_file
from spacy_weak.pipeline.fit_data import FitData
from spacy_weak.pipeline.ray_prediction import _Worker
from spacy_weak.training.datasets import Origin

pytestmark = pytest.mark.slow

# Only the title determines the label.
ROWS = [("Title", "Body", "label"), *((text, "the é", label) for text, label in make_corpus())]
ENCODER_OPTION = "--components.weak_textcat.model.encoder"


def write_csv(name, rows, encoding="utf-8"):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows(rows)


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("in.csv", ROWS)


@pytest.fixture
def model(model_directory):
    nlp = spacy.load(model_directory)
    nlp.get_pipe("weak_textcat").set_input_columns(["title", "body"], None)
    nlp.to_disk("model")
    return "model"


def test_commands_use_columns_saved_by_train(cli, tiny_encoder_path):
    train = [
        "weak",
        "train",
        "in.csv",
        "model",
        "--labels",
        ",".join(LABELS),
        ENCODER_OPTION,
        tiny_encoder_path,
    ]
    train += ["--text-column", "title", "--text-column", "body", "--no-report"]
    assert "texts are from 'in.csv'" in cli(*train)
    assert "labelled by 'Title', 'Body'" in cli("weak", "predict", "model", "in.csv", "out.csv")
    assert "accuracy 100.0%" in cli("weak", "evaluate", "model", "in.csv")
    assert "by 'Body'." in cli("weak", "predict", "model", "in.csv", "--text-column", "body")

    cli("weak", "review", "model", "in.csv", "sheet.csv", "--rows", 5)
    rows = read_table("sheet.csv").rows
    assert all(row["text"].split("\n")[0] in TEXTS for row in rows)
    write_csv("sheet.csv", [rows[0], *((row | {"label": "ok"}).values() for row in rows)])
    assert "5 texts: accuracy 100.0%" in cli("weak", "evaluate", "model", "sheet.csv")
    assert "5 labelled examples" in cli(*train, "--examples", "sheet.csv")


@pytest.mark.parametrize("command", [["predict"], ["evaluate"], ["review", "sheet.csv"]])
def test_commands_reject_file_with_only_some_saved_columns(cli, model, command):
    write_csv("body.csv", [row[1:] for row in ROWS])
    message = cli("weak", command[0], model, "body.csv", *command[1:], fails=True)
    assert "'title', 'body', but 'body.csv' has only 'body'" in message


@pytest.mark.parametrize(
    ("piped", "warns"),
    [("goal\n", False), ("id,text\n1,goal\n", True), ("title,body\ngoal,a", False)],
)
def test_predict_warns_only_if_piped_table_lacks_saved_columns(
    model, monkeypatch, recwarn, piped, warns
):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    predict_file(model, InputOptions("-"), Path("out.jsonl"))
    assert [row["predicted_label"] for row in srsly.read_jsonl("out.jsonl")] == ["sports"]
    assert any("read instead" in str(warning.message) for warning in recwarn) == warns


def test_ray_worker_uses_saved_columns(model, monkeypatch):
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    srsly.write_jsonl("a.jsonl", [{"title": "soup", "body": "the"}, {"title": " "}])
    worker = _Worker(model=model, options=InputOptions("."), output_directory=Path("out"))
    result = json.loads(worker({"item": "a.jsonl"})["result"])
    assert (result["row_count"], result["blank_count"]) == (2, 1)
    assert result["label_counts"]["weak_textcat"]["cooking"] == 1


def test_predict_summary_counts_blank_rows(cli, model_directory):
    write_csv("a.csv", [("id", "text"), (0, "goal"), *((n, " ") for n in range(1, 6))])
    summary = cli("weak", "predict", model_directory, "a.csv", "out.csv")
    assert "5 rows had no text" in summary
    assert "sports   100.0%" in summary
    write_csv("a.csv", [("id", "text"), (0, "")])
    assert "%" not in cli("weak", "predict", model_directory, "a.csv", "out.csv")


def test_commands_accept_encoding_option(cli, tiny_encoder_path, model):
    write_csv("in.csv", ROWS, "mac-roman")
    Path("labels.txt").write_text("\n".join([*LABELS, "café"]), "mac-roman")
    fit_options = [
        "--labels",
        "labels.txt",
        "--examples",
        "in.csv",
        ENCODER_OPTION,
        tiny_encoder_path,
    ]
    for command in (
        ["predict", model, "in.csv", "out.csv"],
        ["evaluate", model, "in.csv"],
        ["review", model, "in.csv", "sheet.csv"],
        ["prepare", "in.csv", "out.jsonl"],
        ["compare", "in.csv", *fit_options, "--methods", "names"],
        ["train", "in.csv", "new", *fit_options, "--no-report"],
    ):
        assert "--encoding" in cli("weak", *command, fails=True)
        cli("weak", *command, "--encoding", "mac-roman")
    assert read_table("out.csv").rows[0]["Body"] == "the é"
    assert "café" in spacy.load("new").get_pipe("weak_textcat").labels


@pytest.fixture
def project(cli, tiny_encoder_path, monkeypatch):
    """Run a workflow with weasel's own splitting, and its steps in this process."""
    cli("weak", "init", "my project")
    config = Path("my project/configs/default.cfg")
    config.write_text(
        config.read_text().replace("encoder = null", f'encoder = "{tiny_encoder_path}"')
    )

    def run_workflow(workflow, **variables):
        outputs = []

        def run_step(command, **_):
            # Building the wheel needs a subprocess, and is covered in tests/integration.
            outputs.append(cli(*("none" if arg == "wheel" else arg for arg in command[3:])))

        monkeypatch.setattr("weasel.cli.run.run_command", run_step)
        overrides = {f"vars.{name}": value for name, value in variables.items()}
        project_run(Path("my project").resolve(), workflow, overrides=overrides)
        return outputs

    return run_workflow


@pytest.mark.parametrize("windows", [False, True])
def test_project_passes_vars_unchanged_to_commands(project, monkeypatch, windows):
    monkeypatch.setattr("weasel.util.commands.is_windows", windows)
    name = "it's my export.csv"
    write_csv(name, ROWS, "cp1252")
    write_csv("my examples.csv", ROWS[:4], "cp1252")
    Path("my labels.txt").write_text("\n".join(LABELS))
    variables = {"corpus": f"../{name}", "labelled": f"../{name}", "labels": "../my labels.txt"}
    variables |= {"text_column": "title", "second_text_column": "body", "encoding": "cp1252"}
    variables |= {"examples": "../my examples.csv", "teach_sheet": "my sheets/teach.csv"}
    _, train_output, evaluate_output, *_ = project("all", **variables)
    assert "3 labelled examples" in train_output
    assert f"prepared from '{name}'" in train_output
    assert "accuracy 100.0%" in evaluate_output
    assert "Left out 3 rows used in the fit" in evaluate_output
    packaged_nlp = spacy.load(
        next(Path("my project/packages").glob("en_weak_textcat-0.1.0/en_*/en_*"))
    )
    assert packaged_nlp.get_pipe("weak_textcat").text_columns == ["title", "body"]
    assert not any("Warning" in output for output in project("review", **variables))
    assert read_table("my project/my sheets/teach.csv").read_texts()[0].endswith("\nthe é")


def test_project_reruns_only_steps_with_changed_inputs(project):
    write_csv("gold.csv", [("text", "label"), *make_corpus(seed=1)])
    Path("labels.txt").write_text("\n".join(LABELS))
    variables = {"corpus": "../gold.csv", "labels": "../labels.txt"}
    assert "Nothing to score" in project("all", **variables)[2]
    (evaluate_output,) = project("all", **variables, labelled="../gold.csv")
    assert "accuracy 100.0%" in evaluate_output
    assert len(project("review", **variables)) == 2
    assert openpyxl.load_workbook("my project/review/measure.xlsx").active["F2"].value == "measure"
    book = openpyxl.load_workbook("my project/review/teach.xlsx")
    book.active["C2"] = "ok"
    book.save("my project/review/teach.xlsx")
    (train_output,) = project("train", **variables, examples="review/teach.xlsx")
    assert "1 labelled example;" in train_output


def test_project_prints_default_paths_when_var_is_misspelt(project):
    (prepare_output,) = project("prepare", corpos="../in.csv")
    (train_output,) = project("train", corpos="../in.csv")
    assert "from 'assets/messages.csv'" in prepare_output
    assert "prepared from 'messages.csv', and the labels from 'assets/labels.txt'" in train_output


def test_prepared_file_with_sample_key_keeps_its_origin():
    origin = {"text_columns": ["title"], "pair_column": None, "sample": True, "name": "a.csv"}
    srsly.write_jsonl("prepared.jsonl", [{"text": "goal", "prepared_from": origin}])
    assert FitData(InputOptions("prepared.jsonl")).origin == Origin(["title"], None, "a.csv")

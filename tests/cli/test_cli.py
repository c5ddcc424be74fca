"""The basic behaviour of `train`, `predict`, `evaluate` and `init`."""

import csv
import json
import shutil

import numpy as np
import openpyxl
import pytest
import spacy
import srsly
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_TEXTS,
    PROBES,
    ROOT,
    TEXTS,
    make_corpus,
    predict_scores,
    predict_top_labels,
    read_saved_bytes,
    run_python,
)

from spacy_weak.pipeline.builder import PipelineBuilder

pytestmark = pytest.mark.slow


@pytest.fixture
def train(cli, tiny_encoder_path, corpus_file, tmp_path):
    def run_train(
        *args, corpus=corpus_file, output=tmp_path / "model", encoder=tiny_encoder_path, fails=False
    ):
        labels = [] if "--labels" in args else ["--labels", ", ".join(LABELS)]
        setting = ["--components.weak_textcat.model.encoder", encoder]
        return cli("weak", "train", corpus, output, *labels, *args, *setting, fails=fails)

    return run_train


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_train_matches_python_fit(train, fitted_nlp, tmp_path):
    output = train()
    assert "Read 120 texts" in output
    assert "weather   33.3%" in output
    assert np.array_equal(
        predict_scores(spacy.load(tmp_path / "model")), predict_scores(fitted_nlp)
    )


@pytest.mark.parametrize("uses_labels_file", [False, True])
def test_train_prints_sources_of_texts_and_labels(train, corpus_file, tmp_path, uses_labels_file):
    labels_path = tmp_path / "labels.txt"
    labels_path.write_text("\n".join(LABELS))
    output = train("--no-report", "--labels", labels_path if uses_labels_file else "a,b")
    expected = f"'{labels_path}'" if uses_labels_file else "--labels"
    assert f"The texts are from '{corpus_file}', and the labels from {expected}." in output


def test_train_builds_pipeline_once_for_detected_language(train, tmp_path, monkeypatch):
    built_languages = []
    build = PipelineBuilder.build

    def record_build(builder):
        built_languages.append(builder.lang)
        return build(builder)

    monkeypatch.setattr(PipelineBuilder, "build", record_build)
    monkeypatch.setattr("spacy_weak.pipeline.builder.detect_language", lambda texts: "de")
    train("--no-report")
    assert built_languages == ["de"]
    assert spacy.load(tmp_path / "model").lang == "de"


def test_train_ignores_corpus_labels(train, fitted_nlp, tmp_path):
    rows = [("text", "label"), *((text, "weather") for text in TEXTS)]
    train(corpus=write_csv(tmp_path / "corpus.csv", rows))
    assert np.array_equal(
        predict_scores(spacy.load(tmp_path / "model")), predict_scores(fitted_nlp)
    )


def test_train_joins_worksheet_columns(train, tmp_path):
    book = openpyxl.Workbook()
    for sheet, texts in ((book.active, TEXTS[:9]), (book.create_sheet("All"), MARKER_TEXTS)):
        for row in [("Subject", "Body"), *(text.split(" and ") for text in texts)]:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    columns = ["--text-column", "subject", "--text-column", "body"]
    assert "'Sheet', 'All'" in train(*columns, corpus=tmp_path / "a.xlsx", fails=True)
    assert "Read 120 texts" in train(*columns, "--sheet", "all", corpus=tmp_path / "a.xlsx")
    assert predict_top_labels(spacy.load(tmp_path / "model"), MARKER_PROBES) == LABELS


def test_train_applies_component_and_column_options(train, tmp_path):
    corpus = write_csv(tmp_path / "c.csv", [("id", "Nachricht"), *enumerate(TEXTS)])
    examples = write_csv(tmp_path / "e.csv", [("Nachricht", "Thema"), ("goal soup", "US$|cooking")])
    columns = ["--text-column", "nachricht", "--label-column", "thema", "--examples", examples]
    settings = ["--lang", "de", "--multi-label", "--other", "rest", "--seed", 5, "--device", "cpu"]
    output = train("--labels", "US$,cooking", *columns, *settings, corpus=corpus)
    assert "1 labelled example;" in output
    nlp = spacy.load(tmp_path / "model")
    textcat = nlp.get_pipe("weak_textcat")
    assert (nlp.lang, textcat.labels) == ("de", ("US$", "cooking", "rest"))
    assert not textcat.label_set.exclusive


@pytest.mark.parametrize(
    ("args", "changes", "message"),
    [
        (["--labels", ""], {}, "category names"),
        (["--labels", "sports"], {}, "at least two"),
        (["--labels", "a,,b"], {}, "label 2"),
        (["--labels", "a,A"], {}, "distinct"),
        (["--labels", "a,${b}"], {}, "'${b}'"),
        (["--labels", "missing.txt"], {}, "does not exist"),
        (["--method", "magic"], {}, "'auto', 'xclass'"),
        (["--method", "xclass", "--multi-label"], {}, "auto method"),
        (["--config", "missing.cfg"], {}, "'default'"),
        (["--lang", "klingon"], {}, "language"),
        (["--paths.exampels", "a.csv"], {}, "exampels"),
        (["--initialize.components.weak_textcat.exampels", "a.csv"], {}, "exampels"),
        (["--labels", "a|b,c", "--multi-label"], {}, "'a|b'"),
        (["--lables", "a,b"], {}, "lables"),
        ([], {"corpus": "missing.csv"}, "does not exist"),
        ([], {"corpus": ROOT / "assets" / "empty.csv"}, "holds none"),
        ([], {"encoder": "/no/such/encoder"}, "could not load"),
    ],
)
def test_train_rejects_invalid_input_without_changing_model(
    train, model_directory, tmp_path, args, changes, message
):
    shutil.copytree(model_directory, tmp_path / "model")
    assert message in train(*args, **changes, fails=True)
    assert read_saved_bytes(tmp_path / "model") == read_saved_bytes(model_directory)


def test_train_replaces_existing_pipeline(train, model_directory, tmp_path):
    shutil.copytree(model_directory, tmp_path / "model")
    train("--labels", "a,b")
    assert list(spacy.load(tmp_path / "model")("goal").cats) == ["a", "b"]


def test_train_rejects_output_that_is_not_only_a_pipeline(
    train, model_directory, corpus_file, tmp_path
):
    shutil.copytree(model_directory, tmp_path / "model")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    assert "'notes.txt'" in train(fails=True)
    assert "is a file" in train(output=corpus_file, fails=True)
    assert "holds" in train(output=tmp_path, fails=True)


def test_train_accepts_only_extra_components_that_need_no_training(train, tmp_path):
    config = (ROOT / "configs" / "default.cfg").read_text() + '[components.extra]\nfactory = "{}"'
    config = config.replace('["weak_textcat"]', '["extra", "weak_textcat"]')
    (tmp_path / "a.cfg").write_text(config.replace('"{}"', '"ner"'))
    assert "'extra'" in train("--config", tmp_path / "a.cfg", fails=True)
    (tmp_path / "a.cfg").write_text(config.replace('"{}"', '"sentencizer"'))
    train("--config", tmp_path / "a.cfg", "--method", "spacy-weak.Auto.v1")
    assert spacy.load(tmp_path / "model").pipe_names == ["extra", "weak_textcat"]


def test_train_keeps_existing_model_when_disk_is_full(
    train, model_directory, tmp_path, monkeypatch
):
    def raise_disk_full(*args):
        raise OSError(28, "No space left on device")

    shutil.copytree(model_directory, tmp_path / "model")
    monkeypatch.setattr(
        "spacy_weak.pipeline.serialization.finalize_output_directory", raise_disk_full
    )
    assert "No space" in train("--labels", "a,b", fails=True)
    assert read_saved_bytes(tmp_path / "model") == read_saved_bytes(model_directory)
    assert not list(tmp_path.glob(".model*"))


def test_device_option_accepts_only_available_devices(cli, model_directory, tmp_path):
    source = write_csv(tmp_path / "in.csv", [("text", "label"), (PROBES[0], "sports")])
    for command in (
        ["evaluate", model_directory, source],
        ["predict", model_directory, source, tmp_path / "out.csv"],
    ):
        assert "100.0%" in cli("weak", *command, "--device", "cpu")
        assert "this machine has (cpu" in cli("weak", *command, "--device", "tpu", fails=True)


def test_predict_preserves_input_cells(cli, model_directory, tmp_path):
    rows = [["id", " Text "], ["007", PROBES[0]], ["-3.5", ""], ["=1+1", f"{PROBES[1]},\né"]]
    source = write_csv(tmp_path / "in.csv", rows)
    assert "Wrote 3 rows" in cli("weak", "predict", model_directory, source, tmp_path / "out.csv")
    written = read_csv(tmp_path / "out.csv")
    assert [row[0] for row in written] == ["id", "007", "-3.5", "'=1+1"]
    assert written[3][1] == rows[3][1]
    assert [row[2] for row in written] == ["predicted_label", "sports", "", "cooking"]
    assert float(written[1][3]) > 0.5


def test_predict_adds_cats_to_jsonl_without_losing_input_cats(
    cli, model_directory, fitted_nlp, tmp_path
):
    srsly.write_jsonl(tmp_path / "in.jsonl", [{"text": PROBES[2], "cats": {"a": 1}, "n": [1]}])
    cli("weak", "predict", model_directory, tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    (row,) = srsly.read_jsonl(tmp_path / "out.jsonl")
    assert (row["n"], row["input_cats"], row["predicted_label"]) == ([1], {"a": 1}, "weather")
    assert row["cats"] == pytest.approx(fitted_nlp(PROBES[2]).cats, abs=1e-4)


def test_multi_label_prediction_is_list(cli, train, corpus_file, tmp_path):
    train("--multi-label")
    cli("weak", "predict", tmp_path / "model", corpus_file, tmp_path / "out.jsonl")
    predicted = [row["predicted_label"] for row in srsly.read_jsonl(tmp_path / "out.jsonl")]
    assert predicted == [[label] for _, label in make_corpus()]


def test_predict_rejects_input_as_output(cli, model_directory, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["text"], ["goal"]])
    assert "is the input" in cli("weak", "predict", model_directory, source, source, fails=True)
    assert read_csv(source) == [["text"], ["goal"]]


def test_predict_rejects_missing_model(cli, tmp_path):
    source = write_csv(tmp_path / "in.csv", [["text"], ["goal"]])
    output = tmp_path / "out.csv"
    assert "could not open" in cli("weak", "predict", tmp_path / "none", source, output, fails=True)
    assert read_csv(source) == [["text"], ["goal"]]
    assert not output.exists()


def test_evaluate_scores_labelled_rows(cli, model_directory, tmp_path):
    rows = [
        ("text", "Label"),
        *zip(PROBES, ["SPORTS ", "cooking", "sports"], strict=True),
        ("a", ""),
    ]
    source = write_csv(tmp_path / "gold.csv", rows)
    output = cli("weak", "evaluate", model_directory, source, "--output", tmp_path / "scores.json")
    assert "3 texts: accuracy 66.7%, macro-F1 55.6%" in output
    assert "Left out 1 row " in output
    assert json.loads((tmp_path / "scores.json").read_text())["labels"]["sports"]["recall"] == 0.5
    meta = model_directory / "meta.json"
    assert "part of" in cli(
        "weak", "evaluate", model_directory, source, "--output", meta, fails=True
    )
    write_csv(source, [*rows, ("b", "chess")])
    assert "line 6" in cli("weak", "evaluate", model_directory, source, fails=True)


def test_importing_app_loads_only_cli_modules():
    code = "import sys, spacy_weak.cli.app; print(*(n for n in sys.modules if 'spacy_weak.' in n))"
    modules = run_python("-c", code).split()
    assert {name.split(".")[1] for name in modules} == {"cli", "errors"}


def test_init_keeps_modified_project_file(cli, tmp_path):
    cli("weak", "init", tmp_path)
    assert (tmp_path / "project.yml").read_text() == (ROOT / "project.yml").read_text()
    (tmp_path / "project.yml").write_text("mine")
    assert "project.yml" in cli("weak", "init", tmp_path, fails=True)
    assert (tmp_path / "project.yml").read_text() == "mine"

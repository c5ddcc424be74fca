"""A pipeline with several label sets, in the commands that predict."""

import json
import re
import subprocess
import sys
import zipfile
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import spacy
import srsly
from support import (
    LABELS,
    MIXED,
    PROBES,
    TEXTS,
    make_corpus,
    make_model_config,
    make_nlp,
    predict_scores,
)

from spacy_weak.cli.export import export_pipeline
from spacy_weak.encoders.runtime.onnx_conversion import has_onnx_runtime
from spacy_weak.inference.onnx_encoder import OnnxEncoder
from spacy_weak.io.readers import read_table
from spacy_weak.pipeline.prediction.service_loading import load_service

LABEL_SETS = {"topic": LABELS, "venue": ["stadium", "oven"]}
GOLD_ROWS = [
    {"text": text, "topic": label, "Venue": "stadium" if label == "sports" else "oven"}
    for text, label in make_corpus((4, 4, 0), seed=5)
]
# Runs the wheel's server as if torch and spacy-weak were not installed.
SERVE_SCRIPT = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "spacy_weak"]))
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("two_sets.serve", run_name="__main__")
"""
requires_onnx_runtime = pytest.mark.skipif(not has_onnx_runtime(), reason="needs ONNX Runtime")


def fit_label_sets(directory, encoder, architectures):
    nlp = spacy.blank("en")
    for (name, labels), architecture in zip(LABEL_SETS.items(), architectures, strict=True):
        model = make_model_config(architecture, encoder, None)
        config = {"labels": labels, "label_prefix": f"{name}:", "model": model}
        nlp.add_pipe("weak_textcat", name, config=config).fit(TEXTS)
    nlp.to_disk(directory)
    return directory


def load_default_service(model, label_set=None):
    return load_service(str(model), device=None, min_score=None, label_set=label_set)


@pytest.fixture(scope="module")
def model(tiny_encoder_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sets") / "model"
    return fit_label_sets(directory, tiny_encoder_path, ["Cascade", "Cascade"])


@pytest.fixture(scope="module")
def export_directory(model):
    export_pipeline(str(model), model.with_name("export"), "two_sets", "1", None, False)
    return model.with_name("export")


@pytest.fixture
def gold_path(tmp_path):
    srsly.write_jsonl(tmp_path / "gold.jsonl", GOLD_ROWS)
    return tmp_path / "gold.jsonl"


@pytest.mark.parametrize("extension", ["csv", "jsonl", "spacy"])
def test_predict_writes_columns_for_each_set(cli, model, gold_path, extension):
    output_path = gold_path.with_name(f"out.{extension}")
    # The second run replaces the first one's output.
    for _ in range(2):
        summary = cli("weak", "predict", model, gold_path, output_path)
    assert re.search(r"\ntopic:\n.*\nvenue:\n", summary, re.DOTALL)
    for row in read_table(output_path).rows:
        assert row["topic_predicted_label"] == row["topic"]
        assert row["venue_predicted_label"] == row["Venue"]


def test_predict_keeps_output_with_corrected_gold_label(cli, model, gold_path):
    cli("weak", "predict", model, gold_path, output_path := gold_path.with_name("out.csv"))
    output_path.write_bytes(output_path.read_bytes().replace(b",sports,", b",weather,", 1))
    assert "--overwrite" in cli("weak", "predict", model, gold_path, output_path, fails=True)


def test_predict_one_set_writes_plain_columns(cli, model, gold_path):
    output_path = gold_path.with_name("out.csv")
    cli("weak", "predict", model, gold_path, output_path, "--label-set", "venue")
    row = read_table(output_path).rows[0]
    assert list(row) == [*GOLD_ROWS[0], "predicted_label", "predicted_score"]
    assert row["predicted_label"] == row["Venue"]


def test_unknown_set_lists_choices(cli, model, gold_path):
    output = cli("weak", "predict", model, gold_path, "--label-set", "mood", fails=True)
    assert "'topic', 'venue', but got 'mood'" in output


def test_explain_needs_one_set(cli, model):
    assert "--label-set" in cli("weak", "explain", model, "goal", fails=True)
    assert "stadium" in cli("weak", "explain", model, "goal", "--label-set", "venue")


def test_review_writes_sheet_for_one_set(cli, model, gold_path):
    sheet_path = gold_path.with_name("sheet.csv")
    cli("weak", "review", model, gold_path, sheet_path, "--label-set", "venue")
    assert {row["predicted_label"] for row in read_table(sheet_path).rows} == {"stadium", "oven"}


def test_evaluate_scores_each_set_on_its_column(cli, model, gold_path):
    output_path = gold_path.with_name("scores.json")
    for _ in range(2):
        cli("weak", "evaluate", model, gold_path, "--output", output_path, "--against", model)
    set_scores = srsly.read_json(output_path)["label_sets"]
    assert {name: set_scores[name]["accuracy"] for name in set_scores} == {"topic": 1, "venue": 1}
    assert "against" in set_scores["venue"]
    cli("weak", "evaluate", model, gold_path, "--output", output_path, "--label-set", "venue")
    assert srsly.read_json(output_path)["labels"] == set_scores["venue"]["labels"]


def test_evaluate_names_set_without_gold_column(cli, model, gold_path):
    srsly.write_jsonl(gold_path, [{"text": "goal", "topic": "sports"}])
    assert "'venue'\nNot scored" in cli("weak", "evaluate", model, gold_path)


@pytest.mark.parametrize("options", [[], ["--label-column", "label"]])
def test_evaluate_refuses_label_column_of_unknown_set(cli, model, gold_path, options):
    srsly.write_jsonl(gold_path, [{"text": "goal", "label": "sports"}])
    assert "--label-set" in cli("weak", "evaluate", model, gold_path, *options, fails=True)


def test_service_predicts_every_set(model):
    (prediction,) = load_default_service(model).predict(PROBES[:1], [{}])
    assert prediction["topic_predicted_label"] == "sports"
    assert list(prediction["venue_cats"]) == LABEL_SETS["venue"]


@requires_onnx_runtime
def test_export_has_one_copy_of_shared_encoder(export_directory):
    names = {path.name for path in export_directory.glob("model/set-*")}
    assert names == {"set-2-settings.json", "set-2-weights.safetensors"}


@requires_onnx_runtime
def test_served_export_encodes_once_for_all_sets(model, export_directory, monkeypatch):
    calls = []
    start_encoding = OnnxEncoder.start_encoding

    def record_call(*arguments, **options):
        calls.append(arguments)
        return start_encoding(*arguments, **options)

    expected = load_default_service(model).score(MIXED, [])
    monkeypatch.setattr(OnnxEncoder, "start_encoding", record_call)
    actual = load_default_service(export_directory).score(MIXED, [])
    assert np.allclose(np.hstack(actual), np.hstack(expected), atol=1e-5)
    assert len(calls) == 1


@requires_onnx_runtime
@pytest.mark.slow
def test_wheel_with_different_models_predicts_like_pipeline(
    tiny_encoder_path, tmp_path, monkeypatch
):
    model = fit_label_sets(tmp_path / "model", tiny_encoder_path, ["WordPieces", "Cascade"])
    export_pipeline(str(model), tmp_path / "export", "mixed_sets", "1", None, False)
    zipfile.ZipFile(next(tmp_path.glob("export/*.whl"))).extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    nlp = spacy.load("mixed_sets")
    assert nlp.pipe_names == list(LABEL_SETS)
    assert np.allclose(predict_scores(nlp), predict_scores(spacy.load(model)), atol=1e-5)
    (prediction,) = load_default_service("mixed_sets", "venue").predict(PROBES[:1], [{}])
    assert prediction["predicted_label"] == "stadium"


@requires_onnx_runtime
@pytest.mark.slow
def test_wheel_annotates_spans_like_pipeline(tiny_encoder_path, tmp_path, monkeypatch):
    nlp, textcat = make_nlp(tiny_encoder_path, spans_key="sents")
    textcat.fit(TEXTS)
    nlp.to_disk(tmp_path / "model")
    export_pipeline(str(tmp_path / "model"), tmp_path / "export", "span_wheel", "1", None, False)
    zipfile.ZipFile(next(tmp_path.glob("export/*.whl"))).extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    doc = spacy.load("span_wheel")(". ".join(PROBES))
    assert [span.label_ for span in doc.spans["sents"]] == LABELS


@requires_onnx_runtime
@pytest.mark.slow
def test_wheel_serves_without_torch(export_directory, tmp_path):
    zipfile.ZipFile(next(export_directory.glob("*.whl"))).extractall(tmp_path)
    command = [sys.executable, "-c", SERVE_SCRIPT, tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            (url,) = re.findall(r"http://127\.0\.0\.1:\d+/predict", process.stdout.readline())
            body = json.dumps({"texts": PROBES}).encode()
            with build_opener(ProxyHandler({})).open(url, body, timeout=60) as response:
                predictions = json.load(response)["predictions"]
        finally:
            process.terminate()
    assert [prediction["topic_predicted_label"] for prediction in predictions] == LABELS

"""Released formats: their pipelines still predict, and the keys that are written do not change."""

import shutil
from dataclasses import fields

import numpy as np
import pytest
import spacy
import srsly
from format_samples import (
    EXAMPLE,
    MODEL_NAMES,
    fit_sample_pipeline,
    list_export_keys,
    list_output_keys,
    list_pipeline_keys,
    list_report_keys,
    predict_test_scores,
)
from support import ROOT, SAVED

from spacy_weak.encoders.runtime.onnx_conversion import has_onnx_runtime
from spacy_weak.evaluation.model_comparison import PredictionChange
from spacy_weak.report.corpus_analysis import ConfusedPair, Group

pytestmark = pytest.mark.slow

EXPECTED_KEYS = srsly.read_json(ROOT / "tests" / "formats" / "format_keys.json")
# The int8 encoder rounds differently on each CPU, and can then take another early exit.
SCORE_TOLERANCE = 0.03


@pytest.fixture(scope="module")
def format_2_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-2")
    shutil.unpack_archive(SAVED / "format-2.zip", directory)
    return directory


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_format_2_pipeline_predicts_saved_scores(format_2_directory, tmp_path, model_name):
    expected = np.array(srsly.read_json(format_2_directory / "scores.json")[model_name])
    nlp = spacy.load(format_2_directory / model_name)
    nlp.to_disk(tmp_path / "resaved")
    for pipeline in (nlp, spacy.load(tmp_path / "resaved")):
        scores = np.array(predict_test_scores(pipeline))
        assert scores == pytest.approx(expected, abs=SCORE_TOLERANCE)


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_resaving_format_2_pipeline_keeps_every_key(format_2_directory, tmp_path, model_name):
    spacy.load(format_2_directory / model_name).to_disk(tmp_path / "resaved")
    saved_keys = list_pipeline_keys(format_2_directory / model_name)
    assert set(saved_keys) <= set(list_pipeline_keys(tmp_path / "resaved"))


def test_format_2_pipeline_recognizes_its_examples(format_2_directory, cli, tmp_path):
    gold_file, scores_file = tmp_path / "gold.csv", tmp_path / "scores.json"
    gold_file.write_text(f"text,label\n{','.join(EXAMPLE)}\nrain and fog,weather\n")
    cli("weak", "evaluate", format_2_directory / "Cascade", gold_file, "--output", scores_file)
    assert srsly.read_json(scores_file)["used_as_examples"] == 1


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_saved_pipeline_keys_match_snapshot(
    early_exit_encoder_path, tiny_masked_lm_path, tiny_nli_path, tmp_path, model_name
):
    fit_sample_pipeline(
        model_name, early_exit_encoder_path, tiny_masked_lm_path, tiny_nli_path
    ).to_disk(tmp_path / "model")
    assert list_pipeline_keys(tmp_path / "model") == EXPECTED_KEYS[f"pipeline {model_name}"]


@pytest.mark.parametrize("model_name", ["Cascade", "WordPieces"])
def test_export_keys_match_snapshot(format_2_directory, cli, tmp_path, model_name):
    if model_name == "Cascade" and not has_onnx_runtime():
        pytest.skip("needs ONNX Runtime")
    cli("weak", "export", format_2_directory / model_name, tmp_path / "export")
    assert list_export_keys(tmp_path / "export") == EXPECTED_KEYS[f"export {model_name}"]


def test_command_output_keys_match_snapshot(format_2_directory, cli, tmp_path):
    keys = list_output_keys(cli, format_2_directory / "Cascade", tmp_path)
    assert keys == {name: EXPECTED_KEYS[name] for name in keys}


def test_report_keys_match_snapshot(tiny_encoder_path):
    assert list_report_keys(tiny_encoder_path) == EXPECTED_KEYS["report"]


@pytest.mark.parametrize(
    ("record_class", "expected"),
    [
        (PredictionChange, ["text", "gold", "old", "new", "was_right", "is_right"]),
        (ConfusedPair, ["labels", "share", "texts", "ambiguous_count", "text_count"]),
        (Group, ["words", "share", "given", "texts"]),
    ],
)
def test_keys_of_records_absent_from_samples_are_fixed(record_class, expected):
    assert [field.name for field in fields(record_class)] == expected

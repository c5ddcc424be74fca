"""The formula guard and sentence rows of `weak predict`."""

import csv
import json

import pytest
from support import LABELS, TEXTS, make_nlp

from spacy_weak.io.readers import read_table

TWEETS = ["@coach what a goal", "-rain", "soup"]
LONG_TEXT = "  Cafe\u0301 goal and coach. \ud83d The soup!\n\nRain and fog"


def read_csv_texts(path):
    with path.open(encoding="utf-8-sig") as file:
        return [row["text"] for row in csv.DictReader(file)]


@pytest.fixture
def run_predict(cli, model_directory, tmp_path):
    def run(rows, output_name, *options, model=model_directory):
        (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
        output_path = tmp_path / output_name
        return output_path, cli(
            "weak", "predict", model, tmp_path / "in.jsonl", output_path, *options
        )

    return run


def test_summary_counts_guarded_cells(run_predict):
    path, summary = run_predict(TWEETS, "out.csv")
    assert read_csv_texts(path) == ["'@coach what a goal", "'-rain", "soup"]
    assert "2 cells" in summary
    assert "--no-formula-guard" in summary
    assert read_table(path).read_texts() == TWEETS


def test_no_formula_guard_keeps_cells(run_predict):
    path, summary = run_predict(TWEETS, "out.csv", "--no-formula-guard")
    assert read_csv_texts(path) == TWEETS
    assert "formula" not in summary.partition("\n")[2]


def test_sentence_offsets_index_the_input_text(run_predict):
    rows = [{"text": LONG_TEXT, "id": 7, "sentence": "kept"}, {"text": " ", "id": 8}]
    *sentences, blank = read_table(run_predict(rows, "out.jsonl", "--sentences")[0]).rows
    assert [row["predicted_label"] for row in sentences] == LABELS
    for row in sentences:
        assert LONG_TEXT[row["start_char"] : row["end_char"]] == row["sentence"]
        assert (row["row_number"], row["id"], row["input_sentence"]) == (1, 7, "kept")
    assert (blank["row_number"], blank["id"], blank["predicted_label"]) == (2, 8, None)


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "spacy"])
def test_sentence_rows_replace_earlier_output(run_predict, extension):
    for _ in range(2):
        path, _ = run_predict(["A goal. The soup.", "Fog."], f"out.{extension}", "--sentences")
    assert [row["predicted_label"] for row in read_table(path).rows] == LABELS


def test_span_pipeline_writes_sentence_rows_by_default(run_predict, tiny_encoder_path, tmp_path):
    nlp, textcat = make_nlp(tiny_encoder_path, spans_key="sents")
    nlp.add_pipe("sentencizer", first=True)
    textcat.fit(TEXTS)
    nlp.to_disk(model := tmp_path / "model")
    rows = read_table(run_predict(["A goal. The soup. Fog."], "a.csv", model=model)[0]).rows
    assert [row["predicted_label"] for row in rows] == LABELS
    path, _ = run_predict(["A goal. The coach."], "b.csv", "--no-sentences", model=model)
    assert [row["predicted_label"] for row in read_table(path).rows] == ["sports"]

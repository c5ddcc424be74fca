"""`weak compare`: its table, its errors and its use of the cache."""

import re

import numpy as np
import pytest
import spacy
import srsly
from support import LABELS, MIXED, PROBES, TEXTS, make_corpus, make_model_config, make_nlp

from spacy_weak.algorithms.pseudo_labels import PseudoLabels
from spacy_weak.encoders.sentence_encoder import SentenceEncoder
from spacy_weak.evaluation.method_comparison import Trial

pytestmark = pytest.mark.slow


@spacy.registry.misc("all_weather.v1")
def make_all_weather():
    def label_all_weather(task):
        targets = np.eye(3)[[task.labels.names.index("weather")] * len(task.texts)]
        return PseudoLabels(task.texts, targets, np.ones(len(targets)))

    return label_all_weather


@pytest.fixture
def compare(cli, tiny_encoder_path, corpus_file):
    common_options = [
        "--labels",
        ",".join(LABELS),
        "--components.weak_textcat.model.encoder",
        tiny_encoder_path,
    ]
    return lambda *args, **options: cli(
        "weak", "compare", corpus_file, *common_options, *args, **options
    )


def parse_table(output):
    rows = (re.split(r"\s{2,}", line.strip()) for line in output.splitlines())
    return {title: cells for title, *cells in rows}


def test_compare_table_reports_each_method(compare, tmp_path):
    rows = [{"text": text, "label": label} for text, label in make_corpus((10, 5, 6), seed=1)]
    srsly.write_jsonl(tmp_path / "test.jsonl", rows)
    example = next(row for row in rows if row["label"] == "weather")
    srsly.write_jsonl(tmp_path / "examples.jsonl", [example])
    files = ["--test", tmp_path / "test.jsonl", "--examples", tmp_path / "examples.jsonl"]
    output = compare("--methods", "names, auto,all_weather.v1,sstuning", *files)
    table = parse_table(output)
    assert table["names"][:2] == ["100.0%", "100.0%"]
    assert table["accuracy"] == ["100.0%", "100.0%", "25.0%"]
    assert table["weather"] == ["33.3%", "33.3%", "100.0%"]
    assert table["all_weather.v1"] == ["33.3%", "33.3%", "100.0%"]
    assert len(table["Fit (s)"]) == 3
    assert "Left out 1 test row used as labelled examples." in output
    assert "sstuning could not run. The sstuning method trains on" in output


def test_compare_omits_scores_without_test_file(compare):
    table = parse_table(compare("--multi-label"))
    assert "accuracy" not in table
    assert table["auto"][1] == "100.0%"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--methods", "auto,xclas"], "got 'xclas'"),
        (["--methods", ","], "Expected `method` to be one of"),
        (["--methods", "sstuning"], "sstuning could not run"),
        (["--test", "missing.csv"], "missing.csv"),
    ],
)
def test_compare_explains_invalid_arguments(compare, args, message):
    assert message in compare(*args, fails=True)


def test_compare_reuses_encodings_cached_by_train(
    cli, compare, tiny_encoder_path, corpus_file, tmp_path, monkeypatch
):
    settings = [
        "--labels",
        ",".join(LABELS),
        "--components.weak_textcat.model.encoder",
        tiny_encoder_path,
    ]
    cli("weak", "train", corpus_file, tmp_path / "model", *settings, "--no-report")
    encoded = []
    encode = SentenceEncoder.encode

    def record_texts(self, texts, *args):
        encoded.extend(texts)
        return encode(self, texts, *args)

    monkeypatch.setattr(SentenceEncoder, "encode", record_texts)
    compare()
    assert not set(encoded) & set(TEXTS)


@pytest.mark.parametrize("architecture", ["Cascade", "WordPieces"])
def test_cached_predictions_match_pipeline(tiny_encoder_path, architecture):
    model = make_model_config(architecture, tiny_encoder_path, None)
    nlp, textcat = make_nlp(tiny_encoder_path, model=model, other="rest")
    trial = Trial(textcat, textcat.fit(TEXTS))
    for texts in ([*PROBES, *MIXED, " ", " rain "], ["zzz"]):
        expected = [textcat.label_set.get_predicted_labels(doc.cats) for doc in nlp.pipe(texts)]
        assert trial.predict_labels(texts) == expected

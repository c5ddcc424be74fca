"""spaCy's built-in commands and config system, with the shipped default.cfg."""

import json

import numpy as np
import pytest
import spacy
import srsly
from spacy.tokens import DocBin
from spacy.util import load_config, load_model_from_config
from support import (
    LABELS,
    PROBES,
    ROOT,
    TEXTS,
    make_corpus,
    make_nlp,
    predict_scores,
    read_saved_bytes,
)

from spacy_weak.errors import InputError

pytestmark = pytest.mark.slow

SECRET = "zbigniewski"


@pytest.fixture
def config(tiny_encoder_path):
    config = load_config(ROOT / "configs" / "default.cfg")
    config["components"]["weak_textcat"]["labels"] = LABELS
    config["components"]["weak_textcat"]["model"]["encoder"] = tiny_encoder_path
    return config


def write_config(config, directory):
    config.to_disk(directory / "fit.cfg")
    return directory / "fit.cfg"


def write_docs(path, rows):
    blank = spacy.blank("en")
    docs = DocBin()
    for text, label in rows:
        doc = blank(text)
        doc.cats = {name: float(name == label) for name in LABELS} if label else {}
        docs.add(doc)
    docs.to_disk(path)
    return path


def test_spacy_commands_match_python_fit(cli, config, corpus_file, tmp_path, fitted_nlp):
    path = write_config(config, tmp_path)
    docs = write_docs(tmp_path / "private.spacy", [(text, None) for text in TEXTS])
    cli("assemble", path, tmp_path / "assembled", "--paths.corpus", corpus_file)
    cli("train", path, "-o", tmp_path / "corpus", "--paths.corpus", corpus_file)
    cli("train", path, "-o", tmp_path / "train", "--paths.train", docs)
    for directory in ("assembled", "corpus/model-best", "train/model-last"):
        assert np.array_equal(
            predict_scores(spacy.load(tmp_path / directory)), predict_scores(fitted_nlp)
        )
        assert b"private" not in (tmp_path / directory / "config.cfg").read_bytes()


def test_spacy_train_saves_no_corpus_words(cli, config, tmp_path):
    rows = make_corpus()
    rows[:10] = [(f"{text} {SECRET}", label) for text, label in rows[:10]]
    data = write_docs(tmp_path / f"{SECRET}.spacy", rows)
    cli(
        "train",
        write_config(config, tmp_path),
        "-o",
        tmp_path / "out",
        "--paths.train",
        data,
        "--paths.dev",
        data,
    )
    assert SECRET.encode() not in read_saved_bytes(tmp_path / "out")
    assert spacy.load(tmp_path / "out" / "model-best").meta["performance"]["cats_score"] > 0.95


def test_spacy_train_uses_settings_of_renamed_component(cli, config, tmp_path):
    config["nlp"]["pipeline"] = ["topic"]
    for blocks in (config["components"], config["initialize"]["components"]):
        blocks["topic"] = blocks.pop("weak_textcat")
    config["initialize"]["components"]["topic"]["text_column"] = ["title", "note"]
    data = tmp_path / "data.jsonl"
    srsly.write_jsonl(
        data, [{"title": "the", "note": text, "label": label} for text, label in make_corpus()]
    )
    paths = ["--paths.train", data, "--paths.dev", data]
    cli("train", write_config(config, tmp_path), "-o", tmp_path / "out", *paths)
    assert spacy.load(tmp_path / "out" / "model-best").meta["performance"]["cats_score"] > 0.95


def test_default_config_passes_debug_config(cli, config, tmp_path):
    assert "Config is valid" in cli("debug", "config", write_config(config, tmp_path))


def test_registered_corpus_reader_adds_no_words_to_pipeline(cli, config, tmp_path):
    data = tmp_path / f"{SECRET}.jsonl"
    reader = {"@readers": "spacy.JsonlCorpus.v1", "path": str(data)}
    config["initialize"]["components"]["weak_textcat"]["corpus"] = reader
    with pytest.raises(InputError, match="does not exist"):
        load_model_from_config(config, auto_fill=True).initialize()
    srsly.write_jsonl(data, [{"text": f"{text} {SECRET}"} for text in TEXTS])
    cli("assemble", write_config(config, tmp_path), tmp_path / "out")
    assert SECRET.encode() not in read_saved_bytes(tmp_path / "out")
    assert spacy.load(tmp_path / "out").get_pipe("weak_textcat").fit_metadata.texts_read == 120


def test_dollar_sign_in_config_label_is_preserved(cli, config, corpus_file, tmp_path):
    path = write_config(config, tmp_path)
    path.write_text(path.read_text().replace('"weather"', '"US$"'))
    cli("assemble", path, tmp_path / "out", "--paths.corpus", corpus_file)
    assert "US$" in spacy.load(tmp_path / "out")("goal").cats


def test_initialize_rejects_config_without_corpus(config):
    with pytest.raises(InputError, match=r"--paths\.corpus"):
        load_model_from_config(config, auto_fill=True).initialize()


def test_initialize_rejects_misspelt_block(config):
    blocks = config["initialize"]["components"]
    blocks["textcat"] = blocks.pop("weak_textcat")
    with pytest.raises(InputError, match="a block for 'textcat'"):
        load_model_from_config(config, auto_fill=True).initialize()


def test_streamed_training_requires_corpus_setting(cli, config, corpus_file, tmp_path):
    config["training"].update(max_epochs=-1, max_steps=1)
    path = write_config(config, tmp_path)
    with pytest.raises(InputError, match="first 100"):
        cli("train", path, "--paths.train", corpus_file)
    cli("train", path, "-o", tmp_path / "out", "--paths.corpus", corpus_file)
    textcat = spacy.load(tmp_path / "out" / "model-last").get_pipe("weak_textcat")
    assert textcat.fit_metadata.texts_read == len(TEXTS)


def test_initialize_without_data_keeps_zero_shot_scores(tiny_encoder_path):
    nlp, _ = make_nlp(tiny_encoder_path)
    zero_shot_scores = predict_scores(nlp)
    with pytest.warns(UserWarning, match="names alone"):
        nlp.initialize()
    assert np.array_equal(predict_scores(nlp), zero_shot_scores)


def test_initialize_without_data_keeps_fitted_model(model_directory, fitted_nlp):
    nlp = spacy.load(model_directory)
    nlp.initialize()
    assert np.array_equal(predict_scores(nlp), predict_scores(fitted_nlp))


def test_spacy_train_keeps_sourced_component(cli, config, model_directory, fitted_nlp, tmp_path):
    config["components"]["weak_textcat"] = {"source": str(model_directory)}
    docs = write_docs(tmp_path / "train.spacy", [(text, None) for text in TEXTS[:9]])
    cli("train", write_config(config, tmp_path), "-o", tmp_path / "out", "--paths.train", docs)
    assert np.array_equal(
        predict_scores(spacy.load(tmp_path / "out" / "model-last")), predict_scores(fitted_nlp)
    )


def test_spacy_evaluate_reports_cats_score(cli, model_directory, tmp_path):
    docs = write_docs(tmp_path / "test.spacy", zip(PROBES, LABELS, strict=True))
    cli("evaluate", model_directory, docs, "--output", tmp_path / "scores.json")
    assert json.loads((tmp_path / "scores.json").read_text())["cats_score"] == 1


def test_spacy_apply_writes_cats(cli, model_directory, fitted_nlp, tmp_path):
    docs = write_docs(tmp_path / "test.spacy", zip(PROBES, LABELS, strict=True))
    cli("apply", model_directory, docs, tmp_path / "applied.spacy")
    applied = DocBin().from_disk(tmp_path / "applied.spacy").get_docs(spacy.blank("en").vocab)
    assert [doc.cats for doc in applied] == [fitted_nlp(text).cats for text in PROBES]


def test_init_config_accepts_component(cli, tmp_path):
    cli("init", "config", tmp_path / "new.cfg", "-p", "weak_textcat")
    assert load_config(tmp_path / "new.cfg")["components"]["weak_textcat"]["labels"] == []

"""`train` keeps a model whose examples or answers the new fit lacks."""

import shutil

import pytest
import spacy
import srsly
from spacy.training import Example
from support import LABELS, SAVED, TEXTS, make_corpus, make_nlp, read_saved_bytes

EXAMPLES = make_corpus()[:6]


@pytest.fixture
def train(cli, tiny_encoder_path, corpus_file, tmp_path):
    def run_train(*options, examples=(), fails=False):
        rows = [{"text": text, "label": label} for text, label in examples]
        srsly.write_jsonl(tmp_path / "examples.jsonl", rows)
        if rows:
            options += ("--examples", tmp_path / "examples.jsonl")
        options += (
            "--labels",
            ",".join(LABELS),
            "--components.weak_textcat.model.encoder",
            tiny_encoder_path,
        )
        return cli(
            "weak", "train", corpus_file, tmp_path / "model", "--no-report", *options, fails=fails
        )

    return run_train


def test_train_refuses_to_drop_examples_without_overwrite(train, tmp_path):
    train(examples=EXAMPLES[:4])
    expected = read_saved_bytes(tmp_path / "model")
    assert "4 of its 4 labelled examples" in train(fails=True)
    message = train(examples=EXAMPLES[1:], fails=True)
    assert "1 of its 4" in message
    assert "--overwrite" in message
    assert read_saved_bytes(tmp_path / "model") == expected
    train("--overwrite")
    train()


def test_train_accepts_superset_of_example_texts(train):
    train(examples=EXAMPLES[:4])
    assert "6 labelled examples" in train(examples=[(text, "sports") for text, _ in EXAMPLES])


def test_train_compares_example_counts_under_another_key(train, monkeypatch):
    train(examples=EXAMPLES)
    monkeypatch.setenv("SPACY_WEAK_KEY", "another key")
    assert "6 of its 6" in train(fails=True)
    train(examples=EXAMPLES)


def test_train_refuses_to_drop_examples_of_format_1(train, tmp_path):
    shutil.unpack_archive(SAVED / "saved-by-0.1.3.zip", tmp_path)
    (tmp_path / "Cascade").rename(tmp_path / "model")
    assert "3 of its 3" in train(fails=True)


def test_train_refuses_to_drop_oracle_answers(train, tiny_encoder_path, tmp_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(
        TEXTS, oracle=lambda texts, *_: list(map(dict(make_corpus()).get, texts)), budget=40
    )
    nlp.to_disk(tmp_path / "model")
    assert "answers from an LLM" in train(examples=EXAMPLES[:2], fails=True)


def test_train_refuses_to_drop_update_steps(train, model_directory, tmp_path):
    nlp = spacy.load(model_directory)
    nlp.update([Example.from_dict(nlp.make_doc("goal"), {"cats": {"weather": 1.0}})])
    nlp.to_disk(tmp_path / "model")
    assert "`update`" in train(fails=True)


def test_train_replaces_damaged_model(train, tmp_path):
    train(examples=EXAMPLES)
    (tmp_path / "model/weak_textcat/cfg").write_text("{")
    train()

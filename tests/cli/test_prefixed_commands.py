"""The commands with a `label_prefix`."""

import pytest
import spacy
from spacy.tokens import DocBin
from support import LABELS, PROBES

from spacy_weak.evaluation.method_comparison import Trial
from spacy_weak.pipeline.readers import make_training_reader

PREFIXED_KEYS = [f"topic:{label}" for label in LABELS]


@pytest.fixture
def prefixed_nlp(model_directory):
    return spacy.load(model_directory, config={"components.weak_textcat.label_prefix": "topic:"})


def test_predict_writes_prefixed_cats_to_docbin(cli, prefixed_nlp, corpus_file, tmp_path):
    prefixed_nlp.to_disk(tmp_path / "model")
    cli("weak", "predict", tmp_path / "model", corpus_file, tmp_path / "out.spacy")
    doc = next(DocBin().from_disk(tmp_path / "out.spacy").get_docs(prefixed_nlp.vocab))
    assert list(doc.cats) == PREFIXED_KEYS


def test_trial_predicts_labels_without_prefix(prefixed_nlp):
    trial = Trial(prefixed_nlp.get_pipe("weak_textcat"))
    assert trial.predict_labels(PROBES) == [[label] for label in LABELS]


def test_training_reader_prefixes_gold_cats(prefixed_nlp, tmp_path):
    (path := tmp_path / "gold.csv").write_text("text,label\ngoal,sports\n")
    (example,) = make_training_reader(str(path))(prefixed_nlp)
    assert list(example.reference.cats) == PREFIXED_KEYS

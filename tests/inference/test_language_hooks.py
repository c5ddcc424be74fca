"""A saved pipeline holds no string of the texts that it predicted."""

import pickle

import numpy as np
import pytest
import spacy
from support import make_nlp, read_saved_bytes, run_python

PRIVATE_TEXT = "Zbigniewski paid with 4111111111111111"


@pytest.mark.parametrize("is_sourced", [False, True])
def test_serialization_omits_predicted_strings(model_directory, tmp_path, is_sourced):
    nlp = spacy.load(model_directory)
    if is_sourced:
        source, nlp = nlp, spacy.blank("en")
        nlp.add_pipe("weak_textcat", source=source)
    doc = nlp(PRIVATE_TEXT)
    textcat = nlp.get_pipe("weak_textcat")
    nlp.to_disk(tmp_path / "pipeline")
    textcat.to_disk(tmp_path / "component")
    serialized = read_saved_bytes(tmp_path) + nlp.to_bytes() + textcat.to_bytes()
    assert b"bigniewski" not in serialized
    assert b"4111111111111111" not in serialized
    assert doc[0].lower_ == "zbigniewski"
    loaded = spacy.load(tmp_path / "pipeline")
    assert loaded(PRIVATE_TEXT).cats == doc.cats
    assert [token.norm_ for token in loaded("I can't")] == ["i", "can", "not"]
    textcat.from_disk(tmp_path / "component").from_bytes(textcat.to_bytes())


@pytest.mark.slow
def test_unpickled_pipeline_omits_predicted_strings(model_directory, tmp_path):
    (tmp_path / "nlp.pickle").write_bytes(pickle.dumps(spacy.load(model_directory)))
    script = (
        "import pickle; nlp = pickle.load(open('nlp.pickle', 'rb'));"
        f"nlp({PRIVATE_TEXT!r}); nlp.to_disk('saved')"
    )
    run_python("-c", script, cwd=tmp_path)
    assert b"bigniewski" not in read_saved_bytes(tmp_path / "saved")


def test_vectors_and_their_keys_are_saved(tiny_encoder_path, tmp_path):
    nlp, _ = make_nlp(tiny_encoder_path)
    nlp.vocab.set_vector("quokka", np.ones(4, "f"))
    nlp.to_disk(tmp_path)
    vocab = spacy.load(tmp_path).vocab
    assert [vocab.strings[key] for key in vocab.vectors] == ["quokka"]
    assert vocab.get_vector("quokka").tolist() == [1] * 4


@pytest.mark.parametrize("has_weak_textcat", [False, True])
def test_other_components_keep_their_strings(tiny_encoder_path, tmp_path, has_weak_textcat):
    nlp, _ = make_nlp(tiny_encoder_path)
    nlp.add_pipe("sentencizer")
    if not has_weak_textcat:
        nlp.remove_pipe("weak_textcat")
    nlp.vocab.strings.add("CUSTOM_LABEL")
    nlp.to_disk(tmp_path)
    assert "CUSTOM_LABEL" in spacy.load(tmp_path).vocab.strings

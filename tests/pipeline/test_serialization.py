import json
import pickle
import shutil

import numpy as np
import pytest
import spacy
import srsly
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    LABELS,
    SAVED,
    TEXTS,
    make_corpus,
    make_method_config,
    make_nlp,
    predict_scores,
    read_saved_bytes,
)

from spacy_weak.errors import InputError


def copy_via_disk(nlp, directory):
    nlp.to_disk(directory)
    return spacy.load(directory)


def copy_via_bytes(nlp, directory):
    blank_nlp = spacy.blank("en")
    blank_nlp.add_pipe("weak_textcat")
    return blank_nlp.from_bytes(nlp.to_bytes())


def copy_via_pickle(nlp, directory):
    return pickle.loads(pickle.dumps(nlp))


def copy_via_source(nlp, directory):
    target_nlp = spacy.blank("en")
    target_nlp.add_pipe("weak_textcat", name="topics", source=copy_via_disk(nlp, directory))
    return copy_via_disk(target_nlp, directory / "sourced")


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("copy", [copy_via_disk, copy_via_bytes, copy_via_pickle, copy_via_source])
def test_copy_predicts_without_encoder_directory(tiny_encoder_path, tmp_path, copy, is_fitted):
    encoder = shutil.copytree(tiny_encoder_path, tmp_path / "encoder")
    nlp, textcat = make_nlp(str(encoder))
    if is_fitted:
        textcat.fit(TEXTS)
    expected = predict_scores(nlp)
    shutil.rmtree(encoder)
    assert np.array_equal(predict_scores(copy(nlp, tmp_path / "model")), expected)


def test_version_0_1_0_pipeline_stays_usable(tmp_path):
    shutil.unpack_archive(SAVED / "saved-by-0.1.0.zip", tmp_path)
    nlp = spacy.load(tmp_path / "model")
    assert predict_scores(nlp) == pytest.approx(
        np.array(srsly.read_json(tmp_path / "scores.json")), abs=0.03
    )
    textcat = nlp.get_pipe("weak_textcat")
    assert textcat.fit_metadata.texts_read == len(TEXTS)
    assert textcat.fit(TEXTS[:60]).texts_read == 60


@pytest.mark.parametrize("architecture", ["Cascade", "Ngrams"])
def test_format_1_loads_all_fitted_state(tmp_path, architecture):
    shutil.unpack_archive(SAVED / "saved-by-0.1.3.zip", tmp_path)
    expected = srsly.read_json(tmp_path / "expected.json")[architecture]
    loaded_nlp = spacy.load(tmp_path / architecture)
    for nlp in (loaded_nlp, copy_via_disk(loaded_nlp, tmp_path / "again")):
        assert predict_scores(nlp) == pytest.approx(np.array(expected["scores"]), abs=0.03)
        doc = nlp.make_doc("the and")
        doc.user_data["meta"] = {"author": "cooking"}
        assert nlp(doc).cats == pytest.approx(expected["by_author"], abs=0.03)
        fingerprints = nlp.get_pipe("weak_textcat").get_fingerprints("examples")
        assert fingerprints.contains([expected["example"], "goal"]).tolist() == [True, False]


@pytest.mark.parametrize("method", ["auto", "xclass"])
def test_saved_pipeline_omits_private_strings(tiny_encoder_path, tmp_path, method):
    nlp, textcat = make_nlp(tiny_encoder_path, method=make_method_config(tiny_encoder_path, method))
    textcat.fit([f"{text} zbigniewski" for text in TEXTS])
    nlp.to_disk(tmp_path / "model")
    assert b"zbigniewski" not in read_saved_bytes(tmp_path / "model") + pickle.dumps(nlp)
    assert b"tiny-encoder" not in read_saved_bytes(tmp_path / "model") + textcat.to_bytes()
    assert nlp.config["components"]["weak_textcat"]["model"]["encoder"] == tiny_encoder_path


def test_paths_removed_when_tokenizer_is_directory(tiny_encoder_path, tmp_path):
    nlp = spacy.blank("zh")
    nlp.add_pipe("weak_textcat", config={"labels": LABELS, "model": {"encoder": tiny_encoder_path}})
    nlp.to_disk(tmp_path / "model")
    assert b"tiny-encoder" not in read_saved_bytes(tmp_path / "model")


def test_component_to_disk_leaves_sibling_config_unchanged(fitted_nlp, tmp_path):
    config = "[paths]\ncorpus = mine.csv  # my note\n"
    (tmp_path / "config.cfg").write_text(config)
    fitted_nlp.get_pipe("weak_textcat").to_disk(tmp_path / "weak_textcat")
    assert (tmp_path / "config.cfg").read_text() == config


def test_newer_format_is_rejected(cli, model_directory, corpus_file, tmp_path):
    directory = shutil.copytree(model_directory, tmp_path / "model")
    cfg = srsly.read_json(directory / "weak_textcat" / "cfg")
    assert cfg["format_version"] == 2
    srsly.write_json(directory / "weak_textcat" / "cfg", cfg | {"format_version": 3})
    with pytest.raises(InputError, match="Upgrade spacy-weak"):
        spacy.load(directory)
    config = directory / "config.cfg"
    config.write_text(config.read_text().replace("Cascade.v1", "Future.v9"))
    assert "in format 3" in cli("weak", "predict", directory, corpus_file, fails=True)


CORRUPTIONS = {
    "deleted": lambda path, data: path.unlink(),
    "truncated": lambda path, data: path.write_bytes(data[: len(data) // 2]),
    "changed": lambda path, data: path.write_bytes(data[:999] + b"\xee" + data[1000:]),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("file_name", ["model", "cfg"])
def test_corrupt_component_error_gives_remedy(model_directory, tmp_path, file_name, corruption):
    path = shutil.copytree(model_directory, tmp_path / "model") / "weak_textcat" / file_name
    CORRUPTIONS[corruption](path, path.read_bytes())
    with pytest.raises(InputError, match=r"damaged .* train it again"):
        spacy.load(tmp_path / "model")


@pytest.mark.parametrize(
    "file_name", ["config.cfg", "meta.json", "tokenizer", "vocab/strings.json"]
)
def test_corrupt_pipeline_error_gives_remedy(
    cli, model_directory, corpus_file, tmp_path, file_name
):
    path = shutil.copytree(model_directory, tmp_path / "model") / file_name
    path.write_bytes(path.read_bytes()[:20][:-1])
    assert "train it again" in cli("weak", "predict", tmp_path / "model", corpus_file, fails=True)


@pytest.mark.parametrize("change", [{"labels": ["a", "b", "c"]}, {"exclusive": False}])
def test_load_rejects_changed_labels(model_directory, change):
    with pytest.raises(InputError, match="was saved with"):
        spacy.load(model_directory, config={"components": {"weak_textcat": change}})


SPECIAL_NAMES = [
    "US$",
    "a: b",
    "#tag",
    "[x]",
    "50%",
    "@home",
    "Sci/Tech",
    "时尚",
    "时政",
    "null",
    "1",
]
NAME_STRATEGY = st.text(
    st.characters(codec="utf-8") | st.sampled_from('$%{}"\\\n'), min_size=1, max_size=6
)


@settings(max_examples=15)
@given(NAME_STRATEGY)
@pytest.mark.slow
def test_accepted_label_names_survive_two_saves(tiny_encoder_path, tmp_path_factory, name):
    labels = [*SPECIAL_NAMES, name]
    try:
        nlp, _ = make_nlp(tiny_encoder_path, labels=labels, other="€ or $")
    except InputError as error:
        assert repr(name) in str(error)
        return
    expected = nlp("goal").cats
    assert list(expected) == [*labels, "€ or $"]
    for _ in range(2):
        nlp = copy_via_disk(nlp, tmp_path_factory.mktemp("names"))
    assert nlp("goal").cats == expected


def test_saved_cfg_records_fit_statistics(model_directory):
    saved = json.loads((model_directory / "weak_textcat" / "cfg").read_text())["fit"]
    assert saved["method"] == "auto"
    assert saved["texts_read"] == len(TEXTS)
    assert list(saved["shares"]) == LABELS


def test_fit_metadata_round_trips_optional_keys(tiny_encoder_path):
    textcat = make_nlp(tiny_encoder_path)[1]
    gold_labels = dict(make_corpus())
    meta = [{"author": gold_labels[text]} for text in TEXTS]
    textcat.fit(TEXTS, meta=meta, oracle=lambda texts: map(gold_labels.get, texts), budget=40)
    textcat.set_input_columns(["title", "body"], None)
    saved = textcat.cfg["fit"]
    assert {"field_table", "oracle_answers", "text_columns", "pair_column"} <= saved.keys()
    assert textcat.fit_metadata.to_dict() == saved


def test_unfitted_component_has_no_fit_metadata(tiny_encoder_path):
    assert make_nlp(tiny_encoder_path)[1].fit_metadata is None

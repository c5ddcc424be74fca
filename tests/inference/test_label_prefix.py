"""Several classifiers in one pipeline."""

import numpy as np
import pytest
import spacy
from spacy.training import Example
from support import LABELS, PROBES, make_nlp

from spacy_weak.errors import InputError
from spacy_weak.pipeline.loading import iter_annotated_batches, score_texts

PREFIXED_KEYS = [f"topic:{label}" for label in LABELS]
PREFIX_OVERRIDE = {"components.weak_textcat.label_prefix": "topic:"}


def add_second_textcat(nlp, encoder, **config):
    config = {"labels": ["weather", "travel"], "model": {"encoder": encoder}, **config}
    return nlp.add_pipe("weak_textcat", "second", config=config)


@pytest.mark.parametrize("config", [{}, {"labels": ["a", "b"], "other": "other"}])
def test_add_pipe_refuses_shared_key(tiny_encoder_path, config):
    nlp, _ = make_nlp(tiny_encoder_path, other="other")
    with pytest.raises(InputError, match=r"'second' would overwrite.*`label_prefix`"):
        add_second_textcat(nlp, tiny_encoder_path, **config)
    assert nlp.component_names == ["weak_textcat"]
    add_second_textcat(nlp, tiny_encoder_path, **config, label_prefix="b:")


def test_add_pipe_refuses_key_of_builtin_textcat(tiny_encoder_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("textcat_multilabel").add_label("weather")
    with pytest.raises(InputError, match="'weather'"):
        add_second_textcat(nlp, tiny_encoder_path)


def test_sourcing_refuses_shared_key_until_prefixed(model_directory):
    nlp = spacy.load(model_directory)
    with pytest.raises(InputError, match="label_prefix"):
        nlp.add_pipe("weak_textcat", "second", source=spacy.load(model_directory))
    nlp.add_pipe(
        "weak_textcat", "second", source=spacy.load(model_directory, config=PREFIX_OVERRIDE)
    )
    assert list(nlp("goal").cats) == [*LABELS, *PREFIXED_KEYS]


def test_saved_pipeline_with_shared_key_loads_with_warning(tiny_encoder_path, tmp_path):
    nlp, _ = make_nlp(tiny_encoder_path)
    add_second_textcat(nlp, tiny_encoder_path, label_prefix="b:").label_prefix = ""
    expected = nlp("goal").cats
    nlp.to_disk(tmp_path)
    # Released versions saved no `label_prefix`.
    config = spacy.util.load_config(tmp_path / "config.cfg")
    for component in config["components"].values():
        del component["label_prefix"]
    config.to_disk(tmp_path / "config.cfg")
    for _ in range(2):
        with pytest.warns(UserWarning, match="label_prefix"):
            nlp = spacy.load(tmp_path)
        assert nlp("goal").cats == expected
        nlp.to_disk(tmp_path)


def test_prefix_changes_only_cats_keys(fitted_nlp, model_directory):
    nlp = spacy.load(model_directory, config=PREFIX_OVERRIDE)
    textcat = nlp.get_pipe("weak_textcat")
    doc = nlp(PROBES[0])
    expected = fitted_nlp(PROBES[0]).cats
    assert doc.cats == {f"topic:{label}": score for label, score in expected.items()}
    assert textcat.labels == tuple(LABELS)
    assert textcat.predicted_labels(doc) == ["sports"]
    assert [doc.cats for docs in iter_annotated_batches(nlp, PROBES[:1], 1) for doc in docs] == [
        expected
    ]
    nlp.add_pipe("sentencizer")
    assert np.allclose(score_texts(nlp, PROBES[:1], []), [list(expected.values())])


def test_prefix_survives_serialization(tiny_encoder_path, tmp_path):
    nlp, _ = make_nlp(tiny_encoder_path, label_prefix="topic:")
    nlp.to_disk(tmp_path)
    unconfigured = spacy.blank("en")
    unconfigured.add_pipe("weak_textcat")
    for loaded in (spacy.load(tmp_path), unconfigured.from_bytes(nlp.to_bytes())):
        assert list(loaded("goal").cats) == PREFIXED_KEYS


def test_prefix_with_dollar_sign_is_refused():
    with pytest.raises(InputError, match="`label_prefix`"):
        make_nlp(label_prefix="US$")


def test_update_and_score_read_only_prefixed_gold(model_directory):
    nlp = spacy.load(model_directory, config=PREFIX_OVERRIDE)
    unprefixed, prefixed = (
        [Example.from_dict(nlp.make_doc(PROBES[0]), {"cats": {key: 1.0}})]
        for key in ("weather", "topic:weather")
    )
    optimizer = nlp.resume_training()
    optimizer.learn_rate = 0.1
    assert nlp.update(unprefixed, sgd=optimizer) == {"weak_textcat": 0}
    assert "cats_score" not in nlp.evaluate(unprefixed)
    for _ in range(20):
        nlp.update(prefixed, sgd=optimizer)
    assert nlp.evaluate(prefixed)["cats_f_per_type"]["topic:weather"]["f"] == 1


def test_component_without_gold_keeps_other_components_score(tiny_encoder_path, model_directory):
    nlp = spacy.load(model_directory)
    examples = [
        Example.from_dict(nlp.make_doc(text), {"cats": {label: 1.0}})
        for text, label in zip(PROBES, LABELS, strict=True)
    ]
    add_second_textcat(nlp, tiny_encoder_path, label_prefix="b:")
    assert nlp.evaluate(examples)["cats_score"] == 1

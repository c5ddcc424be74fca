"""`warm_start` and `train --from`."""

import shutil
import warnings

import numpy as np
import pytest
import spacy
from support import (
    LABELS,
    SAVED,
    TEXTS,
    make_corpus,
    make_nlp,
    predict_scores,
    predict_top_labels,
    read_saved_bytes,
)

from spacy_weak import InputError

pytestmark = pytest.mark.slow

# These names say nothing about their topics, so only examples or an earlier model can teach them.
TEAMS = {"sports": "ladder", "cooking": "whisper", "weather": "gravel"}
TEAM_NAMES = list(TEAMS.values())
EXAMPLES = [(text, TEAMS[label]) for text, label in make_corpus()[:45]]
NEW_ROWS = make_corpus(seed=1)
NEW_TEXTS = [text for text, _ in NEW_ROWS]
TEST_ROWS = make_corpus((10, 10, 10), seed=2)


def compute_accuracy(nlp, names=TEAMS, prefix=""):
    predicted = predict_top_labels(nlp, [text for text, _ in TEST_ROWS])
    return np.mean(np.array(predicted) == [prefix + names[label] for _, label in TEST_ROWS])


@pytest.fixture(scope="module")
def earlier_directory(tiny_encoder_path, tmp_path_factory):
    nlp, textcat = make_nlp(tiny_encoder_path, labels=TEAM_NAMES, min_score=0.25)
    textcat.fit(TEXTS, examples=EXAMPLES)
    textcat.set_input_columns(["note"], None)
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "DISH", "pattern": "soup"}])
    nlp.to_disk(directory := tmp_path_factory.mktemp("earlier") / "model")
    return directory


@pytest.fixture
def earlier(earlier_directory):
    return spacy.load(earlier_directory)


@pytest.fixture
def weak(cli, tmp_path, monkeypatch, earlier_directory):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(earlier_directory, "model")
    rows = (f"unrelated,{text}" for text in NEW_TEXTS)
    (tmp_path / "new.csv").write_text("\n".join(["text,note", *rows]))
    return lambda command, **options: cli("weak", *command.split(), "--no-report", **options)


def test_warm_start_keeps_what_examples_taught(earlier):
    textcat = earlier.get_pipe("weak_textcat")
    for _ in range(2):
        textcat.fit(NEW_TEXTS, warm_start=True)
    assert compute_accuracy(earlier) > 0.9
    assert textcat.get_fingerprints("examples").contains([EXAMPLES[0][0]]).all()
    with pytest.warns(UserWarning, match="lacks 45 of its 45 labelled examples.*warm_start=True"):
        textcat.fit(NEW_TEXTS)
    assert compute_accuracy(earlier) < 0.7


@pytest.mark.parametrize("options", [{"examples": EXAMPLES}, {"warm_start": False}])
def test_fit_does_not_warn_if_examples_are_kept_or_discarded_explicitly(earlier, options):
    with warnings.catch_warnings(action="error", category=UserWarning):
        earlier.get_pipe("weak_textcat").fit(NEW_TEXTS, **options)


@pytest.mark.parametrize("share", [0.33, None])
def test_warm_start_learns_added_label(tiny_encoder_path, share):
    names = {"sports": "sports", "cooking": "whisper", "weather": "weather"}
    examples = [(text, names[label]) for text, label in make_corpus()[:45] if label != "weather"]
    _, source = make_nlp(tiny_encoder_path, labels=["sports", "whisper"])
    source.fit(TEXTS, examples=examples)
    labels = ["sports", "whisper", {"name": "weather", "share": share}]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels)
    textcat.fit(NEW_TEXTS, warm_start=source)
    assert compute_accuracy(nlp, names) > 0.9


def test_warm_start_merges_labels_by_alias(earlier, tiny_encoder_path):
    labels = [{"name": "whisper", "aliases": ["ladder"]}, {"name": "dust", "aliases": ["gravel"]}]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels)
    textcat.fit(NEW_TEXTS, warm_start=earlier.get_pipe("weak_textcat"))
    assert (
        compute_accuracy(nlp, {"sports": "whisper", "cooking": "whisper", "weather": "dust"}) > 0.9
    )


@pytest.mark.parametrize(
    "config",
    [
        {"exclusive": False},
        {"other": "rest"},
        {"labels": [{"name": name, "parents": ["all"]} for name in TEAM_NAMES] + ["all"]},
    ],
    ids=["multi-label", "other", "taxonomy"],
)
def test_warm_start_applies_to_each_kind_of_label_set(earlier, tiny_encoder_path, config):
    nlp, textcat = make_nlp(tiny_encoder_path, **{"labels": TEAM_NAMES} | config)
    textcat.fit(NEW_TEXTS, warm_start=earlier.get_pipe("weak_textcat"))
    predicted = [textcat.predicted_labels(nlp(text)) for text, _ in TEST_ROWS]
    expected = [[TEAMS[label]] for _, label in TEST_ROWS]
    assert np.mean([a == b for a, b in zip(predicted, expected, strict=True)]) > 0.8


def test_warm_start_of_unfitted_component_is_plain_fit(tiny_encoder_path, fitted_nlp):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS, warm_start=True)
    assert np.array_equal(predict_scores(nlp), predict_scores(fitted_nlp))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"labels": LABELS}, "`aliases`"),
        ({"labels": TEAM_NAMES, "method": "xclass"}, "auto method"),
    ],
)
def test_unusable_earlier_model_is_refused(earlier, config, message):
    with pytest.raises(InputError, match=message):
        make_nlp("never loaded", **config)[1].fit(TEXTS, warm_start=earlier.pipeline[0][1])


def test_train_from_keeps_labels_settings_columns_and_components(weak, tmp_path):
    assert "started from 'weak_textcat' of 'model'" in weak("train new.csv model --from model")
    nlp = spacy.load("model")
    textcat = nlp.get_pipe("weak_textcat")
    assert compute_accuracy(nlp) > 0.9
    assert (textcat.min_score, textcat.text_columns) == (0.25, ["note"])
    assert [entity.label_ for entity in nlp("soup").ents] == ["DISH"]
    saved_bytes = read_saved_bytes(tmp_path / "model")
    assert not any(text.encode() in saved_bytes for text in [*TEXTS, *NEW_TEXTS])


def test_train_from_does_not_replace_another_model_with_examples(weak, model_directory):
    arguments = f"train new.csv model --text-column note --from {model_directory}"
    assert "holds 'entity_ruler'" in weak(arguments, fails=True)
    shutil.rmtree("model/entity_ruler")
    assert "lacks 45 of its 45" in weak(arguments, fails=True)


def test_train_from_adds_label_set(weak, tmp_path):
    (tmp_path / "sets.yml").write_text(f"label_sets:\n  team: {TEAM_NAMES}\n  topic: {LABELS}")
    assert "'topic' started from its labels" in weak(
        "train new.csv a --from model --labels sets.yml"
    )
    weak("train new.csv b --from a")
    nlp = spacy.load("b", disable=["topic"])
    assert nlp.component_names == ["team", "topic", "entity_ruler"]
    assert compute_accuracy(nlp, prefix="team:") > 0.9
    assert "`label_sets`" in weak("train new.csv c --from b --labels x,y", fails=True)


@pytest.mark.parametrize(
    ("archive", "name"),
    [("saved-by-0.1.0", "model"), ("saved-by-0.1.3", "Cascade"), ("format-2", "Cascade")],
)
def test_train_from_accepts_released_formats(weak, archive, name):
    shutil.unpack_archive(SAVED / f"{archive}.zip", "saved")
    weak(f"train new.csv new --text-column note --meta-column= --from saved/{name}")
    nlp = spacy.load("new")
    assert nlp.pipeline[0][1].labels == spacy.load(f"saved/{name}").pipeline[0][1].labels
    assert compute_accuracy(nlp, {label: label for label in LABELS}) > 0.9

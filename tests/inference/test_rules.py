import pickle

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_TEXTS,
    PROBES,
    TEXTS,
    make_corpus,
    make_model_config,
    make_nlp,
    predict_top_labels,
)

from spacy_weak.errors import InputError
from spacy_weak.inference.rule_matcher import RuleMatcher
from spacy_weak.io.label_files import read_labels
from spacy_weak.labels import LabelSet

CODE_PATTERN = [{"LOWER": "code"}, {"TEXT": {"REGEX": r"^\d+$"}}]
PATTERN_LABELS = [{"name": "sports", "patterns": ["Code Red", "$5 o'clock"]}, "cooking"]
PATTERN_LABELS += [{"name": "weather", "patterns": [CODE_PATTERN]}]
COOKING_TEXT = "bake the soup with garlic and butter"


@pytest.mark.parametrize("architecture", ["Cascade", "WordPieces"])
@pytest.mark.slow
def test_pattern_overrides_model(tiny_encoder_path, tmp_path, architecture):
    nlp, textcat = make_nlp(
        labels=PATTERN_LABELS, model=make_model_config(architecture, tiny_encoder_path, None)
    )
    matching_texts = [f"{text} code red" for text, label in make_corpus((0, 10, 0), seed=5)]
    report = textcat.fit(MARKER_TEXTS + matching_texts, examples=[(matching_texts[0], "cooking")])
    targets = dict(zip(report.pseudo_labels.texts, report.pseudo_labels.targets, strict=True))
    assert {report.columns[targets[text].argmax()] for text in matching_texts} == {"sports"}
    assert report.shares["sports"] == pytest.approx(50 / 130, abs=0.02)
    nlp.to_disk(tmp_path)
    spacy.load(tmp_path).to_disk(tmp_path)
    texts = [
        f"{COOKING_TEXT} {suffix}"
        for suffix in ("CODE\n red!", "<p><b>code</b> 17</p>", "at $5 o'clock")
    ]
    for copy in (nlp, spacy.load(tmp_path), pickle.loads(pickle.dumps(nlp))):
        assert predict_top_labels(copy, [*texts, f"{COOKING_TEXT} code reddish"]) == [
            "sports",
            "weather",
            "sports",
            "cooking",
        ]
        assert copy(texts[0]).cats["sports"] == 1
    assert predict_top_labels(nlp, MARKER_PROBES) == LABELS
    assert "reddish" not in textcat.text_scorer.rules._nlp.vocab
    explanation = textcat.explain(texts[0])
    assert (explanation.labels[0].score, explanation.labels[0].matched) == (1, ["CODE red"])
    assert textcat.explain(f"{PROBES[2]} code red").labels[1].label == "weather"
    assert "by rule" in str(explanation)
    assert "By rule" in explanation._repr_html_()


def test_model_decides_among_matching_labels(tiny_encoder_path):
    nlp, _ = make_nlp(tiny_encoder_path, labels=PATTERN_LABELS)
    assert (
        predict_top_labels(nlp, [f"{probe} code red code 1" for probe in PROBES[::2]])
        == LABELS[::2]
    )
    assert nlp(f"{COOKING_TEXT} code red code 1").cats["cooking"] == 0


def test_model_selects_leaf_of_matching_parent(tiny_encoder_path):
    children = [{"name": name, "parents": ["outdoors"]} for name in ("sports", "weather")]
    nlp, _ = make_nlp(
        tiny_encoder_path, labels=[{"name": "outdoors", "patterns": "tent"}, "cooking", *children]
    )
    cats = nlp(f"{COOKING_TEXT} in a tent in the rain").cats
    assert cats["outdoors"] == pytest.approx(1)
    assert cats["weather"] > cats["sports"]


def test_multi_label_pattern_adds_to_predicted_labels(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, labels=PATTERN_LABELS, exclusive=False, other="rest")
    textcat.fit([*TEXTS, f"{COOKING_TEXT} code red"])
    assert textcat.predicted_labels(nlp(f"{COOKING_TEXT} code red")) == ["sports", "cooking"]


@pytest.mark.parametrize(
    ("lang", "text"), [("zh", "我要退款吧"), ("ja", "すぐ退款です"), ("ko", "제발 退款 요")]
)
def test_phrases_match_in_languages_whose_tokenizer_needs_a_package(lang, text):
    assert RuleMatcher(LabelSet.parse([{"name": "a", "patterns": "退款"}, "b"]), lang).find_matches(
        [text]
    )


@given(st.text("aZΣß9-.' ", min_size=1, max_size=8).filter(str.strip))
def test_any_phrase_matches_itself_among_words(phrase):
    rules = RuleMatcher(LabelSet.parse([{"name": "a", "patterns": phrase}, "b"]), "xx")
    assert list(rules.find_matches(["one two", f"one {phrase} two"])) == [1]


def test_labels_file_pattern_values_get_attribute_types(tmp_path):
    (path := tmp_path / "labels.yml").write_text(
        "- name: a\n  patterns: [no, [{lower: 7, LENGTH: {'>=': 1}}, {IS_DIGIT: True}]]\n- b"
    )
    label = LabelSet.parse(read_labels(str(path))).labels[0]
    assert label.patterns == ("no", [{"LOWER": "7", "LENGTH": {">=": 1}}, {"IS_DIGIT": True}])


@pytest.mark.parametrize(
    "pattern",
    [" ", [], [{"POS": "NOUN"}], [{"TEXT": {"REGEX": "("}}], [{"OP": "x"}], {"LOWER": "a"}, 5],
)
def test_invalid_pattern_is_rejected_at_parse_time(pattern):
    with pytest.raises(InputError, match="patterns of 'a'"):
        LabelSet.parse([{"name": "a", "patterns": [pattern]}, "b"])


def test_alias_resolves_to_its_label():
    labels = LabelSet.parse([{"name": "a", "aliases": ["Old", "older"]}, "b"])
    assert labels.find_gold_columns([" old", "OLDER"], "") == [0]


@pytest.mark.parametrize("record", ["old", {"name": "b", "aliases": "old"}])
def test_ambiguous_alias_is_rejected(record):
    with pytest.raises(InputError, match="stand for one label"):
        LabelSet.parse([{"name": "a", "aliases": ["Old"]}, record])

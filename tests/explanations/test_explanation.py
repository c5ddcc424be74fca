"""Explanations by occlusion."""

import json
import random

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from support import ROOT, TEXTS, TOPICS, make_model_config, make_nlp

from spacy_weak.annotation.sampling import select_training_texts
from spacy_weak.errors import InputError
from spacy_weak.io.readers import read_corpus

ASSETS = ROOT / "assets"
TEXT = "the  goal and a coach, with soup"


@pytest.fixture
def textcat(fitted_nlp):
    return fitted_nlp.get_pipe("weak_textcat")


def delete_spans(text, spans):
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + text[end:]
    return text


@pytest.mark.parametrize("architecture", ["EncoderNgrams", "SeveralViews", "TunedTransformer"])
@pytest.mark.slow
def test_span_weight_matches_log_odds_drop(tiny_encoder_path, tiny_masked_lm_path, architecture):
    nlp = spacy.blank("en")
    config = {
        "labels": list(TOPICS),
        "model": make_model_config(architecture, tiny_encoder_path, tiny_masked_lm_path),
    }
    textcat = nlp.add_pipe("weak_textcat", config=config)
    assert textcat.fit(TEXTS).to_html().count("<circle") == len(TEXTS)
    assert len(set(select_training_texts(textcat, TEXTS, 12, seed=0))) == 12
    top_label = textcat.explain("goal coach soup").labels[0]
    score = nlp("goal coach soup").cats["sports"]
    assert (top_label.label, top_label.score) == ("sports", pytest.approx(score, abs=1e-3))
    (opposing_span,) = [span for span in top_label.spans if span.text == "soup"]
    log_odds_drop = logit(score) - logit(nlp("goal coach ").cats["sports"])
    assert opposing_span.weight == pytest.approx(log_odds_drop, abs=0.15)


@pytest.mark.parametrize("settings", [{}, {"exclusive": False, "other": "rest"}])
def test_unfitted_model_has_supporting_and_opposing_spans(tiny_encoder_path, settings):
    labels = make_nlp(tiny_encoder_path, **settings)[1].explain("goal coach soup", top=9).labels
    by_name = {label.label: label for label in labels}
    assert [label.score for label in labels] == sorted(
        (label.score for label in labels), reverse=True
    )
    assert {span.text for span in by_name["sports"].supporting[:2]} == {"goal", "coach"}
    assert by_name["sports"].opposing[0].text == by_name["cooking"].supporting[0].text == "soup"
    if settings:
        assert by_name["rest"].opposing[0].text in ("goal", "coach")


@given(st.text(st.characters() | st.sampled_from("goal \n\ud83d😀"), max_size=30))
def test_span_offsets_index_original_text(fitted_nlp, text):
    explanation = fitted_nlp.get_pipe("weak_textcat").explain(text)
    for label in explanation.labels:
        assert all(text[s.start : s.end] == s.text and np.isfinite(s.weight) for s in label.spans)
        assert "".join(segment for segment, _, _ in explanation.iter_segments(label)) == text
    assert str(explanation).encode()
    assert explanation._repr_html_().encode()


def test_decisive_word_is_found_in_long_text(textcat):
    text = "the and a " * 100 + "thunder" + " with a the" * 100
    assert textcat.explain(text).labels[0].supporting[0].text == "thunder"


def test_explain_adds_no_string_to_vocab(fitted_nlp, textcat):
    textcat.explain("goal Quetzalcoatlus")
    assert "Quetzalcoatlus" not in fitted_nlp.vocab.strings


def test_blank_text_has_no_labels(textcat):
    assert not textcat.explain(" ").labels


@pytest.mark.parametrize(
    ("text", "top", "message"),
    [([TEXT], 1, "one text"), ("a" * 50_001, 1, "50,000"), ("a", 0, "top")],
    ids=["list", "too long", "top"],
)
def test_invalid_input_is_refused(textcat, text, top, message):
    with pytest.raises(InputError, match=message):
        textcat.explain(text, top=top)


def test_markup_and_control_codes_are_escaped(textcat):
    explanation = textcat.explain("goal <script>alert(1)</script> \x1b]0;title\x07 coach soup")
    page = explanation._repr_html_()
    coloured = explanation.format_for_terminal(colour=True)
    assert "<script" not in page
    assert ">soup</mark>" in page
    assert "\x1b[32m" in coloured
    assert "\x1b]" not in coloured
    assert "\x07" not in coloured
    assert "\x1b" not in str(explanation)


def test_cli_prints_span_offsets(cli, model_directory):
    assert "against: soup [28:32] -" in cli("weak", "explain", model_directory, TEXT)


def test_cli_outputs_json(cli, model_directory):
    data = json.loads(cli("weak", "explain", model_directory, TEXT, "--json", "--top", 1))
    assert [label["label"] for label in data["labels"]] == ["sports"]


def test_cli_refuses_blank_text(cli, model_directory):
    assert "is empty" in cli("weak", "explain", model_directory, " ", fails=True)


@pytest.mark.slow
@pytest.mark.network
def test_deleting_top_spans_lowers_score_more_than_random_spans():
    nlp, textcat = make_nlp(labels=(ASSETS / "labels.txt").read_text().splitlines())
    textcat.fit(read_corpus(ASSETS / "messages.csv"))
    rng = random.Random(0)
    score_drops = []
    for text in sorted(read_corpus(ASSETS / "labelled.csv"), key=len)[-8:]:
        label = textcat.explain(text).labels[0]
        spans = [(span.start, span.end) for span in label.spans]
        variants = [delete_spans(text, subset) for subset in (spans[:5], rng.sample(spans, 5))]
        score_drops.append([label.score - doc.cats[label.label] for doc in nlp.pipe(variants)])
    top_drop, random_drop = np.mean(score_drops, axis=0)
    assert top_drop > max(0.2, 3 * random_drop)

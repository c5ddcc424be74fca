import pytest
from support import LABELS, PROBES, TEXTS, make_corpus, make_nlp, predict_scores, predict_top_labels


def test_other_receives_unnamed_category(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, labels=LABELS[:2], other="rest")
    report = textcat.fit(TEXTS)
    assert predict_top_labels(nlp, PROBES) == [*LABELS[:2], "rest"]
    assert list(report.shares.values()) == pytest.approx([1 / 3] * 3, abs=0.03)


def test_other_stays_empty_when_every_text_has_a_name(tiny_encoder_path):
    report = make_nlp(tiny_encoder_path, other="rest")[1].fit(TEXTS)
    assert report.shares["rest"] < 0.02
    assert not report.nearly_empty


@pytest.mark.parametrize("unlabelled", [1, 12, 120])
def test_examples_of_other_are_learned_at_any_corpus_size(tiny_encoder_path, unlabelled):
    nlp, textcat = make_nlp(tiny_encoder_path, other="rest")
    examples = [(text, "rest") for text, _ in make_corpus((0, 0, 30), seed=3)]
    textcat.fit([text for text, _ in make_corpus((60, 60, 0))][:unlabelled], examples=examples)
    assert predict_scores(nlp).sum(axis=1) == pytest.approx(1)
    assert predict_top_labels(nlp, PROBES[2:]) == ["rest"]


@pytest.mark.parametrize("name", ["Other", "can't tell", "None of the above"])
def test_catch_all_name_acts_as_other(tiny_encoder_path, name):
    nlp, textcat = make_nlp(tiny_encoder_path, labels=[LABELS[0], name, LABELS[1]])
    textcat.fit(TEXTS)
    assert predict_top_labels(nlp, PROBES) == [*LABELS[:2], name]


@pytest.mark.parametrize("share", [None, 0.1])
@pytest.mark.parametrize("other_name", ["other", "not sports", "non-sports"])
def test_rare_label_keeps_its_share_against_other(tiny_encoder_path, other_name, share):
    label, rows = {"name": "sports", "share": share}, make_corpus((20, 90, 90))
    config = (
        {"labels": [label], "other": other_name}
        if other_name == "other"
        else {"labels": [other_name, label]}
    )
    nlp, textcat = make_nlp(tiny_encoder_path, **config)
    predicted_share = textcat.fit([text for text, _ in rows]).shares["sports"]
    assert predict_top_labels(nlp, PROBES) == ["sports", other_name, other_name]
    assert predicted_share == pytest.approx(0.1, abs=0.02 if share else 0.06)


def test_named_answers_on_an_outlying_cluster_keep_it_out_of_other(tiny_encoder_path):
    rows = list(dict(make_corpus((100, 100, 100))).items())
    texts = [text for text, _ in rows]
    textcat = make_nlp(tiny_encoder_path, labels=LABELS[:2], other="rest")[1]
    assert textcat.fit(texts).shares["rest"] > 0.3
    examples = [(text, "sports") for text, label in rows if label == "weather"][:5]
    assert textcat.fit(texts, examples=examples).shares["rest"] < 0.05

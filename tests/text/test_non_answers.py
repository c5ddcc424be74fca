import pytest
import spacy
from support import LABELS, MARKER_PROBES, MARKER_TEXTS, make_nlp

NON_ANSWERS = ["n/a", "N/A", " - ", "?", "None.", "nothing", "No", "k.A.", "Not sure"]


def predict_labels(nlp, texts):
    scores = [doc.cats for doc in nlp.pipe(texts)]
    return [max(cats, key=cats.get) if any(cats.values()) else None for cats in scores]


@pytest.mark.parametrize("other", [None, "rest"])
def test_non_answers_get_no_named_label_after_reloading(tiny_encoder_path, tmp_path, other):
    nlp, textcat = make_nlp(tiny_encoder_path, other=other)
    textcat.fit([*MARKER_TEXTS, *NON_ANSWERS])
    nlp.to_disk(tmp_path)
    texts = [*NON_ANSWERS, "", *MARKER_PROBES]
    expected = [*[other] * len(NON_ANSWERS), None, *LABELS]
    assert predict_labels(spacy.load(tmp_path), texts) == expected


@pytest.mark.parametrize("extra_texts", [["no", "n/a", "Yes!"], ["no"]])
def test_no_is_an_answer_beside_yes_or_without_other_non_answers(tiny_encoder_path, extra_texts):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit([*MARKER_TEXTS, *extra_texts])
    assert [label is None for label in predict_labels(nlp, ["no", "n/a"])] == [False, True]


def test_non_answer_that_the_user_links_to_a_label_is_classified(tiny_encoder_path):
    labels = [{"name": LABELS[0], "patterns": ["nil"]}, {"name": LABELS[1], "keywords": ["none"]}]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=[*labels, LABELS[2]])
    textcat.fit(MARKER_TEXTS, examples=[("Nothing", LABELS[2])])
    predicted = predict_labels(nlp, ["nil", "none", "nothing", "n/a"])
    assert [label is None for label in predicted] == [False, False, False, True]

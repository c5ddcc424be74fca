"""Labels from arrays, and examples from data frames and gold cats."""

import numpy as np
import pandas as pd
import pytest
from spacy.training import Example
from support import LABELS, MARKER_ROWS, TEXTS, make_nlp, predict_scores

from spacy_weak import InputError
from spacy_weak.labels import LabelSet
from spacy_weak.training.examples import iter_gold_examples, list_examples

LABEL_SET = LabelSet.parse(LABELS)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(LABELS),
        tuple(LABELS),
        dict.fromkeys(LABELS).keys(),
        pd.Series([*LABELS, None, "sports"]).unique(),
        pd.Series([None, *LABELS], dtype="string"),
        pd.Series(LABELS, dtype="category").unique(),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_add_pipe_accepts_any_label_sequence(labels):
    nlp, textcat = make_nlp(labels=labels)
    assert textcat.labels == tuple(LABELS)
    assert list(nlp.config["components"]["weak_textcat"]["labels"]) == LABELS


@pytest.mark.parametrize(
    "columns",
    [
        {"id": [1, 2, 3], "Label": ["sports", None, "cooking"], "Text": ["goal", "fog", "soup"]},
        {"subject": ["goal", "fog", "soup"], "team": pd.array(["sports", pd.NA, "cooking"])},
        {"team": ["sports", " ", "cooking"], "text": ["goal", "fog", "soup"]},
        {0: ["goal", "soup"], 1: [np.array(["sports"]), ["cooking"]]},
        {"text": ["goal", "soup"], "topic": ["sports", "cooking"], "label": ["low", "high"]},
    ],
)
def test_data_frame_gives_its_labelled_rows(columns):
    examples = list_examples(pd.DataFrame(columns), LABEL_SET, "topic")
    assert examples == [("goal", ["sports"]), ("soup", ["cooking"])]


def test_ambiguous_data_frame_is_refused():
    frame = pd.DataFrame({"a": ["goal"], "b": ["sports"], "c": [1]})
    with pytest.raises(InputError, match="its columns are 'a', 'b', 'c'"):
        list_examples(frame, LABEL_SET, "topic")


def test_data_frame_and_gold_cats_fit_like_pairs(tiny_encoder_path):
    pairs = MARKER_ROWS[:9]
    expected_nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit([*TEXTS, *dict(pairs)], examples=pairs)

    frame = pd.DataFrame([*((text, None) for text in TEXTS), *pairs], columns=["text", "label"])
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(frame.text, examples=frame)
    assert np.array_equal(predict_scores(nlp), predict_scores(expected_nlp))

    nlp, _ = make_nlp(tiny_encoder_path)
    annotations = {text: {} for text in TEXTS} | {text: {label: 1} for text, label in pairs}
    data = [Example.from_dict(nlp.make_doc(t), {"cats": cats}) for t, cats in annotations.items()]
    nlp.initialize(lambda: data)
    assert np.array_equal(predict_scores(nlp), predict_scores(expected_nlp))


def test_use_gold_false_ignores_gold_cats(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    data = [Example.from_dict(nlp.make_doc(text), {"cats": {"sports": 1}}) for text in TEXTS[:9]]
    textcat.initialize(lambda: data, nlp=nlp, use_gold=False)
    assert textcat.fit_metadata.example_count == 0


@pytest.mark.parametrize(
    ("exclusive", "cats", "expected"),
    [
        (True, {"t:sports": 1, "cooking": 1}, [("goal", ["sports"])]),
        (True, {"t:sports": 0}, []),
        (False, {"t:sports": 1}, []),
        (False, {"t:sports": 0, "t:cooking": 0, "t:weather": 0}, [("goal", [])]),
    ],
)
def test_gold_cats_are_examples_only_if_they_determine_the_labels(exclusive, cats, expected):
    nlp, textcat = make_nlp(exclusive=exclusive, label_prefix="t:")
    doc = nlp.make_doc("goal")
    doc.cats = cats
    assert list(iter_gold_examples([doc], textcat)) == expected

"""The annotation page's history, counts and accuracy curve."""

from pathlib import Path

import pytest
from support import LABELS
from teach_page import (
    GOLD,
    PageClient,
    read_sheet,
    start_loop_fixture,  # noqa: F401
    write_corpus,
)

from spacy_weak.annotation.accuracy_curve import AccuracyCurve, CurvePoint, compute_outcomes
from spacy_weak.labels import LabelSet

pytestmark = pytest.mark.slow


def test_curve_scores_every_fit_on_current_sample_after_restart(start_loop):
    tab = PageClient(loop := start_loop())
    for _ in range(2):
        for _ in range(4):
            tab.answer_question()
        loop.refit()
    tab = PageClient(start_loop())
    curve = tab.send_request("progress")["curve"]
    assert [(point["answer_count"], point["text_count"]) for point in curve] == [
        (0, 2),
        (3, 2),
        (6, 2),
    ]
    assert curve[-1] == tab.state["accuracy"] | {"answer_count": 6}
    assert not any(text in Path(".model-answers.csv.curve.json").read_text() for text in GOLD)


def test_earlier_predictions_are_scored_under_current_names():
    labels = LabelSet.parse([{"name": "games", "aliases": ["sports"]}, "cooking"])
    points = [CurvePoint(0, {1: ["sports"], 2: ["deleted"]}), CurvePoint(5, {1: ["cooking"]})]
    outcomes = compute_outcomes(points, {1: ["games"], 2: ["cooking"], 3: None}, labels)
    assert outcomes == [{1: True, 2: False, 3: None}, {1: False, 3: None}]


def test_curve_is_thinned_and_drops_undone_fits(tmp_path):
    curve = AccuracyCurve(tmp_path / "answers.csv")
    for answer_count in [*range(200), 150]:
        curve.add_point(CurvePoint(answer_count, {}))
    counts = [point.answer_count for point in curve.points]
    assert (counts[0], counts[-1]) == (0, 150)
    assert counts == sorted(set(counts))
    assert 15 <= len(counts) <= 30


def test_history_corrects_text_absent_from_new_corpus(start_loop):
    question = PageClient(start_loop()).answer_question(["sports"])
    write_corpus([text for text in GOLD if text != question["text"]])
    tab = PageClient(start_loop())
    (entry,) = tab.send_request("history")["entries"]
    assert (entry["text"], entry["answer"]) == (question["text"], ["sports"])
    tab.send_request("correction", {"key": entry["key"], "names": ["weather"]})
    assert [row["label"] for row in read_sheet()] == ["weather"]
    assert not tab.send_request("history", label="sports")["entries"]
    tab.send_request("correction", {"key": "1", "names": ["weather"]}, status=400)


def test_label_with_answers_cannot_be_deleted(start_loop):
    tab = PageClient(loop := start_loop())
    tab.answer_question(["sports"])
    error = tab.send_request("labels/delete", {"name": "sports"}, status=400)["error"]
    assert "'sports' has 1" in error
    tab.send_request("labels/delete", {"name": "weather"})
    assert loop.refit().shares.keys() == {"sports", "cooking"}


def test_renamed_other_setting_survives_restart(start_loop):
    tab = PageClient(start_loop(other="unsorted"))
    tab.answer_question([])
    edit = {"name": "unsorted", "new_name": "small talk", "description": "hello"}
    tab.send_request("labels/describe", edit)
    tab = PageClient(loop := start_loop(other="unsorted"))
    tab.answer_question([])
    assert loop.session.labels.names == (*LABELS, "small talk")
    assert [names for _, names in loop.session.get_examples("teach")] == [["small talk"]] * 2

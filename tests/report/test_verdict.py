import random
from dataclasses import replace

import numpy as np
import pytest
from support import LABELS, TEXTS, make_corpus, make_method_config, make_nlp

from spacy_weak.algorithms.pseudo_labels import Diagnosis, PseudoLabels
from spacy_weak.labels import LabelSet
from spacy_weak.report.share_validation import UnexpectedShares, find_unexpected_shares

TAXONOMY = ["a", {"name": "b", "parents": ["a"]}, {"name": "c", "parents": ["a"]}]


@pytest.fixture(scope="module")
def report(tiny_encoder_path):
    return make_nlp(tiny_encoder_path)[1].fit(TEXTS)


def replace_diagnosis(report, diagnosis):
    return replace(report, pseudo_labels=replace(report.pseudo_labels, diagnosis=diagnosis))


def fit_with_reliable_diagnosis(encoder_path, sizes, labels):
    """Fit on the gold labels of a corpus with `sizes` texts per label."""
    gold = dict(make_corpus(sizes))

    def label_with_gold(task):
        targets = np.array([gold[text] for text in task.texts])[:, None] == task.labels.names
        weights, diagnosis = np.ones(len(targets)), Diagnosis("reliable", 0.95)
        return PseudoLabels(task.texts, targets.astype(float), weights, diagnosis=diagnosis)

    textcat = make_nlp(encoder_path, labels=labels)[1]
    textcat.method = label_with_gold
    return textcat.fit(list(gold))


def test_separable_corpus_is_rated_reliable(report):
    assert report.verdict == "reliable"
    assert report.warnings == []
    assert str(report).startswith("Verdict: reliable.")


def test_unreliable_report_opens_with_diagnosis(tiny_encoder_path):
    rng = random.Random(0)
    examples = [(text, rng.choice(LABELS)) for text in TEXTS[:50]]
    report = make_nlp(tiny_encoder_path)[1].fit(TEXTS, examples=examples)
    assert report.verdict == report.to_dict()["verdict"] == "unreliable"
    accuracy = report.pseudo_labels.diagnosis.example_accuracy
    assert f"on your 50 examples is only {accuracy:.0%}. This describes those" in str(report)
    assert "weak teach" in str(report).splitlines()[0]
    page = report.to_html()
    assert page.index("Verdict: unreliable") < page.index(report.warnings[0]) < page.index("Shares")


def test_fit_without_full_diagnosis_is_rated_check(tiny_encoder_path):
    for settings in (
        {"exclusive": False},
        {"other": "x"},
        {"method": make_method_config(tiny_encoder_path, "xclass")},
    ):
        report = make_nlp(tiny_encoder_path, **settings)[1].fit(TEXTS)
        assert report.verdict == "check"
        assert any("cannot" in warning for warning in report.warnings)


def test_small_corpus_gets_warning(tiny_encoder_path):
    assert "too few texts" in " ".join(make_nlp(tiny_encoder_path)[1].fit(TEXTS[:5]).warnings)


@pytest.mark.parametrize("verdict", ["check", "unreliable"])
def test_expected_accuracy_is_not_shown(report, verdict):
    report = replace_diagnosis(report, Diagnosis(verdict, 0.6))
    assert report.verdict == verdict
    assert "not a measurement" in report.warnings[0]
    assert "%" not in str(report).partition("Read ")[0]
    assert "%" not in report.to_html().partition('id="verdict"')[2].partition("</section>")[0]


def test_check_verdict_is_spelled_out(report):
    report = replace_diagnosis(report, Diagnosis("check", 0.6))
    assert str(report).startswith("Verdict: needs checking. Many texts may have the wrong label.")
    assert "<h2>Verdict: needs checking</h2>" in report.to_html()


def test_teacher_comparison_is_called_agreement(report):
    report = replace_diagnosis(report, Diagnosis("check", 0.9, teacher_agreement=0.4))
    (warning,) = [warning for warning in report.warnings if "%" in warning]
    assert warning.startswith("Agreement between the teacher and the label names is only 40%")


@pytest.mark.parametrize(
    ("settings", "subject"),
    [
        ({"labels": ["sports"], "other": "rest"}, "'sports'"),
        ({"labels": ["sports", "not sports"]}, "'sports'"),
        ({"other": "rest"}, "each named label"),
        ({"exclusive": False}, "each named label"),
    ],
)
def test_labels_against_rest_are_reported_as_unchecked(tiny_encoder_path, settings, subject):
    warnings = " ".join(make_nlp(tiny_encoder_path, **settings)[1].fit(TEXTS).warnings)
    assert f"The texts and share of {subject} are unchecked" in warnings
    assert "weak review --purpose measure" in warnings
    assert "%" not in warnings


@pytest.mark.parametrize(
    ("sizes", "reason"),
    [((60, 60, 0), "almost nothing for 'weather'"), ((102, 9, 9), "Nearly all texts got 'sports'")],
)
def test_collapsed_fit_is_not_reliable(tiny_encoder_path, sizes, reason):
    report = fit_with_reliable_diagnosis(tiny_encoder_path, sizes, LABELS)
    assert report.verdict == "check"
    assert reason in str(report)
    assert replace(report, measurement="Accuracy 100%, on 3 random texts.").verdict == "check"


def test_dominant_label_with_stated_share_is_reliable(tiny_encoder_path):
    labels = [{"name": "sports", "share": 0.85}, "cooking", "weather"]
    report = fit_with_reliable_diagnosis(tiny_encoder_path, (102, 9, 9), labels)
    assert (report.verdict, report.warnings) == ("reliable", [])


@pytest.mark.parametrize(
    ("stated_share", "share", "text_count", "is_expected"),
    [
        (None, 0.02, 1000, False),
        (0.02, 0.02, 1000, True),
        (0.02, 0.0, 1000, False),
        (0.02, 0.0, 50, True),
        (0.5, 0.02, 1000, False),
    ],
)
def test_stated_share_explains_only_similar_share(stated_share, share, text_count, is_expected):
    labels = LabelSet.parse([{"name": "fraud", "share": stated_share}, "purchase"])
    shares = {"fraud": share, "purchase": 1 - share}
    expected = (
        UnexpectedShares([], []) if is_expected else UnexpectedShares(["fraud"], ["purchase"])
    )
    assert find_unexpected_shares(shares, ["fraud"], labels, text_count) == expected


@pytest.mark.parametrize(
    ("labels", "settings", "shares", "dominant"),
    [
        (["a"], {"other": "rest"}, [0.1, 0.9], []),
        (["a", "b"], {"exclusive": False}, [0.9, 0.5], ["a"]),
        (TAXONOMY, {}, [1, 0.5, 0.5], []),
        (TAXONOMY, {}, [1, 0.9, 0.1], ["b"]),
    ],
)
def test_only_named_leaves_are_dominant(labels, settings, shares, dominant):
    label_set = LabelSet.parse(labels, **settings)
    shares = dict(zip(label_set.names, shares, strict=True))
    assert find_unexpected_shares(shares, [], label_set, 1000).dominant == dominant


def test_empty_label_in_small_corpus_gets_size_warning(tiny_encoder_path):
    report = fit_with_reliable_diagnosis(tiny_encoder_path, (5, 5, 0), LABELS)
    assert report.verdict == "check"
    assert "too few texts" in str(report)

"""Examples that are partly wrong, or that cover only some of the labels."""

import random

import numpy as np
import pytest
from support import LABELS, MARKUP, PROBES, make_corpus, make_nlp, predict_top_labels
from teaching import get_pseudo_labels

from spacy_weak.algorithms.label_noise import infer_true_labels
from spacy_weak.io.review_sheet import TEACH, SheetExample

ROWS = list(dict(make_corpus((150, 150, 150))).items())
CORPUS = [text for text, _ in ROWS]


def corrupt_labels(rows, count, seed):
    """Return `rows` with `count` labels replaced by wrong ones, and the corrupted texts."""
    rng = random.Random(seed)
    wrong_labels = {
        text: rng.choice([name for name in LABELS if name != label])
        for text, label in rng.sample(rows, count)
    }
    return [(text, wrong_labels.get(text, label)) for text, label in rows], set(wrong_labels)


@pytest.mark.parametrize("seed", range(3))
def test_wrong_examples_are_reported_and_not_memorized(tiny_encoder_path, seed):
    examples, wrong_texts = corrupt_labels(ROWS[:400], 100, seed)
    report = make_nlp(tiny_encoder_path)[1].fit(CORPUS, examples=examples)
    gold_labels, issues = dict(ROWS), report.label_issues
    assert {issue.text for issue in issues} <= wrong_texts
    assert len(issues) >= 0.9 * len(wrong_texts)
    assert all(issue.label == dict(examples)[issue.text] for issue in issues)
    assert all(issue.suggested_label == gold_labels[issue.text] for issue in issues)
    assert (np.diff([issue.probability for issue in issues]) <= 0).all()
    top_labels = get_pseudo_labels(report)
    assert all(top_labels[issue.text] == gold_labels[issue.text] for issue in issues)
    assert f"Ignored the label of {len(issues)} examples" in str(report)


def test_correct_examples_cause_no_label_issue(tiny_encoder_path):
    assert not make_nlp(tiny_encoder_path)[1].fit(CORPUS, examples=ROWS[:120]).label_issues


def test_consistent_examples_override_the_label_names(tiny_encoder_path):
    swapped_labels = {"sports": "cooking", "cooking": "sports", "weather": "weather"}
    nlp, textcat = make_nlp(tiny_encoder_path)
    report = textcat.fit(CORPUS, examples=[(text, swapped_labels[y]) for text, y in ROWS[:240]])
    assert not report.label_issues
    assert predict_top_labels(nlp, PROBES) == ["cooking", "sports", "weather"]


def test_teaching_answers_are_never_label_issues(tiny_encoder_path):
    rows, _ = corrupt_labels(ROWS[:400], 100, seed=0)
    answers = [SheetExample.from_row(text, [label], TEACH) for text, label in rows]
    assert not make_nlp(tiny_encoder_path)[1].fit(CORPUS, examples=answers).label_issues


def test_label_issue_keeps_raw_text_and_is_escaped_in_html(tiny_encoder_path):
    raw_text = f"the  goal and the <b>coach</b> with a striker referee {MARKUP}"
    examples = [*corrupt_labels(ROWS[:400], 80, seed=0)[0], (raw_text, "cooking")]
    report = make_nlp(tiny_encoder_path)[1].fit(CORPUS, examples=examples)
    assert raw_text in [issue["text"] for issue in report.to_dict()["label_issues"]]
    section = report.to_html().split('id="label-issues"')[1].split("</section>")[0]
    assert section.count("<article>") == len(report.label_issues)
    assert "<img" not in section


@pytest.mark.parametrize("example_count", [0, 1])
def test_label_with_few_examples_keeps_its_share(tiny_encoder_path, example_count):
    examples = [row for row in ROWS if row[1] != "weather"][:120]
    examples += [row for row in ROWS if row[1] == "weather"][:example_count]
    nlp, textcat = make_nlp(tiny_encoder_path)
    report = textcat.fit(CORPUS, examples=examples)
    assert report.shares["weather"] == pytest.approx(1 / 3, abs=0.05)
    assert predict_top_labels(nlp, PROBES) == LABELS


def test_label_absent_from_corpus_and_examples_stays_empty(tiny_encoder_path):
    rows = [row for row in ROWS if row[1] != "weather"]
    report = make_nlp(tiny_encoder_path)[1].fit([text for text, _ in rows], examples=rows[:120])
    assert report.shares["weather"] < 0.02


def test_one_wrong_other_answer_leaves_other_nearly_empty(tiny_encoder_path):
    answer = SheetExample.from_row(CORPUS[0], ["rest"], TEACH)
    report = make_nlp(tiny_encoder_path, other="rest")[1].fit(CORPUS, examples=[answer])
    assert report.shares["rest"] < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_uninformative_scores_change_no_label(seed):
    rng = np.random.default_rng(seed)
    targets = np.eye(4, dtype=np.float32)[rng.choice(4, 200, p=[0.5, 0.3, 0.15, 0.05])]
    posterior = infer_true_labels([rng.normal(size=targets.shape)], targets, prior_count=15)
    assert ((posterior * targets).sum(axis=1) > 0.5).all()

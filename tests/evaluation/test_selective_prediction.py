"""Score cut-offs, prevalence estimates, model comparisons and the drift warning."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MIXED, PROBES, TEXTS, make_corpus, make_nlp

from spacy_weak.evaluation.model_comparison import ModelComparison, PredictionChange
from spacy_weak.evaluation.prevalence import Prevalence
from spacy_weak.evaluation.selective_prediction import CoverageCurve


def write_labelled(path, rows):
    path.write_text("\n".join(json.dumps({"text": text, "label": label}) for text, label in rows))
    return path


@pytest.mark.parametrize("target", [0.8, 0.95])
def test_cut_off_misses_target_in_at_most_a_tenth_of_draws(target):
    rng, cut_offs = np.random.default_rng(0), []
    for _ in range(200):
        scores = rng.uniform(0.5, 1, 1000)
        cut_offs.append(
            CoverageCurve(scores, rng.random(1000) < scores).search_cut_off(target).cut_off
        )
    # The scores are calibrated, so the accuracy above a cut-off is the mean score there.
    accuracies = np.array([(1 + cut_off.min_score) / 2 for cut_off in cut_offs if cut_off])
    assert len(accuracies) > 20
    assert (accuracies < target).sum() <= 20


@given(st.lists(st.tuples(st.floats(0, 1, width=32), st.booleans()), min_size=1, max_size=80))
def test_printed_cut_off_reproduces_coverage_and_accuracy(rows):
    scores, is_correct = map(np.array, zip(*rows, strict=True))
    for cut_off in CoverageCurve(scores, is_correct).list_cut_offs():
        keep_mask = (scores >= float(f"{cut_off.min_score:g}")) & (scores > 0)
        assert (cut_off.coverage, cut_off.accuracy) == pytest.approx(
            (keep_mask.mean(), is_correct[keep_mask].mean())
        )


def test_large_sample_establishes_marginal_cut_off():
    is_correct = np.concatenate(
        [np.resize([True] * 27 + [False], 4000), np.resize([True, False], 4000)]
    )
    assert (
        CoverageCurve(np.linspace(1, 0.5, 8000), is_correct).search_cut_off(0.95).cut_off.coverage
        > 0.5
    )


def search_cut_off(row_count, outcomes=True):
    curve = CoverageCurve(np.linspace(0.6, 1, row_count), np.resize(outcomes, row_count))
    return curve.search_cut_off(0.95)


def test_suggested_additional_rows_establish_cut_off():
    assert not search_cut_off(30).cut_off
    assert search_cut_off(30 + search_cut_off(30).additional_row_count).cut_off


def test_small_inconclusive_sample_gets_additional_row_count():
    assert search_cut_off(10, [False, True]).additional_row_count


def test_one_error_in_two_rows_is_inconclusive():
    curve = CoverageCurve(np.array([0.9, 0.9]), np.array([True, False]))
    assert curve.search_cut_off(0.9).additional_row_count


def test_inaccurate_model_gets_no_additional_row_count():
    assert "not good enough" in str(search_cut_off(10, False))
    assert "unlikely to help" in str(search_cut_off(300, [True, False]))


def test_prevalence_corrects_biased_predictions():
    rng = np.random.default_rng(0)
    truth = rng.random(20_000) < 0.1
    predicted = truth | (rng.random(len(truth)) < 0.2)
    draws = (rng.integers(len(truth), size=300) for _ in range(200))
    rates = {"a": predicted.mean()}
    shares = [
        Prevalence.estimate("a", truth[r, None], predicted[r, None], rates).labels["a"]
        for r in draws
    ]
    assert np.mean([share.estimate for share in shares]) == pytest.approx(0.1, abs=0.005)
    assert (
        np.mean([share.interval[0] < truth.mean() < share.interval[1] for share in shares]) > 0.92
    )
    biased_sample = Prevalence.estimate(
        "a", truth[predicted, None], predicted[predicted, None], rates
    )
    assert not biased_sample.describes_corpus
    assert biased_sample.labels["a"].estimate == truth[predicted].mean()


def test_exclusive_shares_sum_to_one_on_small_sample():
    identity = np.eye(3, dtype=bool)
    rates = {"a": 0.4, "b": 0.4, "c": 0.2}
    prevalence = Prevalence.estimate(
        "abc", identity[[0, 0, 1]], identity[[0, 1, 1]], rates, identity.any(axis=0)
    )
    assert prevalence.describes_corpus
    assert sum(share.estimate for share in prevalence.labels.values()) == pytest.approx(1)


@pytest.mark.parametrize(("fixed", "verdict"), [(6, "within noise"), (12, "better, beyond noise")])
def test_significance_depends_on_discordant_texts(fixed, verdict):
    rows = [PredictionChange("t", ["a"], ["b"], ["a"], False, True)] * fixed
    rows += [PredictionChange("t", ["a"], ["a"], ["b"], True, False)] * 2
    assert verdict in str(
        ModelComparison.from_changes(
            rows + [PredictionChange("t", ["a"], ["a"], ["a"], True, True)] * 500
        )
    )


def test_evaluate_against_model_with_renamed_label(
    cli, tiny_encoder_path, model_directory, tmp_path
):
    labels = [{"name": "match", "aliases": ["sports"]}, {"name": "cooking", "patterns": "fog"}]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=[*labels, "weather"])
    textcat.fit(TEXTS)
    nlp.to_disk(tmp_path / "new")
    rows = make_corpus(seed=7)
    command = ("weak", "evaluate", tmp_path / "new", write_labelled(tmp_path / "a.jsonl", rows))
    for _ in range(2):
        options = ("--target-accuracy", 0.7, "--output", tmp_path / "scores.json")
        output = cli(*command, "--against", model_directory, *options)
    scores = json.loads((tmp_path / "scores.json").read_text())
    pattern_match_count = sum("fog" in text for text, _ in rows)
    assert (scores["against"]["broken"], len(scores["against"]["changed"])) == (
        pattern_match_count,
        pattern_match_count,
    )
    assert "worse, beyond noise" in output
    assert "broken  weather -> cooking: the " in output
    assert f"use --min-score {scores['target']['cut_off']['min_score']:g}." in output
    assert scores["shares"]["labels"]["weather"]["interval"][1] > 1 / 3
    assert "0.95" in cli(*command, "--target-accuracy", 95, fails=True)


def test_predict_omits_label_below_min_score(cli, fitted_nlp, model_directory, tmp_path):
    (source := tmp_path / "in.txt").write_text("\n".join(PROBES + MIXED))
    top_scores = [max(doc.cats.values()) for doc in fitted_nlp.pipe(PROBES + MIXED)]
    min_score = float(np.median(top_scores))
    output = cli(
        "weak", "predict", model_directory, source, tmp_path / "out.csv", "--min-score", min_score
    )
    rows = list(csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig")))
    assert [bool(row["predicted_label"]) for row in rows] == [
        top >= min_score for top in top_scores
    ]
    assert all(row["predicted_score"] for row in rows)
    assert "3 rows (50.0%) scored below" in output
    assert "from 0.0 to 1.0" in cli(
        "weak", "predict", model_directory, source, "--min-score", 95, fails=True
    )


@pytest.mark.parametrize(
    ("texts", "warns"),
    [
        ([text for text, _ in make_corpus(seed=3)], False),
        ([f"my flight {number} was late again" for number in range(60)], True),
        (["my flight was late again"] * 60, False),
    ],
)
def test_predict_warns_of_drift(cli, model_directory, tmp_path, texts, warns):
    (source := tmp_path / "in.txt").write_text("\n".join(texts))
    output = cli("weak", "predict", model_directory, source, tmp_path / "out.csv")
    assert ("unlike the corpus" in output) == warns

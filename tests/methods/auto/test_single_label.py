"""Accuracy floors, each a mean over seeds and about two points below the measured value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import SyntheticCorpus

from spacy_weak.methods.auto.evidence import Evidence
from spacy_weak.utils.arrays import compute_margins

EVEN, SKEWED = [0.25] * 4, [0.75, 0.1, 0.1, 0.05]


def compute_mean_f1s(fit, priors=EVEN, **settings):
    """Return the mean macro-F1 of the names alone, and of `fit`, over four seeds."""
    corpora = [SyntheticCorpus.draw(seed, priors, **settings) for seed in range(4)]
    return np.mean(
        [(c.compute_f1(c.names.scores), c.compute_f1(fit(c).probabilities)) for c in corpora],
        axis=0,
    )


@pytest.mark.parametrize(
    ("settings", "floor"),
    [
        ({}, 91),
        ({"bias": 1.5}, 91),
        ({"priors": SKEWED}, 88.5),
        ({"priors": SKEWED[::-1], "bias": 1}, 86),
        ({"nuisance": 3}, 90),
        ({"size": 120}, 88.5),
    ],
    ids=["plain", "biased name", "skewed", "a small class's name is biased", "nuisance", "small"],
)
def test_stages_improve_on_zero_shot_scores(settings, floor):
    names, fit = compute_mean_f1s(SyntheticCorpus.run_stages, **settings)
    assert names < floor < fit


def test_noisy_teacher_improves_poor_names():
    baseline_f1 = compute_mean_f1s(SyntheticCorpus.run_stages, SKEWED, name_noise=4)[1]
    teacher_f1 = compute_mean_f1s(
        lambda c: c.run_stages(c.simulate_teacher(250, guess_rate=0.25)), SKEWED, name_noise=4
    )[1]
    assert baseline_f1 < 83 < teacher_f1


def test_random_teacher_does_not_lower_f1():
    baseline_f1 = compute_mean_f1s(SyntheticCorpus.run_stages)[1]
    teacher_f1 = compute_mean_f1s(lambda c: c.run_stages(c.simulate_teacher(250, guess_rate=1)))[1]
    assert teacher_f1 > baseline_f1 - 0.5


def test_random_teacher_prevents_reliable_verdict():
    corpus = SyntheticCorpus.draw(0, EVEN, noise=0.2)
    assert (
        corpus.run_stages(corpus.simulate_teacher(250, guess_rate=0.1)).diagnosis.verdict
        == "reliable"
    )
    assert (
        corpus.run_stages(corpus.simulate_teacher(250, guess_rate=1)).diagnosis.verdict
        != "reliable"
    )


def test_examples_override_uninformative_names():
    names, fit = compute_mean_f1s(
        lambda c: c.run_stages(c.make_examples(np.arange(60))), name_noise=50
    )
    assert names < 30
    assert fit > 90


@pytest.mark.parametrize("kind", ["a few, of some labels", "the hardest"])
def test_unrepresentative_examples_do_not_lower_f1(kind):
    def select_rows(corpus):
        if kind == "the hardest":
            return np.argsort(compute_margins(corpus.names.scores))[:60]
        return np.flatnonzero(corpus.gold < 2)[:5]

    example_f1 = compute_mean_f1s(lambda c: c.run_stages(c.make_examples(select_rows(c))), bias=1)[
        1
    ]
    assert example_f1 > compute_mean_f1s(SyntheticCorpus.run_stages, bias=1)[1] - 0.5


def test_biased_teacher_does_not_resize_separated_clusters():
    corpus = SyntheticCorpus.draw(0, SKEWED, noise=0.2)
    teacher = corpus.simulate_teacher(250, guess_rate=0)
    teacher.scores[::3] = np.eye(4)[np.argmin(SKEWED)]
    assert corpus.compute_accuracy(corpus.run_stages(teacher).probabilities) > 0.97


def test_unused_label_stays_empty():
    corpus = SyntheticCorpus.draw(0, [0.25, 0.25, 0.25, 0.25, 0])
    probabilities = corpus.run_stages(corpus.simulate_teacher(250, guess_rate=0)).probabilities
    assert np.mean(probabilities.argmax(axis=1) == 4) < 0.01


def test_stated_priors_correct_biased_name():
    settings = {"noise": 0.5, "bias": 1.5}
    stated = np.array([0.05, np.nan, np.nan, 0.75])
    stated_f1 = compute_mean_f1s(
        lambda c: c.run_stages(stated_priors=stated), SKEWED[::-1], **settings
    )[1]
    assert stated_f1 > compute_mean_f1s(SyntheticCorpus.run_stages, SKEWED[::-1], **settings)[1] + 5


def test_diagnosis_tracks_accuracy():
    corpora = [SyntheticCorpus.draw(0, EVEN, noise=noise) for noise in (0.2, 0.45, 1.5)]
    fits = [corpus.run_stages() for corpus in corpora]
    for corpus, fit in zip(corpora, fits, strict=True):
        confidence = fit.probabilities.max(axis=1).mean()
        assert confidence == pytest.approx(corpus.compute_accuracy(fit.probabilities), abs=0.2)
    assert (fits[0].diagnosis.verdict, fits[-1].diagnosis.verdict) == ("reliable", "unreliable")


def test_contradicting_examples_give_unreliable_verdict():
    corpus = SyntheticCorpus.draw(0, EVEN, noise=0.2)
    corpus.gold = corpus.rng.permutation(corpus.gold)
    assert corpus.run_stages().diagnosis.verdict == "reliable"
    assert corpus.run_stages(corpus.make_examples(np.arange(40))).diagnosis.verdict == "unreliable"


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(2, 40), st.integers(2, 6), st.integers(0, 2))
def test_examples_keep_their_labels_in_small_corpus(seed, size, labels, rounds):
    corpus = SyntheticCorpus.draw(seed, [1 / labels] * labels, size)
    rows = np.arange(seed % size)
    probabilities = corpus.run_stages(corpus.make_examples(rows), rounds=rounds).probabilities
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert (probabilities[rows].argmax(axis=1) == corpus.gold[rows]).all()


def test_select_subset_renumbers_answer_rows():
    answers = Evidence("", np.array([[1, 0, 0], [0, 0, 1], [0, 0.4, 0.6]]), 1, np.array([3, 1, 4]))
    subset = answers.select_subset(np.array([False, True, False, True, True]), label_count=2)
    assert (subset.rows.tolist(), subset.scores.tolist()) == ([1, 2], [[1, 0], [0, 1]])

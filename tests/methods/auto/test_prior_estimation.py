"""Properties of the model of the class priors."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import SyntheticCorpus

from spacy_weak.algorithms.share_estimation import (
    ShareEstimate,
    compute_posterior_shares,
    pool_estimates,
)
from spacy_weak.labels import LabelSet
from spacy_weak.methods.auto.evidence_sources import find_unmatched_labels, make_encoder_evidence
from spacy_weak.methods.auto.hyperparameters import DEFAULT_HYPERPARAMETERS

SKEWED = np.array([0.6, 0.2, 0.15, 0.05])


def draw_biased_corpus(seed):
    """Return a corpus whose second name is biased, and whose clusters overlap."""
    corpus = SyntheticCorpus.draw(seed, SKEWED, size=600, noise=0.6)
    corpus.names.scores[:, 1] += 1
    return corpus


def predict_shares(corpus, *evidence):
    labels = corpus.run_stages(*evidence).probabilities.argmax(axis=1)
    return np.bincount(labels, minlength=corpus.names.scores.shape[1]) / len(labels)


def make_oracle_answers(corpus, count):
    return replace(corpus.make_examples(np.arange(count)), representativeness=1, is_targeted=True)


def measure_share_change(corpus, count, label):
    """Return the largest change of a share when an answer with `label` follows `count` others."""
    before = predict_shares(corpus, make_oracle_answers(corpus, count))
    corpus.gold[count] = label
    return np.abs(predict_shares(corpus, make_oracle_answers(corpus, count + 1)) - before).max()


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(0, 100), st.integers(0, 3))
def test_one_more_answer_moves_no_share_far(seed, count, label):
    assert measure_share_change(SyntheticCorpus.draw(seed, SKEWED, size=600), count, label) < 0.03


@pytest.mark.parametrize("count", [0, 1, 5])
def test_first_answers_do_not_overturn_a_weak_fit(count):
    changes = [measure_share_change(draw_biased_corpus(seed), count, seed) for seed in range(4)]
    assert max(changes) < 0.05


def test_more_correct_answers_lower_the_mean_share_error():
    errors = np.zeros(4)
    for corpus in map(draw_biased_corpus, range(6)):
        true_shares = np.bincount(corpus.gold) / len(corpus.gold)
        for index, count in enumerate((0, 10, 40, 160)):
            shares = predict_shares(corpus, make_oracle_answers(corpus, count))
            errors[index] += np.abs(shares - true_shares).sum() / 2 / 6
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < 0.06


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_order_of_sources_does_not_change_shares(seed):
    corpus = draw_biased_corpus(seed)
    sources = [
        corpus.simulate_teacher(100, guess_rate=0.2),
        corpus.simulate_teacher(200, guess_rate=0.4),
        make_oracle_answers(corpus, 30),
    ]
    expected = predict_shares(corpus, *sources)
    assert predict_shares(corpus, *sources[::-1]) == pytest.approx(expected, abs=0.01)


def test_unbiased_sample_overrides_confident_wrong_estimate():
    wrong = ShareEstimate.from_sample(np.array([0.09, 0.91]), 10_000)
    reference = ShareEstimate.from_sample(np.array([0.36, 0.64]), 100)
    assert pool_estimates([wrong], reference).shares[0] == pytest.approx(0.36, abs=0.02)


@pytest.mark.parametrize(("share", "variance", "expected"), [(0.56, 0.2, 0.5), (0.9, 0.02, 0.9)])
def test_prior_balances_only_uncertain_shares(share, variance, expected):
    estimate = ShareEstimate(np.array([share, 1 - share]), np.full(2, variance))
    shares = compute_posterior_shares(estimate, np.zeros(2, bool), 0.014, 3)
    assert shares[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("peaks", "expected"),
    [([4, 5, 4, 0], [3]), ([0, 1, 0, -1], []), ([9, 9, 9, 4], [])],
    ids=["one unused", "all names are weak", "one name is weaker"],
)
def test_label_is_unmatched_only_if_weak_absolutely_and_relatively(peaks, expected):
    logits = np.tile(np.diag(np.add(peaks, 3.0)) - 3, (50, 1))
    assert (
        np.flatnonzero(find_unmatched_labels(logits, 4, DEFAULT_HYPERPARAMETERS)).tolist()
        == expected
    )


def test_labels_with_prototypes_resist_a_biased_teacher():
    corpus = SyntheticCorpus.draw(0, [1 / 3] * 3, size=600, noise=0.8)
    teacher = corpus.simulate_teacher(100, guess_rate=0)
    teacher.scores[::2] = [1, 0, 0]
    shares = []
    for prototypes in ([], ["a typical text"]):
        labels = LabelSet.parse([{"name": name, "prototypes": prototypes} for name in "abc"])
        corpus.names = make_encoder_evidence(corpus.names.scores, labels, DEFAULT_HYPERPARAMETERS)
        shares.append(predict_shares(corpus, teacher)[0])
    assert 1 / 3 < shares[1] < shares[0] - 0.1

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize
from support import TEXTS, make_nlp

from spacy_weak.algorithms.gaussian_mixture import fit_gaussian_mixture
from spacy_weak.algorithms.label_spreading import build_neighbour_graph
from spacy_weak.algorithms.prior_correction import apply_priors, remove_bias
from spacy_weak.algorithms.ridge import fit_ridge, predict_leave_one_out
from spacy_weak.algorithms.sample_selection import select_most_confident
from spacy_weak.utils.arrays import encode_argmax

SEEDS = st.integers(0, 10_000)


def test_gaussian_mixture_matches_scikit_learn():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0, 1, (450, 3)), rng.normal(2.5, 1, (50, 3))])
    posterior = fit_gaussian_mixture(
        points, encode_argmax(points[:, :1] * [-1, 1] + [1, -1]), rounds=200
    )
    mixture = GaussianMixture(2, covariance_type="tied", means_init=[[0] * 3, [2] * 3], tol=1e-9)
    assert posterior == pytest.approx(mixture.fit(points).predict_proba(points), abs=2e-3)
    assert posterior.mean(axis=0) == pytest.approx([0.9, 0.1], abs=0.01)


def test_remove_bias_ignores_class_sizes():
    truth = np.eye(2)[[0] * 900 + [1] * 100]
    assert remove_bias(truth + np.array([0, 3]), truth) == pytest.approx(truth - 0.5, abs=0.02)


def test_apply_priors_matches_requested_shares():
    logits, shares = np.random.default_rng(0).normal(size=(300, 3)), np.array([0.7, 0.2, 0.1])
    assert apply_priors(logits, shares).mean(axis=0) == pytest.approx(shares, abs=0.005)


@given(SEEDS, st.floats(0.01, 1))
def test_select_most_confident_keeps_top_fraction_per_label(seed, fraction):
    rng = np.random.default_rng(seed)
    labels, confidence = rng.choice([0, 0, 0, 1, 3], 40), rng.random(40)
    keep_mask = select_most_confident(labels, confidence, fraction)
    for label in set(labels):
        label_mask = labels == label
        assert keep_mask[label_mask].sum() == np.ceil(fraction * label_mask.sum())
        assert confidence[label_mask & keep_mask].min() >= confidence[label_mask & ~keep_mask].max(
            initial=0
        )


@given(SEEDS)
def test_ridge_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    dense, targets = rng.random((30, 3), "f"), rng.random((30, 2), "f")
    words, weights = sparse.random(30, 8, 0.3, "csr", "f", seed), rng.random(30, "f") + 0.1
    matrix, intercept = fit_ridge(dense, words, targets, weights, 1)
    reference = Ridge(1).fit(np.hstack([dense, words.toarray()]), targets, weights)
    assert matrix == pytest.approx(reference.coef_.T, abs=2e-3)
    assert intercept == pytest.approx(reference.intercept_, abs=2e-3)


def test_leave_one_out_prediction_excludes_own_target():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(200, 150)), encode_argmax(rng.random((200, 2)))
    predicted = predict_leave_one_out(features, targets, np.ones(200), 1)
    reference = Ridge(1).fit(features[1:], targets[1:]).predict(features[:1])
    assert predicted[:1] == pytest.approx(reference, abs=0.05)
    assert (predicted.argmax(axis=1) == targets.argmax(axis=1)).mean() < 0.6


@pytest.mark.parametrize("rounds", [0, 4])
def test_self_training_pool_grows_each_round(tiny_encoder_path, rounds):
    method = {"@misc": "spacy-weak.Auto.v1", "rounds": rounds}
    sizes = make_nlp(tiny_encoder_path, method=method)[1].fit(TEXTS).pseudo_labels.pool_sizes
    assert len(sizes) == rounds
    assert sizes == sorted(set(sizes))


@pytest.mark.parametrize("text_count", [2, 7, 600])
def test_neighbour_graph_matches_scikit_learn(text_count):
    features = np.random.default_rng(0).normal(size=(text_count, 8)).astype(np.float32)
    directed_graph = kneighbors_graph(features, min(5, text_count - 1))
    expected = normalize(directed_graph + directed_graph.T, norm="l1").toarray()
    assert build_neighbour_graph(features, 5).toarray() == pytest.approx(expected)

"""Corrected counts and reported changes, on simulated predictions."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from spacy_weak import InputError
from spacy_weak.counting import correction
from spacy_weak.counting.changes import find_changes
from spacy_weak.counting.correction import CheckedSample
from spacy_weak.counting.grouping import Grouping
from spacy_weak.counting.label_counts import LabelCounts, RowLabels
from spacy_weak.evaluation.prevalence import Prevalence, estimate_shares
from spacy_weak.labels import LabelSet

LABELS = LabelSet.parse(["a", "b", "c"])
IDENTITY = np.eye(3, dtype=bool)
# Row: the gold label. Column: the predicted one.
CONFUSIONS = np.array([[0.6, 0.1, 0.3], [0.05, 0.7, 0.25], [0.05, 0.05, 0.9]])
DIFFERENT_SHARES = [[0.7, 0.25, 0.05], [0.45, 0.45, 0.1], [0.2, 0.7, 0.1], [0.5, 0.3, 0.2]]


def simulate_rows(group_shares, rng, size=1000, confusions=CONFUSIONS):
    """Return the gold mask, the predicted mask and the group of each row."""
    gold = np.concatenate([rng.multinomial(1, shares, size) for shares in group_shares])
    predicted = rng.multinomial(1, gold @ confusions)
    return gold > 0, predicted > 0, np.repeat(np.arange(len(group_shares)), size)


def count_rows(gold, predicted, groups, checked=None, *, labels=LABELS, period="month", keys=None):
    names = list(map(str, range(groups.max() + 1)))
    grouping = Grouping(names, groups, "column", period, len(names) if period else 0)
    is_checked = np.isin(np.arange(len(gold)), [] if checked is None else checked)
    masks = predicted, np.where(is_checked[:, None], gold, predicted)
    keys = np.arange(len(gold)) if keys is None else keys
    rows = RowLabels(*(csr_array(mask, dtype=float) for mask in masks), is_checked, keys)
    sample = None
    if checked is not None:
        membership = csr_array(np.eye(len(names))[:, groups[checked]])
        sample = CheckedSample(gold[checked], predicted[checked], np.ones(len(checked)), membership)
    return LabelCounts.estimate(labels, grouping, rows, sample)


def draw_sample(rng, row_count=4000):
    return rng.choice(row_count, 200, replace=False)


def list_changes(counts):
    return [(c.label_index, list(c.group_indices), c.is_increase) for c in find_changes(counts)]


def test_corrected_group_counts_are_accurate_and_covered():
    rng, errors, is_covered = np.random.default_rng(0), [], []
    for _ in range(40):
        gold, predicted, groups = simulate_rows(DIFFERENT_SHARES, rng)
        counts = count_rows(gold, predicted, groups, draw_sample(rng))
        truth = gold.reshape(4, -1, 3).sum(axis=1)
        # Adding the overall correction to every group would leave their differences too small.
        shifted = counts.predicted + (counts.total.values - counts.predicted.sum(axis=0)) / 4
        errors.append(
            [abs(x - truth).mean() for x in (counts.groups.values, shifted, counts.predicted)]
        )
        is_covered.append((counts.groups.lower <= truth) & (truth <= counts.groups.upper))
    error, shifted_error, counting_error = np.mean(errors, axis=0)
    assert error < 0.8 * shifted_error
    assert error < 0.3 * counting_error
    assert 0.92 < np.mean(is_covered) < 1


def test_exclusive_counts_add_up_over_groups_and_over_labels():
    rng = np.random.default_rng(0)
    counts = count_rows(*simulate_rows(DIFFERENT_SHARES, rng), draw_sample(rng))
    assert counts.groups.values.sum(axis=1) == pytest.approx([1000] * 4)
    assert counts.groups.values.sum(axis=0) == pytest.approx(counts.total.values, abs=0.01)


def test_total_shares_agree_with_those_of_evaluate():
    rng = np.random.default_rng(0)
    gold, predicted, groups = simulate_rows(DIFFERENT_SHARES, rng)
    checked, rates = draw_sample(rng), dict(zip("abc", predicted.mean(axis=0), strict=True))
    prevalence = Prevalence.estimate(
        "abc", gold[checked], predicted[checked], rates, np.ones(3, bool)
    )
    expected = [share.estimate for share in prevalence.labels.values()]
    shares = count_rows(gold, predicted, groups, checked).total.values / 4000
    assert shares == pytest.approx(expected, abs=0.002)


def test_fully_checked_file_has_exact_counts():
    gold, predicted, groups = simulate_rows(DIFFERENT_SHARES, np.random.default_rng(0), size=30)
    estimates = count_rows(gold, predicted, groups, np.arange(120)).groups
    for values in (estimates.values, estimates.lower, estimates.upper):
        assert values == pytest.approx(gold.reshape(4, -1, 3).sum(axis=1))


def test_unchecked_repeated_text_widens_the_interval():
    rng = np.random.default_rng(0)
    rows, checked = simulate_rows(DIFFERENT_SHARES, rng), draw_sample(rng, 3200)
    distinct, repeated = (
        count_rows(*rows, checked, keys=np.minimum(np.arange(4000), max_key)).groups
        for max_key in (4000, 3200)
    )
    assert (repeated.upper - repeated.lower)[3, 0] > 2 * (distinct.upper - distinct.lower)[3, 0]


def test_sample_of_another_month_corrects_shares_that_have_shifted():
    rng, errors, is_covered = np.random.default_rng(0), [], []
    for _ in range(30):
        gold, predicted, _ = simulate_rows([[0.7, 0.2, 0.1]], rng, size=200)
        sample = CheckedSample(
            gold, predicted, np.ones(200), csr_array((1, 200)), is_from_file=False
        )
        gold, predicted, groups = simulate_rows([[0.2, 0.7, 0.1]], rng)
        matrix = csr_array(predicted, dtype=float)
        rows = RowLabels(matrix, matrix, np.zeros(1000, bool), np.arange(1000))
        total = LabelCounts.estimate(LABELS, Grouping(["all"], groups), rows, sample).total
        truth = gold.sum(axis=0)
        errors.append([abs(x - truth).mean() for x in (total.values, predicted.sum(axis=0))])
        is_covered.append((total.lower <= truth) & (truth <= total.upper))
    assert np.divide(*np.mean(errors, axis=0)) < 0.5
    assert np.mean(is_covered) > 0.9


def test_sample_selected_by_prediction_is_refused():
    gold, predicted, groups = simulate_rows(DIFFERENT_SHARES, np.random.default_rng(0))
    with pytest.raises(InputError, match="random sample"):
        count_rows(gold, predicted, groups, np.flatnonzero(predicted[:, 0])[:100])


def test_parent_count_is_the_sum_of_its_children():
    records = [{"name": name, "parents": ["ab"]} for name in "ab"]
    labels = LabelSet.parse([*records, "c", "ab"])
    rng = np.random.default_rng(0)
    *masks, groups = simulate_rows(DIFFERENT_SHARES, rng)
    masks = [np.column_stack([mask, mask[:, :2].any(axis=1)]) for mask in masks]
    values = count_rows(*masks, groups, draw_sample(rng), labels=labels).groups.values
    assert values[:, 3] == pytest.approx(values[:, :2].sum(axis=1))


@pytest.mark.parametrize("block_size", [2, 256])
def test_multi_label_counts_are_corrected_in_blocks_of_any_size(monkeypatch, block_size):
    monkeypatch.setattr(correction, "_MAX_BLOCK_LABELS", block_size)
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], 2000)
    gold = rng.random((4000, 3)) < np.array([[0.7, 0.6, 0.0], [0.3, 0.6, 0.0]])[groups]
    predicted = gold & (rng.random(gold.shape) < 0.6)
    labels = LabelSet.parse(list("abc"), exclusive=False)
    counts = count_rows(gold, predicted, groups, draw_sample(rng), labels=labels)
    assert counts.groups.values / 2000 == pytest.approx(
        gold.reshape(2, -1, 3).mean(axis=1), abs=0.08
    )


def test_model_with_one_prediction_gives_the_shares_of_the_sample():
    rng = np.random.default_rng(0)
    gold, predicted, groups = simulate_rows(
        DIFFERENT_SHARES, rng, confusions=IDENTITY[[0, 0, 0]] * 1.0
    )
    checked = draw_sample(rng)
    counts = count_rows(gold, predicted, groups, checked)
    assert counts.total.values / 4000 == pytest.approx(gold[checked].mean(axis=0), abs=0.01)
    truth = gold.reshape(4, -1, 3).sum(axis=1)
    assert np.mean((counts.groups.lower <= truth) & (truth <= counts.groups.upper)) > 0.8


def test_correction_adds_little_error_if_many_labels_have_balanced_mistakes():
    rng, errors = np.random.default_rng(0), []
    confusions = 0.7 * np.eye(60) + 0.3 / 60
    gold, predicted, _ = simulate_rows([np.full(60, 1 / 60)], rng, 4000, confusions)
    rates = predicted.mean(axis=0)
    for checked in (draw_sample(rng) for _ in range(20)):
        shares = estimate_shares(gold[checked], predicted[checked], np.ones(200), rates, rates > 0)
        errors.append(abs(shares.values - gold.mean(axis=0)).mean())
    assert np.mean(errors) < 1.5 * abs(rates - gold.mean(axis=0)).mean()


@pytest.mark.parametrize("period", ["month", None])
def test_groups_that_differ_by_chance_rarely_have_changes(period):
    rng = np.random.default_rng(0)
    draws = (simulate_rows([[0.5, 0.3, 0.2]] * 8, rng, size=200) for _ in range(100))
    assert sum(bool(find_changes(count_rows(*rows, period=period))) for rows in draws) <= 8


def test_step_is_reported_once_from_its_first_period():
    rng = np.random.default_rng(0)
    rows = simulate_rows([[0.5, 0.2, 0.3]] * 3 + [[0.2, 0.5, 0.3]] * 3, rng)
    changes = list_changes(count_rows(*rows, draw_sample(rng, 6000)))
    assert sorted(changes) == [(0, [3, 4, 5], False), (1, [3, 4, 5], True)]


def test_gradual_rise_is_reported_as_a_trend():
    shares = [[0.5 - step, 0.2 + step, 0.3] for step in np.linspace(0, 0.2, 12)]
    changes = list_changes(count_rows(*simulate_rows(shares, np.random.default_rng(0), size=300)))
    assert any(label == 1 and groups[-1] == 11 and is_rise for label, groups, is_rise in changes)


def test_peak_over_several_small_periods_is_one_change():
    shares = [[0.6, 0.1, 0.3]] * 52
    shares[20:24] = [[0.3, 0.4, 0.3]] * 4
    counts = count_rows(*simulate_rows(shares, np.random.default_rng(0), size=50), period="week")
    (change,) = [change for change in find_changes(counts) if change.label_index == 1]
    assert set(range(20, 24)) <= set(change.group_indices) <= set(range(19, 25))
    assert change.describe(counts.grouping).startswith("was more frequent in ")


def test_two_peaks_are_both_reported():
    shares = [[0.6, 0.1, 0.3]] * 9
    shares[2] = shares[6] = [0.2, 0.5, 0.3]
    changes = list_changes(count_rows(*simulate_rows(shares, np.random.default_rng(0))))
    assert sorted(c for c in changes if c[0] == 1) == [(1, [2], True), (1, [6], True)]


@pytest.mark.parametrize("period", ["month", None])
def test_single_group_has_no_changes(period):
    rows = simulate_rows([[0.5, 0.3, 0.2]], np.random.default_rng(0))
    assert not find_changes(count_rows(*rows, period=period))


def test_difference_between_two_groups_is_listed_once():
    rows = simulate_rows([[0.5, 0.2, 0.3], [0.2, 0.5, 0.3]], np.random.default_rng(0))
    assert sorted(list_changes(count_rows(*rows, period=None))) == [(0, [0], True), (1, [1], True)]


def test_checked_rows_remove_a_change_that_is_due_to_confusion():
    # The label c never changes, but the model predicts it for many texts of a.
    confusions = np.array([[0.6, 0, 0.4], [0, 1, 0], [0, 0, 1]])
    rng = np.random.default_rng(0)
    rows = simulate_rows([[0.1, 0.7, 0.2], [0.6, 0.2, 0.2]], rng, 2000, confusions)
    assert (2, [1], True) in list_changes(count_rows(*rows))
    assert [change[0] for change in sorted(list_changes(count_rows(*rows, draw_sample(rng))))] == [
        0,
        1,
    ]

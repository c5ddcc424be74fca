"""Measure the error, intervals and reported changes of `weak count`, in simulation.

Each draw builds a file of 12 months of 400 test records, and checks --checked-rows random rows.
QuaPy and ppi-python are measured on the same draws if they are installed.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

from spacy_weak.counting.changes import find_changes
from spacy_weak.counting.correction import CheckedSample
from spacy_weak.counting.grouping import Grouping
from spacy_weak.counting.label_counts import LabelCounts, RowLabels
from spacy_weak.labels import LabelSet

from ..common.datasets import WORK_SUITE, Dataset, read_selected_sets
from ..common.options import add_held_out_argument, check_installed, create_list_parser
from ..common.results import Row, average_rows
from ..common.runner import create_component

SCENARIOS = ("shares", "topics", "spike", "none")
GROUP_COUNT, GROUP_SIZE = 12, 400
# The standard deviation of the log of a label's weight in a group, and of a topic's.
_LABEL_LOG_DEVIATION, _TOPIC_LOG_DEVIATION = 0.5, 1.0
_TOPIC_COUNT = 12
# In one month, one label replaces this fraction of the rows.
_SPIKE_GROUP, _SPIKE_FRACTION = 6, 0.2


@dataclass(frozen=True)
class Pool:
    """The test records that files are drawn from.

    scores (ndarray): Shape (records, labels).
    gold, topics (ndarray): Shape (records,). The label index, and the cluster of the embedding.
    """

    labels: LabelSet
    scores: np.ndarray
    gold: np.ndarray
    topics: np.ndarray


@dataclass(frozen=True)
class Draw:
    """A simulated file, whose rows are in the order of their groups.

    scores, gold_mask, predicted_mask (ndarray): Shape (rows, labels).
    checked (ndarray): The indices of the checked rows.
    """

    scores: np.ndarray
    gold_mask: np.ndarray
    predicted_mask: np.ndarray
    checked: np.ndarray


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scenarios",
        type=create_list_parser(SCENARIOS),
        default=list(SCENARIOS),
        help="how the months differ: in label shares, in topics, by one label's spike, or not",
    )
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--checked-rows", type=int, default=200)
    parser.add_argument("--peers", action="store_true", help="also measure QuaPy and ppi-python")
    add_held_out_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    peers: list[Callable[[Draw], Row]] = []
    if options.peers:
        candidates = {"quapy": measure_quapy, "ppi_py": measure_ppi}
        peers = [function for name, function in candidates.items() if check_installed(name)]
    rows_by_scenario: dict[str, list[Row]] = {scenario: [] for scenario in options.scenarios}
    for dataset in read_selected_sets(options, WORK_SUITE):
        pool = fit_pool(dataset.hold_out() if options.held_out else dataset, options)
        for scenario, rows in rows_by_scenario.items():
            rng = np.random.default_rng(options.seed)
            draws = [
                measure_draw(pool, scenario, options.checked_rows, peers, rng)
                for _ in range(options.draws)
            ]
            row = average_rows(f"{dataset.name}/{scenario}", draws)
            rows.append(row | {"error_ratio": 100 * row["error"] / (row["counting_error"] or 1)})
            yield rows[-1]
    yield from (average_rows(f"mean/{name}", rows) for name, rows in rows_by_scenario.items())


def fit_pool(dataset: Dataset, options: argparse.Namespace) -> Pool:
    """Fit on the corpus without labels, and score and cluster the test records."""
    textcat = create_component(dataset, options.encoder)
    textcat.fit(dataset.corpus_texts, seed=options.seed)
    vectors, scores = textcat.text_scorer.embed_and_score(dataset.test_texts)
    topics = KMeans(_TOPIC_COUNT, n_init=1, random_state=options.seed).fit_predict(vectors)
    gold = np.array([dataset.labels.index(record.label) for record in dataset.test])
    return Pool(textcat.label_set, scores[:, textcat.label_set.model_columns], gold, topics)


def draw_file(
    pool: Pool, scenario: str, checked_count: int, spike_label: int, rng: np.random.Generator
) -> Draw:
    """Draw each month's rows from `pool` with replacement, with weights set by `scenario`."""
    label_count, indices = pool.scores.shape[1], []
    for group in range(GROUP_COUNT):
        weights = np.ones(len(pool.gold))
        if scenario == "shares":
            weights = rng.lognormal(0, _LABEL_LOG_DEVIATION, label_count)[pool.gold]
        elif scenario == "topics":
            weights = rng.lognormal(0, _TOPIC_LOG_DEVIATION, _TOPIC_COUNT)[pool.topics]
        elif scenario == "spike" and group == _SPIKE_GROUP:
            has_label = pool.gold == spike_label
            weights = 1 - _SPIKE_FRACTION + _SPIKE_FRACTION * has_label / has_label.mean()
        indices += rng.choice(len(weights), GROUP_SIZE, p=weights / weights.sum()).tolist()
    identity, scores = np.eye(label_count, dtype=bool), pool.scores[indices]
    checked = rng.choice(len(indices), checked_count, replace=False)
    return Draw(scores, identity[pool.gold[indices]], identity[scores.argmax(axis=1)], checked)


def count_labels(draw: Draw, labels: LabelSet, is_checked: bool) -> LabelCounts:
    """Count as `weak count --period month` does, with every row as a distinct text."""
    groups = np.repeat(np.arange(GROUP_COUNT), GROUP_SIZE)
    grouping = Grouping(list(map(str, range(GROUP_COUNT))), groups, "date", "month", GROUP_COUNT)
    row_indices = np.arange(len(groups))
    checked_mask = np.isin(row_indices, draw.checked) & is_checked
    assigned_mask = np.where(checked_mask[:, None], draw.gold_mask, draw.predicted_mask)
    predicted, assigned = (csr_array(m, dtype=float) for m in (draw.predicted_mask, assigned_mask))
    sample = CheckedSample(
        draw.gold_mask[draw.checked],
        draw.predicted_mask[draw.checked],
        np.ones(len(draw.checked)),
        csr_array(np.eye(GROUP_COUNT)[:, groups[draw.checked]]),
    )
    rows = RowLabels(predicted, assigned, checked_mask, row_indices)
    return LabelCounts.estimate(labels, grouping, rows, sample if is_checked else None)


def measure_draw(
    pool: Pool,
    scenario: str,
    checked_count: int,
    peers: list[Callable[[Draw], Row]],
    rng: np.random.Generator,
) -> Row:
    """Return the measurements of one simulated file."""
    spike_label = int(rng.choice(np.unique(pool.gold)))
    draw = draw_file(pool, scenario, checked_count, spike_label, rng)
    counts = count_labels(draw, pool.labels, is_checked=True)
    shares = counts.groups.rescale(1 / GROUP_SIZE)
    is_covered = compute_coverage(draw, shares.lower, shares.upper)
    true_totals = draw.gold_mask.sum(axis=0)
    row = {
        "counting_error": compute_error(draw, average_groups(draw.predicted_mask)),
        "error": compute_error(draw, shares.values),
        "coverage": 100 * is_covered.mean(),
        "interval_width": 100 * np.mean(shares.upper - shares.lower),
        "total_coverage": 100
        * np.mean((counts.total.lower <= true_totals) & (true_totals <= counts.total.upper)),
    }
    if scenario in ("spike", "none"):
        unchecked_counts = count_labels(draw, pool.labels, is_checked=False)
        for prefix, changes in (
            ("", find_changes(counts)),
            ("unchecked_", find_changes(unchecked_counts)),
        ):
            rising_labels = {
                change.label_index
                for change in changes
                if change.is_increase and _SPIKE_GROUP in change.group_indices
            }
            if scenario == "none":
                row[f"{prefix}false_alarm_rate"] = 100.0 * bool(changes)
            else:
                row[f"{prefix}detection_rate"] = 100.0 * (spike_label in rising_labels)
                row[f"{prefix}false_alarm_rate"] = 100.0 * bool(rising_labels - {spike_label})
    if scenario == "spike":
        row["spike_coverage"] = 100.0 * is_covered[_SPIKE_GROUP, spike_label]
    for measure_peer in peers:
        with warnings.catch_warnings(action="ignore"):
            row |= measure_peer(draw)
    return row


def average_groups(values: np.ndarray) -> np.ndarray:
    """Average `values` (rows, labels) over each group's rows, into shape (groups, labels)."""
    return values.reshape(GROUP_COUNT, GROUP_SIZE, -1).mean(axis=1)


def compute_error(draw: Draw, shares: np.ndarray) -> float:
    """Return the mean absolute error of `shares` (groups, labels), in percentage points."""
    return 100 * float(np.abs(shares - average_groups(draw.gold_mask)).mean())


def compute_coverage(draw: Draw, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return whether each interval, of shape (groups, labels), contains the true share."""
    true_shares = average_groups(draw.gold_mask)
    return (lower - 1e-9 <= true_shares) & (true_shares <= upper + 1e-9)


class ScoreClassifier(BaseEstimator):
    """A fitted classifier whose inputs are already probabilities, as QuaPy needs a classifier."""

    def fit(self, scores: np.ndarray, gold: np.ndarray | None = None) -> ScoreClassifier:
        self.classes_ = np.arange(scores.shape[1])
        return self

    def predict_proba(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return scores.argmax(axis=1)


def measure_quapy(draw: Draw) -> Row:
    """Return the errors of QuaPy's ACC, PACC and EMQ, each fitted on the checked rows.

    EMQ needs calibrated scores, so it gets those of a logistic regression on the log-scores.
    """
    from quapy.method.aggregative import ACC, EMQ, PACC

    scores, gold = draw.scores.astype(float), draw.gold_mask[draw.checked].argmax(axis=1)
    row = {}
    for name, method in (("acc", ACC), ("pacc", PACC)):
        quantifier = method(ScoreClassifier().fit(scores), fit_classifier=False, val_split=None)
        quantifier.fit(scores[draw.checked], gold)
        shares = [quantifier.predict(group) for group in np.split(scores, GROUP_COUNT)]
        row[f"{name}_error"] = compute_error(draw, np.array(shares))
    log_scores = np.log(scores + 1e-6)
    quantifier = EMQ(LogisticRegression(C=0.1, max_iter=200)).fit(log_scores[draw.checked], gold)
    shares = np.zeros((GROUP_COUNT, scores.shape[1]))
    shares[:, np.unique(gold)] = list(map(quantifier.predict, np.split(log_scores, GROUP_COUNT)))
    return row | {"emq_error": compute_error(draw, shares)}


def measure_ppi(draw: Draw) -> Row:
    """Return the error and coverage of PPI++, with each group's checked rows and with all of them.

    Only the first is valid if the groups differ, but it has few checked rows per group.
    """
    from ppi_py import ppi_mean_ci

    row = {}
    predictions = draw.predicted_mask.astype(float)
    for name, lam in (("ppi", None), ("pooled_ppi", 1)):
        bounds = []
        for group, group_predictions in enumerate(np.split(predictions, GROUP_COUNT)):
            checked = draw.checked if lam else draw.checked[draw.checked // GROUP_SIZE == group]
            gold = draw.gold_mask[checked].astype(float)
            bounds.append(ppi_mean_ci(gold, predictions[checked], group_predictions, 0.05, lam=lam))
        lower, upper = np.swapaxes(bounds, 0, 1)
        row[f"{name}_error"] = compute_error(draw, np.clip((lower + upper) / 2, 0, 1))
        row[f"{name}_coverage"] = 100 * compute_coverage(draw, lower, upper).mean()
    return row

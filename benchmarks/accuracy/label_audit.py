"""Flip a fraction of the labels, and compare `weak audit` with cleanlab on the same embeddings.

`precision` is that of as many top rows as there are flipped labels. `flagged_precision` and
`flagged_recall` are those of the rows that each tool lists by default. A wrong label that the
data set already had counts as correct.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict

from spacy_weak.algorithms.decomposition import center_and_normalize
from spacy_weak.evaluation.label_audit import LabelAuditor

from ..common.datasets import Dataset, read_selected_sets
from ..common.options import add_held_out_argument, check_installed, get_seeds
from ..common.results import Row, average_rows
from ..common.runner import create_component

DEFAULT_SETS = ("airline_complaints", "humaid_llm", "scicite", "fomc_llm", "github_issues")
FLIPPED_FRACTION = 0.2
_TUNED_C_VALUES = (0.25, 0.5, 1, 2, 4, 8)

# From the observed label indices to an error score and a flag per row.
Detector = Callable[[LabelAuditor, np.ndarray], tuple[np.ndarray, np.ndarray]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=3, help="number of draws of the flips")
    parser.add_argument(
        "--noise",
        choices=("uniform", "frequency"),
        default="uniform",
        help="draw a wrong label uniformly, or in proportion to the labels' frequencies",
    )
    add_held_out_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    detectors: dict[str, Detector] = {"audit": detect_with_audit}
    if check_installed("cleanlab"):
        detectors["cleanlab"] = partial(detect_with_cleanlab, is_tuned=False)
        detectors["tuned_cleanlab"] = partial(detect_with_cleanlab, is_tuned=True)
    rows = []
    for dataset in read_selected_sets(options, DEFAULT_SETS):
        rows.append(
            measure(dataset.hold_out() if options.held_out else dataset, detectors, options)
        )
        yield rows[-1]
    yield average_rows("mean", rows)


def measure(dataset: Dataset, detectors: dict[str, Detector], options: argparse.Namespace) -> Row:
    """Return each detector's metrics on the test split, averaged over the seeds."""
    auditor = LabelAuditor.from_texts(
        create_component(dataset, options.encoder), dataset.test_texts
    )
    gold = np.array([auditor.label_names.index(record.label) for record in dataset.test])
    rows = []
    for seed in get_seeds(options):
        observed = flip_labels(gold, options.noise, seed)
        is_flipped = observed != gold
        row = {}
        for name, detect in detectors.items():
            scores, is_flagged = detect(auditor, observed)
            top_rows = np.argsort(-scores, kind="stable")[: is_flipped.sum()]
            hit_count = (is_flagged & is_flipped).sum()
            row[f"{name}_precision"] = 100 * is_flipped[top_rows].mean()
            row[f"{name}_flagged_precision"] = 100 * hit_count / max(1, is_flagged.sum())
            row[f"{name}_flagged_recall"] = 100 * hit_count / is_flipped.sum()
        rows.append(row)
    return average_rows(dataset.name, rows) | {"row_count": len(gold)}


def flip_labels(gold: np.ndarray, noise: str, seed: int) -> np.ndarray:
    """Return a copy of the label indices `gold`, with `FLIPPED_FRACTION` of them changed."""
    rng = np.random.default_rng(seed)
    candidates = np.unique(gold) if noise == "uniform" else gold
    observed = gold.copy()
    for row in rng.permutation(len(gold))[: round(FLIPPED_FRACTION * len(gold))]:
        observed[row] = rng.choice(candidates[candidates != gold[row]])
    return observed


def detect_with_audit(auditor: LabelAuditor, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    errors = auditor.find_errors([auditor.label_names[column] for column in observed])
    return errors.probabilities, errors.is_wrong


def detect_with_cleanlab(
    auditor: LabelAuditor, observed: np.ndarray, is_tuned: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Run cleanlab on five-fold predictions of a logistic regression.

    is_tuned (bool): Whether to centre the embeddings, and to select `C` by the out-of-fold loss.
    """
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    embeddings = auditor.features.sentences[auditor.rows]
    if is_tuned:
        embeddings = center_and_normalize(embeddings)
    labels = np.unique(observed, return_inverse=True)[1]
    with warnings.catch_warnings(action="ignore"):
        candidates = [
            cross_val_predict(
                LogisticRegression(C=c, max_iter=400), embeddings, labels, method="predict_proba"
            )
            for c in (_TUNED_C_VALUES if is_tuned else [1])
        ]
        probabilities = min(candidates, key=partial(log_loss, labels))
        is_flagged = find_label_issues(labels, probabilities, n_jobs=1)
    return -get_label_quality_scores(labels, probabilities), is_flagged

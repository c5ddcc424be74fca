"""Choose the hyperparameters of `auto` on corpus rows, or ablate its stages.

The first run encodes the corpora and queries the teacher; later runs read --inputs. Delete that
directory when the data, encoder or teacher changes. Copy the chosen values into the package's
`Hyperparameters`, and repeat until no value changes.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from spacy_weak.methods.auto import single_label
from spacy_weak.methods.auto.hyperparameters import DEFAULT_HYPERPARAMETERS, Hyperparameters
from spacy_weak.methods.auto.method import Auto
from spacy_weak.methods.auto.prior_estimation import compute_frequencies

from ..common.corpus_variants import read_tasks
from ..common.datasets import Dataset, select_by_name
from ..common.options import create_list_parser
from ..common.results import Row
from .cached_inputs import DEFAULT_SETS, InputBuilder, MethodInputs

# The keys are field names of `Hyperparameters`.
SINGLE_LABEL_CANDIDATES = {
    "lsa_weight": (0.3, 0.6, 1),
    "iterations": (10, 25, 50),
    "half_weight_text_count": (8, 15, 30),
    "neighbour_weight": (0.55, 0.7, 0.85),
    "example_weight": (2, 4, 8),
    "l2_penalty": (0.1, 0.2, 0.4),
    "half_weight_bias_count": (30, 100, 300),
    "covariance_shrinkage": (0.02, 0.04, 0.08),
    "min_prior": (0.03, 0.1, 0.25),
    "alignment_rounds": (3, 10, 25),
    "name_variance": (0.2, 0.5, 1.2),
    "teacher_variance": (0.1, 0.2, 0.4),
    "cluster_variance": (0.03, 0.07, 0.15),
    "balanced_variance": (0.007, 0.014, 0.03),
    "balanced_log_odds": (1, 3, 5),
    "max_unmatched_logit": (0, 1, 2),
    "min_unmatched_gap": (2, 3, 4),
    "prototype_reliability": (1, 4, 10),
    "first_pool_fraction": (0.3, 0.5, 0.65),
    "last_pool_fraction": (0.7, 0.85, 1),
    "classifier_weight": (6, 10, 16),
    "min_probability": (1e-4, 1e-3, 1e-2),
}
MULTI_LABEL_CANDIDATES = {
    "mention_weight": (2, 4, 6),
    "inverse_temperature": (2, 3, 4),
    "threshold_fraction": (0.25, 0.35, 0.45),
    "whitening_regularization": (1, 3, 10),
}
_MULTI_LABEL_SETS = ("reuters", "goemotions", "mfrc_llm", "amazon531")
# A smaller cross-validated gain is treated as noise, and the current value is kept.
_MIN_GAIN = 0.05
# Each point by which a fit falls further than this below the names alone counts twice.
_LOSS_TOLERANCE = 1.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=PARTS, default="single-label")
    parser.add_argument(
        "--parameters",
        type=create_list_parser(SINGLE_LABEL_CANDIDATES | MULTI_LABEL_CANDIDATES),
        help="search only these",
    )
    parser.add_argument(
        "--inputs", type=Path, default=Path("metrics/arrays"), help="directory of cached inputs"
    )


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    return PARTS[options.part](options)


def load_all_inputs(options: argparse.Namespace) -> list[MethodInputs]:
    builder = InputBuilder(options.encoder, options.seed, options.data_directory)
    datasets = select_by_name(read_tasks(options.data_directory), options.sets or DEFAULT_SETS)
    return [item for dataset in datasets for item in builder.load_inputs(dataset, options.inputs)]


def run_stages(
    inputs: MethodInputs, params: Hyperparameters, rounds: int = Auto.rounds
) -> single_label.LabellingResult:
    return single_label.label_texts(inputs.get_evidence(params), inputs.get_space(params), rounds)


def compute_macro_f1s(
    all_inputs: list[MethodInputs], params: Hyperparameters, rounds: int = Auto.rounds
) -> np.ndarray:
    """Return the pseudo-labels' macro-F1 on each corpus, (corpus_count,)."""
    return np.array(
        [i.compute_macro_f1(run_stages(i, params, rounds).probabilities) for i in all_inputs]
    )


def compute_group_weights(all_inputs: list[MethodInputs]) -> np.ndarray:
    """Return weights (corpus_count,) that give each kind of evidence the same total."""
    groups = np.array([inputs.group for inputs in all_inputs])
    return np.array([1 / (groups == group).sum() for group in groups]) / len(set(groups))


def cross_validate_gain(
    scores: np.ndarray, families: np.ndarray, weights: np.ndarray, current_index: int
) -> float:
    """Return the gain over row `current_index` of `scores` (candidate_count, corpus_count).

    Each family of corpora is scored with the candidate that is best on the other families.
    """
    gain = 0.0
    for family in set(families):
        held_out = families == family
        best_index = (scores[:, ~held_out] @ weights[~held_out]).argmax()
        gain += (scores[best_index] - scores[current_index])[held_out] @ weights[held_out]
    return gain


def search_parameters(
    candidates: dict[str, tuple],
    selected_names: list[str] | None,
    compute_scores: Callable[[Hyperparameters], np.ndarray],
    families: list[str],
    weights: np.ndarray,
) -> Iterator[Row]:
    """Search one parameter at a time, keeping each accepted value for the later parameters."""
    params, current_scores = DEFAULT_HYPERPARAMETERS, compute_scores(DEFAULT_HYPERPARAMETERS)
    for name in (name for name in candidates if name in (selected_names or candidates)):
        current_value = getattr(params, name)
        values = sorted({*candidates[name], current_value})
        scores = np.array(
            [
                current_scores
                if value == current_value
                else compute_scores(replace(params, **{name: value}))
                for value in values
            ]
        )
        gain = cross_validate_gain(scores, np.array(families), weights, values.index(current_value))
        if gain > _MIN_GAIN:
            best_index = (scores @ weights).argmax()
            params = replace(params, **{name: values[best_index]})
            current_scores = scores[best_index]
        yield {
            "name": name,
            "current_value": current_value,
            "values": values,
            "mean_scores": (scores @ weights).tolist(),
            "held_out_gain": gain,
            "chosen_value": getattr(params, name),
        }


def search_single_label(options: argparse.Namespace) -> Iterator[Row]:
    all_inputs = load_all_inputs(options)
    names_f1s = np.array([i.compute_macro_f1(i.logits) for i in all_inputs])

    def compute_scores(params: Hyperparameters) -> np.ndarray:
        f1s = compute_macro_f1s(all_inputs, params)
        return f1s - (names_f1s - _LOSS_TOLERANCE - f1s).clip(0)

    families, weights = [i.family for i in all_inputs], compute_group_weights(all_inputs)
    return search_parameters(
        SINGLE_LABEL_CANDIDATES, options.parameters, compute_scores, families, weights
    )


def search_multi_label(options: argparse.Namespace) -> Iterator[Row]:
    builder = InputBuilder(options.encoder, options.seed, options.data_directory)
    names = list(options.sets or _MULTI_LABEL_SETS)
    datasets = (Dataset.read(options.data_directory / name) for name in names)
    scorers = list(map(builder.create_multi_label_scorer, datasets))

    def compute_scores(params: Hyperparameters) -> np.ndarray:
        return np.array([scorer(params) for scorer in scorers])

    weights = np.full(len(names), 1 / len(names))
    return search_parameters(
        MULTI_LABEL_CANDIDATES, options.parameters, compute_scores, names, weights
    )


def calibrate_verdict(options: argparse.Namespace) -> Iterator[Row]:
    """Fit `accuracy_coefficients`, and count the verdicts with each family held out in turn."""
    all_inputs = [inputs for inputs in load_all_inputs(options) if inputs.group != "examples"]
    fits = [run_stages(inputs, DEFAULT_HYPERPARAMETERS) for inputs in all_inputs]
    pairs = zip(all_inputs, fits, strict=True)
    accuracies = (
        np.array([inputs.compute_accuracy(fit.probabilities) for inputs, fit in pairs]) / 100
    )
    features, weights = (
        np.array([fit.accuracy_features for fit in fits]),
        compute_group_weights(all_inputs),
    )

    def fit_coefficients(mask: np.ndarray) -> np.ndarray:
        model = LogisticRegression(alpha=0, fit_intercept=False)
        counts = np.concatenate([(weights * accuracies)[mask], (weights * (1 - accuracies))[mask]])
        outcomes = np.repeat([1, 0], mask.sum())
        return model.fit(np.tile(features[mask], (2, 1)), outcomes, 1000 * counts).coef_[0]

    families, estimates = np.array([i.family for i in all_inputs]), np.zeros(len(all_inputs))
    for family in set(families):
        held_out = families == family
        estimates[held_out] = expit(features[held_out] @ fit_coefficients(~held_out))
    yield {
        "name": "estimate",
        "accuracy_coefficients": fit_coefficients(weights > 0).round(2).tolist(),
        "mean_absolute_error": 100 * np.abs(estimates - accuracies) @ weights,
        "max_estimate_under_55": 100 * estimates[accuracies < 0.55].max(initial=0),
    }
    verdicts = np.array(
        [
            single_label.get_verdict(
                estimate, fit.diagnosis.teacher_agreement, DEFAULT_HYPERPARAMETERS
            )
            for estimate, fit in zip(estimates, fits, strict=True)
        ]
    )
    bins = np.digitize(accuracies, [0.55, 0.85])
    for index, name in enumerate(("Under 55%", "55 to 85%", "Over 85%")):
        yield {"name": name} | {
            f"{verdict}_count": (verdicts[bins == index] == verdict).sum()
            for verdict in ("reliable", "check", "unreliable")
        }


def ablate_stages(options: argparse.Namespace) -> Iterator[Row]:
    """Yield the macro-F1 without each stage, and its loss, for each kind of evidence."""
    all_inputs = load_all_inputs(options)
    groups = np.array([inputs.group for inputs in all_inputs])
    baseline_f1s = compute_macro_f1s(all_inputs, DEFAULT_HYPERPARAMETERS)

    def measure_ablation(
        name, params=DEFAULT_HYPERPARAMETERS, rounds=Auto.rounds, function=None, stub=None
    ) -> Row:
        # These stages have no setting that disables them, so `stub` replaces `function`.
        with patch.object(single_label, function.__name__, stub) if function else nullcontext():
            f1s = compute_macro_f1s(all_inputs, params, rounds)
        row = {"name": name}
        for group in dict.fromkeys(groups):
            row[f"{group}_macro_f1"] = f1s[groups == group].mean()
            row[f"{group}_loss"] = (baseline_f1s - f1s)[groups == group].mean()
        return row

    yield measure_ablation("nothing")
    for name, function, stub in (
        ("answer propagation", single_label.propagate_answers, lambda scores, *_: scores),
        ("mixture model", single_label.cluster_texts, lambda _, posterior, *__: posterior),
        (
            "prior weighting",
            single_label.estimate_priors,
            lambda *args: compute_frequencies(args[2]),
        ),
        (
            "prior estimation",
            single_label.estimate_priors,
            lambda _, posterior, *__: compute_frequencies(0 * posterior),
        ),
    ):
        yield measure_ablation(name, function=function, stub=stub)
    yield measure_ablation("label spreading", replace(DEFAULT_HYPERPARAMETERS, neighbour_weight=0))
    yield measure_ablation("self-training", rounds=0)
    yield measure_ablation(
        "self-training classifier", replace(DEFAULT_HYPERPARAMETERS, classifier_weight=0)
    )
    yield measure_ablation("n-gram LSA", replace(DEFAULT_HYPERPARAMETERS, lsa_weight=0))


PARTS = {
    "single-label": search_single_label,
    "multi-label": search_multi_label,
    "calibration": calibrate_verdict,
    "ablation": ablate_stages,
}

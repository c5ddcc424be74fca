"""Correction of the user's examples, which may be partly wrong or cover only some labels."""

from dataclasses import replace

import numpy as np

from ...algorithms.label_noise import LabelErrors, infer_true_labels
from ...algorithms.prior_correction import standardize
from ...algorithms.pseudo_labels import LabelIssue
from ...algorithms.ridge import predict_leave_one_out
from ...utils.arrays import Array, compute_margins
from ..task import Task
from .embedding_space import EmbeddingSpace
from .evidence import Evidence

# A strong penalty, because some of the targets are wrong.
_RIDGE_PENALTY = 4


def remove_wrong_examples(
    task: Task, examples: Evidence, zero_shot: Array, space: EmbeddingSpace
) -> tuple[Evidence, list[LabelIssue]]:
    """Return the examples without those whose label is probably wrong, and an issue for each.

    With too few examples to estimate a noise rate, all are kept.

    zero_shot (Array): (text_count, label_count), the combined similarities.
    """
    assert examples.rows is not None
    rows, targets = examples.rows, examples.scores
    if len(rows) < space.params.half_weight_text_count:
        return examples, []
    posterior = infer_example_labels(rows, targets, zero_shot, space)
    errors, names = LabelErrors.from_posterior(posterior, targets), task.labels.names
    issues = [
        LabelIssue(
            text=task.texts[rows[index]],
            label=names[targets[index].argmax()],
            suggested_label=names[errors.suggested_columns[index]],
            probability=float(errors.probabilities[index]),
        )
        for index in errors.rank_examples()
    ]
    keep_mask = ~errors.is_wrong
    return replace(examples, rows=rows[keep_mask], scores=targets[keep_mask]), issues


def infer_example_labels(
    rows: Array, targets: Array, zero_shot: Array, space: EmbeddingSpace
) -> Array:
    """Return the posterior over each example's true label, with the shape of `targets`.

    Each example is scored without its label: by a regression on the other examples, and by the
    label names.

    rows (Array): (example_count,). The examples' indices in `space`.
    targets (Array): (example_count, label_count), the observed labels. Each row sums to 1.
    zero_shot (Array): (text_count, label_count), the combined similarities.
    """
    sample_weights = np.ones(len(rows), np.float32)
    ridge_scores = predict_leave_one_out(
        space.vectors[rows], targets, sample_weights, penalty=_RIDGE_PENALTY
    )
    held_out_scores = [standardize(ridge_scores), space.smooth_scores(zero_shot)[rows]]
    return infer_true_labels(held_out_scores, targets, space.params.half_weight_text_count)


def impute_missing_examples(task: Task, examples: Evidence, posterior: Array) -> Evidence:
    """Return pseudo-labelled texts as substitutes for the examples of under-sampled labels.

    In a random sample, each label would be predicted as often as in the corpus. A label that is
    predicted less often among the examples is under-sampled. An unused label is not: its texts
    are among the examples, with other labels.

    posterior (Array): (text_count, label_count), from a fit without the examples.
    """
    assert examples.rows is not None
    label_count, predicted = posterior.shape[1], posterior.argmax(axis=1)
    corpus_counts = np.bincount(predicted, minlength=label_count)
    expected_counts = corpus_counts * len(examples.rows) / len(predicted)
    deficits = expected_counts - np.bincount(predicted[examples.rows], minlength=label_count)
    # Subtracting a label's examples keeps sampling noise from causing any imputation.
    missing_counts = (deficits - examples.scores.sum(axis=0)).round().clip(0).astype(int)
    unlabelled_rows = np.arange(len(task.known), len(predicted))
    ranked_rows = unlabelled_rows[np.argsort(-compute_margins(posterior)[unlabelled_rows])]
    selections = []
    for column in np.flatnonzero(missing_counts[: len(task.labels.labels)]):
        candidates = ranked_rows[predicted[ranked_rows] == column]
        # The deficit's fraction of the expected count estimates the label's precision.
        precision = deficits[column] / expected_counts[column]
        candidates = candidates[: round(precision * len(candidates))]
        positions = np.linspace(0, len(candidates), missing_counts[column], endpoint=False)
        selections.append(candidates[np.unique(positions.astype(int))[: len(candidates)]])
    rows = np.concatenate([np.zeros(0, int), *selections])
    scores = np.eye(label_count, dtype=np.float32)[predicted[rows]]
    return replace(examples, name="imputed examples", rows=rows, scores=scores, is_imputed=True)

"""The active learning loop: select texts, query the oracle and relabel the corpus."""

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy.stats import binom

from ..algorithms.active_learning import select_informative_rows
from ..algorithms.calibration import compute_label_mask
from ..algorithms.clustering import reduce_dimensions
from ..algorithms.pseudo_labels import PseudoLabels
from ..algorithms.top_k_scores import to_dense
from ..labels import LabelSet
from ..utils.arrays import Array
from ..utils.progress import show_progress
from .session import OracleSession

_MAX_ROUNDS = 6
# The loop has converged when Cohen's kappa between rounds stays this high for this many rounds
# (Bloodgood and Vijay-Shanker, 2009).
_MIN_STABLE_KAPPA = 0.99
_MIN_STABLE_ROUNDS = 2
# The loop stops after this many answers if most are invalid, or if they are at chance level.
_MIN_ANSWERS_TO_STOP_IF_INVALID = 20
_MIN_ANSWERS_TO_STOP_IF_RANDOM = 150
_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, kw_only=True)
class QueryOutcome:
    """The loop's assessment of the oracle. The defaults describe a loop that did not run.

    is_useful (bool): Whether the answers are better than chance, so that the fit uses them.
    is_noisy (bool): Whether they are weighted as a teacher's predictions, not as examples.
    stopped_early (bool): Whether the predictions converged before the budget was spent.
    curve (list[tuple[int, float]]): Per round, the number of training answers and the agreement
        on the validation rows.
    """

    is_useful: bool = False
    is_noisy: bool = False
    stopped_early: bool = False
    curve: list[tuple[int, float]] = field(default_factory=list)

    @property
    def is_trusted(self) -> bool:
        """Whether the oracle's answers count as gold labels: better than chance, and not noisy."""
        return self.is_useful and not self.is_noisy


@dataclass(frozen=True, kw_only=True)
class QueriedPseudoLabels(PseudoLabels):
    """Pseudo-labels that carry the loop's outcome through the method to the fit."""

    outcome: QueryOutcome


class Relabeller(Protocol):
    def __call__(self, rows: list[int], *, is_certain: bool) -> PseudoLabels | None:
        """Relabel the corpus with the oracle's labels for `rows`. Return None if they are random.

        With `is_certain`, they count as gold examples, and otherwise as noisy predictions.
        """


def get_query_outcome(pseudo_labels: PseudoLabels) -> QueryOutcome:
    """Return the query loop's outcome in `pseudo_labels`, or the default if no loop ran."""
    if isinstance(pseudo_labels, QueriedPseudoLabels):
        return pseudo_labels.outcome
    return QueryOutcome()


def run_query_loop(
    session: OracleSession,
    initial: PseudoLabels,
    relabel: Relabeller,
    *,
    labels: LabelSet,
    embeddings: Array,
    candidate_rows: Array,
    seed: int,
) -> QueriedPseudoLabels:
    """Query the oracle by active learning until convergence or the budget's end, and relabel.

    initial (PseudoLabels): The pseudo-labels without the oracle. Updated ones are returned.
    embeddings (Array): Shape (text_count, width).
    candidate_rows (Array): The indices of the texts that may be sent to the oracle.
    """
    points = reduce_dimensions(embeddings)
    columns = _get_query_columns(labels)
    current = initial
    predicted_mask = compute_label_mask(to_dense(current.targets), labels)
    curve = _compute_curve_points(session, current, labels)
    is_useful = is_noisy = False
    stable_rounds = 0
    with show_progress("Asking and learning", _MAX_ROUNDS, "rounds") as progress_bar:
        for remaining_rounds in range(_MAX_ROUNDS, 0, -1):
            rows = np.setdiff1d(candidate_rows, list(session.answers))
            query_count = min(len(rows), math.ceil(session.remaining_budget / remaining_rounds))
            if not query_count or (not is_useful and _should_stop_querying(session)):
                break
            selected_indices = select_informative_rows(
                points[rows],
                to_dense(current.targets)[np.ix_(rows, columns)],
                exclusive=labels.exclusive,
                count=query_count,
                seed=seed + remaining_rounds,
                answer_count=len(session.training_rows),
            )
            session.ask(rows[selected_indices].tolist())
            updated = relabel(session.training_rows, is_certain=True)
            is_noisy = updated is not None and _is_noisy(session, initial, updated, labels)
            if is_noisy:
                updated = relabel(session.training_rows, is_certain=False)
            is_useful = updated is not None
            current = updated or initial
            curve += _compute_curve_points(session, current, labels)
            previous_mask = predicted_mask
            predicted_mask = compute_label_mask(to_dense(current.targets), labels)
            kappa = _compute_kappa(previous_mask[:, columns], predicted_mask[:, columns])
            stable_rounds = stable_rounds + 1 if is_useful and kappa >= _MIN_STABLE_KAPPA else 0
            progress_bar.update()
            if stable_rounds == _MIN_STABLE_ROUNDS:
                break
    stopped_early = stable_rounds == _MIN_STABLE_ROUNDS and session.remaining_budget > 0
    outcome = QueryOutcome(
        is_useful=is_useful, is_noisy=is_noisy, stopped_early=stopped_early, curve=curve
    )
    return QueriedPseudoLabels(**vars(current), outcome=outcome)


def compute_validation_agreement(
    session: OracleSession, pseudo_labels: PseudoLabels, labels: LabelSet
) -> Array:
    """Return whether the pseudo-label of each validation row matches the oracle's answer."""
    rows = session.validation_rows
    predicted_mask = compute_label_mask(to_dense(pseudo_labels.targets[rows]), labels)
    return session.compute_agreement_mask(rows, predicted_mask, labels)


def _get_query_columns(labels: LabelSet) -> Array:
    """Return the indices of the labels whose scores active learning uses: the leaf labels.

    If labels are not exclusive, `other` is omitted, because it follows from the named labels.
    """
    is_leaf = labels.taxonomy.is_leaf
    return np.flatnonzero(is_leaf if labels.exclusive else is_leaf[: len(labels.labels)])


def _compute_curve_points(
    session: OracleSession, pseudo_labels: PseudoLabels, labels: LabelSet
) -> list[tuple[int, float]]:
    """Return a learning curve point in a list, or `[]` if there are no validation texts.

    The point is the number of oracle-labelled training texts, and the fraction of validation texts
    whose pseudo-label matches the oracle's label.
    """
    if not session.validation_rows:
        return []
    agreement = compute_validation_agreement(session, pseudo_labels, labels).mean()
    return [(len(session.training_rows), float(agreement))]


def _is_noisy(
    session: OracleSession, initial: PseudoLabels, updated: PseudoLabels, labels: LabelSet
) -> bool:
    """Return whether the oracle contradicts a reliable `initial` fit significantly often.

    An oracle that mostly disagrees is not noisy if `updated` predicts its validation answers,
    because it then follows a different but consistent labelling.
    """
    if not initial.diagnosis or initial.diagnosis.verdict != "reliable":
        return False
    rows = session.training_rows + session.validation_rows
    scores = to_dense(initial.targets[rows])
    predicted_mask = compute_label_mask(scores, labels)
    agreement_count = session.compute_agreement_mask(rows, predicted_mask, labels).sum()
    is_predicted = compute_validation_agreement(session, updated, labels)
    is_consistent = is_predicted.sum() >= initial.diagnosis.expected_accuracy * len(is_predicted)
    if 2 * agreement_count < len(rows) and is_consistent:
        return False
    p_value = binom.cdf(agreement_count, len(rows), scores.max(axis=1).mean())
    return bool(p_value < _SIGNIFICANCE_LEVEL)


def _should_stop_querying(session: OracleSession) -> bool:
    """Return whether to stop querying an oracle whose answers have not been useful so far.

    True once most of at least 20 answers are invalid, or after 150 training answers.
    """
    answer_count = len(session.answers)
    is_mostly_invalid = (
        answer_count >= _MIN_ANSWERS_TO_STOP_IF_INVALID and 2 * session.invalid_count > answer_count
    )
    return is_mostly_invalid or len(session.training_rows) >= _MIN_ANSWERS_TO_STOP_IF_RANDOM


def _compute_kappa(first_mask: Array, second_mask: Array) -> float:
    """Return Cohen's kappa between two label masks of shape (text_count, label_count)."""
    first_rates = first_mask.mean(axis=0)
    second_rates = second_mask.mean(axis=0)
    expected = (first_rates * (1 - second_rates) + second_rates * (1 - first_rates)).sum()
    observed = (first_mask != second_mask).mean(axis=0).sum()
    return 1 - float(observed / max(expected, np.finfo("f").eps))

"""The auto method with an oracle, whose answers are one more source of evidence."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...algorithms.pseudo_labels import PseudoLabels
from ...algorithms.top_k_scores import to_dense
from ...labels import LabelSet
from ...oracles.query_loop import compute_validation_agreement, run_query_loop
from ...oracles.session import OracleSession
from ...utils.arrays import Array
from ..task import Task
from .accuracy_estimation import get_verdict
from .embedding_space import EmbeddingSpace
from .evidence import Evidence, compute_agreement_z_score
from .evidence_sources import make_answer_evidence
from .hyperparameters import DEFAULT_HYPERPARAMETERS, Hyperparameters

# Answers whose agreement has a higher z-score are better than chance.
_MAX_RANDOM_Z_SCORE = 2


def refine_with_oracle(
    task: Task,
    session: OracleSession,
    space: EmbeddingSpace,
    initial: PseudoLabels,
    label_corpus: Callable[[Evidence], PseudoLabels],
) -> PseudoLabels:
    """Refine pseudo-labels by querying the oracle in rounds.

    initial (PseudoLabels): The pseudo-labels without the oracle.
    label_corpus (Callable): Labels the corpus with one additional source of evidence.
    """
    labels, params = task.labels, space.params
    initial_log_probabilities = np.log(to_dense(initial.targets) + params.min_probability)

    def build_evidence(rows: list[int]) -> Evidence:
        """Wrap the oracle's answers for the texts at `rows` as `Evidence`."""
        targets = session.get_targets(rows, labels)
        return make_answer_evidence("oracle", np.array(rows, int), targets, params)

    def relabel(rows: list[int], *, is_certain: bool) -> PseudoLabels | None:
        """Relabel the corpus with the oracle's answers at `rows`.

        Return None if `rows` is empty, or if the answers are no better than chance.
        """
        if not rows:
            return None
        # The queried texts are the hard ones, so the test includes the random validation rows.
        all_answers = build_evidence(rows + session.validation_rows)
        if (
            compute_agreement_z_score(all_answers, initial_log_probabilities, space)
            <= _MAX_RANDOM_Z_SCORE
        ):
            return None
        evidence = replace(
            build_evidence(rows),
            is_certain=is_certain,
            representativeness=float(is_certain),
            is_targeted=True,
        )
        return label_corpus(evidence if is_certain else replace(evidence, weight=1))

    pseudo_labels = run_query_loop(
        session,
        initial,
        relabel,
        labels=labels,
        embeddings=task.views.sentences,
        candidate_rows=task.get_unlabelled_rows(),
        seed=task.seed,
    )
    if not pseudo_labels.outcome.is_trusted:
        return pseudo_labels
    is_correct = compute_validation_agreement(session, pseudo_labels, labels)
    return correct_expected_accuracy(pseudo_labels, is_correct, labels, params)


def correct_expected_accuracy(
    pseudo_labels: PseudoLabels,
    is_correct: Array,
    labels: LabelSet,
    params: Hyperparameters = DEFAULT_HYPERPARAMETERS,
) -> PseudoLabels:
    """Shrink the diagnosis's expected accuracy towards the accuracy on random labelled texts.

    is_correct (Array): Shape (text_count,). Whether each such text was predicted correctly.
    """
    if not (diagnosis := pseudo_labels.diagnosis):
        return pseudo_labels
    residual_sum = (is_correct - diagnosis.expected_accuracy).sum()
    correction = residual_sum / (len(is_correct) + params.half_weight_text_count)
    accuracy = diagnosis.expected_accuracy + float(correction)
    verdict = get_verdict(accuracy, None, params)
    if verdict == "reliable" and (labels.other is not None or not labels.exclusive):
        verdict = diagnosis.verdict
    diagnosis = replace(
        diagnosis, verdict=verdict, expected_accuracy=accuracy, teacher_agreement=None
    )
    return replace(pseudo_labels, diagnosis=diagnosis)

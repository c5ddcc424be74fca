"""The second step of a fit: run the method, then impose the examples and the oracle's answers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..algorithms.pseudo_labels import EXAMPLE_WEIGHT, PseudoLabels
from ..algorithms.top_k_scores import stack_scores
from ..errors import InputError
from ..features.corpus_features import CorpusFeatures
from ..labels import LabelSet
from ..methods.task import Task, run_method
from ..oracles.query_loop import QueryOutcome, get_query_outcome
from ..oracles.session import OracleSession, open_oracle_session
from ..utils.arrays import Array
from .corpus import TrainingCorpus
from .settings import FitSettings


@dataclass(frozen=True)
class LabellingResult:
    """The pseudo-labels to train on, and the oracle's part in them.

    oracle_session (OracleSession | None): The closed session, with the oracle's answers.
    """

    pseudo_labels: PseudoLabels
    oracle_session: OracleSession | None
    query_outcome: QueryOutcome


def generate_pseudo_labels(
    settings: FitSettings, corpus: TrainingCorpus, features: CorpusFeatures
) -> LabellingResult:
    """Label the encoded rows of `corpus`, which are the texts of `features`."""
    labels = settings.labels
    with open_oracle_session(
        settings.oracle, settings.budget, labels, corpus.oracle_texts, clean=settings.clean
    ) as session:
        task = Task(
            views=features,
            known=corpus.example_targets.copy(),
            seed=settings.seed,
            corpus_rows=corpus.sampled_rows,
            meta=corpus.metadata,
            has_pairs=settings.model.reads_pairs,
            oracle_session=session,
            pattern_targets=_get_pattern_targets(corpus, labels),
            purposes={corpus.texts[row]: purpose for row, purpose in corpus.purposes.items()},
        )
        if settings.earlier_model:
            task = settings.earlier_model.add_evidence(task, corpus, settings.method)
        if session:
            session.ask_validation_rows(task.get_unlabelled_rows())
        pseudo_labels = _validate_pseudo_labels(run_method(settings.method, task), labels)
    outcome = get_query_outcome(pseudo_labels)
    if session and outcome.is_trusted:
        rows = session.training_rows
        pseudo_labels = override_targets(
            pseudo_labels, corpus.get_texts(rows), session.get_targets(rows, labels), weight=1
        )
    return LabellingResult(_apply_examples(pseudo_labels, corpus), session, outcome)


def override_targets(
    pseudo_labels: PseudoLabels, texts: list[str], targets: Array, *, weight: int
) -> PseudoLabels:
    """Set the targets and the weight of `texts`, and append those that have no pseudo-label.

    targets (Array): Shape (len(texts), label_count).
    """
    if not texts:
        return pseudo_labels
    last_index_by_text = {text: index for index, text in enumerate([*pseudo_labels.texts, *texts])}
    indices = list(last_index_by_text.values())
    weights = np.append(pseudo_labels.weights, [weight] * len(texts)).astype(np.float32)
    return replace(
        pseudo_labels,
        texts=list(last_index_by_text),
        targets=stack_scores([pseudo_labels.targets, targets])[indices],
        weights=weights[indices],
    )


def _apply_examples(pseudo_labels: PseudoLabels, corpus: TrainingCorpus) -> PseudoLabels:
    """Impose the examples' targets, except those that the method reports as label issues.

    An example that was selected by active learning or search has weight 1.
    """
    wrong_texts = {issue.text for issue in pseudo_labels.label_issues}
    example_rows = [r for r in range(corpus.example_count) if corpus.texts[r] not in wrong_texts]
    selected_rows = [row for row in example_rows if row in corpus.purposes]
    typical_rows = [row for row in example_rows if row not in corpus.purposes]
    for rows, weight in ((selected_rows, 1), (typical_rows, EXAMPLE_WEIGHT)):
        pseudo_labels = override_targets(
            pseudo_labels, corpus.get_texts(rows), corpus.example_targets[rows], weight=weight
        )
    return pseudo_labels


def _get_pattern_targets(corpus: TrainingCorpus, labels: LabelSet) -> dict[str, Array]:
    """Return the targets of the unlabelled texts that match the patterns of exactly one label.

    Return `{}` if labels are not exclusive, because a match does not determine the other labels.
    """
    if not labels.exclusive:
        return {}
    return {
        corpus.texts[row]: mask.astype(np.float32)
        for row, mask in corpus.pattern_masks.items()
        if corpus.example_count <= row < corpus.encoded_count and mask.sum() == 1
    }


def _validate_pseudo_labels(result: Any, labels: LabelSet) -> PseudoLabels:
    """Return a method's `result`, or raise an InputError if it is not valid pseudo-labels."""
    if not isinstance(result, PseudoLabels):
        actual = f"{result!r:.80}"
    elif (
        result.targets.shape == (len(result.texts), len(labels.names))
        and result.weights.shape == (len(result.texts),)
        and np.isfinite(result.targets.sum())
    ):
        return result
    else:
        actual = (
            f"{len(result.texts):,} texts, targets of shape {result.targets.shape} and weights "
            f"of shape {result.weights.shape}"
        )
    raise InputError(
        "Expected the method to return PseudoLabels, with a weight and a row of "
        f"{len(labels.names)} finite targets per text, but got {actual}."
    )

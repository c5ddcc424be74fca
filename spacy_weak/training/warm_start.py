"""A warm start: an earlier model's scores on the new corpus become a source of evidence."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..algorithms.top_k_scores import get_max_dense_rows, to_dense
from ..errors import InputError, format_values
from ..labels import THRESHOLD, LabelSet
from ..methods.task import Method, Task, run_method
from ..models.text_scorer import TextScorer
from ..utils.arrays import Array
from .corpus import TrainingCorpus
from .fit_metadata import FitMetadata
from .supervision import count_missing_examples, describe_missing_supervision

# What a model knows from names and unlabelled texts alone is worth this many examples.
_BASE_ANSWER_COUNT = 50


@dataclass(frozen=True)
class EarlierModel:
    """A fitted component's state before a new fit.

    metadata (FitMetadata | None): None if the model has only had `update` steps.
    is_updated (bool): Whether it has had any.
    """

    scorer: TextScorer
    metadata: FitMetadata | None
    is_updated: bool

    def match_labels(self, labels: LabelSet) -> dict[int, int]:
        """Map each of this model's columns to the column of `labels` that has its name or alias.

        Of exclusive `labels`, only the leaves count. Raise an InputError if none matches.
        """
        earlier_names = self.scorer.labels.to_model_order().names
        columns = {
            earlier_column: column
            for earlier_column, name in enumerate(earlier_names)
            if (column := labels.find_column(name)) is not None
            and (labels.taxonomy.is_leaf[column] or not labels.exclusive)
        }
        if not columns:
            raise InputError(
                f"Expected some of the earlier model's labels, {format_values(earlier_names)}, but "
                f"got {format_values(labels.names)}. List a renamed label's old name in its "
                "`aliases`, or fit without a warm start."
            )
        return columns

    def add_evidence(self, task: Task, corpus: TrainingCorpus, method: Method) -> Task:
        """Return `task` with this model's scores for its unlabelled texts.

        Texts whose predicted label was removed get none. An added label gets the scores of `method`
        without this model, which knows nothing about it.
        """
        labels, columns = task.labels, self.match_labels(task.labels)
        label_count = max(len(labels.names), len(self.scorer.labels.names))
        rows = task.get_unlabelled_rows()[: get_max_dense_rows(label_count)]
        if not len(rows):
            return task
        _, scores = self.scorer.embed_and_score([corpus.get_raw_texts(row)[0] for row in rows])
        targets = np.zeros((len(rows), len(labels.names)), np.float32)
        np.add.at(targets.T, list(columns.values()), scores.T[list(columns)])
        keep_mask = targets.max(axis=1) >= (scores * self._get_leaf_mask()).max(axis=1)
        rows, targets = rows[keep_mask], targets[keep_mask]
        is_added = labels.taxonomy.is_leaf & ~np.isin(range(len(labels.names)), [*columns.values()])
        if is_added.any():
            # With an `earlier_answer_count` of 0, the targets only keep this model's labels in use.
            earlier_targets = dict(zip(corpus.get_texts(rows), targets, strict=True))
            cold_task = replace(task, oracle_session=None, earlier_targets=earlier_targets)
            cold_targets = run_method(method, cold_task).targets
            targets = _insert_added_labels(targets, to_dense(cold_targets[rows]), is_added, labels)
        targets = _sharpen(targets, labels)
        return replace(
            task,
            earlier_targets=dict(zip(corpus.get_texts(rows), targets, strict=True)),
            earlier_answer_count=_BASE_ANSWER_COUNT + self._count_answers(corpus.raw_example_texts),
        )

    def extend_metadata(self, metadata: FitMetadata, example_texts: list[str]) -> FitMetadata:
        """Add this model's examples and answers to the `metadata` of a fit that started from it.

        They then still count as training data in an evaluation, and as work that a refit can lose.
        """
        if not (earlier := self.metadata):
            return metadata
        fingerprints = dict(metadata.fingerprints or {})
        examples = fingerprints["examples"]
        earlier_examples = (earlier.fingerprints or {}).get("examples")
        if earlier_examples and earlier_examples.key_id == examples.key_id:
            slots = np.union1d(examples.occupied_slots, earlier_examples.occupied_slots)
            fingerprints["examples"] = replace(examples, occupied_slots=slots)
        elif earlier_examples and not example_texts:
            fingerprints["examples"] = earlier_examples
        return replace(
            metadata,
            example_count=metadata.example_count + count_missing_examples(earlier, example_texts),
            oracle_answer_count=metadata.oracle_answer_count + earlier.oracle_answer_count,
            fingerprints=fingerprints,
        )

    def warn_if_discarded(self, example_texts: Iterable[str], *, has_oracle: bool) -> None:
        """Warn if a fit from scratch lacks examples or answers that this model learned from."""
        missing = describe_missing_supervision(
            self.metadata, example_texts, has_oracle=has_oracle, is_updated=self.is_updated
        )
        if missing:
            warnings.warn(
                f"This fit replaces a model, and lacks {missing}. Pass warm_start=True to keep "
                "what that model learned, or warm_start=False to discard it without this warning.",
                stacklevel=4,
            )

    def _get_leaf_mask(self) -> Array:
        """Return a (label_count,) mask of this model's columns that are leaf labels."""
        return self.scorer.labels.to_model_order().taxonomy.is_leaf

    def _count_answers(self, example_texts: list[str]) -> int:
        """Count this model's oracle answers, and its examples that are not in `example_texts`."""
        if not (metadata := self.metadata):
            return 0
        return count_missing_examples(metadata, example_texts) + metadata.oracle_answer_count


def _sharpen(scores: Array, labels: LabelSet) -> Array:
    """Convert calibrated `scores`, (text_count, label_count), to targets of the same shape.

    Exclusive scores are squared and normalized, as flat targets shift the class priors towards
    uniform. The others become 0 or 1, so that a text can have no label.
    """
    if not labels.exclusive:
        return (scores >= THRESHOLD).astype(np.float32)
    return scores**2 / (scores**2).sum(axis=1, keepdims=True)


def _insert_added_labels(
    targets: Array, cold_targets: Array, is_added: Array, labels: LabelSet
) -> Array:
    """Fill the columns `is_added` of `targets` from `cold_targets`: (text_count, label_count).

    Exclusive labels share the remaining probability, so that a text whose top label in
    `cold_targets` is an added one keeps it.
    """
    added_targets = cold_targets * is_added
    if not labels.exclusive:
        return targets + added_targets
    remainders = (1 - added_targets.sum(axis=1, keepdims=True)).clip(0)
    merged = remainders * targets / targets.sum(axis=1, keepdims=True) + added_targets
    return np.where(is_added[cold_targets.argmax(axis=1), None], cold_targets, merged)

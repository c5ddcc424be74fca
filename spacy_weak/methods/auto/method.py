"""The default method, which selects a labelling procedure for each kind of task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from ...algorithms.pseudo_labels import PseudoLabels
from ...algorithms.top_k_scores import needs_sparse_scores, to_dense
from ...capabilities import Capabilities
from ...errors import check_range
from ...utils.arrays import Array
from ...utils.progress import show_progress
from ..task import Task
from .embedding_space import EmbeddingSpace
from .evidence import Evidence
from .evidence_sources import (
    iter_earlier_model_evidence,
    iter_example_evidence,
    iter_pattern_evidence,
)
from .flat_labels import FlatLabeller
from .hierarchical_labels import (
    can_self_train,
    compute_path_targets,
    label_by_paths,
    refine_among_siblings,
)
from .hyperparameters import DEFAULT_HYPERPARAMETERS, Hyperparameters
from .metadata_evidence import refine_with_metadata
from .oracle_evidence import refine_with_oracle
from .other_label import find_implicit_other_column
from .pair_labels import label_pairs
from .prior_estimation import apply_stated_priors
from .single_label import label_texts
from .teacher import TeacherSettings

# From examples and answers, with one column for each of the task's labels, to pseudo-labels.
Labeller = Callable[[Sequence[Evidence]], PseudoLabels]


@dataclass(frozen=True)
class Auto(Capabilities):
    """Combine all evidence about each text's label, and refine it on the corpus by self-training.

    rounds (int): Rounds of self-training. With 0, label spreading gives the result.
    neighbours (int): Neighbours per text in the graph for label spreading.
    teacher_texts (int): The maximum number of texts that a teacher labels. 0 disables teachers.
    teacher_encoder (str | None): A masked language model, as an additional teacher.
    teacher_classifier (str | None): The zero-shot classifier. None selects the default.
    teacher_pairs (int): The maximum number of (text, label) pairs that the classifier scores.
    """

    reads_taxonomy = reads_metadata = reads_pairs = asks_oracle = True
    params: ClassVar[Hyperparameters] = DEFAULT_HYPERPARAMETERS

    rounds: int = 3
    neighbours: int = 10
    teacher_texts: int = 2000
    teacher_encoder: str | None = None
    teacher_classifier: str | None = None
    teacher_pairs: int = 1000

    def __post_init__(self) -> None:
        check_range("auto", "rounds", self.rounds, 0, 100)
        check_range("auto", "neighbours", self.neighbours, 1, 100)
        check_range("auto", "teacher_texts", self.teacher_texts, 0, 50_000)
        check_range("auto", "teacher_pairs", self.teacher_pairs, 0, 1_000_000)

    @property
    def teacher_settings(self) -> TeacherSettings:
        """The `teacher_*` settings: which pretrained models label a sample, and its size."""
        return TeacherSettings(
            max_texts=self.teacher_texts,
            max_pairs=self.teacher_pairs,
            classifier=self.teacher_classifier,
            masked_lm=self.teacher_encoder,
        )

    def __call__(self, task: Task) -> PseudoLabels:
        pseudo_labels = label_pairs(task) if task.has_pairs else self._label_single_texts(task)
        if task.meta is None:
            return pseudo_labels
        return refine_with_metadata(task, task.meta, pseudo_labels)

    def _label_single_texts(self, task: Task) -> PseudoLabels:
        """Label a corpus of single texts, and query the task's oracle if it has one."""
        features, labels, text_count = task.views, task.labels, len(task.texts)
        if text_count < 2:
            targets = np.zeros((text_count, len(labels.names)))
            return PseudoLabels(task.texts, targets, np.zeros(text_count))
        if (column := find_implicit_other_column(features)) is not None:
            pseudo_labels = task.run_with_other_label(column, self._label_single_texts)
            if labels.labels[column].share is None:
                return pseudo_labels
            return replace(
                pseudo_labels, targets=apply_stated_priors(pseudo_labels.targets, labels)
            )
        space = EmbeddingSpace.from_features(
            features.blocks, features.ngrams, self.neighbours, task.seed, self.params
        )
        sources = [*iter_example_evidence(task, self.params), *iter_pattern_evidence(task)]
        sources += iter_earlier_model_evidence(task, self.params)
        labeller = self._make_labeller(task, space)
        with show_progress("Labelling", 1, "steps") as bar:
            pseudo_labels = labeller(sources)
            bar.update()
        if task.oracle_session is None:
            return pseudo_labels
        return refine_with_oracle(
            task,
            task.oracle_session,
            space,
            pseudo_labels,
            lambda answers: labeller([*sources, answers]),
        )

    def _make_labeller(self, task: Task, space: EmbeddingSpace) -> Labeller:
        """Return a function from examples and answers to pseudo-labels, suited to the label set.

        Flat labels are labelled directly, and exclusive taxonomies with enough texts by their
        leaves. Other taxonomies and very large label sets are scored by the names on each leaf's
        path.
        """
        labels, text_count = task.labels, len(task.texts)
        if labels.taxonomy.is_flat and not needs_sparse_scores(text_count, len(labels.names)):
            return FlatLabeller.from_task(task, space, self.rounds, self.teacher_settings)
        if not labels.exclusive or not can_self_train(len(labels.leaf_names), text_count, space):
            return partial(self._label_by_paths, task, space)
        # With many texts per leaf, self-training on all leaves beats that on the top branches.
        leaf_labeller = FlatLabeller.from_task(
            task.select_leaves(), space, self.rounds, self.teacher_settings
        )
        return partial(self._label_by_leaves, task, space, leaf_labeller)

    def _label_by_leaves(
        self,
        task: Task,
        space: EmbeddingSpace,
        leaf_labeller: FlatLabeller,
        answer_sources: Sequence[Evidence],
    ) -> PseudoLabels:
        """Pseudo-label the taxonomy's leaves as a flat set, then refine each group of siblings."""
        sources = [source.select_labels(task.labels.taxonomy.is_leaf) for source in answer_sources]
        pseudo_labels = leaf_labeller(sources)
        leaf_scores = refine_among_siblings(
            task.views, space, sources, to_dense(pseudo_labels.targets), self._label_subset
        )
        return replace(pseudo_labels, targets=task.expand_leaf_targets(leaf_scores))

    def _label_by_paths(
        self, task: Task, space: EmbeddingSpace, answer_sources: Sequence[Evidence]
    ) -> PseudoLabels:
        """Pseudo-label the texts by their match to each leaf label and its ancestors.

        The targets are then adjusted to any label shares that the user stated.
        """
        labels = task.labels
        named_leaves = np.flatnonzero(labels.taxonomy.is_leaf[: len(labels.labels)])
        sources = [source.select_labels(named_leaves) for source in answer_sources]
        leaf_scores = label_by_paths(task.views, space, sources, self._label_subset)
        targets = compute_path_targets(task.views, leaf_scores, self.params.inverse_temperature)
        weights = np.ones(len(task.texts), np.float32)
        return PseudoLabels(task.texts, apply_stated_priors(targets, labels), weights)

    def _label_subset(self, sources: Sequence[Evidence], space: EmbeddingSpace) -> Array:
        """Return single-label probabilities for the texts in `space`, from `sources`."""
        return label_texts(sources, space, self.rounds).probabilities

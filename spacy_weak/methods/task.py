"""The input of a method, and the function that runs a method on it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..algorithms.pseudo_labels import PseudoLabels
from ..algorithms.top_k_scores import Scores, compute_in_blocks, to_dense
from ..capabilities import get_capabilities
from ..errors import InputError
from ..features.corpus_features import CorpusFeatures
from ..features.metadata import Metadata
from ..labels import LabelSet
from ..oracles.session import OracleSession
from ..utils.arrays import Array


@dataclass(frozen=True)
class Task:
    """A corpus to label.

    views (CorpusFeatures): The distinct texts, with their embeddings and n-grams.
    known (Array): Shape (example_count, label_count). The targets of the labelled examples,
        which are the first texts.
    corpus_rows (Array | None): The rows of the unlabelled input in input order. They can
        include examples.
    meta (Metadata | None): The texts' metadata, if the fit has any.
    has_pairs (bool): Whether each text is a pair, joined by `spacy_weak.pairs.join_pair`.
    oracle_session (OracleSession | None): The fit's oracle, for a method with `asks_oracle`.
    pattern_targets (dict[str, Array]): The targets, of shape (label_count,), of each unlabelled
        text that matches the patterns of exactly one label.
    purposes (dict[str, str]): For examples from a review sheet: "teach" if active learning
        selected the text, and "search" if the user searched for it.
    earlier_targets (dict[str, Array]): In a warm start, the earlier model's scores, of shape
        (label_count,), for unlabelled texts.
    earlier_answer_count (int): The number of examples that `earlier_targets` are worth.
    """

    views: CorpusFeatures
    known: Array
    seed: int
    corpus_rows: Array | None = None
    meta: Metadata | None = None
    has_pairs: bool = False
    oracle_session: OracleSession | None = None
    pattern_targets: dict[str, Array] = field(default_factory=dict)
    purposes: dict[str, str] = field(default_factory=dict)
    earlier_targets: dict[str, Array] = field(default_factory=dict)
    earlier_answer_count: int = 0

    @property
    def texts(self) -> list[str]:
        """The texts to pseudo-label, starting with the labelled examples."""
        return self.views.texts

    @property
    def labels(self) -> LabelSet:
        return self.views.labels

    @property
    def pattern_rows(self) -> Array:
        """The indices of the unlabelled texts that match the patterns of exactly one label."""
        return np.flatnonzero([text in self.pattern_targets for text in self.texts])

    def sample_rows(self, max_count: int) -> Array:
        """Return the indices of up to `max_count` random corpus texts, the same for the same seed.

        Adding examples from the corpus does not change the sample, so a refit hits the cache.
        """
        rows = self.corpus_rows
        if rows is None:
            rows = np.arange(len(self.known), len(self.texts))
        return np.random.default_rng(self.seed).permutation(rows)[:max_count]

    def get_unlabelled_rows(self) -> Array:
        """Return the shuffled indices of corpus texts with no example label or pattern target."""
        rows = self.sample_rows(len(self.texts))
        return rows[(rows >= len(self.known)) & ~np.isin(rows, self.pattern_rows)]

    def sample(self, size: int) -> Task:
        """Return a task with the examples and at most `size` of the other texts."""
        example_count = len(self.known)
        if len(self.texts) - example_count <= size:
            return self
        sampled_rows = np.sort(self.sample_rows(size))
        rows = np.append(np.arange(example_count), sampled_rows[sampled_rows >= example_count])
        return replace(
            self,
            views=self.views.replace_texts([self.texts[row] for row in rows]),
            corpus_rows=None,
            meta=self.meta and self.meta.select_rows(rows),
        )

    def select_leaves(self) -> Task:
        """Return a task whose labels are the leaves of the taxonomy."""
        return self._select_labels(self.labels.select_leaves(), self.labels.taxonomy.is_leaf)

    def _select_labels(self, labels: LabelSet, columns: Array | list[int]) -> Task:
        """Return a copy for `labels`, with all known targets sliced to `columns`."""
        return replace(
            self,
            views=self.views.replace_labels(labels),
            known=self.known[:, columns],
            pattern_targets={
                text: targets[columns] for text, targets in self.pattern_targets.items()
            },
            earlier_targets={
                text: targets[columns] for text, targets in self.earlier_targets.items()
            },
        )

    def run_on_leaves(self, method: Method) -> PseudoLabels:
        """Run `method` on the leaf labels only, and expand its targets to all labels.

        With flat labels, this is `method(self)`.
        """
        if self.labels.taxonomy.is_flat:
            return method(self)
        leaf_task = self.select_leaves()
        pseudo_labels = method(leaf_task)
        # An invalid result is returned unchanged, for the fit to report.
        if (
            isinstance(pseudo_labels, PseudoLabels)
            and pseudo_labels.targets.shape[1:] == leaf_task.known.shape[1:]
        ):
            return replace(pseudo_labels, targets=self.expand_leaf_targets(pseudo_labels.targets))
        return pseudo_labels

    def run_with_other_label(self, column: int, method: Method) -> PseudoLabels:
        """Run `method`, treating the label at `column` as the catch-all `other` label.

        The labels must be flat. The returned targets are in the original column order.
        """
        named_labels = list(self.labels.labels)
        other_label = named_labels.pop(column)
        labels = replace(self.labels, labels=tuple(named_labels), other=other_label.name)
        columns = [self.labels.names.index(name) for name in labels.names]
        pseudo_labels = method(self._select_labels(labels, columns))
        return replace(pseudo_labels, targets=pseudo_labels.targets[:, np.argsort(columns)])

    def expand_leaf_targets(self, leaf_targets: Scores) -> Scores:
        """Convert targets of shape (text_count, leaf_count) to (text_count, label_count).

        Exclusive parents get 0, because their scores are the sums of their leaves' scores.
        """
        taxonomy = self.labels.taxonomy
        label_count = len(taxonomy.parents)

        def expand_block(rows: slice) -> Array:
            block = to_dense(leaf_targets[rows])
            targets = np.zeros((len(block), label_count), np.float32)
            targets[:, taxonomy.is_leaf] = block
            return targets if self.labels.exclusive else taxonomy.propagate_max(targets)

        return compute_in_blocks(expand_block, leaf_targets.shape[0], label_count)

    def clamp_example_rows(self, posterior: Array) -> Array:
        """Overwrite the labelled examples' rows of `posterior` with their normalized targets.

        posterior (Array): Shape (text_count, class_count), with the labels' columns first. An
            example without a label gets the last class.
        """
        example_rows = posterior[: len(self.known)]
        example_rows[:] = 0
        example_rows[:, : self.known.shape[1]] = self.known
        example_rows[example_rows.sum(axis=1) == 0, -1] = 1
        example_rows /= example_rows.sum(axis=1, keepdims=True)
        return posterior

    def require_no_other_label(self, method_name: str) -> None:
        """Raise an InputError if `other` is set."""
        if self.labels.other is not None:
            raise InputError(
                f"The {method_name} method knows only the named labels, but `other` is set. "
                "Use the auto method, or leave `other` out."
            )

    def require_one_label(self, method_name: str) -> None:
        """Raise an InputError unless the labels are exclusive and `other` is unset."""
        if not self.labels.exclusive or self.labels.other is not None:
            raise InputError(
                f"The {method_name} method gives every text exactly one named label, but "
                "`exclusive` is false or `other` is set. Use the auto method, or change those "
                "settings."
            )


Method = Callable[[Task], PseudoLabels]


def run_method(method: Method, task: Task) -> PseudoLabels:
    """Run `method` on `task`, or on its leaves if the method has no taxonomy support.

    Raise an InputError if the task has text pairs and the method does not support them.
    """
    capabilities = get_capabilities(method)
    if task.has_pairs and not capabilities.reads_pairs:
        raise InputError(
            "Expected a method that reads pairs, but this one reads single texts. Use auto, "
            "entailment, pet, ipet, promptclass, zerogen, supergen or fewgen."
        )
    return method(task) if capabilities.reads_taxonomy else task.run_on_leaves(method)

"""The parent relation between labels: a tree, or a directed acyclic graph."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from ..utils.arrays import Array


@dataclass(frozen=True)
class Taxonomy:
    """A label hierarchy, in which each label is identified by its column.

    parents (tuple): The parents of each label. In a flat set, all are empty.
    """

    parents: tuple[tuple[int, ...], ...]

    @cached_property
    def is_flat(self) -> bool:
        """Whether no label has a parent."""
        return not any(self.parents)

    @cached_property
    def topological_order(self) -> list[int]:
        """The labels, each after its parents. A cycle raises graphlib's CycleError."""
        return list(TopologicalSorter(dict(enumerate(self.parents))).static_order())

    @cached_property
    def children(self) -> list[list[int]]:
        """For each label index, the indices of its direct children."""
        children: list[list[int]] = [[] for _ in self.parents]
        for child, parents in enumerate(self.parents):
            for parent in parents:
                children[parent].append(child)
        return children

    @cached_property
    def roots(self) -> list[int]:
        """The indices of the labels without a parent."""
        return [label for label, parents in enumerate(self.parents) if not parents]

    @cached_property
    def is_leaf(self) -> Array:
        """A mask of shape (label_count,) of the labels without children."""
        return np.array([not children for children in self.children], dtype=bool)

    @cached_property
    def depths(self) -> Array:
        """Shape (label_count,): the length of the longest path from a root, which has depth 1."""
        depths = np.ones(len(self.parents), int)
        for label in self.topological_order:
            depths[label] += max((depths[parent] for parent in self.parents[label]), default=0)
        return depths

    @cached_property
    def ancestors(self) -> list[frozenset[int]]:
        """Each label's ancestors, including itself."""
        ancestors = [frozenset[int]()] * len(self.parents)
        for label in self.topological_order:
            inherited = (ancestors[parent] for parent in self.parents[label])
            ancestors[label] = frozenset([label]).union(*inherited)
        return ancestors

    @cached_property
    def descendants(self) -> list[list[int]]:
        """Each label's descendants, including itself."""
        descendants: list[list[int]] = [[] for _ in self.parents]
        for label, ancestors in enumerate(self.ancestors):
            for ancestor in ancestors:
                descendants[ancestor].append(label)
        return descendants

    def sum_descendants(self, scores: Array) -> Array:
        """Add to each parent's score those of its descendants, in place.

        scores (Array): Shape (text_count, label_count).
        """
        for label in reversed(self._parents_bottom_up):
            scores[:, label] = scores[:, self.descendants[label]].sum(axis=1)
        return scores

    def propagate_max(self, scores: Array) -> Array:
        """Raise each parent's score to that of its best child, in place.

        scores (Array): Shape (text_count, label_count).
        """
        for label in self._parents_bottom_up:
            scores[:, label] = scores[:, [label, *self.children[label]]].max(axis=1)
        return scores

    def add_parents(self, labels: Iterable[int]) -> set[int]:
        """Return `labels` with their ancestors, except along unused paths of a multi-parent label.

        A label's parents are added, recursively, only if none of them is in the set already.
        """
        result = set(labels)
        stack = sorted(result)
        while stack:
            if result.isdisjoint(parents := self.parents[stack.pop()]):
                result.update(parents)
                stack += parents
        return result

    def remove_ancestors(self, labels: Iterable[int]) -> set[int]:
        """Return those of `labels` that are not an ancestor of another."""
        candidates = set(labels)
        return candidates.difference(*(self.ancestors[label] - {label} for label in candidates))

    @cached_property
    def _parents_bottom_up(self) -> list[int]:
        """The labels that have children, each listed before its own parents."""
        return [label for label in reversed(self.topological_order) if self.children[label]]

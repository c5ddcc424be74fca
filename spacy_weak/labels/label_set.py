"""The validated label set."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError
from itertools import compress
from typing import Any

from ..errors import InputError, format_values
from ..utils import limits
from .class_priors import check_shares
from .label import (
    PATH_SEPARATOR,
    Label,
    check_text,
    convert_to_list,
    normalize_name,
    parse_labels,
    split_label_path,
)
from .taxonomy import Taxonomy

# The minimum score at which a non-exclusive label applies.
THRESHOLD = 0.5
# Joins a text's labels in one table cell.
LABEL_SEPARATOR = "|"


@dataclass(frozen=True)
class LabelSet:
    """The labels of a classifier. A label's column is its index in `names`.

    exclusive (bool): Whether each text has exactly one leaf label.
    other (str | None): The name of the label for texts that have none of `labels`.
    """

    labels: tuple[Label, ...]
    exclusive: bool = True
    other: str | None = None

    @classmethod
    def parse(cls, labels: Any, exclusive: bool = True, other: str | None = None) -> LabelSet:
        """Parse and validate the component's settings. `labels` may be empty until it is used."""
        labels = convert_to_list(labels)
        if not isinstance(labels, list | tuple):
            raise InputError(
                f"Expected `labels` to be a list of names or records, but got {labels!r:.60}. "
                'Write it as ["billing", "delivery"].'
            )
        parsed = parse_labels(labels)
        if other is not None:
            check_text(other, "`other`")
        label_set = cls(parsed, exclusive, other)
        check_distinct_names(label_set.names)
        label_set._check_aliases()
        label_set._check_taxonomy()
        if exclusive:
            label_set._check_exclusive_labels()
        else:
            label_set._check_separator()
        return label_set

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The label names in column order, followed by `other` if it is set."""
        names = tuple(label.name for label in self.labels)
        return names if self.other is None else (*names, self.other)

    @cached_property
    def taxonomy(self) -> Taxonomy:
        """The parent-child hierarchy of the labels, each identified by its index in `names`."""
        parents = []
        for label in self.labels:
            columns = {self._get_column(name) for name in label.parents}
            parents.append(tuple(sorted(columns, key=self.names.__getitem__)))
        if self.other is not None:
            parents.append(())
        return Taxonomy(tuple(parents))

    @cached_property
    def leaf_names(self) -> tuple[str, ...]:
        """The names of the labels without children. In a flat set, these are all names."""
        return tuple(compress(self.names, self.taxonomy.is_leaf))

    def select_leaves(self) -> LabelSet:
        """Return a flat label set of the leaves."""
        leaves = compress(self.labels, self.taxonomy.is_leaf)
        return replace(self, labels=tuple(replace(label, parents=()) for label in leaves))

    def to_model_order(self) -> LabelSet:
        """Return the set sorted by name, so that the user's order cannot change a score."""
        return self._sorted

    @cached_property
    def _sorted(self) -> LabelSet:
        """A copy with the labels sorted by name."""
        return replace(self, labels=tuple(sorted(self.labels, key=lambda label: label.name)))

    @cached_property
    def model_columns(self) -> list[int]:
        """For each of `names`, its index in the model's scores, which are sorted by label name."""
        columns = self.to_model_order()._columns
        return [columns[normalize_name(name)] for name in self.names]

    def require_labels(self) -> None:
        """Raise an `InputError` if the set is empty."""
        if not self.labels:
            raise InputError(
                "Expected category names, but `labels` is empty. Give them, as in "
                'nlp.add_pipe("weak_textcat", config={"labels": ["billing", "delivery"]}).'
            )

    def find_gold_columns(self, names: Iterable[Any], location: str) -> list[int]:
        """Return the indices in `self.names` of a text's gold labels, ignoring case and spacing.

        Exclusive labels must form one path, which gives its deepest label. Non-exclusive labels
        are completed with their parents.

        location (str): Where the text is in the input, for error messages.
        """
        names = list(names)
        columns = set()
        for name in names:
            if (column := self._find_column(str(name), names)) is None:
                hint = "" if self.exclusive else f" Join several with {LABEL_SEPARATOR!r}."
                raise InputError(
                    f"{location}: expected one of the labels {format_values(self.names)}, but got "
                    f"{name!r:.80}. Correct it, or add it to the labels.{hint}"
                )
            columns.add(column)
        if not self.exclusive:
            return sorted(self.taxonomy.add_parents(columns))
        if len(columns := self.taxonomy.remove_ancestors(columns)) != 1:
            raise InputError(
                f"{location}: expected one label, as the labels are exclusive, but got "
                f"{len(columns)}. Keep one, or set `exclusive` to false (--multi-label)."
            )
        return sorted(columns)

    def find_column(self, name: str) -> int | None:
        """Return the index in `names` of the label with the name, alias or path `name`, or None."""
        return self._find_column(name, [])

    def has_label(self, name: str) -> bool:
        """Return whether `name` is a label's name, alias or path."""
        return self._find_column(name, []) is not None or bool(self._get_short_name_columns(name))

    def _find_column(self, name: str, context_names: list[Any]) -> int | None:
        """Resolve a name, alias, path or short name. Return None if it is unknown or ambiguous.

        context_names (list): The text's gold labels, whose parents disambiguate a short name.
        """
        key = normalize_name(name)
        if key in self._alias_columns:
            return self._alias_columns[key]
        if key in self._columns or self.taxonomy.is_flat:
            return self._columns.get(key)
        path = split_label_path(name)
        columns = [
            column
            for column in self._get_short_name_columns(path[-1])
            if self._has_ancestors(column, path)
        ]
        if len(columns) > 1:
            columns = [c for c in columns if self._has_ancestors(c, map(str, context_names))]
        return columns[0] if len(columns) == 1 else None

    def _has_ancestors(self, column: int, short_names: Iterable[str]) -> bool:
        """Return whether each of `short_names` names the label in `column` or an ancestor."""
        ancestors = self.taxonomy.ancestors[column]
        return not any(
            ancestors.isdisjoint(self._get_short_name_columns(name)) for name in short_names
        )

    def _get_column(self, name: str) -> int:
        """Return the index in `names` of the label `name`, ignoring case and whitespace."""
        return self._columns[normalize_name(name)]

    def _get_short_name_columns(self, short_name: str) -> Sequence[int]:
        """Return the indices of the labels whose name, without its path, is `short_name`."""
        return self._short_name_columns.get(normalize_name(short_name), ())

    @cached_property
    def _columns(self) -> dict[str, int]:
        """A map from each normalized label name to its index in `names`."""
        return {normalize_name(name): column for column, name in enumerate(self.names)}

    @cached_property
    def _alias_columns(self) -> dict[str, int]:
        """A map from each normalized alias to the index of its label in `names`."""
        return {
            normalize_name(alias): column
            for column, label in enumerate(self.labels)
            for alias in label.aliases
        }

    @cached_property
    def _short_name_columns(self) -> dict[str, list[int]]:
        """A map from each normalized last path segment to the indices of the labels with it."""
        columns: dict[str, list[int]] = {}
        for column, label in enumerate(self.labels):
            columns.setdefault(normalize_name(label.short_name), []).append(column)
        return columns

    def _check_aliases(self) -> None:
        """Raise an InputError if an alias is also the name or an alias of another label."""
        for column, label in enumerate(self.labels):
            for alias in label.aliases:
                key = normalize_name(alias)
                resolved_column = self._columns.get(key, self._alias_columns[key])
                if resolved_column != column:
                    raise InputError(
                        f"Expected {alias!r} to stand for one label, but it is an alias of "
                        f"{label.name!r} and also stands for {self.names[resolved_column]!r}. "
                        "Choose another name, or remove the alias."
                    )

    def _check_exclusive_labels(self) -> None:
        """Raise an InputError if the class priors are invalid, or there is only one leaf label."""
        shares = {label.name: label.share for label in self.labels}
        check_shares(shares, self.taxonomy.is_leaf, has_other=self.other is not None)
        if self.labels and len(self.leaf_names) == 1:
            raise InputError(
                f"Expected at least two exclusive labels, but got only {self.leaf_names[0]!r}, "
                "which every text would get. Add a label, set `other`, or set `exclusive` to false."
            )

    def _check_separator(self) -> None:
        """Raise an InputError if a label name contains "|", which joins labels in a table cell."""
        if invalid_names := [name for name in self.names if LABEL_SEPARATOR in name]:
            raise InputError(
                f"Expected no {LABEL_SEPARATOR!r} in labels that are not exclusive, as it joins "
                f"them in tables, but got {format_values(invalid_names)}. Rename it."
            )

    def _check_taxonomy(self) -> None:
        """Raise an InputError for an unknown parent, a cycle or too many levels."""
        for label in self.labels:
            for parent in label.parents:
                if self._columns.get(normalize_name(parent), len(self.labels)) == len(self.labels):
                    raise InputError(
                        f"Expected each parent of {label.name!r} to be one of the labels, but got "
                        f"{parent!r}. Correct it, or add it to the labels."
                    )
        try:
            depth = self.taxonomy.depths.max(initial=0)
        except CycleError as error:
            cycle = PATH_SEPARATOR.join(self.names[column] for column in error.args[1])
            raise InputError(
                f"Expected no label to be its own ancestor, but got the cycle {cycle!r:.300}. "
                "Remove one of those parents."
            ) from None
        limits.check_limit(
            "`labels`", depth, limits.MAX_TAXONOMY_DEPTH, "levels", "Flatten the deepest."
        )

    def get_predicted_labels(self, cats: Mapping[str, float], min_score: float = 0) -> list[str]:
        """Return the labels that `cats` predicts, best first. If exclusive, that is one leaf.

        Non-exclusive labels need a score of at least `THRESHOLD`. All-zero scores give `[]`.

        min_score (float): If any predicted label scores less, the result is empty.
        """
        if self.exclusive:
            names = [max(self.leaf_names, key=cats.__getitem__)]
        else:
            names = sorted((n for n in self.names if cats[n] >= THRESHOLD), key=lambda n: -cats[n])
        return names if names and cats[names[-1]] > 0 and cats[names[-1]] >= min_score else []

    def get_path(self, name: str, cats: Mapping[str, float]) -> list[Label]:
        """Return the labels from a root down to `name`, following the best-scoring parents."""
        path = [self._get_column(name)]
        while parents := self.taxonomy.parents[path[-1]]:
            path.append(max(parents, key=lambda parent: cats[self.names[parent]]))
        return [self.labels[c] if c < len(self.labels) else Label(name) for c in reversed(path)]

    def add_ancestors(self, names: Iterable[str]) -> list[str]:
        """Return `names` and all their ancestors, in column order."""
        ancestors = (self.taxonomy.ancestors[self._get_column(name)] for name in names)
        return [self.names[column] for column in sorted(frozenset[int]().union(*ancestors))]

    def remove_ancestors(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that are not an ancestor of another, in column order."""
        columns = self.taxonomy.remove_ancestors(map(self._get_column, names))
        return [self.names[column] for column in sorted(columns)]

    def rank_labels(self, cats: Mapping[str, float], max_count: int) -> list[str]:
        """Return the highest-scoring labels. In a tie, a parent precedes its child."""
        return heapq.nlargest(max_count, self._top_down_names, key=cats.__getitem__)

    @cached_property
    def _top_down_names(self) -> list[str]:
        """The label names, sorted by depth in the taxonomy and then by name."""
        return [name for _, name in sorted(zip(self.taxonomy.depths, self.names, strict=True))]

    def to_dict(self) -> dict[str, Any]:
        """Serialize the set as JSON data. The keys are the arguments of `parse`."""
        records = [label.to_dict() for label in self.labels]
        return {"labels": records, "exclusive": self.exclusive, "other": self.other}


def check_distinct_names(names: Sequence[str]) -> None:
    """Raise an `InputError` if two of `names` differ only in case, whitespace or Unicode form."""
    seen_names: dict[str, str] = {}
    for name in names:
        key = normalize_name(name)
        if key in seen_names:
            raise InputError(
                f"Expected distinct labels, but got both {seen_names[key]!r} and {name!r} "
                "(case and whitespace are ignored). Rename or remove one."
            )
        seen_names[key] = name

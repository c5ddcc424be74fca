"""The order in which labels get number keys. No label edit reassigns a key."""

from collections.abc import Sequence

from ..labels import LabelSet, normalize_name


def get_selectable_names(labels: LabelSet) -> Sequence[str]:
    """Return the names that the user can answer with: leaves if exclusive, else all but `other`."""
    return labels.leaf_names if labels.exclusive else [label.name for label in labels.labels]


class LabelKeys:
    """Each key stays bound to a name, which is resolved through the current labels' aliases.

    initial_count (int): The number of labels before any edit.
    """

    def __init__(self, initial_labels: LabelSet) -> None:
        self._bound_names = list(get_selectable_names(initial_labels))
        self.initial_count = len(self._bound_names)

    def assign_keys(self, labels: LabelSet) -> list[str | None]:
        """Return the label name for each keyboard shortcut in order, or None for a removed label.

        New labels are bound to the next unused shortcuts.

        A merged label has the keys of both. The `other` of "none of these" needs no number key.
        """
        selectable_names = set(get_selectable_names(labels))
        current_names = {
            normalize_name(alias): label.name
            for label in labels.labels
            if label.name in selectable_names
            for alias in label.aliases
        } | {normalize_name(name): name for name in selectable_names}
        while self._bound_names and normalize_name(self._bound_names[-1]) not in current_names:
            self._bound_names.pop()
        assigned_names = [current_names.get(normalize_name(name)) for name in self._bound_names]
        unassigned_names = selectable_names.difference(assigned_names)
        new_names = [label.name for label in labels.labels if label.name in unassigned_names]
        self._bound_names += new_names
        return [*assigned_names, *new_names]

"""Edits of a label set that keep every earlier answer valid. Each returns a new set."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from ..errors import InputError
from ..labels import Label, LabelSet, normalize_name
from ..labels.label_set import check_distinct_names
from ..labels.name_validation import find_catch_all_label

DEFAULT_OTHER_NAME = "other"


def ensure_other_label(labels: LabelSet, *, reuse_catch_all: bool = True) -> tuple[LabelSet, str]:
    """Return `labels` with a label for texts that fit no other, and that label's name.

    reuse_catch_all (bool): Whether an existing label such as "neither" may serve as that label.
    """
    if labels.other is not None:
        return labels, labels.other
    if reuse_catch_all and (column := find_catch_all_label(labels)) is not None:
        return labels, labels.names[column]
    for label in labels.labels:
        if DEFAULT_OTHER_NAME in map(normalize_name, (label.name, *label.aliases)):
            return labels, label.name
    labels = replace(_remove_complete_shares(labels), other=DEFAULT_OTHER_NAME)
    return _validate_labels(labels), DEFAULT_OTHER_NAME


def resolve_names(labels: LabelSet, old_names: Iterable[str]) -> list[str]:
    """Map the names of an earlier label set to those of `labels`, dropping any that are gone."""
    names = []
    for old_name in old_names:
        with suppress(InputError):
            names += [labels.names[column] for column in labels.find_gold_columns([old_name], "")]
    return labels.remove_ancestors(names) if labels.exclusive else list(dict.fromkeys(names))


def add_label(labels: LabelSet, name: str, description: str) -> LabelSet:
    """Return a copy of `labels` with a new top-level label at the end."""
    labels, label = _remove_complete_shares(labels), Label(name.strip(), description.strip())
    return _validate_labels(replace(labels, labels=(*labels.labels, label)))


def update_label(labels: LabelSet, name: str, new_name: str, description: str) -> LabelSet:
    """Return a copy of `labels` in which the label `name` has `new_name` and `description`.

    Its previous name becomes an alias.
    """
    labels = _make_other_editable(labels, name)
    old_label = _get_label(labels, name)
    new_label = replace(old_label, name=new_name.strip(), description=description.strip())
    return _replace_labels(labels, [old_label], new_label)


def merge_labels(labels: LabelSet, source_name: str, target_name: str) -> LabelSet:
    """Return a copy of `labels` with the source label merged into the target label.

    The source's name becomes an alias of the target.
    """
    is_into_other = _is_other_name(labels, target_name)
    labels = _make_other_editable(_make_other_editable(labels, source_name), target_name)
    source, target = _get_label(labels, source_name), _get_label(labels, target_name)
    if source is target:
        raise InputError(
            f"Expected two labels to merge, but got {source_name!r} twice. Choose another."
        )
    merged_label = replace(
        target,
        examples=target.examples + source.examples,
        patterns=target.patterns + source.patterns,
        share=target.share and source.share and min(1, target.share + source.share),
    )
    if is_into_other:
        # The source's hints would narrow the catch-all label to the source's topic.
        return _replace_labels(labels, [target, source], merged_label)
    merged_label = replace(
        merged_label,
        description=" ".join(filter(None, (target.description, source.description))),
        # The source's name still describes some of the merged label's texts.
        keywords=(*target.keywords, source.phrase, *source.keywords),
        prototypes=target.prototypes + source.prototypes,
    )
    return _replace_labels(labels, [target, source], merged_label)


def delete_label(labels: LabelSet, name: str) -> LabelSet:
    """Return a copy of `labels` without the label `name`, which must have no children."""
    labels = _remove_complete_shares(_make_other_editable(labels, name))
    deleted_label = _get_label(labels, name)
    if name not in labels.leaf_names:
        raise InputError(
            f"Expected a label without children, but {name!r} has some. Delete or merge them first."
        )
    if not (remaining := tuple(label for label in labels.labels if label is not deleted_label)):
        raise InputError(f"Expected a label to remain, but {name!r} is the last. Add one first.")
    return _validate_labels(replace(labels, labels=remaining))


def _is_other_name(labels: LabelSet, name: str) -> bool:
    """Return whether the answer "none of these" assigns the label `name`, or would add it."""
    return labels.exclusive and name == ensure_other_label(labels)[1]


def _make_other_editable(labels: LabelSet, name: str) -> LabelSet:
    """If `name` is the label for "none of these", return `labels` with a record for that label.

    The setting `other` has no description or aliases, so it becomes a named label. The alias
    "other" lets `ensure_other_label` find that label under any later name or description.
    """
    if not _is_other_name(labels, name):
        return labels
    labels = ensure_other_label(labels)[0]
    if labels.other is not None:
        labels = replace(labels, labels=(*labels.labels, Label(name)), other=None)
    if labels.has_label(DEFAULT_OTHER_NAME):
        return labels
    label = _get_label(labels, name)
    label = replace(label, aliases=(*label.aliases, DEFAULT_OTHER_NAME))
    return replace(
        labels, labels=tuple(label if old.name == name else old for old in labels.labels)
    )


def _remove_complete_shares(labels: LabelSet) -> LabelSet:
    """Remove the shares if they divide the whole corpus, as then no label can come or go."""
    shares = {label.name: label.share for label in labels.labels}
    if not (labels.exclusive and all(map(shares.get, labels.leaf_names))):
        return labels
    return replace(labels, labels=tuple(replace(label, share=None) for label in labels.labels))


def _replace_labels(labels: LabelSet, old_labels: list[Label], new_label: Label) -> LabelSet:
    """Return a copy of `labels` with `old_labels` replaced by `new_label`.

    `new_label` takes the position of the first old label. Their names become its aliases, and their
    children become its children.
    """
    old_names = {normalize_name(label.name) for label in old_labels}
    aliases = {
        normalize_name(name): name for label in old_labels for name in (*label.aliases, label.name)
    }
    aliases.pop(normalize_name(new_label.name), None)
    parent_options = (
        tuple(name for name in label.parents if normalize_name(name) not in old_names)
        for label in old_labels
    )
    new_parents = next(filter(None, parent_options), ())
    new_label = replace(new_label, aliases=tuple(aliases.values()), parents=new_parents)

    def update_parents(label: Label) -> Label:
        """Return `label` with each replaced parent renamed to `new_label`, without duplicates."""
        parents = (
            new_label.name if normalize_name(name) in old_names else name for name in label.parents
        )
        return replace(label, parents=tuple(dict.fromkeys(parents)))

    new_labels = tuple(
        new_label if label is old_labels[0] else update_parents(label)
        for label in labels.labels
        if label not in old_labels[1:]
    )
    return _validate_labels(replace(labels, labels=new_labels))


def _get_label(labels: LabelSet, name: str) -> Label:
    """Return the label whose name is exactly `name`, or raise InputError."""
    for label in labels.labels:
        if label.name == name:
            return label
    raise InputError(f"Expected one of the labels, but got {name!r:.80}. Reload the page.")


def _validate_labels(labels: LabelSet) -> LabelSet:
    """Parse `labels` again, raising InputError if an edit has made them invalid."""
    # In a taxonomy, parsing would accept duplicate names and qualify them by their parents.
    check_distinct_names(labels.names)
    return LabelSet.parse(**labels.to_dict())

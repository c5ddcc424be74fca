"""Edits of the label for "none of these", deletion, and edits of labels that have shares."""

import pytest

from spacy_weak.annotation.label_edits import (
    add_label,
    delete_label,
    ensure_other_label,
    merge_labels,
    resolve_names,
    update_label,
)
from spacy_weak.errors import InputError
from spacy_weak.labels import LabelSet
from spacy_weak.labels.name_validation import find_catch_all_label

SHARES = {"sports": 0.5, "cooking": 0.3, "weather": 0.2}


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        (LabelSet.parse(["sports", "cooking"], other="other"), "other"),
        (LabelSet.parse(["sports", "cooking"], other="unsorted"), "unsorted"),
        (LabelSet.parse(["sports", "cooking", "neither"]), "neither"),
    ],
)
@pytest.mark.parametrize("is_renamed", [True, False])
def test_none_of_these_follows_edited_other_label(labels, name, is_renamed):
    new_name = "small talk" if is_renamed else name
    edited = update_label(labels, name, new_name, "greetings")
    assert edited.names == ("sports", "cooking", new_name)
    assert edited.labels[-1].description == "greetings"
    assert ensure_other_label(edited) == (edited, new_name)
    assert resolve_names(edited, [name]) == [new_name]


def test_merge_into_other_leaves_it_a_catch_all():
    labels = LabelSet.parse(["sports", "cooking", {"name": "weather", "keywords": ["rain"]}])
    merged = merge_labels(labels, "weather", "other")
    assert merged.names[find_catch_all_label(merged)] == "other"
    assert resolve_names(merged, ["weather"]) == ["other"]


@pytest.mark.parametrize(
    ("edit", "expected_names"),
    [
        (lambda labels: ensure_other_label(labels)[0], (*SHARES, "other")),
        (lambda labels: add_label(labels, "art", ""), (*SHARES, "art")),
        (lambda labels: delete_label(labels, "weather"), ("sports", "cooking")),
    ],
)
def test_labels_whose_shares_sum_to_one_can_be_edited(edit, expected_names):
    labels = LabelSet.parse([{"name": name, "share": share} for name, share in SHARES.items()])
    assert edit(labels).names == expected_names


def test_rename_keeps_shares():
    labels = LabelSet.parse([{"name": name, "share": share} for name, share in SHARES.items()])
    renamed = update_label(labels, "sports", "games", "")
    assert [label.share for label in renamed.labels] == list(SHARES.values())


@pytest.mark.parametrize(
    ("records", "message"),
    [(["a"], "is the last"), (["a", {"name": "b", "parents": ["a"]}], "without children")],
)
def test_last_label_and_parent_cannot_be_deleted(records, message):
    with pytest.raises(InputError, match=message):
        delete_label(LabelSet.parse(records, exclusive=False), "a")

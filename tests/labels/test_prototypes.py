"""The `prototypes` of a label record."""

import pytest
import spacy
from support import MARKERS, make_nlp

from spacy_weak import InputError
from spacy_weak.annotation.label_edits import merge_labels
from spacy_weak.io.label_files import read_labels
from spacy_weak.labels import LabelSet
from spacy_weak.labels.name_validation import find_catch_all_label, find_uninformative_labels
from spacy_weak.utils import limits


def test_prototypes_survive_saving(tiny_encoder_path, tmp_path):
    labels = [{"name": name, "prototypes": [marker]} for name, marker in MARKERS.items()]
    nlp, _ = make_nlp(tiny_encoder_path, labels=labels)
    nlp.initialize()
    nlp.to_disk(tmp_path / "model")
    assert spacy.load(tmp_path / "model").get_pipe("weak_textcat").cfg["labels"] == labels


def test_label_without_prototypes_saves_no_key():
    assert LabelSet.parse(["a", "b"]).to_dict()["labels"] == [{"name": "a"}, {"name": "b"}]


def test_nested_labels_file_accepts_prototypes(tmp_path):
    path = tmp_path / "labels.yml"
    path.write_text("billing:\n  prototypes: I was charged twice\ndelivery:\n")
    labels = LabelSet.parse(read_labels(str(path)))
    assert [label.prototypes for label in labels.labels] == [("I was charged twice",), ()]


def test_merged_label_has_prototypes_of_both():
    labels = LabelSet.parse([{"name": name, "prototypes": [name * 2]} for name in "abc"])
    assert merge_labels(labels, "b", "a").labels[0].prototypes == ("aa", "bb")


def test_prototypes_make_a_name_informative():
    labels = LabelSet.parse([{"name": name, "prototypes": ["a text"]} for name in ("A", "misc")])
    assert find_uninformative_labels(labels, []) == []
    assert find_catch_all_label(labels) is None


def test_prototypes_count_towards_character_limit():
    with pytest.raises(InputError, match="characters in all"):
        LabelSet.parse([{"name": "a", "prototypes": ["x" * limits.MAX_LABEL_CHARACTERS]}, "b"])

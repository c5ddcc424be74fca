import pytest
from support import LABELS, TEXTS, make_corpus, make_nlp

from spacy_weak import InputError
from spacy_weak.labels import LabelSet
from spacy_weak.labels.name_validation import (
    find_catch_all_label,
    find_duplicate_labels,
    find_negated_label,
)


@pytest.mark.parametrize("names", [["CAT_A", "CAT_B", "CAT_C"], ["1", "2", "P3"], ["yes", "No"]])
def test_uninformative_names_produce_warning(tiny_encoder_path, names):
    report = make_nlp(tiny_encoder_path, labels=names)[1].fit(TEXTS)
    assert report.verdict == "unreliable"
    assert repr(names[0]) in report.warnings[0]
    assert "description" in report.warnings[0]


def test_names_with_hints_or_examples_are_informative(tiny_encoder_path):
    labels = [{"name": "A", "description": "sports"}, {"name": "B", "keywords": ["soup"]}, "C"]
    examples = [(text, "C") for text, _ in make_corpus((0, 0, 5))]
    _, textcat = make_nlp(tiny_encoder_path, labels=labels)
    assert not textcat.fit(TEXTS, examples=examples).meaningless


@pytest.mark.parametrize("duplicate", ["refund request", "refundRequest", "Refund-request"])
def test_names_with_same_words_are_rejected(duplicate):
    with pytest.raises(InputError, match="same words"):
        make_nlp("never loaded", labels=["refund_request", duplicate, "billing"])[1].fit(TEXTS)


def test_plural_of_another_name_produces_warning(tiny_encoder_path):
    report = make_nlp(tiny_encoder_path, labels=[*LABELS, "sport"])[1].fit(TEXTS)
    assert report.verdict != "reliable"
    assert "'sports', 'sport'" in report.warnings[0]


def test_plural_detection_respects_symbols():
    labels = LabelSet.parse(["C", "C++", "A+", "A-", "delivery", "deliveries", "news", "new"])
    assert ["delivery", "deliveries"] in find_duplicate_labels(labels, ())
    assert not any("C" in names or "A+" in names for names in find_duplicate_labels(labels, ()))


@pytest.mark.parametrize(
    ("names", "catch_all_column", "negated_column"),
    [
        (["spam", "Other", "ham"], 1, None),
        (["late", "can’t tell"], 1, None),  # noqa: RUF001
        (["late", {"name": "other", "description": "questions"}], None, None),
        (["other people", "mother"], None, None),
        (["non-billing", "Billing"], None, 0),
        (["bug_report", "not a bug report"], None, 1),
        (["beleidigend", "nicht beleidigend"], None, 1),
        (["notice", "ice"], None, None),
    ],
)
def test_catch_all_or_negated_name_is_detected(names, catch_all_column, negated_column):
    labels = LabelSet.parse(names)
    assert (find_catch_all_label(labels), find_negated_label(labels)) == (
        catch_all_column,
        negated_column,
    )


def test_add_label_rejects_new_name_with_remedy():
    textcat = make_nlp("never loaded")[1]
    assert textcat.add_label("sports") == 0
    with pytest.raises(InputError, match="add it to `labels`"):
        textcat.add_label("music")

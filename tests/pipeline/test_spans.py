"""`spans_key`: fitting on and classifying sentences and spans."""

import numpy as np
import pytest
import spacy
from spacy.tokens import DocBin, Span
from spacy.training import Example
from support import LABELS, MARKER_PROBES, MARKER_TEXTS, PROBES, TEXTS, make_nlp

from spacy_weak import InputError
from spacy_weak.text.sentences import find_sentence_offsets

SENTENCES = [f"{text}." for text in PROBES]
PARAGRAPH = " ".join(SENTENCES)
DOCUMENTS = [". ".join(MARKER_TEXTS[start : start + 3]) for start in range(0, 120, 3)]


def list_spans(doc, key="sents"):
    return [(span.text, span.label_) for span in doc.spans[key]]


@pytest.fixture(scope="module")
def nlp(tiny_encoder_path):
    return make_nlp(tiny_encoder_path, spans_key="sents")[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  One, e.g. this.\nTwo?! ", ["One, e.g. this.", "Two?!"]),
        ("Dear Ada\n\nit is\nlate", ["Dear Ada", "it is\nlate"]),
        ("a \ud83d word. Next", ["a \ud83d word.", "Next"]),
        ('Late! #fail. "Go home."\nNo', ["Late!", "#fail.", '"Go home."', "No"]),
        (" \n", []),
        ("", []),
    ],
)
def test_sentence_offsets_exclude_outer_whitespace(text, expected):
    assert [text[start:end] for start, end in find_sentence_offsets(text, "en")] == expected


def test_sentences_get_labels_and_scores(nlp):
    empty, doc = nlp.pipe(["", PARAGRAPH])
    expected_scores = nlp.get_pipe("weak_textcat").predict_strings(SENTENCES).max(axis=1)
    assert list_spans(doc) == list(zip(SENTENCES, LABELS, strict=True))
    assert doc.spans["sents"].attrs["scores"] == pytest.approx(expected_scores, abs=1e-5)
    assert (doc.cats, list_spans(empty)) == ({}, [])
    (restored,) = DocBin(docs=[doc]).get_docs(nlp.vocab)
    assert list_spans(restored) == list_spans(doc)


def test_predicted_labels_are_the_distinct_labels_of_the_spans(nlp):
    doc = nlp(f"{PROBES[0]}. {PROBES[1].capitalize()}. {PROBES[0].capitalize()}.")
    assert len(doc.spans["sents"]) == 3
    assert sorted(nlp.get_pipe("weak_textcat").predicted_labels(doc)) == sorted(LABELS[:2])


def test_existing_sentence_boundaries_are_used(nlp):
    doc = spacy.tokens.Doc(nlp.vocab, words=["goal", "soup"], sent_starts=[True, True])
    assert list_spans(nlp(doc)) == [("goal", "sports"), ("soup", "cooking")]


def test_span_group_is_classified_in_place(nlp):
    doc = nlp.make_doc("rain and then garlic soup")
    doc.spans["sents"] = [Span(doc, 3, 5, span_id="dish"), doc[:1], doc[:1]]
    assert list_spans(nlp(doc)) == [("garlic soup", "cooking"), ("rain", "weather")]
    assert doc.spans["sents"][0].id_ == "dish"


def test_label_prefix_keeps_input_group(tiny_encoder_path):
    nlp, _ = make_nlp(tiny_encoder_path, spans_key="sents", label_prefix="topic:", min_score=1.0)
    doc = nlp.make_doc("goal soup")
    doc.spans["sents"] = [Span(doc, 0, 2, "CLAUSE")]
    assert list_spans(nlp(doc)) == [("goal soup", "CLAUSE")]
    assert list_spans(doc, "topic:sents") == []


def test_two_components_cannot_write_one_group(tiny_encoder_path):
    nlp, _ = make_nlp(tiny_encoder_path, spans_key="sents")
    with pytest.raises(InputError, match=r"distinct keys in doc\.spans"):
        nlp.add_pipe("weak_textcat", "second", config={"labels": ["a", "b"], "spans_key": "sents"})


def test_fit_learns_from_sentences(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, spans_key="sents")
    report = textcat.fit(DOCUMENTS, meta=[{"author": "Ada"}] * len(DOCUMENTS))
    assert report.texts_read == len(MARKER_TEXTS)
    assert [label for _, label in list_spans(nlp(". ".join(MARKER_PROBES)))] == LABELS


def test_fit_reads_span_group_of_docs(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, spans_key="sents")
    docs = [nlp.make_doc(text) for text in TEXTS[:30]]
    for doc in docs:
        doc.spans["sents"] = [doc[:5]]
    assert set(textcat.fit(docs).pseudo_labels.texts) == {doc[:5].text for doc in docs}


def test_fit_and_predict_accept_spans(tiny_encoder_path, fitted_nlp):
    nlp, textcat = make_nlp(tiny_encoder_path)
    spans = [nlp.make_doc(f"ignored {text}")[1:] for text in TEXTS]
    textcat.fit(spans)
    expected = fitted_nlp.get_pipe("weak_textcat").predict_strings(TEXTS)
    assert np.array_equal(textcat.predict(spans), expected)


def test_bytes_restore_spans_key(nlp):
    textcat = spacy.blank("en").add_pipe("weak_textcat", config={"model": {"encoder": "unused"}})
    assert textcat.from_bytes(nlp.get_pipe("weak_textcat").to_bytes()).spans_key == "sents"


def test_gold_spans_are_examples_and_are_scored(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, spans_key="sents")
    reference = nlp.make_doc(PARAGRAPH)
    reference.spans["sents"] = [Span(reference, 0, 6, "sports")]
    example = Example(nlp.make_doc(PARAGRAPH), reference)
    unlabelled = [Example(nlp.make_doc(text), nlp.make_doc(text)) for text in DOCUMENTS]
    nlp.initialize(lambda: [example, *unlabelled])
    assert textcat.fit_metadata.example_count == 1
    assert nlp.evaluate([example])["spans_sents_r"] == 1


def test_train_sets_spans_key(cli, tmp_path, tiny_encoder_path):
    (tmp_path / "corpus.txt").write_text("\n".join(DOCUMENTS))
    cli(
        *("weak", "train", tmp_path / "corpus.txt", tmp_path / "model", "--no-report"),
        *("--labels", ",".join(LABELS), "--spans-key", "sents"),
        *("--components.weak_textcat.model.encoder", tiny_encoder_path),
    )
    doc = spacy.load(tmp_path / "model")(PARAGRAPH)
    assert list_spans(doc) == list(zip(SENTENCES, LABELS, strict=True))

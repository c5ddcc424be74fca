"""Tests with the real default encoder and teacher, mostly on the shipped sample."""

import json
import random
from collections import Counter

import numpy as np
import pytest
import torch
from support import PROBES, ROOT, make_nlp, predict_scores, predict_top_labels, run_python
from transformers import AutoModel, AutoTokenizer

from spacy_weak.encoders.sentence_encoder import ENGLISH_ENCODER
from spacy_weak.encoders.zero_shot_classifier import TEACHER_VARIABLE
from spacy_weak.io.label_files import read_labels
from spacy_weak.io.readers import read_corpus, read_table
from spacy_weak.training.preprocessing import learn_cleaning

pytestmark = [pytest.mark.network, pytest.mark.slow]

ASSETS = ROOT / "assets"
LABELS = read_labels(str(ASSETS / "labels.txt"))
MESSAGES = read_corpus(ASSETS / "messages.csv")
LABELLED_ROWS = [(row["text"], row["label"]) for row in read_table(ASSETS / "labelled.csv").rows]


@pytest.fixture(scope="module")
def unfitted_nlp():
    return make_nlp(labels=LABELS)[0]


@pytest.fixture(scope="module")
def sample_nlp():
    nlp, textcat = make_nlp(labels=LABELS)
    textcat.fit(MESSAGES)
    return nlp


def compute_accuracy(nlp, rows=LABELLED_ROWS):
    """Return the accuracy of `nlp` on (text, label) pairs."""
    predicted = predict_top_labels(nlp, [text for text, _ in rows])
    return np.mean(np.array(predicted) == [label for _, label in rows])


def test_fit_improves_on_zero_shot_accuracy(unfitted_nlp, sample_nlp):
    assert 0.7 < compute_accuracy(unfitted_nlp) < compute_accuracy(sample_nlp)


# Model-written reviews. Their negations mislead the encoder, but not an entailment model.
REVIEW_TEMPLATES = {
    "satisfied customer": [
        "I have no complaints about the {}.",
        "The {} has never let me down.",
        "I do not regret buying the {}.",
        "Nothing is wrong with the {}.",
    ],
    "unhappy customer": [
        "I cannot recommend the {}.",
        "The {} is far from perfect.",
        "I wish I could love the {}.",
        "The {} is anything but great.",
    ],
}


def make_reviews(products):
    return [
        (template.format(product), label)
        for label, templates in REVIEW_TEMPLATES.items()
        for template in templates
        for product in products
    ]


def test_default_teacher_improves_accuracy(monkeypatch):
    products = ["kettle", "lamp", "jacket", "printer", "sofa", "bike"]
    texts = [text for text, _ in make_reviews(products)]
    baseline_nlp, baseline_textcat = make_nlp(labels=list(REVIEW_TEMPLATES))
    baseline_report = baseline_textcat.fit(texts)

    monkeypatch.delenv(TEACHER_VARIABLE)
    nlp, textcat = make_nlp(labels=list(REVIEW_TEMPLATES))
    report = textcat.fit(texts)

    assert baseline_report.pseudo_labels.diagnosis.teacher_agreement is None
    assert report.pseudo_labels.diagnosis.teacher_agreement is not None
    test_rows = make_reviews(["desk", "camera"])
    assert compute_accuracy(nlp, test_rows) > compute_accuracy(baseline_nlp, test_rows) + 0.1


def test_the_encoder_matches_plain_transformers(unfitted_nlp):
    inputs = AutoTokenizer.from_pretrained(ENGLISH_ENCODER)(
        f"query: {PROBES[0]}", return_tensors="pt"
    )
    with torch.no_grad():
        plain = AutoModel.from_pretrained(ENGLISH_ENCODER)(**inputs).last_hidden_state[0].mean(0)
    textcat = unfitted_nlp.get_pipe("weak_textcat")
    (encoder,) = textcat.model.get_encoders(textcat.label_set, "en")
    assert encoder.encode(PROBES, torch.device("cpu"))[0] @ (plain / plain.norm()).numpy() > 0.9995


def test_scores_do_not_depend_on_the_batch(sample_nlp):
    batch_scores = predict_scores(sample_nlp, MESSAGES)[:20]
    assert predict_scores(sample_nlp, MESSAGES[:20], batch_size=1) == pytest.approx(
        batch_scores, abs=0.01
    )


def test_text_after_token_512_affects_scores(unfitted_nlp, sample_nlp):
    padding = "Hello there, I hope that you are having a nice day so far. " * 45
    endings = {
        "account login": "I forgot my password and cannot log in to my account. " * 4,
        "delivery": "The courier never delivered my parcel and tracking is stuck. " * 4,
    }
    for nlp in (unfitted_nlp, sample_nlp):
        login, delivery = (nlp(padding + ending).cats for ending in endings.values())
        odds = [cats["account login"] / cats["delivery"] for cats in (login, delivery)]
        assert odds[0] > 3 * odds[1]


def test_other_label_receives_only_off_topic_texts():
    nlp, textcat = make_nlp(labels=LABELS, other="other")
    assert nlp("The Roman empire fell in the fifth century.").cats["other"] > 0.7
    assert nlp("I forgot my login password.").cats["account login"] > 0.9
    # A near tie with "returns", which the CPU's rounding decides.
    assert nlp("Volcanoes erupt when magma rises through the crust.").cats["other"] > 0.4
    assert textcat.fit(MESSAGES).shares["other"] < 0.15


def test_unfitted_multi_label_predicts_none_or_several():
    nlp, textcat = make_nlp(labels=LABELS, exclusive=False, other="other")
    get_labels = textcat.label_set.get_predicted_labels
    assert get_labels(nlp("Volcanoes erupt when magma rises through the crust.").cats) == ["other"]
    both = nlp("I have a billing problem, and the delivery is late.").cats
    assert {"billing", "delivery"} <= set(get_labels(both)) <= set(LABELS)


def test_fitted_multi_label_predicts_none_or_several():
    nlp, textcat = make_nlp(labels=LABELS, exclusive=False)
    textcat.fit(MESSAGES)
    two_requests = (
        "I was charged twice on my card this month. Also, I forgot my password and cannot log in."
    )
    off_topic = ["The Roman empire fell in the fifth century.", "Owls hunt mice at night."]
    both, *off_topic_labels = (
        textcat.label_set.get_predicted_labels(doc.cats)
        for doc in nlp.pipe([two_requests, *off_topic])
    )
    assert set(both) == {"billing", "account login"}
    assert off_topic_labels == [[], []]


def test_request_after_long_padding_is_classified(sample_nlp):
    padding = "We had a lovely weekend by the sea. My sister is learning the violin. " * 40
    padded_rows = [(padding + text, label) for text, label in LABELLED_ROWS[::3]]
    assert compute_accuracy(sample_nlp, padded_rows) > 0.75
    assert sample_nlp(padded_rows[0][0]).text.startswith(padding)


def test_a_saved_pipeline_loads_offline_with_an_empty_hub_cache(sample_nlp, tmp_path):
    sample_nlp.to_disk(tmp_path / "model")
    code = f"import json, spacy; print(json.dumps(spacy.load('model')({MESSAGES[0]!r}).cats))"
    output = run_python("-c", code, cwd=tmp_path, HF_HOME=tmp_path / "hub", HF_HUB_OFFLINE=1)
    assert json.loads(output) == sample_nlp(MESSAGES[0]).cats


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_multiprocess_prediction_works_after_threaded_fit(sample_nlp, tmp_path, start_method):
    texts = [MESSAGES[0], "", " ", *MESSAGES[1:9]]
    script = f"""
import json, multiprocessing, spacy, torch
if __name__ == "__main__":
    multiprocessing.set_start_method({start_method!r})
    torch.set_num_threads(4)
    torch.rand(500, 500) @ torch.rand(500, 500)
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_textcat", config={{"labels": {LABELS!r}}}).fit({MESSAGES!r})
    print(json.dumps([doc.cats for doc in nlp.pipe({texts!r}, n_process=2, batch_size=3)]))
"""
    (tmp_path / "script.py").write_text(script, encoding="utf-8")
    for cats, text in zip(json.loads(run_python(tmp_path / "script.py")), texts, strict=True):
        assert cats == pytest.approx(sample_nlp(text).cats, abs=0.01)


def test_examples_for_some_labels_preserve_accuracy(sample_nlp):
    examples = [
        ("Why is there a second charge on my card?", "billing"),
        ("The invoice total is wrong.", "billing"),
        ("Please send me a receipt for my payment.", "billing"),
        ("My parcel has not arrived.", "delivery"),
        ("I want to send these shoes back.", "returns"),
    ]
    nlp, textcat = make_nlp(labels=LABELS)
    textcat.fit(MESSAGES, examples=examples)
    assert compute_accuracy(nlp) >= compute_accuracy(sample_nlp) - 0.02


def test_label_without_texts_is_reported_as_empty():
    report = make_nlp(labels=[*LABELS, "knitting"])[1].fit(MESSAGES)
    assert report.shares["knitting"] < 0.03
    assert "Found almost nothing for 'knitting'" in str(report)


OFF_TOPIC_TEXTS = ["Everything is ok", "table", "Volcanoes erupt when magma rises."]


def test_off_topic_text_gets_no_confident_label(sample_nlp):
    assert predict_scores(sample_nlp, OFF_TOPIC_TEXTS).max() < 0.6


def test_off_topic_text_is_assigned_to_other_after_fit():
    nlp, textcat = make_nlp(labels=LABELS, other="other")
    textcat.fit(MESSAGES)
    assert predict_top_labels(nlp, OFF_TOPIC_TEXTS) == ["other"] * 3


def test_unfitted_model_assigns_neutral_text_to_other():
    nlp = make_nlp(labels=["insult", "compliment"], other="other")[0]
    assert predict_top_labels(nlp, ["table", "ok", "You are an idiot"]) == [
        "other",
        "other",
        "insult",
    ]
    assert max(nlp("Everything is ok").cats.values()) < 0.85


def test_corrected_mistakes_as_examples_preserve_accuracy(unfitted_nlp, sample_nlp):
    predicted = predict_top_labels(unfitted_nlp, [text for text, _ in LABELLED_ROWS])
    mistakes = [row for row, label in zip(LABELLED_ROWS, predicted, strict=True) if label != row[1]]
    nlp, textcat = make_nlp(labels=LABELS)
    textcat.fit(MESSAGES, examples=mistakes)
    assert mistakes
    assert compute_accuracy(nlp) >= compute_accuracy(sample_nlp)


ALERT_MESSAGES = {
    "out of memory": ["Cannot allocate memory for the process", "The heap has run out of memory"],
    "expired certificate": ["The TLS certificate is no longer valid", "Renew the SSL certificate"],
    "overheating": ["CPU temperature is above the threshold", "The rack is running too hot"],
}
ALERT_TEMPLATES = {
    "syslog": "Mar 3 10:{number}:07 {hosts} app[{number}]: {message}",
    "form": "New web form submission\nName: {hosts}\nReason: {message}\nTicket: {number}",
}


@pytest.mark.parametrize("template", ALERT_TEMPLATES.values(), ids=ALERT_TEMPLATES)
def test_templated_messages_are_not_removed_as_boilerplate(template):
    rng = random.Random(0)
    hosts = ["atlas", "birch", "cedar", "delta", "fjord", "grove", "iris"]
    rows = [(text, label) for label, texts in ALERT_MESSAGES.items() for text in texts] * 14
    texts = [
        template.format(number=number, hosts=" ".join(rng.sample(hosts, 3)), message=message)
        for number, (message, _) in enumerate(rows)
    ]
    nlp, textcat = make_nlp(labels=list(ALERT_MESSAGES))
    textcat.fit(texts)
    for text, (message, _) in zip(texts, rows, strict=True):
        assert message in textcat.text_scorer.clean_text(text)
    assert predict_top_labels(nlp, texts) == [label for _, label in rows]


def test_a_signature_that_names_a_label_is_removed(unfitted_nlp):
    signature = "Acme Billing and Payments Team"
    texts = [f"{text}\n{signature}" if n % 3 else text for n, text in enumerate(MESSAGES[:120])]
    scorer = unfitted_nlp.get_pipe("weak_textcat").text_scorer
    assert signature in [phrase.text for phrase in learn_cleaning(scorer, Counter(texts))[1]]

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llm_server import get_topic
from support import LABELS, PROBES, TEXTS, make_corpus, make_nlp, predict_scores, predict_top_labels

from spacy_weak import InputError

pytestmark = pytest.mark.slow

CODES = dict(zip(LABELS, ["CAT_A", "CAT_B", "CAT_C"], strict=True))


class RecordingOracle:
    """An oracle that applies `get_answer` to each text, and records its batches."""

    def __init__(self, get_answer=get_topic):
        self.get_answer = get_answer
        self.batches = []

    def __call__(self, texts):
        self.batches.append(texts)
        return list(map(self.get_answer, texts))

    @property
    def texts(self):
        return [text for batch in self.batches for text in batch]


def test_answers_define_uninformative_names(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, labels=list(CODES.values()))
    assert textcat.fit(TEXTS).verdict == "unreliable"
    oracle = RecordingOracle(lambda text: CODES[get_topic(text)].lower())
    report = textcat.fit(TEXTS, oracle=oracle, budget=60)
    assert predict_top_labels(nlp, PROBES) == list(CODES.values())
    assert not report.meaningless
    oracle_report = report.oracle
    assert oracle_report.aside == 9
    assert oracle_report.asked == len(oracle.texts) == oracle_report.learned + 9
    assert oracle_report.agreement == 1
    assert oracle_report.interval == pytest.approx((0.7, 1), abs=0.01)
    assert oracle_report.curve[0][0] == 0
    assert oracle_report.curve[-1] == (oracle_report.learned, 1)
    assert "On 9 random texts kept aside" in str(report)
    assert "kept aside" in report.to_html()


def test_validation_answers_are_not_trained_on(tiny_encoder_path):
    def mislabel_first_batch(texts):
        calls.append(texts)
        shift = 1 if len(calls) == 1 else 0
        return [LABELS[LABELS.index(get_topic(text)) - shift] for text in texts]

    calls = []
    nlp, textcat = make_nlp(tiny_encoder_path)
    report = textcat.fit(TEXTS, oracle=mislabel_first_batch, budget=100)
    assert report.oracle.learned
    assert report.oracle.agreement == 0
    assert predict_top_labels(nlp, calls[0]) == list(map(get_topic, calls[0]))


@settings(max_examples=12)
@given(st.integers(1, 45), st.integers(1, 40), st.integers(0, 3))
def test_queries_are_distinct_unlabelled_texts_within_budget(
    tiny_encoder_path, budget, text_count, example_count
):
    texts = [f" {text}\n" for text in TEXTS[:text_count]]
    oracle = RecordingOracle()
    examples = [(text, get_topic(text)) for text in texts[:example_count]]
    report = make_nlp(tiny_encoder_path)[1].fit(
        texts * 2, examples=examples, oracle=oracle, budget=budget
    )
    assert len(set(oracle.texts)) == len(oracle.texts) == report.oracle.asked <= budget
    assert set(oracle.texts) <= set(texts[example_count:])
    assert all(oracle.batches)


def test_loop_stops_when_predictions_converge(tiny_encoder_path):
    texts = [text for text, _ in make_corpus((200, 200, 200))]
    oracle_report = (
        make_nlp(tiny_encoder_path)[1].fit(texts, oracle=RecordingOracle(), budget=300).oracle
    )
    assert oracle_report.stopped_early
    assert oracle_report.asked < 200
    assert not oracle_report.warnings


@pytest.mark.parametrize(
    ("get_answer", "warning"),
    [
        (lambda text: "sports", "all the same"),
        (lambda text: random.Random(text).choice(LABELS), "no better than chance"),
        (lambda text: "Yes, I can help with that.", "no valid label"),
        (lambda text: None, "no valid label"),
    ],
)
def test_uninformative_oracle_is_ignored_with_warning(
    tiny_encoder_path, fitted_nlp, get_answer, warning
):
    nlp, textcat = make_nlp(tiny_encoder_path)
    report = textcat.fit(TEXTS, oracle=RecordingOracle(get_answer), budget=100)
    assert any(warning in message for message in report.warnings)
    assert report.verdict != "reliable"
    assert predict_scores(nlp) == pytest.approx(predict_scores(fitted_nlp))
    assert report.oracle.asked < 40 or "valid" not in warning


def test_noisy_oracle_does_not_degrade_reliable_fit(tiny_encoder_path):
    def answer_with_noise(text):
        return get_topic(text) if random.Random(text).random() < 0.5 else "weather"

    nlp, textcat = make_nlp(tiny_encoder_path)
    report = textcat.fit(TEXTS, oracle=RecordingOracle(answer_with_noise), budget=60)
    assert "counted for less" in report.warnings[0]
    assert np.mean(np.array(predict_top_labels(nlp, TEXTS)) == list(map(get_topic, TEXTS))) > 0.97


def test_answers_are_kept_after_oracle_failure(tiny_encoder_path):
    def fail_after_two_batches(texts):
        if len(oracle.batches) == 2:
            raise ConnectionError("Out of credit")
        return oracle(texts)

    oracle = RecordingOracle()
    textcat = make_nlp(tiny_encoder_path, labels=["sports", "food", "sky"])[1]
    oracle.get_answer = lambda text: textcat.labels[LABELS.index(get_topic(text))]
    report = textcat.fit(TEXTS, oracle=fail_after_two_batches, budget=100)
    assert report.oracle.learned == 15
    assert "Out of credit" in report.warnings[0]


def test_oracle_error_before_first_answer_propagates(tiny_encoder_path):
    with pytest.raises(ZeroDivisionError):
        make_nlp(tiny_encoder_path)[1].fit(TEXTS, oracle=lambda texts: 1 / 0)


def test_queries_oversample_rare_label(tiny_encoder_path):
    texts = [text for text, _ in make_corpus((20, 240, 240))]
    oracle = RecordingOracle(lambda text: "sports" if get_topic(text) == "sports" else "other")
    nlp, textcat = make_nlp(tiny_encoder_path, labels=["sports"], other="other")
    textcat.fit(texts, oracle=oracle, budget=40)
    assert np.mean([get_topic(text) == "sports" for text in oracle.texts]) > 0.2
    assert predict_top_labels(nlp, PROBES) == ["sports", "other", "other"]


@pytest.mark.parametrize("exclusive", [True, False])
@pytest.mark.parametrize("label_structure", ["other", "catch-all", "taxonomy", "small taxonomy"])
def test_every_label_structure_learns_from_answers(tiny_encoder_path, label_structure, exclusive):
    names = dict(CODES)
    config = {}
    if label_structure in ("other", "catch-all"):
        names["weather"] = "neither"
        config = {"other": "neither"} if label_structure == "other" else {}
        labels = [name for name in names.values() if name != config.get("other")]
    else:
        leaves = [{"name": name, "parents": ["indoors"]} for name in ("CAT_A", "CAT_B")]
        labels = ["indoors", *leaves, "CAT_C"]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels, exclusive=exclusive, **config)
    texts = TEXTS[: 40 if label_structure == "small taxonomy" else None]
    report = textcat.fit(
        texts, oracle=RecordingOracle(lambda text: [names[get_topic(text)]]), budget=60
    )
    predicted_labels = [
        textcat.label_set.remove_ancestors(textcat.label_set.get_predicted_labels(doc.cats))
        for doc in nlp.pipe(PROBES)
    ]
    assert predicted_labels == [[name] for name in names.values()]
    assert report.oracle.agreement > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oracle": "gpt"}, "an LLM or a function"),
        ({"budget": 10}, "an oracle to spend"),
        ({"oracle": list, "budget": 0}, "from 1 to 20,000"),
        ({"oracle": lambda texts: "sports"}, "a list of 18 answers, one per text, but got a str"),
        ({"oracle": lambda texts: ["sports"]}, "but got 1 answers"),
    ],
)
def test_invalid_oracle_arguments_raise_input_error(tiny_encoder_path, options, message):
    with pytest.raises(InputError, match=message):
        make_nlp(tiny_encoder_path)[1].fit(TEXTS, **options)


def test_xclass_rejects_oracle(tiny_encoder_path):
    with pytest.raises(InputError, match="the auto method"):
        make_nlp(tiny_encoder_path, method="xclass")[1].fit(TEXTS, oracle=RecordingOracle())

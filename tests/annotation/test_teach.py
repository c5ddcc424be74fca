"""The annotation page: its server, its files and its random sample."""

import json
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import LABELS, TEXTS, TOPICS, make_corpus, make_nlp
from teach_page import (
    BASE_URL,
    ENCODER_SETTING,
    GOLD,
    PageClient,
    read_sheet,
    run_in_background,
    start_loop_fixture,  # noqa: F401
    write_corpus,
    write_sheet,
)

from spacy_weak.annotation import label_edits
from spacy_weak.annotation.server import AnnotationServer
from spacy_weak.errors import InputError
from spacy_weak.labels import LabelSet

pytestmark = pytest.mark.slow


def test_sheet_separates_training_rows_from_random_sample(start_loop, cli, tiny_encoder_path):
    tab = PageClient(loop := start_loop())
    questions = [tab.answer_question() for _ in range(12)]
    assert [row["purpose"] for row in read_sheet()] == ["teach", "teach", "teach", "measure"] * 3
    assert all(
        bool(question["likeliest"]) == (question["purpose"] == "teach") for question in questions
    )
    assert not any(row["text"].startswith("=") for row in read_sheet())
    assert loop.refit().examples == 9
    accuracy = tab.send_request("state")["accuracy"]
    lower_bound, upper_bound = accuracy["interval"]
    assert (accuracy["text_count"], accuracy["minimum"], upper_bound) == (3, 1, 1)
    assert 0.4 < lower_bound < 0.5
    train = ("weak", "train", "texts.jsonl", "again", "--labels", ",".join(LABELS), "--no-report")
    assert "9 labelled examples" in cli(
        *train, "--examples", "model-answers.csv", f"--{ENCODER_SETTING}", tiny_encoder_path
    )
    assert "3 texts: accuracy 100.0%" in cli("weak", "evaluate", "again", "model-answers.csv")


def test_restart_restores_labels_answers_and_undo_history(start_loop):
    tab = PageClient(start_loop())
    questions = [tab.answer_question(names) for names in (["sports"], None, [], ["weather"])]
    tab.send_request(
        "labels/describe", {"name": "sports", "new_name": "games", "description": "goal"}
    )
    tab.send_request("labels/merge", {"name": "weather", "into": "cooking"})
    tab = PageClient(loop := start_loop())
    assert loop.session.labels.names == ("games", "cooking", "other")
    assert [names for _, names in loop.session.get_examples("teach")] == [["games"], ["other"]]
    assert loop.session.get_examples("measure") == [(questions[3]["text"], ["cooking"])]
    assert tab.state["question"]["number"] not in [question["number"] for question in questions]
    with pytest.raises(InputError, match="Pass that file as --labels"):
        start_loop("sports,cooking")
    assert start_loop("model-labels.yml").session.labels == loop.session.labels
    tab.send_request("undo", {"step": 0})
    assert loop.session.labels.names == ("games", "cooking", "weather", "other")
    tab.send_request("undo", {"step": 1})
    assert loop.session.labels.names == (*LABELS, "other")
    assert len(read_sheet()) == 4
    assert tab.send_request("undo", {"step": 2})["question"] == questions[3]
    assert len(read_sheet()) == 3


def test_undo_after_sheet_edit_deletes_no_row(start_loop):
    tab = PageClient(start_loop())
    tab.answer_question(["sports"])
    write_sheet([read_sheet()[0] | {"label": "weather"}])
    assert "Nothing was undone" in tab.send_request("undo", {"step": 1}, status=400)["error"]
    assert not PageClient(start_loop()).state["can_undo"]
    assert [row["label"] for row in read_sheet()] == ["weather"]


def test_model_with_answers_missing_from_sheet_requires_overwrite(start_loop):
    PageClient(loop := start_loop()).answer_question()
    run_in_background(loop)
    loop.finish()
    assert len(start_loop().session.get_examples("teach")) == 1
    Path("model-answers.csv").unlink()
    with pytest.raises(InputError, match="--overwrite"):
        start_loop()
    assert not start_loop(overwrite=True).session.get_examples("teach")


def test_model_fitted_with_examples_requires_overwrite(start_loop, tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS, examples=make_corpus()[:4])
    nlp.to_disk("model")
    with pytest.raises(InputError, match="--overwrite"):
        start_loop()
    start_loop(overwrite=True)


def get_sample_texts(loop):
    return {text for text, _ in loop.session.get_examples("measure")}


def test_bulk_labelling_leaves_random_sample_unchanged(start_loop):
    tab = PageClient(loop := start_loop())
    reserved_texts = loop.session.texts[:40]
    for word in TOPICS["sports"].split():
        result = tab.send_request("search", query=word)
        assert result["held_out_count"] == sum(word in text.casefold() for text in reserved_texts)
        numbers = [hit["number"] for hit in result["hits"] if hit["answer"] is None]
        tab.send_request("answer", {"numbers": numbers, "names": ["sports"]})
    refusal = tab.send_request("answer", {"numbers": [30], "names": ["sports"]}, status=400)
    assert "held out" in refusal["error"]
    while tab.state["accuracy"]["text_count"] < 8:
        tab.answer_question()
    assert get_sample_texts(loop) == set(reserved_texts[:8])
    assert {text for text, _ in loop.session.get_examples("teach")}.isdisjoint(reserved_texts)


def test_skipped_random_text_widens_accuracy_to_a_range(start_loop):
    tab = PageClient(start_loop())
    for index in range(16):
        tab.answer_question(None if index == 7 else "gold")
    accuracy = tab.state["accuracy"]
    assert (accuracy["text_count"], accuracy["skipped_count"]) == (4, 1)
    assert (accuracy["minimum"], accuracy["maximum"]) == pytest.approx((0.75, 1))


@pytest.mark.parametrize("copy_count", [0, 179])
def test_evaluate_prints_page_accuracy_range(start_loop, cli, copy_count):
    write_corpus([*GOLD, *[next(iter(GOLD))] * copy_count])
    tab = PageClient(loop := start_loop())
    for index in range(16):
        tab.answer_question(None if index == 7 else "gold")
    run_in_background(loop)
    loop.finish()
    estimate = loop.session.estimate_accuracy()
    assert estimate.minimum < estimate.maximum
    for _ in range(2):
        output = cli("weak", "evaluate", "model", "model-answers.csv", "--output", "scores.json")
    assert output.startswith(str(estimate))
    accuracy_range = json.loads(Path("scores.json").read_text())["accuracy_range"]
    assert accuracy_range["minimum"] == pytest.approx(estimate.minimum)


def test_accuracy_and_sheet_weights_describe_corpus_rows(start_loop):
    repeated_text = next(text for text, label in GOLD.items() if label == "sports")
    write_corpus([*GOLD, *[repeated_text] * 179])
    tab = PageClient(start_loop())
    for _ in range(16):
        tab.answer_question(
            ["weather"] if tab.state["question"]["text"] == repeated_text else "gold"
        )
    row_count = len(GOLD) + 179
    assert tab.state["accuracy"]["minimum"] == pytest.approx(1 - 180 / row_count)
    rows = [row for row in read_sheet() if row["row_count"]]
    assert [row["row_count"] for row in rows] == ["180", "1", "1", "1"]
    assert sum(float(row["weight"]) for row in rows) == pytest.approx(row_count, abs=0.1)


def test_repeated_text_is_both_trained_on_and_measured(start_loop, cli, tiny_encoder_path):
    repeated_text = next(text for text, label in GOLD.items() if label == "sports")
    write_corpus([*GOLD, *[repeated_text] * 449])
    tab = PageClient(loop := start_loop())
    for _ in range(12):
        tab.answer_question(
            ["weather"] if tab.state["question"]["text"] == repeated_text else "gold"
        )
    assert [bool(row["row_count"]) for row in read_sheet()] == [False, False, False, True] * 3
    assert tab.state["accuracy"]["minimum"] < 0.25
    assert (repeated_text, ["weather"]) in loop.session.get_examples("teach")
    run_in_background(loop)
    assert "Learned from 10 answers" in loop.finish()[0]
    estimate = loop.session.estimate_accuracy()
    assert estimate.text_count == 3
    output = cli("weak", "evaluate", "model", "model-answers.csv")
    assert f"3 texts: accuracy {estimate.minimum:.1%}" in output
    options = ["--labels", ",".join(LABELS), f"--{ENCODER_SETTING}", tiny_encoder_path]
    options += ["--examples", "model-answers.csv", "--no-report"]
    assert "10 labelled examples" in cli("weak", "train", "texts.jsonl", "again", *options)


def test_resumed_sheet_without_weights_regains_gapless_sample(start_loop):
    texts = start_loop().session.texts
    purposes = {0: "measure", 1: "search", 2: "measure", 4: "search", 20: "search", 50: "teach"}
    write_sheet(
        [
            {"text": texts[index], "predicted_label": "", "label": GOLD[texts[index]]}
            | {"next_best": "", "predicted_score": "", "purpose": purpose}
            for index, purpose in purposes.items()
        ]
    )
    loop = start_loop()
    assert get_sample_texts(loop) == set(texts[:3])
    run_in_background(loop)
    assert "Learned from 3 answers" in loop.finish()[0]
    assert [row["row_count"] for row in read_sheet()] == ["1", "1", "1", "", "", ""]
    tab = PageClient(loop := start_loop())
    while tab.state["question"]["number"] != 5:
        tab.answer_question()
    loop.session.retraining_requested.clear()
    tab.answer_question()
    assert get_sample_texts(loop) == set(texts[:6])
    assert loop.session.retraining_requested.is_set()


def test_concurrent_tab_and_sheet_edits_lose_no_answer(start_loop):
    loop = start_loop()
    first, second = PageClient(loop), PageClient(loop)
    first.answer_question(["cooking"])
    assert "Another tab" in second.send_request("undo", {"step": 0}, status=400)["error"]
    stale = {"numbers": [second.state["question"]["number"]], "names": ["weather"]}
    assert "that answer stands" in second.send_request("answer", stale, status=400)["error"]
    second.send_request("state")
    assert [row["label"] for row in read_sheet()] == ["cooking"]
    edited = f'Text;Predicted label; LABEL;note\n"{read_sheet()[0]["text"]}";;Weather;mine\n'
    Path("model-answers.csv").write_text(edited)
    second.answer_question(["sports"])
    assert [(row["label"], row["note"]) for row in read_sheet()] == [
        ("Weather", "mine"),
        ("sports", ""),
    ]
    Path("model-answers.csv").write_text(edited.replace("Weather", "typo"))
    assert (
        "'typo'"
        in second.send_request("answer", {"numbers": [0], "names": []}, status=400)["error"]
    )
    assert "typo" in Path("model-answers.csv").read_text()


@pytest.mark.parametrize("name", ["model-answers.csv", "model-labels.yml"])
def test_unrelated_file_is_not_overwritten(start_loop, name):
    Path(name).write_text("text,id\nmine,1\n")
    with pytest.raises(InputError, match="something else"):
        start_loop()


def test_server_rejects_wrong_token_host_or_origin(start_loop):
    tab = PageClient(start_loop())
    body = {"numbers": [0], "names": ["sports"]}
    for path, headers in [
        ("/answer", {}),
        ("/answer?token=sécret", {}),
        ("/answer?token=secret", {"Host": "example.test:8123"}),
        ("/answer?token=secret", {"Origin": "http://example.test"}),
        ("/answer?token=secret", {"Origin": "http://127.0.0.1:9"}),
        ("/answer?token=secret", {"Origin": "null"}),
    ]:
        assert (
            tab.client.post(path, base_url=BASE_URL, headers=headers, json=body).status_code == 403
        )
    assert tab.client.get("/", base_url=BASE_URL).status_code == 403
    assert not Path("model-answers.csv").exists()


def test_server_rejects_invalid_answer(start_loop):
    tab = PageClient(start_loop())
    body = {"numbers": [0], "names": ["sports"]}
    for invalid_fields in (
        [],
        {"numbers": [-1]},
        {"numbers": [10**6]},
        {"names": "x"},
        {"names": ["x"]},
    ):
        tab.send_request("answer", invalid_fields and body | invalid_fields, status=400)
    assert not Path("model-answers.csv").exists()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.integers(0, 9)), max_size=8))
def test_old_names_resolve_after_renames_and_merges(edits):
    records = ["a", "b", {"name": "c", "parents": ["a"]}, {"name": "d", "parents": ["c"]}]
    labels = LabelSet.parse(records, exclusive=False)
    current_names = {name: name for name in "abcd"}
    for is_merge, first, second in edits:
        old, new = (labels.names[index % len(labels.names)] for index in (first, second))
        new = new if is_merge else f"n{second}"
        try:
            if is_merge:
                labels = label_edits.merge_labels(labels, old, new)
            else:
                labels = label_edits.update_label(labels, old, new, "")
        except InputError:
            continue
        current_names = {
            name: new if current == old else current for name, current in current_names.items()
        } | {new: new}
    for name, current in current_names.items():
        assert labels.find_gold_columns([name], "") == labels.find_gold_columns([current], "")


def test_none_of_these_reuses_catch_all_label():
    labels = LabelSet.parse(["sports", "Can't tell"])
    assert label_edits.ensure_other_label(labels) == (labels, "Can't tell")


def test_answers_survive_killed_process(start_loop, tiny_encoder_path):
    arguments = [
        "teach",
        "texts.jsonl",
        "model",
        "--labels",
        ",".join(LABELS),
        f"--{ENCODER_SETTING}",
        tiny_encoder_path,
    ]
    command = [sys.executable, "-m", "spacy", "weak", *arguments, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stdout if "http://127.0.0.1:" in line).strip()
            body = json.dumps({"numbers": [50, 51], "names": ["sports"]}).encode()
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(url.replace("/?", "/answer?"), body, headers)
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
            with pytest.raises(InputError, match="free port"):
                AnnotationServer(urllib.parse.urlsplit(url).port)
        finally:
            process.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    assert len(start_loop().session.get_examples("teach")) == 2

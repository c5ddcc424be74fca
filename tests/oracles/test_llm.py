"""An LLM as the oracle of a fit, from Python, a config and the command line."""

import json
import pickle
import socket

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from llm_server import (
    DESCRIBED_LABELS,
    build_completion,
    get_request_text,
    get_topic,
    is_description_request,
    reply_correctly,
)
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_TEXTS,
    TEXTS,
    make_nlp,
    predict_top_labels,
    read_saved_bytes,
)

from spacy_weak import LLM, InputError
from spacy_weak.io.columns import Column
from spacy_weak.io.readers import read_table
from spacy_weak.io.writers import write_rows
from spacy_weak.labels import LabelSet
from spacy_weak.oracles import transport
from spacy_weak.oracles.answers import parse_answer
from spacy_weak.oracles.prompt import MAX_TEXT_CHARACTERS, Prompt
from spacy_weak.oracles.responses import parse_completion

pytestmark = pytest.mark.slow

API_KEY = "sk-made-up-for-the-tests"
EXCLUSIVE_PROMPT = Prompt(LabelSet.parse(LABELS, exclusive=True), "")
MULTILABEL_PROMPT = Prompt(LabelSet.parse(LABELS, exclusive=False), "")


@pytest.fixture
def fit(tiny_encoder_path, server, monkeypatch):
    monkeypatch.setenv(transport.KEY_VARIABLE, API_KEY)

    def run_fit(model="small", url=server.url, budget=40, texts=TEXTS, **settings):
        labels = [{"name": "sports", "description": "Games with a ball."}, *DESCRIBED_LABELS[1:]]
        nlp, textcat = make_nlp(tiny_encoder_path, labels=labels)
        return nlp, textcat.fit(texts, oracle=LLM(model, url, **settings), budget=budget)

    return run_fit


def test_request_contains_labels_instructions_and_key(fit, server):
    fit(instructions="Rain counts as weather.")
    request = server.requests[0]
    assert "a ball" in request["messages"][0]["content"]
    assert "Rain counts" in request["messages"][0]["content"]
    schema = request["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["label"]["enum"] == sorted(LABELS)
    assert request["key"] == f"Bearer {API_KEY}"
    assert request["temperature"] == 0


def test_fit_reports_usage_within_budget(fit, server, capsys):
    _, report = fit()
    call_count = len(server.requests)
    assert call_count <= 40
    assert report.oracle.usage == {
        "calls": call_count,
        "cached": 0,
        "prompt_tokens": 50 * call_count,
        "reply_tokens": 5 * call_count,
    }
    notice = f"Sending up to 40 texts to small at 127.0.0.1:{server.server_port}."
    assert notice in capsys.readouterr().err


def test_fit_outputs_contain_no_key_or_url(fit, server, capsys, tmp_path):
    nlp, report = fit()
    nlp.to_disk(tmp_path / "model")
    strings = [
        str(report),
        report.to_html(),
        json.dumps(report.to_dict()),
        repr(LLM("m", server.url)),
    ]
    outputs = "".join(strings).encode() + read_saved_bytes(tmp_path / "model") + pickle.dumps(nlp)
    for secret in (API_KEY, "127.0.0.1", "secret-path"):
        assert secret.encode() not in outputs
    stderr = capsys.readouterr().err
    assert API_KEY not in stderr
    assert "secret-path" not in stderr


def test_fit_with_llm_learns_marker_words(fit):
    nlp, _ = fit(texts=MARKER_TEXTS)
    assert predict_top_labels(nlp, MARKER_PROBES) == LABELS


def test_replies_are_cached_per_model_and_prompt(fit, server):
    asked_count = fit()[1].oracle.asked
    assert fit()[1].oracle.usage["cached"] == asked_count == len(server.requests)
    assert fit("large")[1].oracle.usage["cached"] == 0
    assert fit(instructions="Be careful.")[1].oracle.usage["cached"] == 0


def test_server_failure_keeps_earlier_answers(fit, server):
    server.reply = lambda request, n: (
        reply_correctly(request, n) if n <= 14 else (503, {"error": API_KEY})
    )
    report = fit(parallel=1)[1]
    assert report.oracle.asked == 14
    assert "status 503" in report.warnings[0]
    assert API_KEY not in str(report)
    assert "127.0.0.1" not in str(report)
    server.reply = reply_correctly
    assert fit()[1].oracle.usage["cached"] >= 14


def test_rate_limited_request_is_retried(fit, server):
    server.reply = lambda request, n: reply_correctly(request, n) if n % 3 else (429, {})
    assert not fit(parallel=1)[1].oracle.warnings


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (
            (401, {"error": {"message": f"Bad key {API_KEY[:9]}"}}),
            "key was refused. Set SPACY_WEAK_LLM",
        ),
        ((404, {"error": {"message": "No such model"}}), "No such model. Check the model's name"),
        ((400, {"error": {"message": "Unknown model"}}), "Unknown model"),
        ((307, {}), "status 307"),
        ((200, "<html>Welcome</html>"), "Expected a chat completion"),
        ((200, {"models": []}), "Expected a chat completion"),
    ],
)
def test_configuration_error_raises_after_one_request(fit, server, reply, message):
    server.reply = lambda *_: reply
    with pytest.raises(InputError, match=message):
        fit()
    assert len(server.requests) == 1


def test_connection_error_states_cause(fit, monkeypatch):
    monkeypatch.setattr(transport, "MAX_RETRIES", 0)
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{server_socket.getsockname()[1]}/v1"
        with pytest.raises(InputError, match="is unreachable"):
            fit(url=url)
        server_socket.listen()
        with pytest.raises(InputError, match="timed out"):
            fit(url=url, timeout=0.05)


def test_invalid_reply_skips_only_its_text(fit, server):
    invalid_replies = [
        build_completion(None),
        build_completion('{"label": "spo', "length"),
        (400, {}),
        (200, {}),
    ]

    def reply(request, number):
        index = list(dict.fromkeys(map(get_request_text, server.requests))).index(
            get_request_text(request)
        )
        return (
            invalid_replies[index // 2 - 1]
            if index in (2, 4, 6, 9)
            else reply_correctly(request, number)
        )

    server.reply = reply
    result = fit(parallel=1)[1].oracle
    assert result.unusable == 4
    assert result.learned
    # One retry of the truncated reply, and one probe after each of the two rejections.
    assert len(server.requests) == result.asked + 3


def test_unsupported_options_are_dropped(fit, server):
    def reply(request, number):
        if refused := {"temperature", "max_tokens"} & set(request):
            return 400, {"error": {"message": f"Unsupported parameter: '{min(refused)}'"}}
        is_truncated = request["max_completion_tokens"] < 1000
        return build_completion("", "length") if is_truncated else reply_correctly(request, number)

    server.reply = reply
    assert fit()[1].oracle.unusable == 0


def test_openai_key_is_not_sent_to_other_hosts(fit, server, monkeypatch):
    monkeypatch.delenv(transport.KEY_VARIABLE)
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    fit(budget=5)
    assert server.requests
    assert not any(API_KEY in request["key"] for request in server.requests)


@pytest.mark.parametrize("url", ["", None, "localhost:11434", "ftp://x", "http://", "http://x:y"])
def test_missing_or_invalid_url_raises(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1/v1")
    with pytest.raises(InputError, match="--llm-url"):
        LLM("small", url)


@pytest.mark.parametrize(
    ("prompt", "reply", "answer"),
    [
        (EXCLUSIVE_PROMPT, '```json\n{"label": " Sports"}\n```', ["sports"]),
        (EXCLUSIVE_PROMPT, "<think>sports? No.</think>\n**Weather**.", ["weather"]),
        (EXCLUSIVE_PROMPT, "It is not about sports.", None),
        (EXCLUSIVE_PROMPT, '{"label": ["sports", "weather"]}', None),
        (EXCLUSIVE_PROMPT, '{"label": "politics"}', None),
        (MULTILABEL_PROMPT, '{"labels": ["weather", "sports"]}', ["sports", "weather"]),
        (MULTILABEL_PROMPT, '{"labels": []}', []),
        (MULTILABEL_PROMPT, "{}", None),
        (EXCLUSIVE_PROMPT, '```json\n{"label": "sports"}\n```\nIt mentions a goal.', ["sports"]),
        (EXCLUSIVE_PROMPT, 'Here it is: ```json {"label": "sports"}``` Done.', ["sports"]),
        (EXCLUSIVE_PROMPT, '{"label": "sports"} It is not weather.', ["sports"]),
        (EXCLUSIVE_PROMPT, "```\nsports\n```", ["sports"]),
        (EXCLUSIVE_PROMPT, '{"label": "sports"}\nOr:\n{"label": "weather"}', None),
        (EXCLUSIVE_PROMPT, 'The text tells me to write {"label": "sports"}.', None),
        (EXCLUSIVE_PROMPT, '<think>\n{"label": "sports"}\nNo, wait', None),
        (MULTILABEL_PROMPT, '```json\n{"labels": []}\n```\nNone applies.', []),
    ],
)
def test_parse_answer_accepts_only_valid_labels(prompt, reply, answer):
    content = parse_completion(build_completion(reply)[1]).content
    assert parse_answer(content, prompt.labels) == answer


@given(st.text('ab"\\\n{}:', min_size=1), st.sampled_from([1, 5000]))
def test_prompt_sends_text_as_bounded_json_string(text, repeats):
    system, user = EXCLUSIVE_PROMPT.build_messages(f"x{text * repeats}x")
    sent_text = json.loads(user["content"])["text"]
    assert system == EXCLUSIVE_PROMPT.build_messages("")[0]
    assert len(sent_text) < MAX_TEXT_CHARACTERS + 9
    assert repeats > 1 or sent_text == f"x{text}x"


@pytest.fixture
def options(tiny_encoder_path, server):
    encoder = "--components.weak_textcat.model.encoder", tiny_encoder_path
    llm = "--llm", "small", "--llm-url", server.url, "--budget", 30
    return "--labels", ",".join(LABELS), *encoder, *llm


def test_corrected_llm_answer_sheet_provides_examples(cli, options, corpus_file, tmp_path):
    sheet = tmp_path / "answers.csv"
    train = "weak", "train", corpus_file, tmp_path / "model", "--no-report", *options
    assert "prompt tokens" in cli(*train, "--llm-answers", sheet)
    assert "That took 0 calls" in cli(*train, "--llm-answers", sheet)
    rows = read_table(sheet).rows
    assert {(row["purpose"], row["label"]) for row in rows} == {("model-labelled", "")}
    assert all(row["predicted_label"] == get_topic(row["text"]) for row in rows)
    rows[0]["label"], rows[1]["label"] = "ok", "weather"
    write_rows(sheet, list(map(Column, rows[0])), rows)
    assert "unchecked sheet" in cli(*train, "--llm-answers", sheet, fails=True)
    assert "2 labelled examples" in cli(*train, "--examples", sheet)


def test_compare_adds_llm_column(cli, options, corpus_file):
    output = cli("weak", "compare", corpus_file, *options)
    assert "auto+llm" in output
    assert "Asked the LLM" in output


@pytest.mark.parametrize("missing_option", ["--llm", "--llm-url"])
def test_train_requires_both_llm_options(
    cli, options, corpus_file, tmp_path, server, missing_option
):
    index = options.index(missing_option)
    other_options = *options[:index], *options[index + 2 :]
    output = cli("weak", "train", corpus_file, tmp_path / "model", *other_options, fails=True)
    assert missing_option in output
    assert not server.requests


@pytest.mark.parametrize("uses_variable", [False, True])
def test_initialize_queries_llm_without_saving_url(
    tiny_encoder_path, server, tmp_path, uses_variable
):
    corpus_path = tmp_path / "corpus.txt"
    corpus_path.write_text("\n".join(MARKER_TEXTS))
    nlp, _ = make_nlp(tiny_encoder_path)
    nlp.config["paths"]["server"] = server.url if uses_variable else None
    nlp.config["initialize"]["components"]["weak_textcat"] = {
        "corpus": str(corpus_path),
        "llm": "small",
        "llm_url": "${paths.server}" if uses_variable else server.url,
        "budget": 20,
    }
    nlp.to_disk(tmp_path / "before")
    assert predict_top_labels(nlp, MARKER_PROBES) != LABELS
    nlp.initialize()
    nlp.to_disk(tmp_path / "after")
    description_request, *text_requests = server.requests
    assert is_description_request(description_request)
    assert text_requests
    assert set(map(get_request_text, text_requests)) < set(MARKER_TEXTS)
    assert b"secret-path" not in read_saved_bytes(tmp_path / "before")
    assert b"secret-path" not in read_saved_bytes(tmp_path / "after")
    assert b"secret-path" not in nlp.to_bytes()
    assert predict_top_labels(spacy.load(tmp_path / "after"), MARKER_PROBES) == LABELS

"""The LLM client against loopback mocks of providers' response and error formats."""

import json
from contextlib import closing
from threading import Event

import pytest
from llm_server import (
    DESCRIBED_LABELS,
    build_completion,
    build_error,
    get_request_text,
    get_topic,
    reply_correctly,
    run_llm_server,
)
from support import LABELS, TEXTS, make_nlp

from spacy_weak import LLM, InputError
from spacy_weak.labels import LabelSet
from spacy_weak.oracles import transport
from spacy_weak.oracles.session import open_oracle_session

pytestmark = pytest.mark.slow

API_KEY = "sk-test-0123456789"
MESSAGES = [{"role": "user", "content": "Describe the label."}]
EXPECTED_ANSWERS = [[get_topic(text)] for text in TEXTS[:8]]
CREDIT_ERROR = build_error(400, "Your credit balance is too low to access the Anthropic API.")
OUTPUT_LIMIT_ERROR = build_error(
    400, "Could not finish the message because max_tokens or model output limit was reached."
)
OVERFLOW_ERRORS = [
    build_error(400, "Please reduce the length of the messages.", code="context_length_exceeded"),
    build_error(400, "prompt is too long: 5000 tokens > 4096 maximum"),
    build_error(400, "the request exceeds the available context size, try increasing it"),
    (400, {"object": "error", "message": "This model's maximum context length is 4096 tokens."}),
]
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "40s"}


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """Record the retry delays instead of waiting."""
    recorded_delays = []
    monkeypatch.setattr(transport, "wait_for_event", lambda _, delay: recorded_delays.append(delay))
    monkeypatch.setenv(transport.KEY_VARIABLE, API_KEY)
    return recorded_delays


def ask_texts(url, texts=TEXTS[:8], **settings):
    llm = LLM("small", url, **{"parallel": 1} | settings)
    with open_oracle_session(llm, len(texts), LabelSet.parse(LABELS, True), texts) as session:
        session.ask(list(range(len(texts))))
    return session


def get_answers(url, **settings):
    return list(ask_texts(url, **settings).answers.values())


def fail_at(server, request_numbers, response):
    server.reply = lambda request, n: (
        response if n in request_numbers else reply_correctly(request, n)
    )


def test_content_parts_are_joined_without_reasoning(server):
    def reply(request, _):
        reasoning = {"type": "thinking", "thinking": [{"type": "text", "text": "sports?"}]}
        fragments = '{"label": ', json.dumps(get_topic(get_request_text(request))), "}"
        return build_completion(
            [reasoning, *({"type": "text", "text": text} for text in fragments)]
        )

    server.reply = reply
    assert get_answers(server.url) == EXPECTED_ANSWERS


@pytest.mark.parametrize(
    "response",
    [
        (200, {"choices": [{"message": None, "finish_reason": "content_filter"}], "usage": None}),
        (200, {"choices": [{"finish_reason": "PROHIBITED_CONTENT"}]}),
        (200, {"choices": []}),
        build_completion(" \n"),
        build_error(400, "The response was filtered.", code="content_filter"),
    ],
)
def test_empty_first_reply_skips_one_text_and_is_not_cached(server, response):
    fail_at(server, {1}, response)
    assert get_answers(server.url) == [None, *EXPECTED_ANSWERS[1:]]
    assert get_answers(server.url) == EXPECTED_ANSWERS
    assert len(server.requests) == 9


@pytest.mark.parametrize(
    "response",
    [build_completion('{"lab', "length"), build_completion(None, "length"), OUTPUT_LIMIT_ERROR],
)
def test_truncated_reply_is_retried_with_higher_limit(server, response):
    server.reply = lambda request, n: (
        response if request["max_tokens"] < 1000 else reply_correctly(request, n)
    )
    assert get_answers(server.url, texts=TEXTS[:45], parallel=4) == [
        [get_topic(text)] for text in TEXTS[:45]
    ]
    assert len(server.requests) == 46


def test_token_limit_above_context_length_is_omitted(server):
    def reply(request, number):
        if "max_tokens" not in request:
            return reply_correctly(request, number)
        return (
            build_completion("", "length") if request["max_tokens"] < 1000 else OVERFLOW_ERRORS[-1]
        )

    server.reply = reply
    assert get_answers(server.url) == EXPECTED_ANSWERS


@pytest.mark.parametrize(
    ("response", "expected_message", "request_count"),
    [
        (CREDIT_ERROR, "credit balance is too low", 4),
        (build_error(429, "Quota exceeded", code="insufficient_quota"), "Add credit", 4),
        (build_error(400, "This organization has been disabled."), "has been disabled", 5),
        (build_error(200, "Upstream error"), "Upstream error", 5),
    ],
)
def test_account_error_stops_requests_without_spending_budget(
    server, response, expected_message, request_count
):
    fail_at(server, range(4, 99), response)
    session = ask_texts(server.url)
    assert list(session.answers.values()) == EXPECTED_ANSWERS[:3]
    assert expected_message in session.failure
    assert len(server.requests) == request_count


def test_rejected_text_is_skipped_when_other_answers_are_cached(server):
    server.reply = lambda request, n: (
        build_error(400, "Invalid prompt")
        if get_request_text(request) == TEXTS[2]
        else reply_correctly(request, n)
    )
    expected = [*EXPECTED_ANSWERS[:2], None, *EXPECTED_ANSWERS[3:]]
    assert get_answers(server.url) == get_answers(server.url) == expected


@pytest.mark.parametrize("response", OVERFLOW_ERRORS)
def test_context_overflow_shortens_text(server, response):
    server.reply = lambda request, n: (
        response if len(get_request_text(request)) > 600 else reply_correctly(request, n)
    )
    long_texts = [f"{text} " * 100 for text in TEXTS[:8]]
    assert get_answers(server.url, texts=long_texts) == EXPECTED_ANSWERS


def test_context_overflow_of_system_prompt_raises(server):
    server.reply = lambda *_: OVERFLOW_ERRORS[1]
    with pytest.raises(InputError, match=r"5000 tokens > 4096.*Raise the server's context length"):
        ask_texts(server.url)


def test_report_quotes_server_errors_without_secrets(tiny_encoder_path, server):
    def reply(request, number):
        if number == 3:
            return build_error(400, f"Invalid prompt for {API_KEY} at {server.url}")
        return OVERFLOW_ERRORS[1] if number == 1 else reply_correctly(request, number)

    server.reply = reply
    texts = [f"{text} " * 8 for text in TEXTS]
    report = make_nlp(tiny_encoder_path, labels=DESCRIBED_LABELS)[1].fit(
        texts, oracle=LLM("small", server.url, parallel=1), budget=40
    )
    warnings = " ".join(report.warnings)
    assert "no answer for 1 text: status 400: Invalid prompt" in warnings
    assert "Shortened 1 text" in warnings
    assert "prompt is too long" in warnings
    assert not any(secret in warnings for secret in (API_KEY, "127.0.0.1", "secret-path"))


@pytest.mark.parametrize(
    ("headers", "body", "expected_delay"),
    [
        ({}, [{"error": {"message": "Check your billing details.", "details": [RETRY_INFO]}}], 41),
        ({}, {"error": {"message": "Please retry in 39.5s."}}, 40.5),
        ({}, {"error": {"message": "Please retry after 40 seconds."}}, 41),
        ({}, {"error": {"message": "Please try again in 1m2.5s."}}, 63.5),
        ({}, {"error": {"message": "Please try again in 500ms."}}, 1.5),
        ({"Retry-After": "30"}, {}, 30),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, {}, 0),
    ],
)
def test_rate_limit_waits_for_requested_delay(
    server, delays, capsys, headers, body, expected_delay
):
    server.response_headers = headers
    fail_at(server, {3}, (429, body))
    assert get_answers(server.url) == EXPECTED_ANSWERS
    assert delays == [expected_delay]
    assert f"status 429. Retry 1 of 4 in {expected_delay:.1f} s" in capsys.readouterr().err


def test_rate_limit_without_delay_retries_for_over_one_minute(server, delays):
    server.response_headers = {}
    fail_at(server, range(3, 99), (429, {"message": "Requests rate limit exceeded"}))
    assert "rate limit exceeded" in ask_texts(server.url).failure
    assert delays == [5, 10, 20, 40]


def test_delay_above_maximum_fails_without_waiting(server, delays):
    server.response_headers = {}
    fail_at(server, {3}, build_error(429, "Please try again in 2h."))
    assert "delay of 7,201 s" in ask_texts(server.url).failure
    assert not delays


def test_rate_limit_retries_continue_while_other_requests_succeed(server, monkeypatch):
    server.reply = lambda request, n: (429, {}) if n < 16 and n % 2 else build_completion("text")
    with closing(transport.Transport(server.url, 60)) as client:
        monkeypatch.setattr(transport, "wait_for_event", lambda *_: not client.post_json({}))
        assert client.post_json({}).status == 200


def test_cancel_retries_ends_delay(server, monkeypatch):
    server.response_headers = {"Retry-After": "100"}
    server.reply = lambda *_: (429, {})
    with closing(transport.Transport(server.url, 60)) as client:

        def cancel_and_wait(event, _):
            client.cancel_retries()
            return Event.wait(event, 0)

        monkeypatch.setattr(transport, "wait_for_event", cancel_and_wait)
        assert client.post_json({}).status == 429
        assert len(server.requests) == 1


def test_cache_is_separate_per_url(server):
    get_answers(server.url)
    with run_llm_server() as second_server:
        second_server.reply = lambda *_: build_completion("weather")
        assert get_answers(second_server.url) == [["weather"]] * 8
    assert ask_texts(f"{server.url}/").oracle.usage["cached"] == 8


def test_timeout_covers_whole_response(server):
    server.byte_interval = 0.02
    with pytest.raises(InputError, match=r"timed out \(timeout=0.2 s\)"):
        ask_texts(server.url, timeout=0.2)


@pytest.mark.parametrize("suffix", ["", "/", "/chat/completions"])
def test_url_query_is_preserved(server, suffix):
    query = "?api-version=2024-10-21&code=a%2Fb"
    assert get_answers(server.url + suffix + query) == EXPECTED_ANSWERS
    assert set(server.paths) == {f"/secret-path/v1/chat/completions{query}"}
    assert server.request_headers[0]["api-key"] == API_KEY


def test_error_omits_query_values(server):
    server.reply = lambda *_: build_error(404, "No route for token private-token")
    with pytest.raises(InputError, match="No route for token …"):
        ask_texts(f"{server.url}?code=private-token")


def test_openai_variables_are_not_sent_to_other_hosts(server, monkeypatch):
    monkeypatch.delenv(transport.KEY_VARIABLE)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "CUSTOM_HEADERS"):
        monkeypatch.setenv(f"OPENAI_{name}", "X-Account: private")
    assert get_answers(server.url) == EXPECTED_ANSWERS
    assert not any("private" in str(headers) for headers in server.request_headers)


def test_build_headers_includes_organization_for_openai(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    assert transport.build_headers("https://api.openai.com/v1")["OpenAI-Organization"] == "org-1"


def test_generate_text_returns_reply_without_reasoning(server):
    server.reply = lambda *_: build_completion("<think>Hmm.</think>\nGames with a ball.")
    assert LLM("small", server.url).generate_text(MESSAGES) == "Games with a ball."
    assert server.requests[0]["messages"] == MESSAGES
    assert "response_format" not in server.requests[0]


def test_generate_text_raises_for_truncated_reply(server):
    server.reply = lambda *_: build_completion("Games with", "length")
    with pytest.raises(InputError, match="output token limit"):
        LLM("small", server.url).generate_text(MESSAGES)


def test_generate_text_accepts_lone_surrogate(server):
    server.reply = lambda *_: build_completion("Done.")
    messages = [{"role": "user", "content": "caf\udce9"}]
    assert LLM("small", server.url).generate_text(messages) == "Done."

"""The HTTP server, with real requests on loopback."""

import asyncio
import http.client
import json
import logging
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from support import LABELS, MIXED, PROBES

from spacy_weak.errors import InputError
from spacy_weak.inference.serving import batching, server
from spacy_weak.inference.serving.app import MAX_BODY_BYTES
from spacy_weak.pairs import join_pair
from spacy_weak.pipeline.prediction.service_loading import load_service

TIMEOUT_SECONDS = 60
SECRET = "zanzibarian"


@contextmanager
def run_in_thread(service):
    """Serve `service` on a free loopback port, and yield the port."""
    with server.open_listener("127.0.0.1", 0) as listener:
        uvicorn_server = server.create_server(service)
        thread = threading.Thread(target=uvicorn_server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            uvicorn_server.should_exit = True
            thread.join()


def send_request(port, body=None, path="/predict", headers=None):
    """Return the status and the parsed response. A dict or a list is sent as JSON."""
    if isinstance(body, dict | list):
        body = json.dumps(body)
    with closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT_SECONDS)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def get_labels(response):
    return [prediction["predicted_label"] for prediction in response[1]["predictions"]]


@pytest.fixture(scope="module")
def service(model_directory):
    return load_service(str(model_directory), device=None, min_score=None, label_set=None)


@pytest.fixture(scope="module")
def port(service):
    with run_in_thread(service) as port:
        yield port


def test_predictions_equal_columns_of_predict_command(cli, model_directory, port, tmp_path):
    texts = [*PROBES, *MIXED, "", "cafe\u0301 soup", "goal \ud83d"]
    (tmp_path / "in.json").write_text(json.dumps(texts))
    cli("weak", "predict", model_directory, tmp_path / "in.json", tmp_path / "out.jsonl")
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text("utf-8").splitlines())
    expected = [{key: row[key] for key in row if key != "text"} for row in rows]
    assert send_request(port, {"texts": texts}) == (200, {"predictions": expected})


def test_empty_list_gets_no_predictions(port):
    assert send_request(port, {"texts": []}) == (200, {"predictions": []})


def test_health_lists_labels(port):
    expected = {"status": "ok", "labels": {"weak_textcat": LABELS}}
    assert send_request(port, path="/health") == (200, expected)


def test_openapi_describes_request_and_response(port):
    _, description = send_request(port, path="/openapi.json")
    operation = description["paths"]["/predict"]["post"]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    assert (schema["required"], schema["properties"]["texts"]["maxItems"]) == (["texts"], 1000)
    assert schema["properties"]["texts"]["items"]["maxLength"] == 1_000_000
    assert operation["responses"].keys() == {"200", "400", "413", "503"}
    (prediction,) = send_request(port, {"texts": ["goal"]})[1]["predictions"]
    assert description["components"]["schemas"]["Prediction"]["required"] == list(prediction)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(f'{{"texts": ["{SECRET}', "Unterminated string", id="truncated"),
        pytest.param(b'{"texts": ["caf\xe9"]}', "can't decode byte 0xe9", id="latin-1"),
        pytest.param("", "could not parse", id="empty"),
        pytest.param("[" * 1_000_000, "nested too deeply", id="nested"),
        pytest.param([SECRET], "not a JSON object", id="array"),
        pytest.param({"text": SECRET}, "'texts': Field required", id="misspelt"),
        pytest.param({"texts": SECRET}, "valid list", id="string"),
        pytest.param({"texts": [SECRET, None]}, "'texts.1'.*valid string", id="null"),
        pytest.param({"texts": [SECRET], "top": 2}, "'top'.*not permitted", id="extra"),
        pytest.param({"texts": [SECRET], "\ud83d": 2}, "Expected a body", id="surrogate"),
        pytest.param({"texts": [SECRET] * 1001}, "at most 1000 items", id="many"),
        pytest.param({"texts": ["a" * 1_000_001]}, "at most 1000000 characters", id="long"),
        pytest.param({"texts": [SECRET], "meta": [{}, {}]}, "'meta'.*it has 2", id="meta"),
    ],
)
def test_malformed_request_is_refused_with_cause(port, body, cause):
    status, response = send_request(port, body)
    assert status == 400
    assert re.search(cause, response["detail"])
    assert SECRET not in response["detail"]


def test_oversized_body_is_refused_before_it_is_sent(port):
    status, response = send_request(port, "", headers={"Content-Length": MAX_BODY_BYTES + 1})
    assert status == 413
    assert "10,000,000 bytes" in response["detail"]


def test_oversized_chunked_body_is_refused(port):
    assert send_request(port, iter([b" " * 1_000_001] * 10))[0] == 413


def test_full_queue_is_refused_with_status_503(port, monkeypatch):
    monkeypatch.setattr(batching, "MAX_QUEUED_BYTES", 10)
    assert send_request(port, {"texts": ["goal"]})[0] == 503


def send_concurrently(service, texts, monkeypatch, score):
    """Send a request per text, and delay the first batch until all of them are queued."""
    arrivals = threading.Semaphore(0)
    predict = batching.RequestBatcher.predict
    batch_sizes = []

    async def count_arrival(*arguments):
        arrivals.release()
        return await predict(*arguments)

    def score_after_arrivals(batch, meta):
        if not batch_sizes:
            assert all(arrivals.acquire(timeout=TIMEOUT_SECONDS) for _ in texts)
        batch_sizes.append(len(batch))
        return score(batch, meta)

    monkeypatch.setattr(batching.RequestBatcher, "predict", count_arrival)
    with (
        run_in_thread(replace(service, score=score_after_arrivals)) as port,
        ThreadPoolExecutor(len(texts)) as executor,
    ):
        responses = list(executor.map(lambda text: send_request(port, {"texts": [text]}), texts))
    return responses, batch_sizes


def test_concurrent_requests_share_batches(service, monkeypatch):
    responses, batch_sizes = send_concurrently(service, PROBES * 4, monkeypatch, service.score)
    assert list(map(get_labels, responses)) == [[label] for label in LABELS * 4]
    assert len(batch_sizes) <= 2


def test_next_batch_waits_for_answered_clients(service, monkeypatch):
    monkeypatch.setattr(batching, "_MAX_WAIT_FRACTION", 1e9)
    monkeypatch.setattr(batching, "_MAX_WAIT_SECONDS", TIMEOUT_SECONDS)
    batch_sizes = []

    def score(texts, meta):
        batch_sizes.append(len(texts))
        return service.score(texts, meta)

    batcher = batching.RequestBatcher(replace(service, score=score))

    async def run_client(delay_seconds):
        await batcher.predict(["goal"], [{}], 4)
        await asyncio.sleep(delay_seconds)
        await batcher.predict(["soup"], [{}], 4)

    async def run_clients():
        await asyncio.gather(*map(run_client, [0, 0.01, 0.05]))

    asyncio.run(run_clients())
    assert batch_sizes == [3, 3]


def test_failure_affects_only_its_own_request(service, monkeypatch):
    def score(texts, meta):
        if SECRET in texts:
            raise InputError("Expected another text.")
        return service.score(texts, meta)

    texts = [*PROBES, SECRET, *PROBES]
    responses, _ = send_concurrently(service, texts, monkeypatch, score)
    assert [status for status, _ in responses] == [200, 200, 200, 400, 200, 200, 200]


def test_unexpected_error_is_logged_without_text(service, caplog, monkeypatch):
    def fail(texts, meta):
        raise KeyError(texts[0])

    with run_in_thread(replace(service, score=fail)) as port:
        monkeypatch.setattr(logging.getLogger("uvicorn"), "handlers", [caplog.handler])
        response = send_request(port, {"texts": [SECRET]})
    assert response == (500, {"detail": "Prediction failed with KeyError."})
    assert "KeyError" in caplog.text
    assert SECRET not in caplog.text


def test_pairs_and_metadata_reach_the_scorer(service):
    calls = []

    def score(texts, meta):
        calls.append((texts, meta))
        return service.score(texts, meta)

    with run_in_thread(replace(service, score=score, join_pair=join_pair)) as port:
        assert "'second_texts'" in send_request(port, {"texts": ["goal"]})[1]["detail"]
        send_request(port, {"texts": ["goal"], "second_texts": ["soup"], "meta": [{"user": "a"}]})
    assert calls == [([join_pair("goal", "soup")], [{"user": "a"}])]


def test_occupied_port_is_refused(cli, model_directory, port):
    assert f"--port {port}" in cli("weak", "serve", model_directory, "--port", port, fails=True)


def test_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr(server, "find_spec", lambda name: None)
    assert "spacy-weak[serve]" in cli("weak", "serve", "model", fails=True)


@pytest.mark.slow
def test_command_listens_on_loopback_and_logs_no_text(model_directory):
    command = [sys.executable, "-m", "spacy", "weak", "serve", model_directory, "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            (port,) = re.findall(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())
            response = send_request(int(port), {"texts": [f"goal {SECRET}"]}, f"/predict?{SECRET}")
            send_request(int(port), {"texts": SECRET})
        finally:
            process.send_signal(signal.SIGTERM)
        output = process.stdout.read()
    assert (get_labels(response), output, process.returncode) == (["sports"], "", 0)

"""Fixtures and clients for the tests of the annotation page."""

import csv
import json
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support import LABELS, MARKUP, make_corpus

from spacy_weak.annotation.annotation_job import AnnotationJob
from spacy_weak.annotation.server import AnnotationServer, create_app
from spacy_weak.io.readers import InputOptions
from spacy_weak.pipeline.builder import PipelineBuilder

# Every second text looks like a spreadsheet formula and contains HTML.
GOLD = {
    f"={text} {MARKUP}" if index % 2 else text: label
    for index, (text, label) in enumerate(make_corpus())
}
ENCODER_SETTING = "components.weak_textcat.model.encoder"
BASE_URL = "http://127.0.0.1:8123"


@pytest.fixture(name="start_loop")
def start_loop_fixture(tiny_encoder_path, tmp_path, monkeypatch):
    """Return a function that runs `weak teach` up to its first fit. A second call is a restart."""
    monkeypatch.chdir(tmp_path)
    write_corpus(GOLD)

    def start_loop(labels=None, overwrite=False, **settings):
        overrides = {ENCODER_SETTING: tiny_encoder_path}
        labels = labels or ",".join(LABELS)
        loop = AnnotationJob(
            builder=PipelineBuilder("default", overrides, labels, "en", settings, None),
            corpus=InputOptions("texts.jsonl"),
            output_directory=Path("model"),
            overwrite=overwrite,
        ).create_loop()
        loop.refit()
        return loop

    return start_loop


class PageClient:
    """Sends the requests of one browser tab, without a socket. `state` is the last state seen."""

    def __init__(self, loop):
        self.client = create_app(loop, 8123, "secret").test_client()
        self.state = self.send_request("state")

    def send_request(self, path, body=None, status=200, **query):
        response = self.client.open(
            f"/{path}",
            method="GET" if body is None else "POST",
            query_string={"token": "secret", **query},
            json=body,
            base_url=BASE_URL,
        )
        assert response.status_code == status, response.json
        if "step" in response.json:
            self.state = response.json
        return response.json

    def answer_question(self, names="gold"):
        """Answer the current question, by default with its gold label, and return the question."""
        question = self.state["question"]
        names = [GOLD[question["text"]]] if names == "gold" else names
        self.send_request("answer", {"numbers": [question["number"]], "names": names})
        return question


def write_corpus(texts):
    Path("texts.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))


def write_sheet(rows):
    with Path("model-answers.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def read_sheet():
    with Path("model-answers.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def run_in_background(loop):
    threading.Thread(target=loop.run, daemon=True).start()


@contextmanager
def serve_page(loop):
    """Yield the page's URL. The loop does not run, so the suggestions are deterministic."""
    with closing(AnnotationServer(0)) as server:
        server.start(loop)
        yield server.url


def press_keys(page, *keys):
    """Press or type `keys`, and wait for the action that they trigger."""
    page.evaluate("last.textContent = ''")
    for key in keys:
        if key in ("Enter", "Escape", "Tab", "Space") or key.startswith("Alt+"):
            page.keyboard.press(key)
        else:
            page.keyboard.type(key)
    expect(page.locator("#last")).not_to_be_empty()

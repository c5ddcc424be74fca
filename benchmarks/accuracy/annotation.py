"""Answer the page of `weak teach` with gold labels, and compare with a fit that has an oracle.

This needs the `test` extra, and chromium on PATH.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from playwright.sync_api import Page, expect, sync_playwright

from ..common import processes, runner
from ..common.datasets import WORK_SUITE, Dataset, convert_to_examples, read_selected_sets
from ..common.options import BenchmarkError, get_seeds
from ..common.results import Row, average_rows

# A person answers more slowly than the model refits, so the script waits for a refit this often.
_ANSWERS_PER_REFIT = 10
_REFIT_TIMEOUT_MS = 600_000
_MAX_DISPLAYED_CHARACTERS = 16_000
# Records the time from a key press to the first frame that shows the next text.
_LATENCY_SCRIPT = """
window.latencies = [];
addEventListener("keydown", () => (window.pressed = performance.now()), true);
new MutationObserver(() => requestAnimationFrame(() => latencies.push(performance.now() - pressed)))
  .observe(document.getElementById("text"), { childList: true });
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--answers", type=int, default=100, help="answers to train on")
    parser.add_argument("--seeds", type=int, default=1, help="number of seeds")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for dataset in read_selected_sets(options, WORK_SUITE):
            fits = [
                measure_page(page, dataset, seed, options) | measure_oracle(dataset, seed, options)
                for seed in get_seeds(options)
            ]
            max_latency = max(fit["max_latency_ms"] for fit in fits)
            rows.append(average_rows(dataset.name, fits) | {"max_latency_ms": max_latency})
            yield rows[-1]
    yield average_rows("mean", rows)


def measure_page(page: Page, dataset: Dataset, seed: int, options: argparse.Namespace) -> Row:
    gold = {
        unicodedata.normalize("NFC", record.text)[:_MAX_DISPLAYED_CHARACTERS]: record.label
        for record in dataset.corpus
    }
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "spacy", "weak", "teach"]
        command += processes.write_training_inputs(dataset, Path(directory), options.encoder)
        command += ["--seed", str(seed), "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                if not (url := next((line for line in process.stdout if "?token=" in line), None)):
                    raise BenchmarkError("`weak teach` exited before it printed the page's URL.")
                page.goto(url.strip())
                latencies = submit_answers(page, gold, options.answers)
                page.click("#finish")
                expect(page.locator("#done")).to_contain_text("Saved.", timeout=_REFIT_TIMEOUT_MS)
                process.wait(30)
            finally:
                process.kill()
        textcat = spacy.load(Path(directory, "model")).get_pipe(runner.COMPONENT_NAME)
        return {
            "page_macro_f1": score_component(textcat, dataset),
            "median_latency_ms": np.median(latencies),
            "max_latency_ms": max(latencies),
        }


def submit_answers(page: Page, gold: dict[str, str], answer_count: int) -> list[float]:
    """Answer until `answer_count` training questions are done, and return the latencies in ms."""
    page.wait_for_selector("#card.teach")
    page.evaluate(_LATENCY_SCRIPT)
    answered_count = 0
    while answered_count < answer_count:
        card = page.locator("#card")
        number, purpose = card.get_attribute("data-number"), card.get_attribute("class")
        page.keyboard.press("/")
        page.keyboard.insert_text(gold[page.text_content("#text")])
        page.keyboard.press("Enter")
        expect(card).not_to_have_attribute("data-number", number)
        if purpose == "teach":
            answered_count += 1
            if answered_count % _ANSWERS_PER_REFIT == 0:
                status = page.locator("#status")
                expect(status).to_contain_text("has learned", timeout=_REFIT_TIMEOUT_MS)
    return page.evaluate("latencies")


def measure_oracle(dataset: Dataset, seed: int, options: argparse.Namespace) -> Row:
    textcat = runner.create_component(dataset, options.encoder)
    gold = dict(convert_to_examples(dataset.corpus))
    textcat.fit(
        dataset.corpus_texts,
        oracle=lambda texts: list(map(gold.get, texts)),
        budget=options.answers,
        seed=seed,
    )
    return {"oracle_macro_f1": score_component(textcat, dataset)}


def score_component(textcat: Any, dataset: Dataset) -> float:
    predicted = runner.predict_cached_labels(textcat, dataset.test_texts)
    return runner.compute_macro_f1(dataset.test_labels, predicted)

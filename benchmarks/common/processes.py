"""Run work in other processes, and measure time and memory."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from .datasets import Dataset
from .options import PROJECT_ROOT


def call_in_subprocess[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` in a new process, so that its peak memory is measured separately."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def run_python(*arguments: object, executable: str | Path = sys.executable) -> str:
    """Run a Python interpreter, and return its standard output."""
    command = [str(word) for word in (executable, *arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def run_spacy(*arguments: object) -> str:
    return run_python("-m", "spacy", *arguments)


def time_predictor(
    predictor: Callable, settings: dict, texts_path: Path, executable: str | None = None
) -> float:
    """Return the seconds that a predictor of `baselines` takes, in a new process."""
    script = PROJECT_ROOT / "benchmarks" / "common" / "baselines.py"
    # -P keeps this directory's datasets.py from shadowing the library of that name.
    arguments = "-P", script, predictor.__name__, texts_path, json.dumps(settings)
    return float(run_python(*arguments, executable=executable or sys.executable).split()[-1])


def write_training_inputs(dataset: Dataset, directory: Path, encoder: str | None) -> list[str]:
    """Write the corpus and labels, and return the arguments of `weak train` or `weak teach`.

    The arguments name `directory / "model"` as the output.
    """
    corpus_path, labels_path = directory / "corpus.jsonl", directory / "labels.json"
    corpus_path.write_text("".join(f"{json.dumps({'text': t})}\n" for t in dataset.corpus_texts))
    labels_path.write_text(json.dumps(dataset.labels))
    arguments = [corpus_path, directory / "model", "--labels", labels_path]
    arguments += ["--lang", dataset.language]
    if encoder:
        arguments += ["--components.weak_textcat.model.encoder", encoder]
    return list(map(str, arguments))


def measure_seconds(function: Callable, *arguments: Any) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def get_peak_gigabytes() -> float:
    """Return the peak resident memory of this process."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9

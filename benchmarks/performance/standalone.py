"""Compare a standalone wheel in a clean environment with the pipeline that it was exported from.

This needs Linux, to measure memory, and a package index for the wheel's dependencies.
"""

import argparse
import json
import sys
import tempfile
import venv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..common import processes
from ..common.datasets import Dataset, read_selected_sets
from ..common.results import Row, average_rows
from ..common.runner import compute_accuracy

_PACKAGE_NAME = "exported"
# The n-gram stage does not answer this text, so the encoder is loaded too.
_FIRST_PREDICTION_SCRIPT = "import spacy, sys; spacy.load(sys.argv[1])('Hello')"
_PREDICTION_SCRIPT = """
import json, pathlib, sys, time, spacy
nlp, texts = spacy.load(sys.argv[1]), json.loads(pathlib.Path(sys.argv[2]).read_text())
nlp("Hello")
start_time = time.perf_counter()
labels = [max(doc.cats, key=doc.cats.get) for doc in nlp.pipe(texts)]
seconds = time.perf_counter() - start_time
kibibytes = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(json.dumps([labels, seconds, int(kibibytes) * 1024 / 1e6]))
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", default="default")
    parser.add_argument("--test-size", type=int, default=1000)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as environment:
        for dataset in read_selected_sets(options):
            dataset = dataset.sample(None, options.test_size, options.seed)
            with tempfile.TemporaryDirectory() as directory:
                rows.append(measure_dataset(dataset, Path(directory), Path(environment), options))
            yield rows[-1]
    yield average_rows("mean", rows)


def install_wheel(wheel_path: Path, environment: Path) -> Path:
    """Install the wheel in a virtual environment, created if needed, and return its Python."""
    if not (executable := environment / "bin" / "python").exists():
        venv.create(environment, symlinks=True, with_pip=True)
    run_pip = partial(processes.run_python, "-m", "pip", "--quiet", executable=executable)
    run_pip("uninstall", "--yes", _PACKAGE_NAME)
    run_pip("install", wheel_path)
    return executable


def measure_dataset(
    dataset: Dataset, directory: Path, environment: Path, options: argparse.Namespace
) -> Row:
    arguments = processes.write_training_inputs(dataset, directory, options.encoder)
    arguments += ["--config", options.config, "--seed", str(options.seed), "--no-report"]
    processes.run_spacy("weak", "train", *arguments)
    model_directory, output_directory = directory / "model", directory / "out"
    processes.run_spacy(
        "weak", "export", model_directory, output_directory, "--name", _PACKAGE_NAME
    )
    wheel_python = install_wheel(next(output_directory.glob("*.whl")), environment)
    (texts_path := directory / "texts.json").write_text(json.dumps(dataset.test_texts))
    megabytes = sum(path.lstat().st_size for path in environment.rglob("*")) / 1e6
    row, predicted = {"name": dataset.name, "installed_megabytes": megabytes}, {}
    for variant, executable, model in (
        ("pipeline", sys.executable, model_directory),
        ("wheel", wheel_python, _PACKAGE_NAME),
    ):
        run_script = partial(processes.run_python, "-c", executable=executable)
        row[f"{variant}_startup_seconds"] = min(
            processes.measure_seconds(run_script, _FIRST_PREDICTION_SCRIPT, model) for _ in range(2)
        )
        output = run_script(_PREDICTION_SCRIPT, model, texts_path)
        predicted[variant], seconds, row[f"{variant}_peak_megabytes"] = json.loads(output)
        row[f"{variant}_texts_per_second"] = len(dataset.test) / seconds
        row[f"{variant}_accuracy"] = compute_accuracy(dataset.test_labels, predicted[variant])
    return row | {
        "agreement": compute_accuracy(predicted["pipeline"], predicted["wheel"]),
        "speedup": row["wheel_texts_per_second"] / row["pipeline_texts_per_second"],
    }

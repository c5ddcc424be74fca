"""Prediction on a Ray cluster, for a directory of files: `weak predict --ray`."""

import json
import logging
import os
import shutil
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from spacy.cli._util import import_code

from ..errors import InputError, format_error
from ..io.atomic_write import get_file_state, write_atomically
from ..io.byte_source import get_file_format, is_standard_stream
from ..io.output_validation import check_output_path
from ..io.readers import InputOptions
from ..utils.formatting import format_count
from ..utils.progress import show_progress
from .batch_prediction import write_predictions
from .column_selection import read_table_for_pipeline
from .loading import load_pipeline
from .prediction.sentence_rows import resolve_sentence_mode, split_into_sentences
from .prediction.statistics import PredictionStatistics

_FORMATS = (".parquet", ".jsonl", ".ndjson")


def predict_directory(
    model: str,
    options: InputOptions,
    output_directory: Path,
    *,
    address: str,
    device: str | None,
    code_path: Path | None,
    min_score: float | None,
    label_set: str | None = None,
    sentences: bool | None = None,
) -> str:
    """Predict every file under `options.path` on the cluster at `address`, and return a summary.

    Each input file has an output file of the same name, so only one file is repeated if a worker
    is lost.
    """
    start_time = time.perf_counter()
    input_directory = Path(options.path).resolve()
    file_names = _list_input_files(input_directory)
    _check_output_directory(output_directory, input_directory, code_path)
    # Workers have their own working directories, so they need absolute paths.
    model = str(Path(model).resolve()) if Path(model).is_dir() else model
    sentences = resolve_sentence_mode(load_pipeline(model, None, min_score, label_set), sentences)
    expected_state = get_file_state(output_directory)
    statistics = PredictionStatistics()
    with (
        _open_cluster(address) as ray,
        write_atomically(output_directory, expected_state) as temporary_directory,
        show_progress("Predicting", len(file_names), "files") as progress,
    ):
        temporary_directory.mkdir()
        worker_arguments = {
            "model": model,
            "options": replace(options, path=input_directory),
            "output_directory": temporary_directory,
            "device": device,
            "min_score": min_score,
            "label_set": label_set,
            "sentences": sentences,
            "code_path": code_path and code_path.resolve(),
        }
        use_gpus = bool(device and "cuda" in device)
        for file_statistics in _run_workers(ray, file_names, worker_arguments, use_gpus):
            statistics.add(file_statistics)
            progress.update()
        if not statistics.row_count:
            raise InputError(f"Expected rows in '{input_directory}', but its files hold none.")
        # Remove the partial output of killed workers.
        for path in list(temporary_directory.rglob(".*")):
            shutil.rmtree(path, ignore_errors=True)
    seconds = time.perf_counter() - start_time
    detail = f"from {format_count(len(file_names), 'file')}"
    return statistics.summarize(output_directory, seconds, detail)


def _list_input_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the Parquet and JSONL files under `directory`.

    Paths with a component that starts with "." or "_" are skipped. Raise `InputError` if no file
    remains.
    """
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    # Spark and similar tools write marker and checksum files, whose names start with . or _.
    data_paths = (path for path in paths if not any(name[0] in "._" for name in path.parts))
    if names := sorted(str(path) for path in data_paths if get_file_format(path) in _FORMATS):
        return names
    raise InputError(
        f"Expected a directory of Parquet or JSONL files for --ray, but '{directory}' is not one. "
        "Pass the directory, or omit --ray."
    )


def _check_output_directory(path: Path, input_directory: Path, code_path: Path | None) -> None:
    """Raise `InputError` unless `path` is a new or empty directory outside `input_directory`."""
    is_occupied = path.exists() and (not path.is_dir() or any(path.iterdir()))
    if is_occupied or is_standard_stream(path) or path.resolve().is_relative_to(input_directory):
        raise InputError(
            f"Expected a new or empty directory outside the input as OUTPUT, but got '{path}'. "
            "Choose another directory."
        )
    check_output_path(path, [code_path])


@contextmanager
def _open_cluster(address: str) -> Iterator[Any]:
    """Yield the connected `ray` module, convert its errors to `InputError`, and disconnect."""
    ray = _connect_to_cluster(address)
    try:
        yield ray
    except ray.exceptions.RayError as error:
        raise InputError(
            f"Expected the workers to finish, but Ray failed: {format_error(error)}. Nothing was "
            "written. Every node needs spacy-weak, and the same paths to the pipeline and the data."
        ) from error
    finally:
        ray.shutdown()


def _connect_to_cluster(address: str) -> Any:
    """Connect to a running cluster, and return the `ray` module."""
    try:
        import ray.data
    except ImportError:
        raise InputError(
            "Expected Ray Data for --ray, but it is missing. Run: pip install 'spacy-weak[ray]'"
        ) from None
    if address.strip() in ("", "local"):
        raise InputError(
            f"Expected a running cluster's address, or auto, but got --ray {address!r}. "
            "On one machine, omit --ray: `predict` uses all its cores."
        )
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Expected a Ray cluster at {address!r}, but could not connect: {format_error(error)}. "
            "Check the address with `ray status`."
        ) from error
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


def _run_workers(
    ray: Any, file_names: list[str], worker_arguments: dict[str, Any], use_gpus: bool
) -> Iterator[PredictionStatistics]:
    """Distribute the files over a pool of `_Worker` actors, and iterate over their results."""
    resource = "GPU" if use_gpus else "CPU"
    if not ray.cluster_resources().get(resource):
        warnings.warn(
            f"The cluster has no {resource} yet, so this waits for a node with one. If the cluster "
            "does not scale up, stop with Ctrl-C and check --device.",
            stacklevel=2,
        )
    files = ray.data.from_items(file_names, override_num_blocks=len(file_names))
    # Ray limits the pool to the cluster's resources, and requests more from an autoscaler.
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=len(file_names))
    results = files.map(
        _Worker,
        fn_constructor_kwargs=worker_arguments,
        compute=pool,
        num_cpus=1,
        num_gpus=int(use_gpus),
    )
    return map(_decode_result, results.iter_rows())


def _decode_result(row: dict[str, str]) -> PredictionStatistics:
    """Return the statistics in a row that `_Worker` returned, or raise its `InputError`."""
    result = json.loads(row["result"])
    if "error" in result:
        raise InputError(result["error"])
    return PredictionStatistics(**result)


class _Worker:
    """A Ray actor that loads the pipeline once and predicts on one core."""

    def __init__(
        self,
        *,
        model: str,
        options: InputOptions,
        output_directory: Path,
        device: str | None = None,
        min_score: float | None = None,
        label_set: str | None = None,
        sentences: bool = False,
        code_path: Path | None = None,
    ) -> None:
        # Ray limits the thread count of other libraries, but not of the tokenizer.
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        import_code(code_path)
        self._nlp = load_pipeline(model, device, min_score, label_set)
        self._sentences = sentences
        self._options = options
        self._output_directory = output_directory

    def __call__(self, row: dict[str, str]) -> dict[str, str]:
        """Predict the file `row["item"]`, and return its statistics or error as JSON."""
        try:
            result = vars(self._predict_file(row["item"]))
        except InputError as error:
            result = {"error": str(error)}
        return {"result": json.dumps(result)}

    def _predict_file(self, name: str) -> PredictionStatistics:
        """Write the predictions for the input file `name`. A file with no rows gets no output."""
        options = replace(self._options, path=Path(self._options.path, name))
        table = read_table_for_pipeline(self._nlp, options)
        if not table.row_count:
            return PredictionStatistics()
        if self._sentences:
            table = split_into_sentences(table, self._nlp.lang or "xx")
        return write_predictions(self._nlp, options, table, self._output_directory / name)

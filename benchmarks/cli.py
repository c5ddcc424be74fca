"""Parse the command line, run one benchmark and write its result file.

A benchmark is a module with `add_arguments(parser)` and `run_benchmark(options)`, which yields
result rows. Only the selected module is imported, because importing spaCy takes seconds.
"""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from .common import results
from .common.options import BenchmarkError, create_common_parser, set_environment_variable

BENCHMARK_GROUPS = {
    "default_suites": "accuracy",
    "methods": "accuracy",
    "robustness": "accuracy",
    "few_shot": "accuracy",
    "oracle": "accuracy",
    "annotation": "accuracy",
    "noisy_text": "accuracy",
    "taxonomy": "accuracy",
    "counting": "accuracy",
    "selective_prediction": "accuracy",
    "label_audit": "accuracy",
    "privacy": "accuracy",
    "discovery": "accuracy",
    "warm_start": "accuracy",
    "throughput": "performance",
    "fast_model": "performance",
    "latency": "performance",
    "label_sets": "performance",
    "standalone": "performance",
    "serving": "performance",
    "hyperparameter_search": "tuning",
}


def import_benchmark(name: str) -> ModuleType:
    return import_module(f".{BENCHMARK_GROUPS[name]}.{name}", __package__)


def create_parser(name: str) -> argparse.ArgumentParser:
    """Return the parser of the common options and those of benchmark `name`."""
    module = import_benchmark(name)
    parser = argparse.ArgumentParser(
        f"python -m benchmarks {name}",
        description=module.__doc__,
        parents=[create_common_parser()],
    )
    parser.add_argument("data_directory", type=Path, help="has a subdirectory per data set")
    module.add_arguments(parser)
    return parser


def get_changed_arguments(
    parser: argparse.ArgumentParser, options: argparse.Namespace
) -> dict[str, Any]:
    """Return the options that differ from their defaults, except the input and output paths."""
    return {
        name: str(value) if isinstance(value, Path) else value
        for name, value in vars(options).items()
        if name not in ("data_directory", "output") and value != parser.get_default(name)
    }


def run_and_save(name: str, argv: list[str]) -> None:
    """Run benchmark `name`, print each row as it is measured, and write the result file."""
    # Libraries size their thread pools on import, so the affinity is set first.
    if core_count := create_common_parser().parse_known_args(argv)[0].cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:core_count])
    parser = create_parser(name)
    options = parser.parse_args(argv)
    result = results.Result.create(name, get_changed_arguments(parser, options), options.seed)
    # The arguments alone decide whether the teacher runs, so that they describe the result.
    with set_environment_variable("SPACY_WEAK_TEACHER", "off" if options.no_teacher else None):
        for row in import_benchmark(name).run_benchmark(options):
            print(results.format_row(row), flush=True)
            result.rows.append(row)
    if not result.rows:
        raise BenchmarkError("Nothing was measured, so no result file was written.")
    path = options.output or results.get_result_path(result.command)
    result.write(path)
    print(f"Wrote {path}")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        usage="%(prog)s NAME DATA_DIRECTORY [OPTIONS]\n       %(prog)s tables",
        description="Run a benchmark, or regenerate the documentation's tables from the results.",
        epilog="For a benchmark's options, run: python -m benchmarks NAME --help",
    )
    names = [*BENCHMARK_GROUPS, "tables"]
    parser.add_argument("name", choices=names, metavar="NAME", help=", ".join(names))
    name = parser.parse_args(argv[:1]).name
    try:
        if name == "tables":
            parser.parse_args(argv)
            # Imported here, because srsly loads NumPy, which must wait for --cores.
            from .common.result_tables import update_documents

            update_documents()
        else:
            run_and_save(name, argv[1:])
    except BenchmarkError as error:
        sys.exit(str(error))

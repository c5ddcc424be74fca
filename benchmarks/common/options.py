"""The options of every benchmark, and the environment that they set."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]


class BenchmarkError(Exception):
    """An error in the arguments or data, which is printed without a traceback."""


def create_common_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--sets", type=split_commas, help="data set names, separated by commas")
    parser.add_argument("--encoder", help="replace the model's encoder")
    parser.add_argument("--no-teacher", action="store_true", help="fit without the teacher")
    parser.add_argument("--seed", type=int, default=0, help="the seed, or the first of several")
    parser.add_argument("--cores", type=int, help="run on this many CPU cores (Linux only)")
    parser.add_argument("--output", type=Path, help="result file (default: in benchmarks/results)")
    return parser


def add_held_out_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--held-out", action="store_true", help="score on a quarter of the corpus, not on test rows"
    )


def add_cache_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", help="cache directory (default: an empty one for each fit)")


def split_commas(text: str) -> list[str]:
    return text.split(",")


def create_list_parser(choices: Collection[str]) -> Callable[[str], list[str]]:
    """Return an argparse type that accepts a comma-separated list of `choices`."""

    def parse_list(text: str) -> list[str]:
        if not set(values := split_commas(text)) <= set(choices):
            raise argparse.ArgumentTypeError(f"expected {', '.join(choices)}, but got {text!r}")
        return values

    return parse_list


def get_seeds(options: argparse.Namespace) -> range:
    """Return `options.seeds` consecutive seeds, starting at `options.seed`."""
    return range(options.seed, options.seed + options.seeds)


def check_installed(module_name: str) -> bool:
    """Return whether a baseline's library is installed, and print a message if it is not."""
    if find_spec(module_name):
        return True
    print(
        f'Skipping {module_name}: not installed. Run pip install ".[benchmark]".', file=sys.stderr
    )
    return False


@contextmanager
def set_environment_variable(name: str, value: str | None) -> Iterator[None]:
    """Set the variable within the block, or unset it if `value` is None."""
    previous_value = os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if previous_value is not None:
            os.environ[name] = previous_value


@contextmanager
def use_cache_directory(directory: str | None = None) -> Iterator[None]:
    """Use `directory` as the encoding cache within the block, or an empty temporary directory."""
    with (
        tempfile.TemporaryDirectory() as empty_directory,
        set_environment_variable("SPACY_WEAK_CACHE", directory or empty_directory),
    ):
        yield

"""Result files: one JSON file per command, which the next run of that command replaces."""

import hashlib
import json
import os
import platform
import re
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from .options import PROJECT_ROOT

RESULTS_DIRECTORY = PROJECT_ROOT / "benchmarks" / "results"
_MAX_FILE_STEM_LENGTH = 120

# A `name` that is unique within its file, and measurements. Scores and rates are percentages.
Row = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """The contents of a result file.

    arguments (dict): The options that differ from their defaults.
    source (str): "run", or "transcribed" for figures that were copied from the documentation.
        A transcribed result has only the published fields, and the commit that published them.
    """

    benchmark: str
    arguments: dict[str, Any]
    seed: int | None
    commit: str | None
    cpu: str | None
    source: str
    rows: list[Row]

    @classmethod
    def create(cls, benchmark: str, arguments: dict[str, Any], seed: int) -> Result:
        """Return an empty result for a run on this machine, at the current commit."""
        return cls(benchmark, arguments, seed, get_commit(), describe_cpu(), "run", [])

    @classmethod
    def read(cls, path: Path) -> Result:
        return cls(**json.loads(path.read_text("utf-8")))

    def write(self, path: Path) -> None:
        # NumPy scalars other than float64 are not JSON serializable.
        text = json.dumps(asdict(self), indent=2, default=lambda scalar: scalar.item())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n", "utf-8")

    @property
    def command(self) -> str:
        """The benchmark's name and its options, without the data directory."""
        words = [self.benchmark]
        for name, value in self.arguments.items():
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(",".join(value) if isinstance(value, list) else str(value))
        return shlex.join(words)


def get_result_path(command: str) -> Path:
    """Return the result file of `command`, regardless of the order of its options."""
    benchmark, *options = command.split(" --")
    stem = "--".join(re.sub(r"\W+", "-", text).strip("-") for text in (benchmark, *sorted(options)))
    if len(stem) > _MAX_FILE_STEM_LENGTH:
        stem = f"{stem[:_MAX_FILE_STEM_LENGTH]}-{hashlib.sha256(stem.encode()).hexdigest()[:8]}"
    return RESULTS_DIRECTORY / f"{stem}.json"


def get_commit() -> str | None:
    """Return the abbreviated commit, with "-dirty" if code differs from it; None outside Git."""

    def run_git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=PROJECT_ROOT, capture_output=True, text=True, check=True
        ).stdout.strip()

    try:
        commit = run_git("rev-parse", "--short=7", "HEAD")
        changes = run_git("status", "--porcelain", "--", ":!benchmarks/results", ":!*.md")
    except OSError, subprocess.CalledProcessError:
        return None
    return f"{commit}-dirty" if changes else commit


def describe_cpu() -> str:
    """Return the CPU's model name and the number of cores that this process may use."""
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    model_name = match[1] if match else platform.processor() or platform.machine()
    core_count = os.process_cpu_count()
    return f"{model_name}, {core_count} {'core' if core_count == 1 else 'cores'}"


def average_rows(name: str, rows: Sequence[Row]) -> Row:
    """Return a row with the mean of each numeric field of `rows`."""
    fields = [key for key, value in rows[0].items() if not isinstance(value, str | list | None)]
    return {"name": name} | {key: fmean(row[key] for row in rows) for key in fields}


def format_row(row: Row) -> str:
    """Format a row as one line of progress output."""
    fields = (
        f"{key}={round(float(value), 3) if hasattr(value, 'is_integer') else value}"
        for key, value in row.items()
        if key != "name"
    )
    return f"{row['name']}: {', '.join(fields)}"

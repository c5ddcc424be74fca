"""The documentation's tables agree with the result files."""

import shlex

import pytest

from benchmarks.cli import create_parser, get_changed_arguments
from benchmarks.common import results
from benchmarks.common.options import BenchmarkError
from benchmarks.common.result_tables import DOCUMENT_PATHS, render_table, replace_tables
from benchmarks.common.results import RESULTS_DIRECTORY, Result, get_result_path

TABLE = {
    "run": "example",
    "rows": ["seen", "unseen"],
    "columns": [
        {"title": "F1", "field": "f1", "teacher": True},
        {"title": "Gain", "field": "f1", "minus": "baseline", "format": "{:+.0f}"},
    ],
}


@pytest.fixture
def write_result(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS_DIRECTORY", tmp_path)
    return lambda rows: Result("example", {}, 0, "abc1234", "A CPU", "run", rows).write(
        get_result_path("example")
    )


@pytest.mark.parametrize("path", DOCUMENT_PATHS, ids=lambda path: path.name)
def test_document_tables_are_up_to_date(path):
    text = path.read_text("utf-8")
    assert replace_tables(text) == text, "Run: python -m benchmarks tables"


def test_rerunning_a_published_command_replaces_its_result_file():
    for path in RESULTS_DIRECTORY.glob("*.json"):
        result = Result.read(path)
        parser = create_parser(result.benchmark)
        options = parser.parse_args(["data", *shlex.split(result.command)[1:]])
        assert get_changed_arguments(parser, options) == result.arguments
        assert get_result_path(result.command) == path


def test_table_shows_fields_markers_and_source(write_result):
    write_result(
        [
            {"name": "unseen", "f1": 50, "baseline": 53},
            {"name": "seen", "f1": 71.26, "baseline": 60},
        ]
    )
    assert render_table(TABLE, ["seen"]).splitlines()[2:] == [
        "| seen | 71.3‡ | +11 |",
        "| unseen | 50.0 | -3 |",
        "",
        "- `example` (A CPU; run at commit abc1234)",
    ]


def test_table_rejects_a_run_that_lacks_a_row(write_result):
    write_result([{"name": "seen", "f1": 71, "baseline": 60}])
    with pytest.raises(BenchmarkError, match="no 'f1' in row 'unseen'"):
        render_table(TABLE, [])

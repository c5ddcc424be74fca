"""Generate the documentation's tables from result files, as benchmarks/tables.yml specifies."""

import re
from collections.abc import Iterable
from typing import Any

import srsly

from .options import PROJECT_ROOT, BenchmarkError
from .results import Result, get_result_path

DOCUMENT_PATHS = (PROJECT_ROOT / "docs" / "benchmark.md", PROJECT_ROOT / "README.md")
_SPECIFICATION_PATH = PROJECT_ROOT / "benchmarks" / "tables.yml"
_TABLE_BLOCK = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end table -->)", re.DOTALL)

Settings = dict[str, Any]


def update_documents() -> None:
    for path in DOCUMENT_PATHS:
        text = path.read_text("utf-8")
        if (updated_text := replace_tables(text)) != text:
            path.write_text(updated_text, "utf-8")
            print(f"Updated {path}")


def replace_tables(document: str) -> str:
    """Return `document` with the text between each pair of table markers regenerated."""
    specification = srsly.read_yaml(_SPECIFICATION_PATH)

    def replace_table(match: re.Match) -> str:
        if match[2] not in specification["tables"]:
            raise BenchmarkError(f"Table {match[2]!r} is not defined in {_SPECIFICATION_PATH}.")
        table = render_table(specification["tables"][match[2]], specification["teacher_overlap"])
        return f"{match[1]}\n{table}\n\n{match[3]}"

    return _TABLE_BLOCK.sub(replace_table, document)


def render_table(table: Settings, teacher_overlap: list[str]) -> str:
    """Render a Markdown table, and list the command, CPU and commit of each result in it."""
    titles = [table.get("header", "Data set"), *(column["title"] for column in table["columns"])]
    lines, results = [_join_cells(titles), _join_cells(["---"] * len(titles))], {}
    for row in table["rows"]:
        row = {"name": row} if isinstance(row, str) else row
        cells = [row.get("title") or row["name"]]
        for column in table["columns"]:
            settings = table | column | row
            if column["title"] not in row.get("only", titles):
                cells.append("")
            elif "text" in column:
                cells.append(str(row.get(column["text"], "")))
            else:
                parts = settings["run"], column.get("options"), row.get("options")
                command = " ".join(filter(None, parts))
                result = results.setdefault(command, _read_result(command))
                cells.append(_format_cell(result, settings, teacher_overlap))
        lines.append(_join_cells(cells))
    if table.get("show_sources", True):
        lines += ["", *_describe_sources(results.values())]
    return "\n".join(lines)


def _read_result(command: str) -> Result:
    if not (path := get_result_path(command)).exists():
        raise BenchmarkError(f"{path} is missing. Run the benchmark: {command}")
    return Result.read(path)


def _format_cell(result: Result, settings: Settings, teacher_overlap: list[str]) -> str:
    rows = {row["name"]: row for row in result.rows}
    name = settings["name"] + settings.get("suffix", "")
    if (value := rows.get(name, {}).get(settings["field"])) is None:
        if result.source == "transcribed":
            return ""
        raise BenchmarkError(f"`{result.command}` has no {settings['field']!r} in row {name!r}.")
    if "minus" in settings:
        value -= rows[name][settings["minus"]]
    has_overlap = settings.get("overlap", settings["name"] in teacher_overlap)
    marker = "‡" if has_overlap and settings.get("teacher") else ""
    return settings.get("format", "{:.1f}").format(value) + marker


def _describe_sources(results: Iterable[Result]) -> list[str]:
    """Return a list item for each combination of CPU, commit and source."""
    commands: dict[str, list[str]] = {}
    for result in results:
        is_copied = result.source == "transcribed"
        verb = "figures copied from the documentation at" if is_copied else "run at"
        origin = f"{result.cpu or 'CPU not recorded'}; {verb} commit {result.commit or 'unknown'}"
        commands.setdefault(origin, []).append(f"`{result.command}`")
    return [f"- {', '.join(names)} ({origin})" for origin, names in commands.items()]


def _join_cells(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"

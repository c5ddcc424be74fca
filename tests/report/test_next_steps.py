"""The commands that the report tells the user to paste."""

import html
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest
from support import LABELS, TEXTS
from teach_page import ENCODER_SETTING

from spacy_weak.annotation.annotation_job import AnnotationJob
from spacy_weak.io.readers import InputOptions, PairColumns
from spacy_weak.report import next_steps
from spacy_weak.report.next_steps import CommandContext


def get_commands(**context):
    steps = CommandContext(**context).list_steps(is_measured=False)
    return {step.name: step.command for step in steps}


def test_every_command_of_report_runs_as_pasted(cli, tiny_encoder_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus_path = Path("it's $(a) <b>.data")
    corpus_path.write_text("id,my note\n" + "".join(f"é,{text}\n" for text in TEXTS), "cp1250")
    options = ["--labels", ", ".join(LABELS), f"--{ENCODER_SETTING}", tiny_encoder_path]
    options += ["--text-column", "my note", "--format", "csv", "--encoding", "cp1250"]
    cli("weak", "train", corpus_path, "./-my model", *options)
    loops = []
    monkeypatch.setattr(
        AnnotationJob, "run", lambda job, **_: loops.append(job.create_loop()) or []
    )
    page = Path("-my model-report.html").read_text("utf-8")
    for command in re.findall("<pre>(.*)</pre>", page):
        arguments = shlex.split(html.unescape(command))
        assert arguments[:4] == ["python", "-m", "spacy", "weak"]
        cli(*arguments[3:])
        if arguments[4] == "review":
            workbook = openpyxl.load_workbook("-my model-measure.xlsx")
            for row in range(2, 102):
                workbook.worksheets[0].cell(row, 3, "ok")
            workbook.save("-my model-measure.xlsx")
    assert Path("-my model-predictions.csv").exists()
    assert Path("-my model-counts.html").exists()
    assert loops[0].session.labels.names == tuple(LABELS)


def test_standard_input_becomes_placeholder():
    assert " model CORPUS " in get_commands(corpus=InputOptions("-"))["review"]


@pytest.mark.parametrize("can_correct_counts", [True, False])
def test_count_is_checked_only_by_enough_answers(can_correct_counts):
    context = CommandContext(answers_path=Path("a.csv"), can_correct_counts=can_correct_counts)
    (step,) = [step for step in context.list_steps(is_measured=True) if step.name == "count"]
    assert ("--checked a.csv" in step.command) == can_correct_counts


def test_label_set_is_named_in_every_command():
    assert all("--label-set topic" in line for line in get_commands(label_set="topic").values())


def test_pairs_have_no_teach_step():
    assert "teach" not in get_commands(corpus=InputOptions("a.csv", PairColumns("a", "b")))


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (r"C:\data\a.csv", r"C:\data\a.csv"),
        ("R&D, sales", '"R&D, sales"'),
        ('"a"', '"""a"""'),
        ("my data\\", '"my data\\\\"'),
    ],
)
def test_windows_argument_has_double_quotes(monkeypatch, argument, expected):
    monkeypatch.setattr(next_steps, "os", SimpleNamespace(name="nt"))
    assert next_steps.quote_argument(argument) == expected

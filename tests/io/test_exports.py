"""Exports of survey tools, issue trackers and APIs."""

import csv
import json

import openpyxl
import pytest

from spacy_weak.errors import InputError
from spacy_weak.io.readers import InputOptions, read_corpus, read_table
from spacy_weak.labels import LabelSet
from spacy_weak.utils import limits

TEXTS = ["cold tea", "no milk"]
RECORDS = [{"id": index, "body": text} for index, text in enumerate(TEXTS)]
QUALTRICS_NAMES = ["StartDate", "ResponseId", "Q1"]
IMPORT_IDS = [json.dumps({"ImportId": name}) for name in ("startDate", "_recordId", "QID1_TEXT")]
SURVEY_HEADERS = [
    [QUALTRICS_NAMES, ["Start Date", "Response ID", "Why?"], IMPORT_IDS],
    [QUALTRICS_NAMES, ["Start Date", "Response ID", "Why?"]],
    [QUALTRICS_NAMES, ["Startdatum", "Antwort-ID", "Warum?"]],
    [QUALTRICS_NAMES, IMPORT_IDS],
    [["Respondent ID", "Collector ID", "Q1"], ["", "", "Open-Ended Response"]],
    [["Respondent ID", "Collector ID", "Q1"], ["", "", "Other (please specify)"]],
    [["Date", "Name", "Q1"], ["", "", "Open-Ended Response"]],
]


@pytest.fixture(params=["a.csv", "a.xlsx"])
def write_grid(request, tmp_path):
    def write(rows):
        path = tmp_path / request.param
        if path.suffix == ".csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(rows)
        else:
            workbook = openpyxl.Workbook()
            for row in rows:
                workbook.active.append([cell or None for cell in row])
            workbook.save(path)
        return path

    return write


@pytest.mark.parametrize("header_rows", SURVEY_HEADERS)
@pytest.mark.parametrize("export_count", [1, 2])
def test_survey_header_rows_are_kept_without_text(write_grid, header_rows, export_count):
    rows = [*header_rows, *(["2024-05-01", "R_1a", text] for text in TEXTS)] * export_count
    table = read_table(write_grid(rows), "Q1")
    assert table.read_texts() == ([""] * (len(header_rows) - 1) + TEXTS) * export_count


def test_survey_header_rows_are_not_gold_labels(write_grid):
    rows = [["Respondent ID", "text", "label"], ["", "Open-Ended Response", "Response"]]
    table = read_table(write_grid([*rows, ["1", "cold tea", "food"]]))
    assert table.read_labelled(LabelSet.parse(["food", "staff"])) == [("cold tea", ["food"])]


def test_first_response_with_blank_id_is_a_text(write_grid):
    rows = [["Respondent ID", "text"], ["", TEXTS[0]], ["2", TEXTS[1]]]
    assert read_corpus(write_grid(rows)) == TEXTS


@pytest.mark.parametrize("text_column", [None, "Comment", "comment", ["Comment", "Comment_3"]])
def test_repeated_text_columns_are_joined(write_grid, text_column):
    path = write_grid([["Key", *["Comment"] * 3], ["A-1", "a", "b", "c"], ["A-2", "", "d", ""]])
    assert read_corpus(path, text_column) == ["a\nb\nc", "d"]


def test_numbered_name_selects_one_repeated_column(write_grid):
    assert read_corpus(write_grid([["text", "text"], ["a", "b"]]), "text_2") == ["b"]


def test_repeated_label_columns_are_joined(write_grid):
    path = write_grid([["text", "Labels", "Labels"], ["a", "x", "y"], ["b", "", "y"], ["c"]])
    labels = LabelSet.parse(["x", "y"], exclusive=False)
    assert read_table(path).read_labelled(labels) == [("a", ["x", "y"]), ("b", ["y"])]


def test_repeated_metadata_columns_are_joined(write_grid):
    path = write_grid([["text", "Tag", "Tag"], ["a", "x", "y"], ["b", "", ""]])
    assert InputOptions(path, meta_column="tag").read_corpus_with_meta()[1] == [
        {"Tag": ["x", "y"]},
        {},
    ]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"count": 2, "items": RECORDS, "next": None},
        {"data": {"errors": [], "items": RECORDS}, "users": [{"id": 1, "name": "Eve"}]},
        {"content": RECORDS},
        {"message": "OK", "data": [{"text": text} for text in TEXTS]},
        {"texts": TEXTS},
    ],
)
def test_wrapped_json_records_are_read(tmp_path, document, indent):
    (tmp_path / "a.json").write_text(json.dumps(document, indent=indent))
    assert read_corpus(tmp_path / "a.json") == TEXTS


def test_wrapped_json_is_not_limited_to_one_row_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_CHARACTERS", 1000)
    (tmp_path / "a.json").write_text(json.dumps({"items": RECORDS * 5000}))
    assert read_corpus(tmp_path / "a.json") == TEXTS * 5000


@pytest.mark.parametrize("other", [{"users": [{"body": "x"}]}, {"body": "x"}])
def test_ambiguous_json_array_is_selected_by_sheet(tmp_path, other):
    (tmp_path / "a.json").write_text(json.dumps({**other, "data": {"items": RECORDS}}))
    with pytest.raises(InputError, match=r"'data\.items'.* --sheet"):
        read_corpus(tmp_path / "a.json")
    assert InputOptions(tmp_path / "a.json", sheet="data.items").read_corpus() == TEXTS


@pytest.mark.parametrize("record_count", [1, 2])
def test_json_record_with_nested_array_is_not_unwrapped(tmp_path, record_count):
    record = {"text": "cold tea", "spans": [{"text": "tea"}]}
    (tmp_path / "a.json").write_text(f"{json.dumps(record)}\n" * record_count)
    assert read_table(tmp_path / "a.json").rows == [record] * record_count


def test_truncated_wrapped_json_is_refused(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"items": RECORDS})[:-2])
    with pytest.raises(InputError, match="still open"):
        read_corpus(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (f"tea{separator}milk", ["tea", "milk"])
            for separator in ("|", "#", "; ", ", ", "\n", " / ")
        ),
        ("['tea', 'milk']", ["tea", "milk"]),
        ("#tea #milk", ["tea", "milk"]),
        ("C#", ["C#"]),
        ("C##tea", ["tea", "C#"]),
        ("pots, pans, tea", ["tea", "pots, pans"]),
    ],
)
def test_joined_gold_labels_are_split(write_grid, cell, expected):
    labels = LabelSet.parse(["tea", "milk", "C#", "pots, pans"], exclusive=False)
    table = read_table(write_grid([["text", "label"], ["a", cell]]))
    assert table.read_labelled(labels) == [("a", expected)]


@pytest.mark.parametrize(
    ("cell", "exclusive", "message"),
    [
        ("tea#milk", True, "--multi-label"),
        ("tea#mlik", False, "got 'mlik'"),
        ("tea~milk", False, r"Join several with '\|'"),
    ],
)
def test_invalid_joined_gold_labels_name_the_cause(write_grid, cell, exclusive, message):
    table = read_table(write_grid([["text", "label"], ["a", cell]]))
    with pytest.raises(InputError, match=message):
        table.read_labelled(LabelSet.parse(["tea", "milk"], exclusive))


def test_question_type_column_does_not_mark_a_header_row(write_grid):
    rows = [["id", "type", "text"], *(["1", "Open-Ended Response", text] for text in TEXTS)]
    assert read_corpus(write_grid(rows)) == TEXTS

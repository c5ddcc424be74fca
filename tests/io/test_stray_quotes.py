"""Stray quotes that enclose rows are refused, and real multi-line cells are read."""

import csv

import pytest

from spacy_weak.errors import InputError
from spacy_weak.io.readers import read_corpus


@pytest.mark.parametrize("separator", [",", ";", ", "])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("content", "last_line"),
    [
        ('id,text,by\n1,cold tea,Eve\n2,no milk,"\n3,late,Tom\n4,rude,"\n5,fine,Eve', 5),
        ('id,text,by\n1,cold tea,Eve\n2,no milk,"\n3,late,"', 4),
        ('id,text,by\n1,cold tea,Eve\n2,"no milk,Eve\n3,late,"\n4,fine,Tom', 4),
        ('id,text\n1,cold tea\n2,"no milk\n3,a pipe of 3"\n4,fine', 4),
        ('text,label\ncold tea,food\n"no milk,food\na pipe of 3",other', 4),
        ('title,text\nTea,cold\nMilk,"none left\nBus,late\nPipe,only 3"', 5),
        ('id,text,by\n1,cold tea,\n2,"no milk,\n3,late,\n\n4,a pipe of 3",', 6),
    ],
)
def test_enclosed_rows_are_refused_with_line_numbers(
    tmp_path, content, last_line, line_end, separator
):
    content = content.replace(",", separator).replace("\n", line_end) + line_end
    (tmp_path / "a.csv").write_bytes(content.encode())
    with pytest.raises(InputError, match=f"line 3: .* line {last_line},"):
        read_corpus(tmp_path / "a.csv")


@pytest.mark.parametrize("template", ["{0},{1}", "{1},food", "{1}", "T-{0},{1},2024-05-{0}"])
@pytest.mark.parametrize(("first_index", "last_index"), [(0, 19_990), (9000, 9300)])
def test_enclosed_rows_in_large_file_are_refused(tmp_path, template, first_index, last_index):
    texts = [f"the soup at table {index} was cold" for index in range(20_000)]
    texts[first_index], texts[last_index] = '"Terrible he said', 'a pizza of 12"'
    lines = [template.format("id", "text"), *(template.format(*row) for row in enumerate(texts))]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"line {first_index + 2}: .* line {last_index + 2},"):
        read_corpus(tmp_path / "a.csv")


@pytest.mark.parametrize(
    "header", [["text"], ["id", "text"], ["text", "by"], ["by", "text"], ["id", "text", "by"]]
)
@pytest.mark.parametrize(
    "text",
    [
        "Hi,\nthanks",
        "Hi,\nThanks,\nBob",
        "Hello, team\nit is late, again\nRegards, Bob",
        "hello,there\nok,thanks",
        "I paid\n1,000 dollars",
        "My readings\n10,20\n30,40\n50,60",
        "red, green, blue\none, two, three\nhere, there, gone",
        "Error\n" + "  at a line\n" * 20 + "end",
    ],
)
def test_multi_line_cell_is_read(tmp_path, header, text):
    texts = ["cold tea", text, "no milk", "late bus"]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, header, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        for index, cell in enumerate(texts):
            writer.writerow({"id": index, "text": cell, "by": "Eve" if index % 2 else ""})
    assert read_corpus(tmp_path / "a.csv") == texts

"""Reading tables in each input format."""

import csv
import gzip
import io
import json
import re
import zipfile
from datetime import date

import openpyxl
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin

from spacy_weak.errors import InputError
from spacy_weak.io.columns import Column
from spacy_weak.io.readers import InputOptions, read_corpus, read_table
from spacy_weak.io.writers import write_rows
from spacy_weak.labels import LabelSet

TEXTS = ["Café crème, please; thanks", 'He said "no"\nand left', "NA"]
RECORDS = [{"text": text} for text in TEXTS]
JSONL = "".join(f"{json.dumps(record)}\n" for record in RECORDS)
JSON_ARRAY = json.dumps(RECORDS, indent=2)


def format_csv(separator=",", header=("id", "text"), line_end="\n"):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator=line_end)
    writer.writerows([header, *(row[-len(header) :] for row in enumerate(TEXTS))])
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *(("a.csv", format_csv(separator).encode()) for separator in ",;\t|"),
        *(("a.csv", format_csv(separator, ["text"]).encode()) for separator in ",;\t"),
        *(
            ("a.csv", format_csv().encode(encoding))
            for encoding in ("utf-8-sig", "utf-16", "utf-32")
        ),
        ("A.CSV", format_csv(line_end="\r\n").encode()),
        ("a.csv", format_csv(header=("ID", " Message ")).encode()),
        ("a.csv", f"Tickets, March\n\n{format_csv()},\n\n".encode()),
        ("a.csv", f"Description\n{format_csv(';')}".encode()),
        ("a.csv", f"sep=;\n{format_csv(';')}".encode()),
        ("a.csv", format_csv(line_end="\r").encode()),
        ("a.csv", format_csv().replace(",text", ", text").replace(',"', ', "').encode()),
        ("a.csv", (format_csv() + "id,text\n").encode()),
        ("a.csv", f"```csv\n{format_csv()}```\n".encode()),
        ("a.txt", format_csv("\t").encode("utf-16")),
        *((name, JSONL.encode("utf-8-sig")) for name in ("a.jsonl", "a.json")),
        *((name, JSON_ARRAY.encode("utf-16")) for name in ("a.jsonl", "a.json")),
        ("a.JSON.GZ", gzip.compress(json.dumps(TEXTS).encode())),
        ("a.tsv.gz", gzip.compress(format_csv("\t").encode())),
    ],
)
def test_common_table_variants_give_same_texts(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read_corpus(tmp_path / name) == TEXTS


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b"id,body,comment\n1,a,b", "'id', 'body', 'comment'"),
        ("a.csv", b"id;subject\n1;a", "'id', 'subject'"),
        ("a.csv", b"my parcel is late\nwhere is it", "header"),
        ("a.csv", b"id,text\n1,a\n2,b,c", "line 3"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', "line 2"),
        ("a.csv", b"", "holds none"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": ', "line 3"),
        ("a.jsonl", b'{"text": ["a"]}', "line 1"),
        ("a.txt", b"\x89PNG\r\n\x1a\n\x00\x00\x00\r", "UTF-8"),
        ("a.txt.gz", gzip.compress(b"cut short")[:-9], "complete gzip file"),
        ("a.txt", "Где моя посылка".encode("cp1251"), "Save it as UTF-8"),
        ("a.txt", "é\n".encode() + b"a\n" * 9000 + b"\xe9 b", "line 9002"),
        ("a.csv", b"id,kind,note\n1,comment,a\n2,text,b", "'id', 'kind', 'note'"),
        ("a.csv", b"text,Text\na,b", "'text', 'Text'"),
        ("a.json", b'[\n{"text": "a"},\n{"text" "b"}\n]', "line 3"),
        ("a.json", b'[\n{"text": "a"},\n', "still open"),
        ("a.jsonl", b'["a", "b"]\n["c", "d"]', "line 2"),
        ("a.jsonl", b'{"text": "a\n{"text": "b"}\n{"text": "c"}', "line 1"),
        ("a.xlsx", b"text\na", "workbook"),
        ("a.parquet", b"text\na", "Parquet"),
        ("a.spacy", b"not a DocBin", "DocBin"),
        ("a.pdf", b"", "'.csv'"),
    ],
)
def test_unreadable_file_error_names_cause(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / name)


@pytest.mark.slow
@given(st.text(st.characters(codec="utf-8", min_codepoint=0x80), max_size=4))
def test_valid_utf8_is_always_decoded_as_utf8(tmp_path_factory, accents):
    path = tmp_path_factory.mktemp("text") / "a.txt"
    text = f"Why {accents} a £1 fee\xa0on my card?"
    path.write_bytes(text.encode())
    for encoding in (None, "cp1252"):
        assert read_table(path, encoding=encoding).rows == [{"text": text}]


def test_single_nul_character_is_accepted(tmp_path):
    (tmp_path / "a.txt").write_bytes("the café was shut\0\n".encode())
    assert read_corpus(tmp_path / "a.txt") == ["the café was shut\0"]


def test_gold_label_matches_in_decomposed_unicode():
    assert LabelSet.parse(["tea", "café"]).find_gold_columns([" CAFE\u0301"], "Row 1") == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_non_ascii_character_after_first_block_is_decoded(tmp_path, encoding):
    texts = ["plain words " * 9] * 1000 + ["Émile\u2019s €5"]
    (tmp_path / "a.txt").write_bytes("\r\n".join(texts).encode(encoding))
    assert read_corpus(tmp_path / "a.txt", encoding="cp1252") == [text.strip() for text in texts]


def write_workbook(path, *sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    "preamble",
    [
        [],
        [["Tickets"]],
        [["Tickets", "March"], []],
        [["Description", "March export"], ["Rows", 3]],
        [["Key", "Key", "Details"]],
    ],
)
def test_header_is_detected_below_preamble(tmp_path, preamble):
    rows = [*preamble, ["id", "kind", " Text "], *([n, "comment", t] for n, t in enumerate(TEXTS))]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    for path in (
        tmp_path / "a.csv",
        write_workbook(tmp_path / "à b.XLSX", [["Notes"], ["None"]], rows),
    ):
        table = read_table(path)
        assert [column.title for column in table.columns] == ["id", "kind", " Text "]
        assert table.read_texts() == TEXTS


def test_csv_cells_are_not_converted(tmp_path):
    (tmp_path / "a.csv").write_text("text,a,,a\n007,NA,null, 1e5\nshort\n")
    assert read_table(tmp_path / "a.csv").rows == [
        {"text": "007", "a": "NA", "column_3": "null", "a_4": " 1e5"},
        {"text": "short", "a": "", "column_3": "", "a_4": ""},
    ]


def test_padding_after_separator_is_stripped(tmp_path):
    (tmp_path / "a.csv").write_text('id, text\n1, a\n2,"b, c"\n3, d\n')
    assert read_corpus(tmp_path / "a.csv") == ["a", "b, c", "d"]


def test_prose_with_commas_is_read_as_lines(tmp_path):
    lines = ["Late again", "Please read, comment, and share", "Cold, wet, late"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    assert read_corpus(tmp_path / "a.txt") == lines


def test_single_column_csv_keeps_every_row(tmp_path):
    (tmp_path / "a.csv").write_text('text\na, b\n""\n\ntext\n')
    assert read_table(tmp_path / "a.csv").read_texts() == ["a, b", "", "text"]


def test_xlsx_cells_are_read_as_displayed(tmp_path):
    rows = [["zip", "day", "text"], [7, date(2024, 3, 9), "=what?", "a note"], [], [1.5]]
    workbook = openpyxl.load_workbook(write_workbook(tmp_path / "a.xlsx", rows))
    workbook.active["A2"].number_format = "000"
    workbook.save(tmp_path / "a.xlsx")
    assert list(read_table(tmp_path / "a.xlsx").iter_records()) == [
        (2, {"zip": "007", "day": date(2024, 3, 9), "text": "=what?", "column_4": "a note"}),
        (4, {"zip": 1.5, "day": None, "text": None}),
    ]


def rewrite_workbook(path, transform_xml):
    """Copy a workbook, applying `transform_xml` to the bytes of each archive member."""
    output_path = path.with_stem("rewritten")
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(output_path, "w") as target:
        for name in source.namelist():
            target.writestr(name, transform_xml(source.read(name)))
    return output_path


def test_xlsx_formula_is_read_as_cached_result(tmp_path):
    def add_cached_result(xml):
        return re.sub(rb"<v ?/>|<v></v>", b"<v>HI</v>", xml.replace(b'r="A2"', b'r="A2" t="str"'))

    path = write_workbook(tmp_path / "a.xlsx", [["text"], ["=UPPER(B2)"], ["last"]])
    assert read_corpus(rewrite_workbook(path, add_cached_result)) == ["HI", "last"]


def test_xlsx_with_wrong_dimensions_keeps_every_row(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [["text"], ["first"], ["last"]])
    path = rewrite_workbook(path, lambda xml: xml.replace(b'"A1:A3"', b'"A1"'))
    assert read_corpus(path) == ["first", "last"]


def test_text_columns_are_joined_in_argument_order(tmp_path):
    (tmp_path / "a.csv").write_text("Body,Subject\nb,s\n,only\n")
    assert read_corpus(tmp_path / "a.csv", ["subject", "body"]) == ["s\nb", "only"]


def test_unknown_text_column_error_lists_columns(tmp_path):
    (tmp_path / "a.csv").write_text("Body,Subject\nb,s\n,only\n")
    with pytest.raises(InputError, match=r"'titel'.* 'Body', 'Subject'"):
        read_corpus(tmp_path / "a.csv", ["titel", "body"])


def test_directory_gives_one_row_per_file(tmp_path):
    (tmp_path / "tea").mkdir()
    (tmp_path / "tea" / "b.TXT").write_bytes("thé\r\nvert\r\n".encode("cp1252"))
    for name in ("a.txt", ".hidden.txt", "c.png"):
        (tmp_path / name).write_text("one")
    with pytest.warns(UserWarning, match=r"not 'c\.png'"):
        assert read_table(tmp_path, encoding="cp1252").rows == [
            {"file": "a.txt", "folder": "", "text": "one"},
            {"file": "tea/b.TXT", "folder": "tea", "text": "thé\nvert"},
        ]


def read_piped_corpus(monkeypatch, data, **options):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    return InputOptions("-", **options).read_corpus()


def test_piped_format_is_detected_from_content(tmp_path, monkeypatch):
    encoded_files = [
        format_csv(";").encode("utf-16"),
        gzip.compress(JSONL.encode()),
        JSON_ARRAY.encode(),
    ]
    for name in ("a.xlsx", "a.parquet"):
        write_rows(tmp_path / name, [Column("text")], RECORDS)
        encoded_files.append((tmp_path / name).read_bytes())
    encoded_files.append(DocBin(docs=map(spacy.blank("xx"), TEXTS)).to_bytes())
    for data in encoded_files:
        assert read_piped_corpus(monkeypatch, data) == TEXTS


def test_piped_prose_is_read_as_lines(monkeypatch):
    prose = ["[urgent] late, again", "comment", '"Fine" he said']
    assert read_piped_corpus(monkeypatch, "\n".join(prose).encode()) == prose


def test_ambiguous_pipe_requires_format_option(monkeypatch):
    with pytest.raises(InputError, match="--format txt"):
        read_piped_corpus(monkeypatch, b"a,b\nc,d")
    assert read_piped_corpus(monkeypatch, b"a,b\nc,d", file_format="txt") == ["a,b", "c,d"]


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


@given(st.lists(st.fixed_dictionaries({"a": JSON_VALUES})), st.sampled_from([None, 0, 2]))
def test_json_parsing_is_independent_of_buffer_size(tmp_path_factory, rows, indent):
    path = tmp_path_factory.mktemp("json") / "a.json"
    path.write_text(json.dumps(rows, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spacy_weak.io.formats.json_scanner._MIN_READ_CHARACTERS", 1)
        assert read_table(path).rows == rows


def test_gold_labels_may_be_numbers(tmp_path):
    labels = LabelSet.parse(["1", "No"])
    rows = [{"text": "a", "label": label} for label in (1, 1.0, " NO ", float("nan"))]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    examples = read_table(tmp_path / "a.json").read_labelled(labels)
    assert [name for _, (name,) in examples] == ["1", "1", "No"]


def test_unknown_gold_label_is_reported_with_row_number(tmp_path):
    labels = LabelSet.parse(["1", "No"])
    path = write_workbook(tmp_path / "a.xlsx", [["Title"], ["text", "label"], ["a", 1], ["b", 2]])
    with pytest.raises(InputError, match=r"a\.xlsx', row 4: .* got '2'"):
        read_table(path).read_labelled(labels)

"""Files that could be misread silently: each must give the correct rows or be rejected."""

import csv
import zipfile

import openpyxl
import pytest

from spacy_weak.errors import InputError
from spacy_weak.io.columns import Column
from spacy_weak.io.readers import read_corpus, read_table
from spacy_weak.io.writers import check_format_limits, write_rows


def write_file(path, data):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    workbook.save(path)
    return path


@pytest.fixture(params=["csv", "xlsx"])
def write_grid(request, tmp_path):
    """Return a function that saves CSV text as a CSV file or as a workbook."""

    def write(text):
        if request.param == "csv":
            return write_file(tmp_path / "a.csv", text)
        return write_workbook(tmp_path / "a.xlsx", csv.reader(text.splitlines()))

    return write


@pytest.mark.parametrize(
    "text",
    [
        "no,type,said,owner\n7,bug,a,Eve\n8,bug,b,\n9,review,c,Tom\n10,bug,d,Eve",
        "from,type,said\nEve,image,a\nTom,text,b\nMax,audio,c",
        "from,type,said\nEve,text,a\nTom,image,b",
        "from,type,said\nEve,image,a\nTom,text,b",
        "key,type,said\nT-1,bug,a\n\nT-2,comment,b\nT-3,bug,c",
        "from,type,said\n\nEve,bug,a\n\nTom,comment,b\n\nMax,bug,c",
        "from,type,said\nEve,bug,a\n\nTom,text,b\nMax,text,c",
        "no,type,said\n1,bug,a\nnone,comment,b\n3,bug,c",
        "no,said\n1,a\n2,Comment\n3,c",
        "said\na\nmessage\nc",
    ],
)
def test_data_row_containing_column_name_is_not_header(write_grid, text):
    path = write_grid(text)
    with pytest.raises(InputError, match="--text-column"):
        read_corpus(path)
    assert len(read_corpus(path, "said")) == len(text.split()) - 1


@pytest.mark.parametrize(
    "text",
    [
        'type,said\nbug,"a\nb"\ntext,c\nbug,d',
        "no;said\n1;a\n2;Like, comment, share\n3;c",
        "said\na\nLike, comment, share\nc",
    ],
)
def test_delimiters_inside_cell_do_not_create_header(tmp_path, text):
    with pytest.raises(InputError, match="--text-column"):
        read_corpus(write_file(tmp_path / "a.csv", text))


def test_file_without_header_is_rejected(write_grid):
    with pytest.raises(InputError, match="Add a header"):
        read_corpus(write_grid("1,comment,a\n2,bug,b\n3,bug,c"))


@pytest.mark.parametrize(
    "text",
    [
        "Tickets\ntext\na\nb",
        "```csv\n# Exported: today\ncomment\na\nb",
        "Tickets\nMarch\n\ncomment\na\nb",
        "Tickets\nfrom,comment\nEve,a\nTom,b",
        "Tickets,,,March\nfrom,to,comment,type\nEve,Tom,a,bug\nTom,Eve,b,bug",
        "Report,Tickets\nBy,Eve\n\nfrom,comment\nEve,a\nTom,b",
        "Report,Tickets\nRows,2\nno,comment\n1,a\n2,b",
        "Tickets,March\nfrom,text,2024\nEve,a,5\nTom,b,6",
        "no,comment,q1\n1,a,5\n2,b,6",
        "comment,q1\na,5\nb,6",
        "comment,tag1\na,\nb,",
    ],
)
def test_header_is_detected_despite_ambiguous_rows(write_grid, text):
    assert read_corpus(write_grid(text)) == ["a", "b"]


def test_text_column_option_disambiguates_header(write_grid):
    path = write_grid("Report,Tickets\nfrom,text\nEve,a\nTom,b")
    with pytest.raises(InputError, match="--text-column"):
        read_corpus(path)
    assert read_corpus(path, "text") == ["a", "b"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["no\ttext", "1\tfine", '2\t"So slow', "3\tlate", '4\ta pipe of 3"', "5\tok"],
        ["text\tlabel", "fine\ta", '"So slow\tb', "", 'a pipe of 3"\tc'],
        ["no|text|by", "1|fine|Eve", '2|"So slow|Tom', "3|late", '4|a pipe of 3"|Eve'],
    ],
)
def test_quote_enclosing_rows_is_reported_with_line_numbers(tmp_path, lines, line_end):
    with pytest.raises(InputError, match=r"line 3: .* line 5"):
        read_corpus(write_file(tmp_path / "a.tsv", line_end.join(lines) + line_end))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("text", ['a\n"b"\nc', "Error\n\tat a\n\tat b", "a\r\nb"])
def test_quoted_cell_may_span_lines(tmp_path, text, line_end):
    with (tmp_path / "a.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator=line_end).writerows(
            [["no", "text"], [1, text]]
        )
    assert read_corpus(tmp_path / "a.tsv") == [text]


def test_table_inside_excel_cell_is_read_as_one_text(tmp_path):
    from_excel = 'no\ttext\r\n1\t"Sizes\nS\t4\nM\t5"\r\n'.encode("utf-16")
    assert read_corpus(write_file(tmp_path / "a.txt", from_excel)) == ["Sizes\nS\t4\nM\t5"]


def test_table_inside_cell_survives_prediction_round_trip(tmp_path):
    rows = [{"text": "S\t4\r\nM\t5\r\nL", "predicted_label": "a"}]
    write_rows(tmp_path / "a.tsv", list(map(Column, rows[0])), rows)
    assert read_table(tmp_path / "a.tsv").rows == rows


@pytest.mark.parametrize("line_end", ["\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Paczka zgubiła się"),
        ("cp1251", "Верните деньги"),
        ("cp1252", "Très déçu"),
        ("cp1254", "Kargom ulaşmadı"),  # noqa: RUF001
        ("mac-roman", "Très déçu"),
        ("shift-jis", "荷物が届かない"),
    ],
)
def test_legacy_encoding_requires_encoding_option(tmp_path, encoding, text, line_end):
    path = write_file(
        tmp_path / "a.csv", f"no,text{line_end}1,fine{line_end}2,{text}{line_end}".encode(encoding)
    )
    with pytest.raises(InputError, match=r"line 3: .*--encoding cp1252"):
        read_corpus(path)
    assert read_corpus(path, encoding=encoding) == ["fine", text]


@pytest.mark.parametrize("text", ["late parcel", "Верните деньги"])
def test_utf16_without_bom_requires_encoding_option(tmp_path, text):
    path = write_file(tmp_path / "a.txt", text.encode("utf-16-le"))
    for encoding in (None, "cp1252", "utf-16"):
        with pytest.raises(InputError, match="utf-16-le"):
            read_corpus(path, encoding=encoding)
    assert read_corpus(path, encoding="utf-16-le") == [text]


def test_invalid_line_in_utf8_file_is_reported_as_mixed_encoding(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .* correct this one"):
        read_corpus(write_file(tmp_path / "a.txt", "thé\n".encode() + b"caf\xe9\n"))


@pytest.mark.parametrize("encoding", ["cp1525", "base64"])
def test_invalid_encoding_name_is_rejected(tmp_path, encoding):
    with pytest.raises(InputError, match=f"--encoding .* '{encoding}'"):
        read_corpus(write_file(tmp_path / "a.txt", "fine"), encoding=encoding)


def rewrite_workbook(path, transform_xml, **extra_members):
    """Copy a workbook, applying `transform_xml` to each member and adding `extra_members`."""
    with (
        zipfile.ZipFile(path) as source,
        zipfile.ZipFile(path.with_stem("rewritten"), "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, transform_xml(source.read(name).decode()))
        for name, text in extra_members.items():
            target.writestr(f"xl/{name}.xml", text)
    return path.with_stem("rewritten")


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("a_x000d__x000A_b", "a\r\nb"),
        ("a_x005F_x000D_b", "a_x000D_b"),
        ("a_x005f_x000d_b", "a_x000d_b"),
        ("a_xD83D__xde00_", "a😀"),
        ("photo_x1080_x005F", "photo_x1080_x005F"),
    ],
)
def test_xlsx_shared_strings_are_unescaped(tmp_path, stored, text):
    content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    fragment = f'<Override PartName="/xl/strings.xml" ContentType="{content_type}"/>'
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    path = rewrite_workbook(
        write_workbook(tmp_path / "a.xlsx", [["text"], ["0"]]),
        lambda xml: xml.replace('t="n"', 't="s"').replace("</Types>", f"{fragment}</Types>"),
        strings=f'<sst xmlns="{namespace}"><si><t>{stored}</t></si></sst>',
    )
    assert read_corpus(path) == [text]


def test_escape_like_text_survives_xlsx_round_trip(tmp_path):
    texts = ["a_x000d_b", "_x005f_x000D_", "_x0041_", "_xD83D__xDE00_", "a\r\nb\x01", "_x000d\r."]
    write_rows(tmp_path / "a.xlsx", [Column("text")], [{"text": text} for text in texts])
    assert read_corpus(tmp_path / "a.xlsx") == texts


def test_xlsx_cell_limit_counts_utf16_code_units(tmp_path):
    table = read_table(write_file(tmp_path / "a.txt", "a" * 32_767 + "\n" + "😀" * 16_384))
    with pytest.raises(InputError, match=r"line 2: .* 32,767"):
        check_format_limits(tmp_path / "a.xlsx", table, table.columns)
    with pytest.raises(InputError, match=r"Row 3 .* 32,767"):
        write_rows(tmp_path / "a.xlsx", table.columns, table.rows)


def test_strict_open_xml_workbook_is_rejected(tmp_path):
    def convert_to_strict(xml):
        for fragment in ("spreadsheetml/{}main", "officeDocument/{}relationships"):
            transitional_namespace = f"schemas.openxmlformats.org/{fragment.format('2006/')}"
            xml = xml.replace(transitional_namespace, f"purl.oclc.org/ooxml/{fragment.format('')}")
        return xml

    with pytest.raises(InputError, match="Strict Open XML"):
        read_corpus(
            rewrite_workbook(
                write_workbook(tmp_path / "a.xlsx", [["text"], ["a"]]), convert_to_strict
            )
        )

"""Writing delimited files."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacy_weak.io.columns import Column
from spacy_weak.io.formats.csv_format import write_delimited
from spacy_weak.io.readers import read_table
from spacy_weak.io.writers import write_rows

CELLS = st.text('a ,"\n;\u00e9', max_size=4) | st.text("a\r\t").map("a{}".format) | st.floats(0, 9)


@given(st.integers(1, 3), st.lists(st.lists(CELLS, min_size=3)), st.sampled_from(",\t"))
def test_delimited_output_equals_csv_module_output(width, rows, separator):
    names = "xyz"[:width]
    actual = io.StringIO()
    expected = io.StringIO()
    records = [dict(zip(names, row, strict=False)) for row in rows]
    write_delimited(actual, list(map(Column, names)), records, separator)
    csv.writer(expected, delimiter=separator).writerows([names, *(row[:width] for row in rows)])
    assert actual.getvalue() == "\ufeff" + expected.getvalue()


@given(st.lists(st.text("'=@-+ 1a\t", max_size=4).map("{}b".format), min_size=1))
def test_reader_undoes_formula_guard(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("guard") / "texts.csv"
    rows = [{"text": text, "@handle": "'quoted'"} for text in texts]
    write_rows(path, list(map(Column, rows[0])), rows)
    assert read_table(path).rows == rows


@pytest.mark.parametrize(
    ("formula_guard", "expected_cells"),
    [(True, ["'@user", "''=1", "-3", "'tis"]), (False, ["@user", "'=1", "-3", "'tis"])],
)
def test_writer_counts_cells_changed_by_formula_guard(tmp_path, formula_guard, expected_cells):
    path = tmp_path / "texts.tsv"
    rows = [{"text": text} for text in ["@user", "'=1", "-3", "'tis"]]
    escaped_count = write_rows(path, [Column("text")], rows, formula_guard=formula_guard)
    assert path.read_text("utf-8-sig").splitlines()[1:] == expected_cells
    assert escaped_count == (2 if formula_guard else 0)

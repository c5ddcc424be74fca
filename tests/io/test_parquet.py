"""Column types and pandas metadata in Parquet output."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from spacy_weak.io.columns import Column
from spacy_weak.io.readers import read_table
from spacy_weak.io.writers import write_rows


@pytest.mark.parametrize("index", [None, [7, 3], range(5, 7), "named"])
def test_data_frame_survives_parquet_round_trip(tmp_path, index):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    frame = pandas.DataFrame(
        {
            "id": pandas.array([2**60 + 1, None], "Int64"),
            "text": ["a", "b"],
            "at": pandas.to_datetime([10**18 + 1, None], utc=True),
            "score": pandas.array([1, None], "Int8"),
        },
        index=pandas.Index(["x", "y"], name="key") if index == "named" else index,
    )
    frame.to_parquet(tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet")
    columns = [
        replace(column, name="input_score") if column.name == "score" else column
        for column in table.columns
    ]
    rows = [row | {"input_score": row["score"], "score": 0.5} for row in table.rows]
    write_rows(tmp_path / "b.parquet", [*columns, Column("score", value_types={float: 0})], rows)
    expected = frame.rename(columns={"score": "input_score"}).assign(score=0.5)
    pandas.testing.assert_frame_equal(pandas.read_parquet(tmp_path / "b.parquet"), expected)


def test_long_integer_with_nulls_is_not_rounded_by_pandas(tmp_path):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    rows = [{"id": 2**60 + 1, "text": "a"}, {"text": "b"}]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    table = read_table(tmp_path / "a.json")
    write_rows(tmp_path / "a.parquet", table.columns, table.rows)
    assert int(pandas.read_parquet(tmp_path / "a.parquet")["id"][0]) == 2**60 + 1


COPY_WITHOUT_PANDAS = """
import sys
from pathlib import Path

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoPandas())
from spacy_weak.io.readers import read_table
from spacy_weak.io.writers import write_rows

table = read_table("a.parquet")
for name in ("b.parquet", "b.csv", "b.xlsx", "b.jsonl"):
    write_rows(Path(name), table.columns, table.rows)
"""


@pytest.mark.slow
def test_nanoseconds_are_preserved_without_pandas(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    # Only the last batch that is read has a time that Python cannot represent.
    nanoseconds = [1000, None] * 200 + [1001]
    timestamp_type = arrow.timestamp("ns", "UTC")
    columns = {
        "at": arrow.array(nanoseconds, timestamp_type),
        "clock": arrow.array(nanoseconds, arrow.time64("ns")),
        "took": arrow.array(nanoseconds, arrow.duration("ns")),
        "list": arrow.array([[value] for value in nanoseconds], arrow.list_(timestamp_type)),
        "record": arrow.array(
            [{"at": value} for value in nanoseconds], arrow.struct([("at", timestamp_type)])
        ),
        "map": arrow.array(
            [{"at": value} for value in nanoseconds], arrow.map_(arrow.string(), timestamp_type)
        ),
        "text": ["a"] * len(nanoseconds),
    }
    parquet.write_table(arrow.table(columns), tmp_path / "a.parquet")
    subprocess.run([sys.executable, "-c", COPY_WITHOUT_PANDAS], cwd=tmp_path, check=True)
    before, after = (parquet.read_table(tmp_path / f"{name}.parquet") for name in "ab")
    assert after.equals(before)
    assert read_table(tmp_path / "b.csv").rows[-1]["clock"] == "00:00:00.000001001"

"""Round trips through `weak predict`, and the state of its output after a failure."""

import csv
import json
import os
import signal
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as arrow
import pyarrow.parquet as parquet
import pytest
import spacy
import srsly
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.tokens import DocBin, Span
from support import LABELS, PROBES, make_nlp

from spacy_weak.errors import InputError
from spacy_weak.io import atomic_write
from spacy_weak.io.atomic_write import write_atomically
from spacy_weak.io.cell_conversion import cell_to_text
from spacy_weak.io.columns import Column
from spacy_weak.io.readers import InputOptions, read_table
from spacy_weak.io.table import Table
from spacy_weak.io.writers import write_rows
from spacy_weak.pipeline import batch_prediction
from spacy_weak.pipeline.loading import iter_annotated_batches

TABLE_EXTENSIONS = [".csv", ".tsv.gz", ".xlsx", ".parquet", ".jsonl", ".json"]


@pytest.fixture(scope="module")
def loaded_nlp(model_directory):
    return spacy.load(model_directory)


@pytest.fixture(scope="module")
def predict(loaded_nlp):
    """Call `predict_file` with a pipeline that is already loaded, and return the output path."""

    def run_predict(source, name, nlp=loaded_nlp, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(batch_prediction, "load_pipeline", lambda *_: nlp)
            batch_prediction.predict_file(
                "model", InputOptions(source, **options), source.with_name(name)
            )
        return source.with_name(name)

    return run_predict


def write_table(path, rows):
    write_rows(path, [Column(name) for name in rows[0]], rows)
    return path


SPECIAL_CELLS = ["007", "NA", "null", "1e5", "-3.5", "=1+1", "@a", "#N/A", "_x000D_", "text", ""]
CELLS = st.sampled_from(SPECIAL_CELLS) | st.text(
    st.characters(codec="utf-8") | st.sampled_from(',;|"\n\r\t =\0'), max_size=12
)


@pytest.mark.parametrize("output", [*TABLE_EXTENSIONS, ".spacy"])
@settings(max_examples=25)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(TABLE_EXTENSIONS))
@pytest.mark.slow
def test_predict_round_trips_arbitrary_cells(
    predict, loaded_nlp, tmp_path_factory, output, cells, extension
):
    rows = [{"id": f"00{n}", "text": text, "é": note} for n, (text, note) in enumerate(cells)]
    source = write_table(tmp_path_factory.mktemp("trip") / f"in{extension}", rows)
    written = read_table(predict(source, f"out{output}")).rows
    escaping_formats = {extension, output} & {".csv", ".tsv.gz"}
    for row, result, text in zip(rows, written, read_table(source).read_texts(), strict=True):
        result["text"] = result.get("input_text", result["text"])
        for name, value in row.items():
            assert cell_to_text(result[name]) in [value, *(f"'{value}" for _ in escaping_formats)]
        cats = loaded_nlp(text).cats
        expected_label = max(cats, key=cats.get) if any(cats.values()) else ""
        assert cell_to_text(result["predicted_label"]) == expected_label


@pytest.mark.parametrize("output", [".csv", ".parquet", ".spacy"])
def test_predict_preserves_rows_across_batches(predict, tmp_path, output):
    rows = [{"id": str(number), "text": PROBES[number % 3]} for number in range(2003)]
    srsly.write_jsonl(tmp_path / "in.jsonl", [*rows, {"late": "yes"}])
    *written, last = read_table(predict(tmp_path / "in.jsonl", f"out{output}")).rows
    assert [(row["id"], row["predicted_label"]) for row in written] == [
        (str(number), LABELS[number % 3]) for number in range(2003)
    ]
    assert (last["late"], cell_to_text(last["predicted_label"])) == ("yes", "")


def test_predict_writes_formula_like_cells_as_text(predict, tmp_path):
    texts = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "-3.5", "-1,234.50", "café"]
    srsly.write_jsonl(tmp_path / "in.jsonl", [{"=name": text} for text in texts])
    data = predict(tmp_path / "in.jsonl", "out.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf'=name,")
    cells = [row[0] for row in csv.reader(data.decode().splitlines()[1:])]
    assert cells == [f"'{text}" for text in texts[:5]] + texts[5:]
    sheet = openpyxl.load_workbook(predict(tmp_path / "in.jsonl", "out.xlsx")).active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [(t, "s") for t in ["=name", *texts]]


def test_predict_preserves_irregular_header(predict, tmp_path):
    (tmp_path / "in.csv").write_text(",tag, Text ,tag\n0,a,goal,b\n")
    header, row = predict(tmp_path / "in.csv", "out.csv").read_text("utf-8-sig").splitlines()
    assert header == ",tag, Text ,tag,predicted_label,predicted_score"
    assert row.startswith("0,a,goal,b,sports,")


def test_predict_preserves_column_types_supported_by_format(predict, tmp_path):
    columns = {
        "text": arrow.array(["goal", None]).dictionary_encode(),
        "id": arrow.array([2**62 + 1, -4]),
        "day": [date(2024, 3, 9), None],
        "at": [datetime(2024, 3, 9, 8, tzinfo=UTC), None],
        "exact": arrow.array([1_700_000_000_000_000_001, 0], arrow.timestamp("ns")),
        "price": [Decimal("-1.50"), None],
        "ratio": [0.5, float("inf")],
        "tags": [[{"a": 1}], []],
    }
    source = tmp_path / "in.parquet"
    parquet.write_table(arrow.table(columns), source)
    result = parquet.read_table(predict(source, "out.parquet"))
    assert result.select(list(columns)[1:]) == arrow.table(columns).drop(["text"])
    assert result["predicted_label"].to_pylist() == ["sports", None]
    _, first, second = openpyxl.load_workbook(predict(source, "out.xlsx")).active.values
    assert first[1:4] == (str(2**62 + 1), datetime(2024, 3, 9), "2024-03-09 08:00:00+00:00")
    assert (first[5:8], second[1]) == ((-1.5, 0.5, '[{"a": 1}]'), -4)
    first, second = srsly.read_jsonl(predict(source, "out.jsonl"))
    assert (first["id"], first["day"], first["price"]) == (2**62 + 1, "2024-03-09", "-1.50")
    assert (first["tags"], second["ratio"]) == ([{"a": 1}], "inf")


@pytest.mark.parametrize("output", [*TABLE_EXTENSIONS, ".spacy"])
def test_predict_writes_unusual_json_values_to_every_format(predict, tmp_path, output):
    rows = [
        {"text": "goal \ud83d", "mixed": 1, "huge": 10**30, "gap": float("nan")},
        {"text": float("nan"), "mixed": [True], "huge": 1, "gap": 1},
    ]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    first, second = read_table(predict(tmp_path / "in.json", f"out{output}")).rows
    assert [cell_to_text(first[key]) for key in ("mixed", "huge", "gap")] == ["1", str(10**30), ""]
    assert (cell_to_text(second["mixed"]), cell_to_text(second["predicted_label"])) == (
        "[true]",
        "",
    )


def test_multi_label_cell_is_list_if_format_supports_lists(predict, tiny_encoder_path, tmp_path):
    nlp, _ = make_nlp(tiny_encoder_path, exclusive=False)
    source = write_table(tmp_path / "in.jsonl", [{"text": "sports cooking"}, {"id": 2}])
    expected = nlp.get_pipe("weak_textcat").label_set.get_predicted_labels(
        nlp("sports cooking").cats
    )
    assert expected
    table = parquet.read_table(predict(source, "out.parquet", nlp))
    assert table["predicted_label"].to_pylist() == [expected, []]
    first, _ = read_table(predict(source, "out.xlsx", nlp)).rows
    assert first["predicted_label"] == "|".join(expected)


def test_predict_preserves_doc_annotations(predict, loaded_nlp, tmp_path):
    doc = spacy.blank("en")(PROBES[0])
    doc.ents, doc.cats, doc.user_data["id"] = [Span(doc, 1, 2, "ROLE")], {"mine": 1.0}, 7
    DocBin(docs=[doc], store_user_data=True).to_disk(tmp_path / "in.spacy")
    written = DocBin().from_disk(predict(tmp_path / "in.spacy", "out.spacy"))
    (result,) = written.get_docs(spacy.blank("en").vocab)
    assert [(ent.text, ent.label_) for ent in result.ents] == [("striker", "ROLE")]
    assert result.cats == loaded_nlp(PROBES[0]).cats
    assert (result.user_data["id"], result.user_data["input_cats"]) == (7, {"mine": 1.0})


def test_annotated_batches_add_no_strings_to_vocab(loaded_nlp):
    texts = ["goal qwertz", "goal " + "!" * 20_000]
    string_count = len(loaded_nlp.vocab.strings)
    assert [
        doc.text for docs in iter_annotated_batches(loaded_nlp, texts, 2) for doc in docs
    ] == texts
    assert len(loaded_nlp.vocab.strings) == string_count


def test_predict_rejects_cell_over_excel_limit(predict, tmp_path):
    source = write_table(tmp_path / "in.csv", [{"text": "goal", "log": "a" * 32_768}])
    with pytest.raises(InputError, match=r"line 2: .*32,767 characters"):
        predict(source, "out.xlsx")


@pytest.mark.slow
def test_predict_writes_only_jsonl_to_standard_output(model_directory):
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "spacy",
            "weak",
            "predict",
            model_directory,
            "-",
            "--encoding=cp1252",
        ],
        input="subject;text\né;goal\n".encode("cp1252"),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        check=True,
    )
    row = json.loads(result.stdout)
    assert (row["subject"], row["predicted_label"]) == ("é", "sports")
    assert b"Wrote 1 row to standard output" in result.stderr


def test_predict_rejects_alias_of_input_as_output(predict, tmp_path, monkeypatch):
    source = write_table(tmp_path / "in.csv", [{"text": "goal"}])
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(InputError, match="is the input"):
        predict(source, "link.csv")
    with source.open() as file, pytest.raises(InputError, match="is the input"):
        monkeypatch.setattr("sys.stdin", file)
        batch_prediction.predict_file("model", InputOptions("-"), source)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("output", [".csv", ".xlsx", ".parquet", ".spacy"])
@pytest.mark.parametrize("error_message", ["Stopped", "No space"])
def test_predict_keeps_existing_output_after_failure(
    cli, loaded_nlp, corpus_file, tmp_path, monkeypatch, *, output, error_message
):
    def fail_after_first_batch(*args):
        yield next(iter_batches(*args))
        if error_message == "Stopped":
            signal.raise_signal(signal.SIGTERM)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(batch_prediction, "load_pipeline", lambda *_: loaded_nlp)
    iter_batches = Table.iter_batches
    monkeypatch.setattr(Table, "iter_batches", fail_after_first_batch)
    output_path = tmp_path / f"out{output}"
    output_path.write_text("earlier")
    status = 130 if error_message == "Stopped" else 1
    assert error_message in cli(
        "weak", "predict", "model", corpus_file, output_path, "--overwrite", fails=status
    )
    assert output_path.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {corpus_file, output_path}


@pytest.mark.parametrize("can_exchange", [True, False])
def test_atomic_write_replaces_directory_with_same_permissions(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(atomic_write, "_swap_paths_atomically", lambda *_: False)
    (tmp_path / "model").mkdir(mode=0o700)
    (tmp_path / "model" / "old").touch()
    with write_atomically(tmp_path / "model") as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "new").touch()
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["model", "new"]
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("extension", [".csv", ".xlsx"])
def test_survey_header_rows_are_written_without_label(loaded_nlp, tmp_path, monkeypatch, extension):
    rows = [
        {"StartDate": "Start Date", "Q1": "Which match did you see?"},
        {"StartDate": '{"ImportId":"startDate"}', "Q1": '{"ImportId":"QID1_TEXT"}'},
        {"StartDate": "2024-05-01", "Q1": "the goal"},
    ]
    source = InputOptions(write_table(tmp_path / f"in{extension}", rows), "Q1")
    output = tmp_path / "out.jsonl"
    monkeypatch.setattr(batch_prediction, "load_pipeline", lambda *_: loaded_nlp)
    summary = batch_prediction.predict_file("model", source, output)
    output_rows = list(srsly.read_jsonl(output))
    assert [row["Q1"] for row in output_rows] == [row["Q1"] for row in rows]
    assert [bool(row["predicted_label"]) for row in output_rows] == [False, False, True]
    assert "2 extra header rows" in summary
    assert "had no text" not in summary

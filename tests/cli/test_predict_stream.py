"""`weak predict - -`, which answers each line as it arrives."""

import gzip
import io
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import spacy
from support import LABELS, PROBES

from spacy_weak.errors import InputError
from spacy_weak.io import line_stream
from spacy_weak.io.readers import InputOptions
from spacy_weak.pipeline import batch_prediction

TIMEOUT_SECONDS = 60
MALFORMED_LINES = {
    "truncated": b'{"text": "rain',
    "prose": b"rain",
    "number": b"7",
    "list": b'{"text": ["rain"]}',
    "undecodable": b'{"text": "caf\xe9"}',
    "long": b'{"text": "%s"}' % (b"a" * 1_000_001),
    "nested": b'{"text": "a", "b": %s}' % (b"[" * 200 + b"]" * 200),
}


@pytest.fixture(scope="module")
def loaded_nlp(model_directory):
    return spacy.load(model_directory)


@pytest.fixture(autouse=True)
def _skip_loading(loaded_nlp, monkeypatch):
    monkeypatch.setattr(batch_prediction, "load_pipeline", lambda *_: loaded_nlp)


@pytest.fixture
def predict_piped(monkeypatch, capsys):
    """Return a function that pipes bytes in, and returns the output rows and the messages."""

    def predict(data, options=None, **settings):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        source = InputOptions("-", **options or {})
        summary = batch_prediction.predict_file("model", source, Path("-"), **settings)
        output, messages = capsys.readouterr()
        return list(map(json.loads, output.splitlines())), messages + summary

    return predict


def get_labels(rows):
    return [row["predicted_label"] for row in rows]


@pytest.mark.parametrize("template", ["{}\n", '{{"id": 1, "Body": "{}"}}\r\n'])
def test_each_line_is_answered_before_next_arrives(monkeypatch, template):
    (input_reader, input_writer), (output_reader, output_writer) = os.pipe(), os.pipe()
    with (
        os.fdopen(input_reader) as stdin,
        os.fdopen(output_writer, "w") as stdout,
        os.fdopen(output_reader) as answers,
        ThreadPoolExecutor(1) as executor,
        os.fdopen(input_writer, "wb", buffering=0) as questions,
    ):
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stdout", stdout)
        executor.submit(batch_prediction.predict_file, "model", InputOptions("-"), Path("-"))
        # Ending the input makes a command that waits for the end fail the next write.
        (watchdog := threading.Timer(TIMEOUT_SECONDS, questions.close)).start()
        rows = []
        for text in PROBES:
            questions.write(template.format(text).encode())
            rows.append(json.loads(answers.readline()))
        watchdog.cancel()
    assert get_labels(rows) == LABELS


@pytest.mark.parametrize("block_bytes", [5, 2**18])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (b"\xef\xbb\xbf\r\ngoal\r\n\r\n caf\xc3\xa9 soup ", {}),
        (b"goal\rsoup\r", {}),
        (b"goal\ncaf\xe9 soup\n", {"encoding": "cp1252"}),
        (b'{"id": 1}\n{"Text": "goal", "cats": 1},\n{"id": 3}\n{"Text": "soup"}', {}),
        (b'{"a": "goal", "b": "coach"}\n{"b": "soup"}\n', {"text_column": ["A", "b"]}),
        (b'{"tweet": "goal"}\n{"tweet": "soup"}\n', {}),
        (b'{"items": [{"text": "goal"}, {"text": "soup"}]}\n', {}),
        (b'{\n  "text": "goal"\n}\n{\n  "text": "soup"\n}\n', {}),
        (b'[{"text": "goal"},\n{"text": "soup"}]\n', {}),
        (b'text,id\n"goal\ncoach",1\nsoup,2\n', {}),
        ("goal\nsoup\n".encode("utf-16"), {}),
        ("goal\nsoup\n".encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (gzip.compress(b"goal\nsoup\n", mtime=0), {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Expected a text column")
def test_stream_gives_same_rows_as_whole_input(
    predict_piped, monkeypatch, tmp_path, data, options, block_bytes
):
    monkeypatch.setattr(line_stream, "_BLOCK_BYTES", block_bytes)
    rows, _ = predict_piped(data, options)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    batch_prediction.predict_file("model", InputOptions("-", **options), tmp_path / "out.json")
    assert rows == json.loads((tmp_path / "out.json").read_text("utf-8"))
    assert list(filter(None, get_labels(rows))) == ["sports", "cooking"]


@pytest.mark.parametrize("line", MALFORMED_LINES.values(), ids=MALFORMED_LINES)
def test_malformed_line_stops_after_earlier_answers(predict_piped, capsys, line):
    with pytest.raises(InputError, match=r"line 3: .*--skip-malformed"):
        predict_piped(b'{"text": "goal"}\n{"text": "soup"}\n%s\n{"text": "fog"}\n' % line)
    assert get_labels(map(json.loads, capsys.readouterr().out.splitlines())) == LABELS[:2]


@pytest.mark.parametrize("line", MALFORMED_LINES.values(), ids=MALFORMED_LINES)
def test_malformed_line_is_reported_and_skipped(predict_piped, line):
    data = b'{"text": "goal"}\n\n%s\n{"text": "soup"}\n{"text": "fog"}\n' % line
    rows, messages = predict_piped(data, skip_malformed=True)
    assert get_labels(rows) == LABELS
    assert "Skipped: standard input, line 3: expected" in messages
    assert "Skipped 1 malformed line." in messages


@pytest.mark.parametrize("line", [b'{"text": "rain', b"[INFO] started"])
def test_malformed_first_line_is_skipped(predict_piped, line):
    rows, messages = predict_piped(line + b'\n{"text": "goal"}\n', skip_malformed=True)
    assert [row["text"] for row in rows] == ["goal"]
    assert "line 1: expected" in messages


def test_skip_malformed_refuses_table(predict_piped):
    with pytest.raises(InputError, match="read whole"):
        predict_piped(b"id,text\n1,goal\n", skip_malformed=True)


def test_skip_malformed_refuses_file(cli, corpus_file):
    output = cli("weak", "predict", "model", corpus_file, "--skip-malformed", fails=True)
    assert "Expected - as INPUT" in output


def test_stream_without_text_column_warns_and_fails(predict_piped):
    with (
        pytest.warns(UserWarning, match="line 1 has none"),
        pytest.raises(InputError, match="--text-column"),
    ):
        predict_piped(b'{"id": 1, "tweet": "goal"}\n')


def test_empty_stream_fails(predict_piped):
    with pytest.raises(InputError, match="holds none"):
        predict_piped(b"\n")


def test_sentence_rows_are_numbered_across_batches(predict_piped, monkeypatch):
    monkeypatch.setattr(line_stream, "_BLOCK_BYTES", 5)
    rows, _ = predict_piped(b"A goal. The soup.\nFog.\n", sentences=True)
    assert [row["row_number"] for row in rows] == [1, 1, 2]
    assert get_labels(rows) == LABELS

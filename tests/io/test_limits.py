"""Input size limits."""

import gzip
import tracemalloc
import zipfile
import zlib

import pytest

from spacy_weak.errors import InputError
from spacy_weak.io.columns import Column
from spacy_weak.io.readers import InputOptions, read_corpus
from spacy_weak.io.writers import write_rows
from spacy_weak.utils import limits

LONG_LINE = "a" * 2**16
OVERSIZED_FILES = {
    "text.txt": (lambda: "short\n" + "a" * 1_000_001, "line 2: .* characters in a text"),
    "line.txt": (lambda: LONG_LINE * 1000, "line 1: .* characters in a row"),
    "quote.csv": (lambda: 'text\n"' + f"{LONG_LINE}\n" * 1000, "line 2: .* characters in a row"),
    "quote.json": (lambda: '[\n"' + f"{LONG_LINE}\n" * 1000, "line 2: .* characters in a row"),
    "wide.csv": (lambda: "text" + ",a" * 20_000 + "\n", "16,384 columns"),
    "deep.jsonl": (lambda: '{"a":' * 101 + "1" + "}" * 101, "100 levels of nesting"),
    "deeper.jsonl": (lambda: '{"a":' + "[" * 100_000, "100 levels of nesting"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_file_is_rejected_in_bounded_memory(tmp_path, name):
    make_content, message = OVERSIZED_FILES[name]
    (tmp_path / name).write_text(make_content())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read_corpus(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_decompressed_size_is_limited_in_every_format(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 10_000)
    monkeypatch.setattr(limits, "MAX_COMPRESSION_RATIO", 2)
    data = b"a\n" * 100_000
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(data))
    (tmp_path / "a.spacy").write_bytes(zlib.compress(data))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", data)
    write_rows(tmp_path / "a.parquet", [Column("text")], [{"text": data.decode()}])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="bytes after decompression"):
            read_corpus(path)


def test_row_limit_applies_only_without_streaming(corpus_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IN_MEMORY_ROWS", 100)
    with pytest.raises(InputError, match="at most 100 rows"):
        read_corpus(corpus_file)
    assert InputOptions(corpus_file).read_table(streamed=True).row_count == 120

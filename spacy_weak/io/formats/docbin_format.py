"""Reading and writing of spaCy's DocBin format, `.spacy`."""

import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

import srsly
from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ...utils import limits
from ..byte_source import ByteSource
from ..cell_conversion import to_serializable
from ..columns import ParsedTable, Row, make_unique_name

_BLOCK_BYTES = 2**14
# A DocBin is one zlib-compressed msgpack map. These entries are the same for every batch.
_CONSTANT_KEYS = ("version", "attrs")
# Type markers of msgpack, each followed by a 32-bit length.
_MSGPACK_MAP32 = b"\xdf"
_MSGPACK_ARRAY32 = b"\xdd"
_MSGPACK_BIN32 = b"\xc6"
_MAX_TOKEN_BYTES = 2**32 - 1


def read_docs(source: ByteSource) -> Iterator[Doc]:
    """Yield the Docs of a DocBin with their user data, after checking its decompressed size."""
    with source.open() as file, source.wrap_read_errors("a spaCy DocBin"):
        decompressor = zlib.decompressobj()
        byte_count = 0
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            byte_count += len(decompressor.decompress(block))
            source.check_decompressed_size(byte_count)
        file.seek(0)
        doc_bin = DocBin().from_bytes(file.read())
        # `DocBin.get_docs` spends most of its time creating an unpacker per Doc, so reuse one.
        packed_user_data = doc_bin.user_data
        doc_bin.user_data = []
        unpacker = srsly.msgpack.Unpacker(raw=False, use_list=False)
        # A separate Vocab keeps the corpus's words out of the pipeline's vocabulary.
        for doc, data in zip(doc_bin.get_docs(Vocab()), packed_user_data, strict=True):
            if data is not None:
                unpacker.feed(data)
                doc.user_data.update(unpacker.unpack())
            yield doc


def read_docbin(source: ByteSource) -> ParsedTable:
    """Read one row per Doc, with its text, its `cats` and the string keys of its user data."""
    source.location_unit = "doc"
    return [], enumerate(map(_build_row, read_docs(source)), 1)


def _build_row(doc: Doc) -> Row:
    """Return a table row with the Doc's text, its `cats` if any, and its string-keyed user data."""
    # Extension attributes have tuples as keys.
    row = {key: value for key, value in doc.user_data.items() if isinstance(key, str)}
    row["text"] = doc.text
    if doc.cats:
        row["cats"] = doc.cats
    return row


def store_row(doc: Doc, row: Row) -> None:
    """Store a row's columns in `doc.user_data`, from which `read_docbin` restores them."""
    values = to_serializable(row)
    if values.get("text", doc.text) != doc.text:
        values[make_unique_name("text", row)] = values["text"]
    values.pop("text", None)
    doc.user_data.update(values)


def write_docbin(file: IO[bytes], batches: Iterable[Iterable[Doc]]) -> None:
    """Write all batches as one DocBin, in memory that does not grow with their number.

    `DocBin.to_disk` would hold every Doc in memory. Instead, each entry of each batch's DocBin is
    appended to a temporary file per key, and those files are then concatenated.
    """
    empty_entries = _serialize_docs([])
    lengths: Counter[str] = Counter()
    with ExitStack() as stack:
        entry_files: dict[str, IO[bytes]] = {
            key: stack.enter_context(tempfile.TemporaryFile())
            for key in empty_entries
            if key not in _CONSTANT_KEYS
        }
        for entries in map(_serialize_docs, batches):
            for key, entry_file in entry_files.items():
                value = entries[key]
                lengths[key] += len(value)
                entry_file.write(value if isinstance(value, bytes) else _pack_items(value))
        limits.check_limit(
            "The output",
            lengths["tokens"],
            _MAX_TOKEN_BYTES,
            unit="bytes of tokens",
            advice="That is the limit of the .spacy format, so split the input or write .jsonl.",
        )
        compressor = zlib.compressobj()
        for block in _iter_msgpack_blocks(empty_entries, entry_files, lengths):
            file.write(compressor.compress(block))
        file.write(compressor.flush())


def _iter_msgpack_blocks(
    empty_entries: dict[str, Any], entry_files: dict[str, IO[bytes]], lengths: Counter[str]
) -> Iterator[bytes]:
    """Yield, in chunks, the msgpack bytes of one DocBin that combines all written batches.

    `empty_entries` is the msgpack map of an empty DocBin. For each key of that map, `entry_files`
    has the concatenated data of the batches, and `lengths` its item or byte count.
    """
    yield _MSGPACK_MAP32 + len(empty_entries).to_bytes(4)
    yield from (_pack_items([key, empty_entries[key]]) for key in _CONSTANT_KEYS)
    for key, entry_file in entry_files.items():
        marker = _MSGPACK_BIN32 if isinstance(empty_entries[key], bytes) else _MSGPACK_ARRAY32
        yield srsly.msgpack_dumps(key) + marker + lengths[key].to_bytes(4)
        entry_file.seek(0)
        yield from iter(partial(entry_file.read, _BLOCK_BYTES), b"")


def _serialize_docs(docs: Iterable[Doc]) -> dict[str, Any]:
    """Serialize `docs` as a DocBin, and return its top-level msgpack map as a dict."""
    docs = list(docs)
    entries: Any = srsly.msgpack_loads(zlib.decompress(DocBin(docs=docs).to_bytes()))
    # Reusing one packer is several times faster than `DocBin(store_user_data=True)`.
    packer = srsly.msgpack.Packer(use_bin_type=True)
    return entries | {"user_data": [packer.pack(doc.user_data) for doc in docs]}


def _pack_items(items: list[Any]) -> bytes:
    """Serialize `items` as the body of a msgpack array, without the array's header."""
    return b"".join(map(srsly.msgpack.Packer(use_bin_type=True).pack, items))

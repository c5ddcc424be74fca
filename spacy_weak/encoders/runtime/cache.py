"""A disk cache of encodings, keyed by a hash of the text and the model."""

import hashlib
import math
import os
import sqlite3
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from spacy.util import minibatch

from ...errors import InputError
from ...utils.arrays import Array
from ...utils.progress import show_progress

CACHE_VARIABLE = "SPACY_WEAK_CACHE"
SIZE_VARIABLE = "SPACY_WEAK_CACHE_GB"
_DEFAULT_LIMIT_GIB = "4"
_DISABLED_VALUES = ("off", "0", "false", "no", "none")
_DATABASE_FILENAME = "encodings.sqlite"
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DELETE_OLDEST_SQL = "DELETE FROM encodings WHERE rowid < (SELECT min(rowid) + 256 FROM encodings)"


def get_cache_directory() -> Path | None:
    """Return the cache directory, or None if the cache is disabled."""
    setting = os.environ.get(CACHE_VARIABLE)
    if setting:
        return None if setting.lower() in _DISABLED_VALUES else Path(setting).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spacy-weak"


def get_cache_limit() -> int:
    """Return the maximum size of the cache in bytes."""
    setting = os.environ.get(SIZE_VARIABLE) or _DEFAULT_LIMIT_GIB
    with suppress(ValueError):
        if 0 < float(setting) < math.inf:
            return round(float(setting) * 2**30)
    raise InputError(
        f"Expected {SIZE_VARIABLE} to be a number of gigabytes above 0, such as 2.5, but got "
        f"{setting!r}. Change it, or unset it."
    )


def list_cache_files(directory: Path) -> list[Path]:
    """List the cache's database and journal files, but no other files in `directory`."""
    paths = (directory / f"{_DATABASE_FILENAME}{suffix}" for suffix in ("", "-journal"))
    return [path for path in paths if path.exists()]


def clear_cache(directory: Path) -> None:
    """Delete the cache's database and journal files, but no other files in `directory`."""
    for path in list_cache_files(directory):
        path.unlink(missing_ok=True)


def compute_cached(
    texts: Sequence[str],
    namespace: str,
    compute: Callable[[list[str]], list[bytes]],
    *,
    title: str,
    chunk_size: int,
) -> Iterator[bytes]:
    """Yield each text's encoding, and call `compute` only on the texts that are not cached.

    namespace (str): Identifies the model and every setting that changes an encoding.
    title (str): The progress bar's description.
    chunk_size (int): Texts per step. Each step is stored, so an interrupted fit resumes.
    """
    store = CacheStore(get_cache_directory())
    with show_progress(title, len(texts)) as bar:
        for chunk in minibatch(texts, chunk_size):
            keys = {text: make_cache_key(namespace, text) for text in chunk}
            entries = store.get(list(keys.values()))
            if missing_texts := [text for text, key in keys.items() if key not in entries]:
                new_entries = dict(
                    zip((keys[text] for text in missing_texts), compute(missing_texts), strict=True)
                )
                store.put(new_entries)
                entries |= new_entries
            yield from (entries[keys[text]] for text in chunk)
            bar.update(len(chunk))


def compute_cached_rows(
    texts: Sequence[str],
    namespace: str,
    compute: Callable[[list[str]], Iterable[Array]],
    *,
    title: str,
    chunk_size: int,
) -> Array:
    """Call `compute_cached` with a `compute` that returns one float32 array per text.

    RETURNS (Array): The flattened encodings, of shape (text_count, encoding_size).
    """
    encodings = compute_cached(
        texts,
        namespace,
        lambda chunk: [row.tobytes() for row in compute(chunk)],
        title=title,
        chunk_size=chunk_size,
    )
    return np.stack([np.frombuffer(data, dtype=np.float32) for data in encodings])


def make_cache_key(namespace: str, text: str) -> bytes:
    """Return the SHA-256 digest of `namespace` and `text`."""
    return hashlib.sha256(f"{namespace}\0{text}".encode(errors="surrogatepass")).digest()


class CacheStore:
    """A key-value store in SQLite, disabled if `directory` is None.

    A corrupt database is recreated. Any other failure emits a warning and disables the store.
    """

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        self.max_bytes = get_cache_limit()

    def get(self, keys: list[bytes]) -> dict[bytes, bytes]:
        """Return the entries for those `keys` that are stored with a valid checksum."""
        # One key per query, because SQLite before 3.32 takes at most 999 variables.
        query = "SELECT key, value, crc FROM encodings WHERE key = ?"

        def read_rows(db: sqlite3.Connection) -> list[Any]:
            db.execute("BEGIN")  # Acquire the lock once for all queries.
            return [row for key in keys for row in db.execute(query, [key])]

        rows = self._run_with_recovery(read_rows) or []
        return {key: value for key, value, crc in rows if _is_intact(value, crc)}

    def put(self, entries: dict[bytes, bytes]) -> None:
        """Write the key-value pairs `entries`, then evict the oldest to meet the size limit."""

        def write_rows(db: sqlite3.Connection) -> None:
            rows = ((key, value, zlib.crc32(value)) for key, value in entries.items())
            db.executemany("REPLACE INTO encodings VALUES (?, ?, ?)", rows)
            while (
                _count_used_bytes(db) > self.max_bytes and db.execute(_DELETE_OLDEST_SQL).rowcount
            ):
                pass

        self._run_with_recovery(write_rows)

    def _run_with_recovery(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        """Run `action` in a transaction, and return its result, or None if the store is disabled.

        A corrupt database is deleted, and `action` is retried once. Any other failure disables the
        store, with a warning.
        """
        if self.directory is None:
            return None
        try:
            try:
                return _run_transaction(self.directory, action)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPTION_CODES:
                    raise
                clear_cache(self.directory)
                return _run_transaction(self.directory, action)
        except (sqlite3.Error, OSError) as error:
            warnings.warn(
                f"Continuing without the cache in '{self.directory}': {error}. "
                "Run `python -m spacy weak cache --clear`, "
                f"or set {CACHE_VARIABLE} to another directory.",
                stacklevel=2,
            )
            self.directory = None
            return None


def _run_transaction(directory: Path, action: Callable[[sqlite3.Connection], Any]) -> Any:
    """Open or create the database in `directory`, and run `action` in one transaction."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(directory / _DATABASE_FILENAME, timeout=60)) as db, db:
        # Corruption can turn a value into text that is not UTF-8.
        db.text_factory = bytes
        db.execute("CREATE TABLE IF NOT EXISTS encodings (key PRIMARY KEY, value, crc)")
        return action(db)


def _is_intact(value: Any, crc: Any) -> bool:
    """Return whether `value` is a byte string whose CRC-32 equals `crc`."""
    return isinstance(value, bytes) and zlib.crc32(value) == crc


def _count_used_bytes(db: sqlite3.Connection) -> int:
    """Return the database's size in bytes, excluding its free pages."""
    page_count, free_page_count, page_size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (page_count - free_page_count) * page_size

"""Atomic replacement of output files and directories."""

import ctypes
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from stat import S_ISDIR

from ..errors import DISK_FULL_ERRNOS, InputError

_AT_FDCWD = -100
# RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS have the same value.
_RENAME_EXCHANGE = 2
_INHERITS_PERMISSIONS = sys.platform == "win32"
# The macOS Finder creates this file in any directory that it displays.
FINDER_METADATA_FILE = ".DS_Store"

# The size in bytes and the modification time in nanoseconds of each file.
FileState = dict[Path, tuple[int, int]]


class TargetChangedError(InputError):
    """The target was modified concurrently, so the output was saved under another name."""


def check_writable(target: Path) -> None:
    """Raise `InputError` unless the nearest existing parent of `target` is a writable directory."""
    parent = next(path for path in (*target.resolve().parents, Path("/")) if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(
            f"Expected a writable directory, but '{parent}' is not. Choose another output path."
        )


def get_file_state(target: Path) -> FileState:
    """Return the size and modification time of each file at or below `target`, except .DS_Store."""
    state = {}
    for path in (target.resolve(), *target.resolve().rglob("*")):
        with suppress(FileNotFoundError):
            stat = path.lstat()
            if not S_ISDIR(stat.st_mode) and path.name != FINDER_METADATA_FILE:
                state[path] = stat.st_size, stat.st_mtime_ns
    return state


@contextmanager
def write_atomically(target: Path, expected_state: FileState | None = None) -> Iterator[Path]:
    """Yield a temporary path, and move the file or directory created there to `target` on success.

    If a file at `target` is added or modified in the meantime, raise `TargetChangedError`.

    expected_state (FileState | None): The state of `target` when the caller checked that it may be
        replaced. Defaults to its current state.
    """
    resolved = target.resolve()
    if expected_state is None:
        expected_state = get_file_state(resolved)
    try:
        resolved.parent.mkdir(parents=True, exist_ok=True)
        with _create_temporary_sibling(resolved) as temporary_directory:
            output = temporary_directory / "new"
            yield output
            _sync_files(output)
            if resolved.exists() and resolved.is_dir() == output.is_dir():
                # A private output must stay private when it is replaced.
                shutil.copymode(resolved, output)
            if not get_file_state(resolved).items() <= expected_state.items():
                fallback_path = output.rename(_find_unused_sibling(resolved))
                raise TargetChangedError(
                    f"Expected '{target}' to be unchanged, but something was saved there "
                    f"meanwhile, so it was not replaced. The finished output is in "
                    f"'{fallback_path}'. Use that path, or rename it."
                )
            if output.is_dir() and resolved.is_dir():
                _replace_directory(output, resolved, backup=temporary_directory / "old")
            else:
                output.replace(resolved)
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS:
            raise
        raise InputError(
            f"Could not write '{target}': {os.strerror(error.errno)}. Any existing output is "
            f"unchanged. Free some space there and in '{tempfile.gettempdir()}', and run it again."
        ) from None


@contextmanager
def _create_temporary_sibling(target: Path) -> Iterator[Path]:
    """Yield a new hidden directory next to `target`, and delete it on exit.

    `tempfile` uses mode 0700. On Windows, files created in such a directory remain accessible
    only to their owner after they are moved out.
    """
    directory = target.with_name(f".{target.name[:50]}-{secrets.token_hex(6)}")
    directory.mkdir(mode=0o777 if _INHERITS_PERMISSIONS else 0o700)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _find_unused_sibling(target: Path) -> Path:
    """Return the first path `new-<number>-<name>` next to `target` that does not exist."""
    paths = (target.with_name(f"new-{number}-{target.name[-200:]}") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def _sync_files(root: Path) -> None:
    """Flush each file at or below `root` to disk.

    Some file systems report a full disk only on fsync, and a power failure without it would leave
    empty files.
    """
    for path in (root, *root.rglob("*")):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _replace_directory(source: Path, target: Path, backup: Path) -> None:
    """Move `source` to `target`: atomically if possible, or else by two renames via `backup`."""
    if _swap_paths_atomically(os.fsencode(source), os.fsencode(target)):
        return
    try:
        target.rename(backup)
        source.rename(target)
    finally:
        if not target.exists():
            backup.rename(target)


def _swap_paths_atomically(first: bytes, second: bytes) -> bool:
    """Swap two paths in one system call, and return whether that succeeded.

    A process that is killed between two renames would leave nothing at the target path. The
    standard library has no binding for these calls.
    """
    libc = None if sys.platform == "win32" else ctypes.CDLL(None)
    if renameat2 := getattr(libc, "renameat2", None):
        return renameat2(_AT_FDCWD, first, _AT_FDCWD, second, _RENAME_EXCHANGE) == 0
    renamex_np = getattr(libc, "renamex_np", None)
    return renamex_np is not None and renamex_np(first, second, _RENAME_EXCHANGE) == 0

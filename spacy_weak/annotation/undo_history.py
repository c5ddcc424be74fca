"""The page's undo stack, persisted beside the answer sheet so that it survives a restart."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..io.columns import Row
from ..io.writers import open_text_output
from ..labels import LabelSet

_MAX_ENTRIES = 200


@dataclass(frozen=True)
class UndoEntry:
    """The state before one action. It contains no text.

    cells (list): Each changed row's key and previous cells, or None if the action added the row.
    label_settings (dict | None): Arguments of `LabelSet.parse`, if the action changed the labels.
    question (dict | None): The displayed `Question`, from its `to_dict`.
    """

    cells: list[tuple[int, Row | None]]
    label_settings: dict[str, Any] | None
    question: dict[str, Any] | None

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> UndoEntry:
        """Restore one undo step from the output of `to_dict`."""
        return cls(data["cells"], data["label_settings"], data["question"])

    def to_dict(self) -> dict[str, Any]:
        """Return the previous sheet cells, label settings and question as JSON data."""
        return {
            "cells": self.cells,
            "label_settings": self.label_settings,
            "question": self.question,
        }


class UndoHistory:
    """A stack of entries that is valid only for the sheet and labels that it was saved with."""

    def __init__(self, sheet_path: Path, labels: LabelSet) -> None:
        self._sheet_path = sheet_path
        self._path = sheet_path.with_name(f".{sheet_path.name}.undo.json")
        self.entries: list[UndoEntry] = []
        with suppress(FileNotFoundError, ValueError):
            saved = json.loads(self._path.read_bytes())
            if saved["checksum"] == self._compute_checksum(labels):
                self.entries = list(map(UndoEntry.from_dict, saved["entries"]))

    def push_entry(self, entry: UndoEntry, labels: LabelSet) -> None:
        """Append `entry` and save the history. `labels` are the labels after the entry's action."""
        self._save_entries([*self.entries, entry][-_MAX_ENTRIES:], labels)

    def pop_entry(self, labels: LabelSet) -> None:
        """Remove the last entry and save the history. `labels` are the labels after the undo."""
        self._save_entries(self.entries[:-1], labels)

    def _save_entries(self, entries: list[UndoEntry], labels: LabelSet) -> None:
        """Set `entries`, and write them to disk with a checksum of the sheet and labels."""
        self.entries = entries
        saved = {
            "checksum": self._compute_checksum(labels),
            "entries": [entry.to_dict() for entry in entries],
        }
        with open_text_output(self._path) as file:
            file.write(json.dumps(saved))

    def _compute_checksum(self, labels: LabelSet) -> str:
        """Return the SHA-256 hex digest of the answer sheet's bytes and `labels`."""
        content = self._sheet_path.read_bytes() if self._sheet_path.exists() else b""
        return hashlib.sha256(content + json.dumps(labels.to_dict()).encode()).hexdigest()

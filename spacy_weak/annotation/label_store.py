"""The labels as edited on the annotation page, in a file that `--labels` reads."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from ..errors import InputError
from ..io.label_files import read_labels
from ..io.writers import open_text_output
from ..labels import LabelSet
from ..labels.label import parse_labels

_HEADER_TEMPLATE = "# Written by `spacy weak teach`, from labels whose checksum is {}.\n"
_HEADER_PATTERN = re.compile(r"# Written by `spacy weak teach`, .* is (\w+)\.")


@dataclass(frozen=True)
class LabelsFile:
    """A YAML labels file whose header identifies the labels that the edits started from.

    initial_labels (LabelSet): The labels from the command line.
    """

    path: Path
    initial_labels: LabelSet

    def read(self) -> LabelSet:
        """Return the edited labels in the file, if they were derived from `initial_labels`.

        Otherwise return `initial_labels`. Raise `InputError` if `teach` did not write the file, or
        if it has edits of other labels that would be lost.
        """
        if not self.path.exists():
            return self.initial_labels
        saved_labels, checksum = read_saved_labels(self.path, self.initial_labels)
        if checksum == _compute_checksum(self.initial_labels):
            return saved_labels
        if _compute_checksum(saved_labels) not in (
            checksum,
            _compute_checksum(self.initial_labels),
        ):
            raise InputError(
                f"Expected --labels to be those of the last run, but they differ, and "
                f"'{self.path}' has edits that they lack. Pass that file as --labels, or "
                "move it away."
            )
        return self.initial_labels

    def write(self, labels: LabelSet) -> None:
        """Write `labels`, under a header with the checksum of the initial labels."""
        with open_text_output(self.path) as file:
            file.write(_HEADER_TEMPLATE.format(_compute_checksum(self.initial_labels)))
            yaml.safe_dump(labels.to_dict()["labels"], file, allow_unicode=True, sort_keys=False)


def read_saved_labels(path: Path, settings: LabelSet) -> tuple[LabelSet, str]:
    """Return the labels that `teach` wrote to `path`, and the checksum in the file's header.

    settings (LabelSet): Supplies `exclusive`, and `other` unless an edit made that a named label.
    """
    match = _HEADER_PATTERN.search(path.read_text("utf-8", errors="replace"))
    if not match:
        raise InputError(
            f"Expected to write the labels to '{path}', but that file is something else. "
            "Rename it, or choose another output directory."
        )
    records, other = read_labels(str(path)), settings.other
    if other is not None and LabelSet(parse_labels(records)).has_label(other):
        other = None
    return LabelSet.parse(records, settings.exclusive, other), match[1]


def _compute_checksum(labels: LabelSet) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 of the labels' JSON records."""
    return hashlib.sha256(json.dumps(labels.to_dict()["labels"]).encode()).hexdigest()[:12]

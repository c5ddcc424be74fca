"""The JSON file that `weak evaluate --output` writes."""

import json
from pathlib import Path
from typing import Any

import srsly

from ..io.byte_source import ByteSource
from ..io.output_validation import check_replaceable
from ..io.writers import open_text_output

_MAX_FILE_BYTES = 2**26
_TOP_LEVEL_KEYS = {
    "accuracy",
    "accuracy_range",
    "against",
    "average_precision",
    "confusions",
    "coverage",
    "example_f1",
    "in_corpus",
    "interval",
    "is_weighted",
    "label_sets",
    "labels",
    "macro_f1",
    "micro_f1",
    "ndcg_at",
    "precision_at",
    "shares",
    "target",
    "texts",
    "used_as_examples",
}


def check_scores_path(path: Path) -> None:
    """Raise InputError if `path` is a non-empty file other than an earlier scores file."""
    check_replaceable(path, "earlier scores", _is_scores_file)


def write_scores(path: Path, scores: dict[str, Any]) -> None:
    """Write `scores` as JSON. Raise InputError if that would replace an unrelated file."""
    check_scores_path(path)
    with open_text_output(path) as file:
        file.write(srsly.json_dumps(scores, indent=2))


def _is_scores_file(path: Path) -> bool:
    """Return whether `path` is a JSON object with `texts`, and only keys that `evaluate` writes."""
    with ByteSource(path).open() as file:
        content = json.loads(file.read(_MAX_FILE_BYTES))
    return (
        isinstance(content, dict)
        and isinstance(content.get("texts"), int)
        and content.keys() <= _TOP_LEVEL_KEYS
    )

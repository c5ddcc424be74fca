"""Extraction of label names from the text of an LLM's reply."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..errors import InputError
from ..labels import LabelSet

_FENCED_BLOCK = re.compile(r"```(?:json\b|\w*\n)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_OBJECT_AT_LINE_START = re.compile(r"^[ \t]*(?=\{)", re.MULTILINE)


def parse_answer(reply: str, labels: LabelSet) -> list[str] | None:
    """Return the label names in `reply`, or None if it has no valid answer or conflicting ones.

    An answer is JSON or a label name that fills the reply or a fenced block, or a JSON object
    that starts a line. A name or an object within a sentence is not an answer.
    """
    if (names := _parse_block(reply, labels)) is not None:
        return names
    blocks = [*_FENCED_BLOCK.findall(reply), *_find_json_objects(reply)]
    answers = [names for block in blocks if (names := _parse_block(block, labels)) is not None]
    return answers[0] if answers and all(names == answers[0] for names in answers) else None


def _find_json_objects(reply: str) -> Iterator[str]:
    """Yield each top-level JSON object that starts a line of `reply`."""
    end = 0
    for match in _OBJECT_AT_LINE_START.finditer(reply):
        if (start := match.end()) >= end:
            with suppress(ValueError, RecursionError):
                end = json.JSONDecoder().raw_decode(reply, start)[1]
                yield reply[start:end]


def _parse_block(block: str, labels: LabelSet) -> list[str] | None:
    """Return the label names in `block`, which is an LLM's reply or a fragment of one.

    `block` may be a bare label name or JSON. Return None unless all of its names are valid.
    """
    candidates: list[Any] = [block.strip(), block.strip().strip("\"'*`. ")]
    with suppress(ValueError, RecursionError):
        value = json.loads(block)
        key = "label" if labels.exclusive else "labels"
        candidates.append(value.get(key) if isinstance(value, dict) else value)
    for candidate in candidates:
        names = candidate if isinstance(candidate, list) else [candidate]
        if all(isinstance(name, str) for name in names):
            with suppress(InputError):
                return [labels.names[column] for column in labels.find_gold_columns(names, "")]
    return None

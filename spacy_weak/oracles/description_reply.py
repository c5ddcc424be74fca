"""Validation of the descriptions and prototypes in a chat model's reply."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import yaml

from ..errors import InputError, format_error, format_values
from ..io.chat_replies import parse_chat_reply
from ..labels import Label, normalize_name

_MAX_PROTOTYPES = 50
_MAX_TEXT_CHARACTERS = 2000


def merge_reply(labels: Sequence[Label], reply: str) -> dict[str, Label]:
    """Fill the missing descriptions and prototypes of `labels` from `reply`.

    Other labels and other fields in `reply` are ignored.

    RETURNS (dict[str, Label]): By name, each label that now has both fields. If there is none,
        an InputError is raised.
    """
    try:
        records = {normalize_name(name): record for name, record in _iter_records(reply)}
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"Expected a JSON list of labels in the reply, but could not read one "
            f"({format_error(error)}). Ask again, or try a larger model."
        ) from None
    merged = [_merge_record(label, records.get(normalize_name(label.name), {})) for label in labels]
    described = {label.name: label for label in merged if label.description and label.prototypes}
    if not described:
        raise InputError(
            "Expected a description and prototypes for "
            f"{format_values((label.name for label in labels), 3)} in the reply, but got none. "
            "Ask again, or try a larger model."
        )
    return described


def _iter_records(reply: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (label name, dict of fields) for each label in an LLM's JSON or YAML `reply`.

    The reply may list dicts with a "name" key, or map label names to dicts.
    """
    for entry in parse_chat_reply(reply):
        match entry:
            case {"name": str(name)}:
                yield name, entry
            case dict():
                yield from (item for item in entry.items() if isinstance(item[1], dict))


def _merge_record(label: Label, record: dict[str, Any]) -> Label:
    """Return `label` with a missing description or missing prototypes taken from `record`."""
    values = record.get("prototypes")
    texts = map(clean_reply_text, values if isinstance(values, list) else [values])
    prototypes = tuple(dict.fromkeys(filter(None, texts)))[:_MAX_PROTOTYPES]
    return replace(
        label,
        description=label.description or clean_reply_text(record.get("description")),
        prototypes=label.prototypes or prototypes,
    )


def clean_reply_text(value: Any) -> str:
    """Return `value` as one line that a config can store, or "" if it has no words."""
    if not isinstance(value, str) or not any(map(str.isalnum, value)):
        return ""
    text = " ".join(value.encode(errors="ignore").decode().split())
    # A spaCy config reads "${" as the start of a variable.
    return text.replace("${", "$ {")[:_MAX_TEXT_CHARACTERS]

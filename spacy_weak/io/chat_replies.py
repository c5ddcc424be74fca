"""Extraction of label records from a chat model's reply, which may have text around them."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

# A JSON object, or a list of objects, that starts a line or a code block. A list of records may
# also follow a sentence. Typographic quotes match so that they cause an error, and not a misread.
_JSON_START = re.compile(
    r'(?:^[ \t]*|```\w{0,20}[ \t]*)(?=(?:\[\s{0,200})?\{\s{0,200}["“])'
    r'|^\w[^\s:]* [^\n\[]{0,200}(?=\[\s{0,200}\{\s{0,200}"name")',
    re.MULTILINE,
)
_JSON_CONTINUATION = re.compile(r"\s*[,\]}]")
_FENCED_BLOCK = re.compile(r"^[ \t]*```(\w*)[ \t]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)


def is_chat_reply(text: str) -> bool:
    """Return whether `text` contains JSON records or a Markdown code fence."""
    return bool(_JSON_START.search(_normalize_spaces(text)) or _FENCE.search(text))


def parse_chat_reply(text: str) -> list[Any]:
    """Return the label entries in a chat assistant's reply.

    Use the first that exists of: YAML code fences, embedded JSON, and untagged or JSON code fences
    parsed as YAML. Numbers are parsed as strings. Invalid or incomplete data raises a ValueError, a
    YAMLError or a RecursionError.
    """
    text = _normalize_spaces(text)
    documents = (
        _parse_yaml_blocks(text, ("yaml", "yml"))
        or list(_iter_json_values(text))
        or _parse_yaml_blocks(text, ("", "json"))
    )
    entries: list[Any] = []
    for document in documents:
        data = document.get("labels", document) if isinstance(document, dict) else document
        if isinstance(data, list | dict):
            entries += data if isinstance(data, list) else [data]
    if not entries:
        raise ValueError("it has no complete JSON or YAML list of labels")
    return entries


def _normalize_spaces(text: str) -> str:
    """Replace no-break spaces, which indent code that was copied from a web page."""
    return text.replace("\N{NO-BREAK SPACE}", " ")


def _parse_yaml_blocks(text: str, languages: tuple[str, ...]) -> list[Any]:
    """Parse as YAML each Markdown code fence whose language tag is one of `languages`."""
    return [
        yaml.load(block, yaml.BaseLoader)
        for language, block in _FENCED_BLOCK.findall(text)
        if language.lower() in languages
    ]


def _iter_json_values(text: str) -> Iterator[Any]:
    """Yield each JSON object or list of objects that is embedded in `text`.

    Numbers are parsed as strings. Raise `JSONDecodeError` for invalid or incomplete JSON.
    """
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
    end = 0
    while match := _JSON_START.search(text, end):
        value, end = decoder.raw_decode(text, match.end())
        if _JSON_CONTINUATION.match(text, end):
            raise json.JSONDecodeError("Expecting a complete list around the record", text, end)
        yield value

"""A label's `patterns`: phrases, or the token patterns of spaCy's Matcher."""

import json
import re
import reprlib
from typing import Any

from spacy.matcher import Matcher
from spacy.vocab import Vocab

from ..errors import InputError, format_error

Pattern = str | list[dict[str, Any]]

# The attributes that a tokenizer sets. Others need components that do not run before matching.
_LEXICAL_KEY = re.compile(r"OP|ORTH|TEXT|LOWER|NORM|LENGTH|SHAPE|SPACY|LIKE_\w+|IS_(?!SENT)\w+")
_BOOLEANS = {"true": True, "false": False}
_MAX_PATTERN_TOKENS = 100
_MAX_ATTRIBUTE_VALUES = 100_000
_MAX_ATTRIBUTE_DEPTH = 2


def parse_patterns(value: Any, name: str) -> tuple[Pattern, ...]:
    """Parse the `patterns` of the label `name`: one phrase, or a list of patterns."""
    if not value:
        return ()
    entries = value if isinstance(value, list | tuple) else [value]
    return tuple(
        entry if isinstance(entry, str) else _parse_token_pattern(entry, name) for entry in entries
    )


def _parse_token_pattern(entry: Any, name: str) -> list[dict[str, Any]]:
    """Return `entry` with uppercase keys and typed values, if spaCy's Matcher accepts it."""

    def make_error(reason: str = "") -> InputError:
        return InputError(
            f"Expected each of the patterns of {name!r} to be a phrase, or a list of tokens such "
            f'as [{{"LOWER": "code"}}, {{"IS_DIGIT": true}}], but got {reprlib.repr(entry)}'
            f"{reason}. Correct it."
        )

    is_list = isinstance(entry, list | tuple) and 0 < len(entry) <= _MAX_PATTERN_TOKENS
    if not is_list or not all(isinstance(token, dict) for token in entry):
        raise make_error()
    keys = (key for token in entry for key in token)
    if invalid_keys := [key for key in keys if not _LEXICAL_KEY.fullmatch(str(key).upper())]:
        raise make_error(
            f", whose {invalid_keys[0]!r:.40} is not an attribute that a tokenizer sets"
        )
    try:
        pattern = [
            {key.upper(): _convert_value(key.upper(), value) for key, value in token.items()}
            for token in entry
        ]
        Matcher(Vocab(), validate=True).add(name, [pattern])
    except (ValueError, TypeError, re.error) as error:
        lines = str(error).strip().splitlines()
        raise make_error(f": {lines[-1].strip('- .') if lines else format_error(error)}") from None
    if "${" in json.dumps(pattern):
        raise make_error(", whose '${' a spaCy config would read as a variable")
    return pattern


def _convert_value(key: str, value: Any, depth: int = 0) -> Any:
    """Convert the strings in `value` to the type of the token attribute `key`.

    A labels file is read as strings only, so that a name such as `no` is not a boolean.
    """
    if isinstance(value, dict | list) and (
        depth > _MAX_ATTRIBUTE_DEPTH or len(value) > _MAX_ATTRIBUTE_VALUES
    ):
        raise ValueError("it is too large")
    if isinstance(value, dict):
        return {operator: _convert_value(key, item, depth + 1) for operator, item in value.items()}
    if isinstance(value, list):
        return [_convert_value(key, item, depth + 1) for item in value]
    if not isinstance(value, str):
        return value
    if key.startswith(("IS_", "LIKE_", "SPACY")):
        return _BOOLEANS.get(value.lower(), value)
    return int(value) if key == "LENGTH" else value

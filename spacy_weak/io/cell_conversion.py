"""Conversion of cell values for formats that support fewer types than their source."""

import json
import math
import re
from datetime import date, time
from typing import Any

from ..utils.formatting import escape_surrogates

_FORMULA_PREFIX = re.compile(r"\s*[=+\-@]|[\t\r]")
_ESCAPED_PREFIX = re.compile(f"'*(?:{_FORMULA_PREFIX.pattern})")
_SIGNED_NUMBER = re.compile(r"\s*[+-]\d*([.,]\d+)*([eE][+-]?\d+)?%?\s*")


def cell_to_text(value: Any) -> str:
    """Convert a cell to a string: empty if it is missing, and JSON if it is nested or boolean."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return to_json(value)
    if isinstance(value, date | time):
        return value.isoformat().replace("T", " ")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def cells_to_texts(values: list[Any]) -> list[str]:
    """Apply `cell_to_text` to a column, with fast paths for all-string and all-float columns."""
    value_types = set(map(type, values))
    if value_types == {float} and not any(map(math.isnan, values)):
        return list(map(str, values))
    return values if value_types == {str} else list(map(cell_to_text, values))


def is_missing(value: Any) -> bool:
    """Return whether `value` is None or NaN, which is how data frames export an empty cell."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: Any) -> bool:
    """Return whether `value` is missing, or a string that contains only whitespace."""
    return not value.strip() if isinstance(value, str) else is_missing(value)


_encode_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=cell_to_text).encode


def to_json(value: Any) -> str:
    """Serialize `value` as standard JSON. NaN becomes null, and unsupported types strings."""
    try:
        return _encode_json(value)
    except ValueError, TypeError:
        return _encode_json(to_serializable(value))


def to_serializable(value: Any) -> Any:
    """Convert `value` recursively to the types that both JSON and msgpack support."""
    if isinstance(value, dict):
        return {
            escape_surrogates(cell_to_text(key)): to_serializable(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return list(map(to_serializable, value))
    if isinstance(value, int) and value.bit_length() < 64:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return None if is_missing(value) else escape_surrogates(cell_to_text(value))


def get_utf16_length(text: str) -> int:
    """Count the UTF-16 code units of `text`, as a spreadsheet does: an emoji counts as two."""
    return len(text) if text.isascii() else len(escape_surrogates(text).encode("utf-16-le")) // 2


def is_formula_like(text: str) -> bool:
    """Return whether a spreadsheet would evaluate `text` as a formula. A signed number is not."""
    return bool(_FORMULA_PREFIX.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def escape_formulas(texts: list[str]) -> list[str]:
    """Prefix an apostrophe to each text that a spreadsheet would evaluate as a formula.

    A text that already looks escaped gets one too, so that `unescape_formula` is the exact inverse.
    """
    if not any(map(_ESCAPED_PREFIX.match, texts)):
        return texts
    return [f"'{text}" if is_formula_like(text.lstrip("'")) else text for text in texts]


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formulas` adds to a formula-like text."""
    return cell[1:] if cell.startswith("'") and is_formula_like(cell.lstrip("'")) else cell

"""The exception for invalid user input, and helpers that build its messages."""

import errno
from collections.abc import Iterable
from numbers import Integral, Real

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """Invalid user input. The message states what was expected and what to change."""


def format_values(values: Iterable[object], max_count: int = 20) -> str:
    """Quote and join the first `max_count` values for a message, and count the others."""
    quoted = [f"{value!r:.200}" for value in values]
    suffix = f" and {len(quoted) - max_count} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def format_error(error: Exception) -> str:
    """Return the first line of an exception's message, or its class name if it has none."""
    return str(error).strip().partition("\n")[0].rstrip(". ") or type(error).__name__


def check_range(owner: str, setting: str, value: object, minimum: float, maximum: float) -> None:
    """Raise `InputError` unless `value` is a number from `minimum` to `maximum`, inclusive.

    If both bounds are integers, `value` must be an integer too.

    owner (str): The component, method or command that has the setting.
    setting (str): The setting's name, for the message.
    """
    requires_integer = isinstance(minimum, int) and isinstance(maximum, int)
    expected_type = Integral if requires_integer else Real
    if not isinstance(value, expected_type) or not minimum <= float(value) <= maximum:
        type_description = "a whole number " if requires_integer else ""
        raise InputError(
            f"Expected `{setting}` of {owner} to be {type_description}from {minimum:,} to "
            f"{maximum:,}, but got {value!r}. Change it, or omit it."
        )

"""Parsing of chat completions and error bodies, whose formats differ between providers."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import InputError

_CLOSED_REASONING = re.compile(r"\A.*(?:</think>|</thought>|\[/THINK\])", re.DOTALL)
_UNCLOSED_REASONING = re.compile(r"\A\s*(?:<think>|<thought>|\[THINK\]).*", re.DOTALL)
_SECONDS_PER_UNIT = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_DURATION = r"(\d+(?:\.\d+)?) ?(ms|mil|min|sec|m|s|h)[a-z]*"
# Examples: `"retryDelay": "41s"`, "try again in 1m2.5s", "retry after 20 seconds".
_RETRY_HINT = re.compile(rf'(?:retry|try again)(?:delay"\s*:\s*"| in | after )((?:{_DURATION})+)')


class RequestError(InputError):
    """A rejected request, whose cause can be its messages or the server.

    reason (str): The status and the server's message, without secrets.
    """

    reason = ""


class ContextOverflowError(RequestError):
    """The messages exceed the model's context length."""


@dataclass(frozen=True)
class Reply:
    """The result of one chat completion.

    content (str): The reply text, without reasoning.
    is_truncated (bool): Whether generation stopped at the output token limit.
    error (str | None): Why the reply is empty or truncated.
    """

    content: str
    is_truncated: bool = False
    error: str | None = None


def parse_completion(body: Any) -> Reply | None:
    """Return the first choice in a JSON response `body`, without its reasoning text.

    An empty `choices` list gives an empty `Reply` with an error. Any other format gives None.
    """
    match body:
        case {"choices": [dict(choice), *_]}:
            finish_reason = str(choice.get("finish_reason"))
            content = _CLOSED_REASONING.sub("", _get_message_text(choice.get("message")))
            content = _UNCLOSED_REASONING.sub("", content).strip()
        case {"choices": []}:
            finish_reason, content = "None", ""
        case _:
            return None
    if finish_reason.lower() in ("length", "max_tokens", "model_length"):
        return Reply(content, is_truncated=True, error="the reply reached the output token limit")
    error = f"the reply was empty, with finish_reason={finish_reason!r:.60}"
    return Reply(content, error=None if content else error)


def _get_message_text(message: Any) -> str:
    """Return a chat message's text, joining its content parts, or "" if it has none."""
    match message:
        case {"content": str(text)} | {"type": "text", "text": str(text)}:
            return text
        case {"content": list(parts)}:
            return "".join(map(_get_message_text, parts))
    return ""


def get_token_counts(body: Any) -> dict[str, int]:
    """Return the `prompt_tokens` and `reply_tokens` that a JSON response `body` reports."""
    match body:
        case {"usage": dict(usage)}:
            counts = {
                "prompt_tokens": usage.get("prompt_tokens"),
                "reply_tokens": usage.get("completion_tokens"),
            }
            return {name: count for name, count in counts.items() if isinstance(count, int)}
    return {}


def get_error_message(body: Any) -> str:
    """Return the message in an error `body`, which is parsed JSON or text."""
    match body:
        case str():
            return " ".join(body.split())
        case {"error": nested} if nested:
            return get_error_message(nested)
        case {"message": nested} | {"detail": nested} | [nested]:
            return get_error_message(nested)
    return json.dumps(body, ensure_ascii=False) if body else ""


def parse_retry_delay(headers: Mapping[str, str], body_text: str) -> float | None:
    """Return the delay in seconds that a response requests in its `headers`, or else its body.

    Return None if neither requests a delay.
    """
    for name, unit_seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (delay := float(headers[name]) * unit_seconds) >= 0:
                return delay
    with suppress(KeyError, ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if hint := _RETRY_HINT.search(body_text.lower()):
        durations = re.findall(_DURATION, hint[1])
        # One second is added because providers round the delay down.
        return 1 + sum(float(value) * _SECONDS_PER_UNIT[unit] for value, unit in durations)
    return None

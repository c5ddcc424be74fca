"""A client for an OpenAI-compatible chat API, independent of the task. Needs the `llm` extra."""

import json
import re
from collections import Counter
from threading import Lock
from typing import Any

from ..encoders.runtime.cache import make_cache_key
from ..errors import InputError
from .responses import (
    ContextOverflowError,
    Reply,
    RequestError,
    get_error_message,
    get_token_counts,
    parse_completion,
)
from .transport import KEY_VARIABLE, Response, Transport

_BAD_REQUEST_STATUSES = (400, 413, 422)
_MAX_MESSAGE_CHARACTERS = 300
# Above this output token limit, a context overflow is attributed to the limit, not the prompt.
_MAX_SAFE_TOKEN_LIMIT = 200
_OUTPUT_LIMIT = re.compile(r"output limit was reached|max completion tokens reached", re.I)
_CONTEXT_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|(prompt|input) is too long|maximum number of tokens"
    r"|tokens'? is too large",
    re.I,
)
_CONTENT_FILTER = re.compile(r"content_?(filter|policy)|content management policy", re.I)
_BILLING = re.compile(r"credit balance|insufficient[ _](quota|balance|credits|funds)", re.I)


class ChatClient:
    """A thread-safe client. Send requests serially until `has_replied`, to negotiate options.

    token_limits (tuple[int, int]): The initial output token limit, and the limit that replaces it
        after a truncated reply. Reasoning tokens count towards both.
    usage (Counter): The completed `calls`, and their `prompt_tokens` and `reply_tokens`.
    """

    def __init__(
        self,
        model: str,
        url: str,
        timeout: float,
        *,
        response_format: dict[str, Any] | None = None,
        token_limits: tuple[int, int] = (4000, 16000),
    ) -> None:
        self.transport = Transport(url, timeout)
        self.usage = Counter[str]()
        self.has_replied = False
        self._model = model
        self._lock = Lock()
        self._options: dict[str, Any] = {"temperature": 0}
        if response_format:
            self._options["response_format"] = response_format
        self._token_limit, self._max_token_limit = token_limits
        self._token_limit_names = ["max_tokens", "max_completion_tokens"]

    def close(self) -> None:
        """Close the HTTP connections to the LLM server, and cancel pending requests."""
        self.transport.close()

    def redact_host(self, message: str) -> str:
        """Remove the server's host from `message`, because reports must not contain it."""
        return message.replace(self.transport.host, "the given URL")

    def make_cache_key(self, messages: list[dict[str, str]]) -> bytes:
        """Return the key under which the reply of this URL and model to `messages` is cached."""
        return make_cache_key(f"chat 2 {self.transport.url} {self._model}", json.dumps(messages))

    def generate_text(self, messages: list[dict[str, str]]) -> str:
        """Return the text of the reply. Raise an InputError if it is empty or truncated."""
        reply = self.request_reply(messages)
        if reply.error:
            raise InputError(
                f"Expected a complete reply from model={self._model!r}, but it failed "
                f"({reply.error}). Shorten or rephrase the request, or try another model."
            )
        return reply.content

    def request_reply(self, messages: list[dict[str, str]]) -> Reply:
        """Send `messages` and return the reply. Retry a truncated reply with a higher limit."""
        token_limit = self._token_limit
        reply = self._request_completion(messages, token_limit)
        if reply.is_truncated and token_limit < self._max_token_limit:
            self._token_limit = self._max_token_limit
            return self._request_completion(messages, self._max_token_limit)
        return reply

    def _request_completion(self, messages: list[dict[str, str]], token_limit: int | None) -> Reply:
        """Request one completion, and retry without any option that the server rejects."""
        options = dict(self._options)
        if token_limit and self._token_limit_names:
            options[self._token_limit_names[0]] = token_limit
        response = self.transport.post_json({"model": self._model, "messages": messages, **options})
        if response.status == 200 and (reply := parse_completion(response.body)):
            with self._lock:
                self.has_replied = True
                self.usage.update(get_token_counts(response.body), calls=1)
            return reply
        if response.status in _BAD_REQUEST_STATUSES:
            if _OUTPUT_LIMIT.search(response.text):
                return Reply("", is_truncated=True, error=self._format_reason(response))
            if _CONTENT_FILTER.search(response.text):
                return Reply("", error=self._format_reason(response))
            if _CONTEXT_OVERFLOW.search(response.text):
                if token_limit and token_limit > _MAX_SAFE_TOKEN_LIMIT:
                    # Without a limit, the server uses the remaining context.
                    return self._request_completion(messages, None)
            elif not self.has_replied and self._drop_unsupported_option(options, response.text):
                return self._request_completion(messages, token_limit)
        raise self._build_error(response)

    def _drop_unsupported_option(self, options: dict[str, Any], error_text: str) -> bool:
        """Omit from future requests the first of `options` that the server's `error_text` names.

        Return False if `error_text` names none of them.
        """
        error_text = error_text.replace("json_schema", "response_format")
        name = next((name for name in options if name in error_text), None)
        if name in self._options:
            del self._options[name]
        elif name in self._token_limit_names:
            self._token_limit_names.remove(name)
        return name is not None

    def _format_reason(self, response: Response) -> str:
        """Return the status and the server's error message, without secrets."""
        message = self.transport.redact_secrets(get_error_message(response.body))
        if response.status in (401, 403):
            # The message can quote a substring of the key, which redaction would miss.
            message = "the key was refused"
        message = message[:_MAX_MESSAGE_CHARACTERS].rstrip(". ") or "no reason given"
        return f"status {response.status}: {message}"

    def _build_error(self, response: Response) -> InputError:
        """Return the error for a failed `response`, with a remedy that depends on its cause."""
        error_class: type[InputError] = InputError
        advice = f"Check the model's name, {self._model!r}, and the URL, which usually ends in /v1."
        if response.status in (401, 403):
            advice = f"Set {KEY_VARIABLE} to this server's key."
        elif response.status == 402 or _BILLING.search(response.text):
            advice = "Add credit to the account."
        elif response.status == 429 or response.status >= 500:
            advice = "Check the server and your quota, or try again later."
            if response.retry_delay:
                advice += f" The server requested a delay of {response.retry_delay:,.0f} s."
        elif response.status == 413 or _CONTEXT_OVERFLOW.search(response.text):
            error_class = ContextOverflowError
            advice = (
                "Raise the server's context length, or shorten the label descriptions and "
                "`instructions`."
            )
        elif response.status in (200, *_BAD_REQUEST_STATUSES):
            error_class = RequestError
            if self.has_replied:
                advice = "Check the server and your account."
        reason = self._format_reason(response)
        error = error_class(
            f"Expected a chat completion from {self.transport.host}, but got {reason}. {advice}"
        )
        if isinstance(error, RequestError):
            error.reason = reason
        return error

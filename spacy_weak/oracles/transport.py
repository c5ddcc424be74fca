"""HTTP requests to a chat completions endpoint: credentials, deadlines and retries."""

import json
import os
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Event
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..errors import InputError
from ..utils.progress import log_message
from .responses import parse_retry_delay

try:
    import anyio.from_thread
    import httpx2
except ImportError as error:
    raise InputError(
        f"Expected the {error.name} package, which the LLM client needs, but it is not "
        "installed. Run `pip install httpx2 anyio`."
    ) from None

KEY_VARIABLE = "SPACY_WEAK_LLM_KEY"
MAX_RETRIES = 4
MAX_RETRY_DELAY_SECONDS = 120
_BACKOFF_SECONDS = 0.5
# Doubled at each retry, so the sum exceeds the window of a per-minute rate limit.
_RATE_LIMIT_BACKOFF_SECONDS = 5
_LOOPBACK_HOSTNAMES = ("localhost", "127.0.0.1", "::1")
_OPENAI_HOSTNAME = "api.openai.com"
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_ENDPOINT_PATH = "/chat/completions"
# A shorter query value is not a credential, and redacting it would corrupt messages.
_MIN_SECRET_CHARACTERS = 8


@dataclass(frozen=True)
class Response:
    """An HTTP response. `body` is its parsed JSON, or `text` if that is not JSON."""

    status: int
    text: str
    body: Any
    retry_delay: float | None


class Transport:
    """A thread-safe connection pool for one endpoint.

    host (str): The only part of the URL that may be displayed. Other parts can hold secrets.
    """

    def __init__(self, base_url: str, timeout: float) -> None:
        self.url = build_endpoint_url(base_url)
        self._timeout = timeout
        parts = urlsplit(self.url)
        self.host = parts.netloc.rpartition("@")[2]
        self._secrets = [_get_api_key(self.url), self.url, base_url, parts.password, parts.path]
        self._secrets += [
            value for _, value in parse_qsl(parts.query) if len(value) >= _MIN_SECRET_CHARACTERS
        ]
        # Redirects, and proxies for loopback URLs, would send the texts to a different host.
        self._client = httpx2.AsyncClient(
            headers={"Content-Type": "application/json", **build_headers(self.url)},
            timeout=None,
            follow_redirects=False,
            trust_env=parts.hostname not in _LOOPBACK_HOSTNAMES,
        )
        # A synchronous client has only per-read timeouts, which each received byte resets.
        self._exit_stack = ExitStack()
        self._portal = self._exit_stack.enter_context(anyio.from_thread.start_blocking_portal())
        self._retries_cancelled = Event()
        self._success_count = 0

    def close(self) -> None:
        """Close the connections, and cancel pending requests."""
        with self._exit_stack:
            self._portal.call(self._client.aclose)
            self._portal.call(self._portal.stop, True)

    def cancel_retries(self) -> None:
        """End all current and future retry delays. Requests in progress complete."""
        self._retries_cancelled.set()

    def redact_secrets(self, message: str) -> str:
        """Remove the API key and the URL from a `message` that the server sent."""
        for secret in filter(None, self._secrets):
            message = message.replace(secret, "…")
        return message

    def post_json(self, payload: dict[str, Any]) -> Response:
        """Send `payload`, retry transient failures, and return the last response.

        Raise an InputError if the last attempt times out or cannot connect.
        """
        retry_count = 0
        while True:
            success_count = self._success_count
            try:
                response = self._portal.call(self._post_once, payload)
            except (TimeoutError, httpx2.HTTPError, httpx2.InvalidURL) as error:
                cause = "is unreachable, or closed the connection"
                if isinstance(error, TimeoutError):
                    cause = f"timed out (timeout={self._timeout:g} s)"
                if not self._wait_to_retry(cause, _BACKOFF_SECONDS * 2**retry_count, retry_count):
                    raise InputError(
                        f"Expected an LLM server at {self.host}, but it {cause}. Check that it "
                        "runs, and its URL."
                    ) from None
            else:
                delay = _get_retry_delay(response, retry_count)
                cause = f"returned status {response.status}"
                if delay is None or not self._wait_to_retry(cause, delay, retry_count):
                    return response
                if response.status == 429 and self._success_count > success_count:
                    # Parallel requests used the quota, so the limit is temporary.
                    continue
            retry_count += 1

    async def _post_once(self, payload: dict[str, Any]) -> Response:
        """Send `payload` without retries. Raise TimeoutError if the request exceeds `timeout`."""
        with anyio.fail_after(self._timeout):
            # ASCII escapes keep lone surrogates encodable, unlike the `json` parameter.
            response = await self._client.post(self.url, content=json.dumps(payload))
        try:
            body = response.json()
        except ValueError:
            body = response.text
        if response.is_success:
            self._success_count += 1
        retry_delay = parse_retry_delay(response.headers, response.text)
        return Response(response.status_code, response.text, body, retry_delay)

    def _wait_to_retry(self, cause: str, delay: float, retry_count: int) -> bool:
        """Wait `delay` seconds if a retry is allowed, and return whether to retry."""
        is_over_limit = retry_count >= MAX_RETRIES or delay > MAX_RETRY_DELAY_SECONDS
        if is_over_limit or self._retries_cancelled.is_set():
            return False
        log_message(
            f"The LLM server {cause}. Retry {retry_count + 1} of {MAX_RETRIES} in {delay:.1f} s."
        )
        return not wait_for_event(self._retries_cancelled, delay)


def wait_for_event(event: Event, timeout: float) -> bool:
    """Block for at most `timeout` seconds, and return whether `event` is set."""
    return event.wait(timeout)


def _get_retry_delay(response: Response, retry_count: int) -> float | None:
    """Return the seconds to wait before a retry, or None if `response` is final."""
    is_transient = response.status in (408, 409, 429) or response.status >= 500
    if not is_transient or "insufficient_quota" in response.text:
        return None
    if response.retry_delay is not None:
        return response.retry_delay
    backoff = _RATE_LIMIT_BACKOFF_SECONDS if response.status == 429 else _BACKOFF_SECONDS
    return backoff * 2**retry_count


def build_endpoint_url(base_url: str) -> str:
    """Append /chat/completions to the path of `base_url` if absent, and keep its query."""
    parts = urlsplit(base_url)
    path = parts.path.rstrip("/").removesuffix(_ENDPOINT_PATH) + _ENDPOINT_PATH
    return parts._replace(path=path, fragment="").geturl()


def build_headers(url: str) -> dict[str, str]:
    """Return the credential headers for `url`. OPENAI_* variables apply only to OpenAI's host."""
    parts = urlsplit(url)
    api_key = _get_api_key(url)
    headers = {"Authorization": f"Bearer {api_key or 'none'}"}
    if parts.hostname == _OPENAI_HOSTNAME:
        headers |= {name: _read_credential(variable) for name, variable in _OPENAI_HEADERS.items()}
    if "api-version" in dict(parse_qsl(parts.query)):
        # Azure's versioned API reads the key from this header.
        headers["api-key"] = api_key
    return {name: value for name, value in headers.items() if value}


def _get_api_key(url: str) -> str:
    """Return the API key in the environment variable SPACY_WEAK_LLM_KEY, or "" if unset.

    If `url` is on OpenAI's host, fall back to OPENAI_API_KEY.
    """
    api_key = _read_credential(KEY_VARIABLE)
    if not api_key and urlsplit(url).hostname == _OPENAI_HOSTNAME:
        return _read_credential("OPENAI_API_KEY")
    return api_key


def _read_credential(variable: str) -> str:
    """Return the environment `variable`, or "" if unset. Reject all but printable ASCII."""
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"Expected {variable} to be printable ASCII characters. Set it again.")
    return value

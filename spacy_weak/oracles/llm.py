"""An LLM as an oracle: its settings, and one fit's requests to it."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import KW_ONLY, dataclass, field
from threading import Lock
from typing import Any
from urllib.parse import urlsplit

from ..encoders.runtime.cache import CacheStore, get_cache_directory
from ..errors import InputError, check_range
from ..labels import LabelSet
from ..utils.progress import log_message, show_progress
from .answers import parse_answer
from .prompt import Prompt
from .responses import ContextOverflowError, Reply, RequestError

# The answer for a text that was never sent. In contrast, None is a reply without a valid label.
NOT_ASKED = object()
# An answer needs few output tokens. The second limit leaves room for reasoning tokens.
_TOKEN_LIMITS = (200, 4000)
# A context overflow with a text of at most this many characters is caused by the system prompt.
_MIN_TEXT_CHARACTERS = 200
_PROBE_TEXT = "Hello."


@dataclass(frozen=True)
class LLM:
    """A model behind an OpenAI-compatible chat API. Its key is in SPACY_WEAK_LLM_KEY.

    model (str): The model's name on the server.
    base_url (str): Such as "http://localhost:11434/v1". There is no default.
    instructions (str): Guidance in addition to the labels' names and descriptions.
    parallel (int): The maximum number of concurrent requests.
    timeout (float): Maximum seconds from sending a request to the last byte of its response.
    """

    model: str
    base_url: str = field(default="", repr=False)
    _: KW_ONLY
    instructions: str = ""
    parallel: int = 4
    timeout: float = 120

    def __post_init__(self) -> None:
        """Raise an InputError if the model name, the URL or another setting is invalid."""
        if not isinstance(self.model, str) or not self.model.strip():
            raise InputError("Expected the name of an LLM, but got none. Give it with --llm MODEL.")
        if not _is_url(self.base_url):
            description = "something else" if self.base_url else "none, and there is no default"
            raise InputError(
                "Expected the LLM server's URL, such as http://localhost:11434/v1, but got "
                f"{description}. Give it as --llm-url, as `llm_url` in a config, or as `base_url`."
            )
        if not isinstance(self.instructions, str):
            raise InputError(f"Expected `instructions` as text, but got {self.instructions!r:.60}.")
        check_range("LLM", "parallel", self.parallel, 1, 64)
        check_range("LLM", "timeout", self.timeout, 0.01, 3600.0)

    def generate_text(self, messages: list[dict[str, str]]) -> str:
        """Send chat `messages`, each with a `role` and `content`, and return the reply text.

        The reply is not cached. An empty or truncated reply raises an InputError.
        """
        from .chat_client import ChatClient

        with closing(ChatClient(self.model, self.base_url, self.timeout)) as chat:
            return chat.generate_text(messages)


class BoundLLM:
    """An LLM oracle for one label set. Each reply is cached as it arrives.

    failure (InputError | None): The error that stopped the requests after the first reply.
    skip_reasons (Counter): The number of texts without an answer, per server error.
    overflow_reasons (list[str]): The server's error for each text that was shortened to fit.
    """

    def __init__(self, llm: LLM, labels: LabelSet, budget: int) -> None:
        from .chat_client import ChatClient

        self._llm = llm
        self._labels = labels
        self._prompt = Prompt(labels, llm.instructions)
        self._store = CacheStore(get_cache_directory())
        self._lock = Lock()
        self._chat = ChatClient(
            llm.model,
            llm.base_url,
            llm.timeout,
            response_format=self._prompt.response_format,
            token_limits=_TOKEN_LIMITS,
        )
        self.host = self._chat.transport.host
        self._notice = f"Sending up to {budget:,} texts to {llm.model} at {self.host}."
        self._cache_hit_count = 0
        self.failure: InputError | None = None
        self.skip_reasons = Counter[str]()
        self.overflow_reasons: list[str] = []

    @property
    def usage(self) -> Counter[str]:
        """The numbers of completed LLM requests, their tokens, and replies read from the cache."""
        return self._chat.usage + Counter(cached=self._cache_hit_count)

    def close(self) -> None:
        """Close the HTTP connections to the LLM server."""
        self._chat.close()

    def redact_host(self, message: str) -> str:
        """Replace the server's host in `message` with "the given URL"."""
        return self._chat.redact_host(message)

    def __call__(self, texts: list[str]) -> list[Any]:
        """Return per text its label names, None for an invalid reply, or `NOT_ASKED`."""
        requests = list(map(self._prompt.build_messages, texts))
        keys = list(map(self._chat.make_cache_key, requests))
        replies = {key: value.decode() for key, value in self._store.get(keys).items()}
        self._cache_hit_count += sum(key in replies for key in keys)
        pending = {
            key: messages
            for key, messages in zip(keys, requests, strict=True)
            if key not in replies
        }
        if pending and self._notice:
            log_message(self._notice)
            self._notice = ""
        self._request_replies(pending, replies)
        return [
            parse_answer(replies[key], self._labels) if key in replies else NOT_ASKED
            for key in keys
        ]

    def _request_replies(self, pending: dict[bytes, Any], replies: dict[bytes, str]) -> None:
        """Send each request in `pending` to the LLM, and store its reply text in `replies`.

        Both dicts are keyed by cache key. Requests are serial until the server first replies, and
        then parallel.
        """
        keys = list(pending)
        with show_progress("Asking the LLM", len(keys), leave=False) as bar:
            while keys and not self._chat.has_replied:
                key = keys.pop(0)
                self._fetch_reply(key, pending[key], replies)
                bar.update()
            pool = ThreadPoolExecutor(self._llm.parallel)
            try:
                for _ in pool.map(
                    lambda key: self._try_fetch_reply(key, pending[key], replies), keys
                ):
                    bar.update()
            except BaseException:
                self._chat.transport.cancel_retries()
                raise
            finally:
                # After Ctrl-C, requests in progress are still billed, so their replies are cached.
                pool.shutdown(cancel_futures=True)

    def _try_fetch_reply(self, key: bytes, messages: Any, replies: dict[bytes, str]) -> None:
        """Request the LLM's reply to `messages`, and store it in `replies[key]`.

        Do nothing if an earlier request failed. On an InputError, set `failure` and cancel retries.
        """
        try:
            if not self.failure:
                self._fetch_reply(key, messages, replies)
        except InputError as error:
            self.failure = self.failure or error
            self._chat.transport.cancel_retries()

    def _fetch_reply(self, key: bytes, messages: Any, replies: dict[bytes, str]) -> None:
        """Add the reply for `messages` to `replies`, and cache it unless it failed."""
        reply = self._request_reply(messages)
        with self._lock:
            replies[key] = reply.content
            if reply.error and parse_answer(reply.content, self._labels) is None:
                self.skip_reasons[self.redact_host(reply.error)] += 1
            else:
                self._store.put({key: reply.content.encode(errors="replace")})

    def _request_reply(self, messages: Any, overflow_reason: str | None = None) -> Reply:
        """Request the reply for one text, halving the text after each context overflow.

        If the server rejects only this text, return an empty `Reply` with the error. Any other
        failure raises an InputError.
        """
        try:
            reply = self._chat.request_reply(messages)
        except ContextOverflowError as error:
            if (shortened_messages := _halve_text(messages)) is None:
                raise
            return self._request_reply(shortened_messages, overflow_reason or error.reason)
        except RequestError as error:
            if not (self._chat.has_replied or self._cache_hit_count):
                raise
            # The probe raises too, unless the server rejects only this text.
            self._chat.request_reply(self._prompt.build_messages(_PROBE_TEXT))
            return Reply("", error=error.reason)
        if overflow_reason:
            self.overflow_reasons.append(self.redact_host(overflow_reason))
        return reply


def _halve_text(messages: list[dict[str, str]]) -> list[dict[str, str]] | None:
    """Remove the middle half of the text in `messages`. Return None if it is too short."""
    text = json.loads(messages[-1]["content"])["text"]
    if len(text) <= _MIN_TEXT_CHARACTERS:
        return None
    quarter = len(text) // 4
    content = json.dumps({"text": f"{text[:quarter]} […] {text[-quarter:]}"}, ensure_ascii=False)
    return [*messages[:-1], messages[-1] | {"content": content}]


def _is_url(url: object) -> bool:
    """Return whether `url` is a printable HTTP or HTTPS URL with a hostname and a valid port."""
    with suppress(ValueError):
        if isinstance(url, str) and url.isprintable() and " " not in url:
            parts = urlsplit(url)
            return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False

"""Single-turn requests to an LLM, whose usable replies are cached on disk."""

from collections.abc import Callable

from ..encoders.runtime.cache import CacheStore, get_cache_directory
from ..utils.progress import log_message
from .llm import LLM


class CachedChat:
    """Sends prompts one at a time, and prints a notice before the first that is not cached.

    subject (str): What the prompts contain, for the notice, such as "the labels".
    purpose (str): What the replies are for, for the notice, such as "descriptions".
    request_count (int): The number of prompts so far, including the cached ones.
    """

    def __init__(self, llm: LLM, subject: str, purpose: str) -> None:
        from .chat_client import ChatClient

        self.client = ChatClient(llm.model, llm.base_url, llm.timeout)
        self.request_count = 0
        self.cache_hit_count = 0
        self._store = CacheStore(get_cache_directory())
        host = self.client.transport.host
        self._notice = f"Sending {subject} to {llm.model} at {host}, for {purpose}."

    def close(self) -> None:
        """Close the HTTP connections to the LLM server."""
        self.client.close()

    def request[Result](self, prompt: str, parse: Callable[[str], Result]) -> Result:
        """Return `parse(reply)`. The reply is cached only if that result is truthy."""
        messages = [{"role": "user", "content": prompt}]
        key = self.client.make_cache_key(messages)
        self.request_count += 1
        if cached_reply := self._store.get([key]).get(key):
            self.cache_hit_count += 1
            return parse(cached_reply.decode())
        if not self.client.has_replied:
            log_message(self._notice)
        reply = self.client.generate_text(messages)
        if result := parse(reply):
            self._store.put({key: reply.encode(errors="ignore")})
        return result

"""One interface for an oracle that is a function and for one that is an LLM."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from .llm import BoundLLM

# Maps texts to one answer per text: a label, a list of labels or None.
OracleFunction = Callable[[list[str]], Iterable[Any]]

_USAGE_KEYS = ("calls", "cached", "prompt_tokens", "reply_tokens")


class OracleAdapter:
    """An oracle function, which reports no usage and can fail only by raising an exception."""

    def __init__(self, function: OracleFunction) -> None:
        self._function = function

    def __call__(self, texts: list[str]) -> Iterable[Any]:
        """Call the oracle on `texts`, and return its label or labels per text, unvalidated."""
        return self._function(texts)

    @property
    def usage(self) -> dict[str, int]:
        """The numbers of LLM requests, cached replies and tokens. Empty for a function oracle."""
        return {}

    @property
    def failure(self) -> str | None:
        """The reason why the oracle accepts no more texts. Always None for a function."""
        return None

    @property
    def skip_reasons(self) -> Counter[str]:
        """The number of unanswered texts per LLM server error. Empty for a function oracle."""
        return Counter()

    @property
    def overflow_reasons(self) -> list[str]:
        """The LLM server's error for each context overflow. Empty for a function oracle."""
        return []


class LLMAdapter(OracleAdapter):
    """An LLM, which counts its usage and keeps the server's errors."""

    def __init__(self, llm: BoundLLM) -> None:
        super().__init__(llm)
        self._llm = llm

    @property
    def usage(self) -> dict[str, int]:
        """The numbers of LLM requests, cached replies, prompt tokens and reply tokens."""
        return {key: self._llm.usage[key] for key in _USAGE_KEYS}

    @property
    def failure(self) -> str | None:
        """The error that stopped the requests, without the server's host, or None."""
        return self._llm.redact_host(str(self._llm.failure)) if self._llm.failure else None

    @property
    def skip_reasons(self) -> Counter[str]:
        """The number of texts that got no answer, by the LLM server's error message."""
        return self._llm.skip_reasons

    @property
    def overflow_reasons(self) -> list[str]:
        """The LLM server's error for each text that was shortened to fit its context."""
        return self._llm.overflow_reasons

"""Conversion of command options or an [initialize] block to the oracle arguments of `fit`."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError, format_values
from .llm import LLM
from .session import DEFAULT_BUDGET

_SETTING_KEYS = ("llm", "llm_url", "instructions", "budget")


def build_oracle_options(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `oracle` and `budget` arguments of `fit`. A blank setting counts as unset.

    Without `llm`, return `{}`, or raise an InputError if another oracle setting is given.
    """
    values = {key: settings[key] for key in _SETTING_KEYS if settings.get(key) not in (None, "")}
    if "llm" not in values:
        # A spaCy project always passes the default budget.
        if unused_keys := [key for key, value in values.items() if value != DEFAULT_BUDGET]:
            raise InputError(
                f"Expected the name of an LLM beside {format_values(unused_keys)}, but got none. "
                "Give it as --llm MODEL, or as `llm` in a config."
            )
        return {}
    llm = LLM(values["llm"], values.get("llm_url", ""), instructions=values.get("instructions", ""))
    return {"oracle": llm, "budget": values.get("budget")}

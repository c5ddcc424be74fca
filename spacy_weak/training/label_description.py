"""An optional step of a fit: the LLM oracle describes the labels before it sees any text."""

from dataclasses import replace

from ..oracles.descriptions import DescriptionOutcome, describe_for_fit
from ..oracles.llm import LLM
from ..oracles.session import DEFAULT_BUDGET
from .settings import FitSettings


def add_label_descriptions(settings: FitSettings) -> tuple[FitSettings, DescriptionOutcome | None]:
    """Describe the labels with at most half of the budget, if the oracle is an LLM.

    RETURNS (tuple): Settings with the described labels and the remaining budget, and the outcome,
        which is None if there was nothing to ask.
    """
    if not isinstance(settings.oracle, LLM):
        return settings, None
    budget = settings.budget or DEFAULT_BUDGET
    outcome = describe_for_fit(
        settings.output_labels, settings.oracle, lang=settings.lang, max_requests=budget // 2
    )
    if outcome is None:
        return settings, None
    remaining_budget = budget - outcome.request_count
    return replace(settings, output_labels=outcome.labels, budget=remaining_budget), outcome

"""The examples and answers that a model learned from, and that a new fit could lose."""

from collections.abc import Iterable
from itertools import compress

from ..features.fingerprints import compute_fingerprints
from ..utils.formatting import format_count
from .fit_metadata import FitMetadata


def describe_missing_supervision(
    fit: FitMetadata | None, texts: Iterable[str], *, has_oracle: bool, is_updated: bool
) -> str | None:
    """Return a phrase for the supervision that a model had and a new fit lacks, or None.

    Supervision is labelled examples, oracle answers or `update` steps.

    fit (FitMetadata | None): The record of the model's last fit.
    texts (Iterable[str]): The texts of the new fit's examples.
    has_oracle (bool): Whether the new fit has an oracle.
    is_updated (bool): Whether the model has had `update` steps.
    """
    texts = list(texts)
    if fit:
        if missing_count := count_missing_examples(fit, texts):
            return f"{missing_count:,} of its {format_count(fit.example_count, 'labelled example')}"
        answer_count = fit.oracle_answer_count
        if answer_count and not has_oracle and len(texts) < answer_count + fit.example_count:
            return f"its {format_count(answer_count, 'answer')} from an LLM or another oracle"
    return "the gold cats of its `update` steps" if is_updated else None


def count_missing_examples(fit: FitMetadata, texts: list[str]) -> int:
    """Return the number of the saved `fit`'s labelled examples that are not in `texts`.

    If its fingerprints are missing or have another key, only the counts are compared.
    """
    example_count = fit.example_count
    seen = (fit.fingerprints or {}).get("examples")
    if seen is None or seen.has_key_mismatch or not len(seen.occupied_slots):
        return max(0, example_count - len(set(texts)))
    matching_texts = list(compress(texts, seen.contains(texts)))
    # Texts that differ only in case or spacing share a fingerprint.
    retained_count = len(set(compute_fingerprints(matching_texts)))
    return min(example_count, max(0, len(seen.occupied_slots) - retained_count))

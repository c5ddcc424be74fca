"""Validation of a label's `share`: the fraction of the corpus that is expected to have it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ..errors import InputError

# Users round, so three shares of 33% count as the whole corpus.
_TOTAL_TOLERANCE = 0.05


def parse_share(record: Mapping[str, Any], name: str) -> float | None:
    """Return the record's `share` (class prior) as a fraction, or None if it has none.

    A percentage is accepted. Raise an InputError unless the fraction is above 0 and below 1.
    """
    if (value := record.get("share")) is None:
        return None
    text = str(value).strip()
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        # Saving as JSON changes the last digits.
        if 0 < (share := round(share, 6)) < 1:
            return share
    raise InputError(
        f"Expected the share of {name!r} to be above 0 and below 1, but got {value!r:.40}. "
        "Write it as 0.25 or 25%."
    )


def check_shares(
    shares: Mapping[str, float | None], is_leaf: Iterable[bool], has_other: bool
) -> None:
    """Raise an InputError if the `share` values (class priors) of exclusive labels are invalid.

    Only leaves can have one. They must sum to about 1 if every leaf has one and there is no `other`
    label, and otherwise to less than 1.
    """
    leaf_shares = []
    for (name, share), is_leaf_label in zip(shares.items(), is_leaf, strict=False):
        if is_leaf_label:
            leaf_shares.append(share)
        elif share:
            raise InputError(
                f"Expected `share` only on leaf labels, but {name!r} has children. "
                "Set it on those below instead."
            )
    if not leaf_shares:
        return
    total = sum(filter(None, leaf_shares))
    if all(leaf_shares) and not has_other:
        is_valid = abs(total - 1) <= _TOTAL_TOLERANCE
        expected = "add up to 100%"
    else:
        is_valid = total < 1
        expected = "leave some texts for the other labels"
    if not is_valid:
        raise InputError(
            f"Expected the labels' shares to {expected}, but they add up to {total:.0%}. "
            "Correct them, or omit some."
        )

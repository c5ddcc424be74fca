"""Detection of predicted shares that indicate a collapsed fit.

A collapsed fit is self-consistent, so a method's heuristic can rate it highly.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..labels import LabelSet

_MIN_DOMINANT_SHARE = 0.8


@dataclass(frozen=True)
class UnexpectedShares:
    """The named leaves whose extreme share is not explained by the user's stated shares.

    empty (list[str]): The labels that almost no text has.
    dominant (list[str]): The labels that nearly every text has.
    """

    empty: list[str]
    dominant: list[str]


def find_unexpected_shares(
    shares: Mapping[str, float], nearly_empty: Collection[str], labels: LabelSet, text_count: int
) -> UnexpectedShares:
    """Find the leaf labels that are predicted for almost no text or for nearly every text.

    A label is omitted if the shares that the user stated explain its predicted share.

    A parent or `other` is a union of classes, so it may have any share.

    shares (Mapping[str, float]): Each label's predicted fraction of the `text_count` texts.
    nearly_empty (Collection[str]): The labels with a very small share.
    """
    expected_shares = _compute_expected_shares(labels)
    leaf_names, empty_names = set(labels.leaf_names) - {labels.other}, set(nearly_empty)
    empty, dominant = [], []
    for name, share in shares.items():
        if name not in leaf_names:
            continue
        expected = expected_shares.get(name)
        if name in empty_names:
            if expected is None or _is_far_below(share, expected, text_count):
                empty.append(name)
        elif share >= _MIN_DOMINANT_SHARE and (
            expected is None or _is_far_below(1 - share, 1 - expected, text_count)
        ):
            dominant.append(name)
    return UnexpectedShares(empty, dominant)


def _compute_expected_shares(labels: LabelSet) -> dict[str, float]:
    """Return the `share` that the user set for each label.

    If some are set and labels are exclusive, the leaves without one divide the remainder equally.
    """
    stated_shares = {label.name: label.share for label in labels.labels if label.share}
    unstated_names = [name for name in labels.leaf_names if name not in stated_shares]
    if not (stated_shares and unstated_names and labels.exclusive):
        return stated_shares
    remainder = 1 - sum(stated_shares.values())
    return stated_shares | dict.fromkeys(unstated_names, remainder / len(unstated_names))


def _is_far_below(share: float, expected_share: float, text_count: int) -> bool:
    """Return whether `share` is below half of `expected_share`, both rounded to text counts."""
    return round(share * text_count) < round(expected_share * text_count) // 2

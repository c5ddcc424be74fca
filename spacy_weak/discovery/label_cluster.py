"""The result of label discovery."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import floor
from typing import Any

from ..labels import Label, normalize_name
from ..labels.label import parse_labels

OTHER_NAME = "other"
# With more texts outside the clusters, a catch-all label is added for them.
_MAX_UNLABELLED_SHARE = 0.02
_SHARE_SCALE = 10_000


@dataclass(frozen=True, kw_only=True)
class LabelCluster:
    """A discovered label.

    share (float): The cluster's fraction of the corpus.
    typical_texts (list[str]): Input texts, most typical first. They are not in the label's record,
        because a pipeline saves that record.
    """

    name: str
    description: str
    keywords: list[str]
    share: float
    typical_texts: list[str]

    def to_record(self) -> dict[str, Any]:
        """Return the label's record for a labels file or `add_pipe`."""
        share = _round_share(self.share)
        return Label(self.name, self.description, tuple(self.keywords), share=share).to_dict()


@dataclass(frozen=True, kw_only=True)
class DiscoveryResult:
    """The discovered labels of a corpus, largest first.

    lang (str): The language code of the corpus.
    non_answer_share (float): The fraction of the corpus that was ignored as having no content.
    is_complete (bool): False if `clusters` only supplement existing labels.
    """

    clusters: list[LabelCluster]
    lang: str
    non_answer_share: float
    is_complete: bool

    def to_records(self) -> list[dict[str, Any]]:
        """Return label records. A complete set ends with `other` if it leaves texts unlabelled."""
        records = [cluster.to_record() for cluster in self.clusters]
        unlabelled_share = 1 - sum(cluster.share for cluster in self.clusters)
        needs_other = unlabelled_share > _MAX_UNLABELLED_SHARE or len(records) < 2
        has_other = any(normalize_name(record["name"]) == OTHER_NAME for record in records)
        if self.is_complete and needs_other and not has_other:
            records.append({"name": OTHER_NAME})
        return records

    def extend_labels(self, entries: Sequence[Any]) -> list[dict[str, Any]]:
        """Return the records of the existing labels `entries`, followed by the discovered ones.

        If the shares of `entries` leave too little for the new labels, they are scaled down.
        """
        labels = parse_labels(entries)
        names = {normalize_name(label.name) for label in labels}
        records = [item for item in self.to_records() if normalize_name(item["name"]) not in names]
        remaining_share = 1 - sum(cluster.share for cluster in self.clusters)
        if self.clusters and sum(label.share or 0 for label in labels) >= remaining_share:
            labels = tuple(
                replace(label, share=_round_share((label.share or 0) * remaining_share))
                for label in labels
            )
        return [*(label.to_dict() for label in labels), *records]


def _round_share(share: float) -> float:
    """Round `share` down to four decimals and below 1, so that shares sum to at most 1."""
    return min(floor(share * _SHARE_SCALE), _SHARE_SCALE - 1) / _SHARE_SCALE

"""The record of a fit that a component saves as `cfg["fit"]`."""

from dataclasses import dataclass, field
from typing import Any

from ..features.drift import WordProfile
from ..features.fingerprints import FingerprintSet


@dataclass(frozen=True, kw_only=True)
class FitMetadata:
    """Counts, hashes and column names from a fit. It contains no text from the corpus.

    texts_read (int): The number of non-empty texts in the corpus.
    texts_used (int): The number of distinct pseudo-labelled texts, including examples.
    example_count (int): The number of distinct labelled examples. After a warm start, this,
        their fingerprints and `oracle_answer_count` include the earlier model's.
    shares (dict[str, float]): The fraction of the corpus that the model assigns to each label.
    pool_sizes (list[int]): The number of confident texts in each self-training round.
    fingerprints (dict | None): Hashes of the "examples" and of the "corpus". None if the
        pipeline was saved without them.
    word_profile (WordProfile): Word frequencies for drift detection. Empty if none were saved.
    metadata_table (list[dict]): The serialized `MetadataLogitTable`.
    oracle_answer_count (int): The number of oracle answers that the fit learned from.
    text_columns (list[str] | None): The input columns that were joined into each text. None
        if the texts did not come from a file.
    pair_column (str | None): The input column of each pair's second text.
    """

    method: str
    texts_read: int
    texts_used: int
    example_count: int
    shares: dict[str, float]
    pool_sizes: list[int]
    fingerprints: dict[str, FingerprintSet] | None = field(repr=False)
    word_profile: WordProfile = field(repr=False)
    metadata_table: list[dict[str, Any]] = field(repr=False)
    oracle_answer_count: int
    text_columns: list[str] | None = None
    pair_column: str | None = None

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> FitMetadata:
        """Restore a fit's saved method name, text counts and hashes from `to_dict` output."""
        fingerprints = None
        if "seen" in data:
            fingerprints = {
                source: FingerprintSet.from_dict(saved) for source, saved in data["seen"].items()
            }
        return cls(
            method=data["method"],
            texts_read=data["texts_read"],
            texts_used=data["texts_used"],
            example_count=data["examples"],
            shares=data["shares"],
            pool_sizes=data["pool_sizes"],
            fingerprints=fingerprints,
            word_profile=WordProfile.from_dict(data.get("profile")),
            metadata_table=data.get("field_table", []),
            oracle_answer_count=data.get("oracle_answers", 0),
            text_columns=data.get("text_columns"),
            pair_column=data.get("pair_column"),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return JSON data, without the optional keys that have no value."""
        data: dict[str, Any] = {
            "method": self.method,
            "texts_read": self.texts_read,
            "texts_used": self.texts_used,
            "examples": self.example_count,
            "shares": self.shares,
            "pool_sizes": self.pool_sizes,
        }
        if self.fingerprints is not None:
            data["seen"] = {
                source: fingerprints.to_dict() for source, fingerprints in self.fingerprints.items()
            }
        data["profile"] = self.word_profile.to_dict()
        if self.metadata_table:
            data["field_table"] = self.metadata_table
        if self.oracle_answer_count:
            data["oracle_answers"] = self.oracle_answer_count
        if self.text_columns is not None:
            data["text_columns"] = self.text_columns
            data["pair_column"] = self.pair_column
        return data

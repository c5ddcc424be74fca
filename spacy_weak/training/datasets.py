"""A corpus that was read from a file, and the fit that records where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..io.columns import Row

if TYPE_CHECKING:
    from ..report.fit_report import FitReport


@dataclass(frozen=True)
class Origin:
    """The file and columns that a corpus was read from.

    text_columns (list[str]): The columns that were joined. Empty if none was specified.
    pair_column (str | None): The column of a pair's second text.
    name (str): The file's name, without its directory.
    """

    text_columns: list[str] = field(default_factory=list)
    pair_column: str | None = None
    name: str = ""

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Origin:
        """Restore a corpus's source file name and column names from `to_dict` output."""
        return cls(data["text_columns"], data["pair_column"], data.get("name", ""))

    def to_dict(self) -> dict[str, Any]:
        """Return the corpus's source file name and column names as JSON data."""
        return {
            "text_columns": self.text_columns,
            "pair_column": self.pair_column,
            # Part of the format of prepared files, but never read.
            "sample": False,
            "name": self.name,
        }


@dataclass(frozen=True)
class FitCorpus:
    """The texts of a fit, with one metadata record per text if columns were specified."""

    texts: list[str]
    meta: list[Row] | None = None
    origin: Origin = field(default_factory=Origin)


def fit_textcat(
    textcat: Any, corpus: FitCorpus, examples: Sequence[tuple[str, Any]] = (), **fit_options: Any
) -> FitReport:
    """Fit a `WeakTextCategorizer` on `corpus`, and record the file and columns it came from.

    examples (Sequence[tuple]): The (text, label) pairs.
    fit_options: The other keyword arguments of `fit`, such as `oracle` and `seed`.
    """
    report = textcat.fit(corpus.texts, examples=examples, meta=corpus.meta, **fit_options)
    textcat.set_input_columns(corpus.origin.text_columns, corpus.origin.pair_column)
    return replace(report, corpus_name=corpus.origin.name)

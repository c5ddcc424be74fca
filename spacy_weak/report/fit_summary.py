"""The data of a fit report, and its plain-text form."""

from dataclasses import asdict, dataclass, field
from datetime import date
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ..algorithms.prior_correction import is_nearly_empty
from ..algorithms.pseudo_labels import LabelIssue, PseudoLabels
from ..features.boilerplate_detection import BoilerplatePhrase
from ..labels.name_validation import find_catch_all_label, find_negated_label
from ..utils.formatting import escape_control_characters, format_count
from .corpus_analysis import ConfusedPair, CorpusAnalysis, Group, LabelSummary, MapPoint
from .messages import (
    describe_corpus_size,
    describe_diagnosis,
    describe_dominant,
    describe_empty,
    describe_fields,
    describe_ignored,
    describe_label_issues,
    describe_names,
    describe_unchecked,
    describe_verdict,
    get_verdict_title,
)
from .next_steps import CommandContext, NextStep
from .oracle_report import OracleReport
from .share_validation import UnexpectedShares, find_unexpected_shares

_MAX_LISTED_LABELS = 200


@dataclass(frozen=True)
class FitSummary:
    """The contents of a fit report.

    texts_read (int): The number of non-empty texts in the corpus.
    texts_used (int): The number of distinct pseudo-labelled texts, including examples.
    shares (dict[str, float]): The fraction of the corpus that the model assigns to each label.
    fields (dict[str, float]): The logit that each metadata field adds to a typical text's
        best-supported label. An unused field has 0.
    ignored (list[BoilerplatePhrase]): The phrases that the fit and its predictions remove.
    oracle (OracleReport | None): The oracle queries, if there was an oracle.
    meaningless (list[str]): The labels with uninformative names.
    twins (list[list[str]]): The groups of labels with equivalent names.
    stages (dict[str, float]): The duration of each stage, in seconds.
    columns (tuple[str, ...]): The label of each column of `pseudo_labels.targets`.
    pseudo_labels (PseudoLabels): The method's output.
    measurement (str): A sentence on the accuracy on random texts that the user annotated.
    command_context (CommandContext): The paths and options for the HTML report's commands.
    """

    method: str
    texts_read: int
    texts_used: int
    examples: int
    shares: dict[str, float]
    seconds: float
    fields: dict[str, float] = field(repr=False)
    ignored: list[BoilerplatePhrase] = field(repr=False)
    oracle: OracleReport | None = field(repr=False)
    meaningless: list[str] = field(repr=False)
    twins: list[list[str]] = field(repr=False)
    stages: dict[str, float] = field(repr=False)
    other: str | None = field(repr=False)
    exclusive: bool = field(repr=False)
    lang: str = field(repr=False)
    columns: tuple[str, ...] = field(repr=False)
    pseudo_labels: PseudoLabels = field(repr=False)
    _analysis: CorpusAnalysis = field(repr=False)
    corpus_name: str = field(default="", repr=False)
    measurement: str = field(default="", repr=False)
    command_context: CommandContext = field(default_factory=CommandContext, repr=False)
    day: date = field(default_factory=date.today, repr=False)

    @property
    def nearly_empty(self) -> list[str]:
        """The named labels predicted for at most 3% of texts and a quarter of the median share.

        `other` and a catch-all name such as "neither" are omitted, as no text need have them.
        """
        if not self.texts_read:
            return []
        catch_all_names = self._catch_all_names
        named_shares = {
            name: share for name, share in self.shares.items() if name not in catch_all_names
        }
        return list(compress(named_shares, is_nearly_empty(np.array(list(named_shares.values())))))

    @property
    def _catch_all_names(self) -> set[str]:
        """The labels for texts that fit no other label: `other`, and a name such as "neither"."""
        labels = self._analysis.label_set
        column = find_catch_all_label(labels)
        return set(filter(None, [self.other, None if column is None else labels.names[column]]))

    @property
    def label_issues(self) -> list[LabelIssue]:
        """The examples whose label is probably wrong, most probable first."""
        return self.pseudo_labels.label_issues

    @cached_property
    def _unexpected_shares(self) -> UnexpectedShares:
        """The leaf labels predicted for almost no or nearly all texts, unless `share` says so."""
        return find_unexpected_shares(
            self.shares, self.nearly_empty, self._analysis.label_set, self.texts_read
        )

    @cached_property
    def labels(self) -> list[LabelSummary]:
        """Each label's keywords and texts, in descending order of share."""
        words = self.pseudo_labels.words
        return [
            self._analysis.summarize_label(name, share, words.get(name, []))
            for name, share in _sort_shares(self.shares)
        ]

    @cached_property
    def confusions(self) -> list[ConfusedPair]:
        """The pairs of labels with the most ambiguous texts."""
        return self._analysis.find_confusions()

    @cached_property
    def groups(self) -> list[Group]:
        """Clusters of texts that may need a new label."""
        return self._analysis.find_groups()

    @cached_property
    def map(self) -> list[MapPoint]:
        """A two-dimensional projection of the texts."""
        return self._analysis.compute_map()

    @property
    def verdict(self) -> str:
        """The quality rating: "reliable", "check" or "unreliable"."""
        if self._has_uninformative_names:
            return "unreliable"
        diagnosis = self.pseudo_labels.diagnosis
        verdict = diagnosis.verdict if diagnosis else "check"
        has_warnings = (
            self.meaningless
            or self.twins
            or (self.oracle and self.oracle.warnings)
            or self._unexpected_shares.empty
            or self._unexpected_shares.dominant
        )
        return "check" if verdict == "reliable" and has_warnings else verdict

    @property
    def _has_uninformative_names(self) -> bool:
        """Whether at least half of the label names are uninformative."""
        return 2 * len(self.meaningless) >= len(self.shares)

    @property
    def advice(self) -> str:
        """The recommended next step."""
        return describe_verdict(self.verdict, bool(self.measurement))

    @property
    def _verdict_title(self) -> str:
        """The verdict in the words that the printed summary and the HTML report use."""
        return get_verdict_title(self.verdict, bool(self.measurement))

    @property
    def next_steps(self) -> list[NextStep]:
        """The shell commands that measure, improve and apply the saved model."""
        return self.command_context.list_steps(is_measured=bool(self.measurement))

    @property
    def warnings(self) -> list[str]:
        """The signs of a poor fit, as sentences."""
        warnings = describe_names(self.meaningless, self.twins)
        if self.oracle:
            warnings += self.oracle.warnings
        if self.verdict != "reliable" and not (self._has_uninformative_names or self.measurement):
            warnings += self._describe_doubts()
        if dominant := self._unexpected_shares.dominant:
            warnings.append(describe_dominant(dominant))
        if empty := self._unexpected_shares.empty:
            warnings.append(describe_empty(empty))
        if self.label_issues:
            warnings.append(describe_label_issues(len(self.label_issues)))
        return warnings

    def _describe_doubts(self) -> list[str]:
        """Return warnings about the method's diagnosis, unchecked decisions and a small corpus.

        The report shows these only if no accuracy was measured and the verdict is not "reliable".
        """
        leaf_names, other = self._analysis.label_set.leaf_names, self._find_other_label()
        is_complete = self.exclusive and other is None
        warnings = describe_diagnosis(
            self.pseudo_labels.diagnosis, self.examples, is_complete=is_complete
        )
        if not is_complete:
            named_labels = [name for name in leaf_names if name != other]
            warnings.append(describe_unchecked(named_labels, other if self.exclusive else None))
        return warnings + describe_corpus_size(self.texts_used / len(leaf_names))

    def _find_other_label(self) -> str | None:
        """Return `other`, or else a name that acts as it, such as "not spam" or "neither"."""
        if self.other is not None:
            return self.other
        labels = self._analysis.label_set
        if (column := find_negated_label(labels)) is None:
            column = find_catch_all_label(labels)
        return None if column is None else labels.names[column]

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of the HTML report as JSON data, which includes corpus text."""
        return {
            "method": self.method,
            "texts_read": self.texts_read,
            "texts_used": self.texts_used,
            "examples": self.examples,
            "shares": self.shares,
            "pool_sizes": self.pseudo_labels.pool_sizes,
            "agreements": self.pseudo_labels.agreements,
            "sources": self.pseudo_labels.sources,
            "verdict": self.verdict,
            "warnings": self.warnings,
            "seconds": self.seconds,
            "stages": self.stages,
            "nearly_empty": self.nearly_empty,
            "fields": self.fields,
            "oracle": asdict(self.oracle) if self.oracle else None,
            "labels": [asdict(label) for label in self.labels],
            "confusions": [asdict(pair) for pair in self.confusions],
            "groups": [asdict(group) for group in self.groups],
            "label_issues": [asdict(issue) for issue in self.label_issues],
            "map": [asdict(point) for point in self.map],
            "ignored": [asdict(phrase) for phrase in self.ignored],
        }

    def __str__(self) -> str:
        examples = (
            f" and {format_count(self.examples, 'labelled example')}" if self.examples else ""
        )
        lines = [f"Verdict: {self._verdict_title}. {self.advice}"]
        lines += [f"- {warning}" for warning in self.warnings]
        lines += [
            f"Read {format_count(self.texts_read, 'text')}{examples}; learned from "
            f"{format_count(self.texts_used, 'distinct text')} with {self.method} "
            f"in {self.seconds:.1f} s."
        ]
        if self.texts_read:
            lines.append(format_shares(self.shares))
        if self.oracle:
            lines.append(str(self.oracle))
        if self.ignored:
            lines.append(describe_ignored(self.ignored))
        if self.fields:
            lines.append(describe_fields(self.fields))
        if self.pseudo_labels.sources:
            lines += ["Prompts and encoders, by weight:", format_shares(self.pseudo_labels.sources)]
        return "\n".join(lines)


def format_shares(shares: dict[str, float]) -> str:
    """Format the largest of `shares` as a table of names and percentages."""
    listed_shares = _sort_shares(shares)[:_MAX_LISTED_LABELS]
    width = max(len(name) for name, _ in listed_shares)
    lines = [
        f"  {escape_control_characters(name):<{width}}  {share:6.1%}"
        for name, share in listed_shares
    ]
    if unlisted_count := len(shares) - len(lines):
        lines.append(f"  and {format_count(unlisted_count, 'smaller label')}")
    return "\n".join(lines)


def _sort_shares(shares: dict[str, float]) -> list[tuple[str, float]]:
    """Return the items of `shares` in descending order of value."""
    return sorted(shares.items(), key=lambda item: -item[1])

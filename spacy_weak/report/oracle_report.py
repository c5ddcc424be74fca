"""The oracle's part of a fit report: its answers, their cost and the model's agreement."""

from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from ..algorithms.wilson_interval import compute_wilson_interval
from ..oracles.adapters import OracleAdapter
from ..oracles.descriptions import DescriptionOutcome
from ..oracles.query_loop import QueryOutcome
from ..oracles.session import OracleSession
from ..utils.arrays import Array
from ..utils.formatting import escape_control_characters, format_count

_MIN_VALIDATION_TEXTS_FOR_CURVE = 10
_MAX_SKIP_REASONS = 3


@dataclass(frozen=True)
class OracleAnswer:
    """One text that was sent to the oracle.

    labels (list[str] | None): The oracle's labels, or None if its answer was invalid.
    predicted (list[str]): The fitted model's labels.
    """

    text: str
    labels: list[str] | None
    predicted: list[str]


@dataclass(frozen=True)
class OracleReport:
    """A summary of a fit's oracle queries. The field names are also JSON keys.

    asked, unusable, learned (int): The numbers of all, invalid and training answers.
    aside (int): The number of validation texts, which are random and never trained on.
    agreement (float | None): The fraction of those on which the model and the oracle agree.
    interval (tuple[float, float] | None): The 95% Wilson interval of `agreement`.
    curve (list[tuple[int, float]]): Per round, the number of training answers and the
        pseudo-labels' agreement.
    usage (dict[str, int]): An LLM's `calls`, `cached` answers, `prompt_tokens` and `reply_tokens`.
    stopped_early (bool): Whether the predictions converged before the budget was spent.
    warnings (list[str]): Problems with the oracle.
    described (list[str]): The labels for which the LLM wrote a description or prototypes.
    """

    budget: int
    asked: int
    unusable: int
    learned: int
    aside: int
    agreement: float | None
    interval: tuple[float, float] | None
    curve: list[tuple[int, float]]
    usage: dict[str, int]
    stopped_early: bool
    warnings: list[str]
    answers: list[OracleAnswer] = field(repr=False)
    described: list[str] = field(default_factory=list)

    @classmethod
    def from_session(
        cls, session: OracleSession, outcome: QueryOutcome, predicted_mask: Array
    ) -> OracleReport:
        """Build the report from an oracle `session` and the fitted model's predictions.

        The agreement is measured on the validation texts, and is None if there are none.

        predicted_mask (Array): Shape (text_count, label_count), from `compute_label_mask`.
        """
        labels = session.labels
        agreement = interval = None
        if rows := session.validation_rows:
            is_agreed = session.compute_agreement_mask(rows, predicted_mask[rows], labels)
            _, low, high = compute_wilson_interval(is_agreed.sum(), np.array(len(is_agreed)))
            agreement = float(is_agreed.mean())
            interval = float(low), float(high)
        return cls(
            budget=session.budget,
            asked=len(session.answers),
            unusable=session.invalid_count,
            learned=len(session.training_rows) if outcome.is_useful else 0,
            aside=len(session.validation_rows),
            agreement=agreement,
            interval=interval,
            curve=outcome.curve,
            usage=session.oracle.usage,
            stopped_early=outcome.stopped_early,
            warnings=_format_warnings(session, outcome),
            answers=[
                OracleAnswer(
                    text=session.texts[row],
                    labels=names,
                    predicted=labels.remove_ancestors(compress(labels.names, predicted_mask[row])),
                )
                for row, names in session.answers.items()
            ],
        )

    def add_descriptions(self, outcome: DescriptionOutcome) -> OracleReport:
        """Return a copy of this report that includes the LLM's label description step, `outcome`.

        Its requests and tokens are added to `budget` and `usage`, and any failure to `warnings`.
        """
        warnings = self.warnings
        if outcome.failure:
            reason = escape_control_characters(outcome.failure)
            warning = f"The LLM did not describe the labels, so they were used unchanged. {reason}"
            warnings = [*warnings, warning]
        return replace(
            self,
            budget=self.budget + outcome.request_count,
            usage={key: count + outcome.usage[key] for key, count in self.usage.items()},
            warnings=warnings,
            described=outcome.described_names,
        )

    def __str__(self) -> str:
        oracle_name = "the LLM" if self.usage else "the oracle"
        lines = [
            f"Asked {oracle_name} about {format_count(self.asked, 'text')}, and learned from "
            f"{self.learned:,}."
        ]
        if self.stopped_early:
            lines[0] += " Stopped early, as more answers changed next to nothing."
        if self.described:
            lines.append(
                f"It also described {format_count(len(self.described), 'label')}. These "
                "model-written descriptions and prototypes are saved with the pipeline."
            )
        if usage := self.usage:
            lines.append(
                f"That took {format_count(usage['calls'], 'call')}, {usage['prompt_tokens']:,} "
                f"prompt tokens and {usage['reply_tokens']:,} reply tokens; the cache had "
                f"{usage['cached']:,}."
            )
        if self.interval and self.agreement is not None:
            low, high = self.interval
            lines.append(
                f"On {format_count(self.aside, 'random text')} kept aside, the model agrees with "
                f"{oracle_name} {self.agreement:.0%} of the time (95% interval: {low:.0%} to "
                f"{high:.0%})."
            )
            if self.aside >= _MIN_VALIDATION_TEXTS_FOR_CURVE:
                points = (f"{agreement:.0%} at {count:,}" for count, agreement in self.curve)
                lines.append(f"Agreement by the number of answers: {', '.join(points)}.")
        return "\n".join(lines)


def _format_server_warnings(oracle: OracleAdapter) -> list[str]:
    """Return warnings that quote the LLM server's errors for skipped or shortened texts."""
    warnings = []
    if skip_reasons := oracle.skip_reasons:
        reasons = "; ".join(
            f"{escape_control_characters(reason)} ({count:,})"
            for reason, count in skip_reasons.most_common(_MAX_SKIP_REASONS)
        )
        warnings.append(
            f"The LLM returned no answer for {format_count(skip_reasons.total(), 'text')}: "
            f"{reasons}."
        )
    if overflow_reasons := oracle.overflow_reasons:
        warnings.append(
            f"Shortened {format_count(len(overflow_reasons), 'text')} to fit the LLM's context "
            f"({escape_control_characters(overflow_reasons[0])}). Raise the server's context "
            "length."
        )
    return warnings


def _format_warnings(session: OracleSession, outcome: QueryOutcome) -> list[str]:
    """Return warnings about an oracle that failed, or gave invalid, noisy or useless answers."""
    answer_count = len(session.answers)
    warnings = []
    if session.failure:
        warnings.append(
            f"The oracle failed after {format_count(answer_count, 'answer')}, which were kept. "
            f"{escape_control_characters(session.failure)} Then fit again, to ask the rest."
        )
    warnings += _format_server_warnings(session.oracle)
    if 5 * session.invalid_count > answer_count:
        warnings.append(
            f"The oracle gave no valid label for {session.invalid_count:,} of {answer_count:,} "
            "texts. Check that it knows the labels, or try a larger model."
        )
        if session.remaining_budget and not outcome.is_useful:
            warnings[-1] += " It was asked no further."
    if outcome.is_noisy:
        warnings.append(
            "The oracle often contradicts a fit that was reliable without it, so its answers "
            "counted for less. Check those that the model disputes, as with --llm-answers."
        )
    distinct_answers = {tuple(names) for names in session.answers.values() if names is not None}
    if distinct_answers and not outcome.is_useful:
        if len(distinct_answers) == 1:
            reason = "were all the same"
        else:
            reason = "were no better than chance, or too few to tell"
        warnings.append(
            f"The oracle's answers {reason}, so the fit did not learn from them. Describe the "
            "labels, or try a larger model or budget."
        )
    return warnings

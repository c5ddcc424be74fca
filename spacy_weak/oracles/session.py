"""The budget and the answers of one fit's oracle."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from ..errors import InputError, check_range, format_error
from ..labels import LabelSet
from ..labels.targets import build_target_row
from ..text.cleaning import strip_markup
from ..utils.arrays import Array
from ..utils.limits import MAX_ORACLE_BUDGET, MAX_ORACLE_LABELS, check_limit
from .adapters import LLMAdapter, OracleAdapter, OracleFunction
from .llm import LLM, NOT_ASKED, BoundLLM

DEFAULT_BUDGET = 300
_VALIDATION_FRACTION = 0.15
_MAX_VALIDATION_TEXTS = 50


class OracleSession:
    """Sends texts to an oracle within a budget, and collects the answers.

    texts (Sequence[str]): The text to send for each row of the fit's task.
    answers (dict[int, list[str] | None]): The label names for each row that was sent, or None
        if the answer was invalid.
    validation_rows (list[int]): Random rows whose answers evaluate the fit and do not train it.
    failure (str | None): The reason why the oracle accepts no more texts.
    """

    def __init__(
        self, oracle: OracleAdapter, budget: int, labels: LabelSet, texts: Sequence[str]
    ) -> None:
        self.oracle = oracle
        self.budget = budget
        self.labels = labels
        self.texts = texts
        self.answers: dict[int, list[str] | None] = {}
        self.validation_rows: list[int] = []
        self.failure: str | None = None

    @property
    def remaining_budget(self) -> int:
        """The number of texts that can still be sent, which is 0 after a failure."""
        return 0 if self.failure else self.budget - len(self.answers)

    @property
    def invalid_count(self) -> int:
        """The number of texts for which the oracle's answer was not a valid label."""
        return sum(names is None for names in self.answers.values())

    @property
    def training_rows(self) -> list[int]:
        """The indices of the texts with a valid oracle answer, except the validation texts."""
        validation_rows = set(self.validation_rows)
        return [
            row
            for row, names in self.answers.items()
            if names is not None and row not in validation_rows
        ]

    @property
    def training_label_names(self) -> set[str]:
        """The label names that the oracle assigned to any text outside the validation sample."""
        return {name for row in self.training_rows for name in self.answers[row] or ()}

    def ask_validation_rows(self, shuffled_rows: Array) -> None:
        """Ask the oracle to label a held-out validation sample: the first of `shuffled_rows`.

        The sample size is 15% of the budget or of the rows, whichever is smaller, and at most 50.
        The text indices that get a valid answer are stored in `validation_rows`.
        """
        text_count = min(self.budget, len(shuffled_rows))
        validation_count = min(_MAX_VALIDATION_TEXTS, round(_VALIDATION_FRACTION * text_count))
        self.ask(shuffled_rows[:validation_count].tolist())
        self.validation_rows = [row for row, names in self.answers.items() if names is not None]

    def ask(self, rows: list[int]) -> None:
        """Send the texts at `rows` to the oracle, within budget, and add its labels to `answers`.

        Once there are answers to keep, an exception from the oracle sets `failure` instead of
        propagating, unless it is an InputError.
        """
        if not (rows := rows[: self.remaining_budget]):
            return
        try:
            answers = _validate_answers(self.oracle([self.texts[row] for row in rows]), len(rows))
        except Exception as error:
            if not self.answers or isinstance(error, InputError):
                raise
            self.failure = f"{format_error(error)}."
            return
        for row, answer in zip(rows, answers, strict=True):
            if answer is not NOT_ASKED:
                self.answers[row] = self._parse_answer(answer)
        self.failure = self.oracle.failure

    def get_targets(self, rows: Sequence[int], labels: LabelSet) -> Array:
        """Return the oracle's labels for the texts at `rows` as a (len(rows), label_count) matrix.

        Each text needs a valid oracle answer. If labels are exclusive, each row sums to 1.
        labels (LabelSet): The session's labels, in any column order.
        """
        target_rows = [build_target_row(labels, self.answers[row]) for row in rows]
        targets = np.array(target_rows, np.float32).reshape(len(rows), len(labels.names))
        return targets / targets.sum(axis=1, keepdims=True) if labels.exclusive else targets

    def compute_agreement_mask(
        self, rows: Sequence[int], predicted_mask: Array, labels: LabelSet
    ) -> Array:
        """Return whether the prediction for each text at `rows` matches the oracle's labels.

        Exclusive labels match if any label is shared. Otherwise all labels but `other` must match.
        predicted_mask (Array): Shape (len(rows), label_count), from `compute_label_mask`.
        """
        answer_mask = self.get_targets(rows, labels) > 0
        if labels.exclusive:
            return np.any(answer_mask & predicted_mask, axis=1)
        return (answer_mask == predicted_mask)[:, : len(labels.labels)].all(axis=1)

    def _parse_answer(self, answer: Any) -> list[str] | None:
        """Return the canonical label names in the oracle's `answer`, or None if it is invalid."""
        if answer is None:
            return None
        names = answer if isinstance(answer, list | tuple | set | np.ndarray) else [answer]
        with suppress(InputError):
            columns = self.labels.find_gold_columns(names, "")
            return [self.labels.names[column] for column in columns]
        return None


def check_oracle(oracle: Any, budget: Any, labels: LabelSet) -> None:
    """Raise an InputError if the `oracle` and `budget` arguments of `fit` are invalid."""
    if oracle is None:
        if budget is not None:
            raise InputError(
                "Expected an oracle to spend `budget` on, but got none. Pass one, as with --llm, "
                "or leave the budget out."
            )
        return
    if not isinstance(oracle, LLM) and not callable(oracle):
        raise InputError(
            "Expected `oracle` to be an LLM or a function of a list of texts, but got a "
            f'{type(oracle).__name__}. Write it as LLM("MODEL", base_url="...").'
        )
    check_range(
        "the fit", "budget", DEFAULT_BUDGET if budget is None else budget, 1, MAX_ORACLE_BUDGET
    )
    remedy = "Give labelled examples instead."
    check_limit("A fit with an oracle", len(labels.names), MAX_ORACLE_LABELS, "labels", remedy)


@contextmanager
def open_oracle_session(
    oracle: OracleFunction | LLM | None,
    budget: int | None,
    labels: LabelSet,
    texts: Sequence[str],
    *,
    clean: bool = False,
) -> Iterator[OracleSession | None]:
    """Yield a session, or None if there is no oracle. Close an LLM's connections on exit.

    clean (bool): Whether an LLM gets `texts` without markup. A function gets them unchanged.
    """
    budget = budget or DEFAULT_BUDGET
    if oracle is None:
        yield None
    elif isinstance(oracle, LLM):
        if clean:
            texts = list(map(strip_markup, texts))
        with closing(BoundLLM(oracle, labels, min(budget, len(texts)))) as llm:
            yield OracleSession(LLMAdapter(llm), budget, labels, texts)
    else:
        yield OracleSession(OracleAdapter(oracle), budget, labels, texts)


def _validate_answers(result: Any, expected_count: int) -> list[Any]:
    """Return the oracle's `result` as a list of `expected_count` answers."""
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | Mapping):
        actual = f"a {type(result).__name__}"
    elif len(answers := list(result)) != expected_count:
        actual = f"{len(answers)} answers"
    else:
        return answers
    raise InputError(
        f"Expected the oracle to return a list of {expected_count} answers, one per text, but got "
        f"{actual}. Return None for a text that it cannot label."
    )

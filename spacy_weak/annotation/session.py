"""The state of the annotation page: the next question, and each action's effect on the answers."""

import threading
from collections import Counter
from collections.abc import Callable
from itertools import chain, islice
from typing import Literal

from ..errors import InputError
from ..evaluation.accuracy_estimate import AccuracyEstimate
from ..io import review_sheet
from ..io.columns import Row
from ..io.review_sheet import ANSWER_COLUMN, MEASURE, PURPOSE_COLUMN, SEARCH, TEACH
from ..io.table import Table
from ..labels import LABEL_SEPARATOR, LabelSet
from .accuracy_curve import AccuracyCurve, CurvePoint, SampleAnswers, compute_outcomes
from .annotation_store import (
    AnswerSheet,
    compute_keys,
    is_sample_row,
    parse_answer,
    parse_purpose,
    parse_text,
)
from .label_edits import DEFAULT_OTHER_NAME, ensure_other_label, resolve_names
from .label_keys import LabelKeys, get_selectable_names
from .label_store import LabelsFile
from .prediction_snapshot import QUERY_BATCH_SIZE, PredictionSnapshot
from .question import Question
from .random_sample import RandomSample
from .sampling import SamplingOrder
from .undo_history import UndoEntry, UndoHistory

_TRAINING_QUESTIONS_PER_SAMPLE_TEXT = 3
_MAX_SUGGESTED_LABELS = 10

# What an answer does to a text that already has one.
ConflictMode = Literal["refuse", "replace", "add"]


class AnnotationSession:
    """The texts, labels and answers that the server's threads and the retraining loop share.

    A text is identified by its index in `texts`, and in the sheet by its key (a fingerprint).

    texts (list[str]): The corpus's distinct texts, in sampling order.
    snapshot (PredictionSnapshot): The latest fit's predictions. The retraining loop sets it.
    is_reviewing_labels (bool): Whether the labels were discovered and are not yet confirmed.
    lock (RLock): Callers hold it while they read or change the session.
    retraining_requested (Event): Set while the model lacks an answer or a label edit.
    revision (int): The number of changes so far, by which a tab detects another tab's actions.
    """

    snapshot: PredictionSnapshot

    def __init__(
        self, corpus: list[str], sheet: AnswerSheet, labels_file: LabelsFile, seed: int
    ) -> None:
        order = SamplingOrder.from_corpus(corpus, seed)
        self.texts = order.texts
        self.sheet = sheet
        self.labels_file = labels_file
        self._keys = compute_keys(self.texts)
        self._index_by_key = {key: index for index, key in enumerate(self._keys)}
        self._sample = RandomSample(order, self._keys)
        self._reserved_count = self._sample.reserved_count
        sheet.annotate_rows = self._sample.annotate_rows
        self.labels = labels_file.read()
        sheet.reload(self._restore_other_label)
        self.lock = threading.RLock()
        self.retraining_requested = threading.Event()
        self.revision = 0
        self.is_reviewing_labels = False
        self.asks_only_random = False
        self.label_keys = LabelKeys(labels_file.initial_labels)
        self._question: Question | None = None
        self._query_batch: list[int] = []
        self._asked_questions: dict[int, Question] = {}
        self._curve = AccuracyCurve(sheet.path)
        self._history = UndoHistory(sheet.path, self.labels)

    @property
    def can_undo(self) -> bool:
        """Whether the undo history has an action to revert."""
        return bool(self._history.entries)

    def get_examples(self, purpose: str) -> list[tuple[str, list[str]]]:
        """Return the text and labels of each answered row with `purpose`: TEACH or MEASURE."""
        return [
            review_sheet.SheetExample.from_row(
                self.get_row_text(key), names, row.get(PURPOSE_COLUMN)
            )
            for key, row in self.sheet.rows.items()
            if parse_purpose(row) == purpose
            and (names := parse_answer(row, self.labels)) is not None
        ]

    def get_candidate_texts(self) -> list[str]:
        """Return texts that are not user-labelled, skipped or reserved for the random sample."""
        indices = range(self._reserved_count, len(self.texts))
        return [self.texts[index] for index in indices if self._is_unseen(index)]

    def get_sample_texts(self) -> list[str]:
        """Return the texts that are in the random sample or are reserved for it."""
        rows = self.sheet.rows.items()
        sampled_texts = (self.get_row_text(key) for key, row in rows if is_sample_row(row))
        return [*self.texts[: self._reserved_count], *sampled_texts]

    def set_snapshot(self, snapshot: PredictionSnapshot, answer_count: int) -> None:
        """Use the predictions of a new fit, which learned from `answer_count` answers."""
        self.snapshot = snapshot
        texts = [text for text in self.get_sample_texts() if text in snapshot.scores]
        predictions = map(snapshot.get_predicted_names, texts)
        point = CurvePoint(answer_count, dict(zip(compute_keys(texts), predictions, strict=True)))
        self._curve.add_point(point)

    def estimate_accuracy(self) -> AccuracyEstimate:
        """Score the latest model on the random sample."""
        points = self._curve.points[-1:]
        (outcomes,) = compute_outcomes(points, self._get_sample_answers(), self.labels)
        return self._sample.estimate_accuracy(outcomes)

    def estimate_curve(self) -> dict[int, AccuracyEstimate]:
        """Score each model so far on the current random sample, by its number of answers."""
        points = self._curve.points
        all_outcomes = compute_outcomes(points, self._get_sample_answers(), self.labels)
        return {
            point.answer_count: self._sample.estimate_accuracy(outcomes)
            for point, outcomes in zip(points, all_outcomes, strict=True)
            if len(outcomes) == len(all_outcomes[-1])
        }

    def is_held_out(self, index: int) -> bool:
        """Return whether the text is reserved for the random sample and not yet drawn.

        Labelling it from a search would make the sample depend on the query.
        """
        return (
            index < self._reserved_count
            and self._is_unseen(index)
            and index not in self._asked_questions
        )

    def get_question(self) -> Question | None:
        """Return the current question, or select the next if it was answered or skipped.

        Return None if no text is left.
        """
        if not self._question or not self._is_unseen(self._question.text_index):
            self._question = self._select_question()
        return self._question

    def set_sampling(self, *, asks_only_random: bool) -> None:
        """Set whether every question is from the random sample, and select the question again."""
        self.asks_only_random = asks_only_random
        self._question = None

    def get_answer(self, index: int) -> list[str] | None:
        """Return the user's labels for the text at `index`, or None if unlabelled or skipped."""
        row = self.sheet.rows.get(self._keys[index])
        return parse_answer(row, self.labels) if row else None

    def get_text_index(self, text: str) -> int:
        """Return the index in `texts` of the text that has the same fingerprint as `text`."""
        return self._index_by_key[compute_keys([text])[0]]

    def get_row_text(self, key: int) -> str:
        """Return the corpus text with the fingerprint `key`, or else the text of its sheet row."""
        index = self._index_by_key.get(key)
        return parse_text(self.sheet.rows[key]) if index is None else self.texts[index]

    def record_answer(
        self, indices: list[int], names: list[str] | None, on_conflict: ConflictMode = "refuse"
    ) -> None:
        """Save `names` as the answer for the texts at `indices`, as one undoable action.

        `names` is empty for "none of these", and None to skip. For a text that is already answered,
        `on_conflict` raises `InputError` ("refuse"), replaces the answer or adds to it. A held-out
        text also raises `InputError`.
        """
        self.reload_sheet()
        if on_conflict == "refuse" and any(self.get_answer(index) is not None for index in indices):
            raise InputError(
                "That text was answered elsewhere meanwhile, and that answer stands. To change "
                "it, use the history."
            )
        if any(map(self.is_held_out, indices)):
            raise InputError(
                "Expected texts that a search lists, but one is held out for the random sample. "
                "Nothing was saved. Search again."
            )
        rows = {self._keys[index]: self._get_row(index) for index in indices}
        self._apply_answer(rows, names, keeps_labels=on_conflict == "add")

    def correct_answer(self, key: str, names: list[str]) -> None:
        """Replace the answer of the sheet's row with the fingerprint `key`, in decimal digits.

        The row's text need not be in this run's corpus.
        """
        self.reload_sheet()
        if not (rows := {k: row for k, row in self.sheet.rows.items() if str(k) == key}):
            raise InputError("Expected an answered text, but its answer was removed meanwhile.")
        self._apply_answer(rows, names, keeps_labels=False)

    def edit_labels(self, edit: Callable[[LabelSet], LabelSet]) -> None:
        """Replace the labels by `edit(labels)`, as one undoable action.

        Raise `InputError` if that would delete a label that an answer has.
        """
        self.reload_sheet()
        labels = edit(self.labels)
        answers = (parse_answer(row, self.labels) or () for row in self.sheet.rows.values())
        for name, count in Counter(chain.from_iterable(answers)).items():
            if not labels.has_label(name):
                raise InputError(
                    f"Expected a label without answers, but {name!r} has {count:,}. Merge it into "
                    "another label, or first change those answers in the history."
                )
        self._apply_action({}, labels)

    def confirm_labels(self) -> None:
        """End the review of discovered labels, and number the remaining ones consecutively."""
        if self.is_reviewing_labels:
            self.is_reviewing_labels = False
            self.label_keys = LabelKeys(self.labels)

    def reload_sheet(self) -> None:
        """If the sheet changed externally, read it, clear the undo history and request a fit."""
        if self.sheet.reload(self._restore_other_label):
            self._history.entries.clear()
            self.retraining_requested.set()
            self.revision += 1

    def undo(self) -> None:
        """Revert the last action, even of an earlier run. Raise `InputError` if there is none."""
        self.reload_sheet()
        if not self.can_undo:
            raise InputError(
                f"Nothing was undone: no action has been recorded since '{self.sheet.path}' was "
                "last edited. To change an answer, use the history."
            )
        entry = self._history.entries[-1]
        rows = {key: cells and self.sheet.rows[key] | cells for key, cells in entry.cells}
        settings = entry.label_settings
        self._save_changes(rows, LabelSet.parse(**settings) if settings else self.labels)
        self._question = None
        if entry.question and (index := self._index_by_key.get(entry.question["key"])) is not None:
            self._question = Question.from_dict(entry.question, index)
            self._asked_questions[index] = self._question
        self._history.pop_entry(self.labels)

    def _apply_answer(
        self, rows: dict[int, Row], names: list[str] | None, *, keeps_labels: bool
    ) -> None:
        """Save `rows` with the answer `names`, in addition to their labels if `keeps_labels`."""
        labels = self.labels
        if names == [] and labels.exclusive:
            labels, other_name = ensure_other_label(labels)
            names = [other_name]
        answered_rows: dict[int, Row | None] = {}
        for key, row in rows.items():
            existing_names = (parse_answer(row, labels) or []) if keeps_labels else []
            cell = "" if names is None else _format_answer([*existing_names, *names], labels)
            answered_rows[key] = row | {ANSWER_COLUMN: cell}
        self._apply_action(answered_rows, labels)

    def _apply_action(self, rows: dict[int, Row | None], labels: LabelSet) -> None:
        """Save `rows` and `labels`, and record the previous state in the undo history."""
        label_settings = self.labels.to_dict() if labels != self.labels else None
        question = None
        if self._question:
            question = self._question.to_dict(self._keys[self._question.text_index])
        cells = [
            (key, row and {name: row.get(name) for name in (ANSWER_COLUMN, PURPOSE_COLUMN)})
            for key, row in self._save_changes(rows, labels).items()
        ]
        self._history.push_entry(UndoEntry(cells, label_settings, question), labels)

    def _save_changes(self, rows: dict[int, Row | None], labels: LabelSet) -> dict[int, Row | None]:
        """Write `rows` and `labels`, request a refit if necessary, and return the previous rows."""
        if labels.labels != self.labels.labels:
            self.labels_file.write(labels)
        previous_answers = self._get_training_answers()
        previous_rows = self.sheet.update_rows(rows) if rows else {}
        labels_changed = labels != self.labels
        self.labels = labels
        if labels_changed and (question := self._question):
            self._question = self._create_question(question.text_index, question.purpose)
        if labels_changed or self._get_training_answers() != previous_answers:
            self.retraining_requested.set()
        self.revision += 1
        return previous_rows

    def _get_training_answers(self) -> dict[int, object]:
        """Map the fingerprint of each answered training row to its answer cell."""
        return {
            key: row[ANSWER_COLUMN]
            for key, row in self.sheet.rows.items()
            if parse_purpose(row) == TEACH and row.get(ANSWER_COLUMN)
        }

    def _restore_other_label(self, table: Table) -> LabelSet:
        """Add "other" to `self.labels` if they are exclusive and an answer in `table` is "other".

        Return `self.labels`. An earlier run's "none of these" adds that label, which only the
        answer sheet records.
        """
        if self.labels.exclusive and DEFAULT_OTHER_NAME in table.get_distinct_values(ANSWER_COLUMN):
            self.labels, _ = ensure_other_label(self.labels, reuse_catch_all=False)
        return self.labels

    def _select_question(self) -> Question | None:
        """Return the next question, or None if no text is left.

        It is from the random sample after three training rows in succession, when no training
        text is left, or if `asks_only_random`. Otherwise it is the next active learning query.
        """
        interval = _TRAINING_QUESTIONS_PER_SAMPLE_TEXT
        recent_rows = islice(reversed(self.sheet.rows.values()), interval)
        is_sample_due = (
            self.asks_only_random or list(map(is_sample_row, recent_rows)) == [False] * interval
        )
        sample_index = next(filter(self._is_unseen, range(self._reserved_count)), None)
        self._query_batch = list(filter(self._is_unseen, self._query_batch))
        if not self._query_batch:
            # A refit does not interrupt a batch, because its texts were selected to be diverse.
            query_indices = map(self.get_text_index, self.snapshot.query_texts)
            indices = chain(query_indices, range(self._reserved_count, len(self.texts)))
            self._query_batch = list(islice(filter(self._is_unseen, indices), QUERY_BATCH_SIZE))
        if sample_index is not None and (is_sample_due or not self._query_batch):
            return self._create_question(sample_index, MEASURE)
        return self._create_question(self._query_batch[0], TEACH) if self._query_batch else None

    def _create_question(self, index: int, purpose: str) -> Question:
        """Create, store and return the annotation page's question for the text at `index`.

        It has the model's suggested labels only if `purpose` is "teach" (a training text).
        """
        question = Question(index, purpose, [], {})
        if purpose == TEACH and (cats := self.snapshot.get_cats(self.texts[index])):
            predicted = resolve_names(
                self.labels, self.snapshot.get_predicted_names(self.texts[index])
            )
            question = Question(index, purpose, predicted, self._get_top_scores(cats))
        self._asked_questions[index] = question
        return question

    def _get_row(self, index: int) -> Row:
        """Return the text's row in the sheet, or else a new row with a blank answer.

        The new row's purpose is SEARCH if the text was never displayed as a question.
        """
        if (row := self.sheet.rows.get(self._keys[index])) is not None:
            return row
        question = self._asked_questions.get(index) or Question(index, SEARCH, [], {})
        return question.to_sheet_row(self.texts[index])

    def _get_top_scores(self, cats: dict[str, float]) -> dict[str, float]:
        """Return the highest scores in `cats` by current label name, summing merged labels."""
        names = sorted(get_selectable_names(self.snapshot.labels), key=lambda name: -cats[name])
        scores: dict[str, float] = {}
        for name in names[:_MAX_SUGGESTED_LABELS]:
            for current_name in resolve_names(self.labels, [name]):
                scores[current_name] = min(1, scores.get(current_name, 0) + cats[name])
        return scores

    def _get_sample_answers(self) -> SampleAnswers:
        """Map the fingerprint of each row of the random sample to its answer."""
        rows = self.sheet.rows.items()
        return {key: parse_answer(row, self.labels) for key, row in rows if is_sample_row(row)}

    def _is_unseen(self, index: int) -> bool:
        """Return whether the user has neither labelled nor skipped the text at `index`."""
        return self._keys[index] not in self.sheet.rows


def _format_answer(names: list[str], labels: LabelSet) -> str:
    """Return the answer sheet cell for the label `names`: joined, or "none" if there are none.

    A label is omitted if its descendant is listed. An unknown name raises `InputError`.
    """
    columns = labels.find_gold_columns(names, "The answer")
    lowest_names = labels.remove_ancestors(labels.names[column] for column in columns)
    return LABEL_SEPARATOR.join(lowest_names) or review_sheet.NO_LABEL

"""`weak audit`, and the return of its corrected sheet to `train`."""

import csv
import random

import numpy as np
import pytest
import srsly
from support import LABELS, make_corpus, make_nlp

from spacy_weak import InputError
from spacy_weak.algorithms.label_noise import LabelErrors, infer_true_labels
from spacy_weak.annotation.audit import read_labelled_rows
from spacy_weak.io.readers import read_table
from spacy_weak.io.review_sheet import MAX_SHEET_CHARACTERS
from spacy_weak.labels import LabelSet
from spacy_weak.pipeline.readers import read_labelled_examples

GOLD = dict(make_corpus((60, 60, 60)))
WRONG_LABELS = {
    text: LABELS[LABELS.index(GOLD[text]) - 1 - index % 2]
    for index, text in enumerate(random.Random(0).sample(list(GOLD), 30))
}
NOISY_ROWS = list((GOLD | WRONG_LABELS).items())


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


@pytest.fixture
def encoder_options(tiny_encoder_path):
    return "--components.weak_textcat.model.encoder", tiny_encoder_path


@pytest.fixture
def audit(cli, encoder_options, tmp_path):
    """Return a function that audits rows, and returns the messages and the sheet's rows."""

    def run(rows, *options, name="sheet.csv", fails=False):
        labelled_path, sheet_path = write_csv(tmp_path / "old.csv", rows), tmp_path / name
        arguments = (labelled_path, sheet_path, *options, *encoder_options)
        output = cli("weak", "audit", *arguments, fails=fails)
        return output, read_table(sheet_path).rows if sheet_path.exists() else None

    return run


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx", "sheet.jsonl"])
def test_sheet_lists_the_wrong_labels_with_the_right_suggestion(audit, name):
    output, rows = audit(NOISY_ROWS, name=name)
    assert {row["text"]: row["label_in_file"] for row in rows} == WRONG_LABELS
    assert all(row["predicted_label"] == GOLD[row["text"]] for row in rows)
    assert all(NOISY_ROWS[int(row["line_number"]) - 2][0] == row["text"] for row in rows)
    assert (np.diff([float(row["error_probability"]) for row in rows]) <= 0).all()
    assert "Probably wrong: 30 " in output


def test_audit_needs_no_meaningful_label_names(audit):
    _, rows = audit([(text, LABELS.index(label)) for text, label in NOISY_ROWS], "--rows", 30)
    assert {row["text"] for row in rows} == WRONG_LABELS.keys()


def test_audit_and_fit_report_the_same_issues(audit, tiny_encoder_path):
    issues = make_nlp(tiny_encoder_path)[1].fit(list(GOLD), examples=NOISY_ROWS).label_issues
    probabilities = {row["text"]: float(row["error_probability"]) for row in audit(NOISY_ROWS)[1]}
    expected = {issue.text: issue.probability for issue in issues}
    assert probabilities == pytest.approx(expected, abs=1e-3)


def test_correct_labels_give_no_sheet_unless_rows_is_set(audit):
    output, rows = audit(GOLD.items())
    assert rows is None
    assert "--rows" in output
    assert len(audit(GOLD.items(), "--rows", 7)[1]) == 7


def test_copies_of_a_wrong_row_do_not_support_each_other(audit):
    wrong_row = next(iter(WRONG_LABELS.items()))
    right_row = wrong_row[0], GOLD[wrong_row[0]]
    _, rows = audit([*NOISY_ROWS, wrong_row, wrong_row, right_row])
    listed_labels = [row["label_in_file"] for row in rows if row["text"] == wrong_row[0]]
    assert listed_labels == [wrong_row[1]] * 3


def test_existing_sheet_is_not_replaced(audit, tmp_path):
    write_csv(tmp_path / "sheet.csv", [("an answer", "sports")])
    output, rows = audit(NOISY_ROWS, fails=True)
    assert "may contain answers" in output
    assert rows == [{"text": "an answer", "label": "sports"}]


def test_too_few_texts_are_refused(audit):
    assert "at least 15 distinct" in audit(NOISY_ROWS[:12] * 2, fails=True)[0]


def test_corrected_sheet_overrides_the_audited_file_in_train(audit, cli, encoder_options, tmp_path):
    _, rows = audit(NOISY_ROWS)
    # The reviewer confirms the first row's label, and accepts the other suggestions.
    answers = [rows[0]["label_in_file"], *["ok"] * (len(rows) - 1)]
    cells = [(row | {"label": answer}).values() for row, answer in zip(rows, answers, strict=True)]
    old_path, sheet_path = tmp_path / "old.csv", write_csv(tmp_path / "done.csv", cells, rows[0])
    options = ["--examples", sheet_path, "--examples", old_path, "--labels", ",".join(LABELS)]
    options += ["--no-report", "--pseudo-labels", tmp_path / "labels.csv", *encoder_options]
    output = cli("weak", "train", old_path, tmp_path / "model", *options)
    learned = read_table(tmp_path / "labels.csv").rows
    expected = GOLD | {rows[0]["text"]: rows[0]["label_in_file"]}
    assert {row["text"]: row["pseudo_label"] for row in learned} == expected
    assert "Ignored the label" not in output


def test_correction_matches_truncated_escaped_and_respaced_texts(tmp_path):
    long_text = "rain " * MAX_SHEET_CHARACTERS
    texts = [long_text, "=goal", "two\r\nlines", "unanswered"]
    old_path = write_csv(tmp_path / "old.csv", [(text, "cooking") for text in texts])
    sheet_texts = [long_text[:MAX_SHEET_CHARACTERS], "'=goal", "two\nlines", "unanswered"]
    sheet_path = write_csv(
        tmp_path / "sheet.csv",
        [(text, "cooking", "sports", "" if text == "unanswered" else "ok") for text in sheet_texts],
        header=("text", "label_in_file", "predicted_label", "label"),
    )
    examples = read_labelled_examples(
        [old_path, sheet_path], read_table, labels=LabelSet.parse(LABELS), lang="en"
    )
    assert [names for _, names in examples] == [["cooking"], *[["sports"]] * 3]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Billing", " billing", "Q&A", None, "q&a"], ["Billing", "Billing", "Q&A", "Q&A"]),
        ([1, 1.0, 2, "", "2"], ["1", "1", "2", "2"]),
        ([["a"], {"a": 1, "b": 0}, "b", [], "['b']"], ["a", "a", "b", "b"]),
    ],
)
def test_label_cells_are_normalized(tmp_path, cells, expected):
    srsly.write_jsonl(tmp_path / "old.jsonl", [{"text": "a text", "label": cell} for cell in cells])
    rows, labels = read_labelled_rows(read_table(tmp_path / "old.jsonl"), None)
    assert [row.label for row in rows] == expected
    assert labels.names == (expected[0], expected[-1])


def test_ok_in_an_audited_review_sheet_means_the_prediction(tmp_path):
    cells = [("x", "a", "ok"), ("x", "a", "b"), ("x", "b", "OK"), ("x", "b", "a"), ("x", "c", "")]
    path = write_csv(tmp_path / "review.csv", cells, ("text", "predicted_label", "label"))
    assert [row.label for row in read_labelled_rows(read_table(path), None)[0]] == list("abba")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([], "0 labels in 0 labelled rows"),
        (["a"] * 4, "1 label in 4 labelled rows"),
        (["1", "2", "3", "4"], "4 labels in 4 labelled rows.*--label-column"),
        (["a", "a|b", "b", "b"], "3: expected one label per row, but got 'a', 'b'"),
    ],
)
def test_unusable_label_column_names_the_cause(tmp_path, cells, message):
    path = write_csv(tmp_path / "old.csv", [("a text", cell) for cell in cells])
    with pytest.raises(InputError, match=message):
        read_labelled_rows(read_table(path), None)


def test_uniform_errors_are_found_in_a_small_label():
    rng = np.random.default_rng(0)
    gold = rng.choice(3, 2000, p=[0.9, 0.07, 0.03])
    observed = np.where(rng.random(2000) < 0.1, (gold + rng.integers(1, 3, 2000)) % 3, gold)
    scores = 2 * np.eye(3)[gold] + rng.normal(size=(2000, 3))
    targets = np.eye(3, dtype=np.float32)[observed]
    errors = LabelErrors.from_posterior(infer_true_labels([scores], targets, 15), targets)
    assert errors.is_wrong[(observed == 2) & (gold != 2)].mean() > 0.85

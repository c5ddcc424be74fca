"""Review sheets: selecting their texts, and reading their answers in `train` and `evaluate`."""

import json
import shutil

import numpy as np
import openpyxl
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from support import LABELS, PROBES, SAVED, TEXTS, make_corpus, make_nlp, read_saved_bytes

from spacy_weak.algorithms.active_learning import select_informative_rows
from spacy_weak.errors import InputError
from spacy_weak.evaluation.metrics import Confusion, Metrics
from spacy_weak.features.fingerprints import FingerprintSet
from spacy_weak.io.columns import Column
from spacy_weak.io.readers import read_table
from spacy_weak.io.writers import write_rows
from spacy_weak.labels import LabelSet

GOLD = dict(make_corpus())


@pytest.fixture
def run_review(cli, model_directory, corpus_file, tmp_path):
    def run(name, *args, model=model_directory, corpus=corpus_file):
        cli("weak", "review", model, corpus, tmp_path / name, *args)
        return tmp_path / name

    return run


@pytest.fixture
def run_train(cli, tiny_encoder_path, corpus_file, tmp_path):
    def run(*args, corpus=corpus_file, fails=False):
        options = [
            "--labels",
            ",".join(LABELS),
            "--components.weak_textcat.model.encoder",
            tiny_encoder_path,
        ]
        return cli("weak", "train", corpus, tmp_path / "model", *options, *args, fails=fails)

    return run


def write_table(path, rows):
    write_rows(path, list(map(Column, rows[0])), rows)
    return path


def fill_answers(path, answers):
    """Write `answers` to the first rows of the sheet, and return all its texts."""
    rows = read_table(path).rows
    for row, answer in zip(rows, answers, strict=False):
        row["label"] = answer
    return [row["text"] for row in read_table(write_table(path, rows)).rows]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "jsonl"])
def test_only_answered_rows_are_gold(cli, run_review, run_train, model_directory, extension):
    sheet = run_review(f"a.{extension}", "--purpose", "measure", "--rows", 10)
    assert "type ok if" in cli("weak", "evaluate", model_directory, sheet, fails=True)
    assert "type ok if" in run_train("--examples", sheet, "--allow-empty", fails=True)
    gold_labels = [GOLD[text] for text in read_table(sheet).read_texts()]
    wrong_label = next(label for label in LABELS if label != gold_labels[3])
    fill_answers(sheet, ["ok", " OK ", gold_labels[2].upper(), wrong_label, " "])
    output = cli("weak", "evaluate", model_directory, sheet)
    assert "4 texts: accuracy 75.0%" in output
    assert "Left out 6 rows" in output
    assert f"1  {wrong_label} -> {gold_labels[3]}" in output
    assert "30.1% to 95.4%" in output
    fill_answers(sheet, ["okay"])
    assert "got 'okay'" in cli("weak", "evaluate", model_directory, sheet, fails=True)


@pytest.mark.slow
def test_training_and_evaluation_sheets_are_disjoint(cli, run_review, run_train, tmp_path):
    model = tmp_path / "model"
    teach_sheet = run_review("t.csv", "--rows", 30)
    measure_sheet = run_review("m.csv", "--purpose", "measure", "--rows", 40)
    training_texts = fill_answers(teach_sheet, ["ok"] * 30)
    sample_texts = fill_answers(measure_sheet, ["ok"] * 40)
    assert len({*training_texts, *sample_texts}) == 70
    assert "30 labelled examples" in run_train("--examples", teach_sheet)
    assert not any(text.encode() in read_saved_bytes(model) for text in TEXTS)

    output = cli("weak", "evaluate", model, teach_sheet)
    assert "Every row was used in the fit" in output
    assert "not a random sample" in output
    assert "About 40 of these texts were used in the fit" in cli(
        "weak", "evaluate", model, measure_sheet
    )
    both = write_table(
        tmp_path / "both.csv", read_table(teach_sheet).rows + read_table(measure_sheet).rows
    )
    cli("weak", "evaluate", model, both, "--output", tmp_path / "scores.json")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert (scores["texts"], scores["used_as_examples"]) == (40, 0)
    rows = [row | {"purpose": ""} for row in read_table(both).rows]
    assert "Left out 30 rows used in the fit" in cli(
        "weak", "evaluate", model, write_table(both, rows)
    )
    unseen = [{"text": f"{text}!", "label": label} for text, label in GOLD.items()]
    assert "in the fit" not in cli(
        "weak", "evaluate", model, write_table(tmp_path / "new.csv", unseen)
    )

    second = run_review("t2.csv", "--rows", 30, model=model)
    assert not set(fill_answers(second, ["ok"] * 30)) & {*training_texts, *sample_texts}
    again = run_review("m2.csv", "--purpose", "measure", "--rows", 40, model=model)
    assert read_table(again).read_texts() == sample_texts
    assert "60 labelled examples" in run_train("--examples", teach_sheet, "--examples", second)


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_formulas_and_long_texts_survive_sheet_round_trip(
    cli, run_review, run_train, tmp_path, extension
):
    subjects = ["=goal()", "-rain", "@soup", "fog\r\nsnow", "oven " * 7000]
    rows = [{"subject": subject, "body": "a"} for subject in subjects]
    corpus = tmp_path / "c.jsonl"
    columns = ["--text-column", "subject", "--text-column", "body"]
    write_table(corpus, rows)
    sheet = run_review(f"a.{extension}", "--purpose", "measure", *columns, corpus=corpus)
    if extension == "xlsx":
        book = openpyxl.load_workbook(sheet)
        assert {cell.data_type for cell in book.active["A"]} == {"s"}
        assert [cell.value for cell in book["Choices"]["A"]] == ["ok", *LABELS]
        for cell in book.active["C"][1:]:
            cell.value = "ok"
        book.save(sheet)
    else:
        assert "'=goal()" in sheet.read_text(encoding="utf-8")
        fill_answers(sheet, ["ok"] * 5)
    assert "=goal()\na" in read_table(sheet).read_texts()
    assert "5 labelled examples" in run_train("--examples", sheet, *columns, corpus=corpus)
    gold = write_table(tmp_path / "gold.jsonl", [row | {"label": "sports"} for row in rows])
    assert "Every row was used" in cli("weak", "evaluate", tmp_path / "model", gold, *columns)


@pytest.mark.parametrize(
    ("names", "exclusive", "predicted", "answer", "expected"),
    [
        (["a", "b"], False, "a|b", "ok", ["a", "b"]),
        (["a", "b"], False, "a", "ok | B", ["a", "b"]),
        (["a", "b"], False, "", "ok", []),
        (["a", "b"], False, "a", "None", []),
        (["OK", "broken"], True, "broken", "ok", ["OK"]),
        (["+good", "-bad"], True, "-bad", "ok", ["-bad"]),
    ],
)
def test_answer_resolves_to_labels(tmp_path, names, exclusive, predicted, answer, expected):
    sheet = write_table(
        tmp_path / "a.csv", [{"text": "t", "predicted_label": predicted, "label": answer}]
    )
    assert read_table(sheet).read_labelled(LabelSet.parse(names, exclusive)) == [("t", expected)]


def test_sheet_with_title_and_semicolons_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("My review\n\nText;Predicted label;LABEL\nt;b;Ok\nu;a;\n")
    assert read_table(tmp_path / "a.csv").read_labelled(LabelSet.parse(["a", "b"])) == [
        ("t", ["b"])
    ]


def test_predictions_are_not_gold(cli, model_directory, corpus_file, tmp_path):
    cli("weak", "predict", model_directory, corpus_file, tmp_path / "out.jsonl")
    message = cli("weak", "evaluate", model_directory, tmp_path / "out.jsonl", fails=True)
    assert "own predictions" in message


def test_review_rejects_invalid_output_and_options(cli, model_directory, corpus_file, tmp_path):
    (tmp_path / "a.csv").write_text("my answers")
    for args, message in (
        ([tmp_path / "a.csv"], "exists"),
        ([model_directory / "a.csv"], "would ship"),
        ([tmp_path / "b.csv", "--rows", 0], "--rows"),
        ([tmp_path / "b.csv", "--purpose", "learn"], "teach or measure"),
    ):
        assert message in cli("weak", "review", model_directory, corpus_file, *args, fails=True)
    assert (tmp_path / "a.csv").read_text() == "my answers"


@pytest.mark.slow
def test_train_writes_report_only_outside_pipeline(run_train, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    assert "something else" in run_train("--report", tmp_path / "mine.html", fails=True)
    assert "would ship" in run_train("--report", tmp_path / "model" / "a.html", fails=True)
    assert "would ship" in run_train("--pseudo-labels", tmp_path / "model" / "a.spacy", fails=True)
    run_train("--no-report", "--pseudo-labels", tmp_path / "a.spacy")
    assert len(read_table(tmp_path / "a.spacy").read_texts()) == len(TEXTS)
    assert not (tmp_path / "model-report.html").exists()
    for _ in range(2):
        assert "model-report.html" in run_train()
    assert TEXTS[0] in (tmp_path / "model-report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_commands_accept_version_0_1_0_pipeline(cli, run_review, tmp_path):
    shutil.unpack_archive(SAVED / "saved-by-0.1.0.zip", tmp_path)
    model = tmp_path / "model"
    assert cli("weak", "explain", model, PROBES[0]).startswith("sports")
    sheet = run_review("a.csv", "--rows", 9, model=model)
    fill_answers(sheet, ["ok"] * 9)
    output = cli("weak", "evaluate", model, sheet)
    assert "9 texts: accuracy 100.0%" in output
    assert "keeps no record" in output


def test_multi_label_sheet_with_other_is_evaluated(cli, run_review, tiny_encoder_path, tmp_path):
    nlp, textcat = make_nlp(tiny_encoder_path, exclusive=False, other="rest")
    textcat.fit(TEXTS)
    nlp.to_disk(tmp_path / "multi")
    sheet = run_review("a.xlsx", "--rows", 12, model=tmp_path / "multi")
    fill_answers(sheet, ["ok"] * 11 + ["rest"])
    assert "accuracy 91.7%" in cli("weak", "evaluate", tmp_path / "multi", sheet)
    assert (
        spacy.load(tmp_path / "multi")
        .get_pipe("weak_textcat")
        .get_fingerprints("corpus")
        .contains(TEXTS)
        .all()
    )


@given(st.integers(0, 99), st.integers(1, 39), st.integers(2, 6), st.booleans(), st.booleans())
def test_active_learning_selects_requested_count_of_distinct_rows(
    seed, count, labels, exclusive, are_identical
):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(40, 8)).astype(np.float32)
    if are_identical:
        vectors[:] = 0
    selected_indices = select_informative_rows(
        vectors, rng.dirichlet(np.ones(labels), 40), exclusive=exclusive, count=count, seed=seed
    )
    assert len(set(selected_indices)) == len(selected_indices) == count


def test_active_learning_selects_one_row_per_uncertain_cluster():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(20), 20)
    vectors = (np.eye(20)[clusters] + 0.02 * rng.normal(size=(400, 20))).astype(np.float32)
    scores = np.where(clusters[:, None] < 3, 0.5, np.eye(2)[clusters % 2])
    selected_indices = select_informative_rows(vectors, scores, exclusive=True, count=3, seed=0)
    assert sorted(clusters[selected_indices]) == [0, 1, 2]


def test_active_learning_oversamples_rare_labels():
    clusters = np.repeat([0, 1, 2], [900, 50, 50])
    counts = np.zeros(3)
    for seed in range(5):
        noise = np.random.default_rng(seed).normal(size=(1000, 16))
        vectors = (np.eye(16)[clusters] + 0.3 * noise).astype(np.float32)
        selected_indices = select_informative_rows(
            vectors, softmax(5 * vectors[:, :3], axis=1), exclusive=True, count=30, seed=seed
        )
        counts += np.bincount(clusters[selected_indices], minlength=3)
    assert counts[1:].sum() / counts.sum() >= 0.2


def test_active_learning_finds_unpredicted_label_by_zero_shot_logits():
    rng = np.random.default_rng(0)
    clusters = np.repeat([0, 1, 2], [480, 480, 40])
    vectors = (np.eye(16)[clusters] + 0.4 * rng.normal(size=(1000, 16))).astype(np.float32)
    scores, zero_shot_logits = np.eye(3)[clusters % 2], np.eye(3)[clusters]
    selected_indices = select_informative_rows(
        vectors, scores, exclusive=True, count=45, seed=0, zero_shot_logits=zero_shot_logits
    )
    assert (clusters[selected_indices] == 2).sum() >= 3


def test_inexact_fingerprints_reveal_overlap_but_no_single_text():
    corpus, others = ([f"{word} {n}" for n in range(2000)] for word in ("seen", "new"))
    fingerprints = FingerprintSet.from_dict(
        FingerprintSet.from_texts(corpus, exact=False).to_dict()
    )
    assert fingerprints.estimate_overlap(corpus[:100] + others[:100]) == pytest.approx(100, abs=8)
    assert fingerprints.estimate_overlap(others) == fingerprints.estimate_overlap(corpus[:1]) == 0
    assert 0.04 < fingerprints.contains(others).mean() < 0.08


def test_multi_label_confusions_pair_missed_with_extra_labels():
    metrics = Metrics.from_labels("abc", [["a", "b"], ["a"], ["a"]], [["b", "c"], ["c"], []])
    assert metrics.confusions == [Confusion("a", "c", 2), Confusion("a", None, 1)]


def test_ok_answer_requires_prediction_column(tmp_path):
    plain = write_table(tmp_path / "a.csv", [{"text": "t", "label": "ok"}])
    with pytest.raises(InputError, match="got 'ok'"):
        read_table(plain).read_labelled(LabelSet.parse(["a", "b"]))


def test_refit_with_examples_keeps_method_sample(tiny_encoder_path):
    _, textcat = make_nlp(tiny_encoder_path)
    samples = []
    auto_method = textcat.method

    def record_sample(task):
        samples.append(set(task.sample(30).texts))
        return auto_method(task)

    textcat.method = record_sample
    textcat.fit(TEXTS)
    textcat.fit(TEXTS, examples=make_corpus()[:20])
    assert len(samples[0]) == 30
    assert samples[1] == samples[0] | set(TEXTS[:20])

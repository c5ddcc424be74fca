"""Scores, shares, cut-offs and comparisons describe corpus rows, however often a text repeats."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import LABELS, make_corpus, make_nlp

from spacy_weak.annotation.sampling import SamplingOrder
from spacy_weak.evaluation.metrics import Metrics
from spacy_weak.evaluation.model_comparison import ModelComparison, PredictionChange
from spacy_weak.evaluation.prevalence import Prevalence
from spacy_weak.evaluation.previous_model_inputs import adapt_input_options, read_with_old_columns
from spacy_weak.evaluation.sample_weights import SampleWeights
from spacy_weak.evaluation.selective_prediction import CoverageCurve
from spacy_weak.io import review_sheet
from spacy_weak.io.columns import Column
from spacy_weak.io.readers import InputOptions, read_table
from spacy_weak.io.writers import write_rows
from spacy_weak.labels import LabelSet
from spacy_weak.pairs import join_pair

pytestmark = pytest.mark.slow

DISTINCT_ROWS = dict(make_corpus((100, 100, 100), seed=5))
# The model reads this as weather, so it is wrong on every copy.
REPLY, REPLY_LABEL, REPLY_COUNT = "fog fog snow rain", "sports", 450
GOLD = DISTINCT_ROWS | {REPLY: REPLY_LABEL}
CORPUS = [*DISTINCT_ROWS, *[REPLY] * REPLY_COUNT]
ROW_ACCURACY = len(DISTINCT_ROWS) / len(CORPUS)
ROW_COUNT_PROFILES = {
    "distinct": np.ones(1000, int),
    "one_repeated": np.array([1500, *[1] * 1000]),
    "zipf": np.ceil(600 / np.arange(1, 1001)).astype(int),
}


def write_table(path, rows):
    write_rows(path, list(map(Column, rows[0])), rows)
    return path


def write_gold(path, texts):
    return write_table(path, [{"text": text, "label": GOLD[text]} for text in texts])


@pytest.fixture(scope="module")
def save_model(tiny_encoder_path, tmp_path_factory):
    def save(examples=(), text_columns=(), pair_column=None):
        nlp, textcat = make_nlp(tiny_encoder_path)
        textcat.fit(CORPUS, examples=list(examples))
        textcat.set_input_columns(list(text_columns), pair_column)
        nlp.to_disk(path := tmp_path_factory.mktemp("pipeline") / "model")
        return path

    return save


@pytest.fixture(scope="module")
def model_path(save_model):
    return save_model()


@pytest.fixture
def corpus_path(tmp_path):
    return write_table(tmp_path / "corpus.csv", [{"text": text} for text in CORPUS])


@pytest.fixture
def draw_rows(cli, model_path, corpus_path, tmp_path):
    def draw(seed=0, model=model_path, extension="csv"):
        path = tmp_path / f"drawn-{seed}.{extension}"
        cli("weak", "review", model, corpus_path, path, "--purpose", "measure", "--seed", seed)
        return [row | {"label": GOLD[row["text"]]} for row in read_table(path).rows]

    return draw


@pytest.fixture
def run_evaluate(cli, model_path, tmp_path):
    def run(rows, *options, model=model_path):
        path = write_table(tmp_path / "gold.csv", rows) if isinstance(rows, list) else rows
        scores_path = tmp_path / "scores.json"
        output = cli("weak", "evaluate", model, path, "--output", scores_path, *options)
        return json.loads(scores_path.read_text()) | {"output": output}

    return run


def draw_priority_sample(row_counts, sample_size, rng):
    indices = np.argsort(rng.random(len(row_counts)) / row_counts)[:sample_size]
    return indices, SampleWeights.from_row_counts(row_counts[indices], row_counts.sum())


def drop_sample_columns(rows):
    return [{name: row[name] for name in review_sheet.BASE_COLUMN_WIDTHS} for row in rows]


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_sheet_lists_repeated_text_once_with_its_weight(draw_rows, extension):
    rows = draw_rows(extension=extension)
    assert [float(row["weight"]) for row in rows if row["text"] == REPLY] == [REPLY_COUNT]
    assert sum(float(row["weight"]) for row in rows) == pytest.approx(len(CORPUS), abs=1)


def test_evaluate_weights_scores_shares_and_cut_offs_by_rows(draw_rows, run_evaluate):
    scores = run_evaluate(draw_rows(), "--target-accuracy", 0.9)
    assert scores["accuracy"] == pytest.approx(ROW_ACCURACY)
    assert scores["labels"][REPLY_LABEL]["recall"] == pytest.approx(100 / 550, abs=0.05)
    share = scores["shares"]["labels"][REPLY_LABEL]
    assert scores["shares"]["of_corpus"]
    assert share["estimate"] == pytest.approx(550 / 750, abs=0.01)
    assert scores["coverage"][-1]["coverage"] >= 0.1
    assert scores["coverage"][0]["accuracy"] == pytest.approx(ROW_ACCURACY)
    assert not scores["target"]["cut_off"] or scores["target"]["cut_off"]["coverage"] < 0.4
    assert f"{REPLY_LABEL} -> weather ({1 - ROW_ACCURACY:.1%} of rows)" in scores["output"]


@pytest.mark.parametrize("edit", ["blank", "delete", "concatenate"])
def test_evaluate_reweights_edited_sheet(draw_rows, run_evaluate, edit):
    rows = draw_rows()
    if edit == "concatenate":
        rows += draw_rows(seed=1)
    else:
        rows[30:] = [row | {"label": ""} for row in rows[30:]] if edit == "blank" else []
    assert run_evaluate(rows)["accuracy"] == pytest.approx(ROW_ACCURACY)


def test_evaluate_reports_rows_of_unanswered_repeated_text(draw_rows, run_evaluate):
    rows = [row | {"label": ""} if row["text"] == REPLY else row for row in draw_rows()]
    assert "exclude 450 corpus rows" in run_evaluate(rows)["output"]


@pytest.mark.parametrize("cell", ["many", "0", "nan", "1.5"])
def test_evaluate_rejects_invalid_row_count(cli, draw_rows, model_path, tmp_path, cell):
    path = write_table(tmp_path / "gold.csv", [draw_rows()[0] | {"row_count": cell}])
    assert f"got {cell!r}" in cli("weak", "evaluate", model_path, path, fails=True)


def test_evaluate_weights_sheet_without_row_counts_from_corpus(
    draw_rows, run_evaluate, corpus_path
):
    rows = drop_sample_columns(draw_rows())
    assert "pass it with --corpus" in run_evaluate(rows)["output"]
    assert run_evaluate(rows, "--corpus", corpus_path)["accuracy"] == pytest.approx(ROW_ACCURACY)
    rows = [row for row in rows if row["text"] != REPLY]
    assert "exclude 450 corpus rows" in run_evaluate(rows, "--corpus", corpus_path)["output"]


def test_evaluate_counts_every_row_of_gold_file(run_evaluate, tmp_path):
    scores = run_evaluate(write_gold(tmp_path / "all.csv", CORPUS))
    assert (scores["texts"], scores["accuracy"]) == (len(CORPUS), pytest.approx(ROW_ACCURACY))


def test_training_sheet_starts_with_repeated_text_until_it_is_an_example(
    cli, model_path, save_model, corpus_path, tmp_path
):
    cli("weak", "review", model_path, corpus_path, tmp_path / "first.csv", "--rows", 10)
    texts = read_table(tmp_path / "first.csv").read_texts()
    assert texts[0] == REPLY
    assert len(set(texts)) == 10
    model = save_model([(REPLY, [REPLY_LABEL])])
    cli("weak", "review", model, corpus_path, tmp_path / "second.csv", "--rows", 10)
    assert REPLY not in read_table(tmp_path / "second.csv").read_texts()


def test_appended_training_row_keeps_repeated_text_weight(draw_rows, run_evaluate):
    rows = draw_rows()
    blank_cells = dict.fromkeys(review_sheet.SAMPLE_COLUMN_WIDTHS, "")
    rows += [row | blank_cells | {"purpose": "teach"} for row in rows if row["text"] == REPLY]
    assert run_evaluate(rows)["accuracy"] == pytest.approx(ROW_ACCURACY)


def test_repeated_example_is_sampled_and_scored(save_model, draw_rows, run_evaluate, tmp_path):
    examples = [(REPLY, [REPLY_LABEL]), (CORPUS[0], [GOLD[CORPUS[0]]])]
    model = save_model(examples)
    rows = draw_rows(model=model)
    assert {row["text"] for row in rows} & {REPLY, CORPUS[0]} == {REPLY}
    share = run_evaluate(rows, model=model)["shares"]["labels"][REPLY_LABEL]
    assert share["estimate"] == pytest.approx(550 / 750, abs=0.03)
    scores = run_evaluate(write_gold(tmp_path / "all.csv", CORPUS), model=model)
    assert scores["texts"] == len(CORPUS) - len(examples)


@pytest.mark.parametrize("has_row_counts", [True, False])
def test_compare_weights_test_sheet(
    cli, tiny_encoder_path, draw_rows, corpus_path, tmp_path, has_row_counts
):
    rows = draw_rows() if has_row_counts else drop_sample_columns(draw_rows())
    options = [
        "--labels",
        ",".join(LABELS),
        "--components.weak_textcat.model.encoder",
        tiny_encoder_path,
    ]
    options += ["--methods", "names", "--test", write_table(tmp_path / "gold.csv", rows)]
    lines = cli("weak", "compare", corpus_path, *options).splitlines()
    assert ["accuracy", f"{ROW_ACCURACY:.1%}"] in map(str.split, lines)


@pytest.mark.parametrize(
    ("old_columns", "options"), [(["body"], []), ([], []), (["body"], ["--text-column", "subject"])]
)
def test_against_reads_old_model_columns(save_model, run_evaluate, old_columns, options):
    old, new = save_model(text_columns=old_columns), save_model(text_columns=["subject"])
    rows = [{"subject": REPLY, "body": text, "label": GOLD[text]} for text in DISTINCT_ROWS]
    changes = run_evaluate(rows, "--against", old, *options, model=new)["against"]
    assert changes["old_accuracy"] == 1
    assert changes["p_value"] < 0.001
    assert changes["new_accuracy"] == pytest.approx(1 / 3, abs=0.02)


def test_against_rejects_file_without_old_model_columns(cli, save_model, draw_rows, tmp_path):
    old, new = save_model(text_columns=["body"]), save_model(text_columns=["subject"])
    for rows in ([{"subject": REPLY, "label": REPLY_LABEL}], draw_rows()):
        path = write_table(tmp_path / "gold.csv", rows)
        message = cli("weak", "evaluate", new, path, "--against", old, fails=True)
        assert "--against pipeline was fitted on, 'body'" in message


def test_against_reads_old_model_pair_and_metadata_columns(tmp_path):
    row = {"question": "q", "answer": "a", "team": "t", "region": "r"}
    source = InputOptions(
        write_table(tmp_path / "gold.csv", [row]), "question", meta_column="region"
    )
    old = SimpleNamespace(text_columns=["question"], pair_column="answer", meta_fields=["team"])
    new = SimpleNamespace(text_columns=["question"], pair_column=None, meta_fields=["region"])
    table = source.read_table()
    assert read_with_old_columns(old, new, source, table, [row]).read_texts() == [
        join_pair("q", "a")
    ]
    read_fields = adapt_input_options(old, new, source).make_meta_reader(table, old.meta_fields)
    assert read_fields(row) == {"team": "t"}


def test_sampling_order_is_independent_of_corpus_order():
    orders = [SamplingOrder.from_corpus(corpus, 0).texts for corpus in (CORPUS, CORPUS[::-1])]
    assert orders[0] == orders[1]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(1, 9)), min_size=1))
def test_weighted_metrics_equal_metrics_of_repeated_rows(rows):
    def compute_scores(rows, weights=None):
        gold = [[name for i, name in enumerate("abc") if bits >> i & 1] for bits, *_ in rows]
        cats = [{name: row[1] >> i & 1 for i, name in enumerate("abc")} for row in rows]
        metrics = Metrics.from_scores(LabelSet.parse(list("abc"), False), gold, cats, weights)
        ranking = *metrics.precision_at.values(), *metrics.ndcg_at.values()
        return metrics.accuracy, metrics.macro_f1, metrics.micro_f1, metrics.example_f1, *ranking

    counts = [count for *_, count in rows]
    repeated = [row for row in rows for _ in range(row[2])]
    weights = SampleWeights.from_row_counts(counts, sum(counts))
    assert compute_scores(rows, weights) == pytest.approx(compute_scores(repeated))


@pytest.mark.parametrize("sample_size", [20, 100])
@pytest.mark.parametrize("row_counts", ROW_COUNT_PROFILES.values(), ids=ROW_COUNT_PROFILES)
def test_intervals_cover_row_accuracy_and_share(row_counts, sample_size):
    rng, total = np.random.default_rng(0), row_counts.sum()
    truth = rng.random(len(row_counts)) < 0.3
    is_right = rng.random(len(row_counts)) < np.where(row_counts > 3, 0.4, 0.85)
    predicted = truth == is_right
    accuracy, true_share, rate = row_counts @ np.transpose([is_right, truth, predicted]) / total
    estimates, is_covered = [], []
    for _ in range(300):
        indices, weights = draw_priority_sample(row_counts, sample_size, rng)
        estimate, lower_bound, upper_bound = weights.estimate_rate(is_right[indices])
        masks = truth[indices, None], predicted[indices, None]
        bounds = Prevalence.estimate("a", *masks, {"a": rate}, weights=weights).labels["a"].interval
        estimates.append(estimate)
        is_covered.append(
            [lower_bound <= accuracy <= upper_bound, bounds[0] <= true_share <= bounds[1]]
        )
    assert np.mean(estimates) == pytest.approx(accuracy, abs=0.02)
    assert (np.mean(is_covered, axis=0) > 0.92).all()


@pytest.mark.parametrize("is_repeated_right", [True, False])
@pytest.mark.parametrize("profile", ["one_repeated", "zipf"])
def test_weighted_cut_off_misses_target_in_at_most_a_tenth_of_draws(profile, is_repeated_right):
    rng, row_counts = np.random.default_rng(0), ROW_COUNT_PROFILES[profile]
    scores = rng.uniform(0.5, 1, len(row_counts))
    is_right = rng.random(len(scores)) < scores
    scores[0], is_right[0] = 0.8, is_repeated_right
    accuracies = []
    for _ in range(100):
        indices, weights = draw_priority_sample(row_counts, 300, rng)
        if (
            cut_off := CoverageCurve(scores[indices], is_right[indices], weights)
            .search_cut_off(0.8)
            .cut_off
        ):
            keep_mask = scores >= cut_off.min_score
            accuracies.append(np.average(is_right[keep_mask], weights=row_counts[keep_mask]))
    assert len(accuracies) > 20
    assert np.less(accuracies, 0.8).sum() <= 10


def test_against_verdict_follows_rows_not_texts():
    rows = [PredictionChange("t", ["a"], ["a"], ["b"], True, False)]
    rows += [PredictionChange("t", ["a"], ["b"], ["a"], False, True)] * 20
    rows += [PredictionChange("t", ["a"], ["a"], ["a"], True, True)] * 79
    changes = ModelComparison.from_changes(
        rows, SampleWeights.from_row_counts([450, *[1] * 99], 750)
    )
    assert changes.new_accuracy == pytest.approx(0.4)
    assert "worse, beyond noise" in str(changes)


def test_weighted_against_test_keeps_its_significance_level():
    # One broken text with 100 rows offsets the 100 more distinct texts that are fixed than broken.
    rng, row_counts = np.random.default_rng(0), np.array([100, *[1] * 1000])
    was_right = np.repeat([True, True, False, True], [1, 50, 150, 800]).tolist()
    is_right = np.repeat([False, False, True, True], [1, 50, 150, 800]).tolist()
    rows = [
        PredictionChange("t", [], [], [], *pair) for pair in zip(was_right, is_right, strict=True)
    ]
    samples = (draw_priority_sample(row_counts, 100, rng) for _ in range(400))
    p_values = [
        ModelComparison.from_changes([rows[i] for i in indices], w).p_value
        for indices, w in samples
    ]
    assert 0.01 < np.less(p_values, 0.05).mean() < 0.075


def test_target_ignores_short_run_of_right_answers():
    is_right = np.concatenate([[True] * 12, np.resize([False, True, True, False, True], 488)])
    target = CoverageCurve(np.linspace(1, 0.5, 500), is_right).search_cut_off(0.9)
    assert target.additional_row_count is None
    assert "not good enough" in str(target)


def test_target_asks_for_no_rows_if_accuracy_barely_exceeds_it():
    is_right = np.resize([False, *[True] * 10], 330)
    target = CoverageCurve(np.full(330, 0.9), is_right).search_cut_off(0.9)
    assert target.additional_row_count is None
    assert "too close to the target" in str(target)

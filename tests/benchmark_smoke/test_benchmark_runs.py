"""Run each benchmark on tiny data sets whose metrics are known, and differ from one another."""

import io
import json
import runpy
import shutil
import sys
import zipfile
from contextlib import redirect_stdout
from dataclasses import fields
from unittest.mock import patch

import pytest
import srsly
from support import LABELS, TOPICS, make_corpus

from benchmarks.accuracy import methods, noisy_text, taxonomy
from benchmarks.cli import BENCHMARK_GROUPS, main
from benchmarks.common import options, processes
from benchmarks.common.datasets import Dataset
from benchmarks.performance import standalone
from benchmarks.tuning import cached_inputs, hyperparameter_search
from spacy_weak.methods.auto.hyperparameters import DEFAULT_HYPERPARAMETERS

pytestmark = pytest.mark.slow

# The test split has 20, 10 and 10 texts of the three topics. Eight sports texts have the gold
# label "cooking", so a model that finds every topic gets these scores.
MISLABELLED_COUNT = 8
ACCURACY = pytest.approx(80)
MACRO_F1 = pytest.approx(100 * (24 / 32 + 20 / 28 + 1) / 3)


def write_dataset(directory, corpus, test, **task):
    directory.mkdir()
    task = {"labels": LABELS, "exclusive": True, "language": "en"} | task
    srsly.write_json(directory / "task.json", task)
    srsly.write_gzip_jsonl(directory / "corpus.jsonl.gz", corpus)
    srsly.write_gzip_jsonl(directory / "test.jsonl.gz", test)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    corpus = [{"text": t, "labels": [n], "llm": [n]} for t, n in make_corpus((16, 16, 16))]
    test = [
        {"text": text, "labels": [label], "llm": ["weather"]}
        for text, label in make_corpus((20, 10, 10), seed=1)
    ]
    for row in [row for row in test if row["labels"] == ["sports"]][:MISLABELLED_COUNT]:
        row["labels"] = ["cooking"]
    for name in ("topics", "patient_survey", "bills"):
        write_dataset(directory / name, corpus, test)
    write_dataset(directory / "multi_label", corpus, test, exclusive=False)
    for row in corpus[::4]:
        row["labels"] = ["cooking"]
    write_dataset(directory / "noisy_corpus", corpus, test)
    unrelated = [
        {"text": f"purple ladder near gravel {n}", "labels": ["sports"]} for n in range(40)
    ]
    write_dataset(directory / "unrelated", unrelated, unrelated)
    return directory


@pytest.fixture
def run_benchmark(data_directory, tiny_encoder_path, tmp_path, monkeypatch, cli):
    """Return a function that runs a benchmark in this process, and returns its rows by name."""

    def run_python(*arguments, executable=None):
        arguments = [str(argument) for argument in arguments if argument != "-P"]
        if arguments[:2] == ["-m", "spacy"]:
            return cli(*arguments[2:])
        with redirect_stdout(io.StringIO()) as output:
            if arguments[0] == "-c":
                with patch.object(sys, "argv", arguments[1:]):
                    exec(arguments[1], {})
            else:
                with patch.object(sys, "argv", arguments):
                    runpy.run_path(arguments[0], run_name="__main__")
        return output.getvalue()

    monkeypatch.setattr(processes, "run_python", run_python)
    monkeypatch.setattr(processes, "call_in_subprocess", lambda function, *args: function(*args))
    monkeypatch.setattr(options, "find_spec", lambda module_name: None)

    def run(command, *paths, sets="topics", encoder=tiny_encoder_path):
        name, *arguments = command.split()
        arguments += [*paths, "--encoder", encoder, "--no-teacher"]
        arguments += ["--output", tmp_path / "result.json", *(["--sets", sets] if sets else [])]
        main([name, str(data_directory), *map(str, arguments)])
        result = json.loads((tmp_path / "result.json").read_text())
        return {row["name"]: row for row in result["rows"]}

    return run


def test_every_benchmark_has_a_smoke_test():
    for name in BENCHMARK_GROUPS:
        assert any(test_name.startswith(f"test_{name}_") for test_name in globals()), name


def test_result_file_records_the_run(run_benchmark, tiny_encoder_path, tmp_path):
    run_benchmark("default_suites --seed 3")
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["arguments"] == {
        "sets": ["topics"],
        "encoder": tiny_encoder_path,
        "no_teacher": True,
        "seed": 3,
    }
    assert (result["benchmark"], result["seed"], result["source"]) == ("default_suites", 3, "run")
    assert "core" in result["cpu"]
    assert "commit" in result


def test_discovery_finds_the_three_topics(run_benchmark):
    assert run_benchmark("discovery")["topics"]["label_count"] == 3


def test_unknown_data_set_lists_the_usable_sets(run_benchmark):
    with pytest.raises(SystemExit, match=r"named absent.*bills.*topics"):
        run_benchmark("default_suites", sets="absent")


def test_default_suites_scores_the_additional_sets(run_benchmark):
    rows = run_benchmark("default_suites --suite additional --shares --examples 5", sets=None)
    assert list(rows) == ["patient_survey", "bills", "mean"]
    assert (rows["bills"]["accuracy"], rows["mean"]["macro_f1"]) == (ACCURACY, MACRO_F1)


def test_label_audit_ranks_flipped_labels_first(run_benchmark):
    row = run_benchmark("label_audit --seeds 1")["topics"]
    # The test split's own errors are as many as the flips, and count as correct labels.
    assert 25 <= row["audit_precision"] < 100
    assert row["row_count"] == 40


def test_default_suites_uses_described_labels(run_benchmark, data_directory):
    shutil.copytree(data_directory / "topics", directory := data_directory / "described")
    # Each description names the next label's topic, so the scores fall if it is used.
    descriptions = [
        {"name": name, "description": TOPICS[topic], "prototypes": ["unused"]}
        for name, topic in zip(LABELS, LABELS[1:] + LABELS[:1], strict=True)
    ]
    srsly.write_json(directory / "described_labels.json", descriptions)
    row = run_benchmark("default_suites --described-labels --supervised", sets="described")["mean"]
    assert row["macro_f1"] == MACRO_F1
    assert row["names_macro_f1"] < row["macro_f1"] - 1


def test_methods_scores_test_rows_and_pseudo_labels(run_benchmark):
    rows = run_benchmark("methods --methods names,auto,supervised")
    row = rows["topics/auto"]
    assert (row["accuracy"], row["macro_f1"]) == (ACCURACY, MACRO_F1)
    assert row["pseudo_label_accuracy"] == 100
    assert "pseudo_label_accuracy" not in rows["topics/supervised"]
    assert "fit_seconds" not in rows["topics/names"]


def test_methods_finds_the_settings_of_the_papers():
    papers = srsly.read_yaml(options.PROJECT_ROOT / "benchmarks" / "accuracy" / "papers.yml")
    assert set(papers) <= set(methods.METHODS)


def test_robustness_summarizes_each_kind(run_benchmark):
    rows = run_benchmark("robustness --seeds 1")
    # With equal class weights, the cooking class has a recall of 10/18 and the others of 1.
    assert rows["topics/whole"]["accuracy"] == pytest.approx(100 * (2 + 10 / 18) / 3)
    assert (rows["9:1"]["case_count"], rows["all"]["case_count"]) == (2, 8)
    assert rows["whole"]["regression_count"] == 0


def test_few_shot_skips_setfit_when_not_installed(run_benchmark, capsys):
    rows = run_benchmark("few_shot --seeds 1 --examples-per-label 2")
    assert list(rows) == ["topics/auto/seed 0", "topics/auto"]
    assert rows["topics/auto"]["accuracy"] == ACCURACY
    assert "Skipping setfit" in capsys.readouterr().err


@pytest.mark.parametrize(("part", "expected"), [("gold", MACRO_F1), ("llm", ACCURACY)])
def test_oracle_uses_the_metric_of_each_part(run_benchmark, part, expected):
    row = run_benchmark(f"oracle --part {part} --budget 12 --seeds 1")["topics"]
    assert (row["score"], row["asked_count"]) == (expected, 12)
    assert row.get("llm_accuracy") == (25 if part == "llm" else None)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_annotation_scores_the_page_and_the_oracle(run_benchmark):
    row = run_benchmark("annotation --answers 3")["topics"]
    assert (row["page_macro_f1"], row["oracle_macro_f1"]) == (MACRO_F1, MACRO_F1)
    assert 0 < row["median_latency_ms"] <= row["max_latency_ms"]


def test_noisy_text_scores_a_rare_label(run_benchmark, monkeypatch):
    monkeypatch.setattr(noisy_text, "RARE_LABELS", [("topics", "weather")])
    row = run_benchmark("noisy_text --part rare")["weather"]
    assert row["true_share"] == pytest.approx(100 / 3)
    assert row["average_precision"] == pytest.approx(100)


def test_taxonomy_reports_the_metrics_of_evaluate(run_benchmark):
    row = run_benchmark("taxonomy --variants meta-random")["topics/meta-random"]
    assert (row["accuracy"], row["macro_f1"]) == (ACCURACY, MACRO_F1)


def test_taxonomy_subtree_excludes_its_root():
    parents = {"b": ["a"], "c": ["b"], "e": ["d"]}
    dataset = Dataset("tree", list("abcde"), "en", [], [], parents=parents)
    assert taxonomy.select_subtree(dataset, "a").parents == {"b": [], "c": ["b"]}


def test_selective_prediction_gives_no_threshold_for_an_unreachable_target(run_benchmark):
    row = run_benchmark("selective_prediction --draws 3 --checked-rows 30")["all/0.95"]
    assert (row["threshold_rate"], row["max_miss_rate"]) == (0, 0)


def test_selective_prediction_measures_share_errors(run_benchmark):
    row = run_benchmark("selective_prediction --part shares --draws 3")["topics"]
    assert row["counting_error"] == pytest.approx(2 * 100 * MISLABELLED_COUNT / 40)
    assert row["estimate_error"] < row["counting_error"] < row["interval_coverage"]


def test_selective_prediction_detects_drift_between_sets(run_benchmark):
    row = run_benchmark("selective_prediction --part drift", sets="topics,unrelated")
    assert row["1 x threshold"]["detection_rate"] > row["1 x threshold"]["false_alarm_rate"]


def test_counting_measures_errors_and_changes(run_benchmark):
    rows = run_benchmark("counting --draws 2 --peers")
    row = rows["mean/none"]
    assert row["counting_error"] == pytest.approx(2 / 3 * 100 * MISLABELLED_COUNT / 40, abs=1)
    assert row["error"] < row["counting_error"] < row["coverage"]
    assert rows["mean/spike"]["detection_rate"] > row["false_alarm_rate"]


def test_privacy_finds_secrets_only_without_the_filter(run_benchmark):
    row = run_benchmark("privacy")["topics"]
    assert (row["default_saved_secret_count"], row["unfiltered_saved_secret_count"]) == (0, 12)


def test_throughput_skips_sentence_transformers_when_not_installed(run_benchmark, capsys):
    assert list(run_benchmark("throughput")) == ["topics"]
    assert "Skipping sentence_transformers" in capsys.readouterr().err


def test_throughput_compares_fast_with_bag_of_words(run_benchmark):
    rows = run_benchmark("throughput --part fast --rows 20")
    assert list(rows) == ["topics/pipe", "topics/command"]
    for row in rows.values():
        assert row["speedup"] == row["texts_per_second"] / row["baseline_texts_per_second"]


def test_throughput_times_two_fits(run_benchmark):
    rows = run_benchmark("throughput --part fit --large-corpus-size 60")
    assert [row["text_count"] for row in rows.values()] == [48, 60]


def test_throughput_measures_early_exits(run_benchmark, early_exit_encoder_path):
    row = run_benchmark("throughput --part early-exits", encoder=early_exit_encoder_path)["topics"]
    assert (row["accuracy"], row["full_encoder_accuracy"]) == (ACCURACY, ACCURACY)
    assert row["layer_usage"] <= 100 - row["ngram_exit_rate"]


def test_fast_model_skips_baselines_when_not_installed(run_benchmark, capsys):
    row = run_benchmark("fast_model")["topics"]
    assert (row["label_count"], row["fast_accuracy"]) == (3, ACCURACY)
    assert capsys.readouterr().err.count("Skipping") == 2


def test_latency_times_both_corpus_sizes(run_benchmark):
    rows = run_benchmark("latency --small-corpus-size 12 --long-text-characters 100")
    assert {name: row.get("text_count") for name, row in rows.items()} == {
        "startup": None,
        "topics/small": 12,
        "topics/whole": 48,
    }


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc")
@pytest.mark.parametrize("options", ["--rounds 1", "--part soak --requests 100"])
def test_serving_counts_no_errors(run_benchmark, options):
    assert run_benchmark(f"serving {options}")["topics"]["error_count"] == 0


def test_standalone_compares_the_wheel_with_the_pipeline(run_benchmark, monkeypatch):
    def unpack_wheel(wheel_path, environment):
        with zipfile.ZipFile(wheel_path) as wheel:
            wheel.extractall(environment)
        monkeypatch.syspath_prepend(environment)

    monkeypatch.setattr(standalone, "install_wheel", unpack_wheel)
    monkeypatch.setattr(standalone, "_PACKAGE_NAME", "benchmark_smoke_wheel")
    row = run_benchmark("standalone --config fast")["topics"]
    assert (row["agreement"], row["wheel_accuracy"]) == (100, ACCURACY)


def test_hyperparameter_search_candidates_are_parameter_names():
    module = hyperparameter_search
    names = module.SINGLE_LABEL_CANDIDATES | module.MULTI_LABEL_CANDIDATES
    assert set(names) <= {field.name for field in fields(DEFAULT_HYPERPARAMETERS)}


@pytest.mark.parametrize(
    ("part", "sets", "parameter"),
    [
        ("single-label", "topics", "l2_penalty"),
        ("multi-label", "multi_label", "whitening_regularization"),
    ],
)
def test_hyperparameter_search_scores_each_value(run_benchmark, tmp_path, part, sets, parameter):
    command = f"hyperparameter_search --part {part} --parameters {parameter} --inputs"
    row = run_benchmark(command, tmp_path, sets=sets)[parameter]
    assert row["current_value"] == getattr(DEFAULT_HYPERPARAMETERS, parameter)
    assert len(row["mean_scores"]) == len(row["values"])
    assert min(row["mean_scores"]) > 50


def test_hyperparameter_search_counts_a_verdict_per_corpus(run_benchmark, tmp_path):
    command = "hyperparameter_search --part calibration --inputs"
    rows = run_benchmark(command, tmp_path, sets="topics,noisy_corpus")
    del rows["estimate"]
    assert sum(row[key] for row in rows.values() for key in row if key != "name") == 2 * 7


def test_hyperparameter_search_ablation_reports_losses(run_benchmark, tmp_path, monkeypatch):
    monkeypatch.setattr(cached_inputs, "_SETS_WITH_TEACHER", ["topics"])
    # The draw of 100 random examples needs a larger corpus, to leave texts to score.
    records = [{"text": text, "labels": [label]} for text, label in make_corpus()]
    monkeypatch.setattr(cached_inputs, "WORK_SUITE", ["topics"])
    write_dataset(tmp_path / "topics", records, records)
    dataset = Dataset.read(tmp_path / "topics")
    monkeypatch.setattr(hyperparameter_search, "read_tasks", lambda _: {"topics": dataset})
    rows = run_benchmark("hyperparameter_search --part ablation --inputs", tmp_path)
    assert len(rows) == 9
    for row in rows.values():
        for group in ("names", "teacher", "examples"):
            total = row[f"{group}_macro_f1"] + row[f"{group}_loss"]
            assert total == pytest.approx(rows["nothing"][f"{group}_macro_f1"])


def test_warm_start_scores_earlier_and_new_model(run_benchmark):
    row = run_benchmark("warm_start --examples 12")["mean"]
    assert (row["earlier_accuracy"], row["warm_accuracy"]) == (ACCURACY, ACCURACY)


def test_label_sets_reports_time_ratios(run_benchmark):
    assert run_benchmark("label_sets")["mean"].keys() >= {"strings_ratio", "pipe_ratio"}

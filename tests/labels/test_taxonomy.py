import json
from itertools import permutations

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import issparse
from sklearn.metrics import f1_score, ndcg_score
from spacy.training import Example
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_ROWS,
    MARKER_TEXTS,
    PROBES,
    TEXTS,
    TOPICS,
    make_corpus,
    make_model_config,
    make_nlp,
    predict_scores,
)

from spacy_weak.algorithms import top_k_scores
from spacy_weak.algorithms.pseudo_labels import PseudoLabels
from spacy_weak.encoders.nli import NliModel
from spacy_weak.errors import InputError
from spacy_weak.evaluation.metrics import Metrics
from spacy_weak.io.label_files import read_labels
from spacy_weak.labels import LabelSet
from spacy_weak.labels.scores import compute_label_scores
from spacy_weak.methods.papers.taxoclass.method import TaxoClass, select_core_classes
from spacy_weak.methods.papers.xclass.method import XClass
from spacy_weak.utils.arrays import encode_argmax

pytestmark = pytest.mark.slow


def make_children(parent, *names):
    return [{"name": name, "parents": [parent]} for name in names]


# The tiny models know a parent's name only if it is made of their words.
OUTDOORS = "sports and weather"
TREE = [
    OUTDOORS,
    *make_children(OUTDOORS, "sports", "weather"),
    "dinner",
    *make_children("dinner", "cooking"),
]
PATHS = [{OUTDOORS, "sports"}, {"dinner", "cooking"}, {OUTDOORS, "weather"}]


def predict_label_sets(nlp, texts):
    return [{name for name, score in doc.cats.items() if score >= 0.5} for doc in nlp.pipe(texts)]


@st.composite
def draw_label_records(draw, max_parents=2):
    labels = [{"name": "l0"}, {"name": "l1"}]
    for index in range(2, draw(st.integers(3, 9))):
        parents = draw(st.sets(st.integers(1, index - 1), max_size=max_parents))
        labels.append({"name": f"l{index}", "parents": [f"l{parent}" for parent in parents]})
    return draw(st.permutations(labels))


def make_random_cats(labels, seed):
    logits = np.random.default_rng(seed).normal(0, 4, (1, len(labels.names))).astype(np.float32)
    return dict(
        zip(labels.to_model_order().names, compute_label_scores(logits, labels)[0], strict=True)
    )


@given(draw_label_records(), st.booleans(), st.sampled_from([None, "rest"]), st.integers(0, 999))
def test_parent_never_scores_below_child(records, exclusive, other, seed):
    labels = LabelSet.parse(records, exclusive, other)
    cats = make_random_cats(labels, seed)
    assert all(0 <= cats[c.name] <= cats[p] <= 1 for c in labels.labels for p in c.parents)


@given(draw_label_records(), st.booleans(), st.sampled_from([None, "rest"]))
def test_label_set_round_trips_through_dict(records, exclusive, other):
    labels = LabelSet.parse(records, exclusive, other)
    assert LabelSet.parse(**labels.to_dict()) == labels


@given(draw_label_records(max_parents=1), st.integers(0, 999))
def test_exclusive_labels_give_one_path(records, seed):
    labels = LabelSet.parse(records)
    cats = make_random_cats(labels, seed)
    (leaf,) = labels.get_predicted_labels(cats)
    assert sum(cats[name] for name in labels.leaf_names) == pytest.approx(1)
    assert len(labels.remove_ancestors(name for name in cats if cats[name] > 0.5)) <= 1
    assert {label.name for label in labels.get_path(leaf, cats)} == set(
        labels.add_ancestors([leaf])
    )


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (
            ["a", *make_children("b", "c"), *make_children("c", "b")],
            "cycle '(b > c > b|c > b > c)'",
        ),
        (["a", *make_children("b", "b")], "cycle 'b > b'"),
        (["a", *make_children("z", "b")], "parent of 'b'.*'z'"),
        (["a", *make_children("a", "b")], "two exclusive labels.*'b'"),
        (["a", *make_children("a", "b", "B")], "distinct"),
        (["0", "a", *(make_children(str(n), str(n + 1))[0] for n in range(30))], "20 levels"),
    ],
)
def test_invalid_taxonomy_error_names_the_cause(records, message):
    with pytest.raises(InputError, match=message):
        LabelSet.parse(records)


YAML_TAIL = "- Software: [Other]\n- Billing"
CHILDREN = [*make_children("Software", "Other"), *make_children("Hardware", "Printers", "Other")]


def parse_label_file(tmp_path, name, content, exclusive=True):
    (tmp_path / name).write_text(content)
    return LabelSet.parse(read_labels(str(tmp_path / name)), exclusive)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Hardware > Printers\nHardware > Other\nSoftware > Other\nBilling\n"),
        ("b.txt", "Hardware\nhardware>Printers\r\nHardware >Other\r\nSoftware > Other\r\nBilling"),
        ("a.yml", "Hardware:\n  - Printers\n  - Other\nSoftware: [Other]\nBilling:\n"),
        ("b.yml", "- Hardware:\n    Printers: {keywords: ink}\n    Other:\n" + YAML_TAIL),
        ("c.yml", "- {name: Hardware, children: [Printers, Other]}\n" + YAML_TAIL),
        ("a.json", json.dumps(["Hardware", "Software", "Billing", *CHILDREN])),
    ],
)
def test_all_tree_notations_give_same_taxonomy(tmp_path, name, content):
    labels = parse_label_file(tmp_path, name, content)
    cats = dict.fromkeys(labels.names, 0)
    paths = {
        "/".join(label.short_name for label in labels.get_path(leaf, cats))
        for leaf in labels.leaf_names
    }
    assert paths == {"Hardware/Printers", "Hardware/Other", "Software/Other", "Billing"}
    for gold in (["software > other"], ["Software", "Other"]):
        assert [labels.names[c] for c in labels.find_gold_columns(gold, "")] == ["Software > Other"]
    with pytest.raises(InputError, match="expected one of the labels"):
        labels.find_gold_columns(["Other"], "")
    with pytest.raises(InputError, match="expected one label"):
        labels.find_gold_columns(["Software", "Printers"], "")


@pytest.mark.parametrize("content", ["age > 65\nage > 18\n", "cost > benefit\nbilling\n"])
def test_comparison_is_not_parsed_as_path(tmp_path, content):
    assert parse_label_file(tmp_path, "a.txt", content).names == tuple(content.splitlines())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("billing: About invoices\nrefunds: Money back", "under 'billing'"),
        ("{a: " * 30 + "[]" + "}" * 30, "levels"),
    ],
)
def test_invalid_tree_mapping_raises_input_error(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        parse_label_file(tmp_path, "a.yml", content)


@pytest.mark.parametrize("exclusive", [True, False])
@pytest.mark.parametrize("architecture", ["Cascade", "WordPieces"])
def test_auto_taxonomy_fit_is_independent_of_label_order(
    tiny_encoder_path, tmp_path, architecture, exclusive
):
    settings = {
        "exclusive": exclusive,
        "model": make_model_config(architecture, tiny_encoder_path, None),
    }
    nlp, textcat = make_nlp(labels=TREE, **settings)
    reversed_nlp, reversed_textcat = make_nlp(labels=TREE[::-1], **settings)
    examples = make_corpus()[:1]
    report = textcat.fit(TEXTS, examples=examples)
    reversed_textcat.fit(TEXTS, examples=examples)
    assert predict_label_sets(nlp, PROBES) == PATHS
    assert report.shares[OUTDOORS] == pytest.approx(2 / 3, abs=0.1)
    assert {label.name: label.parents for label in report.labels}["cooking"] == ["dinner"]
    assert all(set(pair.labels) <= set(LABELS) for pair in report.confusions)
    nlp.to_disk(tmp_path)
    assert (predict_scores(spacy.load(tmp_path)) == predict_scores(reversed_nlp)).all()


@pytest.mark.parametrize("architecture", ["Cascade", "WordPieces"])
def test_auto_learns_paths_that_names_alone_miss(tiny_encoder_path, architecture):
    model = make_model_config(architecture, tiny_encoder_path, None)
    nlp, textcat = make_nlp(labels=TREE, model=model)
    assert predict_label_sets(nlp, MARKER_PROBES) != PATHS
    textcat.fit(MARKER_TEXTS, examples=MARKER_ROWS[:1])
    assert predict_label_sets(nlp, MARKER_PROBES) == PATHS


def test_unfitted_exclusive_tree_predicts_paths(tiny_encoder_path):
    nlp, _ = make_nlp(tiny_encoder_path, labels=TREE, other="rest")
    assert predict_label_sets(nlp, PROBES) == PATHS


def test_example_of_parent_is_divided_among_its_leaves(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, labels=TREE, other="rest")
    report = textcat.fit(TEXTS[:30], examples=[("goal rain", OUTDOORS)])
    targets = dict(zip(report.columns, report.pseudo_labels.targets[0], strict=True))
    assert targets["sports"] == targets["weather"] == 0.5
    explained = textcat.explain(PROBES[0]).labels[0]
    assert explained.label == "sports"
    assert explained.supporting[0].text in ("striker", "goal")
    example = Example.from_dict(nlp.make_doc(PROBES[0]), {"cats": {OUTDOORS: 1, "sports": 1}})
    assert nlp.evaluate([example])["cats_micro_f"] == 1


def label_by_zero_shot(task):
    """Label by zero-shot scores, as a custom method without taxonomy support would."""
    return PseudoLabels(
        task.texts, encode_argmax(task.views.zero_shot_logits), np.ones(len(task.texts))
    )


@pytest.mark.parametrize("name", ["xclass", "taxoclass", "taxoclass, multi-label", "flat"])
def test_other_methods_support_taxonomy(tiny_encoder_path, tiny_nli_path, name):
    labels = [*LABELS, *make_children("sports", "goal", "coach")]
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels, exclusive="multi-label" not in name)
    methods = {"xclass": XClass(tiny_encoder_path), "flat": label_by_zero_shot}
    textcat.method = methods.get(name) or TaxoClass(tiny_nli_path, "This example is {}.")
    report = textcat.fit(TEXTS)
    assert [max(LABELS, key=doc.cats.get) for doc in nlp.pipe(PROBES)] == LABELS
    assert report.shares["sports"] == pytest.approx(1 / 3, abs=0.1)
    if name == "xclass":
        assert set(report.pseudo_labels.words) == set(report.columns)
        assert report.shares["goal"] > 0.05 < report.shares["coach"]


def test_taxoclass_pair_count_within_budget(tiny_encoder_path, tiny_nli_path, monkeypatch):
    scored_pairs = []
    compute_logits = NliModel.compute_cached_logits

    def record_pairs(model, pairs, *args, **kwargs):
        scored_pairs.extend(pairs)
        return compute_logits(model, pairs, *args, **kwargs)

    monkeypatch.setattr(NliModel, "compute_cached_logits", record_pairs)
    textcat = make_nlp(tiny_encoder_path, labels=TREE)[1]
    textcat.method = TaxoClass(tiny_nli_path, max_pairs=50, rounds=0)
    assert len(textcat.fit(TEXTS).pseudo_labels.texts) == len(set(TEXTS))
    assert 25 <= len(scored_pairs) <= 50


def test_core_class_requires_median_margin():
    taxonomy = LabelSet.parse(["a", "b", *make_children("a", "c", "d")]).taxonomy
    scores = [{0: 0.5, 1: 0.5, 2: score, 3: 0.1} for score in (0.9, 0.8, 0.6, 0.4)]
    assert select_core_classes(scores, taxonomy) == [[2], [2], [], []]


@pytest.mark.parametrize("exclusive", [True, False])
def test_large_taxonomy_fit_uses_sparse_targets(
    tiny_encoder_path, monkeypatch, tmp_path, exclusive
):
    labels = [*LABELS]
    for topic, words in TOPICS.items():
        labels += make_children(topic, *(f"{a} {b}" for a, b in permutations(words.split(), 2)))
    texts = [text for text, _ in make_corpus((150, 150, 150))]
    limits = {"_MAX_DENSE_LABELS": 100, "_MAX_DENSE_CELLS": 20_000, "_CELLS_PER_BLOCK": 20_000}
    for name, value in limits.items():
        monkeypatch.setattr(top_k_scores, name, value)
    nlp, textcat = make_nlp(tiny_encoder_path, labels=labels, exclusive=exclusive)
    meta = [{"first word": text.split()[1]} for text in texts]
    report = textcat.fit(texts, examples=[("goal match", "goal match")], meta=meta)
    targets = report.pseudo_labels.targets
    assert issparse(targets)
    assert targets.nnz < 0.2 * np.prod(targets.shape)
    assert [max(LABELS, key=doc.cats.get) for doc in nlp.pipe(PROBES)] == LABELS
    assert "smaller labels" in str(report)
    assert "Under" in report.to_html()


def test_two_topic_text_gets_both_labels(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path, exclusive=False)
    two_topic_texts = [
        f"{a} and {b} cooking sports" for a in TOPICS["sports"].split() for b in ("soup", "oven")
    ]
    textcat.fit([*TEXTS, *two_topic_texts])
    predicted = [textcat.label_set.get_predicted_labels(doc.cats) for doc in nlp.pipe(PROBES)]
    assert predicted == [[label] for label in LABELS]
    assert set(
        textcat.label_set.get_predicted_labels(nlp("cooking sports coach and oven").cats)
    ) == set(LABELS[:2])


@given(st.integers(0, 999))
def test_multi_label_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = LabelSet.parse(list("abcdefg"), exclusive=False)
    truth = rng.random((6, 7)) < 0.3
    scores = rng.random((6, 7))
    truth[:, 0] = True
    gold = [[name for name, has in zip("abcdefg", row, strict=True) if has] for row in truth]
    cats = [dict(zip("abcdefg", row, strict=True)) for row in scores]
    metrics = Metrics.from_scores(labels, gold, cats)
    assert metrics.example_f1 == pytest.approx(f1_score(truth, scores >= 0.5, average="samples"))
    assert metrics.ndcg_at["3"] == pytest.approx(ndcg_score(truth, scores, k=3))
    assert metrics.precision_at["1"] == pytest.approx(truth[range(6), scores.argmax(axis=1)].mean())


def test_commands_support_label_paths(cli, tiny_encoder_path, corpus_file, tmp_path):
    (tmp_path / "labels.yml").write_text(f"{OUTDOORS}: [sports, weather]\ndinner: [cooking]")
    model, rows = tmp_path / "model", tmp_path / "rows.jsonl"
    encoder = "--components.weak_textcat.model.encoder"
    cli(
        "weak",
        "train",
        corpus_file,
        model,
        "--labels",
        tmp_path / "labels.yml",
        encoder,
        tiny_encoder_path,
    )
    gold = [f"{OUTDOORS} > sports", "dinner", [OUTDOORS, "sports"]]
    lines = (
        json.dumps({"text": text, "label": label}) for text, label in zip(PROBES, gold, strict=True)
    )
    rows.write_text("\n".join(lines))
    cli("weak", "predict", model, rows, tmp_path / "out.jsonl")
    second = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[1])
    assert (second["predicted_label"], second["predicted_path"]) == ("cooking", "dinner > cooking")
    output = cli("weak", "evaluate", model, rows)
    assert "accuracy 66.7%" in output
    assert "Example-F1 83.3%" in output
    assert "1  sports -> weather" in output
    cli("weak", "review", model, corpus_file, tmp_path / "sheet.csv", "--rows", 5)
    assert OUTDOORS not in (tmp_path / "sheet.csv").read_text()

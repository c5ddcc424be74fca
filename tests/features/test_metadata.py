import csv
import json
import pickle
import random
from itertools import product

import numpy as np
import pytest
import spacy
import srsly
import tiny_models
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from spacy.util import load_config
from support import (
    LABELS,
    PROBES,
    TOPICS,
    make_corpus,
    make_nlp,
    predict_scores,
    predict_top_labels,
    read_saved_bytes,
)

from spacy_weak.algorithms.metadata_propagation import LabelCounts, weigh_relations
from spacy_weak.errors import InputError
from spacy_weak.features.metadata import Metadata, Relation
from spacy_weak.methods.papers.micol import method as micol
from spacy_weak.methods.papers.micol.method import PATHS, Micol
from spacy_weak.methods.task import Task
from spacy_weak.pipeline.project_template import get_template_directory

ROWS = list(dict(make_corpus()).items())
TEXTS = [text for text, _ in ROWS]
NEUTRAL_TEXT = "the and the"
ENCODER_OPTION = "--components.weak_textcat.model.encoder"


def make_meta():
    rng = random.Random(0)
    ids = {label: [f"doc-{n}" for n, row in enumerate(ROWS) if row[1] == label] for label in LABELS}
    return [
        {
            "id": f"doc-{number}",
            "author": f"Zebulon-{LABELS.index(label)}-{rng.randrange(3)}",
            "cites": rng.sample(ids[label][:10], 3),
            "noise": rng.randrange(10),
        }
        for number, (_, label) in enumerate(ROWS)
    ]


META = make_meta()


def predict_with_meta(nlp, record, text=NEUTRAL_TEXT):
    doc = nlp.make_doc(text)
    doc.user_data["meta"] = record
    return nlp(doc)


@pytest.fixture(scope="module")
def metadata_fit(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    return nlp, textcat.fit(TEXTS, meta=META)


def test_informative_fields_raise_label_score(metadata_fit):
    nlp, report = metadata_fit
    assert {name for name, weight in report.fields.items() if weight} == {"author", "cites"}
    assert "not used: 'noise'" in str(report)
    assert "not used" in report.to_html()
    for number, label in enumerate(LABELS):
        cited = [f"doc-{n}" for n, row in enumerate(ROWS) if row[1] == label][:3]
        for record in ({"Author ": f"zebulon-{number}-0 "}, {"cites": cited}):
            assert predict_with_meta(nlp, record).cats[label] > nlp(NEUTRAL_TEXT).cats[label]
    doc = predict_with_meta(nlp, {"author": "Zebulon-2-0"})
    explained = nlp.get_pipe("weak_textcat").explain(doc).labels[0]
    assert explained.score == pytest.approx(max(doc.cats.values()))


@pytest.mark.parametrize("record", [None, {}, {"author": None}, {"author": "new", "shoe": [9]}])
def test_missing_or_unseen_metadata_changes_no_score(metadata_fit, record):
    nlp, _ = metadata_fit
    assert predict_with_meta(nlp, record).cats == pytest.approx(nlp(NEUTRAL_TEXT).cats)
    assert predict_top_labels(nlp, PROBES) == LABELS


def test_refit_with_random_field_equals_fit_without_metadata(tiny_encoder_path, metadata_fit):
    nlp, textcat = make_nlp(tiny_encoder_path)
    plain_nlp, plain_textcat = make_nlp(tiny_encoder_path)
    textcat.from_bytes(metadata_fit[0].get_pipe("weak_textcat").to_bytes())
    assert textcat.meta_fields
    textcat.fit(TEXTS, meta={"noise": [record["noise"] for record in META]})
    plain_textcat.fit(TEXTS)
    assert not textcat.meta_fields
    assert (predict_scores(nlp) == predict_scores(plain_nlp)).all()


def test_saved_pipeline_contains_no_metadata_value(metadata_fit, tmp_path):
    metadata_fit[0].to_disk(tmp_path)
    assert b"zebulon" not in read_saved_bytes(tmp_path).lower()


def test_saved_pipeline_retains_metadata_evidence(metadata_fit, tmp_path):
    nlp, _ = metadata_fit
    nlp.to_disk(tmp_path)
    for copy in (spacy.load(tmp_path), pickle.loads(pickle.dumps(nlp))):
        assert predict_with_meta(copy, META[0]).cats == predict_with_meta(nlp, META[0]).cats


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        (META[:5], f"each of the {len(TEXTS)} texts, but got 5"),
        ({"author": "Ada"}, r"meta\['author'\]"),
        (["Ada"] * len(TEXTS), "text 1: expected a dict"),
        ([{f"f{n}": 1 for n in range(99)}] * len(TEXTS), "50 fields"),
    ],
)
def test_invalid_metadata_raises_input_error(meta, message):
    with pytest.raises(InputError, match=message):
        make_nlp("never loaded")[1].fit(TEXTS, meta=meta)


@pytest.mark.parametrize(
    "cell", ["7|a b", "A B; 7", '["a b", 7]', "['7', 'a b']", (7.0, "a b", None)]
)
def test_all_list_notations_give_same_values(cell):
    actual = Metadata.from_records([[{"f": cell}]]).fields["f"].values
    expected = Metadata.from_records([[{"f": [7, "a b"]}]]).fields["f"].values
    assert actual.tolist() == expected.tolist()


def test_link_field_is_detected_from_values():
    records = [{"Key": n, "reply to": n - 1 if n % 2 else None} for n in range(40)]
    relations = Metadata.from_records([[record] for record in records]).find_relations()
    assert set(relations) == {
        Relation("reply to", "reply to", "Key"),
        Relation("reply to", "Key", "reply to"),
    }


@given(st.integers(0, 999))
def test_evidence_excludes_targets_of_same_text(seed):
    rng = np.random.default_rng(seed)
    value_matrix = csr_matrix(1.0 * (rng.random((8, 5)) < 0.4))
    before, after = rng.random((2, 8, 3))
    after[1:] = before[1:]

    def compute_first_evidence(targets):
        counts = LabelCounts.from_scores(value_matrix, csr_matrix(targets))
        return LabelCounts(counts.sums, counts.counts, np.zeros(3)).compute_evidence(
            value_matrix, (value_matrix, csr_matrix(targets))
        )[0]

    assert compute_first_evidence(before) == pytest.approx(compute_first_evidence(after), abs=1e-5)


@given(st.integers(0, 999), st.sampled_from([2, 10, 100]), st.booleans())
def test_random_field_gets_almost_no_weight(seed, value_count, exclusive):
    rng = np.random.default_rng(seed)
    meta = Metadata.from_records(
        [[{"noise": value}] for value in rng.integers(value_count, size=200)]
    )
    assert sum(weigh_relations(meta, rng.dirichlet([0.2] * 3, 200), exclusive, 0).values()) < 0.1


@pytest.mark.parametrize("path", PATHS)
def test_micol_pairs_texts_by_each_path(tiny_encoder_path, path):
    meta = Metadata.from_records([[record] for record in META])
    field, triples = Micol("cites", path, triples=50)._sample_triples(
        Task(None, np.zeros(0), 0), meta
    )
    assert (field, triples.shape) == ("cites", (50, 3))
    for first, second in ((META[a], META[b]) for a, b, _ in triples):
        shared = len(set(first["cites"]) & set(second["cites"]))
        assert first is not second
        assert {
            "shared": shared >= 1,
            "shared twice": shared >= 2,
            "link": second["id"] in first["cites"],
            "same source": any({first["id"], second["id"]} <= set(m["cites"]) for m in META),
        }[path]


@pytest.mark.parametrize("cross", [False, True])
@pytest.mark.slow
def test_micol_fine_tuning_changes_scores(tiny_encoder_path, tmp_path, monkeypatch, cross):
    nlp, textcat = make_nlp(tiny_encoder_path)
    encoder = tiny_models.build_cross_encoder(tmp_path) if cross else None
    # Targets can be certain with or without tuning, so the scores behind them are compared.
    gold_probabilities = []
    recorded_scores = []
    compute_targets = micol._scores_to_targets

    def record_scores(scores, *args):
        recorded_scores.append(scores)
        return compute_targets(scores, *args)

    monkeypatch.setattr(micol, "_scores_to_targets", record_scores)
    for triples in (0, 60):
        settings = {"encoder": encoder, "triples": triples, "learn_rate": 2e-4}
        textcat.method = Micol("author", cross_encoder=cross, **settings)
        report = textcat.fit(TEXTS, meta=META)
        columns = [report.columns.index(label) for _, label in ROWS]
        gold_probabilities.append(report.pseudo_labels.targets[range(len(ROWS)), columns].mean())
    assert not np.array_equal(*recorded_scores)
    assert min(gold_probabilities) > 0.8
    assert predict_top_labels(nlp, PROBES) == LABELS


@pytest.mark.parametrize(
    ("method", "meta", "message"),
    [(Micol(), None, "--meta-column"), (Micol("author", "link"), META, "'author'.*another")],
)
def test_micol_error_names_missing_metadata(tiny_encoder_path, method, meta, message):
    textcat = make_nlp(tiny_encoder_path)[1]
    textcat.method = method
    with pytest.raises(InputError, match=message):
        textcat.fit(TEXTS, meta=meta)


@pytest.mark.slow
def test_metadata_from_cli_equals_metadata_from_config(
    cli, tiny_encoder_path, metadata_fit, tmp_path
):
    table, nested, model = tmp_path / "a.csv", tmp_path / "a.jsonl", tmp_path / "model"
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["text", *META[0]])
        writer.writeheader()
        writer.writerow({"author": "of a row with no text"})
        for text, record in zip(TEXTS, META, strict=True):
            writer.writerow({"text": text, **record, "cites": "|".join(record["cites"])})
    columns = ("--meta-column", "id,Author, cites", "--meta-column", "noise")
    cli("weak", "prepare", table, nested, *columns)
    train = (
        "weak",
        "train",
        nested,
        model,
        "--labels",
        ",".join(LABELS),
        ENCODER_OPTION,
        tiny_encoder_path,
    )
    assert "'auther'" in cli(*train, "--meta-column", "auther", fails=True)
    assert "Metadata used" in cli(*train, "--no-report", "--meta-column", "meta")

    config = load_config(
        get_template_directory() / "configs" / "default.cfg", {"paths.corpus": str(table)}
    )
    config["components"]["weak_textcat"].update(labels=LABELS, model={"encoder": tiny_encoder_path})
    config["initialize"]["components"]["weak_textcat"]["meta_column"] = list(META[0])
    assembled = spacy.util.load_model_from_config(config, auto_fill=True)
    assembled.initialize()
    expected = predict_with_meta(metadata_fit[0], META[0]).cats
    assert predict_with_meta(assembled, META[0]).cats == expected

    rows = tmp_path / "rows.jsonl"
    srsly.write_jsonl(
        rows, [{"text": NEUTRAL_TEXT, "label": ROWS[0][1], **META[0]}, {"text": NEUTRAL_TEXT}]
    )
    cli("weak", "predict", model, rows, tmp_path / "out.jsonl")
    first, second = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert first["cats"] == pytest.approx(expected, abs=1e-4)
    assert second["cats"] == pytest.approx(metadata_fit[0](NEUTRAL_TEXT).cats, abs=1e-4)
    cli("weak", "predict", model, rows, tmp_path / "out.spacy")
    docs = spacy.tokens.DocBin().from_disk(tmp_path / "out.spacy").get_docs(assembled.vocab)
    assert next(docs).cats == pytest.approx(expected, abs=1e-4)

    label = ROWS[0][1]
    mixed_texts = map(" ".join, product(*map(str.split, TOPICS.values())))
    ambiguous_text = next(
        text
        for text in mixed_texts
        if assembled(text).cats[label]
        < 0.3
        < 0.7
        < predict_with_meta(assembled, META[0], text).cats[label]
    )
    srsly.write_jsonl(rows, [{"text": ambiguous_text, "label": label, **META[0]}])
    assert "accuracy 100.0%" in cli("weak", "evaluate", model, rows)

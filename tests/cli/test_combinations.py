"""The commands on small corpora, with every combination of the task options."""

import random
from itertools import product

import pytest
import spacy
import srsly
from support import LABELS, TOPICS, make_corpus

from spacy_weak.io.review_sheet import MAX_SHEET_CHARACTERS

pytestmark = pytest.mark.slow

ENCODER_OPTION = "--components.weak_textcat.model.encoder"
FEATURES = ("multi_label", "other", "taxonomy", "examples", "metadata")
TASKS = [
    dict(zip(FEATURES, flags, strict=True))
    for flags in product([False, True], repeat=len(FEATURES))
]


def format_task_id(task):
    return "-".join(name for name in task if task[name]) or "plain"


@pytest.mark.parametrize("task", TASKS, ids=format_task_id)
def test_commands_support_option_combination(cli, tiny_encoder_path, tmp_path, task):
    rng = random.Random(format_task_id(task))
    rows = make_corpus([rng.choice([2, 15, 60]) for _ in LABELS], rng.randrange(100))
    corpus = tmp_path / "corpus.jsonl"
    labels = tmp_path / "labels.json"
    model = tmp_path / "model"
    records = [{"text": text, "label": label, "team": label[:2]} for text, label in rows]
    srsly.write_jsonl(corpus, records)
    srsly.write_jsonl(tmp_path / "examples.jsonl", records[: rng.choice([1, 4, 20])])
    names = [{"name": name} for name in LABELS]
    if task["taxonomy"]:
        names = [{"name": "outdoors"}, *names]
        names[1]["parents"] = names[3]["parents"] = ["outdoors"]
    srsly.write_json(labels, names)
    options = {
        "multi_label": ["--multi-label"],
        "other": ["--other", "rest"],
        "examples": ["--examples", tmp_path / "examples.jsonl"],
        "metadata": ["--meta-column", "team"],
    }
    arguments = [argument for name in options if task[name] for argument in options[name]]
    summary = cli(
        "weak",
        "train",
        corpus,
        model,
        "--labels",
        labels,
        ENCODER_OPTION,
        tiny_encoder_path,
        *arguments,
    )
    page = (tmp_path / "model-report.html").read_text()
    assert all(name in summary for name in LABELS)
    assert all(name in page for name in LABELS)
    cli("weak", "predict", model, corpus, tmp_path / "out.jsonl")
    predicted = list(srsly.read_jsonl(tmp_path / "out.jsonl"))
    assert len(predicted) == len(rows)
    assert all(0 <= score <= 1.0001 for row in predicted for score in row["cats"].values())
    assert "sports" in cli("weak", "evaluate", model, corpus)


def test_example_with_truncated_text_labels_full_text(tiny_encoder_path):
    long_text = " ".join(TOPICS["sports"].split() * 400)
    texts = [*dict(make_corpus()), long_text]
    nlp = spacy.blank("en")
    textcat = nlp.add_pipe(
        "weak_textcat", config={"labels": LABELS, "model": {"encoder": tiny_encoder_path}}
    )
    report = textcat.fit(texts, examples=[(long_text[:MAX_SHEET_CHARACTERS], "cooking")])
    pseudo_labels = report.pseudo_labels
    assert sorted(pseudo_labels.texts) == sorted(texts)
    assert (
        pseudo_labels.targets[pseudo_labels.texts.index(long_text), report.columns.index("cooking")]
        == 1
    )

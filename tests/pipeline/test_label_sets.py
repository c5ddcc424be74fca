"""Several label sets: the labels file, `train`, and the shared encoding."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import spacy
from support import LABELS, MARKER_ROWS, MARKER_TEXTS, MIXED, PROBES, ROOT, TEXTS

from spacy_weak import InputError
from spacy_weak.inference.sliding_window import SlidingWindowEncoder
from spacy_weak.io.label_files import read_labels, read_labels_or_sets
from spacy_weak.pipeline.component import predict_label_sets

LABELS_FILE = """
label_sets:
  topic: [sports, cooking, weather]
  place:
    labels: [stadium, oven]
    exclusive: false
"""
NEW_TEXTS = [*PROBES, *MIXED, "", "goal goal", "the coach and the onion. Snow with a frost."]


def add_label_set(nlp, name, labels, encoder, tolerance=0.05, **model):
    model = {"encoder": encoder, "tolerance": tolerance, **model}
    config = {"labels": labels, "label_prefix": f"{name}:", "model": model}
    return nlp.add_pipe("weak_textcat", name=name, config=config)


def list_cats(docs):
    return np.array([list(doc.cats.values()) for doc in docs])


def predict_separately(nlp):
    return np.hstack([pipe.predict_strings(NEW_TEXTS) for _, pipe in nlp.pipeline])


@pytest.fixture(scope="module")
def nlp(early_exit_encoder_path):
    nlp = spacy.blank("en")
    add_label_set(nlp, "topic", LABELS, early_exit_encoder_path).fit(TEXTS)
    add_label_set(nlp, "place", ["stadium", "oven"], early_exit_encoder_path, 0.0).fit(TEXTS)
    return nlp


@pytest.fixture
def encoded_texts(monkeypatch):
    """Every text that an encoder tokenizes from now on."""
    recorded = []
    split = SlidingWindowEncoder.split_into_windows

    def record_texts(encoder, texts):
        recorded.extend(texts)
        return split(encoder, texts)

    monkeypatch.setattr(SlidingWindowEncoder, "split_into_windows", record_texts)
    return recorded


@pytest.fixture
def train(cli, tmp_path, monkeypatch, tiny_encoder_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.yml").write_text(LABELS_FILE)
    (tmp_path / "corpus.txt").write_text("\n".join(MARKER_TEXTS))

    def run(*args, **options):
        arguments = ["weak", "train", "corpus.txt", "model", "--labels", "labels.yml", *args]
        override = ["--components.weak_textcat.model.encoder", tiny_encoder_path]
        return cli(*arguments, *override, **options)

    return run


@pytest.mark.parametrize(
    "predict",
    [
        lambda nlp: list_cats(nlp.pipe(NEW_TEXTS, batch_size=4)),
        lambda nlp: list_cats(map(nlp, NEW_TEXTS)),
        lambda nlp: np.hstack(predict_label_sets([pipe for _, pipe in nlp.pipeline], NEW_TEXTS)),
    ],
    ids=["pipe", "call", "strings"],
)
@pytest.mark.parametrize("is_pickled", [False, True])
def test_label_sets_encode_each_text_once(nlp, encoded_texts, predict, is_pickled):
    expected = predict_separately(nlp)
    assert len(encoded_texts) > len(set(encoded_texts))
    encoded_texts.clear()
    scores = predict(pickle.loads(pickle.dumps(nlp)) if is_pickled else nlp)
    assert scores == pytest.approx(expected, abs=1e-4)
    assert len(encoded_texts) == len(set(encoded_texts)) > 0


def test_different_encoders_are_not_shared(tiny_encoder_path):
    nlp = spacy.blank("en")
    add_label_set(nlp, "first", LABELS, tiny_encoder_path)
    add_label_set(nlp, "second", LABELS, tiny_encoder_path, prefix="soup garlic ")
    assert list_cats(nlp.pipe(NEW_TEXTS)) == pytest.approx(predict_separately(nlp), abs=1e-5)


def test_refitted_component_ignores_earlier_shared_logits(tiny_encoder_path):
    nlp = spacy.blank("en")
    first, second = (add_label_set(nlp, name, LABELS, tiny_encoder_path) for name in "ab")
    doc = first(nlp.make_doc(MIXED[0]))
    second.fit(TEXTS)
    assert second.predict([doc]) == pytest.approx(second.predict_strings(MIXED[:1]))


def test_component_does_not_keep_pipeline_alive(tiny_encoder_path):
    nlp = spacy.blank("en")
    first, _ = (add_label_set(nlp, name, LABELS, tiny_encoder_path) for name in "ab")
    doc, get_nlp = nlp.make_doc(PROBES[0]), weakref.ref(nlp)
    del nlp
    gc.collect()
    assert get_nlp() is None
    assert first(doc).cats["a:sports"] > 0.5


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("labels.yml", LABELS_FILE),
        ("labels.md", f"Here it is:\n```yaml{LABELS_FILE}```"),
        (
            "labels.json",
            '{"label_sets": {"topic": ["sports", "cooking", "weather"], '
            '"place": {"labels": ["stadium", "oven"], "exclusive": false}}}',
        ),
    ],
)
def test_labels_file_names_label_sets(tmp_path, name, contents):
    (tmp_path / name).write_text(contents)
    assert read_labels_or_sets(str(tmp_path / name)) == {
        "topic": {"labels": LABELS},
        "place": {"labels": ["stadium", "oven"], "exclusive": False},
    }
    with pytest.raises(InputError, match="only `weak train`"):
        read_labels(str(tmp_path / name))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("[a, b]", "each set's name"),
        ("\ntopic: [a, b]", "only `label_sets`"),
        ("{../topic: [a, b]}", "distinct name"),
        ("{Vocab: [a, b]}", "distinct name"),
        ("{topic: [a, b], Topic: [c, d]}", "distinct name"),
        ("{topic: 'a, b'}", "a list of labels"),
        ("{topic: {labels: [a, b], exclusve: no}}", "'exclusve'"),
        ("{topic: {labels: [a, b], exclusive: maybe}}", "true or false"),
    ],
)
def test_invalid_label_sets_are_refused(tmp_path, contents, message):
    (tmp_path / "labels.yml").write_text(f"label_sets: {contents}")
    with pytest.raises(InputError, match=message):
        read_labels_or_sets(str(tmp_path / "labels.yml"))


def test_train_fits_component_per_label_set(train, tmp_path):
    rows = [f"{text},{label}," for text, label in dict(MARKER_ROWS[:6]).items()]
    rows.append("the oven,,oven")
    (tmp_path / "gold.csv").write_text("\n".join(["text,Topic,place", *rows]))
    output = train("--examples", "gold.csv", "--pseudo-labels", "pseudo.csv")
    nlp = spacy.load("model")
    assert nlp.pipe_names == ["topic", "place"]
    assert list(nlp("goal").cats)[2:] == ["topic:weather", "place:stadium", "place:oven"]
    assert [pipe.label_set.exclusive for _, pipe in nlp.pipeline] == [True, False]
    assert [pipe.fit_metadata.example_count for _, pipe in nlp.pipeline] == [6, 1]
    for name in ("model-report-topic.html", "model-report-place.html", "pseudo-place.csv"):
        assert name in output
        assert (tmp_path / name).is_file()
    assert "--label-set place" in (tmp_path / "model-report-place.html").read_text()
    assert "lacks 6 of its 6" in train(fails=True)


def test_train_encodes_corpus_once(train, encoded_texts, monkeypatch, tmp_path):
    monkeypatch.setenv("SPACY_WEAK_CACHE", str(tmp_path / "cache"))
    train("--no-report")
    assert {encoded_texts.count(text) for text in MARKER_TEXTS} == {1}


def test_train_gives_review_sheet_to_label_set_that_it_predicts(train, tmp_path):
    (tmp_path / "sheet.csv").write_text("text,predicted_label,label\ngoal,stadium|oven,ok\n")
    train("--no-report", "--examples", "sheet.csv")
    assert [pipe.fit_metadata.example_count for _, pipe in spacy.load("model").pipeline] == [0, 1]


def test_train_refuses_examples_without_label_set_column(train, tmp_path):
    (tmp_path / "gold.csv").write_text("text,label\ngoal,sports\n")
    assert "named after a label set" in train("--examples", "gold.csv", fails=True)


def test_spacy_train_reads_gold_column_of_each_label_set(tmp_path, tiny_encoder_path):
    (tmp_path / "gold.csv").write_text("text,topic,place\ngoal,sports,stadium\nsoup,cooking,\n")
    config = spacy.util.load_config(ROOT / "configs" / "default.cfg")
    read = spacy.registry.readers.get(config["corpora"]["train"]["@readers"])
    nlp = spacy.blank("en")
    add_label_set(nlp, "topic", LABELS, tiny_encoder_path)
    add_label_set(nlp, "place", ["stadium", "oven"], tiny_encoder_path)
    first, second = (item.reference.cats for item in read(str(tmp_path / "gold.csv"))(nlp))
    assert [key for key in first if first[key]] == ["topic:sports", "place:stadium"]
    assert second == {"topic:sports": 0, "topic:cooking": 1, "topic:weather": 0}

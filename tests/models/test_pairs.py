"""Classification of text pairs: the model, the methods that support pairs, and the commands."""

import csv
import pickle
import random

import numpy as np
import pytest
import spacy
import tiny_models
from hypothesis import given
from hypothesis import strategies as st
from support import LABELS, make_corpus
from teaching import compute_pseudo_label_accuracy

from spacy_weak.encoders.masked_lm import MaskedLanguageModel
from spacy_weak.encoders.pair_encoder import get_label_relations
from spacy_weak.encoders.text_generator import TextGenerator
from spacy_weak.errors import InputError
from spacy_weak.labels import LabelSet
from spacy_weak.methods.papers.entailment import Entailment
from spacy_weak.methods.papers.fewgen.method import FewGen
from spacy_weak.methods.papers.pet import Pet
from spacy_weak.methods.papers.promptclass import PromptClass
from spacy_weak.methods.papers.supergen import SuperGen
from spacy_weak.methods.papers.zerogen import ZeroGen
from spacy_weak.pairs import join_pair, split_pair

pytestmark = pytest.mark.slow

PAIR_LABELS = ["entailment", "not entailment"]


def make_pair_rows(seed=0):
    """Return `((premise, hypothesis), label)` rows, of which about half are entailments."""
    rng = random.Random(seed)
    rows = []
    for text, topic in make_corpus((20, 20, 20), seed):
        if rng.random() < 0.5:
            rows.append(((text, f"This example is {topic}."), "entailment"))
        else:
            wrong_topic = rng.choice([name for name in LABELS if name != topic])
            rows.append(((text, f"This example is {wrong_topic}."), "not entailment"))
    return rows


TRAIN_ROWS = make_pair_rows()
TEST_ROWS = make_pair_rows(seed=1)
PAIRS = [pair for pair, _ in TRAIN_ROWS]


def make_pair_nlp(encoder, labels=PAIR_LABELS, **config):
    nlp = spacy.blank("en")
    model = {"@architectures": "spacy-weak.Pairs.v1", "encoder": encoder}
    return nlp, nlp.add_pipe("weak_textcat", config={"labels": labels, "model": model, **config})


def make_pair_doc(nlp, first, second):
    doc = nlp.make_doc(first)
    doc._.text_pair = second
    return doc


def predict_pair_labels(nlp, pairs):
    docs = nlp.pipe(make_pair_doc(nlp, *pair) for pair in pairs)
    return [max(doc.cats, key=doc.cats.get) for doc in docs]


def compute_accuracy(nlp, rows):
    pairs, labels = zip(*rows, strict=True)
    return np.mean(np.array(predict_pair_labels(nlp, pairs)) == labels)


@pytest.fixture(scope="module")
def fitted_pair_nlp(tiny_nli_path):
    """A pipeline shared by several tests, which must not modify it."""
    nlp, textcat = make_pair_nlp(tiny_nli_path, PAIR_LABELS[::-1])
    textcat.fit(PAIRS)
    return nlp


@given(st.text(), st.text())
def test_split_pair_inverts_join_pair(first, second):
    expected = tuple(text.replace("\u2016", "||").strip() for text in (first, second))
    assert split_pair(join_pair(first, second)) == (expected if all(expected) else ("", ""))


@pytest.mark.parametrize(
    ("labels", "relation_masks"),
    [
        (["not_entailment", "Entailment"], ["0011", "1100"]),
        (["equivalent", "not equivalent"], ["1000", "0111"]),
        (["entailment", "neutral", "contradiction"], ["1100", "0010", "0001"]),
        (["supports", "refutes", "not enough info"], ["1100", "0001", "0010"]),
        (["implied", "duplicate", "no"], ["0100", "1000", "0011"]),
        ([{"name": "A", "keywords": ["paraphrase"]}, "different"], ["1000", "0111"]),
        (["entailment", "sports"], ["0000", "0000"]),
    ],
)
def test_label_names_determine_relations(labels, relation_masks):
    expected = [list(map(int, mask)) for mask in relation_masks]
    assert get_label_relations(LabelSet.parse(labels)).tolist() == expected


def test_unfitted_model_classifies_pairs_from_label_names(tiny_nli_path):
    nlp, _ = make_pair_nlp(tiny_nli_path, PAIR_LABELS[::-1])
    assert compute_accuracy(nlp, TEST_ROWS) > 0.9


def test_fit_preserves_zero_shot_accuracy(fitted_pair_nlp):
    assert compute_accuracy(fitted_pair_nlp, TEST_ROWS) > 0.9


def test_fit_reads_complete_pairs_from_tuples_and_docs(tiny_nli_path):
    nlp, textcat = make_pair_nlp(tiny_nli_path)
    report = textcat.fit([*PAIRS[1:], make_pair_doc(nlp, *PAIRS[0]), ("no second text", None)])
    assert report.texts_read == len(PAIRS)
    assert "\u2016" in report.to_html()


def test_serialization_preserves_pair_scores(fitted_pair_nlp, tmp_path):
    expected = fitted_pair_nlp(make_pair_doc(fitted_pair_nlp, *PAIRS[0])).cats
    fitted_pair_nlp.to_disk(tmp_path)
    for nlp in (spacy.load(tmp_path), pickle.loads(pickle.dumps(fitted_pair_nlp))):
        assert nlp(make_pair_doc(nlp, *PAIRS[0])).cats == expected


def test_blank_second_text_gets_zero_scores(fitted_pair_nlp):
    doc = fitted_pair_nlp(make_pair_doc(fitted_pair_nlp, "goal", " "))
    assert not any(doc.cats.values())


def test_long_pair_scores_sum_to_one(fitted_pair_nlp):
    doc = fitted_pair_nlp(make_pair_doc(fitted_pair_nlp, "goal " * 500, "rain " * 500))
    assert sum(doc.cats.values()) == pytest.approx(1)


def test_explanation_covers_both_texts(fitted_pair_nlp):
    doc = make_pair_doc(fitted_pair_nlp, "a goal", "This example is sports.")
    spans = fitted_pair_nlp.get_pipe("weak_textcat").explain(doc).labels[0].spans
    assert {"goal", "sports"} <= {span.text for span in spans}


@pytest.mark.network
@pytest.mark.parametrize(
    ("labels", "first_text", "second_texts"),
    [
        (
            PAIR_LABELS,
            "A man is slicing onions in a kitchen.",
            ["Someone is cutting.", "He is asleep."],
        ),
        (
            ["duplicate", "different"],
            "The parcel never arrived at my house, though I paid on Monday.",
            ["I paid for a parcel and it has not come to my home.", "Your prices are too high."],
        ),
        (
            PAIR_LABELS,
            "When did the bridge open?",
            ["The bridge was opened to traffic in 1932.", "Penguins cannot fly."],
        ),
    ],
    ids=["entailment", "paraphrase", "question-answer"],
)
def test_default_model_classifies_pairs(labels, first_text, second_texts):
    nlp, _ = make_pair_nlp(None, labels)
    assert predict_pair_labels(nlp, [(first_text, text) for text in second_texts]) == labels


def test_uninformative_names_without_examples_raise(tiny_nli_path):
    with pytest.raises(InputError, match="name how a pair's texts relate"):
        make_pair_nlp(tiny_nli_path, ["A", "B"])[1].fit(PAIRS)


def test_examples_define_uninformative_names(tiny_nli_path):
    names = {"entailment": "B", "not entailment": "A"}
    nlp, textcat = make_pair_nlp(tiny_nli_path, ["A", "B"])
    textcat.fit(PAIRS, examples=[(pair, names[label]) for pair, label in TRAIN_ROWS[:40]])
    assert compute_accuracy(nlp, [(pair, names[label]) for pair, label in TEST_ROWS]) > 0.85


def test_entailment_uses_second_text_as_hypothesis(tiny_nli_path):
    _, textcat = make_pair_nlp(tiny_nli_path)
    textcat.method = Entailment(tiny_nli_path)
    rows = [(join_pair(*pair), label) for pair, label in TRAIN_ROWS]
    assert compute_pseudo_label_accuracy(textcat.fit(PAIRS), rows) > 0.9


def test_pattern_divides_token_budget_between_texts(tiny_masked_lm_path):
    model = MaskedLanguageModel.load(tiny_masked_lm_path)
    texts = [join_pair("goal " * 50, "rain " * word_count) for word_count in (2, 50)]
    inputs = model.fill_pattern("{text} {mask}: {pair}", texts, 24)
    token_counts = [
        [ids.count(tiny_models.VOCAB[word]) for word in ("goal", "rain")]
        for ids in inputs.sequences
    ]
    assert token_counts == [[18, 2], [10, 10]]
    assert inputs.positions == [[19], [11]]


@pytest.mark.parametrize(("method_class", "settings"), [(Pet, {}), (PromptClass, {"rounds": 1})])
def test_prompt_method_selects_pair_patterns(
    tiny_nli_path, tiny_masked_lm_path, method_class, settings
):
    _, textcat = make_pair_nlp(tiny_nli_path)
    textcat.method = method_class(tiny_masked_lm_path, **settings)
    pseudo_labels = textcat.fit(PAIRS).pseudo_labels
    assert pseudo_labels.texts == [join_pair(*pair) for pair in PAIRS]
    assert pseudo_labels.sources
    assert all("{pair}" in pattern for pattern in pseudo_labels.sources)


@pytest.mark.parametrize("method_class", [ZeroGen, SuperGen, FewGen])
def test_generation_method_generates_only_second_texts(
    tiny_nli_path, tiny_masked_lm_path, tiny_generator_path, method_class, monkeypatch
):
    prompts = []
    original_write = TextGenerator.generate_texts

    def record_prompts(self, requests, *args, **kwargs):
        prompts.extend(request.prompt for request in requests)
        return original_write(self, requests, *args, **kwargs)

    monkeypatch.setattr(TextGenerator, "generate_texts", record_prompts)
    settings = {
        "generator": tiny_generator_path,
        "prompts": [["entailment", "{text} sports:"], ["not entailment", "{text} weather:"]],
        "texts": 24,
        "text_tokens": 12,
    }
    if method_class is not ZeroGen:
        settings |= {"encoder": tiny_masked_lm_path, "patterns": "{text} {mask} {pair}"}
    _, textcat = make_pair_nlp(tiny_nli_path)
    textcat.method = method_class(**settings)
    generated_texts = textcat.fit(PAIRS, examples=TRAIN_ROWS[:8]).pseudo_labels.model_written
    first_texts = {first for first, _ in PAIRS}
    assert generated_texts
    assert {split_pair(text)[0] for text in generated_texts} <= first_texts
    assert {prompt.rsplit(" ", 1)[0] for prompt in prompts} <= first_texts


def test_commands_accept_pair_column(cli, tiny_nli_path, model_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "pairs.csv").open("w", newline="") as file:
        rows = [(*pair, label) for pair, label in TRAIN_ROWS] + [("alone", "", "")]
        csv.writer(file, delimiter=";").writerows([["Export"], ["Text", "Claim", "label"], *rows])
    pair_option = ["--pair-column", "claim"]
    fit_options = [*pair_option, "--labels", ",".join(PAIR_LABELS)]
    fit_options += ["--components.weak_textcat.model.encoder", tiny_nli_path]
    train_command = ["weak", "train", "pairs.csv", "model", *fit_options, "--no-report"]
    cli(*train_command)
    cli("weak", "predict", "model", "pairs.csv", "out.csv", *pair_option)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        predicted_labels = [row["predicted_label"] for row in csv.DictReader(file)]
    assert predicted_labels == [*predict_pair_labels(spacy.load("model"), PAIRS), ""]
    assert "60" in cli("weak", "evaluate", "model", "pairs.csv", *pair_option)
    assert "sports" in cli("weak", "explain", "model", "goal", "--pair", "This example is sports.")
    assert "accuracy" in cli("weak", "compare", "pairs.csv", "--test", "pairs.csv", *fit_options)

    cli("weak", "review", "model", "pairs.csv", "sheet.csv", "--rows", 5, *pair_option)
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig") as file:
        header, *sheet_rows = csv.reader(file)
    confirmed_rows = [[*row[:2], row[1], *row[3:]] for row in sheet_rows]
    with (tmp_path / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *confirmed_rows])
    assert "60 distinct" in cli(*train_command, "--examples", "sheet.csv")

    assert "labelled by 'Text', 'Claim'" in cli("weak", "predict", "model", "pairs.csv")
    (tmp_path / "single.txt").write_text("goal")
    assert "--pair-column" in cli("weak", "predict", "model", "single.txt", fails=True)
    output = cli("weak", "predict", model_directory, "pairs.csv", *pair_option, fails=True)
    assert "--config pairs" in output


def test_pair_model_rejects_single_text(tiny_nli_path):
    with pytest.raises(InputError, match="text_pair"):
        make_pair_nlp(tiny_nli_path)[0]("one text")


def test_single_text_model_rejects_pairs(fitted_nlp):
    with pytest.raises(InputError, match=r"Pairs\.v1"):
        fitted_nlp.get_pipe("weak_textcat").fit(PAIRS)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"method": "xclass"}, "reads single texts"),
        ({"exclusive": False}, "exactly one label (a|per) pair"),
        ({"method": {"@misc": "spacy-weak.Pet.v1", "patterns": "topic"}}, "pattern for pairs"),
    ],
)
def test_config_without_pair_support_raises(tiny_nli_path, config, message):
    with pytest.raises(InputError, match=message):
        make_pair_nlp(tiny_nli_path, **config)[1].fit(PAIRS)

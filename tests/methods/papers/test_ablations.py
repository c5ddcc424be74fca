"""Each published method solves a task on which both the label names and its ablation fail.

The tiny models' label names already classify the default corpus, so accuracy on that corpus
cannot show that a method learns anything. The tests of ZeroGen and of FewGen's prefixes are in
test_generation.py.
"""

import random
from dataclasses import replace
from itertools import cycle, permutations

import numpy as np
import pytest
import tiny_models
from support import (
    LABELS,
    MARKER_ROWS,
    MARKERS,
    TEXTS,
    TOPICS,
    make_corpus,
    make_nlp,
    predict_top_labels,
)
from teaching import make_nlp_with_method
from transformers import AutoModel, AutoTokenizer

from spacy_weak.encoders.nli import NliModel
from spacy_weak.finetuning.training_loop import fine_tune
from spacy_weak.methods.papers.common import prompting
from spacy_weak.methods.papers.conwea import method as conwea
from spacy_weak.methods.papers.entailment import Entailment
from spacy_weak.methods.papers.labeldesc import LabelDesc
from spacy_weak.methods.papers.lotclass import method as lotclass
from spacy_weak.methods.papers.lotclass import substitutes
from spacy_weak.methods.papers.micol import method as micol
from spacy_weak.methods.papers.pet import IPet, Pet
from spacy_weak.methods.papers.promptclass import PromptClass
from spacy_weak.methods.papers.sstuning import method as sstuning
from spacy_weak.methods.papers.supergen import SuperGen
from spacy_weak.methods.papers.taxoclass.matcher import Matcher
from spacy_weak.methods.papers.taxoclass.method import TaxoClass
from spacy_weak.methods.papers.westclass import method as westclass
from spacy_weak.methods.papers.xclass import method as xclass

pytestmark = pytest.mark.slow

MIN_METHOD_ACCURACY = 0.85
MAX_BASELINE_ACCURACY = 0.75
# The methods' learning rates suit pretrained models, and are too low for the tiny ones.
LEARN_RATE = 5e-3
PROMPT_SETTINGS = {"patterns": "{text} It was {mask}.", "learn_rate": LEARN_RATE}

# The marker task: these texts have no topic word, so a method must learn each marker's label
# from `MARKER_ROWS`, in which the marker occurs with topic words.
MARKER_ONLY_ROWS = [
    (f"{marker} {first} {marker} {second} {marker}", label)
    for label, marker in MARKERS.items()
    for first, second in permutations(["the", "and", "with", "it"], 2)
]
MARKER_CORPUS = [text for text, _ in MARKER_ROWS + MARKER_ONLY_ROWS]
KEYWORD_LABELS = [{"name": name, "keywords": words.split()[:2]} for name, words in TOPICS.items()]

# The rotated task: each topic's gold label is the name of the next topic.
ROTATED_LABELS = dict(zip(LABELS, [*LABELS[1:], LABELS[0]], strict=True))
ROTATED_ROWS = [(text, ROTATED_LABELS[topic]) for text, topic in make_corpus()]


def return_model_unchanged(model, *args, **kwargs):
    """Replace `fine_tune` in an ablation."""
    return model


def fine_tune_at_test_rate(model, source, rows, targets, schedule, *args, **kwargs):
    """Replace `fine_tune` in a method that has no `learn_rate` setting."""
    schedule = replace(schedule, learn_rate=LEARN_RATE)
    return fine_tune(model, source, rows, targets, schedule, *args, **kwargs)


@pytest.fixture
def check_ablation(tiny_encoder_path, monkeypatch):
    """Return a function that compares a method with the label names and with its ablation.

    Its `ablation` is the arguments of `monkeypatch.setattr` that disable the method's central
    step. Accuracy is measured on `rows` of (text, gold label), whose texts are among `texts`.
    """

    def check(method, texts, rows, *, ablation, labels=LABELS, encoder=None, **fit_options):
        encoder = encoder or tiny_encoder_path
        test_texts, gold_labels = zip(*rows, strict=True)

        def compute_method_accuracy():
            report = make_nlp_with_method(encoder, method, labels=labels)[1].fit(
                texts, **fit_options
            )
            columns = report.pseudo_labels.targets.argmax(axis=1)
            predictions = dict(zip(report.pseudo_labels.texts, columns, strict=True))
            return np.mean([report.columns[predictions[text]] == label for text, label in rows])

        unfitted_nlp, _ = make_nlp(encoder, labels=sorted(set(gold_labels)))
        zero_shot_labels = np.array(predict_top_labels(unfitted_nlp, test_texts))
        assert np.mean(zero_shot_labels == gold_labels) < MAX_BASELINE_ACCURACY
        assert compute_method_accuracy() > MIN_METHOD_ACCURACY
        monkeypatch.setattr(*ablation)
        assert compute_method_accuracy() < MAX_BASELINE_ACCURACY

    return check


@pytest.fixture(scope="module")
def misleading_encoder_path(tiny_encoder_path, tmp_path_factory):
    """The tiny encoder, with each label name's embedding replaced by that of another label."""
    model = AutoModel.from_pretrained(tiny_encoder_path)
    embeddings = model.get_input_embeddings().weight.data
    name_ids = [tiny_models.VOCAB[label] for label in LABELS]
    embeddings[name_ids] = embeddings[name_ids].roll(1, dims=0)
    directory = tmp_path_factory.mktemp("misleading-encoder")
    model.save_pretrained(directory)
    AutoTokenizer.from_pretrained(tiny_encoder_path).save_pretrained(directory)
    return str(directory)


@pytest.mark.parametrize(("method_class", "generations"), [(Pet, 0), (IPet, 1)])
def test_pet_learns_labels_from_examples(
    check_ablation, tiny_masked_lm_path, method_class, generations
):
    method = method_class(
        tiny_masked_lm_path, models_per_pattern=1, generations=generations, **PROMPT_SETTINGS
    )
    examples = [(text, ROTATED_LABELS[topic]) for text, topic in make_corpus((4, 4, 4), seed=3)]
    ablation = (prompting, "fine_tune", return_model_unchanged)
    check_ablation(method, TEXTS, ROTATED_ROWS, ablation=ablation, examples=examples)


def test_promptclass_learns_markers_from_pool(check_ablation, tiny_masked_lm_path):
    method = PromptClass(
        tiny_masked_lm_path, rounds=2, prompt_models=1, threshold=0.5, **PROMPT_SETTINGS
    )
    ablation = (PromptClass, "_rebuild_pool", lambda *args: args[-2:])
    check_ablation(method, MARKER_CORPUS, MARKER_ONLY_ROWS, ablation=ablation)


def test_labeldesc_learns_markers_from_descriptions(check_ablation, tiny_masked_lm_path):
    labels = [
        {"name": label, "description": f"{marker} and the {marker}. The {marker}."}
        for label, marker in MARKERS.items()
    ]
    check_ablation(
        LabelDesc(tiny_masked_lm_path, steps=40, **PROMPT_SETTINGS),
        [text for text, _ in MARKER_ONLY_ROWS],
        MARKER_ONLY_ROWS,
        ablation=(prompting, "fine_tune", return_model_unchanged),
        labels=labels,
    )


def test_supergen_learns_labels_from_generated_texts(
    check_ablation, tiny_masked_lm_path, tiny_generator_path
):
    method = SuperGen(
        encoder=tiny_masked_lm_path,
        generator=tiny_generator_path,
        prompts=[[label, f"{topic}:"] for topic, label in ROTATED_LABELS.items()],
        texts=90,
        text_tokens=12,
        top_k=8,
        ensemble_weight=0,
        **PROMPT_SETTINGS,
    )
    ablation = (prompting, "fine_tune", return_model_unchanged)
    check_ablation(method, TEXTS, ROTATED_ROWS, ablation=ablation)


def test_westclass_learns_markers_from_pseudo_documents(check_ablation):
    method = westclass.WeSTClass(documents=100, steps=5)
    ablation = (westclass, "fine_tune", return_model_unchanged)
    check_ablation(
        method, MARKER_CORPUS, MARKER_ONLY_ROWS, ablation=ablation, labels=KEYWORD_LABELS
    )


def test_conwea_learns_markers_from_keyword_matches(check_ablation, tiny_masked_lm_path):
    # Sense induction would separate a marker among topic words from the same marker alone.
    method = conwea.ConWea(tiny_masked_lm_path, rounds=2, senses=False)
    ablation = (conwea, "fine_tune", return_model_unchanged)
    check_ablation(
        method, MARKER_CORPUS, MARKER_ONLY_ROWS, ablation=ablation, labels=KEYWORD_LABELS
    )


def test_lotclass_learns_labels_from_masked_category_prediction(
    check_ablation, tiny_masked_lm_path, monkeypatch
):
    # The default of 50 substitutes would be half of the tiny model's vocabulary.
    monkeypatch.setattr(substitutes, "SUBSTITUTE_COUNT", 10)
    monkeypatch.setattr(lotclass, "fine_tune", fine_tune_at_test_rate)
    labels = [
        {"name": label, "keywords": TOPICS[topic].split()[:4]}
        for topic, label in ROTATED_LABELS.items()
    ]
    method = lotclass.LotClass(tiny_masked_lm_path, matches=4, tuned_layers=1, epochs=1)
    ablation = (lotclass, "fine_tune", return_model_unchanged)
    check_ablation(method, TEXTS, ROTATED_ROWS, ablation=ablation, labels=labels)


def test_xclass_mixture_corrects_initial_assignment(check_ablation, tiny_masked_lm_path):
    # Three of each text's four topic words are random, but its marker identifies its cluster.
    rng = random.Random(0)
    all_words = " ".join(TOPICS.values()).split()
    rows = []
    for label, marker in MARKERS.items():
        for _ in range(80):
            words = [rng.choice(TOPICS[label].split()), *rng.sample(all_words, 3)]
            rows.append((" ".join([marker, *words, marker]), label))
    ablation = (xclass, "fit_gaussian_mixture", lambda vectors, posterior, **kwargs: posterior)
    texts = [text for text, _ in rows]
    check_ablation(xclass.XClass(tiny_masked_lm_path), texts, rows, ablation=ablation)


def test_sstuning_learns_names_from_first_sentences(check_ablation, tiny_encoder_path, monkeypatch):
    # The labels are named after the markers, which occur only in first sentences.
    monkeypatch.setattr(sstuning, "fine_tune", fine_tune_at_test_rate)
    rows = [(text, MARKERS[topic]) for text, topic in make_corpus()]
    fillers = cycle(permutations(["the", "and", "with", "it", "this", "was"], 3))
    paragraphs = [f"{marker} {' '.join(next(fillers))}. {text}" for text, marker in rows]
    check_ablation(
        sstuning.SSTuning(tiny_encoder_path, option="{}", questions=800),
        paragraphs + TEXTS,
        rows,
        ablation=(sstuning, "fine_tune", return_model_unchanged),
        labels=list(MARKERS.values()),
    )


def test_micol_learns_markers_from_metadata(check_ablation, tiny_masked_lm_path):
    method = micol.Micol(encoder=tiny_masked_lm_path, triples=300, learn_rate=2e-3)
    meta = [{"author": label} for _, label in MARKER_ROWS + MARKER_ONLY_ROWS]
    ablation = (micol, "fine_tune", return_model_unchanged)
    check_ablation(method, MARKER_CORPUS, MARKER_ONLY_ROWS, ablation=ablation, meta=meta)


def test_entailment_overrides_misleading_sentence_encoder(
    check_ablation, tiny_nli_path, misleading_encoder_path
):
    def return_zero_logits(self, pairs, *args):
        return np.zeros((len(pairs), 2))

    check_ablation(
        Entailment(tiny_nli_path),
        TEXTS,
        make_corpus(),
        ablation=(NliModel, "compute_cached_logits", return_zero_logits),
        encoder=misleading_encoder_path,
    )


def test_taxoclass_matcher_learns_from_core_classes(
    check_ablation, tiny_nli_path, misleading_encoder_path, monkeypatch
):
    monkeypatch.setattr(
        "spacy_weak.methods.papers.taxoclass.matcher._MATRIX_LEARN_RATE", LEARN_RATE
    )
    check_ablation(
        TaxoClass(tiny_nli_path, hypothesis="This example is {}."),
        TEXTS,
        make_corpus(),
        ablation=(Matcher, "fit", lambda *args: None),
        encoder=misleading_encoder_path,
    )

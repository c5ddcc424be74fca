"""SSTuning's questions, option scoring and released checkpoints."""

import string

import numpy as np
import pytest
import tiny_models
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import LABELS, TEXTS, make_corpus
from teaching import compute_pseudo_label_accuracy, get_pseudo_labels, make_nlp_with_method
from torch import nn
from transformers import AutoTokenizer

from spacy_weak.encoders.transformer import Transformer
from spacy_weak.errors import InputError
from spacy_weak.finetuning.layer_freezing import SplitNetwork
from spacy_weak.finetuning.training_loop import predict_logits
from spacy_weak.methods.papers.sstuning.method import SSTuning, split_first_sentence
from spacy_weak.methods.papers.sstuning.options import (
    OptionClassifier,
    OptionMatcher,
    Question,
    build_matcher_inputs,
)

_FIRST_ROWS, _SECOND_ROWS = (
    sorted(make_corpus(seed=seed), key=lambda row: row[1]) for seed in (0, 1)
)
# Texts of two sentences on the same topic.
ROWS = [
    (f"{first}. {second}.", label)
    for (first, label), (second, _) in zip(_FIRST_ROWS, _SECOND_ROWS, strict=True)
]
CORPUS = [text for text, _ in ROWS]
MANY_LABELS = [*LABELS, *(f"umbrella {letter}" for letter in string.ascii_lowercase)]


@pytest.fixture(scope="module")
def checkpoint_path(tmp_path_factory):
    return tiny_models.build_option_classifier(tmp_path_factory.mktemp("tiny-sstuning"))


def test_sstuning_maps_options_to_labels(tiny_encoder_path):
    method = SSTuning(tiny_encoder_path, option="{}", questions=200)
    report = make_nlp_with_method(tiny_encoder_path, method)[1].fit(CORPUS)
    assert compute_pseudo_label_accuracy(report, ROWS) > 0.9


def test_correct_option_is_first_sentence_of_same_text(tiny_encoder_path, monkeypatch):
    recorded = []

    def record_training_set(self, task, training_set, questions):
        recorded.extend(training_set)
        return np.zeros((len(questions), 10))

    monkeypatch.setattr(SSTuning, "_fit_predict", record_training_set)
    make_nlp_with_method(tiny_encoder_path, SSTuning(questions=300))[1].fit(CORPUS)
    for (options, text), answer in recorded:
        assert f"{options[answer]} {text}" in CORPUS
        assert len(set(options)) == len(options)
    assert {len(question.options) for question, _ in recorded} == set(range(2, 11))
    assert {answer for _, answer in recorded} == set(range(10))


def test_option_logits_are_independent_of_batch(tiny_encoder_path):
    model = Transformer.load(tiny_encoder_path)
    network = SplitNetwork(model, torch.device("cpu"), None, 1)
    matcher = OptionMatcher(network.build_top_layers(nn.Identity()), 4)

    def compute_logits(questions):
        inputs = build_matcher_inputs(model, questions, 96)
        return predict_logits(matcher, network.run_frozen_layers(inputs))

    questions = [Question(["rain", "goal"], "coach"), Question(LABELS, "soup " * 100)]
    logits = compute_logits(questions)
    assert np.allclose(logits[:1], compute_logits(questions[:1]), atol=0.3)
    assert logits.argmax(axis=1).tolist() == [1, 1]
    assert (logits > -100).sum(axis=1).tolist() == [2, 3]


def test_checkpoint_input_matches_authors_format(checkpoint_path):
    tokenizer = AutoTokenizer.from_pretrained(checkpoint_path)
    options = ["sports.", "cooking."]
    padded_options = options + [tokenizer.pad_token] * 18
    prefix = " ".join(
        f"({letter}) {option}"
        for letter, option in zip(string.ascii_uppercase, padded_options, strict=False)
    )
    expected = tokenizer(f"{prefix} {tokenizer.sep_token} {TEXTS[0]}")["input_ids"]
    classifier = OptionClassifier.load(checkpoint_path)
    assert classifier.tokenize_questions([Question(options, TEXTS[0])], 96) == [expected]


def test_checkpoint_head_selects_label(tiny_encoder_path, checkpoint_path):
    report = make_nlp_with_method(tiny_encoder_path, SSTuning(checkpoint=checkpoint_path))[1].fit(
        TEXTS[:5]
    )
    assert set(get_pseudo_labels(report).values()) == {sorted(LABELS)[1]}


@pytest.mark.parametrize(("use_checkpoint", "shortlist_size"), [(True, 20), (False, 10)])
def test_label_shortlist_contains_gold_label(
    tiny_encoder_path, checkpoint_path, use_checkpoint, shortlist_size
):
    checkpoint = checkpoint_path if use_checkpoint else None
    method = SSTuning(tiny_encoder_path, checkpoint=checkpoint, questions=16)
    report = make_nlp_with_method(tiny_encoder_path, method, labels=MANY_LABELS)[1].fit(CORPUS[::4])
    is_shortlisted = report.pseudo_labels.targets > 0
    assert is_shortlisted.sum(axis=1).tolist() == [shortlist_size] * 30
    gold_columns = [report.columns.index(label) for _, label in ROWS[::4]]
    assert is_shortlisted[np.arange(30), gold_columns].all()


def test_corpus_of_single_sentences_raises(tiny_encoder_path):
    message = "two or more sentences, and needs 20, but the corpus has 0"
    with pytest.raises(InputError, match=message):
        make_nlp_with_method(tiny_encoder_path, SSTuning())[1].fit(TEXTS)


def test_checkpoint_without_option_head_raises(tiny_encoder_path, tiny_masked_lm_path):
    with pytest.raises(InputError, match="an SSTuning checkpoint"):
        make_nlp_with_method(tiny_encoder_path, SSTuning(checkpoint=tiny_masked_lm_path))[1].fit(
            TEXTS
        )


@given(st.lists(st.sampled_from(["word", "U.S.", "end.", " ", " ", "\n", "好。"]), max_size=20))
def test_split_first_sentence_removes_only_whitespace(fragments):
    text = "".join(fragments).strip()
    if segments := split_first_sentence(text):
        assert "".join("".join(segments).split()) == "".join(text.split())
        assert all(segments)

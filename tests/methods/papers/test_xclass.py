"""X-Class's class word lists and document vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from support import PROBES, TEXTS, TOPICS, predict_top_labels
from teaching import make_nlp_with_method

from spacy_weak.encoders.word_encoder import WordBlock
from spacy_weak.methods.papers.xclass.class_words import compute_document_vectors, expand_classes
from spacy_weak.methods.papers.xclass.method import XClass
from spacy_weak.utils.arrays import normalize_l2

# The topic of each label. The names are absent from the corpus, multi-word, and frequent.
LABEL_TOPICS = {"sports": "sports", "soup_recipe": "cooking", "storm": "weather"}


@pytest.fixture(scope="module")
def pseudo_labels(tiny_encoder_path):
    method = XClass(tiny_encoder_path, max_words=6)
    _, textcat = make_nlp_with_method(tiny_encoder_path, method, labels=list(LABEL_TOPICS))
    return textcat.fit(TEXTS).pseudo_labels


@given(st.integers(0, 10_000))
def test_class_word_lists_are_disjoint_extensions_of_seeds(seed):
    static_vectors = np.random.default_rng(seed).normal(size=(60, 4))
    word_lists = expand_classes(static_vectors, [[0], [1, 3], [2]], 10)
    assert [words[0] for words in word_lists] == [0, 1, 2]
    assert len({word for words in word_lists for word in words}) == sum(map(len, word_lists))
    assert max(map(len, word_lists)) <= 10


def test_document_vectors_match_reference_implementation():
    rng = np.random.default_rng(0)
    static_vectors = rng.normal(size=(6, 5))
    class_vectors = rng.normal(size=(3, 5))
    token_vectors = rng.normal(size=(9, 5))
    word_ids = np.array([0, 1, 2, 3, 4, 5, 6, 6, 6])
    text_indices = np.array([0] * 7 + [2] * 2)
    block = WordBlock(text_indices, word_ids, token_vectors, 4)
    static_rows = np.array([*range(6), -1])
    actual = compute_document_vectors(block, static_rows, static_vectors, class_vectors)

    def rank_descending(values):
        return np.argsort(np.argsort(-values, kind="stable")) + 1

    rank_products = 1
    for vectors in (normalize_l2(token_vectors[:6]), normalize_l2(static_vectors)):
        significance = softmax(vectors @ normalize_l2(class_vectors).T, axis=1).max(axis=1)
        rank_products *= rank_descending(significance)
        rank_products *= rank_descending(vectors @ class_vectors.mean(axis=0))
    first = np.average(token_vectors[:6], axis=0, weights=1 / rank_descending(-rank_products))
    expected = [first, np.zeros(5), token_vectors[7:].mean(axis=0), np.zeros(5)]
    assert actual == pytest.approx(np.array(expected), abs=1e-5)


def test_xclass_expands_absent_and_multi_word_names(pseudo_labels):
    for name, topic in LABEL_TOPICS.items():
        assert pseudo_labels.words[name][0] == name.replace("_", " ")
        assert set(pseudo_labels.words[name][1:]) <= set(TOPICS[topic].split())
    assert len(pseudo_labels.words["sports"]) > 2


def test_xclass_keeps_half_of_texts(pseudo_labels):
    assert pseudo_labels.weights.sum() == 60


def test_xclass_word_lists_start_from_keywords_and_descriptions(tiny_encoder_path):
    labels = [
        {"name": "q", "keywords": ["goal", "coach", "league"]},
        {"name": "x", "description": "recipe oven soup", "keywords": ["garlic", "flour"]},
        "weather",
    ]
    method = XClass(tiny_encoder_path, max_words=6)
    nlp, textcat = make_nlp_with_method(tiny_encoder_path, method, labels=labels)
    words = textcat.fit(TEXTS, examples=[("rain and fog", "weather")]).pseudo_labels.words
    assert words["q"][:4] == ["q", "goal", "coach", "league"]
    assert "recipe oven soup" in words["x"]
    assert predict_top_labels(nlp, PROBES) == ["q", "x", "weather"]

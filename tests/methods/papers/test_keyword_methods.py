"""WeSTClass, ConWea and LOTClass, which expand each label's seed words."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix
from support import LABELS, PROBES, TEXTS, TOPICS, make_corpus, make_nlp, predict_scores
from teaching import compute_pseudo_label_accuracy, make_nlp_with_method

from spacy_weak.errors import InputError
from spacy_weak.finetuning.target_updates import self_train, sharpen
from spacy_weak.finetuning.training_loop import Schedule, fine_tune, predict_logits
from spacy_weak.methods.papers.common.word_classifier import WordCnn
from spacy_weak.methods.papers.common.word_vectors import WordCorpus
from spacy_weak.methods.papers.conwea import method as conwea
from spacy_weak.methods.papers.conwea.method import ConWea
from spacy_weak.methods.papers.conwea.senses import find_senses, score_keywords
from spacy_weak.methods.papers.lotclass import substitutes
from spacy_weak.methods.papers.lotclass.method import LotClass
from spacy_weak.methods.papers.westclass.method import WeSTClass
from spacy_weak.methods.papers.westclass.von_mises_fisher import (
    expand_seed_words,
    generate_pseudo_documents,
    sample_directions,
)
from spacy_weak.utils.arrays import normalize_l2

pytestmark = pytest.mark.slow

ROWS = make_corpus((80, 80, 80))
CORPUS = [text for text, _ in ROWS]
KEYWORD_LABELS = [{"name": name, "keywords": words.split()[:2]} for name, words in TOPICS.items()]
SEEDS = st.integers(0, 1000)


@pytest.fixture
def methods(tiny_masked_lm_path, monkeypatch):
    """Each method by name, with settings for a short fit."""
    # The default of 50 substitutes would be half of the tiny model's vocabulary.
    monkeypatch.setattr(substitutes, "SUBSTITUTE_COUNT", 10)
    return {
        "westclass": WeSTClass(documents=100, steps=5),
        "conwea": ConWea(tiny_masked_lm_path, rounds=2),
        "lotclass": LotClass(tiny_masked_lm_path, matches=4, tuned_layers=1, epochs=1),
    }


@pytest.mark.parametrize("name", ["westclass", "conwea", "lotclass"])
def test_method_expands_keywords_reproducibly(tiny_encoder_path, methods, name):
    _, textcat = make_nlp_with_method(tiny_encoder_path, methods[name], labels=KEYWORD_LABELS)
    report = textcat.fit(CORPUS)
    assert report.method == name
    assert compute_pseudo_label_accuracy(report, ROWS) > 0.8
    for label, words in report.pseudo_labels.words.items():
        assert len(set(words) & set(TOPICS[label].split()[2:])) >= 3
    assert np.array_equal(textcat.fit(CORPUS).pseudo_labels.targets, report.pseudo_labels.targets)


@pytest.mark.parametrize("name", ["westclass", "conwea", "lotclass"])
def test_method_fits_tiny_corpus_with_multi_word_names(tiny_encoder_path, methods, name):
    labels = ["the_goal of a match", {"name": "food", "description": "An oven, and soup."}]
    nlp, textcat = make_nlp_with_method(tiny_encoder_path, methods[name], labels=labels)
    for texts in (["goal soup"], ["goal", "soup", "...", "时尚"]):
        textcat.fit(texts)
        assert np.isfinite(predict_scores(nlp)).all()


@pytest.mark.parametrize("name", ["westclass", "conwea"])
def test_names_absent_from_corpus_raise(tiny_encoder_path, methods, name):
    _, textcat = make_nlp_with_method(tiny_encoder_path, methods[name])
    with pytest.raises(InputError, match=r"found none for 'cooking', 'sports', 'weather'\. Add"):
        textcat.fit(TEXTS)


@pytest.mark.parametrize("name", ["westclass", "conwea"])
def test_examples_supply_seed_words(tiny_encoder_path, methods, name):
    _, textcat = make_nlp_with_method(tiny_encoder_path, methods[name])
    report = textcat.fit(CORPUS, examples=list(zip(PROBES, LABELS, strict=True)))
    assert compute_pseudo_label_accuracy(report, ROWS) > 0.9


def test_nearest_word_vector_has_same_topic():
    corpus = WordCorpus.from_words([text.split() for text in CORPUS], 1, ())
    word_topics = {word: name for name, words in TOPICS.items() for word in words.split()}
    vectors = corpus.train_word_vectors(0)[[corpus.vocabulary.index(word) for word in word_topics]]
    nearest_indices = np.argsort(-vectors @ vectors.T)[:, 1]
    topics = np.array(list(word_topics.values()))
    assert (topics[nearest_indices] == topics).all()


@pytest.mark.parametrize(
    "name", ["westclass", "conwea", "lotclass", "sstuning", "zerogen", "supergen", "fewgen"]
)
def test_other_label_raises_before_model_loads(tiny_encoder_path, name):
    with pytest.raises(InputError, match=f"The {name} method gives every text exactly one"):
        make_nlp(tiny_encoder_path, method=name, other="rest")[1].fit(TEXTS)


def test_conwea_reports_selected_and_rejected_senses(tiny_encoder_path, methods, monkeypatch):
    rows = [
        (f"{text} ladder" if label != "weather" and index % 2 else text, label)
        for index, (text, label) in enumerate(ROWS)
    ]
    labels = [
        dict(KEYWORD_LABELS[0], keywords=["ladder", "match", "goal", "coach"]),
        *KEYWORD_LABELS[1:],
    ]

    def assign_senses_by_label(*_):
        # The tiny model's vectors vary too little with context to be clustered into senses.
        senses = {("ladder", "cooking"): 1, ("ladder", "sports"): 2}
        tokens = [(word, label) for text, label in dict(rows).items() for word in text.split()]
        return np.array([senses.get(token, 0) for token in tokens])

    monkeypatch.setattr(conwea, "find_senses", assign_senses_by_label)
    _, textcat = make_nlp_with_method(tiny_encoder_path, methods["conwea"], labels=labels)
    report = textcat.fit([text for text, _ in rows])
    senses = [word for word in report.pseudo_labels.words["sports"] if "ladder" in word]
    rejected, selected = sorted(senses, key=lambda word: not word.startswith("not "))
    assert selected.removeprefix("ladder (").split(",")[0] in TOPICS["sports"]
    assert rejected.removeprefix("not ladder (").split(",")[0] in TOPICS["cooking"]
    assert rejected in report.to_html()


def test_find_senses_splits_only_words_with_distinct_contexts():
    rng = np.random.default_rng(0)
    clusters = np.repeat([0, 1, 2, 3], 30)
    vectors = rng.normal(size=(4, 16))[clusters] + 0.3 * rng.normal(size=(120, 16))
    senses = find_senses(vectors, clusters.clip(max=2), [0, 1, 2], [0], seed=0)
    assert not senses[:60].any()
    assert sorted([*set(senses[60:90]), *set(senses[90:])]) == [1, 2]


def test_keyword_score_is_zero_for_rare_and_universal_words():
    targets = np.eye(2).repeat(10, axis=0)
    term_counts = np.stack([targets[:, 0], np.ones(20), np.arange(20) < 3], axis=1)
    scores = score_keywords(csr_matrix(term_counts), targets)
    assert (scores > 0).tolist() == [[True, False, False], [False, False, False]]


@given(SEEDS, st.integers(2, 6), st.integers(6, 200))
def test_expanded_keywords_are_disjoint_extensions_of_seeds(seed, class_count, word_count):
    vectors = normalize_l2(np.random.default_rng(seed).normal(size=(word_count, 20)))
    keywords = expand_seed_words(vectors, [[label] for label in range(class_count)])
    assert [word_ids[0] for word_ids in keywords] == list(range(class_count))
    assert len(set(np.concatenate(keywords))) == sum(map(len, keywords))


def test_pseudo_documents_mix_class_words_with_background():
    rng = np.random.default_rng(0)
    vectors = normalize_l2(
        rng.normal(size=(3, 20)).repeat(60, axis=0) + 0.3 * rng.normal(size=(180, 20))
    )
    directions = sample_directions(vectors[:10], 200, rng)
    assert 0.8 < (directions @ normalize_l2(vectors[:10].mean(axis=0))).mean() < 0.99
    documents = generate_pseudo_documents(
        vectors, directions, np.eye(180)[-1], background_fraction=0.2, document_length=30, rng=rng
    )
    word_ids = np.concatenate(documents)
    assert (word_ids < 60).mean() == pytest.approx(0.8, abs=0.02)
    assert (word_ids == 179).mean() == pytest.approx(0.2, abs=0.02)


@given(SEEDS)
def test_word_cnn_logits_are_independent_of_batch(seed):
    rng = np.random.default_rng(seed)
    texts = [rng.integers(5, size=length) for length in rng.integers(9, size=4)]
    corpus = WordCorpus(list("abcde"), texts)
    model = WordCnn(rng.normal(size=(5, 8)).astype(np.float32), 3, seed)
    cpu = torch.device("cpu")
    expected = torch.cat([model(corpus.get_batch([row], cpu)) for row in range(4)])
    assert torch.allclose(model(corpus.get_batch(range(4), cpu)), expected, atol=1e-5)


@given(SEEDS)
def test_sharpen_breaks_ties_towards_minority_label(seed):
    posterior = np.random.default_rng(seed).dirichlet([8, 2], 50)
    posterior[0] = 0.5
    targets = sharpen(posterior)
    assert np.allclose(targets.sum(axis=1), 1)
    assert targets[0, 1] > targets[0, 0]


@pytest.fixture(scope="module")
def self_training_logits():
    """Logits before and after self-training. Rows 0 to 9 are examples that contradict the model."""
    corpus = WordCorpus(list("abc"), [np.array([word]) for word in [2] * 10 + [0, 1] * 20])
    initial_targets = np.array([[0.6, 0.4]] * 10 + [[0.7, 0.3], [0.3, 0.7]] * 20)
    schedule = Schedule(1e-2, epochs=0, batch_size=50, min_steps=120)
    model = WordCnn(np.eye(3, dtype="f"), 2, 0)
    model = fine_tune(model, corpus, np.arange(50), initial_targets, schedule, 0)
    self_trained_model = self_train(model, corpus, np.eye(2)[[1] * 10], schedule, 0)
    return predict_logits(model, corpus), predict_logits(self_trained_model, corpus)


def test_self_training_follows_example_labels(self_training_logits):
    _, logits = self_training_logits
    assert logits[9:12].argmax(axis=1).tolist() == [1, 0, 1]


def test_self_training_increases_margins(self_training_logits):
    initial_logits, logits = self_training_logits
    assert abs(np.diff(logits[10:12])).min() > 2 * abs(np.diff(initial_logits)).max()

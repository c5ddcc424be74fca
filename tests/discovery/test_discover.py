"""Label discovery without an LLM."""

import random

import numpy as np
import pytest
from support import LABELS, PROBES, TEXTS, TOPICS, make_corpus, make_nlp, predict_top_labels

from spacy_weak import InputError, discover_labels
from spacy_weak.algorithms.clustering import find_clusters
from spacy_weak.discovery.discover import discover_label_clusters
from spacy_weak.discovery.non_answers import find_non_answers
from spacy_weak.discovery.phrases import PhraseExtractor, PhraseIndex
from spacy_weak.labels import LabelSet
from spacy_weak.utils.arrays import normalize_l2

TOPIC_BY_WORD = {word: topic for topic, words in TOPICS.items() for word in words.split()}


@pytest.fixture
def discover(tiny_encoder_path):
    def run(texts, **options):
        return discover_label_clusters(texts, encoder=tiny_encoder_path, **options)

    return run


def get_topics(result):
    """Return each cluster's topic, and assert that its name and keywords have no other word."""
    topics = []
    for cluster in result.clusters:
        words = " ".join([cluster.name.replace("&", ""), *cluster.keywords]).split()
        content_words = set(words) - {"the", "and", "with", "a"}
        (topic,) = {TOPIC_BY_WORD[word] for word in content_words}
        topics.append(topic)
    return topics


def test_clusters_have_the_true_shares_and_typical_texts(discover):
    rows = make_corpus((75, 45, 30))
    result = discover(text for text, _ in rows)
    assert get_topics(result) == LABELS
    assert [cluster.share for cluster in result.clusters] == pytest.approx([0.5, 0.3, 0.2])
    for cluster, topic in zip(result.clusters, LABELS, strict=True):
        assert [dict(rows)[text] for text in cluster.typical_texts] == [topic] * 5


def test_records_are_ready_for_a_fit(tiny_encoder_path):
    records = discover_labels(TEXTS, encoder=tiny_encoder_path)
    assert all(list(record) == ["name", "description", "keywords", "share"] for record in records)
    nlp, textcat = make_nlp(tiny_encoder_path, labels=records)
    textcat.fit(TEXTS)
    assert [TOPIC_BY_WORD[name.split()[0]] for name in predict_top_labels(nlp, PROBES)] == LABELS


def test_label_count_gives_that_many_distinct_names(discover):
    assert len(LabelSet.parse(discover(TEXTS, label_count=12).to_records()).names) == 12


def test_input_order_changes_nothing(discover):
    assert discover(TEXTS) == discover(TEXTS[::-1])


def test_duplicates_count_towards_shares(discover):
    rain_text = next(text for text in TEXTS if "rain" in text)
    result = discover([*TEXTS, *[rain_text] * 80])
    assert (get_topics(result)[0], result.clusters[0].share) == ("weather", pytest.approx(0.6))


def test_large_corpus_is_sampled_with_its_shares(discover, monkeypatch):
    monkeypatch.setattr("spacy_weak.discovery.corpus.MAX_TEXTS", 150)
    result = discover((text for text, _ in make_corpus((300, 150, 50))), label_count=3)
    shares = [cluster.share for cluster in result.clusters]
    assert shares == pytest.approx([0.6, 0.3, 0.1], abs=0.08)


def test_handles_form_no_cluster_or_keyword(discover):
    rng = random.Random(0)
    handles = ["@gravel_ladder_whisper_elbow " * 2, "@umbrella_purple_fraction " * 2]
    texts = [rng.choice(handles) + text for text in TEXTS]
    assert sorted(get_topics(discover(texts))) == sorted(LABELS)


def test_signature_forms_no_cluster_or_keyword(discover):
    signature = ". This is an example of the purple umbrella ladder."
    texts = [text + signature if index % 2 else text for index, text in enumerate(TEXTS)]
    assert sorted(get_topics(discover(texts))) == sorted(LABELS)


def test_non_answers_go_to_a_catch_all_label(discover):
    result = discover([*TEXTS, *["n/a", "-", "None.", "no comment", "???", "12"] * 5, None, " "])
    assert sorted(get_topics(result)) == sorted(LABELS)
    assert result.non_answer_share == pytest.approx(0.2)
    assert LabelSet.parse(result.to_records()).names[-1] == "other"


def test_only_short_paraphrases_of_non_answers_are_ignored():
    texts = ["nichts zu melden", "zu teuer", "nichts zu melden, aber die Lieferung kam zu spät"]
    embeddings = np.array([[1.0, 0], [0, 1], [1, 0]])
    mask = find_non_answers(texts, embeddings, lambda _: np.array([[1.0, 0]]), "de")
    assert mask.tolist() == [True, False, False]


def test_rare_name_is_no_keyword(discover):
    texts = [text.replace("and", "and zxqvolt") for text in TEXTS if "rain" in text][:3]
    result = discover([*TEXTS, *texts], label_count=12)
    assert "zxqvolt" not in str(result.to_records())


@pytest.mark.parametrize(
    "labels",
    [
        LABELS[:2],
        [*LABELS[:2], "other"],
        [{"name": "sports", "share": 0.5}, {"name": "cooking", "share": 0.5}],
    ],
)
def test_existing_labels_leave_only_the_missing_topic(discover, labels):
    result = discover((text for text, _ in make_corpus((80, 80, 80))), labels=labels)
    assert get_topics(result) == ["weather"]
    assert len(LabelSet.parse(result.extend_labels(labels)).names) == len(labels) + 1


def test_one_existing_label_leaves_the_other_topics(discover):
    result = discover(TEXTS, labels=["sports"], label_count=2)
    assert sorted(get_topics(result)) == ["cooking", "weather"]


def test_complete_labels_get_no_proposal(discover):
    assert discover(TEXTS, labels=LABELS).to_records() == []


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        (TEXTS[:9] * 5, {}, "at least 10 distinct texts.*got 9"),
        ([str(number) for number in range(50)], {}, "at least 10 distinct texts.*got 0"),
        (TEXTS[0], {}, "list of texts"),
        (TEXTS, {"label_count": 1}, "`label_count`.*from 2 to 200"),
        (TEXTS, {"label_count": 61}, "two distinct texts per label"),
        (TEXTS, {"labels": "sports"}, "list of names"),
        (TEXTS, {"llm": "gpt"}, "`llm` to be an LLM"),
        (TEXTS, {"budget": 10}, "`llm` with `budget`"),
        (TEXTS, {"lang": "klingon"}, "language code"),
    ],
)
def test_invalid_input_is_refused(discover, texts, options, message):
    with pytest.raises(InputError, match=message):
        discover(texts, **options)


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        ("en", "My card was stolen! @bank see http://a.b/c", {"card was stolen", "card", "stolen"}),
        ("en", "I can't top up, ref AB12 or jo@mail.com", {"top", "top up", "ref"}),
        ("de", "Die Ampel ist defekt", {"Ampel", "Ampel ist defekt", "defekt"}),
        ("fr", "Où est l'aéroport ?", {"aéroport"}),
        ("zh", "我的信用卡", {"信用", "用卡", "信用卡"}),
    ],
)
def test_phrases_start_and_end_with_content_words(lang, text, expected):
    assert {phrase for phrase, _ in PhraseExtractor(lang).iter_phrases(text)} == expected


@pytest.mark.parametrize(
    ("lang", "texts", "expected"),
    [
        ("en", ["the direct debit", "a direct debit"], "direct debit"),
        ("zh", ["我的信用卡", "信用卡"], "信用卡"),
    ],
)
def test_fragment_of_a_fixed_phrase_is_no_candidate(lang, texts, expected):
    index = PhraseIndex(texts, PhraseExtractor(lang))
    assert [term for term in index.terms if term] == [expected]


@pytest.mark.parametrize("count", [2, 7, 33])
def test_cluster_count_of_separate_clusters_is_exact(count):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(count, 32)).repeat(15, axis=0)
    clusters = find_clusters(normalize_l2(centres + rng.normal(size=centres.shape) / 3))
    assert np.bincount(clusters).tolist() == [15] * count


def test_cluster_count_without_structure_is_moderate():
    points = normalize_l2(np.random.default_rng(0).normal(size=(800, 64)))
    assert 6 <= find_clusters(points).max() + 1 <= 22

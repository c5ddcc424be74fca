"""Sampling a large corpus, and hashing its n-grams."""

import random
import re
from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import HashingVectorizer
from support import make_corpus, make_nlp

from spacy_weak.features.ngram_counts import count_ngrams
from spacy_weak.labels import LabelSet
from spacy_weak.text.ngrams import UNSPACED_SCRIPTS
from spacy_weak.training.sampling import sample_corpus

LABELS = LabelSet.parse(["billing", "fraud and theft"], True, None)


def make_random_texts(count, seed=0):
    rng = random.Random(seed)
    return [" and ".join(f"w{rng.randrange(5000)}" for _ in range(8)) for _ in range(count)]


def test_sample_includes_rare_label_with_zero_weight():
    rare_texts = [f"{text} was a fraud" for text in make_random_texts(5, seed=1)]
    sample, unsampled = sample_corpus(
        Counter(make_random_texts(5000) + rare_texts), LABELS, 100, seed=0
    )
    assert len(sample) == 100
    assert len(unsampled) == 4905
    assert not sample.keys() & unsampled
    assert [sample[text] for text in rare_texts] == [0] * 5
    assert sum(weight == 0 for weight in sample.values()) == 5


def test_sample_downsamples_and_reweights_template():
    notice = "Your order has left our depot and will reach you within three working days. Number"
    notices = [f"{notice} {number}" for number in range(9000)]
    sample, _ = sample_corpus(Counter(notices + make_random_texts(1000)), LABELS, 400, seed=0)
    weights = [weight for text, weight in sample.items() if text.startswith(notice)]
    assert len(weights) < 200
    assert abs(sum(weights) / sum(sample.values()) - 0.9) < 0.04


def test_report_of_sampled_fit_covers_whole_corpus(tiny_encoder_path):
    texts = [text for text, _ in make_corpus((300, 50, 50))] + ["#", "%"]
    report = make_nlp(tiny_encoder_path, model={"max_texts": 150})[1].fit(texts)
    assert (report.texts_read, report.texts_used) == (402, 150)
    assert np.isclose(sum(report.shares.values()), 1)


def list_reference_ngrams(text):
    """List the n-grams that saved pipelines were fitted on."""
    words = re.findall(f"[^\\W{UNSPACED_SCRIPTS}]{{2,}}|[{UNSPACED_SCRIPTS}]", text.lower())
    trigrams = re.findall("(?=([\u0900-\u109f\u1780-\u17ff\uac00-\ud7af]{3}))", text)
    pairs = [f"{first} {second}" for first, second in pairwise(words)]
    return words + pairs + [f"#{trigram}" for trigram in trigrams]


@given(
    st.lists(st.text() | st.text("aB_9 é中ภİ.\n", max_size=80), min_size=1),
    st.sampled_from([0, 900]),
)
def test_ngram_hashes_match_scikit_learn(texts, extra_text_count):
    texts = [*texts, "x" * 70 + " y z2", *make_random_texts(extra_text_count)]
    hasher = HashingVectorizer(
        n_features=2**30, analyzer=list_reference_ngrams, alternate_sign=False, norm=None
    )
    actual, expected = count_ngrams(texts), hasher.transform(texts)
    for attribute in ("indptr", "indices", "data"):
        assert np.array_equal(getattr(actual, attribute), getattr(expected, attribute))

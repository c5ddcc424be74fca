import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacy_weak.text.passage_selection import PassageSelector

PADDING = "We went for a walk by the river and fed the ducks. " * 30
REQUEST = "Please refund my order."
ESSAY = "A refund is due when an order is late or broken. " * 30


def score_relevance(passages):
    return np.array([1.0 if "refund" in passage else -1.0 for passage in passages])


def fail_if_called(passages):
    pytest.fail("No text should have been searched.")


def test_padded_text_is_reduced_to_relevant_passage():
    selector = PassageSelector.from_texts([REQUEST] * 50, fail_if_called)
    assert selector.select_passages(f"{PADDING}{REQUEST} {PADDING}", score_relevance) == REQUEST


@pytest.mark.parametrize("text", [PADDING, ESSAY], ids=["none relevant", "all relevant"])
def test_long_text_without_padding_is_unchanged(text):
    selector = PassageSelector.from_texts([REQUEST] * 50, fail_if_called)
    assert selector.select_passages(text, score_relevance) == text


def test_short_text_is_not_searched():
    selector = PassageSelector.from_texts([REQUEST] * 50, fail_if_called)
    assert (
        selector.select_passages(PADDING[:500] + REQUEST, fail_if_called) == PADDING[:500] + REQUEST
    )


def test_thresholds_round_trip_through_saved_keys():
    saved = {"typical": 40, "long": 1200}
    assert PassageSelector.from_dict(saved).to_dict() == saved


def test_unpadded_long_texts_raise_search_threshold():
    selector = PassageSelector.from_texts([REQUEST] * 50 + [ESSAY, ESSAY * 2], score_relevance)
    assert selector.select_passages(PADDING + REQUEST, fail_if_called) == PADDING + REQUEST
    assert selector.select_passages(PADDING * 2 + REQUEST, score_relevance) == REQUEST


def test_padded_corpus_is_searched():
    selector = PassageSelector.from_texts([PADDING + REQUEST] * 20, score_relevance)
    assert selector.typical == len(REQUEST)
    assert selector.select_passages(PADDING + REQUEST, score_relevance) == REQUEST


TEXT_BATCHES = st.lists(st.text("ab .!?\n", min_size=1, max_size=90), min_size=1, max_size=6)


def predict_logits(texts):
    return np.array([[text.count("a") / len(text), len(text)] for text in texts])


@given(TEXT_BATCHES)
def test_max_pooling_never_lowers_a_logit(texts):
    pooled = PassageSelector(typical=12).max_pool_logits(texts, predict_logits)
    assert (pooled >= predict_logits(texts)).all()


@given(TEXT_BATCHES)
def test_max_pooling_is_independent_of_batch(texts):
    selector = PassageSelector(typical=12)
    expected = np.vstack([selector.max_pool_logits([text], predict_logits) for text in texts])
    assert (selector.max_pool_logits(texts, predict_logits) == expected).all()

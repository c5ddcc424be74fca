import numpy as np
import pytest

from spacy_weak.features.phrase_evidence import find_evidence_phrases

# Logits for two labels and for "none of them".
LOGITS = {
    "disk message": [4, 0, 0],
    "login message": [0, 5, 0],
    "weak message": [-0.5, -2, 0],
    "signature": [1, 0, 0],
    "department": [9, 0, 0],
    "host name": [-1, -1, 0],
    "vague remark": [0.5, 0, 0],
    "request": [0, 3, 0],
}
MESSAGES = {"disk message", "login message"}


def score_texts(texts):
    return np.array([LOGITS[text] for text in texts])


def find_retained_phrases(phrases_by_text, remainder, score=score_texts):
    rows = phrases_by_text * 20
    phrases = sorted({phrase for row in rows for phrase in row})
    occurrences = np.array([[phrase in row for row in rows] for phrase in phrases])
    keep_mask = find_evidence_phrases(phrases, occurrences, [remainder] * len(rows), score)
    return set(np.array(phrases)[keep_mask])


@pytest.mark.parametrize("remainder", ["host name", "vague remark"])
def test_signature_shared_by_messages_is_removed(remainder):
    rows = [[message, *ending] for message in sorted(MESSAGES) for ending in ([], ["signature"])]
    assert find_retained_phrases(rows, remainder) == MESSAGES


def test_irrelevant_message_is_retained_in_templated_corpus():
    rows = [["disk message"], ["login message"]] * 2 + [["weak message"]]
    rows += [["disk message", "login message"]]
    assert "weak message" in find_retained_phrases(rows, "host name")


def test_message_is_retained_despite_higher_scoring_footer():
    rows = [["disk message", "department"], ["login message", "department"]] * 9 + [[]]
    assert find_retained_phrases(rows, "host name") >= MESSAGES


def test_a_phrase_is_removed_where_the_remainders_have_evidence():
    assert not find_retained_phrases([["department"], ["signature"], []], "request")


def test_a_phrase_in_every_text_is_removed():
    assert not find_retained_phrases([["department"]], "host name")


def test_meaningless_names_justify_removing_only_universal_phrases():
    rows = [[message, "signature"] for message in sorted(MESSAGES)]
    assert find_retained_phrases(rows, "host name", score=None) == MESSAGES

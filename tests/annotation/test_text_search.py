"""The excerpts of search results."""

import pytest

from spacy_weak.annotation.api.text_search import build_excerpt


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("Late bag, late crew", "LATE crew", ["Late", "late", "crew"]),
        ("Große Straße 5", "strasse", ["Straße"]),
        ("cost (a+b)", "(a+", ["(a+"]),
        ("refunded", "refund funded", ["refunded"]),
        (f"{'filler ' * 500}refund{' filler' * 500}", "refund", ["refund"]),
    ],
    ids=["case", "casefold", "punctuation", "overlap", "long"],
)
def test_excerpt_marks_matches(text, query, expected):
    segments = build_excerpt(text, query)
    assert [segment for segment, is_match in segments if is_match] == expected
    excerpt = "".join(segment for segment, _ in segments).strip("…")
    assert excerpt in text
    assert len(excerpt) <= 400

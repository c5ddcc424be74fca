import pytest
from hypothesis import given
from hypothesis import strategies as st

from spacy_weak.explanations.alignment import align_characters
from spacy_weak.text.cleaning import Cleaner

FRAGMENTS = ["<p>", "</p>", "a", "b ", " ", "👍", "⭐", "&amp;", "&nbsp;", "<b>", "<", "\n"]


@given(st.lists(st.sampled_from(FRAGMENTS)))
def test_every_cleaned_character_has_a_span_in_the_original(fragments):
    text = "a" + "".join(fragments)
    cleaned = Cleaner("en")(text)
    spans = align_characters(cleaned, text)
    assert len(spans) == len(cleaned)
    assert all(0 <= start < end <= len(text) for start, end in spans)


def test_repeated_table_cells_align_with_their_rows():
    row = "<tr><td>td</td><td>R&amp;D 👍</td></tr>"
    row_count = 1200
    text = f"<table>{row * row_count}</table>"
    cleaned = Cleaner("en")(text)
    spans = align_characters(cleaned, text)
    starts = [spans[index][0] for index in range(len(cleaned)) if cleaned.startswith("td", index)]
    assert starts == [len("<table><tr><td>") + index * len(row) for index in range(row_count)]


@pytest.mark.parametrize(
    ("prefix", "text", "cleaned", "suffix"),
    [
        ("Fill in the form.\n", "the goal was late", "the goal was late", "\nSent by the club"),
        ("😂 ", "goal", "face with tears of joy goal", "\nSent with joy"),
    ],
)
def test_words_do_not_align_with_removed_boilerplate(prefix, text, cleaned, suffix):
    spans = align_characters(cleaned, prefix + text + suffix)
    assert spans[cleaned.index(text)][0] == len(prefix)
    assert spans[-1][1] == len(prefix + text)

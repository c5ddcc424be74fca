import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_nlp

from spacy_weak.inference.rule_matcher import RuleMatcher, collapse_whitespace
from spacy_weak.labels import LabelSet

# ruff: noqa: RUF001


def find_matched_texts(phrase, text, lang="en"):
    rules = RuleMatcher(LabelSet.parse([{"name": "a", "patterns": [phrase]}, "b"]), lang)
    return [
        collapse_whitespace(text)[start:end]
        for _, start, end in rules.find_matches([text]).get(0, [])
    ]


@pytest.mark.parametrize(
    ("phrase", "prefix", "expected", "suffix"),
    [
        ("won't start", "It ", "won’t start", ""),
        ("won’t start", "", "WON'T start", "!"),
        ("won't start", "", "won`t start", ""),
        ("won't start", "", "won´t start", ""),
        ('"gold" tier', "the ", "“Gold” tier", ""),
        ("wi-fi", "no ", "Wi‑Fi", "—again"),
        ("pay - later", "", "pay—later", ""),
        ("pay—later", "", "pay -- later", ""),
        ("wait...", "", "wait…", ""),
        ("breach", "[P1][", "breach", "]"),
        ("refund", "hello,", "refund", ".thanks"),
        ("refund", "return/", "refund", "😡"),
        ("refund", "_", "refund", "_"),
        ("refund", "the ", "refund", "’s late"),
        ("annulation", "l’", "annulation", ""),
        ("Option C", "Take ", "Option C", "."),
        ("Acme", "", "Acme", "™"),
        ("résumé", "e\u0301 ﬁ ", "re\u0301sume\u0301", " sent"),
        ("re\u0301sume\u0301", "é ", "RÉSUMÉ", ""),
        ("việt", "", "viê\u0323t", ""),
        ("refund", "\u200b ", "re\u00adfund", "\u200b"),
        ("vpn", "我的", "ＶＰＮ", "坏了"),
        ("ガス", "の", "ｶﾞｽ", "が"),
        ("คืนเงิน", "ขอ", "คืนเงิน", "ครับ"),
        ("straße", "ß ", "STRASSE", ""),
        ("iptal", "", "İPTAL", ""),
        ("kayıp", "", "KAYIP", ""),
        ("❤", "love", "❤", "\ufe0f"),
        ("--", "a ", "—", " b"),
        ("c++", "in ", "C++", "."),
        ("example.com", "help@", "example.com", ""),
        ("no no", "piano ", "no no", ""),
    ],
)
def test_phrase_matches_typographic_variant_at_original_offsets(phrase, prefix, expected, suffix):
    assert find_matched_texts(phrase, prefix + expected + suffix) == [expected]


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.parametrize(
    ("phrase", "text"),
    [
        ("fund", "refund funds fund_id re\u00adfund"),
        ("won", "It won’t start"),
        ("re", "you're late"),
        ("resume", "re\u0301sume\u0301 resume\u0301 resumé"),
        ("500", "1,500 or 500.25 or 5000"),
        ("1.5", "1. 5 items"),
        ("log in", "login"),
        ("login", "log in"),
        ("c", "C++ and R&C"),
        ("billing", "billing@example.com https://example.com/billing"),
        ("कम", "कमी"),
        ("하", "한"),
        ("か", "が"),
        ("\u200b", "any text"),
    ],
)
def test_phrase_does_not_match_inside_longer_word(phrase, text, lang):
    assert not find_matched_texts(phrase, text, lang)


@given(
    st.text(
        st.characters(categories=["Ll", "Lu", "Lo", "Nd", "P"], max_codepoint=0xFFFF), min_size=1
    ),
    st.sampled_from(["NFC", "NFD"]),
)
def test_phrase_matches_its_unicode_normal_forms(phrase, form):
    variant = unicodedata.normalize(form, phrase)
    assert variant in find_matched_texts(phrase, f"é {variant} é")


def test_explanation_quotes_match_as_typed(tiny_encoder_path):
    labels = [{"name": "sports", "patterns": ["can't play", "café"]}, "cooking"]
    _, textcat = make_nlp(tiny_encoder_path, labels=labels)
    label = textcat.explain("ﬁne soup…  [Can’t play][cafe\u0301]").labels[0]
    assert (label.label, label.score, label.matched) == ("sports", 1, ["Can’t play", "cafe\u0301"])

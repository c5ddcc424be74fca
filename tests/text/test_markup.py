import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llm_server import DESCRIBED_LABELS, get_request_text
from support import LABELS, TEXTS, make_nlp

from spacy_weak import LLM
from spacy_weak.text import markup
from spacy_weak.text.cleaning import Cleaner, strip_markup

WORDS = st.text("abcipé中7", min_size=1, max_size=6).map("w{}".format)
# Typed by a user and exported without escaping.
PROSE_TEMPLATES = [
    *("{}", "{} < 3", "x<{}", "a<b {}", "a<b {} c>d", "<{}>", "List<{}>", "<{}@example.com>"),
    *("{} <3", "</ {}", "<? {}", "<! {}", "<!-- {}", '"{}', "it's {}", "{} >", "R&{}", "&not{}"),
    *(f"<{name}> {{}}" for name in ("style", "script", "title", "textarea", "template", "label")),
]
MARKUP_TEMPLATES = [
    *("{}<br>", "<p>{}</p>", "<div class=a>{}</div>", "<ul><li>{}</ul>", "<b>{}</b> "),
    *("<table><tr><td nowrap>{}<td></table>", "<section>{}</section>", "{}<img src='a>b'> "),
    *('<a href="?a=1&b=2"target="_top">{}</a> ', "<style>p {{top: 0}}</style>{}<hr/>"),
]


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(WORDS, st.sampled_from(PROSE_TEMPLATES), st.sampled_from(MARKUP_TEMPLATES)),
        min_size=1,
        max_size=6,
    ),
    st.booleans(),
)
def test_cleaning_preserves_every_visible_word(fragments, is_escaped):
    lines = [prose.format(word) for word, prose, _ in fragments]
    text = "".join(
        template.format(html.escape(line) if is_escaped else line)
        for line, (_, _, template) in zip(lines, fragments, strict=True)
    )
    expected = re.findall(r"\w+", " ".join(lines))
    assert re.findall(r"\w+", Cleaner("en")(f"{text}<br>")) == expected


@pytest.mark.parametrize(
    "line", ["It fails if x<y holds. Steps: none", "Our <style> rule hides the cart", "?a&copy=1"]
)
def test_literal_characters_next_to_tag_are_preserved(line):
    assert strip_markup(f"{line}<br>Please help") == f"{line}\nPlease help"


def test_email_markup_is_removed_completely():
    text = (
        '<?xml version="1.0"?><!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0//EN">'
        '<html xmlns:o="urn:office"><head><meta charset=utf-8><title>Mail</title>'
        "<!--[if mso]><xml><o:Size>96</o:Size></xml><![endif]--><script>if (a<b) f()</script>"
        "</head><BODY lang=EN-US style='margin:0'><p class=MsoNormal><![if !lists]>Hello<![endif]>"
        '<o:p></o:p></p><table border cellpadding=0 width="100%"><tr><td\nalign = "left">'
        '<img alt src="a.png" />world</td></tr></table></BODY></html>'
    )
    assert strip_markup(text) == "Hello\nworld"


@pytest.mark.parametrize(
    "attribute", ['style="display:none"', "style='top:0; DISPLAY : None !important'", "hidden"]
)
def test_hidden_elements_are_dropped(attribute):
    text = f'<div {attribute}>a <b {attribute}>b</b> c</div><p style="border:none">visible</p>'
    assert strip_markup(text) == "visible"


@pytest.mark.parametrize(
    "tags", ["<div>", "<div><object></div></object>", "<ul><li>", "<b id=1><p>", "<li><dd>"]
)
def test_deep_nesting_is_flattened_without_losing_words(tags, monkeypatch):
    parser_class = markup.LexborHTMLParser
    depths = []

    def parse_and_record_depth(source):
        page = parser_class(source)
        node = page.css_first("img")
        depth = 0
        while node := node.parent:
            depth += 1
        depths.append(depth)
        return page

    monkeypatch.setattr(markup, "LexborHTMLParser", parse_and_record_depth)
    text = f"first{tags * 3000}middle<img src=a><br>last"
    assert strip_markup(text).split() == ["first", "middle", "last"]
    assert depths[0] < 3 * markup.MAX_DEPTH


def test_a_long_shallow_document_is_not_flattened():
    text = "<div><p>a<br></div>" * 1000 + "<div hidden>b</div>"
    assert strip_markup(text).split() == ["a"] * 1000


def test_patterns_match_words_after_a_literal_bracket(tiny_encoder_path):
    nlp, _ = make_nlp(
        tiny_encoder_path, labels=[{"name": "sports", "patterns": ["derby"]}, *LABELS[1:]]
    )
    assert nlp("soup oven a<b garlic derby<br>butter").cats["sports"] > 0.99


@pytest.mark.parametrize(
    ("clean", "template"), [(True, "if a<b {}\nR&D"), (False, "if a<b {}<br>R&amp;D")]
)
def test_llm_receives_visible_text_or_raw_text_by_clean_setting(
    tiny_encoder_path, server, clean, template
):
    texts = [f"if a<b {text}<br>R&amp;D" for text in TEXTS]
    make_nlp(tiny_encoder_path, labels=DESCRIBED_LABELS, clean=clean)[1].fit(
        texts, oracle=LLM("small", server.url), budget=10
    )
    sent_texts = set(map(get_request_text, server.requests))
    assert sent_texts
    assert sent_texts <= set(map(template.format, TEXTS))

import pickle

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from spacy_weak.text.doc_utils import get_doc_text, has_text

CONFIG = {"nlp": {"tokenizer": {"@tokenizers": "spacy-weak.QuickTokenizer.v1"}}}
FRAGMENTS = [
    *"aZé5.,-'\"($%/ \n",
    "km",
    "US",
    "cannot",
    "n't",
    "gonna",
    "www.a.org",
    ":)",
    "zB",
    "  ",
]
FRAGMENTS += ["Rp", "RM"]
# A lone surrogate, and long runs without spaces.
IRREGULAR_TEXT = f" so\ud83d {'!' * 1000}  {'(a' * 300}\n{'好' * 513} "


@pytest.mark.parametrize("lang", ["en", "de", "el", "id", "ms"])
@pytest.mark.slow
def test_tokens_equal_default_tokenizer_output(lang, tmp_path):
    default_nlp = spacy.blank(lang)
    copies = [spacy.blank(lang, config=CONFIG)]
    # These two take seconds to build, and use the same tokenizer class as Greek.
    if lang not in ("id", "ms"):
        copies[0].to_disk(tmp_path)
        copies += [spacy.load(tmp_path), pickle.loads(pickle.dumps(copies[0]))]

    @given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join))
    def check_tokens(text):
        for nlp in copies:
            assert get_doc_text(nlp(text)) == text
            assert [(t.text, t.norm_) for t in nlp(text)] == [
                (t.text, t.norm_) for t in default_nlp(text)
            ]

    check_tokens()


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.cfg")), ids=lambda path: path.stem)
def test_shipped_config_uses_quick_tokenizer(path):
    assert spacy.util.load_config(path)["nlp"]["tokenizer"] == CONFIG["nlp"]["tokenizer"]


@pytest.mark.parametrize("lang", ["en", "el", "zh", "ja"])
def test_long_runs_are_tokenized_in_chunks(lang):
    nlp = spacy.blank(lang, config=CONFIG)
    searched_lengths = []
    search = nlp.tokenizer.prefix_search
    nlp.tokenizer.prefix_search = lambda text: searched_lengths.append(len(text)) or search(text)
    nlp(IRREGULAR_TEXT)
    assert max(searched_lengths) == 256


@pytest.mark.parametrize("lang", ["en", "el", "zh", "ja"])
def test_chunked_doc_preserves_offsets_around_surrogates(lang):
    nlp = spacy.blank(lang, config=CONFIG)
    doc = nlp(IRREGULAR_TEXT)
    assert doc.text == IRREGULAR_TEXT.replace("\ud83d", "\ufffd")
    assert not doc.has_annotation("SENT_START")
    assert get_doc_text(doc) == IRREGULAR_TEXT.replace("\ud83d", "")
    assert has_text(doc)
    assert not has_text(nlp("\ud83d"))

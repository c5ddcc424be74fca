import json
import random

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    LABELS,
    PROBES,
    TEXTS,
    make_corpus,
    make_model_config,
    make_nlp,
    predict_scores,
    read_saved_bytes,
)

from spacy_weak import InputError
from spacy_weak.features.boilerplate_detection import find_boilerplate
from spacy_weak.text.cleaning import Cleaner

NOTICE = "This mail is private. If it is not for you, please delete it."
SIGNATURE = "With architecture regards,\nOdalys Brenwick\nHead of the sales team\n+44 3035550177"
WRAPPERS = {
    "notice": lambda text, number: f"{text}\n\n--\n{NOTICE}",
    "glued": lambda text, number: f"{text} Sent from my phone",
    "name": lambda text, number: f"{text}\n{SIGNATURE}",
    "form": lambda text, number: (
        f"Web form\nOrder no: {1000 + number}\nMessage: {text}\nI agree: yes"
    ),
    "markup": lambda text, number: f"<html><style>p {{color: red}}</style><p>{text}</p></html>",
}
DISTINCT_TEXTS = list(dict.fromkeys(TEXTS))


def learn_cleaner(texts):
    """Return the cleaner for `texts`, and the phrases that it removes."""

    def is_public(words):
        return np.array([word not in ("odalys", "brenwick") for word in words])

    boilerplate, ignored = find_boilerplate({t: texts.count(t) for t in texts}, is_public)
    return Cleaner("en", boilerplate), ignored


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("<div>Fish &amp; <b>chi</b>ps<br>to go</div><script>x()</script>", "Fish & chips\nto go"),
        ("it&#39;s late &lt;3", "it's late <3"),
        ("my order 👍🏽👍", "my order thumbs up"),
        ("my order 👎", "my order thumbs down"),
        *((text, text) for text in ("List<int> if a < b > c", "Acme™ <ACM> R&D ?a&copy=1")),
        ("<p>&nbsp;</p>", ""),
    ],
)
def test_cleaner_converts_markup_or_emoji_to_plain_text(text, cleaned):
    assert Cleaner("en")(text) == cleaned


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("⭐ tent", "1 star tent"),
        ("⭐⭐⭐⭐⭐ tent", "5 star tent"),
        ("food ⭐\ufe0f ⭐\ufe0f staff ⭐⭐", "food 2 star staff 2 star"),
        ("4⭐ tent", "4 star tent"),
    ],
)
def test_star_ratings_keep_their_count(text, expected):
    assert Cleaner("en")(text) == expected


def test_emoji_names_use_pipeline_language():
    assert Cleaner("de")("👍") == "daumen hoch"


@settings(max_examples=15)
@given(st.integers(0, 999), st.sets(st.sampled_from(sorted(WRAPPERS)), min_size=1, max_size=3))
def test_restored_cleaner_removes_boilerplate_from_unseen_text(seed, wrapper_names):
    rng = random.Random(seed)
    wrappers = [WRAPPERS[name] for name in sorted(wrapper_names)]
    texts = [text for text, _ in make_corpus((70, 70, 70), seed)]
    cleaner, _ = learn_cleaner(
        [rng.choice(wrappers)(text, number) for number, text in enumerate(texts)]
    )
    restored = Cleaner.from_dict(json.loads(json.dumps(cleaner.to_dict())), "en")
    assert {restored(wrap(PROBES[0], 7777)) for wrap in wrappers} == {PROBES[0]}


def test_frequent_standalone_message_is_not_boilerplate():
    message = "Where is my order today?"
    texts = [
        *DISTINCT_TEXTS,
        *[message] * 10,
        *(f"{text}. {message}" for text in DISTINCT_TEXTS[:30]),
    ]
    assert not learn_cleaner(texts)[1]


def test_topic_specific_phrase_is_not_boilerplate():
    texts = [
        f"{text}\nFinal score at the end" if label == "sports" else text
        for text, label in dict(make_corpus()).items()
    ]
    assert not learn_cleaner(texts)[1]


@pytest.mark.parametrize("quote", ["{}\n> {}", "{}\nOn Monday you wrote:\n{}"])
def test_quoted_message_is_not_boilerplate(quote):
    quoted_text = "I now live at Baker Street in London"
    texts = [
        *DISTINCT_TEXTS,
        quoted_text,
        *(quote.format(text, quoted_text) for text in DISTINCT_TEXTS[:15]),
    ]
    assert learn_cleaner(texts)[0](f"goal\n{quoted_text}") == f"goal\n{quoted_text}"


def test_saved_boilerplate_is_independent_of_private_words(tiny_encoder_path):
    saved = []
    for signature in (SIGNATURE, SIGNATURE.replace("Odalys", "Quenby").replace("555", "777")):
        # The tiny vocabulary has few words.
        signature = signature.replace("Head of the sales team", "this is an example of the topic")
        nlp, textcat = make_nlp(tiny_encoder_path)
        assert textcat.fit([f"{text}\n{signature}" for text in DISTINCT_TEXTS]).ignored
        saved.append(textcat.cfg["cleaning"])
    assert saved[0] == saved[1]
    assert b"example of" not in nlp.to_bytes()


@pytest.mark.parametrize("architecture", ["Cascade", "WordPieces", "TunedTransformer"])
@pytest.mark.slow
def test_fit_on_wrapped_corpus_equals_fit_on_plain_corpus(
    tiny_encoder_path, tiny_masked_lm_path, tmp_path, architecture
):
    def wrap(text):
        return f"<p>{text}</p><p>This text is about the topic of cooking.</p>"

    model = make_model_config(architecture, tiny_encoder_path, tiny_masked_lm_path)
    plain_nlp, plain_textcat = make_nlp(model=model)
    nlp, textcat = make_nlp(model=model)
    plain_textcat.fit(DISTINCT_TEXTS)
    report = textcat.fit(map(wrap, DISTINCT_TEXTS))
    assert [(phrase.text, phrase.share) for phrase in report.ignored] == [
        ("This text is about the topic of cooking", 1)
    ]
    assert report.ignored[0].text in str(report)
    assert report.ignored[0].text in report.to_html()
    assert report.pseudo_labels.texts == list(map(wrap, DISTINCT_TEXTS))
    nlp.to_disk(tmp_path)
    assert b"topic of cooking" not in read_saved_bytes(tmp_path)
    loaded = spacy.load(tmp_path)
    wrapped = list(map(wrap, PROBES))
    # The word piece table lowers the weights of boilerplate tokens instead of removing them.
    tolerance = 0.01 if architecture == "WordPieces" else 1e-4
    assert predict_scores(loaded, wrapped) == pytest.approx(
        predict_scores(plain_nlp, PROBES), abs=tolerance
    )
    assert loaded(wrapped[0]).text == wrapped[0]


def test_report_lists_texts_that_are_equal_after_cleaning(tiny_encoder_path):
    texts = [*DISTINCT_TEXTS, f"<p>{DISTINCT_TEXTS[0]}</p>"]
    textcat = make_nlp(tiny_encoder_path)[1]
    report = textcat.fit(texts, examples=[(f"<b>{PROBES[0]}</b>", LABELS[0])])
    assert set(report.pseudo_labels.texts) == {*texts, f"<b>{PROBES[0]}</b>"}
    assert textcat.get_fingerprints("examples").contains([f"<b>{PROBES[0]}</b>"]).all()


def test_no_clean_option_disables_cleaning(cli, tiny_encoder_path, tmp_path):
    (tmp_path / "texts.txt").write_text(
        "\n".join(f"{t}. This is an example." for t in DISTINCT_TEXTS)
    )
    args = ["weak", "train", tmp_path / "texts.txt", tmp_path / "model", "--no-report"]
    args += [
        "--labels",
        ",".join(LABELS),
        "--components.weak_textcat.model.encoder",
        tiny_encoder_path,
    ]
    assert "Ignored as boilerplate" in cli(*args)
    assert "Ignored as boilerplate" not in cli(*args, "--no-clean")
    scores = predict_scores(
        spacy.load(tmp_path / "model"), ["goal", "goal <style>soup oven</style>"]
    )
    assert abs(scores[0] - scores[1]).max() > 0.1


def test_markup_without_visible_text_counts_as_empty(tiny_encoder_path, fitted_nlp):
    blank = "<html><p>&nbsp;</p></html>"
    nlp, textcat = make_nlp(tiny_encoder_path)
    report = textcat.fit([blank, *TEXTS], examples=[(blank, "sports")])
    assert report.texts_read == len(TEXTS)
    assert predict_scores(nlp) == pytest.approx(predict_scores(fitted_nlp))
    assert not any(nlp(blank).cats.values())
    assert not textcat.explain(blank).labels
    with pytest.raises(InputError, match="corpus is empty"):
        textcat.fit([blank])


def test_explanation_offsets_refer_to_original_text(fitted_nlp):
    text = '<style>goal {}</style><p class="goal">Soup &amp; a <b>goal</b> with the coach 👍</p>'
    (label,) = fitted_nlp.get_pipe("weak_textcat").explain(text, top=1).labels
    assert label.label == "sports"
    assert label.score == pytest.approx(fitted_nlp(text).cats["sports"])
    assert all(text[span.start : span.end] == span.text for span in label.spans)
    starts = {span.text: span.start for span in label.supporting}
    assert (starts["goal"], starts["coach"]) == (text.index("goal</b>"), text.index("coach"))
    assert [span.text for span in label.spans].count("👍") == 1


@given(st.lists(st.text("a é\u2013中😀\u231a&;<p>", max_size=8), max_size=5))
def test_clean_texts_equals_cleaning_each_text(texts):
    assert Cleaner("en").clean_texts(texts) == list(map(Cleaner("en"), texts))

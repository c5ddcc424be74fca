"""The contents of a fit report, as data and as HTML."""

import html
import json
from dataclasses import replace

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import DocBin
from spacy.training import Example
from support import (
    LABELS,
    PROBES,
    TEXTS,
    TOPICS,
    make_corpus,
    make_method_config,
    make_nlp,
    predict_top_labels,
)

from spacy_weak.algorithms.pseudo_labels import PseudoLabels
from spacy_weak.errors import InputError
from spacy_weak.report.corpus_analysis import ConfusedPair, LabelSummary, MapPoint, ScoredText
from spacy_weak.report.keyword_extraction import KeywordExtractor
from spacy_weak.utils.formatting import truncate_text


@pytest.fixture(scope="module")
def report(tiny_encoder_path):
    return make_nlp(tiny_encoder_path)[1].fit(TEXTS)


def test_label_summary_lists_texts_of_that_label(report):
    gold = dict(make_corpus())
    assert sorted(label.name for label in report.labels) == sorted(LABELS)
    for label in report.labels:
        assert len(label.words) == 10
        assert set(label.words) <= set(TOPICS[label.name].split())
        assert [gold[item.text] for item in label.typical + label.doubtful] == [label.name] * 6
        assert label.doubtful[0].score <= min(item.score for item in label.typical)
    assert not report.groups
    assert not report.confusions


def test_map_neighbours_share_label(report):
    coordinates = np.array([(point.x, point.y) for point in report.map])
    labels = np.array([point.label for point in report.map])
    distances = np.linalg.norm(coordinates[:, None] - coordinates, axis=2) + 9 * np.eye(
        len(coordinates)
    )
    assert (labels[distances.argmin(axis=1)] == labels).mean() > 0.95
    assert (coordinates.min(), coordinates.max()) == (0, 1)


def test_to_dict_includes_training_statistics(report):
    data = json.loads(json.dumps(report.to_dict()))
    assert len(data["pool_sizes"]) == len(data["agreements"]) == 3
    assert min(data["agreements"]) > 0.9
    assert {"Reading", "Encoding", "Labelling", "Training"} <= set(data["stages"])
    assert 0 < sum(data["stages"].values()) <= data["seconds"]
    assert data["labels"][0]["typical"][0]["text"] in TEXTS


@pytest.mark.parametrize("settings", [{}, {"other": "rest"}, {"exclusive": False}])
def test_missing_category_is_reported_as_group(tiny_encoder_path, settings):
    gold = dict(make_corpus((80, 80, 80)))
    report = make_nlp(tiny_encoder_path, labels=LABELS[:2], **settings)[1].fit(list(gold))
    group = report.groups[0]
    assert np.mean([gold[text] == "weather" for text in group.texts]) > 0.9
    assert set(group.words[:5]) <= set(TOPICS["weather"].split())
    assert group.words[0] in report.to_html().partition('id="groups"')[2].partition("</section")[0]


def test_indistinguishable_labels_are_confused_pair(tiny_encoder_path):
    gold, textcat = (
        dict(make_corpus()),
        make_nlp(tiny_encoder_path, labels=[*LABELS, "tournament"])[1],
    )

    def split_sports_evenly(task):
        labels = [gold[text] for text in task.texts]
        names = [name.replace("tournament", "sports") for name in task.labels.names]
        label_mask = np.array(labels)[:, None] == names
        targets = label_mask / label_mask.sum(axis=1, keepdims=True)
        return PseudoLabels(task.texts, targets, np.ones(len(labels)))

    textcat.method = split_sports_evenly
    (pair,) = textcat.fit(TEXTS).confusions
    assert pair.labels == ("sports", "tournament")
    assert pair.share > 0.9
    assert (pair.text_count, pair.ambiguous_count) == (40, round(40 * pair.share))
    assert {gold[text] for text in pair.texts} == {"sports"}


def test_empty_label_is_listed_with_advice(tiny_encoder_path):
    page = (
        make_nlp(tiny_encoder_path)[1].fit(text for text, _ in make_corpus((60, 60, 0))).to_html()
    )
    section = page.partition('id="empty"')[2].partition("</section>")[0]
    assert "weather" in section
    assert "sports" not in section
    assert "reword" in section


@pytest.mark.parametrize("name", ["other", "neither"])
def test_empty_catch_all_label_is_not_reported(tiny_encoder_path, name):
    report = make_nlp(tiny_encoder_path, labels=[*LABELS, name])[1].fit(TEXTS)
    report = replace(report, shares=dict.fromkeys(LABELS, 1 / 3) | {name: 0.0})
    assert report.nearly_empty == []
    assert "almost nothing" not in str(report) + report.to_html()


@pytest.mark.parametrize(
    ("settings", "second_name", "advises_merging"),
    [
        ({}, "cooking", True),
        ({"other": "unsorted"}, "unsorted", False),
        ({"labels": [*LABELS, "neither"]}, "neither", False),
    ],
)
def test_confused_pair_has_counts_and_merges_only_named_labels(
    tiny_encoder_path, settings, second_name, advises_merging
):
    report = make_nlp(tiny_encoder_path, **settings)[1].fit(TEXTS)
    vars(report)["confusions"] = [ConfusedPair(("sports", second_name), 4 / 11, ["goal"], 4, 11)]
    section = report.to_html().partition('id="confusions"')[2].partition("</section>")[0]
    assert "4 of their 11 texts (36%)" in section
    assert ("merge" in section.lower()) == advises_merging


@pytest.mark.parametrize(
    ("texts", "settings"),
    [
        (["goal"], {}),
        (["goal", "###"], {"other": "rest"}),
        ([f"goal{'!' * number}" for number in range(40)], {}),
        (TEXTS, {"labels": ["sports"], "exclusive": False}),
        (TEXTS, {"labels": ["sports"], "other": "rest"}),
        (TEXTS, {"other": "rest", "exclusive": False}),
    ],
)
def test_degenerate_fit_has_complete_report(tiny_encoder_path, texts, settings):
    report = make_nlp(tiny_encoder_path, **settings)[1].fit(texts)
    assert report.to_html().count("<circle") == len(set(texts))
    assert len(json.loads(json.dumps(report.to_dict(), allow_nan=False))["labels"]) == len(
        report.shares
    )


def test_learned_words_replace_keywords(tiny_encoder_path):
    report = make_nlp(tiny_encoder_path, method=make_method_config(tiny_encoder_path, "xclass"))[
        1
    ].fit(TEXTS)
    label = report.labels[0]
    assert label.words == report.pseudo_labels.words[label.name][:10]


@pytest.mark.parametrize(
    ("lang", "text", "word"),
    [
        ("zh", "的足球", "足球"),
        ("hi", "क्रिकेट है", "क्रिकेट"),
        ("de", "Das Bußgeld http://t.co/ab", "bußgeld"),
    ],
)
def test_keywords_are_extracted_in_any_script(lang, text, word):
    extractor = KeywordExtractor([text] * 3 + ["的足 other words"] * 9, lang)
    assert extractor.extract(np.arange(3), 5) == [word]


@given(st.text(st.characters() | st.sampled_from("\"'<&😀\n"), max_size=300), st.integers(8, 200))
def test_truncated_text_is_within_byte_limit(text, max_bytes):
    shown = truncate_text(text, max_bytes)
    assert len(html.escape(shown.removesuffix("…")).encode()) <= max_bytes
    assert "\n" not in shown
    assert bool(shown) or not text.split()


@pytest.mark.parametrize("count", [100, 10_000])
def test_page_size_is_bounded(report, count):
    long = '"😀' * 1000
    names = [f"{number}{long}" for number in range(count)]
    texts = [ScoredText(long, 0.5, names[0])] * 3
    huge = replace(report, shares=dict.fromkeys(names, 1 / count))
    vars(huge)["labels"] = [
        LabelSummary(n, 1 / count, [long] * 10, texts, texts, names[:3]) for n in names
    ]
    vars(huge)["map"] = [MapPoint(0.5, 0.5, names[-1], long, names[:1000])] * 1000
    assert len(huge.to_html().encode()) < 4_500_000


def test_repr_html_wraps_page_in_iframe(report):
    frame = report._repr_html_()
    assert frame.count("<") == 2
    assert report.to_html() in html.unescape(frame)


def test_writing_into_pipeline_directory_is_refused(report, model_directory):
    with pytest.raises(InputError, match="would ship"):
        report.to_html(model_directory / "vocab" / "report.html")
    with pytest.raises(InputError, match="would ship"):
        report.export_pseudo_labels(model_directory / "taught.spacy")


def test_exported_pseudo_labels_train_spacy_textcat(report, tmp_path):
    assert report.export_pseudo_labels(tmp_path / "a.spacy") == len(TEXTS)
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    bow = {"@architectures": "spacy.TextCatBOW.v3", "exclusive_classes": True, "ngram_size": 1}
    nlp.add_pipe("textcat", config={"model": bow | {"no_output_layer": False}})
    docs = DocBin().from_disk(tmp_path / "a.spacy").get_docs(nlp.vocab)
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in docs]
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(10):
        nlp.update(examples, sgd=optimizer)
    assert predict_top_labels(nlp, PROBES) == LABELS

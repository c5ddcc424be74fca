import numpy as np
import pytest
import spacy
from spacy.training import Example
from support import (
    LABELS,
    MARKER_PROBES,
    MARKER_TEXTS,
    PROBES,
    TEXTS,
    make_corpus,
    make_method_config,
    make_nlp,
    predict_scores,
    predict_top_labels,
    run_python,
)

from spacy_weak.algorithms.pseudo_labels import PseudoLabels
from spacy_weak.errors import InputError


def test_predicts_from_names_alone(tiny_encoder_path):
    nlp, _ = make_nlp(tiny_encoder_path)
    assert predict_top_labels(nlp, PROBES) == LABELS
    assert list(nlp(PROBES[0]).cats) == LABELS
    assert predict_scores(nlp).sum(axis=1) == pytest.approx(1)


def test_fit_learns_words_unrelated_to_label_names(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    assert predict_top_labels(nlp, MARKER_PROBES) != LABELS
    textcat.fit(MARKER_TEXTS)
    assert predict_top_labels(nlp, MARKER_PROBES) == LABELS


@pytest.mark.parametrize("method", ["auto", "xclass"])
def test_fit_recovers_uneven_shares(tiny_encoder_path, method):
    nlp, textcat = make_nlp(tiny_encoder_path, method=make_method_config(tiny_encoder_path, method))
    report = textcat.fit(text for text, _ in make_corpus((160, 30, 10)))
    assert report.method == method
    assert report.texts_read == 200
    assert report.shares == pytest.approx(
        dict(zip(LABELS, [0.8, 0.15, 0.05], strict=True)), abs=0.03
    )
    texts, gold = zip(*make_corpus((5, 5, 5), seed=1), strict=True)
    assert predict_top_labels(nlp, texts) == list(gold)


@pytest.mark.parametrize("method", ["auto", "xclass"])
@pytest.mark.parametrize(
    "texts", [["goal", "a"], ["#", "%"], TEXTS[:3], TEXTS[:10], ["\x00", "\ud83d"]]
)
def test_any_small_corpus_gives_finite_scores(tiny_encoder_path, method, texts):
    nlp, textcat = make_nlp(tiny_encoder_path, method=make_method_config(tiny_encoder_path, method))
    textcat.fit(texts)
    assert predict_scores(nlp).sum(axis=1) == pytest.approx(1)
    if method == "auto":
        assert predict_top_labels(nlp, PROBES) == LABELS


@pytest.mark.parametrize("method", ["auto", "xclass"])
def test_compound_label_names_keep_spelling(tiny_encoder_path, method):
    labels = [*LABELS, "algebra_and_number_theory", "Sci/Tech", "refundRequest", "时尚", "时政"]
    nlp, textcat = make_nlp(
        tiny_encoder_path, labels=labels, method=make_method_config(tiny_encoder_path, method)
    )
    textcat.fit(TEXTS)
    assert list(nlp("goal").cats) == labels
    assert predict_scores(nlp).sum(axis=1) == pytest.approx(1)


def test_auto_fit_on_single_text_keeps_zero_shot_predictions(tiny_encoder_path):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(["goal"])
    assert predict_top_labels(nlp, PROBES) == LABELS


def test_xclass_rejects_single_text(tiny_encoder_path):
    with pytest.raises(InputError, match="only one"):
        make_nlp(tiny_encoder_path, method="xclass")[1].fit(["goal"])


def test_empty_texts_score_zero_within_batch(fitted_nlp):
    scores = predict_scores(fitted_nlp, [PROBES[0], "", " \n", ""])
    assert scores[0] == pytest.approx(predict_scores(fitted_nlp, PROBES[:1])[0])
    assert not scores[1:].any()
    assert fitted_nlp("").cats == dict.fromkeys(LABELS, 0)


def test_label_order_changes_no_score(tiny_encoder_path, fitted_nlp):
    nlp, textcat = make_nlp(tiny_encoder_path, labels=LABELS[::-1])
    textcat.fit(TEXTS)
    assert list(nlp("goal").cats) == LABELS[::-1]
    assert np.array_equal(predict_scores(nlp), predict_scores(fitted_nlp))


def test_refit_is_independent_of_previous_fit(tiny_encoder_path, fitted_nlp):
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS[:50], seed=3)
    assert not np.array_equal(predict_scores(nlp), predict_scores(fitted_nlp))
    textcat.fit([*TEXTS, None, float("nan"), "  "])
    assert np.array_equal(predict_scores(nlp), predict_scores(fitted_nlp))


def test_duplicate_texts_affect_only_shares(tiny_encoder_path, fitted_nlp):
    nlp, textcat = make_nlp(tiny_encoder_path)
    report = textcat.fit(TEXTS + TEXTS[:1] * 120)
    assert np.array_equal(predict_scores(nlp), predict_scores(fitted_nlp))
    assert report.shares[predict_top_labels(nlp, TEXTS[:1])[0]] == pytest.approx(2 / 3, abs=0.01)


def test_absent_label_has_near_zero_share(tiny_encoder_path):
    report = make_nlp(tiny_encoder_path)[1].fit(text for text, _ in make_corpus((60, 60, 0)))
    assert report.shares["weather"] < 0.03


def test_examples_override_label_names(tiny_encoder_path):
    swapped = {"sports": "COOKING ", "cooking": "sports", "weather": "weather"}
    nlp, textcat = make_nlp(tiny_encoder_path)
    textcat.fit(TEXTS, examples=[(text, swapped[label]) for text, label in make_corpus(seed=2)])
    assert predict_top_labels(nlp, PROBES) == ["cooking", "sports", "weather"]


def test_label_without_examples_keeps_its_share(tiny_encoder_path):
    report = make_nlp(tiny_encoder_path)[1].fit(TEXTS, examples=make_corpus((10, 10, 0), seed=2))
    assert report.shares["weather"] == pytest.approx(1 / 3, abs=0.02)


def test_label_details_define_uninformative_names(tiny_encoder_path):
    labels = [
        {"name": "q", "keywords": ["goal", "coach"]},
        {"name": "x", "description": "recipe oven soup"},
        "weather",
    ]
    assert predict_top_labels(make_nlp(tiny_encoder_path, labels=labels)[0], PROBES) == [
        "q",
        "x",
        "weather",
    ]


def test_registered_method_receives_its_settings(tiny_encoder_path):
    @spacy.registry.misc("tests.Keyword.v1")
    def make_keyword_method(word: str):
        def label_by_keyword(task):
            texts = [*task.texts, "a text that the method made"]
            names = ["cooking" if word in text else "sports" for text in texts]
            targets = np.equal.outer(names, task.labels.names).astype(np.float32)
            return PseudoLabels(texts, targets, np.ones(len(texts)))

        return label_by_keyword

    nlp, textcat = make_nlp(tiny_encoder_path, method={"@misc": "tests.Keyword.v1", "word": "snow"})
    assert textcat.fit(TEXTS).method == "label_by_keyword"
    assert predict_top_labels(nlp, ["the snow and the fog", "the soup and the oven"]) == [
        "cooking",
        "sports",
    ]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"labels": ["a"]}, "at least two"),
        ({"labels": ["a", "b", " A"]}, "distinct"),
        ({"other": "sports"}, "distinct"),
        ({"labels": ["a", " "]}, "label 2"),
        ({"labels": ["a", 2]}, "label 2"),
        ({"labels": "a,b"}, "a list"),
        ({"labels": ["a", {"name": "b", "keyword": "c"}]}, "'keyword'"),
        ({"labels": ["a", {"name": "b", "parents": ["c"]}]}, "parent of"),
        ({"labels": ["a", {"name": "b", "description": "${x}"}]}, "description of 'b'"),
        ({"method": "magic"}, "'auto', 'xclass'"),
        ({"method": {"@misc": "spacy-weak.Auto.v1", "rounds": -1}}, "rounds"),
        ({"model": {"window": 2}}, "window"),
    ],
)
def test_invalid_config_raises_in_add_pipe(config, message):
    with pytest.raises(InputError, match=message):
        make_nlp(**config)


def test_empty_labels_raise_on_first_use():
    nlp, textcat = make_nlp(labels=[])
    for operation in (lambda: nlp("goal"), lambda: textcat.fit(TEXTS), nlp.initialize):
        with pytest.raises(InputError, match="`labels` is empty"):
            operation()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": []}, "empty"),
        ({"texts": ["", " "]}, "empty"),
        ({"texts": "corpus.txt"}, "list of texts"),
        ({"texts": None}, "list of texts"),
        ({"texts": [{"text": "a"}]}, "Text 1"),
        ({"texts": TEXTS, "examples": [("a", "chess")]}, "'chess'"),
        ({"texts": TEXTS, "examples": [("a", LABELS)]}, "one label"),
        ({"texts": TEXTS, "examples": ["a"]}, "pair"),
        ({"texts": TEXTS, "device": "tpu"}, "cpu"),
        ({"texts": TEXTS, "seed": -1}, "seed"),
    ],
)
def test_invalid_fit_input_leaves_model_unchanged(model_directory, arguments, message):
    textcat = spacy.load(model_directory).get_pipe("weak_textcat")
    expected_bytes = textcat.to_bytes()
    with pytest.raises(InputError, match=message):
        textcat.fit(**arguments)
    assert textcat.to_bytes() == expected_bytes


def test_interrupted_fit_leaves_model_unchanged(model_directory, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    textcat = spacy.load(model_directory).get_pipe("weak_textcat")
    expected_bytes = textcat.to_bytes()
    monkeypatch.setattr("spacy_weak.models.trainers.linear_head.fit_blend", interrupt)
    with pytest.raises(KeyboardInterrupt):
        textcat.fit(TEXTS[:50])
    assert textcat.to_bytes() == expected_bytes


def test_update_ignores_examples_without_cats(model_directory):
    nlp = spacy.load(model_directory)
    optimizer = nlp.resume_training()
    initial_scores = predict_scores(nlp)
    nlp.update([Example.from_dict(nlp.make_doc(PROBES[0]), {})], sgd=optimizer)
    assert np.array_equal(predict_scores(nlp), initial_scores)


def test_update_learns_from_gold_cats(model_directory):
    nlp = spacy.load(model_directory)
    optimizer = nlp.resume_training()
    gold = Example.from_dict(nlp.make_doc(PROBES[0]), {"cats": {"weather": 1.0}})
    optimizer.learn_rate = 0.1
    for _ in range(20):
        nlp.update([gold], sgd=optimizer)
    assert predict_top_labels(nlp, PROBES[:1]) == ["weather"]


def test_evaluate_omits_score_without_gold_cats(fitted_nlp):
    assert "cats_score" not in fitted_nlp.evaluate(
        [Example.from_dict(fitted_nlp.make_doc("goal"), {})]
    )


@pytest.mark.slow
def test_import_does_not_load_training_libraries():
    code = (
        "import sys, spacy, spacy_weak.cli.app, spacy_weak.pipeline.component;"
        "print({'sklearn', 'transformers'} & set(sys.modules));"
        # This loads every plugin's factories, and spacy-transformers' import transformers.
        "spacy.blank('en'); print('sklearn' in sys.modules)"
    )
    assert run_python("-c", code).split() == ["set()", "False"]

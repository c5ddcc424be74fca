"""`WeakTextClassifier` with scikit-learn's tools, pandas input and each kind of `y`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import spacy
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import InputTags, estimator_checks
from support import LABELS, MARKER_PROBES, MARKER_TEXTS, PROBES, ROOT, TOPICS, make_corpus

from spacy_weak import InputError, WeakTextClassifier
from spacy_weak.encoders import sentence_encoder

ROWS = make_corpus((15, 15, 15))
TEXTS = [text for text, _ in ROWS]
NAMES = [name for _, name in ROWS]
CODES = [LABELS.index(name) for name in NAMES]


@pytest.fixture(scope="module", autouse=True)
def _use_tiny_encoder(tiny_encoder_path):
    with pytest.MonkeyPatch.context() as patch:
        for constant in ("ENGLISH_ENCODER", "MULTILINGUAL_ENCODER"):
            patch.setattr(sentence_encoder, constant, str(tiny_encoder_path))
        yield


@pytest.fixture(scope="module")
def classifier():
    """A classifier that was fitted without `y`. It is shared, so tests must not modify it."""
    return WeakTextClassifier(LABELS).fit(MARKER_TEXTS)


def test_fit_without_y_learns_from_the_corpus(classifier):
    assert classifier.predict(MARKER_PROBES).tolist() == LABELS


def test_probabilities_equal_the_saved_pipeline_cats_in_class_order(classifier, tmp_path):
    classifier.nlp_.to_disk(tmp_path)
    docs = spacy.load(tmp_path).pipe(PROBES)
    expected = [[doc.cats[name] for name in sorted(LABELS)] for doc in docs]
    assert classifier.classes_.tolist() == sorted(LABELS)
    np.testing.assert_allclose(classifier.predict_proba(PROBES), expected, atol=1e-5)


def test_missing_text_gets_the_class_prior():
    texts = [text for text, _ in make_corpus((30, 10, 10))]
    classifier = WeakTextClassifier(LABELS).fit([*texts, None, np.nan])
    probabilities = classifier.predict_proba(["", None, pd.NA])
    np.testing.assert_allclose(probabilities, [[0.2, 0.6, 0.2]] * 3, atol=0.05)


@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        iter,
        lambda texts: pd.Series(texts, index=[7, 3, 5], dtype="string"),
        lambda texts: pd.DataFrame({"text": texts}),
    ],
)
def test_predict_accepts_arrays_iterators_and_pandas(classifier, convert):
    assert classifier.predict(convert(PROBES)).tolist() == LABELS


def test_predict_without_texts_returns_empty_array(classifier):
    assert classifier.predict_proba([]).shape == (0, 3)


def test_pickle_keeps_the_predictions_and_no_training_text(classifier):
    data = pickle.dumps(classifier)
    assert not any(text.encode() in data for text in MARKER_TEXTS)
    assert (pickle.loads(data).predict_proba(PROBES) == classifier.predict_proba(PROBES)).all()
    assert classifier.report_.shares.keys() == set(LABELS)


def test_clone_is_unfitted_and_refits_identically(classifier):
    cloned = clone(classifier)
    assert not hasattr(cloned, "nlp_")
    cloned.fit(MARKER_TEXTS)
    assert (cloned.predict_proba(PROBES) == classifier.predict_proba(PROBES)).all()


@pytest.mark.parametrize(
    ("classes", "marker", "convert"),
    [
        (["x", "y", "z"], None, list),
        (["x", "y", "z"], -1, np.array),
        (["x", "y", "z"], None, pd.Categorical),
        ([10, 2, 7], -1, np.array),
        ([10, 2, 7], None, pd.Series),
        ([10, 2, 7], None, lambda values: pd.Series(values, dtype="Int64")),
    ],
)
def test_classes_come_from_the_labelled_values_of_y(classes, marker, convert):
    y = convert([classes[code] if index % 3 else marker for index, code in enumerate(CODES)])
    classifier = WeakTextClassifier().fit(TEXTS, y)
    assert classifier.classes_.tolist() == sorted(classes)
    assert classifier.label_names_ == [str(value) for value in sorted(classes)]
    assert classifier.predict(PROBES).tolist() == classes
    assert classifier.score(TEXTS, y) == 1


def test_boolean_y_gives_boolean_predictions():
    classifier = WeakTextClassifier(["cooking", "sports"])
    rows = [(text, name == "sports") for text, name in ROWS if name != "weather"]
    predicted = classifier.fit(*zip(*rows, strict=True)).predict(PROBES[:2])
    assert (predicted.dtype, predicted.tolist()) == (bool, [True, False])


def test_label_mapping_names_the_classes_and_can_declare_minus_one():
    labels = {1: "sports", 0: {"name": "cooking", "keywords": ["oven"]}, -1: "weather"}
    y = [1 - code for code in CODES]
    classifier = WeakTextClassifier(labels).fit(TEXTS, y)
    assert classifier.label_names_ == ["weather", "cooking", "sports"]
    assert classifier.predict(PROBES).tolist() == [1, 0, -1]
    assert classifier.score(PROBES, [1, 0, -1], sample_weight=[0, 0, 1]) == 1


def test_labels_accept_the_unique_values_of_a_column():
    labels = pd.Series([*NAMES, None]).unique()
    assert clone(WeakTextClassifier(labels)).fit(TEXTS).predict(PROBES).tolist() == LABELS


def test_taxonomy_classes_are_the_leaves():
    labels = ["sports", "home", *({"name": name, "parents": ["home"]} for name in LABELS[1:])]
    classifier = WeakTextClassifier(labels).fit(TEXTS, NAMES)
    assert classifier.classes_.tolist() == sorted(LABELS)
    assert classifier.predict(PROBES).tolist() == LABELS


def test_fit_detects_the_language():
    texts = [f"Das Wetter ist heute wirklich sehr schlecht und {text}" for text in ("kalt", "nass")]
    assert WeakTextClassifier(LABELS).fit(texts).nlp_.lang == "de"


@pytest.mark.parametrize(
    ("labels", "X", "y", "message"),
    [
        (None, TEXTS, None, "Expected `labels`, or at least two classes"),
        (None, PROBES, [-1, 1, 1], "1 class. None and -1 mark"),
        (None, PROBES, ["a", 1, 2], "all strings or all numbers"),
        (None, PROBES, ["a", "b"], r"each of the 3 texts.*\(2,\)"),
        (None, PROBES, [["a"], ["a", "b"], []], "one label per text"),
        ("sports,cooking", PROBES, None, "a sequence or a mapping"),
        (LABELS, PROBES, ["sports", "golf", None], "but got 'golf'"),
        (LABELS, PROBES, [0, 1, 2], r"sorted order.*dict\(enumerate"),
        (LABELS, PROBES[0], None, "but got a str"),
        (LABELS, [1, 2], None, r"X\[0\] is 1"),
        (LABELS, pd.DataFrame(ROWS), None, r"DataFrame of shape \(45, 2\)"),
        (LABELS, TfidfVectorizer().fit_transform(PROBES), None, "use no vectorizer"),
    ],
)
def test_invalid_input_names_the_cause(labels, X, y, message):
    with pytest.raises(InputError, match=message):
        WeakTextClassifier(labels).fit(X, y)


def test_grid_search_tunes_the_classifier_in_a_pipeline():
    frame = pd.DataFrame({"id": range(len(TEXTS)), "text": TEXTS})
    pipeline = make_pipeline(
        make_column_transformer(("passthrough", ["text"])), WeakTextClassifier()
    )
    swapped_labels = dict(enumerate(reversed(LABELS)))
    grid = {"weaktextclassifier__labels": [swapped_labels, dict(enumerate(LABELS))]}
    # No training text is labelled, so only the right names can score well.
    y = np.where(np.arange(len(TEXTS)) < 30, -1, CODES)
    split = [(np.arange(30), np.arange(30, len(TEXTS)))]
    search = GridSearchCV(pipeline, grid, cv=split, error_score="raise").fit(frame, y)
    assert (search.best_index_, search.best_score_) == (1, 1)


def test_cross_validation_scores_only_labelled_texts():
    y = pd.Series([name if index % 2 else None for index, name in enumerate(NAMES)])
    scores = cross_val_score(WeakTextClassifier(LABELS), pd.Series(TEXTS), y, cv=KFold(2))
    assert scores.tolist() == [1, 1]


def test_cross_val_predict_with_encoded_y_keeps_the_label_order():
    classifier = WeakTextClassifier(sorted(LABELS))
    probabilities = cross_val_predict(classifier, TEXTS, NAMES, cv=2, method="predict_proba")
    assert np.array(sorted(LABELS))[probabilities.argmax(axis=1)].tolist() == NAMES


class NumericInputClassifier(WeakTextClassifier):
    """Converts each row of numbers to a text, because scikit-learn's checks pass only numbers."""

    def fit(self, X, y=None):
        return super().fit(self.convert_to_texts(X), y)

    def predict_proba(self, X):
        return super().predict_proba(self.convert_to_texts(X))

    def score(self, X, y, sample_weight=None):
        return super().score(self.convert_to_texts(X), y, sample_weight)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags = InputTags()
        return tags

    @staticmethod
    def convert_to_texts(X):
        if isinstance(next(iter(X)), str):
            return X
        words = " ".join(TOPICS.values()).split()
        return [" ".join(words[int(3 * x + 15) % len(words)] for x in row) for row in X]


@pytest.mark.parametrize(
    "check_name",
    [
        *("estimator_cloneable", "estimator_repr", "estimator_tags_renamed", "valid_tag_types"),
        *("no_attributes_set_in_init", "parameters_default_constructible", "mixin_order"),
        *("do_not_raise_errors_in_init_or_set_params", "get_params_invariance", "set_params"),
        "estimators_unfitted",
    ],
)
def test_estimator_check_without_a_fit_passes(check_name):
    getattr(estimator_checks, f"check_{check_name}")("WeakTextClassifier", WeakTextClassifier())


@pytest.mark.slow
@pytest.mark.parametrize(
    "check_name",
    [
        *("fit_score_takes_y", "estimators_overwrite_params", "dont_overwrite_parameters"),
        *("estimators_fit_returns_self", "pipeline_consistency", "estimators_pickle"),
        *("classifiers_one_label", "classifiers_classes", "classifiers_regression_target"),
        *("supervised_y_2d", "methods_sample_order_invariance", "methods_subset_invariance"),
        *("dict_unchanged", "fit_idempotent", "fit_check_is_fitted"),
    ],
)
def test_estimator_check_with_a_fit_passes(check_name):
    # The checks know by name the classifiers for which -1 marks an unlabelled sample.
    name = "SelfTrainingClassifier"
    getattr(estimator_checks, f"check_{check_name}")(name, NumericInputClassifier())


@pytest.mark.slow
def test_notebook_runs_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = ROOT / "docs" / "scikit-learn.ipynb"
    namespace = {}
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec(compile("".join(cell["source"]), path, "exec"), namespace)
    assert spacy.load("model").pipe_names == ["weak_textcat"]

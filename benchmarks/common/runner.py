"""Create, fit and score the pipelines that the benchmarks measure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import spacy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .corpus_variants import Case
from .datasets import OTHER_LABEL, Dataset, Record, convert_to_examples
from .results import Row

COMPONENT_NAME = "weak_textcat"
_CALIBRATION_BIN_COUNT = 15


def create_pipeline(
    dataset: Dataset,
    encoder: str | None,
    architecture: str = "Cascade",
    nlp_config: dict | None = None,
    **settings: Any,
) -> spacy.Language:
    """Return an unfitted pipeline for `dataset`. `settings` go to the component."""
    nlp = spacy.blank(dataset.language, config={"nlp": nlp_config or {}})
    config = {
        "labels": dataset.get_label_setting(),
        "exclusive": dataset.exclusive,
        "model": {"@architectures": f"spacy-weak.{architecture}.v1", "encoder": encoder},
    }
    nlp.add_pipe(COMPONENT_NAME, config=config | settings)
    return nlp


def create_component(
    dataset: Dataset, encoder: str | None, architecture: str = "Cascade", **settings: Any
) -> Any:
    return create_pipeline(dataset, encoder, architecture, **settings).get_pipe(COMPONENT_NAME)


def predict_cached_scores(textcat: Any, texts: list[str]) -> np.ndarray:
    """Return scores (text_count, label_count) in the order of `textcat.labels`.

    Unlike `predict_strings`, this uses the encoding cache, so a refit encodes no text again.
    """
    return textcat.text_scorer.embed_and_score(texts)[1][:, textcat.label_set.model_columns]


def get_top_labels(textcat: Any, scores: np.ndarray) -> np.ndarray:
    """Return the top label (text_count,) for `scores` (text_count, label_count)."""
    return np.array(textcat.labels)[scores.argmax(axis=1)]


def predict_cached_labels(textcat: Any, texts: list[str]) -> np.ndarray:
    return get_top_labels(textcat, predict_cached_scores(textcat, texts))


def compute_accuracy(gold: Sequence | np.ndarray, predicted: Sequence | np.ndarray) -> float:
    return 100 * float(np.mean(np.asarray(gold) == np.asarray(predicted)))


def compute_macro_f1(gold: np.ndarray, predicted: np.ndarray) -> float:
    """Return the mean F1 of the labels that occur in `gold`, as a percentage."""
    return 100 * f1_score(gold, predicted, average="macro", labels=np.unique(gold))


def score_case(scores: np.ndarray, label_names: Sequence[str], case: Case) -> Row:
    """Return the weighted metrics of `scores` (test_count, label_count).

    `empty_label_rate` is the percentage of predictions that go to labels with no test record.
    """
    weights = case.test_weights / case.test_weights.sum()
    gold = np.array([n if n in label_names else OTHER_LABEL for n in case.dataset.test_labels])
    predicted, confidence = np.array(label_names)[scores.argmax(axis=1)], scores.max(axis=1)
    is_correct, present_labels = predicted == gold, np.unique(gold[weights > 0])
    bins = np.minimum(confidence * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1).astype(int)
    f1s = f1_score(gold, predicted, labels=present_labels, average=None, sample_weight=weights)
    return {
        "accuracy": 100 * weights @ is_correct,
        "macro_f1": 100 * f1s.mean(),
        "calibration_error": np.abs(np.bincount(bins, weights * (is_correct - confidence))).sum(),
        "empty_label_rate": 100 * weights @ ~np.isin(predicted, present_labels),
        "other_f1": 100 * f1s[present_labels == OTHER_LABEL].sum(),
    }


class CaseRunner:
    """Fit and score the cases of one data set, reusing one component per label set."""

    def __init__(self, encoder: str | None, **settings: Any) -> None:
        self._encoder, self._settings = encoder, settings
        self._components: dict[tuple, tuple[Any, np.ndarray]] = {}

    def score_names(self, case: Case) -> Row:
        """Score the component before any fit, when it has only the labels."""
        textcat, unfitted_scores = self._get_component(case.dataset, None)
        return score_case(unfitted_scores, textcat.labels, case)

    def score_fit(
        self, case: Case, seed: int, examples: Sequence[Record] = (), other: str | None = None
    ) -> Row:
        """Fit on the case's corpus, and return the test metrics and the fit's verdict."""
        textcat, dataset = self._get_component(case.dataset, other)[0], case.dataset
        report = textcat.fit(
            dataset.corpus_texts,
            examples=convert_to_examples(examples),
            warm_start=False,
            seed=seed,
        )
        scores = predict_cached_scores(textcat, dataset.test_texts)
        return score_case(scores, textcat.labels, case) | {"verdict": report.verdict}

    def score_logistic_regression(self, case: Case, examples: Sequence[Record]) -> float:
        """Return the macro-F1 of a baseline that is fitted only on the examples' embeddings."""
        scorer, dataset = self._get_component(case.dataset, None)[0].text_scorer, case.dataset
        example_vectors, test_vectors = (
            scorer.embed_and_score([record.text for record in records])[0]
            for records in (examples, dataset.test)
        )
        model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        model.fit(example_vectors, [record.label for record in examples])
        return compute_macro_f1(dataset.test_labels, model.predict(test_vectors))

    def _get_component(self, dataset: Dataset, other: str | None) -> tuple[Any, np.ndarray]:
        """Return the component, and its test scores from before any fit."""
        key = str(dataset.get_label_setting()), other
        if key not in self._components:
            textcat = create_component(dataset, self._encoder, other=other, **self._settings)
            self._components[key] = textcat, predict_cached_scores(textcat, dataset.test_texts)
        return self._components[key]

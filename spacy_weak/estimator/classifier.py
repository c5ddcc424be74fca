"""`WeakTextClassifier`, the scikit-learn interface of the `weak_textcat` component."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import spacy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ..errors import InputError
from ..features.language_detection import detect_language
from ..pipeline.builder import drop_none_values
from ..pipeline.loading import find_textcat
from ..utils.arrays import Array
from .class_mapping import find_classes, match_targets, parse_declared_labels, sort_classes
from .inputs import parse_targets, parse_texts


class WeakTextClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of raw texts that learns from label names, unlabelled texts and examples.

    labels (Iterable | Mapping | None): Names or label records, or a mapping from each class in
        `y` to its name or record. With None, the classes in `y` are the names.
    method (str | dict): The component's `method` setting.
    model (dict | None): The component's `model` setting. None selects the default model.
    clean (bool): Whether to remove markup and boilerplate, and convert emoji to words.
    lang (str | None): spaCy's code for the texts' language. With None, `fit` detects it.
    device (str | None): "cpu", "cuda" or "mps". By default, spaCy's current device.
    random_state (int | RandomState | None): The seed of the fit, or a source of one.

    `fit` sets these attributes:

    classes_ (Array): (class_count,), sorted. The columns of `predict_proba` have this order.
    label_names_ (list[str]): Each class's key in `doc.cats`.
    class_prior_ (Array): (class_count,). Each class's predicted fraction of the training texts.
    nlp_ (Language): The fitted spaCy pipeline.
    report_ (FitReport | None): None in a pickled or copied estimator, as it holds the texts.
    """

    def __init__(
        self,
        labels: Any = None,
        *,
        method: Any = "auto",
        model: dict[str, Any] | None = None,
        clean: bool = True,
        lang: str | None = None,
        device: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.labels = labels
        self.method = method
        self.model = model
        self.clean = clean
        self.lang = lang
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a new pipeline on all texts of `X`, with the labelled ones as its examples.

        X (Any): (text_count,) strings, or a table with one column of them.
        y (Any): (text_count,) classes. None, NaN or -1 marks an unlabelled text.
        """
        texts = parse_texts(X)
        label_setting, name_by_class = parse_declared_labels(self.labels)
        targets = parse_targets(y, len(texts), name_by_class)
        if self.labels is None:
            label_setting, name_by_class = parse_declared_labels(find_classes(targets.values()))
        name_by_class = match_targets(name_by_class, set(targets.values()))
        classes = sort_classes(name_by_class, "`labels`")

        nlp = spacy.blank(self.lang or detect_language(texts))
        settings = {"method": self.method, "model": self.model, "clean": bool(self.clean)}
        nlp.add_pipe("weak_textcat", config=drop_none_values(settings) | {"labels": label_setting})
        examples = [(texts[index], name_by_class[value]) for index, value in targets.items()]
        report = find_textcat(nlp).fit(
            texts, examples=examples, seed=self._get_seed(), device=self.device
        )

        self.classes_ = classes
        self.label_names_ = [name_by_class[value] for value in classes]
        shares = np.array([report.shares[name] for name in self.label_names_])
        self.class_prior_ = shares / shares.sum() if shares.any() else shares + 1 / len(shares)
        self.nlp_ = nlp
        self.report_ = report
        return self

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities, (text_count, class_count). An empty text gets `class_prior_`."""
        check_is_fitted(self)
        textcat = find_textcat(self.nlp_)
        column_by_name = {name: column for column, name in enumerate(textcat.labels)}
        columns = [column_by_name[name] for name in self.label_names_]
        scores = textcat.predict_strings(parse_texts(X))[:, columns]
        scores[~scores.any(axis=1)] = self.class_prior_
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        """Return each text's most probable class, (text_count,)."""
        columns = self.predict_proba(X).argmax(axis=1)
        return self.classes_[columns]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the texts of `X` that are labelled in `y`."""
        check_is_fitted(self)
        texts = parse_texts(X)
        targets = parse_targets(y, len(texts), set(self.classes_.tolist()))
        if not targets:
            raise InputError(
                "Expected a labelled text to score, but `y` has none. Label more texts, or use "
                "fewer folds."
            )
        rows = list(targets)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        predicted = self.predict([texts[row] for row in rows])
        return accuracy_score(list(targets.values()), predicted, sample_weight=weights)

    def _get_seed(self) -> Any:
        """Return `random_state` if it is an integer, and otherwise draw a seed from it."""
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return check_random_state(self.random_state).randint(2**31 - 1)

    def __getstate__(self) -> dict[str, Any]:
        """Return the pickle state without the report, which holds the training texts."""
        state = super().__getstate__()
        return state | {"report_": None} if "report_" in state else state

    def __sklearn_tags__(self) -> Tags:
        """Declare that `X` is a sequence of strings, and that `y` is optional."""
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.target_tags.required = False
        return tags

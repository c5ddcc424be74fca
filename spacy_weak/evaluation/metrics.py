"""Classification and ranking metrics of predictions against gold labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    precision_recall_fscore_support,
)
from sklearn.preprocessing import MultiLabelBinarizer

from ..labels import LabelSet
from ..utils.arrays import Array
from ..utils.formatting import escape_control_characters, format_count
from .sample_weights import SampleWeights
from .text_table import format_table

_MAX_CONFUSIONS = 8
# The values of k for precision@k and NDCG@k.
_RANKS = (1, 3, 5)


@dataclass(frozen=True)
class LabelScores:
    """One label's scores, and the numbers of texts with it as a gold and as a predicted label."""

    precision: float
    recall: float
    f1: float
    gold_count: int
    predicted_count: int

    @property
    def is_present(self) -> bool:
        """Whether any text has the label as a gold or a predicted one."""
        return bool(self.gold_count or self.predicted_count)

    def to_dict(self) -> dict[str, Any]:
        """Return the label's scores as JSON data, with `gold_count` under the key `texts`."""
        return {
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "texts": self.gold_count,
            "predicted": self.predicted_count,
        }


@dataclass(frozen=True)
class Confusion:
    """A missed gold label, and the label predicted instead. None stands for no label.

    row_fraction (float): The fraction of the corpus rows that these texts represent.
    """

    gold: str | None
    predicted: str | None
    text_count: int
    row_fraction: float = field(default=0, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the confusion as JSON data, with `text_count` under the key `texts`."""
        return {
            "gold": self.gold,
            "predicted": self.predicted,
            "texts": self.text_count,
            "row_fraction": self.row_fraction,
        }


@dataclass(frozen=True)
class Metrics:
    """Scores from 0 to 1, weighted by the rows that each text represents. Counts are of texts.

    accuracy (float): The fraction of rows whose labels are all correct.
    interval (tuple[float, float]): Wilson's 95% interval of the accuracy.
    macro_f1 (float): The mean F1 of the labels that are gold or predicted at least once.
    example_f1 (float): The mean of the per-text F1 scores.
    precision_at, ndcg_at (dict[str, float]): Precision@k and NDCG@k by k, over the texts that
        have a gold label. Empty for flat, exclusive labels.
    average_precision (dict[str, float]): By label. Empty if there are more than two labels.
    is_weighted (bool): Whether the texts represent different numbers of rows.
    """

    text_count: int
    accuracy: float
    interval: tuple[float, float]
    macro_f1: float
    labels: dict[str, LabelScores]
    confusions: list[Confusion]
    micro_f1: float
    example_f1: float
    precision_at: dict[str, float] = field(default_factory=dict)
    ndcg_at: dict[str, float] = field(default_factory=dict)
    average_precision: dict[str, float] = field(default_factory=dict)
    is_weighted: bool = False

    @classmethod
    def from_scores(
        cls,
        labels: LabelSet,
        gold: Sequence[list[str]],
        scores: Iterable[Mapping[str, float]],
        weights: SampleWeights | None = None,
    ) -> Metrics:
        """Compute the classification and ranking metrics from each text's label scores.

        gold (Sequence[list[str]]): Each text's gold labels, spelled as in `labels.names`.
        scores (Iterable[Mapping[str, float]]): Each text's `cats`. It is consumed once.
        weights (SampleWeights | None): By default, each text is one row.
        """
        weights = weights or SampleWeights.create_uniform(len(gold))
        gold_paths, predicted_paths, rankings = [], [], []
        binary_scores = {
            label.name: list[float]() for label in labels.labels if len(labels.names) <= 2
        }
        for gold_names, cats in zip(gold, scores, strict=True):
            gold_path, predicted_path = expand_label_paths(
                labels, gold_names, labels.get_predicted_labels(cats)
            )
            gold_paths.append(gold_path)
            predicted_paths.append(predicted_path)
            rankings.append(labels.rank_labels(cats, max(_RANKS)))
            for name, label_scores in binary_scores.items():
                label_scores.append(cats[name])
        metrics = cls.from_labels(labels.names, gold_paths, predicted_paths, weights)
        for name, label_scores in binary_scores.items():
            if any(is_positive := [name in path for path in gold_paths]):
                metrics.average_precision[name] = float(
                    average_precision_score(is_positive, label_scores, sample_weight=weights.values)
                )
        if labels.exclusive and labels.taxonomy.is_flat:
            return metrics
        confusions = _find_confusions(
            list(map(labels.remove_ancestors, gold_paths)),
            list(map(labels.remove_ancestors, predicted_paths)),
            weights.fractions,
        )
        precision_at, ndcg_at = _compute_ranking_scores(gold_paths, rankings, weights.values)
        return replace(metrics, confusions=confusions, precision_at=precision_at, ndcg_at=ndcg_at)

    @classmethod
    def from_labels(
        cls,
        names: Sequence[str],
        gold: Sequence[list[str]],
        predicted: Sequence[list[str]],
        weights: SampleWeights | None = None,
    ) -> Metrics:
        """Compute the classification metrics from each text's gold and predicted label names."""
        weights = weights or SampleWeights.create_uniform(len(gold))
        # The extra column stops scikit-learn from reading a single label as two classes.
        binarizer = MultiLabelBinarizer(classes=[*names, ""], sparse_output=True)
        gold_matrix, predicted_matrix = map(binarizer.fit_transform, (gold, predicted))
        compute_f1 = partial(f1_score, gold_matrix, predicted_matrix, sample_weight=weights.values)
        precisions, recalls, label_f1s, _ = precision_recall_fscore_support(
            gold_matrix,
            predicted_matrix,
            average=None,
            sample_weight=weights.values,
            zero_division=0,
        )
        rows = np.transpose([precisions, recalls, label_f1s]).tolist()
        gold_counts = Counter(name for row in gold for name in set(row))
        predicted_counts = Counter(name for row in predicted for name in row)
        labels = {
            name: LabelScores(precision, recall, f1, gold_counts[name], predicted_counts[name])
            for name, (precision, recall, f1) in zip(names, rows, strict=False)
        }
        present_f1s = [scores.f1 for scores in labels.values() if scores.is_present]
        is_correct = (gold_matrix != predicted_matrix).getnnz(axis=1) == 0
        accuracy, lower_bound, upper_bound = weights.estimate_rate(is_correct)
        return cls(
            text_count=len(gold),
            accuracy=accuracy,
            interval=(lower_bound, upper_bound),
            macro_f1=sum(present_f1s) / len(present_f1s) if present_f1s else 0.0,
            labels=labels,
            confusions=_find_confusions(gold, predicted, weights.fractions),
            micro_f1=float(compute_f1(average="micro", zero_division=0)),
            example_f1=float(compute_f1(average="samples", zero_division=1)),
            is_weighted=weights.is_weighted,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the overall metrics, per-label scores and confusions as JSON data."""
        return {
            "texts": self.text_count,
            "accuracy": self.accuracy,
            "interval": self.interval,
            "macro_f1": self.macro_f1,
            "labels": {name: scores.to_dict() for name, scores in self.labels.items()},
            "confusions": [confusion.to_dict() for confusion in self.confusions],
            "micro_f1": self.micro_f1,
            "example_f1": self.example_f1,
            "precision_at": self.precision_at,
            "ndcg_at": self.ndcg_at,
            "average_precision": self.average_precision,
            "is_weighted": self.is_weighted,
        }

    def __str__(self) -> str:
        lines = [
            f"{format_count(self.text_count, 'text')}: accuracy {self.accuracy:.1%}, "
            f"macro-F1 {self.macro_f1:.1%}",
            "95% confidence interval of the accuracy: {:.1%} to {:.1%}".format(*self.interval),
        ]
        lines += [
            f"Average precision of {escape_control_characters(name)}: {score:.1%}"
            for name, score in self.average_precision.items()
        ]
        if self.precision_at:
            lines.append(f"micro-F1 {self.micro_f1:.1%}, Example-F1 {self.example_f1:.1%}")
            for name, scores in (("P", self.precision_at), ("NDCG", self.ndcg_at)):
                lines.append(", ".join(f"{name}@{k} {score:.1%}" for k, score in scores.items()))
        return "\n".join([*lines, *self._format_label_scores(), *self._format_confusions()])

    def _format_label_scores(self) -> list[str]:
        """Return a table of precision, recall and F1 for each gold or predicted label."""
        rows = [
            (
                name,
                f"{row.precision:.1%}",
                f"{row.recall:.1%}",
                f"{row.f1:.1%}",
                f"{row.gold_count:,}",
            )
            for name, row in self.labels.items()
            if row.is_present
        ]
        lines = [format_table(("", "precision", "recall", "F1", "texts"), rows)]
        if absent_count := len(self.labels) - len(rows):
            lines.append(f"  and {format_count(absent_count, 'label')} neither gold nor predicted")
        return lines

    def _format_confusions(self) -> list[str]:
        """Return a title and one "gold -> predicted" line per frequent confusion, or `[]`."""
        lines = ["Most frequent confusions (gold -> predicted):"] if self.confusions else []
        for confusion in self.confusions:
            pair = f"{confusion.gold or 'no label'} -> {confusion.predicted or 'no label'}"
            suffix = f" ({confusion.row_fraction:.1%} of rows)" if self.is_weighted else ""
            lines.append(f"{confusion.text_count:6,}  {escape_control_characters(pair)}{suffix}")
        return lines


def expand_label_paths(
    labels: LabelSet, gold: list[str], predicted: list[str]
) -> tuple[list[str], list[str]]:
    """Return one text's gold and predicted labels with their ancestors added.

    If labels are not exclusive, return both unchanged.

    A prediction below an internal gold label is truncated to it, as the gold leaf is unknown.
    """
    if not labels.exclusive:
        return gold, predicted
    gold, predicted = labels.add_ancestors(gold), labels.add_ancestors(predicted)
    return gold, gold if set(gold) <= set(predicted) else predicted


def is_correct_prediction(labels: LabelSet, gold: list[str], predicted: list[str]) -> bool:
    """Return whether one text's predicted labels equal its gold labels, ancestors included."""
    gold, predicted = expand_label_paths(labels, gold, predicted)
    return set(gold) == set(predicted)


def _compute_ranking_scores(
    gold: Sequence[list[str]], rankings: Sequence[list[str]], weights: Array
) -> tuple[dict[str, float], dict[str, float]]:
    """Return precision@k and NDCG@k by k, from each text's top-ranked labels.

    scikit-learn's NDCG would need every label's score for every text.

    weights (Array): Shape (texts,). The number of corpus rows that each text represents. Texts
        with no gold label are excluded from the weighted means.
    """
    hits = np.zeros((len(gold), max(_RANKS)))
    for index, (gold_names, ranking) in enumerate(zip(gold, rankings, strict=True)):
        hits[index, : len(ranking)] = [name in gold_names for name in ranking]
    gold_counts = np.array(list(map(len, gold)))
    weights = np.where(gold_counts > 0, weights, 0)
    fractions = weights / (weights.sum() or 1)
    gains = 1 / np.log2(np.arange(max(_RANKS)) + 2)
    ideal_gains = {k: gains.cumsum()[np.minimum(gold_counts, k) - 1] for k in _RANKS}
    return (
        {str(k): float(fractions @ hits[:, :k].mean(axis=1)) for k in _RANKS},
        {str(k): float(fractions @ (hits[:, :k] @ gains[:k] / ideal_gains[k])) for k in _RANKS},
    )


def _find_confusions(
    gold: Sequence[list[str]], predicted: Sequence[list[str]], fractions: Array
) -> list[Confusion]:
    """Return the (missed gold label, wrongly predicted label) pairs with the most weight.

    fractions (Array): Shape (texts,). The fraction of corpus rows that each text represents.
    RETURNS (list[Confusion]): A pair has None if no label was missed or wrongly predicted.
    """
    fractions_by_pair = defaultdict[tuple[str | None, str | None], list[float]](list)
    for gold_names, predicted_names, fraction in zip(
        gold, predicted, fractions.tolist(), strict=True
    ):
        missed: list[str | None] = [name for name in gold_names if name not in predicted_names]
        extra: list[str | None] = [name for name in predicted_names if name not in gold_names]
        if missed or extra:
            for pair in product(missed or [None], extra or [None]):
                fractions_by_pair[pair].append(fraction)
    confusions = [Confusion(*pair, len(row), sum(row)) for pair, row in fractions_by_pair.items()]
    return sorted(confusions, key=lambda confusion: -confusion.row_fraction)[:_MAX_CONFUSIONS]

"""A side-by-side comparison of several methods on one corpus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..pipeline.component import WeakTextCategorizer
from ..report.fit_report import FitReport
from ..text.doc_utils import remove_surrogates
from ..utils.formatting import format_count
from ..utils.limits import iter_bounded_batches
from .metrics import Metrics
from .sample_weights import SampleWeights
from .text_table import format_table

# The method name that selects the zero-shot baseline: the component with no fit.
ZERO_SHOT_METHOD = "names"
_MAX_LISTED_LABELS = 30

LabelledTexts = Sequence[tuple[str, list[str]]]


@dataclass(frozen=True)
class Trial:
    """One method's component in a comparison.

    report (FitReport | None): None for the zero-shot baseline.
    """

    textcat: WeakTextCategorizer
    report: FitReport | None = None

    def predict_labels(self, texts: Sequence[str]) -> list[list[str]]:
        """Predict each text's labels, reusing the encodings that a fit or a trial has cached."""
        labels = self.textcat.label_set
        predictions = []
        # A fit strips its texts, so the cache's keys are of stripped texts.
        stripped = (remove_surrogates(text).strip() for text in texts)
        for batch in iter_bounded_batches(stripped, lambda text: len(text) + len(labels.names)):
            scores = self.textcat.text_scorer.embed_and_score(batch)[1][:, labels.model_columns]
            for text, row in zip(batch, scores.tolist(), strict=True):
                cats = dict(zip(labels.names, row, strict=True))
                predictions.append(labels.get_predicted_labels(cats) if text else [])
        return predictions

    def compute_metrics(self, test: LabelledTexts, weights: SampleWeights | None = None) -> Metrics:
        """Score the predictions for the `test` texts against their gold labels."""
        predicted = self.predict_labels([text for text, _ in test])
        gold = [names for _, names in test]
        return Metrics.from_labels(self.textcat.labels, gold, predicted, weights)


@dataclass
class MethodComparison:
    """Each trial's results without its pipeline, so that only one is in memory at a time.

    sample (Sequence[str]): The corpus texts on which label frequencies and agreement are measured.
    test_weights (SampleWeights | None): By default, each test text is one row.
    predictions (dict[str, list[set[str]]]): By method, the labels of each text of `sample`.
    """

    sample: Sequence[str]
    test: LabelledTexts = ()
    test_weights: SampleWeights | None = None
    fit_seconds: dict[str, float] = field(default_factory=dict)
    predictions: dict[str, list[set[str]]] = field(default_factory=dict)
    metrics: dict[str, Metrics] = field(default_factory=dict)

    def add(self, method: str, trial: Trial) -> None:
        """Record the fit time, predictions and test metrics of `trial` under the name `method`."""
        self.predictions[method] = list(map(set, trial.predict_labels(self.sample)))
        self.fit_seconds[method] = trial.report.seconds if trial.report else 0
        if self.test:
            self.metrics[method] = trial.compute_metrics(self.test, self.test_weights)

    def compute_shares(self, method: str) -> dict[str, float]:
        """Map each label that `method` predicts to its fraction of the sampled corpus texts."""
        counts = Counter(name for names in self.predictions[method] for name in names)
        return {name: count / len(self.sample) for name, count in counts.most_common()}

    def compute_agreement(self, first_method: str, second_method: str) -> float:
        """Return the fraction of sampled corpus texts with the same labels from both methods."""
        pairs = zip(self.predictions[first_method], self.predictions[second_method], strict=True)
        return sum(first == second for first, second in pairs) / len(self.sample)

    def __str__(self) -> str:
        methods = list(self.predictions)
        rows = [
            ["Fit (s)", *(f"{self.fit_seconds[method]:.0f}" for method in methods)],
            *self._format_metric_rows(),
            *self._format_share_rows(),
            ["Agreement, which is not accuracy"],
        ]
        for method in methods:
            cells = (f"{self.compute_agreement(method, other):.1%}" for other in methods)
            rows.append([f"  {method}", *cells])
        return format_table(["", *methods], rows, indent="")

    def _format_metric_rows(self) -> list[list[str]]:
        """Return the table rows of each method's test scores, or `[]` if there is no test data."""
        if not (results := self.metrics.values()):
            return []
        return [
            [f"Scores on {format_count(len(self.test), 'test text')}"],
            ["  accuracy", *(f"{result.accuracy:.1%}" for result in results)],
            [
                "  its 95% interval",
                *("{:.0%}-{:.0%}".format(*result.interval) for result in results),
            ],
            ["  macro-F1", *(f"{result.macro_f1:.1%}" for result in results)],
        ]

    def _format_share_rows(self) -> list[list[str]]:
        """Return table rows with each method's predicted fraction for the most frequent labels."""
        method_shares = list(map(self.compute_shares, self.predictions))
        names = [name for name, _ in sum(map(Counter, method_shares), Counter()).most_common()]
        rows = [[f"Shares of {format_count(len(self.sample), 'corpus text')}"]]
        for name in names[:_MAX_LISTED_LABELS]:
            rows.append([f"  {name}", *(f"{shares.get(name, 0):.1%}" for shares in method_shares)])
        if unlisted_names := names[_MAX_LISTED_LABELS:]:
            rows.append([f"  and {format_count(len(unlisted_names), 'smaller label')}"])
        return rows

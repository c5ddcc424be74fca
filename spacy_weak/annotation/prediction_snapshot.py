"""One fit's predictions, precomputed so that no request of the page waits for the model."""

from dataclasses import dataclass, replace

import numpy as np

from ..algorithms.calibration import compute_label_mask
from ..algorithms.decomposition import center_and_normalize
from ..labels import LabelSet
from ..pipeline.component import WeakTextCategorizer
from ..report.corpus_analysis import Group, select_typical_rows
from ..report.fit_report import FitReport
from ..utils.arrays import Array
from .label_keys import get_selectable_names
from .sampling import get_candidate_count, select_query_rows

# The size of one active learning round, as for an oracle with a small budget.
QUERY_BATCH_SIZE = 16
# Further queries, for when the user finishes a batch before the next fit is done.
_FALLBACK_QUERY_COUNT = 100
_MAX_GROUP_TEXTS = 30


@dataclass(frozen=True)
class PredictionSnapshot:
    """The scores, queries and groups of one fit.

    labels (LabelSet): The fit's labels. The user may have edited the session's since.
    scores (dict[str, Array]): By text, of shape (labels,) in the order of `labels.names`.
    query_texts (list[str]): A batch of informative texts, followed by the fallback queries.
    groups (list[Group]): Clusters that may fit no label, with their original, uncleaned texts.
    shares (dict[str, float]): Each label's predicted fraction of the corpus.
    typical_texts (dict[str, list[str]]): By selectable label. None is of the random sample.
    """

    labels: LabelSet
    scores: dict[str, Array]
    query_texts: list[str]
    groups: list[Group]
    shares: dict[str, float]
    typical_texts: dict[str, list[str]]

    @classmethod
    def from_fit(
        cls,
        textcat: WeakTextCategorizer,
        report: FitReport,
        candidate_texts: list[str],
        sample_texts: list[str],
        seed: int,
    ) -> PredictionSnapshot:
        """Score the texts, and select the next queries by active learning.

        candidate_texts (list[str]): The texts that active learning may select, in random order.
        sample_texts (list[str]): The texts of the random sample.
        """
        labels = textcat.label_set
        # The fit's texts are preferred, because their encodings are cached.
        encoded_texts = set(report.pseudo_labels.texts)
        candidates = [text for text in candidate_texts if text in encoded_texts] or candidate_texts
        candidates = candidates[: get_candidate_count(labels, QUERY_BATCH_SIZE)]
        candidate_count = len(candidates)
        texts = candidates + sample_texts
        vectors, scores = textcat.text_scorer.embed_and_score(texts)
        query_texts = candidates
        if candidate_count > QUERY_BATCH_SIZE:
            query_texts = [
                candidates[index]
                for count in (QUERY_BATCH_SIZE, min(_FALLBACK_QUERY_COUNT, candidate_count))
                for index in select_query_rows(
                    textcat,
                    vectors[:candidate_count],
                    scores[:candidate_count],
                    count,
                    seed + report.examples,
                )
            ]
        return cls(
            labels=labels,
            scores=dict(zip(texts, scores[:, labels.model_columns], strict=True)),
            query_texts=list(dict.fromkeys(query_texts)),
            groups=_restore_group_texts(textcat, report.groups, candidates),
            shares=report.shares,
            typical_texts=_select_typical_texts(
                labels, candidates, vectors[:candidate_count], scores[:candidate_count]
            ),
        )

    def get_cats(self, text: str) -> dict[str, float]:
        """Return the scores of `text` by label name, or an empty dict if it was not scored."""
        if text not in self.scores:
            return {}
        return dict(zip(self.labels.names, self.scores[text].tolist(), strict=True))

    def get_predicted_names(self, text: str) -> list[str]:
        """Return the predicted labels of a scored `text`. A non-exclusive `other` is no label."""
        labels = self.labels
        names = labels.get_predicted_labels(self.get_cats(text))
        return [name for name in names if labels.exclusive or name != labels.other]


def _select_typical_texts(
    labels: LabelSet, texts: list[str], vectors: Array, scores: Array
) -> dict[str, list[str]]:
    """Map each selectable label to the most typical of the `texts` that are predicted to have it.

    vectors (Array): Shape (texts, width).
    scores (Array): Shape (texts, labels), in the model's column order.
    """
    typical_texts: dict[str, list[str]] = {name: [] for name in get_selectable_names(labels)}
    if not texts:
        return typical_texts
    embeddings, label_mask = center_and_normalize(vectors), compute_label_mask(scores, labels)
    for name, column in zip(labels.names, labels.model_columns, strict=True):
        rows = np.flatnonzero(label_mask[:, column])
        if name in typical_texts and len(rows):
            ascending_rows = rows[np.argsort(scores[rows, column], kind="stable")]
            typical_texts[name] = [
                texts[row] for row in select_typical_rows(embeddings, ascending_rows)
            ]
    return typical_texts


def _restore_group_texts(
    textcat: WeakTextCategorizer, groups: list[Group], candidates: list[str]
) -> list[Group]:
    """Return copies of `groups` with each cleaned text replaced by its original in `candidates`.

    Texts without an original are dropped, and each group keeps at most `_MAX_GROUP_TEXTS`.
    """
    cleaned_texts = textcat.text_scorer.clean_texts(candidates, cached=True)
    originals = dict(zip(cleaned_texts, candidates, strict=True))
    restored_groups = []
    for group in groups:
        texts = [originals[text] for text in group.texts if text in originals]
        restored_groups.append(replace(group, texts=texts[:_MAX_GROUP_TEXTS]))
    return restored_groups

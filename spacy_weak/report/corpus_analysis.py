"""Analysis of a fitted model's predictions on its corpus.

The fields of the dataclasses here are documented, and are keys of `FitReport.to_dict`.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, filterfalse, islice

import numpy as np
from sklearn.manifold import TSNE

from ..algorithms.calibration import compute_label_mask
from ..algorithms.clustering import reduce_dimensions
from ..algorithms.decomposition import center_and_normalize
from ..algorithms.missing_labels import find_missing_label_groups
from ..features.corpus_features import CorpusFeatures
from ..features.label_mentions import LabelMentions
from ..labels import THRESHOLD
from ..utils.arrays import Array, compute_margins
from .keyword_extraction import KeywordExtractor

_MAX_ANALYSED_TEXTS = 10_000
_MAX_CLUSTERED_TEXTS = 4000
_MAX_MAP_POINTS = 1000
_MAX_KEYWORDS = 10
_MAX_LISTED_TEXTS = 3
_MAX_CONFUSED_PAIRS = 8
_MAX_GROUPS = 6
# A text is ambiguous if its second score is at least this fraction of its top score.
_MIN_AMBIGUITY_RATIO = 0.4
_MIN_AMBIGUOUS_TEXTS = 2
_MIN_AMBIGUOUS_SHARE = 0.02


@dataclass(frozen=True)
class ScoredText:
    """A text, its `score` for the label under which it is listed, and the next best label."""

    text: str
    score: float
    rival: str | None


@dataclass(frozen=True)
class LabelSummary:
    """A label's share of the corpus, its keywords, and its most and least typical texts."""

    name: str
    share: float
    words: list[str]
    typical: list[ScoredText]
    doubtful: list[ScoredText]
    parents: list[str]


@dataclass(frozen=True)
class ConfusedPair:
    """Two labels that the model confuses.

    share (float): The fraction of the two labels' texts that have a similar score for both.
    ambiguous_count, text_count (int): The numerator and denominator of `share`.
    """

    labels: tuple[str, str]
    share: float
    texts: list[str]
    ambiguous_count: int
    text_count: int


@dataclass(frozen=True)
class Group:
    """A cluster of texts that match no label's name.

    share (float): The cluster's fraction of the corpus.
    given (str | None): The label that the model predicts for most of its texts.
    texts (list[str]): Its texts in the analysed sample, nearest to its centre first.
    """

    words: list[str]
    share: float
    given: str | None
    texts: list[str]


@dataclass(frozen=True)
class MapPoint:
    """A text on the t-SNE map. The coordinates are from 0 to 1.

    label (str | None): The top predicted label, or None if there is none.
    labels (list[str]): Every predicted label, including the ancestors in a taxonomy.
    """

    x: float
    y: float
    label: str | None
    text: str
    labels: list[str]


class CorpusAnalysis:
    """Computes the report's sections on demand, from a random sample of the corpus.

    scores (Array): (text_count, label_count), the fitted model's scores for `features.texts`.
    corpus_rows (Array): The indices of the texts that belong to the corpus.
    """

    def __init__(
        self, features: CorpusFeatures, scores: Array, corpus_rows: Array, seed: int
    ) -> None:
        self._features = features
        self._seed = seed
        self._rows = np.random.default_rng(seed).permutation(corpus_rows)[:_MAX_ANALYSED_TEXTS]
        self.label_set = labels = features.labels
        self.texts = [features.texts[row] for row in self._rows]
        self._scores = scores[self._rows]
        self._label_mask = compute_label_mask(self._scores, labels)
        # Parents are zeroed, because a parent scores at least as high as its children.
        self._leaf_scores = np.where(labels.taxonomy.is_leaf, self._scores, 0)
        self._top_columns = np.where(
            self._leaf_scores.max(axis=1) >= (0 if labels.exclusive else THRESHOLD),
            self._leaf_scores.argmax(axis=1),
            self._scores.argmax(axis=1),
        )

    def summarize_label(self, name: str, share: float, learned_words: list[str]) -> LabelSummary:
        """Return the keywords, parents, and most and least typical texts of the label `name`.

        If `learned_words` is not empty, it replaces the keywords extracted from the texts.
        """
        labels, column = self.label_set, self._columns_by_name[name]
        rows = np.flatnonzero(self._label_mask[:, column])
        parents = [labels.names[parent] for parent in labels.taxonomy.parents[column]]
        if not len(rows):
            return LabelSummary(name, share, learned_words[:_MAX_KEYWORDS], [], [], parents)
        if labels.exclusive and labels.taxonomy.is_leaf[column]:
            confidence = compute_margins(self._leaf_scores[rows])
        else:
            confidence = self._scores[rows, column]
        ascending_rows = rows[np.argsort(confidence, kind="stable")]
        typical_rows = select_typical_rows(self._normalized_embeddings, ascending_rows)
        doubtful_rows = ascending_rows[: min(_MAX_LISTED_TEXTS, len(rows) // 2)]
        return LabelSummary(
            name=name,
            share=share,
            words=learned_words[:_MAX_KEYWORDS]
            or self._keyword_extractor.extract(rows, _MAX_KEYWORDS),
            typical=[self._build_scored_text(row, column) for row in typical_rows],
            doubtful=[self._build_scored_text(row, column) for row in doubtful_rows],
            parents=parents,
        )

    def find_confusions(self) -> list[ConfusedPair]:
        """Return the pairs of labels with the most ambiguous texts, by decreasing share."""
        names = self.label_set.names
        if len(names) < 2:
            return []
        top_two = np.argsort(-self._leaf_scores, axis=1, kind="stable")[:, :2]
        first_scores, second_scores = np.take_along_axis(self._leaf_scores, top_two, axis=1).T
        is_ambiguous = second_scores >= _MIN_AMBIGUITY_RATIO * first_scores
        ambiguous_rows = np.flatnonzero(is_ambiguous & self._label_mask.any(axis=1))
        margins = (first_scores - second_scores)[ambiguous_rows]
        rows_by_pair = defaultdict(list)
        for row in ambiguous_rows[np.argsort(margins, kind="stable")].tolist():
            rows_by_pair[min(top_two[row]), max(top_two[row])].append(row)
        label_counts = np.bincount(self._top_columns, minlength=len(names))
        candidates = []
        for (first, second), rows in rows_by_pair.items():
            text_count = max(len(rows), int(label_counts[first] + label_counts[second]))
            share = len(rows) / text_count
            if len(rows) >= _MIN_AMBIGUOUS_TEXTS and share >= _MIN_AMBIGUOUS_SHARE:
                texts = [self.texts[row] for row in rows[:_MAX_LISTED_TEXTS]]
                pair = ConfusedPair(
                    (names[first], names[second]), share, texts, len(rows), text_count
                )
                # Ranking by the share alone would favour pairs with very few texts.
                candidates.append((share * len(rows), pair))
        candidates.sort(key=lambda candidate: -candidate[0])
        pairs = [pair for _, pair in candidates[: min(_MAX_CONFUSED_PAIRS, len(names) - 1)]]
        return sorted(pairs, key=lambda pair: -pair.share)

    def find_groups(self) -> list[Group]:
        """Return clusters of texts that may need a new label, largest first."""
        if not self.texts:
            return []
        label_count, sample = len(self.label_set.labels), slice(_MAX_CLUSTERED_TEXTS)
        leaves = np.flatnonzero(self.label_set.taxonomy.is_leaf[:label_count])
        embeddings = self._features.sentences[self._rows[sample]]
        is_unlabelled = self._label_mask[sample, :label_count].sum(axis=1) == 0
        clusters = find_missing_label_groups(
            self._normalized_embeddings[sample],
            self._features.zero_shot_scorer(embeddings)[:, leaves],
            self._scores[sample, leaves],
            is_unlabelled,
            self._seed,
        )
        groups = (
            Group(
                words=self._keyword_extractor.extract(rows, _MAX_KEYWORDS),
                share=len(rows) / len(is_unlabelled),
                given=Counter(map(self._get_label, rows)).most_common(1)[0][0],
                texts=[self.texts[row] for row in rows],
            )
            for rows in clusters
        )
        return list(islice(filterfalse(self._is_mentioning_its_label, groups), _MAX_GROUPS))

    def compute_map(self) -> list[MapPoint]:
        """Project up to 1,000 texts to two dimensions by t-SNE."""
        if not self.texts:
            return []
        coordinates = _project_to_plane(self._normalized_embeddings[:_MAX_MAP_POINTS], self._seed)
        return [
            MapPoint(x, y, self._get_label(row), self.texts[row], self._get_labels(row))
            for row, (x, y) in enumerate(coordinates.tolist())
        ]

    @cached_property
    def _normalized_embeddings(self) -> Array:
        """The centred, unit-length sentence embeddings of `texts`: (text_count, dimensions)."""
        return center_and_normalize(self._features.sentences[self._rows])

    @cached_property
    def _keyword_extractor(self) -> KeywordExtractor:
        """The cached extractor of words that distinguish a subset of `texts` from the others."""
        return KeywordExtractor(self.texts, self._features.lang)

    @cached_property
    def _columns_by_name(self) -> dict[str, int]:
        """The column index of each label name in the score matrix."""
        return {name: column for column, name in enumerate(self.label_set.names)}

    def _is_mentioning_its_label(self, group: Group) -> bool:
        """Return whether the group's keywords or most of its texts name its predicted label."""
        labels = tuple(label for label in self.label_set.labels if label.name == group.given)
        if not labels:
            return False
        texts = [" ".join(group.words), *group.texts]
        mentions = LabelMentions.from_texts(texts, labels, self._features.lang)
        in_keywords, *in_texts = mentions.match_whole_phrases()[:, 0]
        return bool(in_keywords or np.mean(in_texts) > 1 / 2)

    def _get_label(self, row: int) -> str | None:
        """Return the top predicted label of the text at `row`, or None if it has no label."""
        return self.label_set.names[self._top_columns[row]] if self._label_mask[row].any() else None

    def _get_labels(self, row: int) -> list[str]:
        """Return every predicted label of the text at `row`."""
        return list(compress(self.label_set.names, self._label_mask[row]))

    def _build_scored_text(self, row: int, column: int) -> ScoredText:
        """Return the text at `row`, its score for `column`, and the best competing leaf label.

        That leaf is None if both of the two highest-scoring leaves are `column` or descend from it.
        """
        ancestors = self.label_set.taxonomy.ancestors
        top_leaves = np.argsort(-self._leaf_scores[row])[:2]
        rivals = [leaf for leaf in top_leaves if column not in ancestors[leaf]]
        rival = self.label_set.names[rivals[0]] if rivals else None
        return ScoredText(self.texts[row], float(self._scores[row, column]), rival)


def select_typical_rows(embeddings: Array, ascending_rows: Array) -> Array:
    """Return the indices of the three most typical of a label's texts.

    embeddings (Array): (text_count, dimensions), centred and of unit length.
    ascending_rows (Array): The indices of the label's texts, least confident first. Not empty.
    """
    # The most confident texts are often atypical, so take the most central of the upper half.
    confident_rows = ascending_rows[len(ascending_rows) // 2 :]
    centrality = embeddings[confident_rows] @ embeddings[ascending_rows].mean(axis=0)
    return confident_rows[np.argsort(-centrality)][:_MAX_LISTED_TEXTS]


def _project_to_plane(vectors: Array, seed: int) -> Array:
    """Project `vectors` by t-SNE, or PCA if very few, to shape (text_count, 2) in [0, 1]."""
    if len(vectors) < 2:
        return np.full((len(vectors), 2), 0.5)
    points = reduce_dimensions(vectors)
    coordinates = np.pad(points, ((0, 0), (0, 1)))[:, :2]
    if len(points) > 10 and points.any():
        tsne = TSNE(
            init=coordinates * 1e-4,
            random_state=seed,
            perplexity=min(20, len(points) / 4),
            max_iter=350,
            angle=0.8,
        )
        coordinates = tsne.fit_transform(points)
    return (coordinates - coordinates.min(axis=0)) / np.maximum(np.ptp(coordinates, axis=0), 1e-9)

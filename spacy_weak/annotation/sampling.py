"""Choosing texts for a person to label: at random for evaluation, or by active learning."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, filterfalse

import numpy as np

from ..algorithms.active_learning import select_informative_rows
from ..algorithms.clustering import reduce_dimensions
from ..algorithms.top_k_scores import get_max_dense_rows
from ..evaluation.sample_weights import SampleWeights
from ..features.fingerprints import compute_fingerprints
from ..io import review_sheet
from ..io.columns import Row
from ..labels import LabelSet
from ..pipeline.component import WeakTextCategorizer
from ..utils.arrays import Array

# Held out from active learning, so that the evaluation sample is random and never trained on.
_MAX_RESERVED_TEXTS = 500
_TEXTS_PER_RESERVED_TEXT = 3
_MAX_CANDIDATES = 5000
# The default of `review --rows`.
_DEFAULT_SAMPLE_SIZE = 100


@dataclass(frozen=True)
class SamplingOrder:
    """A corpus's distinct texts, ordered so that every prefix is a priority sample of its rows.

    row_counts (Array): Shape (texts,). The corpus rows with each text's fingerprint.
    """

    texts: list[str]
    row_counts: Array

    @classmethod
    def from_corpus(cls, corpus: Iterable[str], seed: int) -> SamplingOrder:
        """Deduplicate `corpus`, and order its texts randomly, with frequent texts tending first.

        The sort key is seeded fingerprint / row count, so the order survives a refit or a new
        export.
        """
        counts = Counter(filter(None, map(str.strip, corpus)))
        texts = list(counts)
        keys, first_indices, groups = np.unique(
            compute_fingerprints(texts, seed), return_index=True, return_inverse=True
        )
        row_counts = np.bincount(groups, list(counts.values())).astype(int)
        order = np.argsort(keys / row_counts, kind="stable")
        return cls([texts[index] for index in first_indices[order]], row_counts[order])

    def find_frequent(self, sample_size: int) -> Array:
        """Return a boolean mask over `texts` of those frequent enough to be in every sample.

        Such a text occurs more than once, and in over 1 / `sample_size` of the corpus's rows.
        """
        return np.asarray(self.row_counts > max(1, self.row_counts.sum() / sample_size))

    def get_sheet_cells(self, indices: Sequence[int]) -> list[Row]:
        """Return review sheet cells for each sampled text at `indices`.

        The cells are its sampling weight, its number of occurrences and the size of the corpus.
        """
        corpus_row_count = int(self.row_counts.sum())
        weights = SampleWeights.from_row_counts(self.row_counts[list(indices)], corpus_row_count)
        return [
            {
                review_sheet.WEIGHT_COLUMN: round(weight, 2),
                review_sheet.ROW_COUNT_COLUMN: int(self.row_counts[index]),
                review_sheet.CORPUS_ROW_COUNT_COLUMN: corpus_row_count,
            }
            for index, weight in zip(indices, weights.values.tolist(), strict=True)
        ]


def draw_random_sample(
    textcat: WeakTextCategorizer, corpus: Iterable[str], text_count: int, seed: int
) -> dict[str, Row]:
    """Draw up to `text_count` distinct texts at random, for measuring accuracy.

    Map each to its review sheet cells: sampling weight, occurrences and corpus size. The fit's
    labelled examples are excluded, unless they are frequent enough to be in every sample.
    """
    order = SamplingOrder.from_corpus(corpus, seed)
    is_frequent = order.find_frequent(text_count)
    keep_mask = is_frequent | ~textcat.get_fingerprints("examples").contains(order.texts)
    order = SamplingOrder(list(compress(order.texts, keep_mask)), order.row_counts[keep_mask])
    texts = order.texts[:text_count]
    return dict(zip(texts, order.get_sheet_cells(range(len(texts))), strict=True))


def select_training_texts(
    textcat: WeakTextCategorizer, corpus: Iterable[str], text_count: int, seed: int
) -> list[str]:
    """Select the most repeated texts, and then informative, diverse ones by active learning.

    The fit's examples are excluded. So are the texts reserved for the random sample, except those
    that every sample contains: they represent only their own rows, so training adds no bias.
    """
    order = SamplingOrder.from_corpus(corpus, seed)
    by_row_count = np.argsort(-order.row_counts, kind="stable")
    frequent_indices = by_row_count[order.find_frequent(_DEFAULT_SAMPLE_SIZE)[by_row_count]]
    # At most half of the sheet, so that active learning keeps the other half.
    frequent_texts = _exclude_examples(
        textcat, [order.texts[index] for index in frequent_indices], (text_count + 1) // 2
    )
    unreserved_texts = order.texts[get_reserved_count(len(order.texts)) :]
    pool = list(filterfalse(set(frequent_texts).__contains__, unreserved_texts))
    query_count = text_count - len(frequent_texts)
    return frequent_texts + _select_query_texts(textcat, pool, query_count, seed)


def _select_query_texts(
    textcat: WeakTextCategorizer, pool: list[str], text_count: int, seed: int
) -> list[str]:
    """Select up to `text_count` texts of `pool`, other than examples, by active learning."""
    if not text_count:
        return []
    candidates = _exclude_examples(
        textcat, pool, get_candidate_count(textcat.label_set, text_count)
    )
    if len(candidates) <= text_count:
        return candidates
    vectors, scores = textcat.text_scorer.embed_and_score(candidates)
    indices = select_query_rows(textcat, vectors, scores, text_count, seed)
    return [candidates[index] for index in indices]


def select_query_rows(
    textcat: WeakTextCategorizer, vectors: Array, scores: Array, count: int, seed: int
) -> list[int]:
    """Return the indices of the `count` candidates whose labels would help the model most.

    vectors (Array): Shape (candidates, width), with at least `count` candidates.
    scores (Array): Shape (candidates, labels), in the model's column order.
    """
    labels = textcat.label_set
    is_leaf = labels.to_model_order().taxonomy.is_leaf
    zero_shot_logits = textcat.model.compute_zero_shot_logits(vectors, labels, textcat.lang)
    if zero_shot_logits is not None:
        zero_shot_logits = zero_shot_logits[:, is_leaf]
    example_count = len(textcat.get_fingerprints("examples").occupied_slots)
    return select_informative_rows(
        reduce_dimensions(vectors),
        scores[:, is_leaf],
        exclusive=labels.exclusive,
        count=count,
        seed=seed,
        answer_count=example_count,
        zero_shot_logits=zero_shot_logits,
    )


def get_reserved_count(text_count: int) -> int:
    """Return how many of `text_count` texts are reserved for the random evaluation sample."""
    return min(_MAX_RESERVED_TEXTS, text_count // _TEXTS_PER_RESERVED_TEXT)


def get_candidate_count(labels: LabelSet, query_count: int) -> int:
    """Return the number of texts to score in order to select `query_count` of them."""
    return min(_MAX_CANDIDATES, max(2 * query_count, get_max_dense_rows(len(labels.names))))


def _exclude_examples(textcat: WeakTextCategorizer, texts: list[str], max_count: int) -> list[str]:
    """Return the first `max_count` of `texts` that were not examples in the fit."""
    examples = textcat.get_fingerprints("examples")
    texts = texts[: max_count + len(examples.occupied_slots)]
    return list(compress(texts, ~examples.contains(texts)))[:max_count]

"""X-Class's class representations, and its class-oriented document representations."""

import numpy as np
from scipy.special import softmax

from ....algorithms.sample_selection import rank_within_groups
from ....encoders.word_encoder import WordBlock, build_group_sum_matrix
from ....utils.arrays import Array, normalize_l2


def expand_classes(
    static_vectors: Array, seed_ids: list[list[int]], max_words: int
) -> list[list[int]]:
    """Grow a ranked word list per class, by repeatedly appending its nearest unused word.

    A class stops, and drops its last word, when its list is inconsistent: it no longer consists
    of exactly the words that are nearest to the class vector.

    static_vectors (Array): Shape (n_words, n_dimensions).
    seed_ids (list[list[int]]): The initial rows of `static_vectors` per class, with its name first.
    """
    unit_vectors = normalize_l2(static_vectors)
    word_lists = [list(ids) for ids in seed_ids]
    word_classes = np.full(len(static_vectors), -1)
    for label, ids in enumerate(seed_ids):
        word_classes[ids] = label
    active_classes = list(range(len(seed_ids)))
    while active_classes:
        cosines = unit_vectors @ normalize_l2(compute_class_vectors(static_vectors, word_lists)).T
        nearest_classes = cosines.argmax(axis=1)
        similarities = cosines.max(axis=1)
        for label in list(active_classes):
            word_ids = word_lists[label]
            is_nearest = nearest_classes == label
            unused_ids = np.flatnonzero(is_nearest & (word_classes < 0))
            candidate = None
            if len(unused_ids):
                candidate = int(unused_ids[similarities[unused_ids].argmax()])
            is_consistent = np.array_equal(
                is_nearest & (word_classes >= 0), word_classes == label
            ) and (candidate is None or similarities[candidate] <= similarities[word_ids].min())
            if is_consistent and candidate is not None and len(word_ids) < max_words:
                word_ids.append(candidate)
                word_classes[candidate] = label
                continue
            active_classes.remove(label)
            if not is_consistent and len(word_ids) > len(seed_ids[label]):
                word_classes[word_ids.pop()] = -1
    return word_lists


def compute_class_vectors(static_vectors: Array, word_lists: list[list[int]]) -> Array:
    """Average the static vectors of each class's words, with weight 1 / rank.

    static_vectors (Array): Shape (n_words, n_dimensions).
    RETURNS (Array): Shape (n_classes, n_dimensions).
    """
    means = [
        np.average(static_vectors[ids], axis=0, weights=1 / np.arange(1, len(ids) + 1))
        for ids in word_lists
    ]
    return np.array(means, dtype=np.float32)


def compute_document_vectors(
    block: WordBlock, static_rows: Array, static_vectors: Array, class_vectors: Array
) -> Array:
    """Average each text's contextual word vectors, with weight 1 / rank of class relevance.

    The rank is that of the product of four rankings: the paper's significance and relation
    scores, each on the contextual and on the static vector.

    static_rows (Array): Each word's row in `static_vectors`, or -1, shape (vocabulary_size,).
    static_vectors (Array): Shape (n_words, n_dimensions).
    class_vectors (Array): Shape (n_classes, n_dimensions).
    RETURNS (Array): Shape (n_texts, n_dimensions).
    """
    token_rows = static_rows[block.words]
    has_static_vector = token_rows >= 0
    text_indices = block.texts[has_static_vector]
    rank_products = np.ones(len(text_indices))
    for vectors in (
        block.vectors[has_static_vector],
        static_vectors[token_rows[has_static_vector]],
    ):
        unit_vectors = normalize_l2(vectors)
        significance = softmax(unit_vectors @ normalize_l2(class_vectors).T, axis=1).max(axis=1)
        relation = unit_vectors @ normalize_l2(class_vectors.mean(axis=0))
        rank_products *= rank_within_groups(text_indices, significance)
        rank_products *= rank_within_groups(text_indices, relation)
    # A text in which no word has a static vector gets the unweighted mean.
    weights = np.where(np.isin(block.texts, text_indices), 0.0, 1.0)
    weights[has_static_vector] = 1 / rank_within_groups(text_indices, -rank_products)
    weights /= np.bincount(block.texts, weights)[block.texts]
    return build_group_sum_matrix(block.texts, block.text_count, weights) @ block.vectors

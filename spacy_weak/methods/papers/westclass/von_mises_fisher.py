"""WeSTClass's von Mises-Fisher class distributions, and the pseudo-documents sampled from them."""

import numpy as np
from scipy.special import softmax
from scipy.stats import vonmises_fisher

from ....algorithms.sample_selection import rank_within_groups
from ....utils.arrays import Array, normalize_l2

_MIN_KEYWORDS = 10
_MAX_KEYWORDS = 100
_MAX_DOCUMENT_VOCABULARY_WORDS = 50
_MAX_RESULTANT_LENGTH = 0.999


def expand_seed_words(word_vectors: Array, seed_ids: list[list[int]]) -> list[Array]:
    """Return the IDs of the k words nearest to each class's seeds, for the largest disjoint k.

    If k is below 10, each class instead takes up to 10 words for which it is the nearest class.

    word_vectors (Array): Unit vectors, shape (vocabulary_size, n_dimensions).
    seed_ids (list[list[int]]): The vocabulary IDs of each class's seed words.
    """
    centroids = normalize_l2(np.array([word_vectors[ids].mean(axis=0) for ids in seed_ids]))
    cosines = centroids @ word_vectors.T
    rankings = np.argsort(-cosines, axis=1, kind="stable")[:, :_MAX_KEYWORDS]
    disjoint_count = sum(
        len(np.unique(rankings[:, :count])) == count * len(seed_ids)
        for count in range(1, rankings.shape[1] + 1)
    )
    if disjoint_count >= _MIN_KEYWORDS:
        return list(rankings[:, :disjoint_count])
    nearest_classes = cosines.argmax(axis=0)
    is_top_word = rank_within_groups(nearest_classes, cosines.max(axis=0)) <= _MIN_KEYWORDS
    keywords = []
    for label, ranking in enumerate(rankings):
        word_ids = ranking[(is_top_word & (nearest_classes == label))[ranking]]
        keywords.append(word_ids if len(word_ids) else np.array(seed_ids[label]))
    return keywords


def sample_directions(vectors: Array, count: int, rng: np.random.Generator) -> Array:
    """Fit a von Mises-Fisher distribution to `vectors`, and sample from it.

    vectors (Array): Unit vectors, shape (n_vectors, n_dimensions).
    RETURNS (Array): Shape (count, n_dimensions).
    """
    mean = vectors.mean(axis=0, dtype=np.float64)
    if len(mean) < 2 or not mean.any():
        return np.tile(mean, (count, 1))
    # Banerjee et al.'s estimate, because scipy's `fit` fails on few or nearly equal vectors.
    resultant_length = min(float(np.linalg.norm(mean)), _MAX_RESULTANT_LENGTH)
    concentration = resultant_length * (len(mean) - resultant_length**2) / (1 - resultant_length**2)
    return vonmises_fisher(normalize_l2(mean), concentration).rvs(count, random_state=rng)


def generate_pseudo_documents(
    word_vectors: Array,
    directions: Array,
    word_frequencies: Array,
    *,
    background_fraction: float,
    document_length: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Sample one bag of word IDs per direction, from the words near it and from the background.

    word_vectors (Array): Unit vectors, shape (vocabulary_size, n_dimensions).
    directions (Array): Shape (n_documents, n_dimensions).
    word_frequencies (Array): The background distribution, shape (vocabulary_size,).
    background_fraction (float): The probability that a word is sampled from the background.
    """
    vocabulary_size = len(word_vectors)
    documents = rng.choice(vocabulary_size, (len(directions), document_length), p=word_frequencies)
    # In a small vocabulary, the 50 nearest words would include those of every class.
    neighbour_count = min(_MAX_DOCUMENT_VOCABULARY_WORDS, 1 + vocabulary_size // 10)
    similarities = directions.astype(np.float32) @ word_vectors.T
    for document, cosines in zip(documents, similarities, strict=True):
        neighbours = np.argpartition(-cosines, neighbour_count - 1)[:neighbour_count]
        is_topical = rng.random(document_length) >= background_fraction
        probabilities = softmax(cosines[neighbours].astype(np.float64))
        document[is_topical] = rng.choice(neighbours, is_topical.sum(), p=probabilities)
    return list(documents)

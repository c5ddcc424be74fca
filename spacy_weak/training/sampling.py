"""Selection of the texts of a large corpus that a fit encodes."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_matrix, vstack

from ..algorithms.sample_selection import rank_within_groups
from ..features.ngram_counts import count_ngrams
from ..labels import LabelSet
from ..text.ngrams import HashedTfidfVocabulary
from ..utils.arrays import Array
from ..utils.limits import iter_bounded_batches
from ..utils.progress import show_progress

# Limits on the texts that are selected because they mention a label.
_MAX_MENTION_FRACTION = 0.1
_MAX_MENTIONS_PER_LABEL = 100
# MinHash LSH: near duplicates agree in all the min-hashes of at least one band.
_BAND_COUNT = 3
_HASHES_PER_BAND = 4
_MAX_SCANNED_CHARACTERS = 1000


def sample_corpus(
    counts: Mapping[str, int], labels: LabelSet, max_texts: int, seed: int
) -> tuple[dict[str, float], list[str]]:
    """Draw a random sample that has fewer near duplicates, and some texts for each label.

    A label with one text in 10,000 would be absent from a uniform sample, but such texts often
    mention its name.

    counts (Mapping[str, int]): The occurrences of each distinct text.
    RETURNS (tuple): The sampled texts with their importance weights, and the unsampled texts.
        A text that was selected for mentioning a label has weight 0.
    """
    texts = list(counts)
    if len(texts) <= max_texts:
        return dict(counts), []
    rng = np.random.default_rng(seed)
    signatures, mention_scores = _scan_texts(texts, labels, rng)
    duplicate_counts = np.max([_count_equal_values(band) for band in signatures], axis=0)
    inverse_rates = np.sqrt(duplicate_counts)
    max_per_label = min(
        _MAX_MENTIONS_PER_LABEL, max_texts * _MAX_MENTION_FRACTION / len(labels.labels)
    )
    mention_rows = _select_top_mentions(mention_scores, max_per_label)
    # The lowest exponential keys are a weighted sample without replacement.
    sort_keys = rng.exponential(size=len(texts)) * inverse_rates
    sort_keys[mention_rows] = -1
    is_sampled = np.zeros(len(texts), bool)
    is_sampled[np.argpartition(sort_keys, max_texts)[:max_texts]] = True
    inverse_rates[mention_rows] = 0
    sample = {
        texts[row]: counts[texts[row]] * inverse_rates[row] for row in np.flatnonzero(is_sampled)
    }
    return sample, [texts[row] for row in np.flatnonzero(~is_sampled).tolist()]


def _scan_texts(
    texts: list[str], labels: LabelSet, rng: np.random.Generator
) -> tuple[Array, csr_matrix]:
    """Compute each text's MinHash signatures and its n-gram overlap with each label.

    The overlap is a TF-IDF score of the n-grams of the label's name and keywords in the text.

    RETURNS (tuple): Arrays of shape (band_count, text_count) and (text_count, named_label_count).
    """
    label_ngrams = count_ngrams(
        [" ".join([label.phrase, *label.keywords]) for label in labels.labels]
    )
    ngram_ids = np.unique(label_ngrams.indices)
    vocabulary = HashedTfidfVocabulary(ngram_ids, np.ones(len(ngram_ids), np.float32))
    multipliers = rng.integers(2**32, size=(_BAND_COUNT, _HASHES_PER_BAND), dtype=np.uint32) | 1
    signature_batches, count_batches = [], []
    with show_progress("Sampling", len(texts)) as progress_bar:
        for batch in iter_bounded_batches((text[:_MAX_SCANNED_CHARACTERS] for text in texts), len):
            ngrams = count_ngrams(batch)
            signature_batches.append(_compute_signatures(ngrams, multipliers))
            count_batches.append(vocabulary.select_counts(ngrams))
            progress_bar.update(len(batch))
    term_frequencies = vstack(count_batches, "csr")
    document_frequencies = np.bincount(term_frequencies.indices, minlength=len(ngram_ids))
    # A common word, such as "and", identifies no label, and would make the product dense.
    idf = np.log(len(texts) / (4 * document_frequencies + 1)).clip(0)
    queries = vocabulary.select_counts(label_ngrams).multiply(idf).tocsr()
    queries.eliminate_zeros()
    term_frequencies.data = 1 + np.log(term_frequencies.data)
    return np.hstack(signature_batches), term_frequencies @ queries.T


def _compute_signatures(ngrams: csr_matrix, multipliers: Array) -> Array:
    """Return MinHash signatures of shape (band_count, text_count).

    multipliers (Array): Shape (band_count, hashes_per_band). Odd integers, each of which
        defines a permutation of the hash values.
    """
    has_ngrams = np.diff(ngrams.indptr) > 0
    permuted = multipliers[..., None] * ngrams.indices.astype(np.uint32)
    min_hashes = np.minimum.reduceat(permuted, ngrams.indptr[:-1][has_ngrams], axis=-1)
    signatures = np.zeros((_BAND_COUNT, len(has_ngrams)), np.uint64)
    signatures[:, has_ngrams] = min_hashes.sum(axis=1)
    return signatures


def _count_equal_values(values: Array) -> Array:
    """Return, for each element of `values`, the number of elements that equal it."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse]


def _select_top_mentions(mention_scores: csr_matrix, max_per_label: float) -> Array:
    """Return the indices of the texts that are in any label's top `max_per_label` by score.

    mention_scores (csr_matrix): (text_count, label_count), the n-gram overlap with each label.
    """
    entries = mention_scores.tocoo()
    return np.unique(entries.row[rank_within_groups(entries.col, entries.data) <= max_per_label])

"""N-gram counts as a scipy matrix, for training."""

from collections.abc import Sequence

from scipy.sparse import csr_matrix

from ..text.ngrams import count_ngram_rows


def count_ngrams(texts: Sequence[str]) -> csr_matrix:
    """Count each text's hashed words, word bigrams and, in some scripts, character trigrams.

    The result has shape (text_count, 2**HASH_BITS). An n-gram's hash is its column.
    """
    rows = count_ngram_rows(texts)
    return csr_matrix((rows.data, rows.indices, rows.indptr), rows.shape)

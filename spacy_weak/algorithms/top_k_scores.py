"""Score matrices that are stored sparsely, as each text's top labels, when they are too large."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_matrix, issparse, vstack

from ..utils.arrays import Array

# Shape (text_count, label_count). Sparse if `needs_sparse_scores` is true.
type Scores = Array | csr_matrix

_MAX_DENSE_LABELS = 1000
_MAX_DENSE_CELLS = 10_000_000
_CELLS_PER_BLOCK = 2_000_000
_DEFAULT_TOP_K = 32


def needs_sparse_scores(text_count: int, label_count: int) -> bool:
    """Return whether a score matrix would have both over 1,000 labels and over 10 million cells."""
    return label_count > _MAX_DENSE_LABELS and text_count * label_count > _MAX_DENSE_CELLS


def get_max_dense_rows(label_count: int) -> int:
    """Return the maximum number of texts in a dense score matrix with `label_count` columns."""
    return _MAX_DENSE_CELLS // label_count


def iter_row_blocks(text_count: int, label_count: int) -> Iterator[slice]:
    """Yield consecutive slices of rows, each small enough to score densely."""
    block_size = max(1, _CELLS_PER_BLOCK // label_count)
    return (slice(start, start + block_size) for start in range(0, text_count, block_size))


def to_dense(scores: Scores) -> Array:
    """Convert sparse `scores` to an array, with 0 for omitted scores. Return an array as it is."""
    return scores.toarray() if isinstance(scores, csr_matrix) else scores


def keep_top_k(scores: Array, k: int = _DEFAULT_TOP_K) -> csr_matrix:
    """Return a sparse matrix with only the `k` largest values of each row."""
    k = min(k, scores.shape[1])
    columns = np.argpartition(scores, -k, axis=1)[:, -k:]
    values = np.take_along_axis(scores, columns, axis=1).astype(np.float32)
    row_starts = np.arange(len(scores) + 1) * k
    return csr_matrix((values.ravel(), columns.ravel(), row_starts), shape=scores.shape)


def compute_in_blocks(
    score_block: Callable[[slice], Array], text_count: int, label_count: int
) -> Scores:
    """Build a (text_count, label_count) matrix by calling `score_block` on each slice of rows.

    If the matrix is too large to be dense, it is sparse, with each text's top 32 scores.
    """
    blocks = map(score_block, iter_row_blocks(text_count, label_count))
    if needs_sparse_scores(text_count, label_count):
        return stack_scores(list(map(keep_top_k, blocks)))
    return stack_scores(list(blocks))


def stack_scores(blocks: list[Scores]) -> Scores:
    """Stack score matrices vertically as float32. The result is sparse if any of them is."""
    if any(map(issparse, blocks)):
        return vstack(list(map(csr_matrix, blocks)), "csr", np.float32)
    return np.vstack(blocks, dtype=np.float32)

"""A sparse matrix for inference, in place of scipy, which is a third of a standalone install."""

from itertools import pairwise
from typing import Protocol

import numpy as np

from ..utils.arrays import Array

_PRODUCTS_PER_BLOCK = 2**18


class CsrMatrix(Protocol):
    """The members that `SparseRows` shares with scipy's `csr_matrix`."""

    data: Array
    indices: Array
    indptr: Array

    def __init__(self, arrays: tuple[Array, Array, Array], shape: tuple[int, int], /) -> None: ...

    @property
    def shape(self) -> tuple[int, int]: ...


class SparseRows:
    """A matrix in compressed sparse row format that supports only multiplication.

    arrays (tuple): The `data`, `indices` and `indptr` arrays, as `csr_matrix` takes them.
    """

    def __init__(self, arrays: tuple[Array, Array, Array], shape: tuple[int, int]) -> None:
        self.data, self.indices, self.indptr = arrays
        self.shape = shape

    def __matmul__(self, weights: Array) -> Array:
        """Multiply by `weights` of shape (column_count, width), in blocks that bound the memory."""
        result = np.zeros((self.shape[0], weights.shape[1]), np.float32)
        nonempty_rows = np.flatnonzero(np.diff(self.indptr))
        starts = self.indptr[nonempty_rows]
        block_ids = starts.astype(np.int64) * weights.shape[1] // _PRODUCTS_PER_BLOCK
        bounds = [*np.flatnonzero(np.diff(block_ids, prepend=-1)), len(nonempty_rows)]
        for start, end in pairwise(bounds):
            rows = nonempty_rows[start:end]
            entries = slice(starts[start], self.indptr[rows[-1] + 1])
            products = weights[self.indices[entries]] * self.data[entries, None]
            result[rows] = np.add.reduceat(products, starts[start:end] - entries.start)
        return result

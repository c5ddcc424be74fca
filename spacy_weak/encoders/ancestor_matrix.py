"""The ancestor relation of a taxonomy as a scipy sparse matrix, for training."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_matrix

from ..labels.taxonomy import Taxonomy


@lru_cache(maxsize=4)
def get_ancestor_matrix(taxonomy: Taxonomy) -> csr_matrix:
    """Return a (label_count, label_count) matrix whose row i marks label i and its ancestors."""
    row_starts = np.cumsum([0, *map(len, taxonomy.ancestors)])
    columns = [column for ancestors in taxonomy.ancestors for column in sorted(ancestors)]
    return csr_matrix((np.ones(len(columns), np.float32), columns, row_starts))

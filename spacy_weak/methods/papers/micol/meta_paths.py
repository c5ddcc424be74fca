"""MICoL's meta-paths, which define the pairs of texts that count as similar."""

import numpy as np
from scipy.sparse import csr_matrix

from ....features.metadata import Metadata, Relation
from ....utils.arrays import Array


def sample_positive_pairs(
    meta: Metadata, relation: Relation, path: str, count: int, rng: np.random.Generator
) -> Array:
    """Sample pairs of texts that a metadata `relation` connects by the meta-path `path`.

    The anchors are used in rotation, each with a different random positive in each pass.

    RETURNS (Array): Rows of (anchor, positive) indices, shape (count, 2), or an empty array if
        no two texts are connected.
    """
    matrices = _build_path_matrices(meta, relation, path)
    if matrices is None:
        return np.array([])
    sources, targets = matrices
    targets_by_value = targets.T.tocsr()
    min_paths = 2 if path == "shared twice" else 1
    anchors = []
    for row in rng.permutation(np.flatnonzero(sources.getnnz(axis=1))):
        path_counts = sources[row] @ targets_by_value
        is_positive = (path_counts.data >= min_paths) & (path_counts.indices != row)
        if len(positives := path_counts.indices[is_positive]):
            anchors.append((row, rng.permutation(positives)[:count].copy()))
        if len(anchors) == count:
            break
    pairs = []
    for index in range(count if anchors else 0):
        pass_index, anchor_index = divmod(index, len(anchors))
        anchor, positives = anchors[anchor_index]
        pairs.append((anchor, positives[pass_index % len(positives)]))
    return np.array(pairs)


def _build_path_matrices(
    meta: Metadata, relation: Relation, path: str
) -> tuple[csr_matrix, csr_matrix] | None:
    """Return two (n_texts, n_values) matrices A and B such that `A @ B.T` counts the paths.

    The result is None if `path` does not apply to this type of relation.
    """
    _, sources, targets = meta.build_relation_matrices(relation)
    is_shared_path = path.startswith("shared")
    if relation.source_field == relation.target_field:
        return (sources, targets) if is_shared_path else None
    if is_shared_path or relation.source_field != relation.field:
        return None
    if path == "link":
        return sources, targets
    incoming_links = (targets @ sources.T).tocsr()
    return incoming_links, incoming_links

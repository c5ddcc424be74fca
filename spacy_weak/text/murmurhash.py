"""Vectorized MurmurHash3 of many spans of one buffer.

The hashes equal scikit-learn's. Its hasher takes a Python string per span, and creating those
strings dominates the time of n-gram extraction.
"""

import numpy as np
from murmurhash import hash as murmurhash3_32

from ..utils.arrays import Array

# Each four bytes cost one pass over the spans, so longer spans are hashed individually.
_MAX_VECTORIZED_BYTES = 32
_MIN_VECTORIZED_SPANS = 400
# Selects the 0 to 3 bytes after a span's last whole block.
_TAIL_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], np.uint32)


def hash_spans(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return the signed 32-bit hash of each `data[start : start + length]`.

    starts, lengths (Array): Shape (span_count,), in bytes. The result has the same shape.
    """
    if len(starts) >= _MIN_VECTORIZED_SPANS:
        hashes = _hash_vectorized(data, starts, np.minimum(lengths, _MAX_VECTORIZED_BYTES))
        remaining = np.flatnonzero(lengths > _MAX_VECTORIZED_BYTES)
    else:
        hashes = np.empty(len(starts), np.int32)
        remaining = np.arange(len(starts))
    spans = zip(starts[remaining].tolist(), lengths[remaining].tolist(), strict=True)
    hashes[remaining] = [murmurhash3_32(data[start : start + length]) for start, length in spans]
    return hashes


def _hash_vectorized(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return the signed MurmurHash3 of each span of `data`, using array operations."""
    # The overlapping four-byte blocks that start at every offset.
    blocks = np.ndarray(len(data) + 1, "<u4", data + bytes(4), strides=1).copy()
    state = np.zeros(len(starts), np.uint32)
    block_counts = lengths >> 2
    active = np.flatnonzero(block_counts)
    for block_index in range(block_counts.max()):
        mixed = state[active] ^ _scramble_blocks(blocks[starts[active] + 4 * block_index])
        state[active] = _rotate_left(mixed, 13) * 5 + 0xE6546B64
        active = active[block_counts[active] > block_index + 1]
    state ^= _scramble_blocks(blocks[starts + 4 * block_counts] & _TAIL_MASKS[lengths & 3])
    state ^= lengths.astype(np.uint32)
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return (state ^ state >> 16).view(np.int32)


def _scramble_blocks(blocks: Array) -> Array:
    """Apply MurmurHash3's multiply, rotate and multiply step to 32-bit blocks."""
    return _rotate_left(blocks * 0xCC9E2D51, 15) * 0x1B873593


def _rotate_left(values: Array, bit_count: int) -> Array:
    """Rotate the bits of each 32-bit integer in `values` left by `bit_count`."""
    return values << bit_count | values >> 32 - bit_count

"""Grouping of token sequences into batches that need little or no padding."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from itertools import chain

import numpy as np
import torch

from ...inference.onnx_encoder import batch_by_length
from ...utils.arrays import Array
from .devices import map_in_threads, use_mixed_precision

# Small batches stay in a CPU's cache, and measured faster than large ones.
_MAX_CPU_BATCH_TOKENS = 640
_MAX_GPU_BATCH_TOKENS = 16384


def run_batches(
    sequences: Sequence[list[int]],
    device: torch.device,
    forward: Callable[[torch.Tensor, list[int]], Iterable[torch.Tensor]],
) -> list[Array]:
    """Run `forward` in inference mode, and return its float32 output for each sequence.

    Only sequences of equal length share a batch, so there is no padding, and a sequence's output
    does not depend on the other sequences.
    forward (Callable): Maps a batch's (batch_size, length) token ids and its indices in
        `sequences` to one tensor per sequence.
    """
    batches = batch_by_length(dict(enumerate(map(len, sequences))), get_max_batch_tokens(device))

    def run_batch(indices: list[int]) -> list[Array]:
        ids = torch.tensor([sequences[index] for index in indices], device=device)
        autocast = nullcontext() if device.type == "cpu" else use_mixed_precision(device)
        with torch.inference_mode(), autocast:
            outputs = list(forward(ids, indices))
            # Copy the whole batch from the device in one transfer.
            concatenated = torch.cat(outputs).float().cpu()
        return [output.numpy() for output in concatenated.split(list(map(len, outputs)))]

    batch_outputs = map_in_threads(run_batch, batches, device)
    output_by_index = dict(zip(chain(*batches), chain(*batch_outputs), strict=True))
    return [output_by_index[index] for index in range(len(sequences))]


def map_by_length(
    function: Callable[[Array], Array], lengths: Array, device: torch.device
) -> Array:
    """Apply `function` to batches of texts of similar length, which need little padding.

    function (Callable): Maps (batch_size,) text indices to a (batch_size, width) array.
    lengths (Array): The (text_count,) token counts.
    RETURNS (Array): Shape (text_count, width), in the original order.
    """
    order = np.argsort(lengths, kind="stable")
    batch_numbers = lengths[order].cumsum() // (2 * get_max_batch_tokens(device))
    batches = np.split(order, np.flatnonzero(np.diff(batch_numbers)) + 1)
    return np.vstack(map_in_threads(function, batches, device))[np.argsort(order)]


def get_max_batch_tokens(device: torch.device) -> int:
    """Return the limit on the total token count of an inference batch on `device`."""
    return _MAX_CPU_BATCH_TOKENS if device.type == "cpu" else _MAX_GPU_BATCH_TOKENS


def pad_rows(rows: list[Array]) -> Array:
    """Stack `rows` into a (row_count, max_length, ...) array, right-padded with zeros."""
    padded = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded

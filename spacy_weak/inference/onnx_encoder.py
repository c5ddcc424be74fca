"""Running an encoder's ONNX graphs with ONNX Runtime."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

import numpy as np

from ..utils.arrays import Array

# The names of the graphs' inputs and output.
IDS_INPUT_NAME = "input_ids"
STATES_INPUT_NAME = "hidden_states"
OUTPUT_NAME = "output_states"
# Small enough for a batch's hidden states to stay in the CPU cache.
_MAX_BATCH_TOKENS = 512

# Maps states of shape (sequence_count, token_count, hidden_size) to one vector per sequence.
Pool = Callable[[Array], Array]
# Runs a network's next segment on the sequences at these indices, and returns their vectors.
Step = Callable[[Sequence[int]], Array]


def open_session(graph: bytes | str) -> Any:
    """Open a single-threaded ONNX Runtime CPU session for a serialized `graph` or its path."""
    # The variable is read once, at import. Windows needs `disable_telemetry_events` as well.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Each core runs whole batches. Without a thread pool, a session also survives a fork.
    options.intra_op_num_threads = 1
    # Each session would keep an arena of its peak size, with no gain in speed.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        graph,
        options,
        ["CPUExecutionProvider"],
        # The fused operator is several times slower than the two that it replaces.
        disabled_optimizers=["SkipLayerNormFusion"],
    )


class OnnxEncoder:
    """An encoder split into consecutive graphs, so that a text can exit after any of them."""

    def __init__(self, graphs: Sequence[bytes | str]) -> None:
        self._sessions = list(map(open_session, graphs))

    def start_encoding(self, sequences: Sequence[list[int]], pool: Pool, workers: int) -> Step:
        """Return a function that runs the layers up to the next early exit, on each call.

        The function takes indices into `sequences`, and returns their pooled hidden states.

        pool (Pool): Pools the last graph's states. Those of earlier graphs are averaged.
        workers (int): The number of threads.
        """
        states: list[Array] = [np.array(token_ids, np.int64) for token_ids in sequences]
        sessions = enumerate(self._sessions)

        def run_next_graph(indices: Sequence[int]) -> Array:
            """Run the next graph on the sequences at `indices`, and return a vector for each."""
            depth, session = next(sessions)
            input_name = STATES_INPUT_NAME if depth else IDS_INPUT_NAME
            is_last = session is self._sessions[-1]

            def run_batch(batch: Sequence[int]) -> Array:
                """Replace the states of equally long sequences by the graph's output. Pool it."""
                inputs = np.stack([states[index] for index in batch])
                (outputs,) = session.run(None, {input_name: inputs})
                for index, sequence_states in zip(batch, outputs, strict=True):
                    states[index] = sequence_states
                return pool(outputs) if is_last else outputs.mean(axis=1)

            lengths = {index: len(states[index]) for index in indices}
            batches = batch_by_length(lengths, _MAX_BATCH_TOKENS)
            if min(workers, len(batches)) <= 1:
                pooled = list(map(run_batch, batches))
            else:
                with ThreadPoolExecutor(workers) as executor:
                    pooled = list(executor.map(run_batch, batches))
            vectors = dict(zip(np.concatenate(batches).tolist(), np.vstack(pooled), strict=True))
            return np.stack([vectors[index] for index in indices])

        return run_next_graph


def batch_by_length(lengths: dict[int, int], max_tokens: int) -> list[list[int]]:
    """Batch the indices of equally long sequences, which need no padding.

    lengths (dict[int, int]): The token count of each sequence, by index.
    max_tokens (int): The limit per batch. A longer sequence forms a batch alone.
    """
    indices_by_length = defaultdict(list)
    for index, length in lengths.items():
        indices_by_length[length].append(index)
    return [
        list(batch)
        for length, indices in indices_by_length.items()
        for batch in batched(indices, max(1, max_tokens // max(1, length)), strict=False)
    ]

"""Per-process thread limits."""

import multiprocessing
import os


def get_thread_count(cpu_count: int) -> int:
    """Return `OMP_NUM_THREADS` if it is set, 1 in a worker process, and otherwise `cpu_count`."""
    if (setting := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(setting):
        return int(setting)
    return 1 if multiprocessing.parent_process() else cpu_count


def limit_tokenizer_threads() -> None:
    """Give the Rust tokenizers one thread in a worker process. Call it before their first batch.

    In the main process they read the container's CPU quota themselves.
    """
    if multiprocessing.parent_process():
        os.environ.setdefault("RAYON_NUM_THREADS", "1")

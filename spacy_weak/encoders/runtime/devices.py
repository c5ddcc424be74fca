"""Selection of torch's device, precision and thread count."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import torch
from thinc.util import get_torch_default_device
from threadpoolctl import ThreadpoolController

from ...errors import InputError
from ...utils.threads import get_thread_count, limit_tokenizer_threads

_IMPORTING_PROCESS_ID = os.getpid()


def resolve_device(name: str | None) -> torch.device:
    """Return the device `name`, or for None the device that `spacy.prefer_gpu` selected."""
    if name is None:
        return get_torch_default_device()
    available = ["cpu"]
    if torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        available.append("mps")
    if name not in available:
        raise InputError(
            f"Expected `device` to be one that this machine has ({', '.join(available)}), "
            f"but got {name!r}. Choose one of those."
        )
    return torch.device(name)


def get_precision(device: torch.device) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, else float32 on a CPU or float16 on a GPU.

    Emulated bfloat16 is slower than float32.
    """
    if device.type == "cpu":
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16")
        return torch.bfloat16 if has_bfloat16 else torch.float32
    has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if has_bfloat16 else torch.float16


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """Return an autocast context for the calling thread, disabled if the precision is float32."""
    precision = get_precision(device)
    if precision == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, precision)


def limit_threads() -> None:
    """Limit the thread pools to the container's CPU quota, or to one thread in a worker process."""
    # A worker unpickles its pipeline before `parent_process` is set, so that is in the cache key.
    _limit_threads_once(os.getpid(), multiprocessing.parent_process() is not None)
    # A forked child lacks its parent's thread pool, and would deadlock on it.
    if os.getpid() != _IMPORTING_PROCESS_ID:
        torch.set_num_threads(1)
        # Otherwise transformers loads weights in threads, which race to set up a new pool.
        os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"


@cache
def _limit_threads_once(process_id: int, is_worker: bool) -> None:
    """Lower the thread counts once per process, so that the caller can change them later."""
    limit_tokenizer_threads()
    thread_count = get_thread_count(joblib.cpu_count())
    if torch.get_num_threads() > thread_count:
        torch.set_num_threads(thread_count)
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        if library.num_threads > thread_count:
            library.set_num_threads(thread_count)


def get_worker_count(device: torch.device) -> int:
    """Return the number of batches that `map_in_threads` runs concurrently."""
    limit_threads()
    return torch.get_num_threads() if device.type == "cpu" else 1


def map_in_threads[Batch, Result](
    function: Callable[[Batch], Result], batches: Sequence[Batch], device: torch.device
) -> list[Result]:
    """Apply `function` to `batches` in a thread pool, with torch limited to one thread per batch.

    With intra-op parallelism, the threads wait for one another, which is many times slower when
    another process uses the CPU.
    """
    worker_count = get_worker_count(device)
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        if min(worker_count, len(batches)) <= 1:
            return [function(batch) for batch in batches]
        with ThreadPoolExecutor(worker_count) as pool:
            return list(pool.map(function, batches))
    finally:
        torch.set_num_threads(original_thread_count)

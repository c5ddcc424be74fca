"""Progress bars, and the elapsed time of each stage of a long operation."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm.auto import tqdm


class _StageTimer:
    """Accumulate elapsed time per stage, excluding the time spent in nested stages."""

    def __init__(self) -> None:
        self.seconds_by_stage: dict[str, float] = {}
        self.stage_stack: list[str] = []
        self._last_time = time.perf_counter()

    def record_elapsed_time(self) -> None:
        """Add the time since the previous call to the innermost active stage."""
        now = time.perf_counter()
        elapsed = now - self._last_time
        self._last_time = now
        if self.stage_stack:
            title = self.stage_stack[-1]
            self.seconds_by_stage[title] = self.seconds_by_stage.get(title, 0) + elapsed


_active_timer: ContextVar[_StageTimer | None] = ContextVar("active_timer", default=None)
_bars_disabled = ContextVar("bars_disabled", default=False)


@contextmanager
def disable_progress_bars() -> Iterator[None]:
    """Hide progress bars inside the block, for work whose progress is shown elsewhere."""
    with _bars_disabled.set(True):
        yield


@contextmanager
def record_stage_times() -> Iterator[dict[str, float]]:
    """Yield a dict that receives the seconds of each stage and progress bar inside the block.

    A stage's time excludes that of the stages nested in it.
    """
    timer = _StageTimer()
    with _active_timer.set(timer):
        yield timer.seconds_by_stage


@contextmanager
def time_stage(title: str) -> Iterator[None]:
    """Record the block's duration under `title`, if `record_stage_times` is active."""
    timer = _active_timer.get() or _StageTimer()
    timer.record_elapsed_time()
    timer.stage_stack.append(title)
    try:
        yield
    finally:
        timer.record_elapsed_time()
        timer.stage_stack.pop()
        # Order stages by end time, so that encoding precedes the labelling that triggered it.
        timer.seconds_by_stage[title] = timer.seconds_by_stage.pop(title, 0)


@contextmanager
def show_progress(
    title: str, total: int | None, unit: str = "texts", leave: bool = True
) -> Iterator[tqdm]:
    """Time a stage and yield its progress bar, which stays hidden for a small, quick job."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    options = {
        "unit": f" {unit}",
        "leave": leave,
        # A log file retains every redraw, so redraw it rarely.
        "mininterval": 0.2 if is_terminal else 10,
        # A delayed bar appears only at its first update, which comes late in a large job.
        "delay": 1 if total is None or total < 1000 else 0,
    }
    if _bars_disabled.get():
        options["disable"] = True
    with time_stage(title), tqdm(desc=title, total=total, **options) as bar:
        yield bar


def log_message(message: str) -> None:
    """Write a line to standard error without overwriting a progress bar."""
    if sys.stderr is not None:
        tqdm.write(message, sys.stderr)

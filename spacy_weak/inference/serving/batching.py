"""Combining concurrent requests into batches, which one worker thread scores."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from .service import JsonObject, PredictionService

MAX_QUEUED_BYTES = 100_000_000
# This bounds the time for which a batch delays the next one.
_MAX_BATCH_BYTES = 1_000_000
# The longest wait for more requests, as a fraction of the previous batch's duration and in seconds.
_MAX_WAIT_FRACTION = 0.2
_MAX_WAIT_SECONDS = 0.1


class QueueFullError(Exception):
    """The waiting requests exceed `MAX_QUEUED_BYTES`."""


@dataclass(frozen=True)
class _Job:
    """One request's input, and the future that receives its predictions."""

    texts: list[str]
    meta: list[JsonObject]
    byte_count: int
    future: asyncio.Future[list[JsonObject]]


class RequestBatcher:
    """Scores one batch at a time. The requests that arrive meanwhile form the next batch.

    Clients that send a request as soon as they get a response would alternate in two groups, and
    halve the batch size. So the next batch waits briefly for as many requests as were answered.
    """

    def __init__(self, service: PredictionService) -> None:
        self._service = service
        self._queue: deque[_Job] = deque()
        self._queued_bytes = 0
        self._expected_job_count = 0
        self._has_expected_jobs = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    async def predict(
        self, texts: list[str], meta: list[JsonObject], byte_count: int
    ) -> list[JsonObject]:
        """Return the predictions for one request, whose body has `byte_count` bytes."""
        if self._queued_bytes + byte_count > MAX_QUEUED_BYTES:
            raise QueueFullError
        job = _Job(texts, meta, byte_count, asyncio.get_running_loop().create_future())
        self._queue.append(job)
        self._queued_bytes += byte_count
        if len(self._queue) >= self._expected_job_count:
            self._has_expected_jobs.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queue())
        return await job.future

    async def _drain_queue(self) -> None:
        """Score batches until no request is waiting."""
        while self._queue:
            jobs = self._take_batch()
            has_backlog = bool(self._queue)
            start_time = time.perf_counter()
            await self._score_jobs(jobs)
            if not has_backlog:
                await self._wait_for_jobs(len(jobs), time.perf_counter() - start_time)

    async def _wait_for_jobs(self, job_count: int, batch_seconds: float) -> None:
        """Wait for `job_count` more jobs, for a time that is short compared to `batch_seconds`."""
        self._expected_job_count = len(self._queue) + job_count
        self._has_expected_jobs.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_MAX_WAIT_FRACTION * batch_seconds, _MAX_WAIT_SECONDS)):
                await self._has_expected_jobs.wait()

    def _take_batch(self) -> list[_Job]:
        """Remove and return the oldest jobs, up to the limits of a batch. Take at least one."""
        jobs: list[_Job] = []
        text_count = byte_count = 0
        while self._queue:
            text_count += len(self._queue[0].texts)
            byte_count += self._queue[0].byte_count
            is_full = text_count > self._service.max_text_count or byte_count > _MAX_BATCH_BYTES
            if jobs and is_full:
                break
            jobs.append(self._queue.popleft())
        self._queued_bytes -= sum(job.byte_count for job in jobs)
        return jobs

    async def _score_jobs(self, jobs: list[_Job]) -> None:
        """Score `jobs` together, and complete their futures. An error fails only its own job."""
        texts = [text for job in jobs for text in job.texts]
        meta = [record for job in jobs for record in job.meta]
        try:
            predictions = await asyncio.to_thread(self._service.predict, texts, meta)
        except Exception as error:
            if len(jobs) > 1:
                for job in jobs:
                    await self._score_jobs([job])
            elif not jobs[0].future.done():
                jobs[0].future.set_exception(error)
            return
        start = 0
        for job in jobs:
            # The server cancels a request that outlasts its shutdown.
            if not job.future.done():
                job.future.set_result(predictions[start : start + len(job.texts)])
            start += len(job.texts)

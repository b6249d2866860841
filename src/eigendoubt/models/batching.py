"""Batching the inputs that concurrent records submit to one model."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ..errors import SetupError
from ..utils.concurrency import yield_to_event_loop

T = TypeVar("T")
SIZE_CLASS_CHARACTERS = 4096  # Records that have submitted fewer characters are in size class 0.
MIN_BATCH_COST = 1 / 16  # Of a full batch: even one short item has a fixed overhead.
CACHE_WAIT_SECONDS = 0.05  # Another process may lock the cache for much longer.


@dataclass(eq=False)
class RecordPriority:
    """A record's arrival order, and the characters that it has submitted to local models."""

    sequence_number: int
    character_count: int = 0

    @property
    def size_class(self) -> int:
        """Increases by one each time that `character_count` doubles."""
        return (self.character_count // SIZE_CLASS_CHARACTERS).bit_length()


RECORD_PRIORITY: ContextVar[RecordPriority] = ContextVar("record_priority")


@dataclass(eq=False)
class _Job:
    items: Sequence[Any]
    lengths: list[int]
    future: asyncio.Future[list[Any]]
    results: list[Any] = field(default_factory=list)


class _JobSlice(NamedTuple):
    job: _Job
    items: Sequence[Any]


class Scheduler:
    """Runs all local models on one thread, since each uses every core, and the cache on another.

    Alternate batches go to the oldest records, so that results arrive steadily and none starves.
    The smallest records get an equal share, so that they do not wait behind a large one.
    """

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(1, "eigendoubt-models", self._mark_started)
        self.has_started, self.activity = False, "Sampling"
        self._cache_executor = ThreadPoolExecutor(1, "eigendoubt-cache")
        self._last_cache_call: asyncio.Future[Any] | None = None
        self._batchers: dict[Batcher, None] = {}  # An ordered set.
        self._drain_task: asyncio.Task[None] | None = None

    def _mark_started(self) -> None:
        self.has_started = True

    async def run_on_cache_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        """The call completes even if the caller is cancelled, so that no billed reply is lost."""
        future = self._cache_executor.submit(function, *arguments)
        self._last_cache_call = asyncio.wrap_future(future)
        return await asyncio.shield(self._last_cache_call)

    def schedule(self, batcher: "Batcher") -> None:
        self._batchers[batcher] = None
        if self._drain_task is None or self._drain_task.done():
            self._drain_task = asyncio.create_task(self._drain_batchers())

    async def _drain_batchers(self) -> None:
        credit = 1.0  # The fraction of a batch that small records may still run out of order.
        while True:
            await self._wait_for_submissions()
            pending = [(record, b) for b in self._batchers for record in b.list_pending_records()]
            self._batchers = {batcher: None for _, batcher in pending}
            if not pending:
                return
            pending.sort(key=lambda pair: pair[0].sequence_number)
            by_size = sorted(pending, key=lambda pair: pair[0].size_class)
            min_size_class = by_size[0][0].size_class
            is_out_of_order = credit > 0 and min_size_class < pending[0][0].size_class
            if is_out_of_order:  # Filling this batch from a large record would delay small ones.
                pending = [pair for pair in by_size if pair[0].size_class <= min_size_class + 1]
            batcher = pending[0][1]
            self.activity = batcher.label
            cost = await batcher.run_next_batch(record for record, b in pending if b is batcher)
            credit = credit - max(cost, MIN_BATCH_COST) if is_out_of_order else 1.0

    async def _wait_for_submissions(self) -> None:
        await yield_to_event_loop()
        if self._last_cache_call and not self._last_cache_call.done():
            await asyncio.wait([self._last_cache_call], timeout=CACHE_WAIT_SECONDS)
            await yield_to_event_loop()

    def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)
        self._cache_executor.shutdown()


class Batcher:
    """Groups the items that arrive while the model is busy into its next batches.

    A batch has at most `max_items` items and `max_characters` characters, or else a single item.
    """

    def __init__(
        self,
        compute: Callable[[list[Any]], Sequence[Any]],
        scheduler: Scheduler,
        label: str,
        *,
        max_items: int,
        max_characters: int,
        get_length: Callable[[Any], int],
    ) -> None:
        self._compute, self._scheduler, self._get_length = compute, scheduler, get_length
        self.label, self.max_items, self.max_characters = label, max_items, max_characters
        self._jobs: dict[RecordPriority, deque[_Job]] = {}

    async def __call__(self, items: Sequence[Any]) -> list[Any]:
        if not items:
            return []
        record = RECORD_PRIORITY.get(None) or RecordPriority(0)
        lengths = list(map(self._get_length, items))
        job = _Job(items, lengths, asyncio.get_running_loop().create_future())
        record.character_count += sum(lengths)
        self._jobs.setdefault(record, deque()).append(job)
        self._scheduler.schedule(self)
        return await job.future

    def list_pending_records(self) -> list[RecordPriority]:
        """Drop the finished and cancelled jobs, and return the records that have others."""
        for jobs in self._jobs.values():
            while jobs and jobs[0].future.done():
                jobs.popleft()
        self._jobs = {record: jobs for record, jobs in self._jobs.items() if jobs}
        return list(self._jobs)

    async def run_next_batch(self, records: Iterable[RecordPriority]) -> float:
        """Fill one batch from `records` in order, and run it. Return its fraction of capacity."""
        batch: list[_JobSlice] = []
        item_count = character_count = 0
        max_characters = self.max_characters  # `compute` may change it.
        for job in (job for record in records for job in self._jobs[record]):
            if job.future.done():
                continue
            start = end = len(job.results)
            for length in job.lengths[start : start + self.max_items - item_count]:
                if item_count and character_count + length > max_characters:
                    break
                end, item_count, character_count = end + 1, item_count + 1, character_count + length
            if end > start:
                batch.append(_JobSlice(job, job.items[start:end]))
            if end < len(job.items):
                break
        await self._run_batch(batch)
        return max(item_count / self.max_items, character_count / max_characters)

    async def _run_batch(self, batch: list[_JobSlice]) -> None:
        all_items = [item for job_slice in batch for item in job_slice.items]
        try:
            future = self._scheduler.executor.submit(self._compute, all_items)
            results = await asyncio.wrap_future(future)
        except Exception as error:
            for job_slice in batch:
                if job_slice.job.future.done():
                    continue
                if len(batch) > 1 and not isinstance(error, SetupError):
                    await self._run_batch([job_slice])  # Isolate the record that failed.
                else:
                    job_slice.job.future.set_exception(error)
            return
        start = 0
        for job, items in batch:
            job.results.extend(results[start : start + len(items)])
            start += len(items)
            if len(job.results) == len(job.items) and not job.future.done():
                job.future.set_result(job.results)

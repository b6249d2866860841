"""An event loop in a background thread, with blocking, asynchronous and streaming entry points."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from itertools import count
from queue import Empty, Queue, SimpleQueue
from typing import Any, TypeVar

from ..errors import SetupError

T = TypeVar("T")
IDLE = object()  # Yielded by an iterator that has no item available yet.
POLL_INTERVAL_SECONDS = 0.005
MAX_BUFFERED_WINDOWS = 16


def poll_in_background(items: Iterable[Any]) -> Iterator[Any]:
    """Read `items` in a thread, and yield `IDLE` while none is available.

    This lets `map_concurrently` deliver finished results while a pipe waits for its next line.
    """
    queue: Queue[Any] = Queue(64)

    def fill_queue() -> None:
        try:
            for item in items:
                queue.put(item)
            queue.put(StopIteration())
        except Exception as error:
            queue.put(error)

    threading.Thread(target=fill_queue, daemon=True).start()
    while True:
        item = IDLE
        with suppress(Empty):
            item = queue.get(timeout=POLL_INTERVAL_SECONDS)
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            raise item
        yield item


class EventLoopThread:
    """Has its own thread, so callers may be synchronous code, notebooks or other event loops."""

    def __init__(self, on_stop: Callable[[], Awaitable[None]] | None = None) -> None:
        """`on_stop` is the last coroutine that runs on the loop."""
        self._loop, self._on_stop = asyncio.new_event_loop(), on_stop
        self._process_id, self._is_stopped = os.getpid(), False
        self._lock = threading.RLock()  # The garbage collector may call `stop` while it is held.
        threading.Thread(target=self._run_loop, name="eigendoubt", daemon=True).start()

    def _run_loop(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork, in which the loop's thread does not exist."""
        return self._process_id != os.getpid()

    def _check_running(self) -> None:
        if self._is_stopped:
            raise SetupError("this Doubt is closed: read its results before closing it") from None
        if self.is_inherited:
            raise SetupError("this call started before the process forked: repeat it in the child")

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        try:
            self._check_running()  # After a fork, the lock may be held forever.
            with self._lock:
                self._check_running()
                return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        except SetupError:
            coroutine.close()
            raise

    def _get_result(self, future: Future[T]) -> T:
        try:
            return future.result()
        except CancelledError:
            self._check_running()
            raise

    def run_blocking(self, coroutine: Coroutine[Any, Any, T]) -> T:
        future = self.submit(coroutine)
        try:
            return self._get_result(future)
        finally:
            future.cancel()

    async def run_async(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Return the result of `coroutine` to a caller on another event loop."""
        try:
            return await asyncio.wrap_future(self.submit(coroutine))
        except asyncio.CancelledError:
            if not ((caller := asyncio.current_task()) and caller.cancelling()):
                self._check_running()
            raise

    def stop(self) -> None:
        async def cancel_tasks() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._on_stop:
                await self._on_stop()

        if self.is_inherited:  # The connections belong to the parent process.
            self._is_stopped = True
            return
        with self._lock:
            self._check_running()
            self._is_stopped = True  # Set first, so that cancelled callers report this cause.
            shutdown = asyncio.run_coroutine_threadsafe(cancel_tasks(), self._loop)
        shutdown.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._loop.stop))
        # The garbage collector may call `stop` on one of our threads, where waiting would deadlock.
        if not threading.current_thread().name.startswith("eigendoubt"):
            shutdown.result()

    def map_concurrently(
        self,
        function: Callable[[Any], Coroutine[Any, Any, T]],
        items: Iterable[Any],
        window: int,
        *,
        ordered: bool = True,
    ) -> Iterator[T]:
        """Yield `function(item)` for each item, with at most `window` calls in flight.

        If `ordered`, at most `MAX_BUFFERED_WINDOWS * window` results wait for a slow earlier item.
        """
        finished: SimpleQueue[Future[T]] = SimpleQueue()
        running: dict[Future[T], int] = {}
        buffered: dict[int, T] = {}
        next_index = 0

        def collect_results(max_running: int) -> Iterator[T]:
            nonlocal next_index
            while running and (
                len(running) > max_running
                or len(buffered) > MAX_BUFFERED_WINDOWS * window
                or not finished.empty()
            ):
                self._check_running()
                future = finished.get()
                index = running.pop(future)
                buffered[index if ordered else next_index] = self._get_result(future)
                while next_index in buffered:
                    next_index += 1
                    yield buffered.pop(next_index - 1)

        try:
            iterator, indices = iter(items), count()
            while True:
                try:
                    item = next(iterator)
                except StopIteration:
                    break
                except Exception:  # Deliver the results of the items read before the error.
                    yield from collect_results(0)
                    raise
                if item is not IDLE:
                    future = self.submit(function(item))
                    running[future] = next(indices)
                    future.add_done_callback(finished.put)
                yield from collect_results(window - 1)
            yield from collect_results(0)
        finally:
            for future in () if self.is_inherited else running:
                future.cancel()

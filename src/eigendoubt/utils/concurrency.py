"""Helpers for tasks that share one event loop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")
MAX_INLINE_CHARACTERS = 20_000  # Parsing this much text takes less time than starting a thread.
YIELD_ITERATIONS = 16


async def run_in_thread_if_large(function: Callable[[], T], character_count: int) -> T:
    """Return `function()`, computed in a worker thread if its input would block the event loop."""
    if character_count > MAX_INLINE_CHARACTERS:
        return await asyncio.to_thread(function)
    return function()


async def yield_to_event_loop() -> None:
    """Yield for several iterations, so that tasks that were just resumed can submit more work."""
    for _ in range(YIELD_ITERATIONS):
        await asyncio.sleep(0)


async def gather_or_cancel(*awaitables: Awaitable[Any]) -> list[Any]:
    """Like `asyncio.gather`, but a failure cancels the other tasks, to avoid unused model calls."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()

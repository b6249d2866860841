"""Benchmark the latency of the service or, with SOAK_SECONDS, its behaviour under overload.

Usage: python -m benchmarks.load DATA [SOAK_SECONDS]
"""

import asyncio
import time
from collections import Counter
from pathlib import Path
from statistics import median

import aiohttp
import psutil

from benchmarks.common import (
    COMMAND,
    WARMUP_RECORD,
    create_parser,
    measure_seconds,
    run_score_command,
)
from eigendoubt import Doubt
from tests.support.endpoint import Endpoint
from tests.support.programs import run_server
from training.reporting import print_table
from training.splits import load_recorded_rows

CHAT_REQUEST = {"model": "mock", "messages": [{"role": "user", "content": "Capital of France?"}]}


async def time_post(session: aiohttp.ClientSession, url: str, body: dict) -> float:
    start = time.perf_counter()
    async with session.post(url, json=body, raise_for_status=True) as response:
        await response.read()
    return time.perf_counter() - start


async def measure_relative_throughput(url: str, rows: list[dict], methods: str) -> float:
    """Return the throughput of 16 clients, at one record per request, over the command's."""
    with run_score_command(methods) as time_rows:
        command_seconds = sum(
            time_rows(rows[offset : offset + 64]) for offset in range(0, len(rows), 64)
        )
    pending_rows = iter(rows)
    async with aiohttp.ClientSession() as session:

        async def run_client() -> None:
            for row in pending_rows:
                await time_post(session, f"{url}/v1/score", {"records": [row], "methods": methods})

        start = time.perf_counter()
        await asyncio.gather(*(run_client() for _ in range(16)))
    return command_seconds / (time.perf_counter() - start)


async def benchmark_latency(url: str, endpoint: Endpoint, data_directory: Path) -> None:
    rows, lines = load_recorded_rows(data_directory, "smollm2-triviaqa")[500:516], []
    async with aiohttp.ClientSession() as session:
        await time_post(session, f"{url}/v1/score", {"records": [WARMUP_RECORD]})
        with Doubt() as doubt:
            list(doubt.score([WARMUP_RECORD]))
            library_seconds = median(measure_seconds(doubt.score, [row]) for row in rows)
        request_seconds = median(
            [await time_post(session, f"{url}/v1/score", {"records": [row]}) for row in rows]
        )
        lines.append(
            [
                "A lone request, over the library call",
                f"{1000 * (request_seconds - library_seconds):.1f} ms",
            ]
        )

        endpoint.delay = 0.5
        direct_seconds, proxied_seconds = [
            median(
                [
                    await time_post(session, f"{base}/chat/completions", CHAT_REQUEST)
                    for _ in range(7)
                ]
            )
            for base in (endpoint.url, f"{url}/v1")
        ]
        lines.append(
            [
                "A judged reply against a plain one, upstream 0.5 s",
                f"{proxied_seconds / direct_seconds:.2f}x",
            ]
        )
    print_table(["Measure", "Result"], lines)


async def run_soak_test(
    url: str, endpoint: Endpoint, process: psutil.Process, duration_seconds: float
) -> None:
    """Send 64 requests per second: twice the capacity of 16 upstream slots at 0.5 s each."""
    endpoint.delay = 0.5
    statuses, memory, health = Counter(), [], []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def send_request() -> None:
            async with session.post(f"{url}/v1/chat/completions", json=CHAT_REQUEST) as response:
                judged = (await response.json()).get("eigendoubt", {}).get("judged")
                statuses[response.status, judged, "Retry-After" in response.headers] += 1

        async with asyncio.TaskGroup() as calls:
            start = time.monotonic()
            for index in range(int(64 * duration_seconds)):
                await asyncio.sleep(start + index / 64 - time.monotonic())
                calls.create_task(send_request())
                if index % 640 == 0:
                    endpoint.requests.clear(), endpoint.headers.clear()
                    memory.append(process.memory_info().rss / 1e6)
                    async with session.get(f"{url}/health") as response:
                        health.append(response.status)
    print(
        f"Replies by status, judged and Retry-After: {dict(statuses)}; /health: {Counter(health)}"
    )
    print(f"Memory, early and last: {memory[len(memory) // 10]:.0f}, {memory[-1]:.0f} MB")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("soak_seconds", nargs="?", type=float)
    arguments, endpoint = parser.parse_args(), Endpoint()
    endpoint.reply = lambda _, index: "Paris" if index % 5 else "Lyon"
    options = ["--model", "mock", "--base-url", endpoint.url, "--samples", 10]
    with run_server([*COMMAND, "serve", *options]) as (url, process):
        if seconds := arguments.soak_seconds:
            asyncio.run(run_soak_test(url, endpoint, psutil.Process(process.pid), seconds))
        else:
            asyncio.run(benchmark_latency(url, endpoint, arguments.data))


if __name__ == "__main__":
    main()

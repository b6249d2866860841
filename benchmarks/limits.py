"""Benchmark service latency during the largest records, and scoring time against record size.

Usage: python -m benchmarks.limits [service|growth] [SCALE]

A SCALE below 1 shrinks the records and the durations, for a smoke test.
"""

import asyncio
import random
import time
from itertools import count
from statistics import median

import aiohttp

from benchmarks.common import COMMAND, WARMUP_RECORD, create_parser, measure_seconds
from benchmarks.load import time_post
from eigendoubt import Doubt, limits
from tests.support.programs import run_server
from training.reporting import print_table

MONITOR_SECONDS = 15
BASELINE_SIZES = {"samples": 10, "sentences": 2, "passages": 2, "claims": 2}
BUILDINGS = "mill bridge harbour school tower market library chapel station garden".split()
SYLLABLES = "bar den fol gim hul kor lan mes nor pel ros tav".split()
TEMPLATES = (
    "The {building} of {town} was built in {year}.",
    "Work on the {building} of {town} ended in {year}.",
    "In {year}, the people of {town} opened their {building}.",
    "{town} has had its {building} since {year}.",
)
SEEDS = count()  # Each record has its own towns, so that no score is cached.


class TextGenerator:
    """Generates paraphrases of the same facts, so that no check is decided by equality."""

    def __init__(self) -> None:
        self._seed = next(SEEDS)
        self._rng = random.Random(self._seed)

    def write_sentence(self, fact: int, template: str) -> str:
        rng = random.Random(f"{self._seed} {fact}")
        town = "".join(rng.choices(SYLLABLES, k=4)).title()
        return template.format(building=rng.choice(BUILDINGS), town=town, year=1500 + fact % 500)

    def write_answer(self, claims: int) -> str:
        return " ".join(self.write_sentence(fact, TEMPLATES[0]) for fact in range(claims))

    def write_text(self, facts: range) -> str:
        ending = f", as {self._rng.randrange(2, 10**4)} records show."
        templates = (self._rng.choice(TEMPLATES[1:])[:-1] + ending for _ in facts)
        return " ".join(map(self.write_sentence, facts, templates))


def build_record(samples: int, sentences: int, passages: int, claims: int) -> dict:
    generator = TextGenerator()
    return {
        "question": "When were these built?",
        "answer": generator.write_answer(claims),
        "samples": [generator.write_text(range(sentences)) for _ in range(samples)],
        "passages": [generator.write_text(range(10 * n, 10 * n + 10)) for n in range(passages)]
        or None,
    }


def build_largest_record(samples: int, passages: int, scale: float) -> dict:
    """Return a record whose answer, samples and passages each reach their size limit."""
    answer, length = (
        int(n * scale) for n in (limits.MAX_ANSWER_CHARACTERS, limits.MAX_RECORD_CHARACTERS)
    )
    length = min(answer, length // max(1, samples))
    passages = int(passages * scale)
    row = build_record(samples, length // 50 + 1, passages, answer // 40)
    max_passage_characters = int(limits.MAX_PROMPT_CHARACTERS * scale) // max(1, passages)
    return row | {
        "answer": row["answer"][:answer],
        "samples": [text[:length] for text in row["samples"]] or None,
        "passages": row["passages"] and [text[:max_passage_characters] for text in row["passages"]],
    }


async def measure_latency_during(url: str, large_record: dict, duration: float) -> list[str]:
    """Return the worst latencies while `large_record` is scored and after it is cancelled."""
    health_seconds, small_request_seconds = [], []
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(duration + 5)) as session:

        async def get_health() -> None:
            async with session.get(f"{url}/health", raise_for_status=True):
                pass

        async def score_row(row: dict) -> None:
            await time_post(session, f"{url}/v1/score", {"records": [row]})

        async def poll_latency(times: list[float], call) -> None:
            while (start := time.perf_counter()) < deadline:
                try:
                    await call()
                except TimeoutError:
                    times.append(float("inf"))
                times.append(time.perf_counter() - start)
                await asyncio.sleep(0.05)

        deadline = time.perf_counter() + duration
        scoring_task = asyncio.create_task(score_row(large_record))
        asyncio.get_running_loop().call_later(0.8 * duration, scoring_task.cancel)
        await asyncio.gather(
            poll_latency(health_seconds, get_health),
            poll_latency(small_request_seconds, lambda: score_row(build_record(4, 1, 0, 1))),
        )
        if not scoring_task.cancelled():
            scoring_task.result()
    return [f"{max(times):.2f} s" for times in (health_seconds, small_request_seconds)]


def benchmark_service(scale: float) -> None:
    records = {
        "200 samples of 2,500 characters": build_largest_record(limits.MAX_SAMPLES, 0, scale),
        "25 samples of 20,000 characters": build_largest_record(25, 0, scale),
        "1,000,000 characters of passages": build_largest_record(0, 1500, scale),
    }
    duration = max(1, MONITOR_SECONDS * scale)
    with run_server([*COMMAND, "serve"]) as (url, _):
        lines = [
            [name, *asyncio.run(measure_latency_during(url, row, duration))]
            for name, row in records.items()
        ]
    print_table(["Beside a record with", "Slowest `/health`", "Slowest small request"], lines)


def benchmark_growth(scale: float) -> None:
    factor, lines = max(2, round(10 * scale)), []
    with Doubt() as doubt:
        list(doubt.score([WARMUP_RECORD, build_record(**BASELINE_SIZES)]))
        baseline_seconds = median(
            measure_seconds(doubt.score, [build_record(**BASELINE_SIZES)]) for _ in range(3)
        )
        for name, size in BASELINE_SIZES.items():
            scaled_seconds = measure_seconds(
                doubt.score, [build_record(**BASELINE_SIZES | {name: factor * size})]
            )
            lines.append(
                [
                    name,
                    size,
                    f"{baseline_seconds:.2f} s",
                    f"{scaled_seconds / baseline_seconds:.1f}",
                ]
            )
    print_table([f"{factor} times the usual", "Usual", "Its time", "Times as long"], lines)


def main() -> None:
    parts = {"service": benchmark_service, "growth": benchmark_growth}
    parser = create_parser(__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("scale", nargs="?", type=float, default=1.0)
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.scale)


if __name__ == "__main__":
    main()

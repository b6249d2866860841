"""Benchmark start-up, each feature, and the cost against each peer. The cache is off.

Usage: python -m benchmarks.speed DATA [PART ...] [--peers DIRECTORY] [--device NAME] [--more TIMES]

The parts are start, features, scoring and sampling, which take 19 minutes on two cores; and ask
and llama, which run only if named. Each round has different records, chosen with a fixed seed.
"""

import gc
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import (
    COMMAND,
    NO_OUTPUT,
    PEER_NLI,
    PIPES,
    WARMUP_RECORD,
    create_parser,
    measure_seconds,
    run_peer,
    run_score_command,
)
from eigendoubt import Doubt, Settings, read
from eigendoubt.models.local.sampler import LocalSampler
from eigendoubt.settings import DEFAULT_MODEL
from tests.support.endpoint import Endpoint
from tests.support.programs import fetch, run_llama_server, run_server
from training.reporting import print_table
from training.splits import load_held_out_rows

Rounds = list[list[dict]]
DEFAULT_PARTS = ("start", "features", "scoring", "sampling")
PEER_METHODS = "dse,kle,deg,eigv,ecc"
HEADER = ["Work", "Against", "Answers", "Records", "Peer, s", "Ours, s", "Ratio", "Range"]
STYLES = {
    "short": {"max_tokens": 16},
    "long": {"max_tokens": 40, "system": "Answer in one full sentence."},
}
EASY_QUESTION, AMBIGUOUS_QUESTION = "What is the capital of France?", "When did Dune come out?"
COLD_CACHE_CASE = "The first `ask` ever, easy"


def format_median_and_range(values: Sequence[float], scale: float = 1) -> str:
    """Format the median of `values`, with their minimum and maximum."""
    center, low, high = (f"{float(f'{scale * f(values):.3g}'):,g}" for f in (median, min, max))
    return f"{center} ({low} to {high})" if len(values) > 1 else center


def format_comparison(
    peer_seconds: list[float], own_seconds: list[float], record_count: int
) -> list[object]:
    """Format each side's seconds per record, their ratio, and its range over the rounds."""
    ratios = [a / b for a, b in zip(peer_seconds, own_seconds, strict=True)]
    return [
        record_count,
        *(f"{sum(times) / record_count:.3g}" for times in (peer_seconds, own_seconds)),
        f"{sum(peer_seconds) / sum(own_seconds):.1f}x",
        f"{min(ratios):.1f} to {max(ratios):.1f}" if len(ratios) > 1 else "",
    ]


def merge_rows(rows: list[dict], wrap: Callable[[list[object]], object]) -> list[dict]:
    """Merge JSON `rows` into one record, applying `wrap` to the answers and to each sample."""
    columns = zip(*([row["answer"], *row["samples"]] for row in rows), strict=False)
    answer, *samples = (wrap([json.loads(text) for text in column]) for column in columns)
    return [{"question": rows[0]["question"], "answer": answer, "samples": samples}]


def to_tool_calls(values: list[object]) -> dict:
    functions = [
        {"name": f"save_{index}", "arguments": json.dumps({"found": value})}
        for index, value in enumerate(values)
    ]
    calls = [{"type": "function", "function": function} for function in functions]
    return {"role": "assistant", "content": None, "tool_calls": calls}


@dataclass
class Benchmark:
    data_directory: Path
    peer_directory: Path
    device: str
    round_multiplier: int
    peer_generations: dict[tuple[str, str], tuple[float, list[str]]] = field(default_factory=dict)

    def make_rounds(self, rows: str | list[dict], count: int, size: int = 1) -> Rounds:
        """Return `count` rounds of `size` records, from `rows` or a file's held-out rows."""
        rows = (
            load_held_out_rows(self.data_directory, rows) if isinstance(rows, str) else list(rows)
        )
        random.Random(size).shuffle(rows)
        return [
            rows[index * size :][:size]
            for index in range(min(count * self.round_multiplier, len(rows) // size))
        ]

    def make_question_rounds(self, count: int, size: int = 1) -> Rounds:
        rows = read(self.data_directory / "questions/OpenNQ.json")
        return self.make_rounds([{"question": row["question"]} for row in rows], count, size)

    def install_peers(self, *names: str) -> None:
        script = Path(__file__).with_name("install_peers.sh")
        subprocess.run(["bash", script, self.peer_directory, *names], check=True, stdout=sys.stderr)

    def benchmark_start(self) -> None:
        """Time a new process to its verdict and to its exit. The models are already downloaded."""

        def time_process(*arguments: str, stdin_text: str = "") -> tuple[float, float]:
            start, verdict_seconds = time.perf_counter(), None
            with subprocess.Popen(arguments, text=True, **PIPES) as process:
                process.stdin.write(stdin_text)
                process.stdin.close()
                for line in process.stdout:
                    if "verdict" in line.lower():
                        verdict_seconds = verdict_seconds or time.perf_counter() - start
            assert process.returncode == 0
            end = time.perf_counter() - start
            return verdict_seconds or end, end

        def time_server() -> tuple[float, float]:
            start = time.perf_counter()
            with run_server([*COMMAND, "serve", *device], **NO_OUTPUT) as (url, _):
                assert fetch(f"{url}/v1/ask", {"question": EASY_QUESTION})[0] == 200
                return (time.perf_counter() - start,) * 2

        time_python, device = partial(time_process, sys.executable, "-c"), ("--device", self.device)
        time_ask = partial(time_process, *COMMAND, "ask", *device, "--seed", "0")
        time_score = partial(time_process, *COMMAND, "score", "-", "--no-cache", *device)
        library_statement = (
            f"from eigendoubt import Doubt; Doubt(device={self.device!r}).ask({EASY_QUESTION!r})"
        )
        cases = {
            "`import torch, transformers`": (5, lambda: time_python("import torch, transformers")),
            COLD_CACHE_CASE: (1, lambda: time_ask(EASY_QUESTION)),
            "`ask`, easy": (5, lambda: time_ask(EASY_QUESTION)),
            "`Doubt().ask`, easy": (1, lambda: time_python(library_statement)),
            "`score`, one record": (3, lambda: time_score(stdin_text=json.dumps(WARMUP_RECORD))),
            "`serve`, and one easy request": (1, time_server),
            "`ask`, ambiguous": (1, lambda: time_ask(AMBIGUOUS_QUESTION)),
        }
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
        for index in range(5 * self.round_multiplier):
            for name, (repeats, time_case) in cases.items():
                if index < (1 if name == COLD_CACHE_CASE else repeats * self.round_multiplier):
                    runs[name].append(time_case())
        import_seconds, lines = median(end for _, end in next(iter(runs.values()))), []
        for name, pairs in runs.items():
            lines.append([name, len(pairs)])
            for times in zip(*pairs, strict=True):
                lines[-1] += [
                    format_median_and_range(times),
                    f"{median(times) / import_seconds:.1f}x",
                ]
        print_table(
            ["A new process", "Runs", "To the verdict, s", "Ratio", "To the end", "Ratio"], lines
        )

    def build_feature_inputs(self) -> dict[tuple[str, str], Rounds]:
        values = list(read(self.data_directory / "recorded/gpt4omini-json.jsonl"))
        pages = sorted(
            load_held_out_rows(self.data_directory, "grounding/wice"),
            key=lambda r: len(r["passages"][0]),
        )

        def make_merged_rounds(wrap: Callable, count: int, size: int) -> Rounds:
            return [merge_rows(rows, wrap) for rows in self.make_rounds(values, count, size)]

        short, solutions = "recorded/mistral24b-nq", "recorded/gpt4-gsm8k"
        return {
            ("Short answer", "one record"): self.make_rounds(short, 9),
            ("Short answer", "8 records"): self.make_rounds(short, 3, 8),
            ("Long answer", "a sentence, 10 samples"): self.make_rounds("recorded/gpt35-nq", 5),
            ("Long answer", "a biography, 20 samples"): self.make_rounds("long/gpt3-wikibio", 3),
            ("Passages", "a sentence"): self.make_rounds("grounding/q2", 15),
            ("Passages", "a long web page"): self.make_rounds(pages[-len(pages) // 5 :], 3),
            ("Worked solution", "one record"): self.make_rounds(solutions, 15),
            ("Worked solution", "64 records"): self.make_rounds(solutions, 3, 64),
            ("JSON", "one value"): self.make_rounds(values, 15),
            ("JSON", "a list of 30"): make_merged_rounds(json.dumps, 3, 30),
            ("Tool call", "one call"): make_merged_rounds(to_tool_calls, 30, 1)[
                15 * self.round_multiplier :
            ],
            ("Tool call", "25 calls"): make_merged_rounds(to_tool_calls, 3, 25),
        }

    def benchmark_features(self) -> None:
        """Time the default verdict on recorded answers through the library, command and service."""
        inputs = self.build_feature_inputs()
        # Enough work for each model and table to be loaded, and the weights to be repacked.
        warmup_records = [
            WARMUP_RECORD | {"answer": f"warm tea of {index} ml"} for index in range(40)
        ]

        def time_features(time_rows: Callable[[list[dict]], float]) -> list[str]:
            time_rows(warmup_records)
            return [
                format_median_and_range([*map(time_rows, rounds)], 1000)
                for rounds in inputs.values()
            ]

        def post_rows(url: str, rows: list[dict]) -> None:
            assert fetch(f"{url}/v1/score", {"records": rows})[0] == 200

        with Doubt(device=self.device) as doubt:
            columns = [time_features(partial(measure_seconds, doubt.score))]
        with run_score_command("risk", device=self.device) as time_rows:
            columns.append(time_features(time_rows))
        # The mock upstream receives no request. It only avoids loading a language model.
        with closing(Endpoint()) as upstream:
            options = ["--device", self.device, "--model", "mock", "--base-url", upstream.url]
            with run_server([*COMMAND, "serve", *options], **NO_OUTPUT) as (url, _):
                columns.append(time_features(partial(measure_seconds, post_rows, url)))
        lines = zip(inputs.items(), *columns, strict=True)
        print_table(
            ["Feature", "Input", "Rounds", "Library, ms", "Command", "HTTP"],
            [[*name, len(rounds), *times] for (name, rounds), *times in lines],
        )

    def benchmark_scoring(self) -> None:
        """Recorded answers, against lm-polygraph and uqlm with the same entailment model."""
        self.install_peers("polygraph", "uqlm")
        sets = {
            "short": self.make_rounds("recorded/smollm2-triviaqa", 4, 4),
            "long": self.make_rounds("recorded/gpt35-nq", 3),
        }
        row_sets = {f"{s} {n}": rows for s, rounds in sets.items() for n, rows in enumerate(rounds)}
        timings = {
            name: run_peer(self.peer_directory, name, row_sets) for name in ("polygraph", "uqlm")
        }
        lines = []
        for methods, peer in [("risk", "polygraph"), (PEER_METHODS, "polygraph"), ("dse", "uqlm")]:
            nli = Settings.nli if methods == "risk" else PEER_NLI
            with Doubt(device="cpu", nli=nli) as doubt:
                models = doubt.engine.models
                (models.get_checker(True) if methods == "risk" else models.nli).model.warm_up()
                list(doubt.score([WARMUP_RECORD], methods))
                for style, rounds in sets.items():
                    peer_seconds = [
                        timings[peer][f"{style} {n}"]["seconds"] for n in range(len(rounds))
                    ]
                    own_seconds = [measure_seconds(doubt.score, rows, methods) for rows in rounds]
                    count = sum(map(len, rounds))
                    timing = format_comparison(peer_seconds, own_seconds, count)
                    lines.append([f"`{methods}`", peer, style, *timing])
        print_table(HEADER, lines)

    @cached_property
    def sampler(self) -> LocalSampler:
        sampler = LocalSampler(DEFAULT_MODEL, self.device)
        sampler.warm_up()
        return sampler

    @cached_property
    def baseline(self) -> Any:
        from benchmarks.peers.plain import StockBaseline

        return StockBaseline(self.device)

    def time_peer_generation(self, style: str, question: str) -> tuple[float, list[str]]:
        """Return the peer's seconds for an answer and ten samples, and the samples. Cached."""
        if (style, question) not in self.peer_generations:
            generate, start = self.baseline.generate_answer_and_samples, time.perf_counter()
            _, samples = generate([question], **STYLES[style])
            self.peer_generations[style, question] = time.perf_counter() - start, samples
        return self.peer_generations[style, question]

    def time_sampling(self, style: str, rows: list[dict]) -> float:
        """Return the seconds to generate an answer and ten samples for each of `rows`."""
        self.sampler._trees.clear()  # So that no timing reuses a cached prompt prefix.
        with Doubt(model=self.sampler, seed=0, **STYLES[style]) as doubt:
            list(doubt.score(["What is one and one?"], "snne"))
            return measure_seconds(doubt.score, rows, "snne")

    def benchmark_sampling(self) -> None:
        """An answer and ten samples, against transformers' `generate`."""
        rounds, lines = self.make_question_rounds(4), []
        rows = [row for [row] in rounds]
        for style, options in STYLES.items():
            peer_seconds = [self.time_peer_generation(style, row["question"])[0] for row in rows]
            own_seconds = [self.time_sampling(style, one) for one in rounds]
            timing = format_comparison(peer_seconds, own_seconds, len(rows))
            lines.append(["One question", "`generate`", style, *timing])
            # On a GPU, `generate` has enough memory for all questions in one batch.
            generate = partial(self.baseline.generate_answer_and_samples, **options)
            time_batch = partial(measure_seconds, generate, [row["question"] for row in rows])
            peer_seconds = (
                [sum(peer_seconds)] if self.device == "cpu" else [time_batch() for _ in range(3)]
            )
            own_seconds = [self.time_sampling(style, rows) for _ in peer_seconds]
            timing = format_comparison(peer_seconds, own_seconds, len(rows) * len(own_seconds))
            lines.append(["A file", "`generate`", style, len(rows), *timing[1:]])
        print_table(HEADER, lines)

    def benchmark_ask(self) -> None:
        """A whole `ask`, against the two papers implemented on stock libraries."""
        questions = [row["question"] for [row] in self.make_question_rounds(3)]
        with Doubt(device=self.device, seed=0, **STYLES["short"]) as doubt:
            models = doubt.engine.models
            models.get_sampler("model").model.loaded = self.sampler.loaded
            models.nli.model.warm_up()
            models.get_checker(True).model.warm_up()
            doubt.ask(AMBIGUOUS_QUESTION)
            own_seconds = [measure_seconds(doubt.ask, question) for question in questions]
        assert self.baseline.encoders
        peer_seconds = []
        for question in questions:
            generation_seconds, samples = self.time_peer_generation("short", question)
            compute_scores = partial(
                self.baseline.compute_scores, question, samples, **STYLES["short"]
            )
            peer_seconds.append(generation_seconds + measure_seconds(compute_scores))
        timing = format_comparison(peer_seconds, own_seconds, len(questions))
        print_table(HEADER, [["`ask`", "plain papers", "short", *timing]])

    def benchmark_llama(self) -> None:
        """Sampling over a file, against llama.cpp's server with 8-bit weights."""
        from tests.support.gguf_file import convert_to_gguf

        self.install_peers("llama")
        weights, f16_weights = self.peer_directory / "q8.gguf", self.peer_directory / "f16.gguf"
        programs = self.peer_directory / "llama/bin"
        if not weights.exists():
            convert_to_gguf(DEFAULT_MODEL, str(f16_weights))
            subprocess.run(
                [programs / "llama-quantize", f16_weights, weights, "q8_0"], check=True, **NO_OUTPUT
            )
            f16_weights.unlink()
        files = {"short": self.make_question_rounds(3, 24), "long": self.make_question_rounds(3, 6)}
        lines = []
        body = {"top_k": 50, "min_p": 0, "logprobs": False}  # The same decoding, without logprobs.
        with run_llama_server(programs / "llama-server", weights, 33, 33 * 256) as (url, _):
            for style, rounds in files.items():
                options = {"base_url": f"{url}/v1", "extra_body": body, **STYLES[style]}
                with Doubt(model="m", seed=0, **options) as doubt:
                    list(doubt.score([f"What is {n} squared?" for n in range(3)], "snne"))
                    peer_seconds = [measure_seconds(doubt.score, rows, "snne") for rows in rounds]
                own_seconds = [self.time_sampling(style, rows) for rows in rounds]
                count = sum(map(len, rounds))
                timing = format_comparison(peer_seconds, own_seconds, count)
                lines.append(["A file", "llama.cpp", style, *timing])
        print_table(HEADER, lines)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=DEFAULT_PARTS)
    parser.add_argument("--peers", type=Path, default=".peers")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--more", type=int, default=1, help="Multiplies the number of rounds.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*DEFAULT_PARTS, "ask", "llama"}:
        parser.error(f"unknown part {min(unknown)!r}")
    benchmark = Benchmark(
        arguments.data, arguments.peers.resolve(), arguments.device, arguments.more
    )
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["EIGENDOUBT_CACHE"] = cache_directory  # The first `ask` has an empty cache.
        for part in arguments.parts:
            getattr(benchmark, f"benchmark_{part}")()
            gc.collect()


if __name__ == "__main__":
    main()

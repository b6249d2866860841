"""Benchmark time and memory against file size, sample count and endpoint latency.

Usage: python -m benchmarks.scale DATA [PART ...]
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import WARMUP_RECORD, measure_command, measure_seconds, run_parts
from eigendoubt import Doubt
from eigendoubt.files.writers import write_rows
from eigendoubt.measures.catalog import PUBLISHED_MEASURES
from eigendoubt.models.local import fp16_linear
from eigendoubt.models.local.precision import choose_dtype, prepare_for_inference
from tests.support import fakes
from tests.support.endpoint import Endpoint
from training.reporting import print_table
from training.splits import load_recorded_rows


def benchmark_formats(data_directory: Path) -> None:
    rows = [
        {"question": row["question"], "answer": row["answer"], "samples": row["samples"][:3]}
        for row in load_recorded_rows(data_directory, "smollm2-triviaqa")
    ]
    lines = []
    for suffix in ("jsonl", "json", "csv", "tsv", "parquet", "xlsx"):
        lines.append([suffix])
        for count in (1000, 10_000, 100_000):
            with tempfile.TemporaryDirectory() as directory:
                source, output = Path(directory, f"in.{suffix}"), Path(directory, f"out.{suffix}")
                write_rows(source, islice(cycle(rows), count))
                seconds, megabytes = measure_command(
                    "score", source, "-o", output, "--methods", "snne", "--no-cache"
                )
            lines[-1].append(f"{seconds:.1f} s, {megabytes:.0f} MB")
    print_table(["In and out", "1,000 rows", "10,000", "100,000"], lines)


def benchmark_start_up(data_directory: Path) -> None:
    statement = "import eigendoubt.measures"
    python_command = [sys.executable, "-c", statement]
    help_seconds = min(measure_command("--help")[0] for _ in range(5))
    import_seconds = min(measure_seconds(subprocess.run, python_command) for _ in range(5))
    lines = [
        ["`--help`", f"{help_seconds:.2f}", ""],
        [f"`{statement}`", f"{import_seconds:.2f}", ""],
    ]
    source = data_directory / "recorded/smollm2-triviaqa.jsonl"
    for name, options in {
        "`score`, 600 rows": [],
        "`score --methods rsu`, 20 rows": ["--methods", "rsu", "--limit", 20],
    }.items():
        seconds, megabytes = measure_command("score", source, "--no-cache", *options)
        lines.append([name, f"{seconds:.1f}", f"{megabytes:,.0f}"])
    print_table(["From start to end", "Seconds", "Peak MB"], lines)


def benchmark_measures(data_directory: Path) -> None:
    """Time every measure on precomputed fake evidence of realistic size."""
    lines, doubt = [], Doubt(embedder=fakes.Embedder(), nli=fakes.Entailer())
    measures = [measure for name, measure in PUBLISHED_MEASURES.items() if name != "cocoa"]
    sizes = [(10, 10, 3), (10, 10, 10), (50, 5, 3), (50, 50, 3)]
    for count, distinct_count, clarification_count in sizes:
        samples = [f"answer number {n % distinct_count}" for n in range(count)]
        row = WARMUP_RECORD | {
            "samples": samples,
            "logprobs": [[-1.0]] * count,
            "answer_logprobs": [-1.0],
            "true_probability": 0.5,
            "stated_confidence": 0.5,
        }
        row["clarifications"] = [{"samples": samples[:10]}] * clarification_count
        [outcome] = doubt.engine.assess_all([row], doubt.engine.make_plan(measures))
        embeddings = np.tile(outcome.evidence.embeddings, 12) / 12**0.5  # 768 dimensions.
        evidence = replace(outcome.evidence, embeddings=embeddings)

        def run_all_measures(evidence=evidence) -> list[float]:
            evidence.shared.clear()
            return [measure(evidence) for measure in measures]

        seconds = np.median([measure_seconds(run_all_measures) for _ in range(200)])
        lines.append([count, distinct_count, clarification_count, f"{1000 * seconds:.2f}"])
    print_table(["Samples", "Distinct", "Readings", "All measures, ms"], lines)


def benchmark_endpoint(data_directory: Path) -> None:
    server, count = Endpoint(), 400
    server.delay = 0.2
    with Doubt(model="mock", base_url=server.url, samples=10) as doubt:
        server.reply = lambda _, index: f"town{index}"
        seconds = measure_seconds(doubt.score, [f"Question {n}?" for n in range(count)])
    ideal_seconds = len(server.requests) * server.delay / doubt.settings.concurrency
    utilization = ideal_seconds / seconds
    print(f"An endpoint with a delay of 0.2 s: {utilization:.0%} of what the limit allows.\n")


def benchmark_arithmetic(data_directory: Path) -> None:
    """Compare the entailment model's FLOP/s with the peak of one large matrix product."""
    cpu = torch.device("cpu")
    layer = torch.nn.Sequential(torch.nn.Linear(768, 3072, dtype=choose_dtype(cpu)))
    layer = prepare_for_inference(layer, cpu)
    states = torch.randn(1024, 768, dtype=choose_dtype(cpu))
    fp16_linear.pack_weights(layer)
    peak_flops = 2 * 1024 * 768 * 3072 / min(measure_seconds(layer, states) for _ in range(30))
    nli = Doubt(device="cpu").engine.models.nli.model
    rows = load_recorded_rows(data_directory, "gpt35-nq")[:3]
    pairs = list({pair for row in rows for pair in product(row["samples"], repeat=2)})
    nli.warm_up()
    nli.entail(pairs[:2])
    token_count = sum(len(nli.loaded[0](*pair)["input_ids"]) for pair in pairs)
    flops = 2 * (11 * 12 + 2) * 768**2 * token_count / measure_seconds(nli.entail, pairs)
    print(f"Entailment runs at {flops / 1e9:.0f} GFLOP/s; the peak is {peak_flops / 1e9:.0f}.\n")


if __name__ == "__main__":
    run_parts(
        __doc__,
        {
            "measures": benchmark_measures,
            "endpoint": benchmark_endpoint,
            "arithmetic": benchmark_arithmetic,
            "start_up": benchmark_start_up,
            "formats": benchmark_formats,
        },
    )

"""Code shared by the benchmarks: argument parsing, timing, and running a peer library."""

import argparse
import json
import re
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from eigendoubt.settings import format_flag
from tests.support.programs import COMMAND

# Scored before a timing, so that each model is loaded. No benchmark row contains its texts.
WARMUP_RECORD = {
    "question": "Warm?",
    "answer": "warm red tea",
    "samples": ["warm blue tea", "cold"],
}
# The entailment model for comparing published methods. The peer scripts assume its label order.
PEER_NLI = "cross-encoder/nli-deberta-v3-base"
NO_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
PIPES = NO_OUTPUT | {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def create_parser(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def run_parts(description: str, parts: Mapping[str, Callable[[Path], None]]) -> None:
    """Parse the arguments `DATA [PART ...]`, and run the named parts, or all of them."""
    parser = create_parser(description)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(parts)}.")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"unknown part {min(unknown)!r}: choose from {', '.join(parts)}")
    for name in arguments.parts or parts:
        parts[name](arguments.data)


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Return the wall time of the call. If it returns an iterator, that is consumed too."""
    start = time.perf_counter()
    if isinstance(result := function(*arguments), Iterator):
        deque(result, 0)
    return time.perf_counter() - start


def measure_command(*arguments: object) -> tuple[float, float]:
    """Return the command's wall time in seconds, and its peak memory in MB."""
    start, peak_kilobytes = time.perf_counter(), 0
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **NO_OUTPUT) as process:
        while process.poll() is None:  # A child's `ru_maxrss` would start at this process's size.
            match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak_kilobytes = int(match[1]) if match else peak_kilobytes
            time.sleep(0.005)
    assert process.returncode in (0, 1)
    return time.perf_counter() - start, peak_kilobytes / 1000


@contextmanager
def run_score_command(methods: str, **options: object) -> Iterator[Callable[[list[dict]], float]]:
    """Start `score -`, warm it up, and yield a function that times records through its pipes."""
    flags = [str(part) for name, value in options.items() for part in (format_flag(name), value)]
    arguments = [*COMMAND, "score", "-", "--no-cache", "--methods", methods, *flags]
    with subprocess.Popen(arguments, text=True, **PIPES) as process:

        def score_rows(rows: list[dict]) -> None:
            print(*map(json.dumps, rows), sep="\n", file=process.stdin, flush=True)
            assert all("scores" in json.loads(process.stdout.readline()) for _ in rows)

        score_rows([WARMUP_RECORD])
        yield partial(measure_seconds, score_rows)


def run_peer(peer_directory: Path, name: str, row_sets: dict[str, list[dict]]) -> dict:
    """Run a script of peers/ in that peer's environment, and return its result for each set."""
    script = Path(__file__).with_name("peers") / {"uqlm": "uqlm_entropy.py"}.get(name, f"{name}.py")
    job = {"nli": PEER_NLI, "warm_up": WARMUP_RECORD, "sets": row_sets}
    output = subprocess.check_output(
        [peer_directory / name / "bin/python", script], input=json.dumps(job), text=True
    )
    return json.loads(output.splitlines()[-1])

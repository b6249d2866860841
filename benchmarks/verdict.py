"""`risk` on samples: trivia, written cases, adaptive sampling, the verifier and calibration.

Usage: python -m benchmarks.verdict DATA [PART...]
All rows are ones that no training or fit has seen.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.stats import binom

from benchmarks.accuracy import (
    ACCURACY_HEADER,
    DATA_DIRECTORY,
    format_auroc,
    format_share,
    load_test_samples,
    score_rows,
    summarize_accuracy,
)
from eigendoubt import Doubt, DoubtError, Reply, Request
from eigendoubt.decision.risk import load_risk_weights
from eigendoubt.evaluation.threshold_fitting import (
    CalibrationExample,
    compute_risks,
    fit_and_certify,
)
from eigendoubt.schema.validation import validate_record
from eigendoubt.utils.digest import compute_digest
from training.reporting import print_table
from training.sample_examples import load_json_lines
from training.splits import HELD_OUT_ROW_COUNTS, load_held_out_rows, load_recorded_rows

TRIVIA_FILES = ("llama33-triviaqa", "llama32-triviaqa", "mistral24b-nq", "qwen25-triviaqa")
CASE_FILES = [
    *sorted((Path(__file__).parents[1] / "tests/data").glob("cases*.jsonl")),
    *sorted(DATA_DIRECTORY.glob("unseen-*.jsonl")),
]
WORD_FEATURES = ("scatter", "unstated")
SPLIT_COUNT = 200


class ReplaySampler:
    """A recorded model, called as if it were live."""

    def __init__(self, rows: list[dict]) -> None:
        self.identity = f"replay-{compute_digest(rows).hex()}"
        self.samples = {row["question"].strip(): row["samples"] for row in rows}

    def sample(self, requests: list[Request]) -> list[list[Reply]]:
        return [
            list(map(Reply, self.samples[r.messages[-1]["content"]][r.first :][: r.count]))
            for r in requests
        ]


def load_trivia(data: Path, name: str) -> list[dict]:
    if name in HELD_OUT_ROW_COUNTS:
        return load_recorded_rows(data, name)[: HELD_OUT_ROW_COUNTS[name]]
    return load_held_out_rows(data, f"recorded/{name}")


def measure_trivia(data: Path) -> None:
    rows = []
    for name in TRIVIA_FILES:
        results = score_rows(load_trivia(data, name))
        with patch.dict(load_risk_weights(), dict.fromkeys(WORD_FEATURES, 0.0)):
            ablated = score_rows(load_trivia(data, name))
        rows.append([name, *summarize_accuracy(results), format_auroc(ablated).split()[0]])
    print_table(["File", *ACCURACY_HEADER, "AUROC without word overlap"], rows)


def measure_cases(_: Path) -> None:
    sets = {name: load_test_samples(name) for name in ("paraphrases", "worked")}
    for path in CASE_FILES:
        sets[path.name] = [c | {"correct": c["want"] == "answer"} for c in load_json_lines(path)]
    rows = [[name, *summarize_accuracy(score_rows(records))] for name, records in sets.items()]
    print_table(["Model-written cases", *ACCURACY_HEADER], rows)


def measure_adaptive_sampling(data: Path) -> None:
    table = []
    for name in ("llama32-triviaqa", "mistral24b-nq"):
        rows = load_trivia(data, name)
        live = [{k: v for k, v in row.items() if k not in ("samples", "logprobs")} for row in rows]
        adaptive = score_rows(live, model=ReplaySampler(rows))
        fixed = score_rows(rows)
        mean_count = np.mean([len(result.get("samples") or range(10)) for result in adaptive])
        is_same = [a["verdict"] == b["verdict"] for a, b in zip(adaptive, fixed, strict=True)]
        table.append([name, f"{mean_count:.1f}", format_share(is_same), format_auroc(adaptive)])
    print_table(["File", "Mean samples", "Same verdict as with 10", "AUROC"], table)


def measure_verifier(data: Path) -> None:
    table, names = [], ("llama33-triviaqa", "llama32-triviaqa")
    for name, other in (names, names[::-1]):
        verifier = ReplaySampler(load_trivia(data, other))
        results = score_rows(load_trivia(data, name), verifier=verifier)
        sent_share = np.mean(["verifier_samples" in result for result in results])
        table.append([name, f"{sent_share:.0%}", format_auroc(results)])
    print_table(["Answers from", "Sent to the verifier", "AUROC with the other as verifier"], table)


def measure_calibration(data: Path) -> None:
    with Doubt(cache=True) as doubt:
        rows = load_trivia(data, "llama32-triviaqa") + load_trivia(data, "mistral24b-nq")
        examples = [
            CalibrationExample.from_outcome(outcome, validate_record(outcome.to_dict()))
            for outcome in doubt.engine.assess_all(rows, doubt.engine.make_plan("risk"))
            if not outcome.error
        ]
    table = []
    for max_error in (0.1, 0.2, 0.3):
        runs = list(filter(None, (run_split(examples, s, max_error) for s in range(SPLIT_COUNT))))
        answered, error_rate, *shares = np.mean(runs, axis=0) if runs else [0] * 4
        counts = [round(share * len(runs)) for share in shares]
        table.append([max_error, len(runs), f"{answered:.0%}", f"{error_rate:.1%}", *counts])
    header = ["Splits certified", "Answered", "Wrong among them", "Over", "Significantly over"]
    print_table(["`--max-error`", *header], table)


def run_split(examples: list[CalibrationExample], seed: int, max_error: float) -> list[float]:
    """Return how a calibration on a random half does on the other; nothing if there is none."""
    shuffled = [examples[i] for i in np.random.default_rng(seed).permutation(len(examples))]
    training = [replace(e, key=compute_digest(seed, e.key.hex())) for e in shuffled[::2]]
    try:
        calibration = fit_and_certify(training, max_error)
    except DoubtError:
        return []
    test = compute_risks(shuffled[1::2], calibration["weights"])
    errors = test.wrong[test.risk <= calibration["threshold"]]
    is_significant = binom.sf(errors.sum() - 1, len(errors), max_error) < 0.05
    return [len(errors) / len(test.risk), errors.mean(), errors.mean() > max_error, is_significant]


PARTS = {
    "cases": measure_cases,
    "trivia": measure_trivia,
    "adaptive": measure_adaptive_sampling,
    "verifier": measure_verifier,
    "calibration": measure_calibration,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))

"""What the accuracy benchmarks share: scoring labelled rows, and figures with their intervals."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from eigendoubt import Doubt
from eigendoubt.evaluation.ranking_metrics import compare_methods
from eigendoubt.evaluation.text_tables import format_with_interval
from training.checker.scenarios import load_scenarios, make_pairs
from training.sample_examples import make_sample_record

DATA_DIRECTORY = Path(__file__).with_name("data")
ACCURACY_HEADER = ["Answers", "AUROC", "Right, withheld", "Wrong, passed"]


def load_test_pairs(task: str) -> list[dict]:
    """Return a right and a wrong record for each scenario of a test file."""
    records = make_pairs([s for s in load_scenarios("test") if s["task"] == task])
    keys = ("group", "kind", "language", "question", "passages", "answer", "correct")
    return [{key: record[key] for key in keys if key in record} for record in records]


def load_test_samples(task: str) -> list[dict]:
    """Return the records of a test file whose passages are other replies."""
    return [
        make_sample_record(row["question"], row["answer"], row["correct"], row["passages"])
        for row in load_test_pairs(task)
    ]


def sample_rows(rows: list[dict], count: int) -> list[dict]:
    """Return a seeded random subset, so that a benchmark takes minutes on a processor."""
    return random.Random(0).sample(rows, min(count, len(rows)))


def score_rows(rows: Iterable[dict], methods: str = "risk", **options: object) -> list[dict]:
    with Doubt(cache=True, **options) as doubt:
        return [result.to_dict() for result in doubt.score(rows, methods)]


def format_share(flags: Sequence[bool]) -> str:
    """Return the share of true flags, with its exact 95% interval."""
    low, high = binomtest(sum(flags), len(flags)).proportion_ci()
    return f"{np.mean(flags):.0%} [{100 * low:.0f}, {100 * high:.0f}]"


def format_auroc(results: Sequence[dict]) -> str:
    """Return the AUROC of `risk`, with a bootstrap interval over groups or questions."""
    scored = [result for result in results if result["risk"] is not None]
    metrics = compare_methods(
        {"risk": np.array([result["risk"] for result in scored])},
        np.array([not result["correct"] for result in scored]),
        [result.get("group") or result.get("question") or result["id"] for result in scored],
    )
    return format_with_interval(metrics["risk"], "auroc")


def summarize_accuracy(results: Sequence[dict]) -> list[object]:
    """Return the cells under `ACCURACY_HEADER`."""
    withheld = [result["verdict"] != "answer" for result in results if result["correct"]]
    passed = [result["verdict"] == "answer" for result in results if not result["correct"]]
    return [len(results), format_auroc(results), format_share(withheld), format_share(passed)]

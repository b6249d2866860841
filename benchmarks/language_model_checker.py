"""A language model as the checker, alone and with --escalate, on the held-out dialogues.

Usage: python -m benchmarks.language_model_checker write RECORDS.jsonl
       python -m benchmarks.language_model_checker report RESULTS.jsonl...

`write` saves the records without their labels. Score them with `--checker-base-url`, directly or
through `--batch-out` and `--batch-in`, and give the results to `report`.
"""

import json
import random
import sys
from pathlib import Path

from benchmarks.accuracy import (
    ACCURACY_HEADER,
    format_share,
    load_test_pairs,
    summarize_accuracy,
)
from training.reporting import print_table
from training.sample_examples import load_json_lines


def load_rows() -> list[dict]:
    rows = load_test_pairs("dialogues")
    return random.Random(0).sample(rows, len(rows))


def write_records(path: Path) -> None:
    records = ({key: row[key] for key in ("question", "passages", "answer")} for row in load_rows())
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")


def print_report(*paths: Path) -> None:
    rows = []
    for path in paths:
        results = [r | row for r, row in zip(load_json_lines(path), load_rows(), strict=True)]
        is_sent = ["checker" in result["run"]["models"] for result in results]
        rows.append([path.stem, *summarize_accuracy(results), format_share(is_sent)])
    print_table(["Results", *ACCURACY_HEADER, "Sent to the language model"], rows)


if __name__ == "__main__":
    {"write": write_records, "report": print_report}[sys.argv[1]](*map(Path, sys.argv[2:]))

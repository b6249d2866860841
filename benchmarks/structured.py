"""Worked solutions, Python values and JSON: `risk` against a vote by each file's own parser.

Usage: python -m benchmarks.structured DATA
"""

import ast
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.accuracy import (
    ACCURACY_HEADER,
    format_auroc,
    sample_rows,
    score_rows,
    summarize_accuracy,
)
from training.reporting import print_table
from training.splits import load_held_out_rows

MAX_ROW_COUNT = 120


def parse_last_number(text: str) -> object:
    numbers = re.findall(r"-?\d+(?:\.\d+)?", text.replace(",", ""))
    return float(numbers[-1]) if numbers else text


def parse_python_value(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return ("unparsed", text)


def parse_sorted_json(text: str) -> object:
    value = json.loads(text)
    return sorted(value) if isinstance(value, list) else {k: sorted(v) for k, v in value.items()}


PARSERS: dict[str, Callable[[str], object]] = {
    "gpt4-gsm8k": parse_last_number,
    "gpt4-crux": parse_python_value,
    "gpt4omini-json": parse_sorted_json,
}


def compute_vote(row: dict, parse: Callable[[str], object]) -> float:
    """Return the share of the samples that differ from the answer."""
    return float(np.mean([parse(sample) != parse(row["answer"]) for sample in row["samples"]]))


def main(data: Path) -> None:
    table = []
    for name, parse in PARSERS.items():
        rows = sample_rows(load_held_out_rows(data, f"recorded/{name}"), MAX_ROW_COUNT)
        votes = [row | {"risk": compute_vote(row, parse)} for row in rows]
        table.append([f"`{name}`", *summarize_accuracy(score_rows(rows)), format_auroc(votes)])
    print_table(["File", *ACCURACY_HEADER, "AUROC of the vote"], table)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

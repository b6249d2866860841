"""Generate answers with log-probabilities from a small model, on questions not held out.

Usage: python -m training.generate DATA OUTPUT_DIRECTORY
"""

import json
import sys
from pathlib import Path

from eigendoubt import Doubt
from eigendoubt.evaluation.judges import judge_by_recall
from training.splits import exclude_held_out_questions, load_rows

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OUTPUT_FILENAME = "smollm2-360m.jsonl"


def main(data_directory: Path, output_directory: Path) -> None:
    names = ("triviaqa_sm_sub.jsonl", "NQ-open.dev.jsonl")
    rows = exclude_held_out_questions(
        data_directory,
        (row for name in names for row in load_rows(data_directory / "native" / name)),
    )[:300]
    questions = [{"question": row["question"], "references": row["references"]} for row in rows]
    with Doubt(model=MODEL, seed=0, cache=True, samples=10, max_tokens=16) as doubt:
        results = [
            result.to_dict() for result in doubt.score(questions, "snne") if not result.error
        ]
    for row in results:
        row["correct"] = any(
            judge_by_recall(row["question"], row["answer"], text) for text in row["references"]
        )
    output_directory.mkdir(exist_ok=True)
    (output_directory / OUTPUT_FILENAME).write_text("\n".join(map(json.dumps, results)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Compare each judge with human labels, on the half of the questions that none was tuned on.

Usage: python -m benchmarks.judges DATA [LLM_ROW_COUNT]
"""

import zlib
from functools import partial
from pathlib import Path

from sklearn.metrics import accuracy_score, cohen_kappa_score

from benchmarks.common import create_parser
from eigendoubt import Doubt, read
from eigendoubt.evaluation.labelling import judge_answer
from eigendoubt.pipeline import Engine
from training.reporting import print_table

FILE_NAMES = ("evouna-nq", "evouna-triviaqa", "nq301")


def is_held_out(row: dict) -> bool:
    return zlib.crc32(row["question"].lower().strip(" ?").encode()) % 2 == 1


async def judge_row(engine: Engine, judge: str, row: dict) -> tuple[bool, bool]:
    """Return the human label and the judge's."""
    label = await judge_answer(engine, judge, row["question"], row["answer"], row["references"])
    return row["correct"], bool(label)


def format_agreement(label_pairs: list[tuple[bool, bool]]) -> str:
    expected, actual = zip(*label_pairs, strict=True)
    return f"{accuracy_score(expected, actual):.1%} ({cohen_kappa_score(expected, actual):.2f})"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "llm_row_count", nargs="?", type=int, default=40, help="Rows per file for the `llm` judge."
    )
    arguments = parser.parse_args()
    paths = [arguments.data / "judgements" / f"{name}.jsonl" for name in FILE_NAMES]
    files = [list(filter(is_held_out, read(path))) for path in paths]
    count = arguments.llm_row_count
    subsets = [rows[:: len(rows) // count][:count] for rows in files]
    lines, engine = [], Doubt(cache=True).engine
    for judge in ("recall", "exact", "f1", "llm"):
        label_row = partial(judge_row, engine, judge)
        columns = [
            list(engine.loop.map_concurrently(label_row, rows, engine.max_in_flight))
            for rows in (subsets if judge == "llm" else files)
        ]
        columns.append([pair for column in columns for pair in column])
        lines.append([f"`{judge}`", f"{len(columns[-1]):,}", *map(format_agreement, columns)])
    print_table(["Judge", "Rows", *FILE_NAMES, "Together"], lines)


if __name__ == "__main__":
    main()

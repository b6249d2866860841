"""Accuracy against passages and on long answers, on rows that no training or fit has seen.

Usage: python -m benchmarks.grounding DATA [PART...]
"""

import sys
from itertools import groupby
from pathlib import Path

from benchmarks.accuracy import (
    ACCURACY_HEADER,
    DATA_DIRECTORY,
    format_share,
    load_test_pairs,
    sample_rows,
    score_rows,
    summarize_accuracy,
)
from eigendoubt.evaluation.sentence_metrics import (
    LabelledSentence,
    compare_by_sentence,
    label_sentences,
)
from eigendoubt.evaluation.text_tables import format_with_interval
from eigendoubt.schema.result import CheckedClaim
from training.reporting import print_table
from training.sample_examples import load_json_lines
from training.splits import load_held_out_rows

RAGTRUTH_TASK_ROW_COUNT = 80
PUBLIC_ROW_COUNTS = {"q2": 300, "summedits": 100}
BIOGRAPHY_COUNT, BIOGRAPHY_SAMPLE_COUNT = 15, 10


def print_breakdown(title: str, results: list[dict], key: str, with_total: bool = True) -> None:
    rows = [["All", *summarize_accuracy(results)]] if with_total else []
    for value, group in groupby(sorted(results, key=lambda r: r[key]), lambda r: r[key]):
        rows.append([value, *summarize_accuracy(list(group))])
    print_table([title, *ACCURACY_HEADER], rows)


def compute_f1(results: list[dict]) -> float:
    """Return the F1 score of finding wrong answers at the default threshold."""
    flagged = [not result["correct"] for result in results if result["verdict"] != "answer"]
    return 2 * sum(flagged) / (len(flagged) + sum(not result["correct"] for result in results))


def label_result(result: dict) -> list[LabelledSentence]:
    claims = [CheckedClaim(**claim) for claim in result["claims"]]
    return label_sentences(claims, result["sentences"], result.get("wrong_spans", ()))


def measure_dialogues(_: Path) -> None:
    print_breakdown("Dialogues", score_rows(load_test_pairs("dialogues")), "kind")


def measure_languages(_: Path) -> None:
    print_breakdown("Language", score_rows(load_test_pairs("languages")), "language")


def measure_fresh_pairs(_: Path) -> None:
    rows = load_json_lines(DATA_DIRECTORY / "fresh-pairs.jsonl")
    print_breakdown("Fresh pairs", score_rows(rows), "kind")


def measure_ragtruth(data: Path) -> None:
    rows = sorted(load_held_out_rows(data, "grounding/ragtruth"), key=lambda row: row["task"])
    tasks = (list(group) for _, group in groupby(rows, lambda row: row["task"]))
    results = score_rows(
        row for task in tasks for row in sample_rows(task, RAGTRUTH_TASK_ROW_COUNT)
    )
    print_breakdown("RAGTruth", results, "task")
    print(f"F1 by answer: {100 * compute_f1(results):.1f}\n")


def measure_public_sets(data: Path) -> None:
    rows = []
    for name, count in PUBLIC_ROW_COUNTS.items():
        records = sample_rows(load_held_out_rows(data, f"grounding/{name}"), count)
        rows.append([name, *summarize_accuracy(score_rows(records))])
    print_table(["Set", *ACCURACY_HEADER], rows)


def measure_biographies(data: Path) -> None:
    rows = load_held_out_rows(data, "long/gpt3-wikibio")[:BIOGRAPHY_COUNT]
    results = score_rows(row | {"samples": row["samples"][:BIOGRAPHY_SAMPLE_COUNT]} for row in rows)
    metrics = compare_by_sentence([(r["id"], label_result(r)) for r in results])
    title = f"{metrics['n']} sentences of {len(rows)} biographies, {metrics['positives']} wrong"
    names = ("aupr", "aupr_right", "auroc")
    cells = [format_with_interval(metrics["methods"]["risk"], name) for name in names]
    print_table([title, "AUC-PR, wrong", "AUC-PR, right", "AUROC"], [["`risk`", *cells]])


def measure_context(data: Path) -> None:
    rows = [row for row in load_held_out_rows(data, "recorded/haiku45-squad") if row["correct"]]
    contradicted = [
        any((claim["evidence"] or {}).get("source") == "context" for claim in result["claims"])
        for result in score_rows(row | {"samples": [row["answer"]] * 5} for row in rows)
    ]
    header = ["Right answers", "Contradicted by their context"]
    print_table(header, [[len(rows), format_share(contradicted)]])


PARTS = {
    "dialogues": measure_dialogues,
    "languages": measure_languages,
    "fresh": measure_fresh_pairs,
    "ragtruth": measure_ragtruth,
    "public": measure_public_sets,
    "biographies": measure_biographies,
    "context": measure_context,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))

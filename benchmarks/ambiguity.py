"""Benchmark the spectral split, `ambiguity`, the verdict `clarify`, `p_true` and `verbalized`.

Usage: python -m benchmarks.ambiguity DATA [split] [probes] [clarify] [self_checks]
"""

import tomllib
from pathlib import Path

import numpy as np

from benchmarks.common import run_parts
from eigendoubt import Doubt, read
from eigendoubt.decision.ambiguity import AMBIGUITY_THRESHOLD
from eigendoubt.evaluation.ranking_metrics import compare_methods
from eigendoubt.evaluation.text_tables import format_with_interval
from eigendoubt.settings import DEFAULT_MODEL
from training.reporting import print_table
from training.splits import load_recorded_rows

SELF_CHECK_ROW_COUNT = 200


def create_doubt(**options: object) -> Doubt:
    return Doubt(cache=True, seed=0, max_tokens=16, **options)


def format_method_aurocs(
    doubt: Doubt, rows: list[dict], methods: str, target: str = "ambiguous"
) -> dict:
    aurocs = doubt.evaluate(rows, methods, target=target).methods
    return {name: format_with_interval(aurocs[name], "auroc") for name in methods.split(",")}


def format_auroc(rows: list[dict], values: list[float]) -> str:
    """Format the AUROC of `values`, which has one number per row, with its interval."""
    labels, groups = np.array([r["ambiguous"] for r in rows]), [r["question"] for r in rows]
    return format_with_interval(
        compare_methods({"": np.array(values)}, labels, groups)[""], "auroc"
    )


def benchmark_split(data_directory: Path) -> None:
    """The spectral split paper's Table 1 on AmbigQA, with a strong and the default clarifier."""
    strong, weak = (
        load_recorded_rows(data_directory, "strong-readings-ambigqa"),
        load_recorded_rows(data_directory, "smollm2-ambigqa"),
    )
    methods = "ice_aleatoric,aleatoric,ambiguity"
    with create_doubt() as doubt:
        baseline_aurocs = format_method_aurocs(doubt, weak, "dse,kle,pke")
        columns = [format_method_aurocs(doubt, rows, methods) for rows in (strong, weak)]
    print_table(["No clarifier", "AUROC"], [*map(list, baseline_aurocs.items())])
    lines = [[name, *(column[name] for column in columns)] for name in methods.split(",")]
    counts = [
        format_auroc(rows, [len(r["clarifications"]) for r in rows]) for rows in (strong, weak)
    ]
    lines += [["The number of readings", *counts]]
    lines += [
        ["The stated chance", format_auroc(strong, [r["stated_probability"] for r in strong]), ""]
    ]
    print_table(["Method", "Strong clarifier", "Default clarifier"], lines)


def benchmark_probes(data_directory: Path) -> None:
    """`ambiguity` from a probe alone."""
    row_sets = {
        n: list(read(data_directory / "questions" / f"{n}.json")) for n in ("AmbigQA", "AmbigInst")
    }
    row_sets["Other languages"] = [
        {"question": text, "ambiguous": label == "ambiguous"}
        for label, texts in load_everyday_questions()["translated"].items()
        for text in texts
    ]
    lines = []
    with create_doubt() as doubt:
        for name, rows in row_sets.items():
            # A recorded answer comes from another model, so the entailment model's probe is used.
            answered_rows = [row | {"answer": "recorded"} for row in rows]
            aurocs = [
                format_method_aurocs(doubt, part, "ambiguity")["ambiguity"]
                for part in (rows, answered_rows)
            ]
            lengths = [len(row.get("context", row["question"])) for row in rows]
            lines.append([name, *aurocs, format_auroc(rows, lengths)])
    print_table(["Questions", "Default model", "Checker", "Length alone"], lines)


def load_everyday_questions() -> dict:
    return tomllib.loads((Path(__file__).parent / "data/everyday.toml").read_text("utf-8"))


def benchmark_clarify(data_directory: Path) -> None:
    """How many questions get `clarify` with the default models."""
    row_sets = {name: load_everyday_questions()[name] for name in ("ambiguous", "clear")}
    row_sets["TriviaQA"] = list(read(data_directory / "questions/TriviaQA.json"))
    for name, rows in reversed(row_sets.items()):
        with create_doubt() as doubt:
            # Only questions above the threshold can get `clarify`, so only they are sampled.
            scored = doubt.score(rows, "ambiguity")
            candidates = [
                r.question for r in scored if r.scores["ambiguity"] >= AMBIGUITY_THRESHOLD
            ]
            verdicts = [result.verdict for result in doubt.score(candidates, "risk,ambiguity")]
        line = [name, len(rows), len(candidates), verdicts.count("clarify")]
        print_table(["Questions", "Count", "Seem ambiguous", "`clarify`"], [line])


def benchmark_self_checks(data_directory: Path) -> None:
    """`p_true` and `verbalized`, on the default model's own recorded answers."""
    rows = load_recorded_rows(data_directory, "smollm2-triviaqa")[:SELF_CHECK_ROW_COUNT]
    with create_doubt(model=DEFAULT_MODEL) as doubt:
        aurocs = format_method_aurocs(doubt, rows, "p_true,verbalized,perplexity,snne", "correct")
    print_table(["Method", "AUROC"], [*map(list, aurocs.items())])


if __name__ == "__main__":
    run_parts(
        __doc__,
        {
            "split": benchmark_split,
            "probes": benchmark_probes,
            "clarify": benchmark_clarify,
            "self_checks": benchmark_self_checks,
        },
    )

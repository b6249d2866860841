"""Format a comparison as rows of text, for the terminal and the report."""

from collections.abc import Callable, Iterator

from ..schema.record import Row
from .comparison import EXCLUSION_CAUSES, Comparison
from .recommendation import recommend_method

Table = list[list[str]]  # The first row is the header.


def format_with_interval(metrics: Row, name: str) -> str:
    """Format a metric and its interval in percent, as "83.1 [79.5, 86.1]"."""
    low, high = metrics[f"{name}_ci"]
    return f"{100 * metrics[name]:.1f} [{100 * low:.1f}, {100 * high:.1f}]"


def _format_milliseconds(metrics: Row) -> str:
    if "seconds" not in metrics:
        return "cached" if "model_inputs" in metrics else "stored"
    return f"{1000 * metrics['seconds']:,.{2 if metrics['seconds'] < 0.01 else 0}f}"


def build_ranking_table(comparison: Comparison) -> Table:
    """Return one row per method, by descending AUROC. Only a significant winner is "best"."""
    methods = comparison.methods
    first = next(iter(methods.values()))
    has_winner = len(methods) > 1 and len(recommend_method(comparison).top_methods) == 1
    gap_header, first_gap_text = (
        ("Against the best", "best") if has_winner else ("Against the first", "")
    )
    columns: dict[str, Callable[[Row], str]] = {
        "AUROC [95%]": lambda metrics: format_with_interval(metrics, "auroc"),
        gap_header: lambda metrics: (
            first_gap_text if metrics is first else format_with_interval(metrics, "gap")
        ),
        "AUPR": lambda metrics: f"{100 * metrics['aupr']:.1f}",
        "AUARC": lambda metrics: f"{100 * metrics['auarc']:.1f}",
        "PRR": lambda metrics: f"{100 * metrics['prr']:.1f}",
        "ms": _format_milliseconds,
    }
    if all("auroc_sd" in metrics for metrics in methods.values()):
        columns["Repeats"] = lambda metrics: (
            f"{100 * metrics['auroc_mean']:.1f} ± {100 * metrics['auroc_sd']:.1f}"
        )
    body = [
        [name, *(cell(metrics) for cell in columns.values())] for name, metrics in methods.items()
    ]
    return [["Method", *columns], *body]


def build_sentence_tables(comparison: Comparison) -> Iterator[Table]:
    if comparison.sentences:
        columns = {"auroc": "AUROC [95%]", "aupr": "AUPR, wrong", "aupr_right": "AUPR, right"}
        methods = comparison.sentences["methods"].items()
        body = [
            [name, *(format_with_interval(metrics, metric) for metric in columns)]
            for name, metrics in methods
        ]
        yield [["By sentence", *columns.values()], *body]


def build_summary_lines(comparison: Comparison) -> list[str]:
    """Return sentences that state what was compared and what was excluded."""
    positive_name = "wrong" if comparison.target == "correct" else "ambiguous"
    positive_rate = comparison.positives / comparison.n
    lines = [f"{comparison.n:,} records compared; {positive_rate:.1%} are {positive_name}."]
    judges = [judge for judge in comparison.judges if judge != "given"]
    if comparison.target == "correct" and judges:
        lines.append(f"Answers without a label were judged by: {', '.join(judges)}.")
    for cause, count in comparison.left_out.items():
        if count:
            lines.append(f"Left out: {count:,} that {EXCLUSION_CAUSES[cause]}.")
    if comparison.sentences:
        count, wrong_count = comparison.sentences["n"], comparison.sentences["positives"]
        lines.append(f"{count:,} sentences compared; {wrong_count / count:.1%} are wrong.")
    if comparison.unavailable:
        lines.append(f"Not compared, for lack of input: {', '.join(comparison.unavailable)}.")
    if "ece" in (risk := comparison.methods.get("risk", {})):
        lines.append(
            f"As a probability, risk has ECE {risk['ece']:.3f} and Brier {risk['brier']:.3f}."
        )
    return lines


def build_sweep_tables(comparison: Comparison) -> Iterator[Table]:
    for parameter, by_method in comparison.sweeps.items():
        values = sorted({value for points in by_method.values() for value in points})
        body = [
            [method, *(f"{100 * points[v]:.1f}" if v in points else "" for v in values)]
            for method, points in by_method.items()
        ]
        yield [[parameter, *(f"{value:g}" for value in values)], *body]

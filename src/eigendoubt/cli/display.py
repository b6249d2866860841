"""Human-readable output. Users' and models' text is never interpreted as markup."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..decision.calibration import Calibration
from ..schema.result import CheckedClaim, Result, split_error_spans
from ..schema.source import Source
from .terminal_text import sanitize_text

if TYPE_CHECKING:
    from ..evaluation.evaluate import Evaluation

VERDICT_COLORS = {"answer": "green", "clarify": "yellow", "abstain": "red"}
CLAIM_STYLES = {
    "supported": "green",
    "unsupported": "underline yellow",
    "contradicted": "underline red",
}
BAR_WIDTH = 20
MAX_PRINTED_MEANINGS = 6


def _to_text(value: object, style: str = "") -> Text:
    return Text(sanitize_text(str(value)), style)


def _highlight_answer(result: Result) -> Text:
    """Return the answer, with doubtful claims underlined and numbered, and error spans inverted."""
    answer = Source(result.answer, "answer")
    if answer.data is not None:
        return _to_text(answer.text, "bold")
    highlighted, (offset, end), has_several_claims = Text(), answer.span, len(result.claims) > 1
    for number, claim in enumerate(_filter_doubtful_claims(result), 1):
        if (
            claim.start is not None
            and claim.start >= offset
            and (has_several_claims or claim.error_spans)
        ):
            highlighted.append(_sanitize_lines(answer.raw_text[offset : claim.start]))
            for text, is_error in split_error_spans(answer.raw_text, dict(claim)):
                highlighted.append(
                    _sanitize_lines(text), CLAIM_STYLES[claim.status] + " bold reverse" * is_error
                )
            highlighted.append(f" ‹{number}›" * has_several_claims, "dim")
            offset = claim.end or offset
    return highlighted.append(
        _sanitize_lines(answer.raw_text[offset:end]), "" if has_several_claims else "bold"
    )


def _sanitize_lines(text: str) -> str:
    return "\n".join(map(sanitize_text, text.split("\n")))


def _filter_doubtful_claims(result: Result) -> list[CheckedClaim]:
    return [claim for claim in result.claims if claim.status != "supported"]


def _add_claims(grid: Table, result: Result) -> None:
    """Add the doubtful claims with their evidence; if there are none, the passage-backed claims."""
    doubtful_claims = _filter_doubtful_claims(result)
    grounded_claims = [
        claim for claim in result.claims if claim.evidence and claim.evidence.source == "passage"
    ]
    for number, claim in enumerate(doubtful_claims or grounded_claims, 1):
        if number == 1:
            grid.add_row()
        prefix = Text.assemble((f"‹{number}› " if doubtful_claims else "", "dim"))
        status = _to_text(
            f"{claim.status}: ", CLAIM_STYLES[claim.status].removeprefix("underline ")
        )
        title = "" if number > 1 else "In doubt" if doubtful_claims else "Evidence"
        grid.add_row(title, prefix + status + _to_text(claim.text))
        if quote := claim.evidence:
            grid.add_row(
                "", _to_text(f"    {quote.source} {quote.index + 1}: “{quote.text}”", "dim")
            )


def _create_grid() -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True, min_width=len("Readings"))
    grid.add_column(overflow="fold")
    return grid


def print_verdict(result: Result) -> None:
    """Print the answer, the verdict and the claims, which are known before the scores."""
    grid = _create_grid()
    grid.add_row("Answer", _highlight_answer(result))
    if result.verdict:
        verdict = _to_text(result.verdict, f"bold {VERDICT_COLORS[result.verdict]}")
        grid.add_row("Verdict", verdict)
        grid.add_row("", _to_text(result.reason))
    if result.verdict != "clarify":
        _add_claims(grid, result)
    Console().print(grid)


def _add_clarifications(grid: Table, result: Result) -> None:
    """Add each clarification, with its answer only if its verdict is `answer`."""
    grid.add_row()
    for index, clarification in enumerate(result.clarifications):
        answer = _to_text("no safe answer", "dim")
        if clarification.get("verdict") == "answer":
            answer = _to_text(Source(clarification["answer"], "answer").text, "bold")
        grid.add_row(
            "" if index else "Readings", _to_text(f"{clarification['question']}  → ") + answer
        )


def print_details(result: Result) -> None:
    """Print the clarifications, the samples and the scores."""
    grid = _create_grid()
    if result.verdict == "clarify":
        _add_clarifications(grid, result)
    if result.meanings:
        grid.add_row()
    for index, meaning in enumerate(result.meanings[:MAX_PRINTED_MEANINGS]):
        bar_width = max(1, round(BAR_WIDTH * meaning.share))
        bar = Text.assemble(
            ("█" * bar_width, "cyan"), " " * (BAR_WIDTH - bar_width), f" {meaning.share:4.0%}  "
        )
        grid.add_row("" if index else "Samples", bar + _to_text(meaning.text))
    if hidden_meanings := result.meanings[MAX_PRINTED_MEANINGS:]:
        grid.add_row("", _to_text(f"and {len(hidden_meanings)} more", "dim"))
    scores = [
        f"{name}={'none' if score is None else f'{score:.2f}'}"
        for name, score in result.scores.items()
    ]
    grid.add_row()
    grid.add_row("Scores", _to_text("  ".join(scores)))
    Console().print(grid)


def print_evaluation(evaluation: "Evaluation") -> None:
    from ..evaluation import text_tables

    console = Console(width=max(Console().width, 110))
    for header, *rows in (
        text_tables.build_ranking_table(evaluation),
        *text_tables.build_sentence_tables(evaluation),
        *text_tables.build_sweep_tables(evaluation),
    ):
        table = Table(box=box.MARKDOWN)
        for index, title in enumerate(header):
            table.add_column(_to_text(title), justify="right" if index else "left")
        for row in rows:
            table.add_row(*map(_to_text, row))
        console.print(table)
    print("\n".join(text_tables.build_summary_lines(evaluation)))


def print_calibration(calibration: Calibration, target: str, path: Path) -> None:
    if target == "ambiguous" or calibration.max_error is None:
        print(f"Fitted `ambiguity` to your labels.\nUse it with --calibration {path}")
        return
    print(
        f"Fitted on {calibration.fitted_on:,} records, and certified on "
        f"{calibration.certified_on:,} others.\n"
        f"With {calibration.confidence:.0%} confidence, at most {100 * calibration.max_error:g}% "
        f"of the answers given are wrong, on questions like these.\n"
        f"{calibration.answered:.0%} of questions will be answered: those with a risk up to "
        f"{calibration.threshold:.3f}.\n"
        f"Use it with --calibration {path}"
    )
    if "model" not in calibration.models:
        print("It holds for recorded samples. To use it live, calibrate with --model as well.")

"""Assess records and resolve their labels, for both `eval` and `calibrate`."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..answers.detection import select_answer_type
from ..errors import DoubtError, SetupError
from ..pipeline import Engine, Outcome, Plan
from ..schema.completion import Request
from ..schema.record import Record, Row
from ..schema.result import CheckedClaim, is_result
from ..schema.source import Source, build_sources, filter_failed_sources
from ..schema.validation import to_row, validate_record
from .judges import JUDGE_NAMES, RULE_BASED_JUDGES, build_judge_prompt, parse_judgement

ResultCallback = Callable[[int, Row], None]  # Receives a record's index and its added fields.
CLAIMS_ADAPTER = TypeAdapter(list[CheckedClaim])


class LabelledOutcome(NamedTuple):
    input_index: int
    outcome: Outcome
    record: Record | None  # With the generated fields and the label. None if assessment failed.
    claims: Sequence[CheckedClaim]


def validate_target(target: str) -> None:
    """Raise `SetupError` unless `target` is a label that methods can be evaluated or fitted on."""
    if target not in ("correct", "ambiguous"):
        raise SetupError(f"--target must be correct or ambiguous, not {target!r}")


def assess_and_label(
    engine: Engine,
    records: Iterable[object],
    plan: Plan,
    judge: str | None = None,
    *,
    reuse_scores: bool = False,
    on_result: ResultCallback | None = None,
) -> Iterator[LabelledOutcome]:
    """Yield each record's labelled outcome, in order of completion.

    With `reuse_scores`, a stored result that has the scores of `plan` is not assessed again.
    """
    if judge not in (None, *JUDGE_NAMES):
        raise SetupError(f"--judge must be one of {', '.join(JUDGE_NAMES)}, not {judge!r}")

    async def process_item(indexed_item: tuple[int, object]) -> LabelledOutcome:
        index, item = indexed_item
        row = to_row(item)
        if reuse_scores and _can_reuse_scores(engine, row, plan):
            outcome = Outcome.from_stored(row)
            claims = _parse_stored_claims(outcome, index)
        else:
            outcome = await engine.assess(item, plan)
            claims = outcome.decision.claims if outcome.decision else ()
        record = None
        if not outcome.error:
            with suppress(DoubtError):
                record = validate_record(
                    outcome.input_fields | outcome.generated_fields | {"run": outcome.run}
                )
        if record:
            stored_judge = row["run"].get("judge") if is_result(row) else None
            outcome = await _label_outcome(engine, record, outcome, judge, stored_judge)
        return LabelledOutcome(index, outcome, record, claims)

    for result in engine.loop.map_concurrently(
        process_item, enumerate(records), engine.max_in_flight, ordered=False
    ):
        if on_result:
            on_result(result.input_index, result.outcome.added_fields)
        yield result


def _can_reuse_scores(engine: Engine, row: Row, plan: Plan) -> bool:
    if not is_result(row) or engine.calibration:
        return False
    if "error" in row:  # A retry could load a model that the user did not name.
        return "model" not in engine.explicit_settings
    stored, current = row["run"].get("settings", {}), engine.models.stored_settings
    return (
        set(plan.method_names) <= row.get("scores", {}).keys()
        and all(stored.get(name) == current.get(name) for name in engine.explicit_settings)
        and not (plan.measures and row["run"].get("stopped_early"))
    )


def _parse_stored_claims(outcome: Outcome, index: int) -> Sequence[CheckedClaim]:
    try:
        return CLAIMS_ADAPTER.validate_python(outcome.generated_fields.get("claims") or ())
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        path = ".".join(map(str, ("claims", *first["loc"])))
        raise DoubtError(f"record {index + 1}: `{path}`: {first['msg']}") from None


async def _label_outcome(
    engine: Engine, record: Record, outcome: Outcome, judge: str | None, stored_judge: str | None
) -> Outcome:
    """Set `record.correct`, and return `outcome` with that label and the name of its judge.

    A label from the user is kept. One from `stored_judge` is replaced if `judge` differs.
    """
    references = filter_failed_sources(build_sources(record.references, "sample"))
    is_other_judge = stored_judge is not None and judge not in (None, stored_judge)
    needs_label = record.correct is None or is_other_judge
    if not needs_label or not references or record.answer is None:
        if not stored_judge:
            return outcome
        return replace(outcome, run=outcome.run | {"judge": stored_judge})
    answer = Source(record.answer)
    judge = judge or _select_default_judge(engine, record, outcome, answer, references)
    answer_text, *reference_texts = (_format_for_judge(s, judge) for s in (answer, *references))
    question = record.get_question()
    record.correct = await judge_answer(engine, judge, question, answer_text, reference_texts)
    generated_fields = outcome.generated_fields | {"correct": record.correct}
    return replace(outcome, generated_fields=generated_fields, run=outcome.run | {"judge": judge})


def _select_default_judge(
    engine: Engine, record: Record, outcome: Outcome, answer: Source, references: list[Source]
) -> str:
    """Return the name of the answer's type, or "recall" if that type is "text"."""
    name = outcome.run.get("answer_type") or engine.settings.answer_type
    samples = filter_failed_sources(build_sources(record.samples, "sample"))
    name = select_answer_type(name, record.get_question(), answer, samples).name
    if name == "text" and all(reference.data is not None for reference in references):
        return "json"  # If JSON is expected, a prose answer is wrong whatever it mentions.
    return name if name in RULE_BASED_JUDGES else "recall"


def _format_for_judge(source: Source, judge: str) -> str:
    """Return the text to judge. The `json` judge gets tool calls without the surrounding text."""
    if judge == "json" and source.has_tool_calls:
        return json.dumps(source.data, default=str)
    return source.text


async def judge_answer(
    engine: Engine, judge: str, question: str, answer: str, references: list[str]
) -> bool | None:
    """Return whether `answer` matches one of `references`.

    The `llm` judge is the clarifier's model. The result is None if it gives no parsable reply.
    """
    if judge in RULE_BASED_JUDGES:
        return any(RULE_BASED_JUDGES[judge](question, answer, text) for text in references)
    messages = build_judge_prompt(question, answer, references)
    request = Request(
        messages,
        temperature=0,
        max_tokens=engine.settings.max_tokens or 8,
        purpose="judge",
        shared=len(messages) - 1,
        logprobs=False,
    )
    try:
        [reply] = await engine.models.get_sampler("clarifier")(request)
    except SetupError:
        raise
    except DoubtError:
        return None
    return parse_judgement(reply.text)

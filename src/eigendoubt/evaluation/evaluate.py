"""Run an evaluation: assess and label the records, then compare the methods."""

import os
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from ..errors import SetupError
from ..measures.catalog import DECISION_METHODS, PUBLISHED_MEASURES
from ..pipeline import Engine, Methods, Plan
from ..schema.result import is_result
from ..schema.validation import to_row
from .accumulator import Accumulator
from .comparison import Comparison
from .labelling import ResultCallback, assess_and_label, validate_target
from .ranking_metrics import RANKING_METRICS
from .sweeps import SWEPT_METHODS, SWEPT_SAMPLE_COUNTS

AMBIGUITY_MEASURES = [
    name
    for name, measure in PUBLISHED_MEASURES.items()
    if name.startswith("ice_") or measure.family == "spectral"
]
DEFAULT_METHODS = {
    "correct": [*PUBLISHED_MEASURES, "risk"],
    "ambiguous": [*AMBIGUITY_MEASURES, "ambiguity"],
}
SAMPLED_FIELDS = ("samples", "logprobs", "clarifications", "verifier_samples")


class Evaluation(Comparison):
    """The result of `evaluate`: a `Comparison` that can write its HTML report."""

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline."""
        from .report import write_report  # Imports matplotlib, which is slow.

        write_report(self, path)


def build_evaluation_plan(
    engine: Engine, first_record: object, methods: Methods, target: str, sweep: bool
) -> Plan:
    """Return the plan that computes the methods to compare.

    If `methods` is None, they are those whose scores `first_record` stores, if it is a result,
    and otherwise all that apply to `target`.
    """
    validate_target(target)
    if methods is None:
        row = to_row(first_record)
        scores = row.get("scores", ()) if is_result(row) else ()
        stored = [name for name in scores if name in (*PUBLISHED_MEASURES, *DECISION_METHODS)]
        methods = stored or DEFAULT_METHODS[target]
    plan = engine.make_plan(methods)
    if not sweep:
        return plan
    added = [PUBLISHED_MEASURES[name] for name in SWEPT_METHODS if name not in plan.method_names]
    return replace(
        plan, measures=(*plan.measures, *added), sweep_sample_count=SWEPT_SAMPLE_COUNTS[-1]
    )


def peek_first_scored_record(records: Iterable[object]) -> tuple[object, Iterable[object]]:
    """Return the first record without an `error`, and an iterable of all the records."""
    iterator = iter(records)
    head = list(islice(iterator, 100))
    if not head:
        raise SetupError("there are no records")
    first_record = next((item for item in head if "error" not in to_row(item)), head[0])
    return first_record, chain(head, iterator)


def evaluate(
    engine: Engine,
    records: Iterable[object],
    methods: Methods = None,
    *,
    target: str = "correct",
    judge: str | None = None,
    repeats: int = 1,
    sweep: bool = False,
    on_result: ResultCallback | None = None,
) -> Evaluation:
    """Assess and label `records`, and return the metrics of `methods` on them."""
    if repeats < 1:
        raise SetupError(f"--repeats must be at least 1, not {repeats}")
    first_record, records = peek_first_scored_record(records)
    plan = build_evaluation_plan(engine, first_record, methods, target, sweep)
    unsampled_records = []
    if repeats > 1:
        records = list(records)
        unsampled_records = [_drop_samples(engine, item) for item in records]
    accumulator = Accumulator(plan, target, sweep)
    for result in assess_and_label(
        engine, records, plan, judge, reuse_scores=not sweep, on_result=on_result
    ):
        accumulator.add(result)
    evaluation = Evaluation.from_accumulator(accumulator)
    comparisons: list[Comparison] = [evaluation]
    for repeat in range(1, repeats):
        repeat_plan = replace(plan, repeat=repeat, sweep_sample_count=0)
        accumulator = Accumulator(repeat_plan, target, sweep=False)
        for result in assess_and_label(engine, unsampled_records, repeat_plan, judge):
            accumulator.add(result)
        comparisons.append(Comparison.from_accumulator(accumulator))
    _add_repeat_statistics(evaluation, comparisons)
    return evaluation


def _add_repeat_statistics(evaluation: Evaluation, repeats: Sequence[Comparison]) -> None:
    for name, metrics in evaluation.methods.items():
        for metric in RANKING_METRICS:
            values = [repeat.methods[name][metric] for repeat in repeats if name in repeat.methods]
            if len(values) > 1:
                metrics[f"{metric}_mean"] = float(np.mean(values))
                metrics[f"{metric}_sd"] = float(np.std(values, ddof=1))


def _drop_samples(engine: Engine, item: object) -> object:
    """Return `item` without its `SAMPLED_FIELDS`. The answer, and so the label, is kept."""
    row = to_row(item)
    if not any(row.get(name) for name in SAMPLED_FIELDS):
        return item
    if engine.settings.model is None:
        raise SetupError("--repeats generates new samples: name the --model of these records")
    record = copy(item) if isinstance(item, dict) else row  # Keeps a `LocatedRow`'s attributes.
    for name in (*SAMPLED_FIELDS, "stated_probability", "run"):
        record.pop(name, None)
    return record

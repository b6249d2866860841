"""/v1/score and /v1/ask. Scoring and serialization both run on the engine's event loop."""

from dataclasses import replace
from typing import Any

import numpy as np
from fastapi import Response

from ..errors import DoubtError, SetupError
from ..files.column_mapping import ColumnMapping
from ..files.readers import build_record
from ..measures import fused_graph
from ..pipeline import ASK_METHODS, Methods, Outcome, Plan
from ..schema.record import Row
from ..schema.validation import validate_record
from ..utils.concurrency import gather_or_cancel
from .http import HttpError, JsonResponse
from .shared_state import Service

DEFAULT_COLUMNS = ColumnMapping()


async def score_records(service: Service, records: list[Any], methods: Methods) -> Response:
    plan = _make_plan(service, methods)
    items = [_map_columns(item, f"record {number}") for number, item in enumerate(records, 1)]
    outcomes = await gather_or_cancel(*(_assess_item(service, item, plan) for item in items))
    return JsonResponse({"results": [outcome.to_dict() for outcome in outcomes]})


async def score_record(
    service: Service, record: Row, methods: str | None, include_graph: bool
) -> Response:
    item = _map_columns(record, "")
    default_methods = "risk" if _uses_only_passages(service, item) else ASK_METHODS
    outcome = await _assess_item(service, item, _make_plan(service, methods or default_methods))
    if outcome.error:
        raise HttpError(422, outcome.error)
    graph_fields = {"graph": _build_graph(outcome)} if include_graph else {}
    return JsonResponse(outcome.to_dict() | graph_fields)


def _make_plan(service: Service, methods: Methods) -> Plan:
    if ":" in str(methods):  # `module:function` would import code.
        raise HttpError(400, "a request can name only the built-in methods")
    try:
        return service.engine.make_plan(methods)
    except SetupError as error:
        raise HttpError(400, str(error)) from None


def _uses_only_passages(service: Service, item: object) -> bool:
    """Return whether the record's answer is checked against its passages alone, as in --grounded.

    The service's --model was not chosen for this record, so it does not imply sampling.
    """
    engine = service.engine
    if engine.settings.samples or (engine.calibration and engine.calibration.fewest_samples):
        return False
    try:
        record = validate_record(item)
    except DoubtError:
        return False
    has_answer = record.answer is not None or record.logged_reply is not None
    return has_answer and record.passages is not None and not record.samples


async def _assess_item(service: Service, item: object, plan: Plan) -> Outcome:
    """Assess `item`, without samples if neither it nor a measure in `plan` requires them."""
    if not plan.measures and _uses_only_passages(service, item):
        plan = replace(plan, generates_samples=False)
    return await service.assess(item, plan)


def _map_columns(item: object, location: str) -> object:
    if not isinstance(item, dict):
        return item
    return build_record(item, location, DEFAULT_COLUMNS, flat=False)


def _build_graph(outcome: Outcome) -> Row | None:
    """Return RSU's graph of the distinct samples. A node's `meaning` indexes `meanings`."""
    evidence = outcome.evidence
    if evidence is None or evidence.embeddings is None or evidence.entailment is None:
        return None
    indices, counts = evidence.count_distinct_samples()
    weights = fused_graph(evidence.embeddings, evidence.entailment)[np.ix_(indices, indices)]
    nodes = [
        {"text": evidence.samples[index], "count": count, "meaning": outcome.cluster_labels[index]}
        for index, count in zip(indices, counts, strict=True)
    ]
    return {"nodes": nodes, "weights": weights.round(3).tolist()}

"""Running the planned measures on one record. A failed measure yields None, and no error."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..checking.evidence import Evidence as ChunkIndex
from ..errors import SetupError, summarize_error
from ..measures.definition import Evidence, Measure, MeasureUnavailableError
from ..utils.concurrency import run_in_thread_if_large
from .evidence_builder import EVIDENCE_FIELDS, EvidenceBuilder
from .plan import uses_samples
from .usage import Cost


@dataclass(frozen=True)
class Measurements:
    evidence: Evidence
    scores: dict[str, float | None]
    errors: dict[str, str]  # The reason for each score that is None.
    costs: dict[str, Cost] = field(default_factory=dict)


async def run_measures(measures: Sequence[Measure], builder: EvidenceBuilder) -> Measurements:
    samples = builder.samples
    # A record with passages gets a verdict without any samples.
    skipped = [m.name for m in measures if uses_samples(m) and len(samples) < 2]
    measures = [measure for measure in measures if measure.name not in skipped]
    evidence, field_errors, field_costs = await _build_evidence(measures, builder)
    errors = dict.fromkeys(skipped, "the record has no samples")
    result = Measurements(evidence, dict.fromkeys(skipped), errors)
    work_size = len(samples) * max(sum(map(len, samples)) // 10, 10 * len(samples))
    for measure in measures:
        start = time.perf_counter()
        try:
            if messages := [text for name, text in field_errors.items() if name in measure.needs]:
                raise MeasureUnavailableError(messages[0])
            compute = partial(measure, evidence, builder.params)
            score = await run_in_thread_if_large(compute, work_size)
            result.scores[measure.name] = _round_score(score)
        except SetupError:
            raise
        except Exception as error:  # A user-supplied measure may raise any exception.
            result.scores[measure.name], errors[measure.name] = None, summarize_error(error)
        else:
            cost = Cost(seconds=time.perf_counter() - start)
            result.costs[measure.name] = sum((field_costs[name] for name in measure.needs), cost)
    return result


async def _build_evidence(
    measures: Sequence[Measure], builder: EvidenceBuilder
) -> tuple[Evidence, dict[str, str], dict[str, Cost]]:
    """Return the evidence that `measures` need, with each field's error message and cost."""
    values: dict[str, Any] = {}
    errors: dict[str, str] = {}
    costs: dict[str, Cost] = {}
    for name, compute in EVIDENCE_FIELDS.items():
        if any(name in measure.needs and measure.needs.isdisjoint(errors) for measure in measures):
            try:
                with builder.session.usage.track_cost(costs.setdefault(name, Cost())):
                    values[name] = await compute(builder)
            except SetupError:
                raise
            except Exception as error:  # A user-supplied model may raise any exception.
                errors[name] = summarize_error(error)
    evidence = Evidence(builder.state.question, builder.answer, builder.samples, **values)
    return evidence, errors, costs


async def measure_claims(
    measures: Sequence[Measure], claims: Sequence[str], builder: EvidenceBuilder
) -> list[dict[str, float | None]]:
    """Score each claim as an answer whose samples are each sample's closest sentence."""
    text_measures = [
        m for m in measures if uses_samples(m) and not any("logprobs" in name for name in m.needs)
    ]
    indexes = [ChunkIndex([text]) for text in builder.state.sample_texts]
    scores = []
    for claim in claims:
        texts = [index.find_closest_chunk(claim, "").text for index in indexes if index.chunks]
        result = await run_measures(text_measures, replace(builder, answer=claim, samples=texts))
        scores.append(result.scores)
    return scores


def _round_score(score: float) -> float:
    """Round off floating-point noise, which would break ties, and turn -0.0 into 0.0."""
    if not math.isfinite(score):
        raise MeasureUnavailableError(f"the score is {score}, which is not finite")
    return round(float(score), 10) + 0.0

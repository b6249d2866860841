"""The papers' ablations, computed from the evidence that an outcome already has."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ..measures.definition import Evidence, Measure, MeasureUnavailableError
from ..pipeline import Outcome, Plan, uses_samples

SWEPT_METHODS = ("rsu", "rsu_hard", "vne")
SWEPT_PARAMETERS: dict[str, tuple[float, ...]] = {
    "rsu.alpha": (0.2, 0.5, 1, 2, 5, 10),
    "rsu.eta": (0, 0.25, 0.5, 0.75, 1),
    "rsu.communities": (2, 3, 5, 7, 9),
    "rsu.tau": (1, 2, 5, 10, 20),
    "spectral.gamma": (0.1, 0.5, 1, 2, 10, 100),
}
SWEPT_SAMPLE_COUNTS = (2, 3, 5, 10, 20, 50, 60)
PER_SAMPLE_FIELDS = ("embeddings", "clusters", "logprobs", "answer_entailment", "answer_similarity")


class SweepPoint(NamedTuple):
    parameter: str
    method: str
    value: float


def compute_sweep_scores(outcome: Outcome, plan: Plan) -> dict[SweepPoint, float]:
    """Return one record's score at each value of each swept parameter."""
    scores: dict[SweepPoint, float] = {}
    if outcome.evidence is None:
        return scores
    measures = [m for m in plan.measures if outcome.scores.get(m.name) is not None]

    def add_score(
        point: SweepPoint, measure: Measure, evidence: Evidence, params: Mapping[str, Any]
    ) -> None:
        if any(getattr(evidence, name) is None for name in measure.needs - {"separate_clusters"}):
            return  # `sweep_evidence` may lack a field that `outcome.evidence` has.
        with suppress(MeasureUnavailableError):
            scores[point] = measure(evidence, params)

    for parameter, values in SWEPT_PARAMETERS.items():
        family, name = parameter.split(".")
        for measure in (m for m in measures if m.family == family and name in m.defaults):
            for value in values:
                point = SweepPoint(parameter, measure.name, value)
                add_score(point, measure, outcome.evidence, {**plan.params, parameter: value})
    generated_count = outcome.run["samples"] + outcome.run["dropped"]
    max_count = plan.sweep_sample_count if outcome.sweep_evidence else generated_count
    for count in (count for count in SWEPT_SAMPLE_COUNTS if count <= max_count):
        evidence = slice_evidence(outcome.sweep_evidence or outcome.evidence, count)
        for measure in filter(uses_samples, measures):
            add_score(SweepPoint("samples", measure.name, count), measure, evidence, plan.params)
    return scores


def slice_evidence(evidence: Evidence, count: int) -> Evidence:
    """Return the evidence of the first `count` samples."""
    fields = {
        name: value[:count]
        for name in PER_SAMPLE_FIELDS
        if (value := getattr(evidence, name)) is not None
    }
    if evidence.entailment is not None:
        fields["entailment"] = evidence.entailment[:count, :count]
    if evidence.sentence_entailment is not None:
        fields["sentence_entailment"] = evidence.sentence_entailment[:, :count]
    if evidence.response_entailment is not None:
        responses = evidence.response_entailment[: count + bool(evidence.answer)]
        fields["response_entailment"] = [logits[:, : len(responses) - 1] for logits in responses]
    return replace(evidence, samples=evidence.samples[:count], shared={}, **fields)

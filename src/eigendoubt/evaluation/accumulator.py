"""Accumulate what a comparison needs from each outcome, without keeping its evidence."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..pipeline import Cost, Outcome, Plan
from ..schema.record import Record
from ..schema.result import CheckedClaim
from .labelling import LabelledOutcome
from .sentence_metrics import LabelledSentence, label_sentences
from .sweeps import SweepPoint, compute_sweep_scores

DISTANCE_BIN_EDGES = np.linspace(0, 2.4, 49)
MAX_MISSES_PER_METHOD = 12


@dataclass
class ScoredRecord:
    group: str  # Records of one group are resampled together.
    is_positive: bool  # Wrong, or ambiguous.
    scores: dict[str, float | None]
    sweep_scores: dict[SweepPoint, float]
    sentences: list[LabelledSentence]


@dataclass(frozen=True)
class Miss:
    """A positive record with a low score, which the report may show."""

    record: Record
    claims: Sequence[CheckedClaim]

    @property
    def answer(self) -> Any:
        return self.record.logged_reply if self.record.answer is None else self.record.answer

    @property
    def wrong_texts(self) -> list[str]:
        spans = self.record.wrong_spans if isinstance(self.answer, str) else None
        return [self.answer[start:end] for start, end in spans or ()]


@dataclass
class Accumulator:
    plan: Plan
    target: str
    sweep: bool
    records: dict[int, ScoredRecord] = field(default_factory=dict)  # By input index.
    excluded_counts: Counter[str] = field(default_factory=Counter)  # By cause.
    first_error: str | None = None
    judges: set[str] = field(default_factory=set)
    costs: dict[str, Cost] = field(default_factory=lambda: defaultdict(Cost))
    cost_record_counts: Counter[str] = field(default_factory=Counter)
    distance_histogram: np.ndarray = field(
        default_factory=lambda: np.zeros(len(DISTANCE_BIN_EDGES) - 1)
    )
    # For each method, a heap of (-score, -index, miss) with its lowest-scored positive records.
    misses: dict[str, list[tuple[float, int, Miss]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add(self, labelled: LabelledOutcome) -> None:
        _, outcome, record, _ = labelled
        label = getattr(record, self.target, None)
        if record is None:
            self.excluded_counts["failed"] += 1
            self.first_error = self.first_error or outcome.error
        elif label is None:
            self.excluded_counts["unlabelled"] += 1
        elif self.plan.measures and outcome.run.get("stopped_early"):
            self.excluded_counts["stopped_early"] += 1
        else:
            self._add_record(labelled, record, label == (self.target == "ambiguous"))
            self._add_costs(outcome)
            self._add_distances(outcome)

    def _add_record(self, labelled: LabelledOutcome, record: Record, is_positive: bool) -> None:
        index, outcome, _, claims = labelled
        scores = {name: outcome.scores.get(name) for name in self.plan.method_names}
        sentences = []
        # A wrong answer without `wrong_spans` has no sentence labels.
        if self.target == "correct" and (record.wrong_spans or record.correct):
            spans = outcome.input_fields.get("sentences")
            sentences = label_sentences(claims, spans, record.wrong_spans or ())
        self.records[index] = ScoredRecord(
            group=str(outcome.input_fields.get("group") or record.get_question()),
            is_positive=is_positive,
            scores=scores,
            sweep_scores=compute_sweep_scores(outcome, self.plan) if self.sweep else {},
            sentences=sentences,
        )
        self.judges.add(outcome.run.get("judge", "given"))
        if is_positive:
            self._add_miss(index, Miss(record, claims), scores)

    def _add_miss(self, index: int, miss: Miss, scores: dict[str, float | None]) -> None:
        for name, score in scores.items():
            if score is not None:
                heap = self.misses[name]
                push = heapq.heappush if len(heap) < MAX_MISSES_PER_METHOD else heapq.heappushpop
                push(heap, (-score, -index, miss))

    def _add_costs(self, outcome: Outcome) -> None:
        for name, cost in outcome.costs.items():
            self.costs[name] += cost
            self.cost_record_counts[name] += 1

    def _add_distances(self, outcome: Outcome) -> None:
        if outcome.evidence and (vectors := outcome.evidence.embeddings) is not None:
            squared = (2 - 2 * vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
            self.distance_histogram += np.histogram(squared[squared > 1e-6], DISTANCE_BIN_EDGES)[0]

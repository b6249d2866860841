"""Compare methods on accumulated records: ranking metrics, intervals and costs."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..errors import DoubtError
from ..schema.record import Row
from . import ranking_metrics
from .accumulator import Accumulator, ScoredRecord
from .sentence_metrics import compare_by_sentence

EXCLUSION_CAUSES = {
    "failed": "failed",
    "unlabelled": "had no label",
    "stopped_early": "had stopped sampling early",
    "incomplete": "lacked some method's input",
}
SweepAurocs = dict[str, dict[str, dict[float, float]]]  # By parameter, method and value.


@dataclass
class Comparison:
    """The methods' metrics, from 0 to 1. `methods` is sorted by descending AUROC."""

    target: str
    n: int
    positives: int
    methods: dict[str, dict[str, Any]]
    left_out: dict[str, int]  # Record counts, by the keys of EXCLUSION_CAUSES.
    unavailable: dict[str, int]  # Excluded methods, with the count of records without their input.
    judges: list[str]
    sweeps: SweepAurocs
    sentences: Row | None  # `n`, `positives` and `methods` by sentence, given `wrong_spans`.
    records: list[ScoredRecord] = field(repr=False)
    accumulator: Accumulator = field(repr=False)

    @classmethod
    def from_accumulator(cls, accumulator: Accumulator) -> Self:
        """Compare the methods on the records that all of them scored."""
        target = accumulator.target
        records, unavailable = _select_complete_records(accumulator)
        names = [name for name in accumulator.plan.method_names if name not in unavailable]
        labels = np.array([record.is_positive for record in records])
        if labels.all() or not labels.any():
            value = str(labels[0] == (target == "ambiguous")).lower()
            raise DoubtError(
                f"all {len(records):,} records have `{target}` {value}: "
                "ranking methods requires records of both classes"
            )
        scores = {name: np.array([record.scores[name] for record in records]) for name in names}
        methods = ranking_metrics.compare_methods(scores, labels, [r.group for r in records])
        if "risk" in methods and target == "correct":
            methods["risk"]["ece"] = ranking_metrics.compute_ece(scores["risk"], labels)
            methods["risk"]["brier"] = ranking_metrics.compute_brier_score(scores["risk"], labels)
        for name, metrics in methods.items():
            metrics.update(_estimate_cost(accumulator, name))
        incomplete_count = len(accumulator.records) - len(records)
        excluded_counts = {**accumulator.excluded_counts, "incomplete": incomplete_count}
        return cls(
            target=target,
            n=len(records),
            positives=int(labels.sum()),
            methods=methods,
            left_out={cause: excluded_counts.get(cause, 0) for cause in EXCLUSION_CAUSES},
            unavailable=unavailable,
            judges=sorted(accumulator.judges),
            sweeps=_compute_sweep_aurocs(records),
            sentences=compare_by_sentence([(record.group, record.sentences) for record in records]),
            records=records,
            accumulator=accumulator,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics, as `eval --json` prints them."""
        names = "n target positives methods left_out unavailable judges sweeps sentences".split()
        return {name: getattr(self, name) for name in names}

    def get_scores(self, method: str) -> np.ndarray:
        return np.array([record.scores[method] for record in self.records])

    def get_labels(self) -> np.ndarray:
        return np.array([record.is_positive for record in self.records])


def _select_complete_records(
    accumulator: Accumulator,
) -> tuple[list[ScoredRecord], dict[str, int]]:
    """Return the records with every available method's score, and `Comparison.unavailable`."""
    records = [accumulator.records[index] for index in sorted(accumulator.records)]
    if not records:
        raise DoubtError(_describe_exclusions(accumulator))
    names = accumulator.plan.method_names
    null_counts = {name: sum(record.scores[name] is None for record in records) for name in names}
    # Keeping a method that most records lack would leave too few records for the other methods.
    unavailable = {name: count for name, count in null_counts.items() if count > len(records) / 2}
    available = [name for name in names if name not in unavailable]
    complete = [r for r in records if all(r.scores[name] is not None for name in available)]
    if not available or not complete:
        raise DoubtError(f"the records lack the input for {', '.join(names)}")
    return complete, unavailable


def _describe_exclusions(accumulator: Accumulator) -> str:
    counts, target = accumulator.excluded_counts, accumulator.target
    causes = [f"{count:,} {EXCLUSION_CAUSES[cause]}" for cause, count in counts.items()]
    if accumulator.first_error:
        hint = f"The first error: {accumulator.first_error}"
    else:
        hint = f"Labels go in `{target}`" + (" or `references`" if target == "correct" else "")
    return f"no record can be compared: {', '.join(causes)}. {hint}"


def _compute_sweep_aurocs(records: list[ScoredRecord]) -> SweepAurocs:
    """Return the AUROC at each point where every record has a score, so that all are comparable."""
    aurocs: Any = defaultdict(lambda: defaultdict(dict))
    labels = [record.is_positive for record in records]
    for point in records[0].sweep_scores:
        if all(point in record.sweep_scores for record in records):
            scores = [record.sweep_scores[point] for record in records]
            metrics = ranking_metrics.compute_ranking_metrics(scores, labels)
            aurocs[point.parameter][point.method][point.value] = metrics["auroc"]
    return {parameter: dict(by_method) for parameter, by_method in aurocs.items()}


def _estimate_cost(accumulator: Accumulator, method: str) -> dict[str, float]:
    """Return the cost per record of `method` run alone, at the throughput that was measured."""
    if not (record_count := accumulator.cost_record_counts[method]):
        return {}
    cost = accumulator.costs[method]
    estimate = {"model_inputs": cost.input_count / record_count}
    if all(encoder.total_characters for encoder in cost.characters):
        model_seconds = sum(
            character_count * encoder.total_seconds / encoder.total_characters
            for encoder, character_count in cost.characters.items()
        )
        estimate["seconds"] = (cost.seconds + model_seconds) / record_count
    return estimate

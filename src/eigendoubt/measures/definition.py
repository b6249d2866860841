"""`Measure`: a function of one record's `Evidence` that declares the fields it needs."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import SetupError
from .arrays import ENTAILMENT
from .clusters import cluster

EVIDENCE_FIELDS = (
    "embeddings",
    "entailment",
    "clusters",
    "logprobs",
    "answer_logprobs",
    "answer_entailment",
    "answer_similarity",
    "sentence_entailment",
    "response_entailment",
    "clarified_embeddings",
    "clarified_clusters",
    "separate_clusters",
    "true_probability",
    "stated_confidence",
)


class MeasureUnavailableError(Exception):
    """The record lacks a measure's input. The score is null, and the message gives the cause."""


NOT_COMPUTED: Any = None


@dataclass(frozen=True)
class Evidence:
    """One record's texts, and the fields that the selected measures need.

    Rows follow `samples`. A field that no measure needs is None.
    """

    question: str
    answer: str
    samples: list[str]
    embeddings: np.ndarray = NOT_COMPUTED  # N x d, of unit length.
    entailment: np.ndarray = NOT_COMPUTED  # N x N x 3 logits.
    clusters: list[int] = NOT_COMPUTED
    logprobs: list[list[float]] = NOT_COMPUTED
    answer_logprobs: list[float] = NOT_COMPUTED
    answer_entailment: np.ndarray = NOT_COMPUTED  # N x 3 logits; the answer is the premise.
    answer_similarity: np.ndarray = NOT_COMPUTED
    # Logits for the answer's sentences x N samples; then the same for it and for each sample,
    # against all the others.
    sentence_entailment: np.ndarray = NOT_COMPUTED
    response_entailment: list[np.ndarray] = NOT_COMPUTED
    # The distinct answers' embeddings, and the count of each under each clarification.
    clarified_embeddings: tuple[np.ndarray, np.ndarray] = NOT_COMPUTED
    clarified_clusters: list[list[int]] = NOT_COMPUTED
    separate_clusters: list[list[int]] | None = NOT_COMPUTED  # With `ice.separate` only.
    true_probability: float = NOT_COMPUTED  # P(True), as the model reports it.
    stated_confidence: float = NOT_COMPUTED
    shared: dict[object, Any] = field(default_factory=dict)  # The cache of `get_or_compute`.

    def get_or_compute(self, key: object, compute: Callable[[], Any]) -> Any:
        """Return `compute()`, cached under `key` so that several measures share the result."""
        if key not in self.shared:
            self.shared[key] = compute()
        return self.shared[key]

    def count_distinct_samples(self) -> tuple[list[int], list[int]]:
        """Return the first index and the count of each distinct sample."""
        counts = Counter(self.samples)
        return [self.samples.index(text) for text in counts], list(counts.values())

    def cluster_by_entailment(self) -> list[int]:
        return cluster(self.entailment.argmax(axis=-1) == ENTAILMENT)

    def __repr__(self) -> str:
        return f"Evidence({self.question!r}, {len(self.samples)} samples)"


@dataclass(frozen=True)
class Measure:
    name: str
    function: Callable[..., float]
    needs: frozenset[str]
    family: str  # Its parameters are set as FAMILY.NAME.

    @cached_property
    def defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    def __call__(self, evidence: Evidence, params: Mapping[str, Any] | None = None) -> float:
        keywords = {
            name: params[key]
            for name in self.defaults
            if params and (key := f"{self.family}.{name}") in params
        }
        return self.function(evidence, **keywords)


def measure(
    needs: str | Iterable[str] = (), *, name: str | None = None, family: str | None = None
) -> Callable[[Callable[..., float]], Measure]:
    """Make a measure of `function(evidence, *, parameter=default)`; higher is more uncertain."""
    required = frozenset([needs] if isinstance(needs, str) else needs) - {"samples", "answer"}
    if unknown := required - set(EVIDENCE_FIELDS):
        raise SetupError(
            f"`needs` must be among {', '.join(EVIDENCE_FIELDS)}; got {min(unknown)!r}"
        )

    def decorate(function: Callable[..., float]) -> Measure:
        measure_name = name or function.__name__
        return Measure(measure_name, function, required, family or measure_name)

    return decorate

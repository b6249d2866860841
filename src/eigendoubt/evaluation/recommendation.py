"""Recommend a method and a threshold from a comparison."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from .certification import compute_min_answer_count
from .comparison import Comparison

CANDIDATE_MAX_ERRORS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
DEFAULT_MAX_ERROR = 0.1
RANDOM_AUROC = 0.5


@dataclass(frozen=True)
class Threshold:
    """A record is accepted if its score is at most `value`."""

    value: float
    max_error: float
    accepted_count: int
    error_count: int

    def accepts(self, score: float) -> bool:
        return round(score, 10) <= self.value


@dataclass(frozen=True)
class Recommendation:
    top_methods: list[str]  # Not significantly below the best. Empty if none beats random.
    inverted_methods: list[str]  # Significantly worse than random.
    method: str | None
    threshold: Threshold | None


def recommend_method(comparison: Comparison) -> Recommendation:
    """Return the method and threshold to use; each is None if the records cannot justify one."""
    methods = comparison.methods.items()
    inverted = [name for name, metrics in methods if metrics["auroc_ci"][1] < RANDOM_AUROC]
    informative = [name for name, metrics in methods if metrics["auroc_ci"][0] > RANDOM_AUROC]
    if not informative:
        return Recommendation([], inverted, None, None)
    top_methods = [name for name, metrics in methods if metrics["gap_ci"][1] >= 0]
    # In a tie, prefer `risk`: it is the only method that `calibrate` certifies.
    method = "risk" if "risk" in top_methods and "risk" in informative else informative[0]
    threshold = choose_threshold(comparison.get_scores(method), comparison.get_labels())
    return Recommendation(top_methods, inverted, method, threshold)


def choose_threshold(scores: np.ndarray, labels: np.ndarray) -> Threshold | None:
    """Return the highest threshold that meets `DEFAULT_MAX_ERROR`, or else the next candidate.

    Only candidates below the error rate of accepting every record are considered.
    """
    values, indices = np.unique(scores.round(10), return_inverse=True)
    accepted, errors = np.bincount(indices).cumsum(), np.bincount(indices, labels).cumsum()
    candidates = [rate for rate in CANDIDATE_MAX_ERRORS if rate < labels.mean()]
    lowest = max((rate for rate in candidates if rate <= DEFAULT_MAX_ERROR), default=0)
    for max_error in (rate for rate in candidates if rate >= lowest):
        has_enough = accepted >= compute_min_answer_count(max_error)
        valid_indices = np.flatnonzero((errors / accepted <= max_error) & has_enough)
        if len(valid_indices):
            last = valid_indices[-1]
            value = _round_midpoint(float(values[last]), float(values[last + 1]))
            return Threshold(value, max_error, int(accepted[last]), int(errors[last]))
    return None


def _round_midpoint(low: float, high: float) -> float:
    """Return a number in [low, high) with few digits, so that it can be printed exactly."""
    midpoints = (round((low + high) / 2, digits) for digits in count(2))
    return next(value for value in midpoints if low <= value < high)

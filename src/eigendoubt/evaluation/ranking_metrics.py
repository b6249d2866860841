"""Ranking and probability metrics. The `positive` class is wrong, or ambiguous."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

RANKING_METRICS = ("auroc", "aupr", "auarc", "prr")
RESAMPLE_COUNT = 1000
MIN_GROUP_COUNT = 10


def _sum_by_score(scores: ArrayLike, positive: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return the weight of positives and of negatives at each distinct score, from low to high."""
    values = np.asarray(scores, float).round(10)
    order = values.argsort()
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    ordered = weights[:, order]
    return [
        np.add.reduceat(ordered * mask[order], starts, axis=1) for mask in (positive, ~positive)
    ]


def _compute_auarc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return the mean over k of the accuracy of the k lowest scores, in closed form for ties."""
    sizes = positives + negatives
    accuracy, end = negatives / sizes.clip(1), sizes.cumsum(axis=1)
    harmonic = digamma(np.arange(1, end.max() + 2))
    steps = harmonic[end.astype(int)] - harmonic[(end - sizes).astype(int)]
    accuracy_sums = negatives + (negatives.cumsum(axis=1) - accuracy * end) * steps
    return accuracy_sums.sum(axis=1) / end[:, -1]


def _compute_weighted_metrics(
    scores: ArrayLike, positive: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the `RANKING_METRICS` for each row of the integer `weights`."""
    positives, negatives = _sum_by_score(scores, positive, weights)
    positive_total, negative_total = positives.sum(axis=1), negatives.sum(axis=1)
    concordant_counts = positives * (negatives.cumsum(axis=1) - negatives / 2)
    auroc = concordant_counts.sum(axis=1) / (positive_total * negative_total)
    flagged_counts = (positives + negatives)[:, ::-1].cumsum(axis=1)
    precision = positives[:, ::-1].cumsum(axis=1) / flagged_counts.clip(1)
    aupr = (positives[:, ::-1] * precision).sum(axis=1) / positive_total
    auarc = _compute_auarc(positives, negatives)
    baseline = negative_total / (positive_total + negative_total)
    oracle = _compute_auarc(np.outer(positive_total, [0, 1]), np.outer(negative_total, [1, 0]))
    return np.array([auroc, aupr, auarc, (auarc - baseline) / (oracle - baseline)])


def compute_ranking_metrics(scores: ArrayLike, positive: ArrayLike) -> dict[str, float]:
    """Return the `RANKING_METRICS` by name."""
    labels = np.asarray(positive, bool)
    if labels.all() or not labels.any():
        raise ValueError("a ranking needs records of both classes")
    values = _compute_weighted_metrics(scores, labels, np.ones((1, len(labels))))[:, 0]
    return dict(zip(RANKING_METRICS, values.tolist(), strict=True))


def generate_resample_weights(
    groups: Sequence[object], positive: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield blocks of bootstrap weights. Records of one group are resampled together."""
    group_ids = {group: index for index, group in enumerate(dict.fromkeys(groups))}
    unit_ids = np.array([group_ids[group] for group in groups])
    if len(group_ids) < MIN_GROUP_COUNT:
        unit_ids = np.arange(len(groups))
    count, rng = unit_ids.max() + 1, np.random.default_rng(0)
    for block in np.array_split(range(RESAMPLE_COUNT), min(RESAMPLE_COUNT, 1 + len(groups) // 500)):
        counts = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in block]
        weights = np.array(counts, float)[:, unit_ids]
        if len(weights := weights[(weights @ positive > 0) & (weights @ ~positive > 0)]):
            yield weights


def bootstrap_metrics(
    scores: Mapping[str, ArrayLike], positive: ArrayLike, groups: Sequence[object]
) -> dict[str, np.ndarray]:
    """Return each method's metrics on the same resamples, so that differences are paired."""
    labels = np.asarray(positive, bool)
    blocks = [
        {
            name: _compute_weighted_metrics(values, labels, weights)
            for name, values in scores.items()
        }
        for weights in generate_resample_weights(groups, labels)
    ]
    return {name: np.hstack([block[name] for block in blocks]) for name in scores}


def compute_interval(replicates: ArrayLike) -> list[float]:
    """Return the 95% percentile interval of the bootstrap `replicates`."""
    return np.quantile(np.asarray(replicates), [0.025, 0.975]).tolist()


def compute_brier_score(risk: ArrayLike, wrong: ArrayLike) -> float:
    """Return the mean squared error of the probabilities."""
    return float(np.mean((np.asarray(risk, float) - np.asarray(wrong, float)) ** 2))


def compute_ece(risk: ArrayLike, wrong: ArrayLike) -> float:
    """Return the expected calibration error, over ten equal bins (low, high] of 1 - `risk`."""
    risks = np.asarray(risk, float)
    bins = (np.ceil(((1 - risks) * 10).round(9)) - 1).clip(0).astype(int)
    return float(abs(np.bincount(bins, risks - np.asarray(wrong, float))).sum() / len(risks))


def compute_curves(scores: ArrayLike, positive: ArrayLike) -> dict[str, np.ndarray]:
    """Return the ROC curve and the accuracy-rejection curve."""
    labels = np.asarray(positive, bool)
    positives, negatives = (
        part[0] for part in _sum_by_score(scores, labels, np.ones((1, len(labels))))
    )
    kept_counts = (positives + negatives).cumsum()
    return {
        "false_positive": np.append(0, negatives[::-1].cumsum() / negatives.sum()),
        "true_positive": np.append(0, positives[::-1].cumsum() / positives.sum()),
        "rejected": 1 - kept_counts / len(labels),
        "accuracy": negatives.cumsum() / kept_counts,
    }


def compare_methods(
    scores: Mapping[str, np.ndarray], positive: np.ndarray, groups: Sequence[object]
) -> dict[str, dict[str, Any]]:
    """Return each method's metrics, intervals and paired gap to the best, by descending AUROC."""
    methods: dict[str, dict[str, Any]] = {
        name: compute_ranking_metrics(v, positive) for name, v in scores.items()
    }
    methods = dict(sorted(methods.items(), key=lambda item: -item[1]["auroc"]))
    replicates, best = bootstrap_metrics(scores, positive, groups), next(iter(methods))
    for name, metrics in methods.items():
        for metric, values in zip(RANKING_METRICS, replicates[name], strict=True):
            metrics[f"{metric}_ci"] = compute_interval(values)
        metrics["gap"] = metrics["auroc"] - methods[best]["auroc"]
        metrics["gap_ci"] = compute_interval(replicates[name][0] - replicates[best][0])
    return methods

"""Entropies, in nats, of unnormalised distributions: counts, weights or a spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from .arrays import validate_finite, validate_positive

# Smaller weights are eigensolver noise, which a small `alpha` would amplify.
MIN_RELATIVE_WEIGHT = 1e-13


def renyi(weights: ArrayLike, alpha: float) -> float:
    """ln(Σ pᵅ) / (1 - α), with p the normalised weights. α = 1 is the Shannon limit."""
    validate_positive(alpha, "alpha")
    values = validate_finite(weights, "weights", 1)
    values = values[
        values > MIN_RELATIVE_WEIGHT * validate_positive(max(values.tolist()), "the largest weight")
    ]
    p = values / values.sum()
    if abs(alpha - 1) < 1e-7:
        return max(0.0, float(-p @ np.log(p)))
    p_max = p.max()  # Factored out, so that a large `alpha` does not underflow.
    log_sum = alpha * np.log(p_max) + np.log(((p / p_max) ** alpha).sum())
    return max(0.0, float(log_sum / (1 - alpha)))


def shannon(weights: ArrayLike) -> float:
    return renyi(weights, 1)

"""Fitting logistic weights. All but the offsets are non-negative, so that they generalize."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit

from .features import Features
from .risk import Weights, is_offset


def fit_weights(
    rows: Sequence[Features],
    labels: ArrayLike,
    prior: Weights,
    l2_strength: float | np.ndarray = 1.0,
    row_weights: ArrayLike = 1.0,
) -> dict[str, float]:
    """Fit the features that `prior` names, with L2 regularization towards its values."""
    matrix = np.array([[row.get(name, 0) for name in prior] for row in rows])
    targets, initial = np.asarray(labels, float), np.array(list(prior.values()), float)
    sample_weights = np.broadcast_to(np.asarray(row_weights, float), targets.shape)

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, delta = matrix @ weights, weights - initial
        value = (
            sample_weights @ (np.logaddexp(0, logits) - targets * logits)
            + (l2_strength * delta) @ delta / 2
        )
        return value, (sample_weights * (expit(logits) - targets)) @ matrix + l2_strength * delta

    bounds = [(None if is_offset(name) else 0, None) for name in prior]
    fitted = minimize(
        compute_loss, initial, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12
    ).x
    return {name: round(float(value), 3) for name, value in zip(prior, fitted, strict=True)}

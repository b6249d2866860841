"""Measures of one answer, which need token log-probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from .arrays import softmax, validate_classes, validate_finite, validate_shape


def perplexity(logprobs: ArrayLike) -> float:
    return float(np.exp(-validate_finite(logprobs, "logprobs", 1).mean()))


def cocoa(logprobs: ArrayLike, similarities: ArrayLike) -> float:
    """The answer's NLL, times its mean distance from the samples (Vashurin et al., 2025)."""
    nll = -validate_finite(logprobs, "logprobs", 1).sum()
    return float(nll * (1 - validate_finite(similarities, "similarities", 1)).mean())


def density(mean_logprobs: ArrayLike, probabilities: ArrayLike) -> float:
    """One minus semantic density (Qiu et al., 2024), over distinct samples.

    `probabilities` has one row per sample: contradiction, neutral and entailment.
    The answer is the premise.
    """
    classes = validate_classes(probabilities, "probabilities", 2)
    logprobs = validate_finite(mean_logprobs, "mean_logprobs", 1)
    validate_shape(classes, "probabilities", (len(logprobs), 3), "to match mean_logprobs")
    return float(softmax(logprobs) @ (classes @ [1, 0.5, 0]))

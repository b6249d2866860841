"""Measures that check each sentence of a long answer against whole samples."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .arrays import CONTRADICTION, ENTAILMENT, softmax, validate_classes


def _compute_contradiction_probability(logits: ArrayLike) -> np.ndarray:
    """Return the probability of contradiction from a softmax that excludes the neutral class."""
    classes = validate_classes(logits, "logits", 3)
    return softmax(classes[..., [CONTRADICTION, ENTAILMENT]])[..., 0]


def selfcheck(logits: ArrayLike) -> float:
    """SelfCheck-NLI (Manakul et al., 2023): the mean over the answer's sentences and the samples.

    `logits` is sentences x samples x 3, with the sample as the premise.
    """
    return float(_compute_contradiction_probability(logits).mean())


def luq(logits: Sequence[ArrayLike]) -> float:
    """LUQ (Zhang et al., 2024): the mean of `selfcheck` for each response against the others."""
    if not len(logits):
        raise ValueError("logits must hold one sentences x samples x 3 array per response, not 0")
    return float(np.mean([selfcheck(response_logits) for response_logits in logits]))

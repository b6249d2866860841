"""Measures on hard clusters of meaning. A cluster label is a small non-negative integer."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .arrays import softmax, validate_finite, validate_shape, validate_square
from .embedding import Split, split_by_size
from .entropy import shannon


def cluster(entails: ArrayLike) -> list[int]:
    """Assign each sample to the first cluster with whose first member entailment is mutual."""
    directed = validate_square(entails, "entails").astype(bool)
    mutual = (directed & directed.T).tolist()
    representatives: list[int] = []
    labels = []
    for index, matches in enumerate(mutual):
        label = next(
            (k for k, representative in enumerate(representatives) if matches[representative]),
            len(representatives),
        )
        if label == len(representatives):
            representatives.append(index)
        labels.append(label)
    return labels


def dse(labels: Sequence[int]) -> float:
    """Discrete semantic entropy (Farquhar et al., 2024)."""
    validate_finite(labels, "labels", 1)
    return shannon(np.bincount(labels))


def se(labels: Sequence[int], mean_logprobs: ArrayLike) -> float:
    """Semantic entropy (Farquhar et al., 2024), from each sample's mean token log-probability."""
    logprobs = validate_finite(mean_logprobs, "mean_logprobs", 1)
    validate_shape(
        logprobs, "mean_logprobs", validate_finite(labels, "labels", 1).shape, "to match labels"
    )
    return shannon(np.bincount(labels, softmax(logprobs)))


def nss(labels: Sequence[int]) -> float:
    """The number of semantic sets (Kuhn et al., 2023)."""
    return float(len(np.unique(validate_finite(labels, "labels", 1))))


def ice(
    groups: Sequence[Sequence[int]], *, separate: Sequence[Sequence[int]] | None = None
) -> Split:
    """Input clarification ensembling (Hou et al., 2023), from one clustering of all groups.

    Given a `separate` clustering of each group, the aleatoric part can be negative.
    """
    sizes = np.array(
        [len(validate_finite(group, f"groups[{i}]", 1)) for i, group in enumerate(groups)]
    )
    total = dse([label for group in groups for label in group])
    if separate is None:
        return split_by_size(total, [dse(group) for group in groups], sizes)
    separate_sizes = [
        len(validate_finite(group, f"separate[{i}]", 1)) for i, group in enumerate(separate)
    ]
    if separate_sizes != sizes.tolist():
        raise ValueError(
            f"separate has lengths {separate_sizes}; expected {sizes.tolist()}, to match groups"
        )
    epistemic = float(np.average([dse(group) for group in separate], weights=sizes))
    return Split(total, total - epistemic, epistemic)

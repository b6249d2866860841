"""Measures that need only embeddings, including the spectral split."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import normalize_rows, resolve_counts, validate_counts, validate_positive
from .entropy import shannon


class Split(NamedTuple):
    total: float
    aleatoric: float
    epistemic: float


def _compute_rbf_kernel(embeddings: ArrayLike, gamma: float) -> np.ndarray:
    vectors = normalize_rows(embeddings)
    squared_distances = 2 - 2 * (vectors @ vectors.T)
    squared_distances[squared_distances < 1e-14] = 0
    return np.exp(-validate_positive(gamma, "gamma") * squared_distances)


def _compute_kernel_entropy(kernel: np.ndarray, counts: np.ndarray) -> float:
    [indices] = counts.nonzero()
    root = np.sqrt(counts[indices])
    return shannon(np.linalg.eigvalsh(kernel[indices[:, None], indices] * root * root[:, None]))


def _average_over_pairs(kernel: np.ndarray, counts: ArrayLike | None) -> float:
    weights = resolve_counts(counts, len(kernel))
    n = weights.sum()
    return 1.0 if n == 1 else float((weights @ kernel @ weights - n) / (n * (n - 1)))


def vne(embeddings: ArrayLike, *, counts: ArrayLike | None = None, gamma: float = 1.0) -> float:
    """The von Neumann entropy of the RBF kernel. `counts` is the frequency of each row."""
    kernel = _compute_rbf_kernel(embeddings, gamma)
    return _compute_kernel_entropy(kernel, resolve_counts(counts, len(kernel)))


def spectral_split(embeddings: ArrayLike, counts: ArrayLike, *, gamma: float = 1.0) -> Split:
    """`counts[i][j]` is how often embedding j was the answer under clarification i."""
    kernel = _compute_rbf_kernel(embeddings, gamma)
    count_matrix = validate_counts(counts, 2, len(kernel))
    total = _compute_kernel_entropy(kernel, count_matrix.sum(axis=0))
    return split_by_size(
        total,
        [_compute_kernel_entropy(kernel, row) for row in count_matrix],
        count_matrix.sum(axis=1),
    )


def split_by_size(total: float, within: ArrayLike, sizes: np.ndarray) -> Split:
    # The entropies are concave, so the mean of `within` can exceed `total` only by rounding.
    epistemic = min(total, float(sizes @ np.asarray(within) / sizes.sum()))
    return Split(total, total - epistemic, epistemic)


def seu(embeddings: ArrayLike, *, counts: ArrayLike | None = None) -> float:
    """Semantic embedding uncertainty (Grewal et al., 2024): the mean cosine distance of pairs."""
    vectors = normalize_rows(embeddings)
    return max(0.0, 1 - _average_over_pairs(vectors @ vectors.T, counts))


def pke(embeddings: ArrayLike, *, counts: ArrayLike | None = None, gamma: float = 1.0) -> float:
    """Predictive kernel entropy (Gruber and Buettner, 2024): minus the mean kernel of pairs."""
    return -_average_over_pairs(_compute_rbf_kernel(embeddings, gamma), counts)

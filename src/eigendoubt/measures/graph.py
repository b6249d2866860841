"""Measures on the graph of entailment between samples."""

import numpy as np
from numpy.typing import ArrayLike

from .arrays import (
    ENTAILMENT,
    softmax,
    validate_classes,
    validate_finite,
    validate_positive,
    validate_shape,
    validate_square,
)
from .entropy import shannon


def entailment_probability(logits: ArrayLike, *, temperature: float = 1.0) -> np.ndarray:
    scaled = validate_classes(logits, "logits", 3) / validate_positive(temperature, "temperature")
    return softmax(scaled)[..., ENTAILMENT]


def _symmetrize(entailment: ArrayLike) -> np.ndarray:
    directed = validate_square(entailment, "entailment")
    graph = (directed + directed.T) / 2
    np.fill_diagonal(graph, 1)
    return graph


def _compute_laplacian(entailment: ArrayLike) -> np.ndarray:
    graph = _symmetrize(entailment)
    scale = graph.sum(axis=1) ** -0.5
    return np.eye(len(graph)) - graph * np.outer(scale, scale)


def deg(entailment: ArrayLike) -> float:
    """The degree measure (Lin et al., 2023), from the matrix of entailment probabilities."""
    return float(1 - _symmetrize(entailment).mean())


def eigv(entailment: ArrayLike) -> float:
    """A soft count of clusters (Lin et al., 2023)."""
    return float((1 - np.linalg.eigvalsh(_compute_laplacian(entailment))).clip(0).sum())


def ecc(entailment: ArrayLike, *, threshold: float = 0.9) -> float:
    """Eccentricity (Lin et al., 2023): the spread of the samples' spectral coordinates."""
    values, vectors = np.linalg.eigh(_compute_laplacian(entailment))
    coordinates = vectors[:, values < validate_positive(threshold, "threshold")]
    return float(np.linalg.norm(coordinates - coordinates.mean(axis=0)))


def kle(labels: ArrayLike, *, t: float = 0.3) -> float:
    """Kernel language entropy (Nikitin et al., 2024), from the matrix of labels 0, 1 and 2."""
    scores = validate_square(labels, "labels") / 2
    graph = scores + scores.T
    values, vectors = np.linalg.eigh(np.diag(graph.sum(axis=1)) - graph)
    heat_kernel = (vectors * np.exp(-validate_positive(t, "t") * values.clip(0))) @ vectors.T
    scale = heat_kernel.diagonal() ** -0.5
    return shannon(np.linalg.eigvalsh(heat_kernel * np.outer(scale, scale)))


def due(entailment: ArrayLike, jaccard: ArrayLike) -> float:
    """A soft count of clusters in the directed graph (Da et al., 2024)."""
    directed, overlap = (
        validate_square(entailment, "entailment"),
        validate_finite(jaccard, "jaccard", 2),
    )
    validate_shape(overlap, "jaccard", directed.shape, "to match entailment")
    graph = directed + overlap
    transition_matrix = graph / graph.sum(axis=1, keepdims=True)
    return float(np.linalg.eigvals(transition_matrix).real.clip(0).sum())

"""Input validation and array operations shared by the measures."""

import numpy as np
from numpy.typing import ArrayLike

CONTRADICTION, NEUTRAL, ENTAILMENT = range(3)
# The logits assigned to a pair of identical texts, without a model call.
CERTAIN_ENTAILMENT = np.array([-100.0, -100.0, 100.0])


def validate_finite(values: ArrayLike, name: str, dimensions: int) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.ndim != dimensions or not array.size:
        raise ValueError(f"{name} must be a non-empty {dimensions}-D array, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity")
    return array


def validate_shape(array: np.ndarray, name: str, expected: tuple[int, ...], reason: str) -> None:
    if array.shape != expected:
        raise ValueError(f"{name} has shape {array.shape}; expected {expected}, {reason}")


def validate_square(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as a finite N x N matrix."""
    matrix = validate_finite(values, name, 2)
    validate_shape(matrix, name, (len(matrix), len(matrix)), "a square matrix")
    return matrix


def validate_classes(values: ArrayLike, name: str, dimensions: int) -> np.ndarray:
    """Return `values` as a finite array whose last axis holds the three entailment classes."""
    array = validate_finite(values, name, dimensions)
    validate_shape(array, name, (*array.shape[:-1], 3), "for contradiction, neutral and entailment")
    return array


def validate_counts(counts: ArrayLike, dimensions: int, embedding_count: int) -> np.ndarray:
    """Return `counts` as a non-negative array whose last axis has `embedding_count` entries."""
    array = validate_finite(counts, "counts", dimensions)
    expected = (*array.shape[:-1], embedding_count)
    validate_shape(array, "counts", expected, f"to match the {embedding_count} rows of embeddings")
    if (array < 0).any() or not array.any():
        raise ValueError("counts must be non-negative, and not all zero")
    return array


def validate_positive(value: float, name: str) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"{name} must be above 0, not {value}")
    return value


def normalize_rows(embeddings: ArrayLike) -> np.ndarray:
    """Return `embeddings` with each row scaled to unit length."""
    vectors = validate_finite(embeddings, "embeddings", 2)
    norms = np.sqrt(np.vecdot(vectors, vectors))
    if not norms.all():
        raise ValueError("embeddings contains a zero vector")
    return vectors * (1 / norms[:, None])


def softmax(values: np.ndarray) -> np.ndarray:
    weights = np.exp(values - values.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def resolve_counts(counts: ArrayLike | None, size: int) -> np.ndarray:
    """Return the validated `counts`, or `size` ones if `counts` is None."""
    return np.ones(size) if counts is None else validate_counts(counts, 1, size)

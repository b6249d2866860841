"""Rényi spectral uncertainty, in a form that does not depend on the samples' order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .arrays import (
    CONTRADICTION,
    ENTAILMENT,
    NEUTRAL,
    normalize_rows,
    softmax,
    validate_finite,
    validate_positive,
    validate_shape,
)
from .entropy import renyi


def fused_graph(
    embeddings: ArrayLike, logits: ArrayLike, *, eta: float = 0.5, log_odds: bool = True
) -> np.ndarray:
    """Equations 3 to 5: similarity of embeddings, times entailment in both directions.

    The entailment score is its log-odds or, without `log_odds`, its logit alone.
    """
    if not 0 <= eta <= 1:
        raise ValueError(f"eta must be from 0 to 1, not {eta}")
    vectors = normalize_rows(embeddings)
    similarity = ((1 + vectors @ vectors.T) / 2).clip(0, 1)
    classes = validate_finite(logits, "logits", 3)
    expected = (len(vectors), len(vectors), 3)
    validate_shape(classes, "logits", expected, f"to match embeddings {vectors.shape}")
    scores = classes[..., ENTAILMENT]
    if log_odds:  # One logit of a softmax has an arbitrary offset.
        scores = scores - np.logaddexp(classes[..., CONTRADICTION], classes[..., NEUTRAL])
    log_sigmoid = -np.logaddexp(0, -scores)
    graph = similarity**eta * np.exp((1 - eta) * (log_sigmoid + log_sigmoid.T))
    np.fill_diagonal(graph, 1)
    return graph


def rsu(
    embeddings: ArrayLike,
    graph: ArrayLike,
    *,
    texts: Sequence[str] | None = None,
    alpha: float = 2.0,
    tau: float = 5.0,
    communities: int | None = None,
    hard: bool = False,
) -> float:
    """Equations 7 to 15. `communities` is K: by default N - 1, and at least 2.

    Samples with equal `texts` (or, without texts, equal embeddings) are one node with a count.
    """
    validate_positive(tau, "tau")
    if communities is not None and not 2 <= communities <= 1000:
        raise ValueError(f"communities must be from 2 to 1000, not {communities}")
    vectors, weights = (
        validate_finite(embeddings, "embeddings", 2),
        validate_finite(graph, "graph", 2),
    )
    reason = f"to match embeddings {vectors.shape}"
    validate_shape(weights, "graph", (len(vectors), len(vectors)), reason)
    if texts is not None:
        validate_shape(np.asarray(texts, dtype=object), "texts", (len(vectors),), reason)
    keys = [row.tobytes() for row in vectors] if texts is None else texts
    members: dict[object, list[int]] = {key: [] for key in sorted(keys)}
    for index, key in enumerate(keys):
        members[key].append(index)
    nodes = [indices[0] for indices in members.values()]
    counts = np.array([len(indices) for indices in members.values()], float)

    coordinates = np.zeros((len(nodes), communities or max(2, len(vectors) - 1)))
    eigenvectors = _compute_eigenvectors(weights[np.ix_(nodes, nodes)], counts)[
        :, : coordinates.shape[1]
    ]
    coordinates[:, : eigenvectors.shape[1]] = eigenvectors
    if hard:
        membership = np.eye(coordinates.shape[1])[coordinates.round(9).argmax(axis=1)]
    else:
        membership = softmax(tau * coordinates)

    # The K x K Gram matrix of the rows √ω·c has the spectrum of the d x d kernel.
    mass = membership * counts[:, None]
    scaled = mass * np.sqrt(mass.sum(axis=0))
    distinct = normalize_rows(vectors[nodes])
    return renyi(np.linalg.eigvalsh(scaled.T @ (distinct @ distinct.T) @ scaled), alpha)


def _compute_eigenvectors(graph: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The Laplacian's non-trivial eigenvectors, smoothest first, each with a fixed sign."""
    degrees = graph @ counts
    scale = np.sqrt(counts / degrees)
    trivial = np.sqrt(counts * degrees / (counts @ degrees))
    # Shift the trivial eigenvector to the last index: in a disconnected graph it need not be first.
    shifted = 3 * np.outer(trivial, trivial) - graph * np.outer(scale, scale)
    eigenvectors = np.linalg.eigh(shifted)[1][:, :-1] / np.sqrt(counts)[:, None]
    skew = counts @ eigenvectors**3
    leading = eigenvectors[(abs(eigenvectors) > 1e-9).argmax(axis=0), range(eigenvectors.shape[1])]
    return eigenvectors * np.sign(np.where(abs(skew) > 1e-9, skew, leading))

"""Both papers' equations, against reference implementations and as properties."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax

from eigendoubt import Evidence, measures
from eigendoubt.measures.catalog import PUBLISHED_MEASURES

SEEDS = st.integers(0, 10**6)


def make_inputs(seed, count):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(count, 6))
    logits = 3 * rng.normal(size=(count, count, 3))
    return vectors / np.linalg.norm(vectors, axis=1)[:, None], logits


def compute_reference_graph(vectors, scores, eta):
    graph = np.eye(len(vectors))
    for i, j in product(range(len(vectors)), repeat=2):
        if i != j:
            entailed = expit(scores[i, j]) * expit(scores[j, i])
            graph[i, j] = ((1 + vectors[i] @ vectors[j]) / 2) ** eta * entailed ** (1 - eta)
    return graph


def compute_reference_rsu(vectors, graph, k, tau, alpha):
    """Equations 7 to 15, with the d x d kernel, for every choice of signs."""
    root = np.diag(graph.sum(axis=1) ** -0.5)
    eigenvectors = np.linalg.eigh(np.eye(len(graph)) - root @ graph @ root)[1][:, 1 : k + 1]
    for signs in product((1, -1), repeat=k):
        membership = softmax(tau * eigenvectors * signs, axis=1)
        centres = membership.T @ vectors
        kernel = sum(
            w * np.outer(c, c) for w, c in zip(membership.mean(axis=0), centres, strict=True)
        )
        values = np.linalg.eigvalsh(kernel / np.trace(kernel))
        yield np.log((values[values > 1e-13] ** alpha).sum()) / (1 - alpha)


def compute_reference_entropy(vectors, gamma):
    kernel = [[np.exp(-gamma * ((a - b) ** 2).sum()) for b in vectors] for a in vectors]
    values = np.linalg.eigvalsh(np.array(kernel) / len(vectors))
    return -sum(value * np.log(value) for value in values if value > 1e-14)


@given(SEEDS, st.integers(2, 4), st.sampled_from([0, 0.5, 1]), st.sampled_from([0.5, 2, 5]))
def test_rsu_equals_the_reference_for_one_choice_of_signs(seed, k, eta, alpha):
    vectors, logits = make_inputs(seed, 6)
    graph = measures.fused_graph(vectors, logits, eta=eta)
    log_odds = logit(softmax(logits, axis=2)[..., 2])
    assert graph == pytest.approx(compute_reference_graph(vectors, log_odds, eta))
    actual = measures.rsu(vectors, graph, communities=k, alpha=alpha)
    assert (
        min(abs(actual - value) for value in compute_reference_rsu(vectors, graph, k, 5, alpha))
        < 1e-6
    )


@given(SEEDS, st.sampled_from(["rsu", "rsu_hard"]))
def test_rsu_ignores_the_logits_offset_unless_log_odds_is_false(seed, name):
    vectors, logits = make_inputs(seed, 5)
    texts = list("abcde")
    original, shifted = (Evidence("?", "a", texts, vectors, logits + offset) for offset in (0, 3))
    assert PUBLISHED_MEASURES[name](original) == pytest.approx(
        PUBLISHED_MEASURES[name](shifted), abs=1e-6
    )
    graph = compute_reference_graph(vectors, logits[..., 2], 0.5)
    assert PUBLISHED_MEASURES[name](original, {"rsu.log_odds": False}) == pytest.approx(
        measures.rsu(vectors, graph, texts=texts, hard=name == "rsu_hard"), abs=1e-6
    )


def test_rsu_worked_example():
    vectors = np.array([(1, 0, 0), (0.8, 0.6, 0), (0, 1, 0), (0, 0.6, 0.8)])
    score = measures.rsu(vectors, (1 + vectors @ vectors.T) / 2, communities=2)
    assert round(score, 6) in (0.205088, 0.291244)


@given(SEEDS, st.lists(st.integers(0, 4), min_size=2, max_size=12), st.booleans())
def test_rsu_ignores_order_with_or_without_repeats(seed, indices, hard):
    vectors, logits = make_inputs(seed, 5)
    graph = measures.fused_graph(vectors, logits)

    def compute_score(rows):
        return measures.rsu(
            vectors[rows], graph[np.ix_(rows, rows)], texts=list(map(str, rows)), hard=hard
        )

    assert compute_score(indices) == pytest.approx(
        compute_score(np.random.default_rng(seed).permutation(indices))
    )


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("communities", [None, 2, 20])
@pytest.mark.parametrize("sizes", [(1, 1), (5, 5), (9, 1)])
def test_agreement_gives_zero_and_opposition_never_does(sizes, communities, hard):
    vectors = np.repeat(np.eye(2), sizes, axis=0)
    options = {"communities": communities, "hard": hard}
    assert measures.rsu(vectors, vectors @ vectors.T, **options) > 1e-3
    same = np.ones((sum(sizes), sum(sizes)))
    assert measures.rsu(same, same, **options) == 0


@given(SEEDS, st.floats(0.1, 10))
def test_the_four_propositions(seed, alpha):
    vectors, logits = make_inputs(seed, 5)
    graph, rng = measures.fused_graph(vectors, logits), np.random.default_rng(seed)
    parallel = np.tile(vectors[0], (5, 1))
    assert measures.rsu(parallel, graph, texts=list("abcde"), alpha=alpha) == pytest.approx(
        0, abs=1e-9
    )
    rotation = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    scores = [
        measures.rsu(v, graph, texts=list("abcde"), alpha=alpha)
        for v in (vectors, vectors @ rotation)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)
    spectrum = rng.dirichlet(np.ones(5))
    assert measures.renyi(0.7 * spectrum + 0.3 / 5, alpha) > measures.renyi(spectrum, alpha)
    assert measures.renyi(spectrum, alpha + 0.5) < measures.renyi(spectrum, alpha)
    assert measures.renyi(spectrum, 1) == pytest.approx(measures.renyi(spectrum, 1.00001), abs=1e-4)


@given(SEEDS, st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=1, max_size=5))
def test_spectral_split_equals_the_reference(seed, groups):
    vectors, gamma = make_inputs(seed, 5)[0], (0.3, 1, 100)[seed % 3]
    split = measures.spectral_split(
        vectors, [np.bincount(g, minlength=5) for g in groups], gamma=gamma
    )
    pooled = np.concatenate(groups)
    within = sum(len(g) * compute_reference_entropy(vectors[g], gamma) for g in groups) / len(
        pooled
    )
    assert split.total == pytest.approx(compute_reference_entropy(vectors[pooled], gamma), abs=1e-8)
    assert split.total == pytest.approx(measures.vne(vectors[pooled[::-1]], gamma=gamma), abs=1e-8)
    assert split.epistemic == pytest.approx(within, abs=1e-8)
    assert split.total == pytest.approx(split.aleatoric + split.epistemic)
    assert 0 <= split.aleatoric <= np.log(len(groups)) + 1e-9

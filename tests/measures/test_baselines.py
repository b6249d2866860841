"""The baseline measures, against independently computed values."""

import numpy as np
import pytest

from eigendoubt import measures

ENTAILMENT = [[1, 0.9, 0.1], [0.7, 1, 0.2], [0.3, 0, 1]]
EMBEDDINGS = [[1, 0], [0.6, 0.8], [0, 1]]


def make_approx(value):
    return pytest.approx(value, abs=1e-6)


def make_block_matrix(*sizes):
    labels = np.repeat(range(len(sizes)), sizes)
    return (labels[:, None] == labels).astype(float)


def test_clusters_keep_the_first_match():
    entails = np.eye(4)
    for i, j in [(0, 2), (0, 3), (1, 2)]:
        entails[i, j] = entails[j, i] = 1
    entails[0, 1] = 1
    labels = measures.cluster(entails)
    assert labels == [0, 1, 0, 0]
    assert (measures.dse(labels), measures.nss(labels)) == make_approx((0.562335, 2))


def test_semantic_entropies():
    assert measures.dse([0, 0, 1, 2]) == make_approx(1.039721)
    assert measures.dse(measures.cluster(make_block_matrix(7, 3))) == make_approx(0.610864)
    assert measures.nss(measures.cluster(make_block_matrix(7, 3))) == 2
    assert measures.se([0, 0, 1], [-0.3, -0.6, -1.5]) == make_approx(0.418346)
    assert measures.se([0, 0, 1], [-900] * 3) == make_approx(0.636514)


@pytest.mark.parametrize(
    ("entailment", "expected"),
    [
        (make_block_matrix(1), (0, 1, 0)),
        (make_block_matrix(10), (0, 1, 0)),
        (make_block_matrix(7, 3), (0.42, 2, 1)),
        (np.eye(10), (0.9, 10, 3)),
        (ENTAILMENT, (0.422222, 1.795547, 1.000157)),
        ([[1, 1, 0], [1, 1, 1], [0, 1, 1]], (0.222222, 1.5, 1.004799)),
    ],
)
def test_graph_measures(entailment, expected):
    assert (
        measures.deg(entailment),
        measures.eigv(entailment),
        measures.ecc(entailment),
    ) == make_approx(expected)


def test_eccentricity_threshold():
    assert measures.ecc(ENTAILMENT, threshold=0.95) == make_approx(1.414214)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (2 * make_block_matrix(10), (0.152995, 0.027095)),
        (2 * make_block_matrix(7, 3), (1.133714, 0.871903)),
        (1 + np.eye(10), (1.298537, 0.718639)),
        (2 * np.eye(10), (np.log(10), np.log(10))),
    ],
)
def test_kle(labels, expected):
    assert (measures.kle(labels), measures.kle(labels, t=0.4)) == make_approx(expected)


def test_kle_floor_depends_on_the_count():
    assert [measures.kle(2 * make_block_matrix(n)) for n in (1, 2, 5)] == make_approx(
        [0, 0.541053, 0.679836]
    )


def test_due():
    assert measures.due(ENTAILMENT, [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]) == make_approx(2.029229)
    assert measures.due(make_block_matrix(7, 3), make_block_matrix(7, 3)) == make_approx(2)
    assert measures.due([[1, 0.9, 0], [0, 1, 0.9], [0.9, 0, 1]], np.eye(3)) == make_approx(2.068966)
    assert measures.jaccard_matrix(["...", "!!", "..."]).tolist() == [
        [1, 0, 1],
        [0, 1, 0],
        [1, 0, 1],
    ]


def test_embedding_measures():
    assert (
        measures.seu(EMBEDDINGS),
        measures.pke(EMBEDDINGS),
        measures.pke(np.eye(2)),
    ) == make_approx((0.533333, -0.418328, -0.135335))
    assert (measures.seu(EMBEDDINGS[:1]), measures.pke(EMBEDDINGS[:1])) == (0, -1)
    assert measures.seu(EMBEDDINGS, counts=[2, 1, 1]) == make_approx(
        measures.seu([EMBEDDINGS[0], *EMBEDDINGS])
    )
    with pytest.raises(ValueError, match="zero vector"):
        measures.seu([[0, 0], [1, 0]])


def test_splits():
    assert measures.ice([[0, 0], [0, 1]]) == make_approx((0.562335, 0.215762, 0.346574))
    assert measures.spectral_split(np.eye(2), [[2, 0], [0, 2]]) == make_approx(
        (0.683961, 0.683961, 0)
    )
    assert measures.spectral_split(np.eye(2), [[2, 0], [1, 1]]) == make_approx(
        (0.554767, 0.212787, 0.341981)
    )
    assert measures.spectral_split(np.eye(2), [[2, 0], [1, 1]], gamma=100) == make_approx(
        measures.ice([[0, 0], [0, 1]])
    )
    assert measures.spectral_split(np.eye(2), [[1, 1], [8, 0]]).aleatoric > 0.1


def test_overlap_and_likelihood_measures():
    assert (
        measures.snne(make_block_matrix(2, 1)),
        measures.snne(make_block_matrix(3)),
    ) == make_approx((-1.758478, -2.098612))
    assert measures.rouge_l_matrix(["the cat sat", "The cat, ran off"])[0, 1] == make_approx(4 / 7)
    assert measures.density(np.log([0.6, 0.2]), [[0, 0.1, 0.9], [0.8, 0.2, 0]]) == make_approx(
        0.2625
    )
    assert measures.cocoa([-0.2, -0.4], [1, 0.8, 0.3]) == make_approx(0.18)
    assert measures.perplexity([-0.2, -0.6]) == make_approx(1.491825)

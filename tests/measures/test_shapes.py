"""Every array function rejects inconsistent shapes, and names them in its error."""

import re

import numpy as np
import pytest

from eigendoubt import measures

EMBEDDINGS = np.random.default_rng(0).normal(size=(6, 5))
SQUARE, COLUMN = np.full((6, 6), 0.5), np.full((6, 1), 0.5)
NOT_SQUARE = "has shape (6, 1); expected (6, 6)"
CASES = [
    *(
        (name, [EMBEDDINGS], {"counts": [1, 1]}, "counts has shape (2,); expected (6,)")
        for name in ("vne", "seu", "pke")
    ),
    *(
        (name, [COLUMN], {}, NOT_SQUARE)
        for name in ("deg", "eigv", "ecc", "kle", "snne", "cluster")
    ),
    *(
        (name, [SQUARE], {}, "1-D array, not (6, 6)")
        for name in ("dse", "nss", "shannon", "perplexity")
    ),
    *(
        (name, ["one text"], {}, "sequence of strings")
        for name in ("jaccard_matrix", "rouge_l_matrix")
    ),
    ("vne", [EMBEDDINGS], {"counts": [1, 1, 1, 1, 1, -1]}, "non-negative"),
    ("spectral_split", [EMBEDDINGS, [[3, 3]]], {}, "counts has shape (1, 2); expected (1, 6)"),
    ("rsu", [EMBEDDINGS[:4], SQUARE], {}, "graph has shape (6, 6); expected (4, 4)"),
    ("rsu", [EMBEDDINGS, SQUARE], {"texts": ["a", "b"]}, "texts has shape (2,); expected (6,)"),
    ("fused_graph", [EMBEDDINGS, np.ones((1, 1, 3))], {}, "(1, 1, 3); expected (6, 6, 3)"),
    ("entailment_probability", [np.ones((6, 6, 4))], {}, "(6, 6, 4); expected (6, 6, 3)"),
    ("selfcheck", [np.ones((2, 6, 4))], {}, "(2, 6, 4); expected (2, 6, 3)"),
    ("luq", [[np.ones((2, 6, 4))]], {}, "(2, 6, 4); expected (2, 6, 3)"),
    ("luq", [[]], {}, "per response"),
    ("due", [SQUARE, COLUMN], {}, f"jaccard {NOT_SQUARE}"),
    ("se", [[0, 1, 1], [-1.0]], {}, "mean_logprobs has shape (1,); expected (3,)"),
    ("ice", [[[0, 1], [1, 1]]], {"separate": [[0], [0, 0]]}, "lengths [1, 2]; expected [2, 2]"),
    ("density", [[-1.0], np.ones((2, 3))], {}, "probabilities has shape (2, 3); expected (1, 3)"),
    ("cocoa", [[-1.0], SQUARE], {}, "similarities must be a non-empty 1-D array, not (6, 6)"),
    ("renyi", [SQUARE, 2], {}, "1-D array, not (6, 6)"),
]


@pytest.mark.parametrize(("name", "arguments", "keywords", "expected"), CASES)
def test_an_invalid_shape_is_named(name, arguments, keywords, expected):
    with pytest.raises(ValueError, match=re.escape(expected)):
        getattr(measures, name)(*arguments, **keywords)


def test_every_public_function_has_a_case():
    assert {name for name, *_ in CASES} == set(measures.__all__) - {"Split"}

"""Lexical overlap between texts."""

from eigendoubt.measures.overlap import jaccard_matrix


def test_jaccard_matrix_does_not_depend_on_the_text_count():
    texts = ["", "?", *(f"w{n % 3} v{n % 7} u{n}" for n in range(40))]
    assert jaccard_matrix(texts)[:12, :12].tolist() == jaccard_matrix(texts[:12]).tolist()

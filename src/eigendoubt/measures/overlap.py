"""Measures of lexical overlap between the samples."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .arrays import validate_positive, validate_square

WORD = re.compile(r"[^\W_]+")
PUNCTUATION = re.compile(r"[^\w\s]")
MAX_DENSE_TEXT_COUNT = 20  # Up to this count, set intersections are faster than a sparse matrix.


def _compare_distinct_texts(
    texts: Sequence[str], similarity: Callable[[list[str]], np.ndarray]
) -> np.ndarray:
    """Apply `similarity` to the distinct texts. Identical texts score 1, even without words."""
    if isinstance(texts, str) or not len(texts):
        raise ValueError(f"texts must be a non-empty sequence of strings, not {texts!r:.40}")
    indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    matrix = similarity(list(indices))
    np.fill_diagonal(matrix, 1)
    rows = [indices[text] for text in texts]
    return matrix[rows][:, rows]


def jaccard_matrix(texts: Sequence[str]) -> np.ndarray:
    """Overlap of word sets. Texts with no words overlap only if they are identical."""
    return _compare_distinct_texts(texts, _compute_jaccard)


def _compute_jaccard(texts: list[str]) -> np.ndarray:
    word_sets = [set(PUNCTUATION.sub("", text.lower()).split()) for text in texts]
    shared = _count_shared_words(word_sets)
    union = shared.diagonal()[:, None] + shared.diagonal() - shared
    return shared / union.clip(1)


def _count_shared_words(word_sets: list[set[str]]) -> np.ndarray:
    """Return the size of the intersection of each pair of `word_sets`."""
    if len(word_sets) <= MAX_DENSE_TEXT_COUNT:
        return np.array([[len(a & b) for b in word_sets] for a in word_sets])
    from scipy.sparse import csr_array

    word_ids: dict[str, int] = {}
    columns = [word_ids.setdefault(word, len(word_ids)) for words in word_sets for word in words]
    starts = np.cumsum([0, *map(len, word_sets)])
    incidence = csr_array(
        (np.ones(len(columns)), columns, starts), (len(word_sets), len(word_ids) + 1)
    )
    return (incidence @ incidence.T).toarray()


def rouge_l_matrix(texts: Sequence[str]) -> np.ndarray:
    """The ROUGE-L F-score of each pair, unstemmed."""
    return _compare_distinct_texts(texts, _compute_rouge_l)


def _compute_rouge_l(texts: list[str]) -> np.ndarray:
    from rapidfuzz.distance import LCSseq
    from rapidfuzz.process import cdist

    word_ids: dict[str, int] = {}
    words = [
        [word_ids.setdefault(w, len(word_ids)) for w in WORD.findall(t.lower())] for t in texts
    ]
    lengths = np.array([len(sequence) for sequence in words])
    lcs_lengths = cdist(words, words, scorer=LCSseq.similarity)
    return 2 * lcs_lengths / (lengths[:, None] + lengths).clip(1)


def snne(similarity: ArrayLike, *, tau: float = 1.0) -> float:
    """Semantic nearest-neighbour entropy (Nguyen et al., 2025)."""
    scaled = validate_square(similarity, "similarity") / validate_positive(tau, "tau")
    return float(-np.logaddexp.reduce(scaled, axis=1).mean())

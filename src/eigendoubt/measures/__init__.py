"""Uncertainty measures on plain arrays, with no model and no I/O. Higher is more uncertain.

Entailment logits are N x N x 3: premise, hypothesis, then contradiction, neutral and entailment.
"""

from .clusters import cluster, dse, ice, nss, se
from .embedding import Split, pke, seu, spectral_split, vne
from .entropy import renyi, shannon
from .graph import deg, due, ecc, eigv, entailment_probability, kle
from .likelihood import cocoa, density, perplexity
from .overlap import jaccard_matrix, rouge_l_matrix, snne
from .rsu import fused_graph, rsu
from .sentence_consistency import luq, selfcheck

__all__ = [
    "Split",
    "cluster",
    "cocoa",
    "deg",
    "density",
    "dse",
    "due",
    "ecc",
    "eigv",
    "entailment_probability",
    "fused_graph",
    "ice",
    "jaccard_matrix",
    "kle",
    "luq",
    "nss",
    "perplexity",
    "pke",
    "renyi",
    "rouge_l_matrix",
    "rsu",
    "se",
    "selfcheck",
    "seu",
    "shannon",
    "snne",
    "spectral_split",
    "vne",
]

"""The published methods. `--help`, the docs table and the report are generated from them."""

import numpy as np

from .. import measures as formulas
from .arrays import softmax
from .definition import Evidence, Measure, MeasureUnavailableError, measure


def _compute_rsu(
    evidence: Evidence,
    alpha: float,
    eta: float,
    tau: float,
    communities: int,
    log_odds: bool,
    hard: bool,
) -> float:
    graph = evidence.get_or_compute(
        ("fused", eta, log_odds),
        lambda: formulas.fused_graph(
            evidence.embeddings, evidence.entailment, eta=eta, log_odds=log_odds
        ),
    )
    return formulas.rsu(
        evidence.embeddings,
        graph,
        texts=evidence.samples,
        alpha=alpha,
        tau=tau,
        communities=communities or None,
        hard=hard,
    )


def _get_distinct_embeddings(evidence: Evidence) -> dict[str, np.ndarray]:
    indices, counts = evidence.get_or_compute("distinct", evidence.count_distinct_samples)
    return {"embeddings": evidence.embeddings[indices], "counts": np.array(counts)}


def _compute_entailment_probability(evidence: Evidence, temperature: float) -> np.ndarray:
    return evidence.get_or_compute(
        ("probability", temperature),
        lambda: formulas.entailment_probability(evidence.entailment, temperature=temperature),
    )


def _compute_mean_logprobs(evidence: Evidence) -> np.ndarray:
    return np.array([sum(tokens) / len(tokens) for tokens in evidence.logprobs])


def _compute_spectral_split(evidence: Evidence, gamma: float) -> formulas.Split:
    return evidence.get_or_compute(
        ("split", gamma),
        lambda: formulas.spectral_split(*evidence.clarified_embeddings, gamma=gamma),
    )


def _compute_ice_split(evidence: Evidence) -> formulas.Split:
    return evidence.get_or_compute(
        "ice",
        lambda: formulas.ice(evidence.clarified_clusters, separate=evidence.separate_clusters),
    )


def _require_repeated_samples(sample_counts: list[int]) -> None:
    if max(sample_counts) < 2:
        raise MeasureUnavailableError("there is one sample a clarification, so there is no split")


@measure(["embeddings", "entailment"])
def rsu(
    evidence: Evidence,
    alpha: float = 2.0,
    eta: float = 0.5,
    tau: float = 5.0,
    communities: int = 0,
    log_odds: bool = True,
) -> float:
    """Rényi spectral uncertainty, over soft communities of meaning."""
    return _compute_rsu(evidence, alpha, eta, tau, communities, log_odds, hard=False)


@measure(["embeddings", "entailment"], family="rsu")
def rsu_hard(
    evidence: Evidence,
    alpha: float = 2.0,
    eta: float = 0.5,
    communities: int = 0,
    log_odds: bool = True,
) -> float:
    """The same, with each sample in one community."""
    return _compute_rsu(evidence, alpha, eta, 1.0, communities, log_odds, hard=True)


@measure("clarified_embeddings", family="spectral")
def total(evidence: Evidence, gamma: float = 1.0) -> float:
    """Von Neumann entropy of the answers to all clarifications."""
    return _compute_spectral_split(evidence, gamma).total


@measure("clarified_embeddings", family="spectral")
def aleatoric(evidence: Evidence, gamma: float = 1.0) -> float:
    """The part of `total` that lies between clarifications."""
    _require_repeated_samples(evidence.clarified_embeddings[1].sum(axis=1).tolist())
    return _compute_spectral_split(evidence, gamma).aleatoric


@measure("clarified_embeddings", family="spectral")
def epistemic(evidence: Evidence, gamma: float = 1.0) -> float:
    """The part of `total` that lies within clarifications."""
    _require_repeated_samples(evidence.clarified_embeddings[1].sum(axis=1).tolist())
    return _compute_spectral_split(evidence, gamma).epistemic


@measure("embeddings", family="spectral")
def vne(evidence: Evidence, gamma: float = 1.0) -> float:
    """Von Neumann entropy of the plain samples."""
    return formulas.vne(**_get_distinct_embeddings(evidence), gamma=gamma)


@measure(["clusters", "logprobs"])
def se(evidence: Evidence) -> float:
    """Semantic entropy, with samples weighted by likelihood."""
    return formulas.se(evidence.clusters, _compute_mean_logprobs(evidence))


@measure("clusters")
def dse(evidence: Evidence) -> float:
    """Discrete semantic entropy."""
    return formulas.dse(evidence.clusters)


@measure("clusters")
def nss(evidence: Evidence) -> float:
    """The number of distinct meanings."""
    return formulas.nss(evidence.clusters)


@measure("entailment")
def kle(evidence: Evidence, t: float = 0.3) -> float:
    """Kernel language entropy, with the heat kernel."""
    return formulas.kle(evidence.entailment.argmax(axis=-1), t=t)


@measure("entailment")
def deg(evidence: Evidence, temperature: float = 3.0) -> float:
    """One minus the mean entailment between samples."""
    return formulas.deg(_compute_entailment_probability(evidence, temperature))


@measure("entailment")
def eigv(evidence: Evidence, temperature: float = 3.0) -> float:
    """A soft count of meanings, from the Laplacian's eigenvalues."""
    return formulas.eigv(_compute_entailment_probability(evidence, temperature))


@measure("entailment")
def ecc(evidence: Evidence, temperature: float = 3.0, threshold: float = 0.9) -> float:
    """Eccentricity: the spread of the samples' spectral coordinates."""
    return formulas.ecc(_compute_entailment_probability(evidence, temperature), threshold=threshold)


@measure("entailment")
def due(evidence: Evidence) -> float:
    """A soft count of meanings in the directed entailment graph."""
    return formulas.due(
        _compute_entailment_probability(evidence, 1.0), formulas.jaccard_matrix(evidence.samples)
    )


@measure("embeddings")
def seu(evidence: Evidence) -> float:
    """The mean cosine distance between samples."""
    return formulas.seu(**_get_distinct_embeddings(evidence))


@measure("embeddings")
def pke(evidence: Evidence, gamma: float = 1.0) -> float:
    """Predictive kernel entropy."""
    return formulas.pke(**_get_distinct_embeddings(evidence), gamma=gamma)


@measure(["clarified_clusters", "separate_clusters"])
def ice_total(evidence: Evidence) -> float:
    """Input clarification ensembling: the entropy of all clarified answers."""
    return _compute_ice_split(evidence).total


@measure(["clarified_clusters", "separate_clusters"])
def ice_aleatoric(evidence: Evidence) -> float:
    """The part of `ice_total` that lies between clarifications."""
    _require_repeated_samples([len(group) for group in evidence.clarified_clusters])
    return _compute_ice_split(evidence).aleatoric


@measure(["clarified_clusters", "separate_clusters"])
def ice_epistemic(evidence: Evidence) -> float:
    """The part of `ice_total` that lies within clarifications."""
    _require_repeated_samples([len(group) for group in evidence.clarified_clusters])
    return _compute_ice_split(evidence).epistemic


@measure()
def snne(evidence: Evidence, tau: float = 1.0) -> float:
    """Semantic nearest-neighbour entropy, on ROUGE-L."""
    return formulas.snne(formulas.rouge_l_matrix(evidence.samples), tau=tau)


@measure(["answer_entailment", "logprobs"])
def density(evidence: Evidence) -> float:
    """One minus the semantic density of samples around the answer."""
    indices, _ = evidence.get_or_compute("distinct", evidence.count_distinct_samples)
    return formulas.density(
        _compute_mean_logprobs(evidence)[indices], softmax(evidence.answer_entailment[indices])
    )


@measure(["answer_similarity", "answer_logprobs"])
def cocoa(evidence: Evidence) -> float:
    """The answer's negative log-likelihood, times its distance from the samples."""
    return formulas.cocoa(evidence.answer_logprobs, evidence.answer_similarity)


@measure("answer_logprobs")
def perplexity(evidence: Evidence) -> float:
    """The answer's perplexity."""
    return formulas.perplexity(evidence.answer_logprobs)


@measure("sentence_entailment")
def selfcheck(evidence: Evidence) -> float:
    """SelfCheck-NLI: how far the samples contradict the answer's sentences."""
    return formulas.selfcheck(evidence.sentence_entailment)


@measure("response_entailment")
def luq(evidence: Evidence) -> float:
    """Long-text uncertainty: the same for the answer and each sample, against all the others."""
    return formulas.luq(evidence.response_entailment)


@measure("true_probability")
def p_true(evidence: Evidence) -> float:
    """One minus P(True): how unlikely the model is to call its answer true."""
    return 1 - evidence.true_probability


@measure("stated_confidence")
def verbalized(evidence: Evidence) -> float:
    """One minus the confidence that the model states in its answer."""
    return 1 - evidence.stated_confidence


PUBLISHED_MEASURES = {
    item.name: item for item in list(globals().values()) if isinstance(item, Measure)
}
# The methods that the decision package computes, with their summaries.
DECISION_METHODS = {
    "risk": "The probability that the answer is wrong. It adds the verdict.",
    "ambiguity": "How likely the question is to have several meanings. It allows `clarify`.",
}

"""Distinguishing an ambiguous question from one that the model cannot answer.

`ambiguity` is a logistic function of a probe on the question and of the clarifier's reply.
training/fit_ambiguity.py fits the weights in `ambiguity.json`, and the probes in `probes.npz`.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import combinations

import numpy as np

from ..text.words import (
    compute_coverage,
    compute_overlap,
    extract_novel_weights,
    extract_words,
    find_central_index,
)
from .features import Features
from .risk import Weights, compute_probability

AMBIGUITY_THRESHOLD = 0.5
HIGH_AMBIGUITY_THRESHOLD = 0.6
DISAGREEMENT_THRESHOLD = 0.3
MAX_PROBE_CHARACTERS = 300
PROBE_QUESTION = "Is this request ambiguous?"
# A probe sees only the question, so a follow-up gets the base rate of ambiguity in Abg-CoQA.
FOLLOW_UP_LOGIT = -2.0
MAX_STATED_PROBABILITY = 0.95
# A clarifier that states a higher probability but gives no clarifications is inconsistent.
MAX_PROBABILITY_IF_CLEAR = 0.75
# The share of the question's words that a clarification contains.
DRIFT_CHECK_COVERAGE = 0.8  # Below this, the entailment model checks it for drift.
UNRELATED_COVERAGE = 0.25  # Below this, it has drifted if it introduces a proper name.
DRIFT_CONTRADICTION_THRESHOLD = 0.8  # The probability that it contradicts the question.


@dataclass(frozen=True)
class AmbiguityFeatures:
    """The inputs of `ambiguity`. `to_dict` uses the names of the stored weights."""

    probe_logit: float
    clarification_count: int = 0  # 0 if the clarifier is ignored, 1 for a clear question.
    stated_probability: float | None = None  # The clarifier's estimate.
    disagreement: float | None = None  # None unless several clarifications have answers.

    @property
    def usable_probability(self) -> float | None:
        """`stated_probability`, clamped. Weak models give 0, 1 or inconsistent values: None."""
        stated, is_clear = self.stated_probability, self.clarification_count == 1
        if not stated or stated == 1 or (is_clear and stated > MAX_PROBABILITY_IF_CLEAR):
            return None
        return min(max(stated, 1 - MAX_STATED_PROBABILITY), MAX_STATED_PROBABILITY)

    @property
    def weights_name(self) -> str:
        """The key of the weights for the features that are present."""
        if self.usable_probability:
            return "stated"
        return "readings" if self.clarification_count else "probe"

    def to_dict(self) -> Features:
        features = {"bias": 1.0, "probe": self.probe_logit}
        if self.clarification_count:
            features |= {
                "readings": math.log(self.clarification_count),
                "differ": self.disagreement or 0.0,
            }
        if probability := self.usable_probability:
            features["stated"] = math.log(probability / (1 - probability))
        return features


@cache
def load_ambiguity_weights() -> Mapping[str, Weights]:
    """Return the shipped weights, by `AmbiguityFeatures.weights_name`."""
    return json.loads(files(__package__).joinpath("ambiguity.json").read_bytes())


def compute_ambiguity(features: AmbiguityFeatures, fitted: Mapping[str, Weights]) -> float:
    """Return the probability of ambiguity. `fitted` weights override the shipped ones."""
    weights = fitted.get(features.weights_name) or load_ambiguity_weights()[features.weights_name]
    return round(compute_probability(features.to_dict(), weights), 10)


def build_probe_text(question: str, context: str | None) -> str:
    """Return the probe's input. A context is only flagged, so its length has no effect."""
    text = " ".join(question.split())[-MAX_PROBE_CHARACTERS:]
    return f"{text} (The text is given.)" if context else text


@cache
def _load_probe(name: str) -> np.ndarray:
    with files(__package__).joinpath("probes.npz").open("rb") as file:
        return np.load(file)[name]


def compute_probe_logit(name: str, states: np.ndarray) -> float:
    """Return the log-odds of ambiguity from the hidden `states` of a default model.

    `name` is model, english or multilingual. The probe's last weight is its bias.
    """
    weights = _load_probe(name)
    return float(weights[:-1] @ states + weights[-1])


def may_have_drifted(question: str, clarification: str) -> bool:
    """Whether `clarification` omits enough of `question` to need an entailment check."""
    return (
        compute_coverage(extract_words(question).weights, extract_words(clarification).weights)
        < DRIFT_CHECK_COVERAGE
    )


def has_drifted(question: str, clarification: str, contradiction: float) -> bool:
    """Whether `clarification` changes the subject of `question` instead of narrowing it."""
    question_words, clarification_words = extract_words(question), extract_words(clarification)
    has_new_name = bool(clarification_words.name_stems - question_words.weights.keys())
    coverage = compute_coverage(question_words.weights, clarification_words.weights)
    is_unrelated = has_new_name and coverage < UNRELATED_COVERAGE
    return is_unrelated or contradiction >= DRIFT_CONTRADICTION_THRESHOLD


def select_typical_answer(question: str, samples: Sequence[str]) -> tuple[str, float]:
    """Return the most central sample, and the samples' consistency with it from 0 to 1."""
    weights = extract_novel_weights(question, samples)
    index = find_central_index(weights)
    total_overlap = sum(compute_overlap(weights[index], text) for text in weights)
    return samples[index], max(0, total_overlap - 1) / len(samples)


def compute_disagreement(
    question: str, answers: Sequence[tuple[str, float]], equivalence: Mapping[frozenset[str], bool]
) -> float:
    """Return the largest difference between two consistent answers, from 0 to 1.

    A guess also varies with the wording, but has low consistency.
    Pairs that `equivalence` lacks are compared by word overlap.
    """
    disagreement = 0.0
    for (first, first_consistency), (second, second_consistency) in combinations(answers, 2):
        overlap = compute_overlap(*extract_novel_weights(question, [first, second]))
        similarity = equivalence.get(frozenset((first, second)), overlap)
        consistency = math.sqrt(first_consistency * second_consistency)
        disagreement = max(disagreement, consistency * (1 - similarity))
    return disagreement


def get_clarify_reason(score: float, disagreement: float | None, verdict: str) -> str | None:
    """Return the reason for changing `verdict` to `clarify`, or None to keep it."""
    if disagreement is None:
        return None
    if score >= AMBIGUITY_THRESHOLD and disagreement >= DISAGREEMENT_THRESHOLD:
        return "The question can be read in several ways, which have different answers."
    if score >= HIGH_AMBIGUITY_THRESHOLD and verdict == "abstain":
        return "The question can be read in several ways, and as it stands has no safe answer."
    return None

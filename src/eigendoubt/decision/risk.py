"""The probability that a claim or an answer is wrong: a logistic function of its features.

`risk.json` holds the weights; training/fit_risk.py fits them.
"""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

from .features import LOG_ODDS_SCALE, Features

Weights = Mapping[str, float]
SAFE_ODDS = 0.03


@cache
def load_risk_weights() -> Weights:
    return json.loads(files(__package__).joinpath("risk.json").read_bytes())


def compute_logit(features: Features, weights: Weights) -> float:
    return sum(weights.get(name, 0) * value for name, value in features.items())


def sigmoid(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


def compute_probability(features: Features, weights: Weights) -> float:
    return sigmoid(compute_logit(features, weights))


def is_offset(name: str) -> bool:
    """Whether a feature's weight may have either sign."""
    return name == "bias" or name.startswith("has_")


def compute_answer_features(claims: Sequence[Features], weights: Weights) -> Features:
    """The features of the most doubtful claim, and against passages the others' doubt."""
    logits = [compute_logit(features, weights) for features in claims]
    worst = max(range(len(claims)), key=logits.__getitem__)
    if "has_passages" not in claims[worst] or len(claims) == 1:
        return claims[worst]
    # The log of the summed odds of an error, beyond the worst claim's own. Safe claims add
    # nothing, so that length alone costs an answer nothing.
    odds = [math.exp(LOG_ODDS_SCALE * (claim.get("unentailed", 0) - 2)) for claim in claims]
    excess = sum(max(0, value - SAFE_ODDS) for index, value in enumerate(odds) if index != worst)
    return claims[worst] | {"other_doubts": math.log1p(excess / odds[worst])}

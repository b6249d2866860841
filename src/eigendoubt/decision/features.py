"""A claim's evidence as a few named numbers. More of any of them means more risk."""

import math
from collections.abc import Sequence
from statistics import fmean

from ..answers.detection import get_answer_class
from ..checking.table import Cell, Row, Table

Features = dict[str, float]
LIKELIHOOD_FEATURES = ("has_logprobs", "surprise")
# Methods that a calibration may add as features, and the field that each is made from.
SELF_CHECKS = {"p_true": "true_probability", "verbalized": "stated_confidence"}
LOG_ODDS_SCALE = 3
FULL_SCATTER_DISSENT = 0.25
STATING_SHARE = 0.3  # The share of samples that need to state one claim among several.


def compute_claim_features(table: Table) -> list[Features]:
    """Each claim's features."""
    among_others = len(table.rows) > 1 and get_answer_class(table.answer_type).is_prose
    samples = _compute_credits([row.samples for row in table.rows], among_others)
    verifier = _compute_credits([row.verifier for row in table.rows], among_others)
    all_features = []
    for row, credits, verified in zip(table.rows, samples, verifier, strict=True):
        features = {"bias": 1.0}
        features |= {name: _scale_log_odds(1 - p) for name, p in table.self_checks.items()}
        if row.passages:
            features["has_passages"] = 1.0
            features["unentailed"] = _scale_log_odds(1 - row.passages.support)
            # The passages carry the claim, so the samples can only add doubt.
            features["dissent"] = 1 - fmean(credits or [1])
        elif credits and among_others:
            features |= _describe_claim_among_others(row.samples, credits)
        elif credits:
            features |= _describe_lone_claim(row, table)
        if credits:
            features["contradicted"] = fmean(cell.contradiction for cell in row.samples)
        if verified and (row.passages or among_others):  # Here too it can only add doubt.
            features["unverified"] = 1 - math.sqrt(fmean(verified))
        elif verified:
            # Even a little support from another model is hard to get by chance, hence the root.
            shortfall = _compute_shortfall(verified)
            features |= {"has_verifier": 1.0, "unverified": 1 - math.sqrt(1 - shortfall)}
        all_features.append(features)
    return all_features


def _compute_credits(rows: Sequence[Sequence[Cell]], among_others: bool) -> list[list[float]]:
    """Return how far each sample agrees with each claim.

    Silence is dissent, except from a sample that supports another of the answer's sentences.
    """
    columns = zip(*filter(None, rows), strict=True)
    excuses = [among_others * max(cell.support for cell in column) for column in columns]
    return [
        [
            cell.support + max(0, 1 - cell.support - cell.contradiction) * excuse
            for cell, excuse in zip(row, excuses, strict=False)
        ]
        for row in rows
    ]


def _compute_shortfall(shares: Sequence[float]) -> float:
    """One minus their mean, with add-one smoothing: few samples never count as many."""
    return 1 - sum(shares) / (len(shares) + 1)


def _describe_lone_claim(row: Row, table: Table) -> Features:
    # Samples that all support the claim may scatter in their wording, or in other fields.
    scatter_weight = min(
        1, (1 - fmean(cell.support for cell in row.samples)) / FULL_SCATTER_DISSENT
    )
    features = {
        "dissent": _compute_shortfall([cell.support for cell in row.samples]),
        "scatter": table.sample_entropy * scatter_weight,
    }
    if table.answer_logprobs:
        features |= {"has_logprobs": 1.0, "surprise": min(-fmean(table.answer_logprobs), 3.0)}
    return features


def _describe_claim_among_others(cells: Sequence[Cell], credits: Sequence[float]) -> Features:
    stated = sorted((max(cell.overlap, cell.support) for cell in cells), reverse=True)
    return {
        "has_others": 1.0,
        "dissent": _compute_shortfall(credits),
        "unstated": 1 - fmean(stated[: max(1, round(STATING_SHARE * len(cells)))]),
        "unconfirmed": 1 - max(cell.support for cell in cells),
    }


def _scale_log_odds(probability: float) -> float:
    """From 0 to 4, evenly spaced in log-odds between 1 in 400 and 400 to 1."""
    odds = (probability + 1e-4) / (1 - probability + 1e-4)
    return min(max(math.log(odds), -6), 6) / LOG_ODDS_SCALE + 2


def drop_likelihood_features(features: Features) -> Features:
    """What every interface can know: a proxied reply has no log-probabilities."""
    return {name: value for name, value in features.items() if name not in LIKELIHOOD_FEATURES}

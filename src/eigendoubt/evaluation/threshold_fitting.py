"""Fit the weights of `risk` on one split of the examples, and certify a threshold on the other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..decision.features import Features, compute_claim_features, drop_likelihood_features
from ..decision.fitting import fit_weights
from ..decision.risk import Weights, compute_answer_features, compute_probability, load_risk_weights
from ..errors import DoubtError
from ..pipeline import Outcome
from ..schema.record import Record
from ..utils.digest import compute_digest
from .certification import CONFIDENCE, LabelledRisks, certify_threshold, compute_min_answer_count

TRAIN_FRACTION = 0.4
L2_STRENGTH = 0.5  # Regularises towards the shipped weights, which stabilises a fit on few rows.
MIN_EXAMPLE_COUNT = 30


@dataclass(frozen=True)
class CalibrationExample:
    key: bytes  # The digest of the question and the rest of the prompt.
    features: Features | None
    eligible: bool  # Whether a high enough threshold would give `answer`.
    wrong: bool

    @classmethod
    def from_outcome(cls, outcome: Outcome, record: Record) -> Self:
        messages = record.messages
        prompt = messages[:-1] if messages and record.logged_reply else messages
        key = compute_digest(record.get_question(), record.context, prompt, record.passages)
        table, decision = outcome.table, outcome.decision
        if not (table and decision and table.rows):
            return cls(key, None, False, not record.correct)
        claims = [drop_likelihood_features(features) for features in compute_claim_features(table)]
        features = compute_answer_features(claims, load_risk_weights())
        return cls(key, features, decision.eligible, not record.correct)


def compute_risks(examples: Sequence[CalibrationExample], weights: Weights) -> LabelledRisks:
    risks = [
        compute_probability(example.features, weights)
        if example.features and example.eligible
        else np.inf
        for example in examples
    ]
    first_indices: dict[bytes, int] = {}
    is_first = [first_indices.setdefault(e.key, index) == index for index, e in enumerate(examples)]
    wrong = [example.wrong for example in examples]
    return LabelledRisks(np.array(risks), np.array(wrong), np.array(is_first, bool))


def fit_and_certify(
    examples: Sequence[CalibrationExample], max_error: float, extra_features: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the weights, the threshold and their statistics, as fields of a `Calibration`."""
    if (distinct_count := len({example.key for example in examples})) < MIN_EXAMPLE_COUNT:
        minimum = 2 * compute_min_answer_count(max_error) + MIN_EXAMPLE_COUNT
        raise DoubtError(
            f"too few labelled questions: --max-error {max_error:g} requires at least {minimum} "
            f"distinct ones; got {distinct_count}"
        )
    shuffled = _shuffle_deterministically(examples)
    train_count = round(TRAIN_FRACTION * len(shuffled))
    train, test = shuffled[:train_count], shuffled[train_count:]
    weights = drop_likelihood_features(dict(load_risk_weights()))
    weights |= dict.fromkeys(extra_features, 0.0)
    if features := [example.features for example in train if example.features]:
        labels = [example.wrong for example in train if example.features]
        weights = fit_weights(features, labels, weights, L2_STRENGTH)
    train_risks, test_risks = compute_risks(train, weights), compute_risks(test, weights)
    threshold = certify_threshold(train_risks, test_risks, max_error)
    if threshold is None:
        raise DoubtError(_describe_achievable_error_rate(train_risks, test_risks, max_error))
    return {
        "weights": weights,
        "threshold": threshold,
        "answered": float((test_risks.risk <= threshold).mean()),
        "fitted_on": len(train),
        "certified_on": len(test),
    }


def _shuffle_deterministically(examples: Sequence[CalibrationExample]) -> list[CalibrationExample]:
    """Order `examples` by a hash of their content, so that the input order has no effect."""
    occurrence_counts: Counter[bytes] = Counter()
    ranked = []
    for example in sorted(examples, key=lambda e: compute_digest(e.key.hex(), e.features, e.wrong)):
        occurrence_counts[example.key] += 1
        ranked.append((compute_digest(example.key.hex(), occurrence_counts[example.key]), example))
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])]


def _describe_achievable_error_rate(
    train: LabelledRisks, test: LabelledRisks, max_error: float
) -> str:
    message = (
        f"these {len(train.risk) + len(test.risk):,} questions cannot support "
        f"--max-error {max_error:g} with {CONFIDENCE:.0%} confidence"
    )
    for percent in range(int(100 * max_error) + 1, 100):
        if (threshold := certify_threshold(train, test, percent / 100)) is not None:
            answered_fraction = (test.risk <= threshold).mean()
            return (
                f"{message}. They do support --max-error {percent / 100:g}, answering "
                f"{answered_fraction:.0%} of questions. More records, or a --verifier, may allow "
                "a lower value"
            )
    return f"{message}, nor any other value: too few answers are both supported and correct"

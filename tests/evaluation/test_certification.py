"""The threshold's statistical guarantee."""

import numpy as np
import pytest

from eigendoubt.evaluation.certification import LabelledRisks, certify_threshold


def test_the_guarantee_holds_where_the_true_error_is_known():
    """The risks are uniform and too low: the true error probability is 1.5 times the risk."""
    rng, errors = np.random.default_rng(0), []

    def sample_risks(count):
        risk = rng.random(count)
        return LabelledRisks(risk, rng.random(count) < 1.5 * risk)

    for _ in range(300):
        if (threshold := certify_threshold(sample_risks(600), sample_risks(1400), 0.2)) is not None:
            errors.append(0.75 * threshold)
    assert len(errors) > 250
    assert sum(error > 0.2 for error in errors) <= 30
    assert np.mean(errors) > 0.14


def test_p_values_are_binomial_tails():
    risks = LabelledRisks(np.array([0.1] * 20 + [0.9] * 2), np.array([False] * 19 + [True] * 3))
    assert risks.compute_p_values(np.array([0.0, 0.5]), 0.1) == pytest.approx(
        [1, 0.9**20 + 2 * 0.9**19]
    )

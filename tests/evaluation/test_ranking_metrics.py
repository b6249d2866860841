"""The ranking metrics, against independently computed values."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from eigendoubt.evaluation.ranking_metrics import (
    bootstrap_metrics,
    compute_brier_score,
    compute_ece,
    compute_ranking_metrics,
    generate_resample_weights,
)

SCORES, WRONG = [0.1, 0.4, 0.4, 0.7, 0.9], [False, False, True, False, True]


@pytest.mark.parametrize("scores", [SCORES, [0.1, 0.4, 0.4 + 1e-15, 0.7, 0.9]])
def test_ranking_metrics_with_ties(scores):
    expected = {"auroc": 0.75, "aupr": 0.75, "auarc": 0.753333, "prr": 0.567901}
    assert compute_ranking_metrics(scores, WRONG) == pytest.approx(expected, abs=1e-6)


def test_auarc_of_a_perfect_ranking():
    assert compute_ranking_metrics(WRONG, WRONG)["auarc"] == pytest.approx(0.87, abs=1e-6)


def test_probability_metrics():
    risk = 1 - np.array([0.95, 0.65, 0.65, 0.35, 0.15])
    assert compute_ece(risk, WRONG) == pytest.approx(0.23, abs=1e-6)
    assert compute_brier_score(risk, WRONG) == pytest.approx(0.1985, abs=1e-6)


def test_each_resample_equals_scikit_learn_on_the_repeated_rows():
    rng = np.random.default_rng(0)
    scores, wrong = rng.integers(6, size=40), rng.random(40) < 0.4
    replicates = bootstrap_metrics({"a": scores}, wrong, range(40))["a"]
    resamples = next(generate_resample_weights(range(40), wrong))[:20]
    for weights, actual in zip(resamples, replicates.T, strict=False):
        values, labels = (np.repeat(array, weights.astype(int)) for array in (scores, wrong))
        accuracies = np.array([(~labels)[values == value].mean() for value in np.sort(values)])
        auarc = np.mean(accuracies.cumsum() / np.arange(1, len(values) + 1))
        expected = [roc_auc_score(labels, values), average_precision_score(labels, values), auarc]
        assert actual[:3] == pytest.approx(expected, abs=1e-6)


def test_records_of_one_group_are_resampled_together():
    groups, wrong = np.repeat(range(12), 3), np.arange(36) % 2 == 0
    weights = next(generate_resample_weights(groups.tolist(), wrong)).reshape(-1, 12, 3)
    assert (weights == weights[:, :, :1]).all()

"""Choose a threshold with a guarantee, by Learn then Test (Angelopoulos et al., 2021)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

CONFIDENCE = 0.9


@dataclass(frozen=True)
class LabelledRisks:
    risk: np.ndarray  # Infinity for an answer that no threshold accepts.
    wrong: np.ndarray
    is_first: np.ndarray | bool = True  # Whether each row is the first with its question.

    def compute_p_values(self, thresholds: np.ndarray, max_error: float) -> np.ndarray:
        """Return each threshold's p-value for the null hypothesis "error rate > `max_error`".

        The guarantee is about traffic, so every row of a repeated question counts. Duplicate rows
        are not independent evidence, so the test must also pass on the distinct questions.
        """
        answered = self.risk <= thresholds[:, None]
        tails = [
            bdtr((mask & self.wrong).sum(axis=1), mask.sum(axis=1), max_error)
            for mask in (answered, answered & self.is_first)
        ]
        return np.maximum(*tails)


def certify_threshold(train: LabelledRisks, test: LabelledRisks, max_error: float) -> float | None:
    """Return the highest threshold that passes on `test`, or None.

    The candidates and their order depend on `train` only.
    """
    finite = train.risk[np.isfinite(train.risk)]
    if not len(finite):
        return None
    thresholds = np.unique(np.quantile(finite, np.linspace(0.025, 1, 40), method="higher"))
    # Testing stops at the first failure, and the lowest thresholds accept too few rows to pass.
    # Start at the largest margin on `train`, estimated from the labels and the less noisy risks.
    size_ratio = len(test.risk) / len(train.risk)
    counts = (train.risk <= thresholds[:, None]).sum(axis=1)
    expected_error = np.sort(finite).cumsum()[counts - 1] / counts
    observed_error = ((train.risk <= thresholds[:, None]) & train.wrong).sum(axis=1) / counts
    margins = (max_error - (expected_error + observed_error) / 2) * np.sqrt(counts)
    margins[counts * size_ratio < compute_min_answer_count(max_error)] = -np.inf
    thresholds = thresholds[margins.argmax() :]
    passed_count = np.cumprod(test.compute_p_values(thresholds, max_error) <= 1 - CONFIDENCE).sum()
    return float(thresholds[passed_count - 1]) if passed_count else None


def compute_min_answer_count(max_error: float) -> int:
    """Return how many answers, all correct, are needed to certify `max_error`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - max_error))

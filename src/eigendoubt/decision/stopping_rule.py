"""When a verdict needs further samples, or the verifier's."""

from ..checking.table import Table
from ..settings import DEFAULT_SAMPLES
from .threshold import DecisionThreshold
from .verdict import compute_uncalibrated_risk, decide

# By sample count: sampling continues while the risk is strictly within this range.
UNDECIDED_RISK = {4: (0.15, 0.8), 6: (0.15, 0.5)}
SAMPLE_COUNTS = (*UNDECIDED_RISK, DEFAULT_SAMPLES)  # The total after each round.
MAX_VERIFIED_RISK = 0.75


def get_next_sample_count(table: Table) -> int | None:
    """Return the total sample count after the next round, or None to stop."""
    if table.sample_count not in UNDECIDED_RISK:
        return None
    low, high = UNDECIDED_RISK[table.sample_count]
    is_undecided = not table.abstention_cause and low < compute_uncalibrated_risk(table) < high
    if is_undecided or len(table.samples) < table.sample_count:  # The second: some samples failed.
        return SAMPLE_COUNTS[SAMPLE_COUNTS.index(table.sample_count) + 1]
    return None


def needs_verifier(table: Table, threshold: DecisionThreshold) -> bool:
    """Whether the verdict would be `answer`, or could become so with the verifier's support."""
    if table.abstention_cause:
        return False
    if threshold.calibration and "has_verifier" in threshold.calibration.always_present:
        return True
    is_passing = decide(table, threshold).verdict == "answer"
    return is_passing or compute_uncalibrated_risk(table) < MAX_VERIFIED_RISK

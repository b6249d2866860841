"""The risk threshold for the verdict `answer`, and the calibration that it comes from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from ..checking.table import Table
from ..errors import SetupError
from .calibration import Calibration
from .features import SELF_CHECKS, compute_claim_features

DEFAULT_THRESHOLD = 0.2  # About seven samples in ten must agree.


@dataclass(frozen=True)
class DecisionThreshold:
    value: float = DEFAULT_THRESHOLD
    calibration: Calibration | None = None
    uncalibrated_reason: str | None = None  # Why the user's calibration does not apply.

    @classmethod
    def from_calibration(cls, calibration: Calibration | None) -> Self:
        if not calibration or calibration.threshold is None:
            return cls()
        threshold = cls(calibration.threshold, calibration)
        mismatch = calibration.find_score_mismatch()
        return threshold.without_calibration(mismatch) if mismatch else threshold

    @property
    def self_check_fields(self) -> set[str]:
        """The self-check fields that the calibration requires."""
        required = self.calibration.always_present if self.calibration else ()
        return {field for name, field in SELF_CHECKS.items() if name in required}

    def without_calibration(self, reason: str) -> Self:
        """Return the stricter of this threshold and the default, with the shipped weights."""
        return type(self)(min(self.value, DEFAULT_THRESHOLD), None, reason)

    def for_evidence(self, table: Table, models: Mapping[str, str], is_adaptive: bool) -> Self:
        """Return this threshold, without its calibration if that does not cover `table`."""
        if not self.calibration or table.abstention_cause:
            return self
        if mismatch := self.calibration.find_model_mismatch(models):
            raise SetupError(mismatch)
        features = compute_claim_features(table)[0]
        mismatch = self.calibration.find_evidence_mismatch(
            features, table.sample_count, is_adaptive, table.calibration_kind
        )
        return self.without_calibration(mismatch) if mismatch else self

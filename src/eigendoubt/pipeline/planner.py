"""The rules for what to generate. They call no model, so the dry run applies them too."""

from dataclasses import dataclass, replace
from typing import Self

from ..checking.table import Table
from ..decision import stopping_rule
from ..decision.ambiguity import AMBIGUITY_THRESHOLD
from ..decision.threshold import DecisionThreshold
from ..errors import DoubtError
from ..schema.record import Clarification
from ..settings import DEFAULT_MODEL, DEFAULT_SAMPLES, Settings
from .plan import Plan, uses_samples
from .session import ModelSession
from .state import AssessmentState


@dataclass(frozen=True)
class Planner:
    """Decides which texts one record still needs."""

    plan: Plan
    settings: Settings
    can_generate: bool
    # The default model's clarifications are too unreliable to adjust the probe's estimate.
    has_default_clarifier: bool

    @classmethod
    def from_state(cls, state: AssessmentState, plan: Plan, session: ModelSession) -> Self:
        # Recorded texts come from another model, so only an explicit `model` may add to them.
        can_generate = not state.is_recorded or session.settings.model is not None
        if state.record.clarifications or not can_generate:
            is_default = state.recorded_models.get("clarifier", "").startswith(f"{DEFAULT_MODEL}@")
        else:
            is_default = plan.ambiguity and session.models.uses_default_model("clarifier")
        return cls(plan, session.settings, can_generate, is_default)

    def for_clarifications(self, state: AssessmentState) -> Self:
        """Return the planner for the verdict on each clarification's answer."""
        plan = replace(self.plan, measures=(), ambiguity=False, generates_samples=True)
        can_generate = self.can_generate and not state.has_user_clarified_samples
        return replace(self, plan=plan, can_generate=can_generate)

    @property
    def is_adaptive(self) -> bool:
        """Whether the stopping rule sets the sample count. Published methods get the full count."""
        return self.settings.samples is None and not any(map(uses_samples, self.plan.measures))

    def list_sample_counts(self, state: AssessmentState) -> tuple[int, ...]:
        """Return the total sample count after each possible round. Only the first is certain.

        The first round also generates a missing answer, so `(0,)` means the answer alone.
        """
        plan = self.plan
        lacks_samples = not state.samples or (state.stopped_early and not self.is_adaptive)
        if not (self.can_generate and lacks_samples and (plan.measures or plan.risk)):
            return ()
        if not (plan.needs_samples and plan.generates_samples):
            return (0,)
        if self.is_adaptive:
            return stopping_rule.SAMPLE_COUNTS
        return (self.settings.samples or DEFAULT_SAMPLES,)

    def get_next_sample_count(self, state: AssessmentState, table: Table) -> int | None:
        """Return the total sample count after the next round, or None if sampling is finished."""
        if state.stopped_early and "samples" in state.generated_fields:
            return stopping_rule.get_next_sample_count(table)
        return None

    def lacks_verifier_samples(self, state: AssessmentState) -> bool:
        return bool(self.settings.verifier) and not state.verifier_samples

    def needs_verifier(
        self, state: AssessmentState, table: Table, threshold: DecisionThreshold
    ) -> bool:
        return self.lacks_verifier_samples(state) and stopping_rule.needs_verifier(table, threshold)

    def list_self_checks(self, state: AssessmentState, threshold: DecisionThreshold) -> list[str]:
        """Return the missing self-check fields that a measure or the calibration reads."""
        required = self.plan.needs | threshold.self_check_fields if self.can_generate else set()
        return [name for name in state.missing_self_checks if name in required]

    @property
    def uses_clarifier_opinion(self) -> bool:
        """Whether the clarifier's reply is an input of `ambiguity`."""
        return self._scores_readings and not self.has_default_clarifier

    @property
    def clarifies_first(self) -> bool:
        """Whether clarifications are generated concurrently with the first samples."""
        if self._scores_readings:
            # The default clarifier waits for the probe, which usually makes it unnecessary.
            return self.can_generate and not self.has_default_clarifier
        return self.clarifies_for_measures

    def clarifies_after_probe(self, prior: float) -> bool:
        """Whether the probe's probability `prior` warrants a call to the default clarifier."""
        is_deferred = self._scores_readings and self.has_default_clarifier and self.can_generate
        return is_deferred and self.plan.risk and prior >= AMBIGUITY_THRESHOLD

    @property
    def clarifies_for_measures(self) -> bool:
        return self.can_generate and self.plan.needs_clarifications

    def needs_clarification_verdicts(self, state: AssessmentState, is_ambiguous: bool) -> bool:
        """Whether the clarifications may be shown to the user, or came with the record."""
        is_relevant = is_ambiguous or len(state.record.clarifications or ()) > 1
        return self.plan.risk and self.plan.ambiguity and is_relevant

    def lacks_verdict(self, state: AssessmentState, clarification: Clarification) -> bool:
        has_stored_verdict = bool((clarification.model_extra or {}).get("verdict"))
        return not has_stored_verdict or "clarifications" in state.generated_fields

    def needs_sweep_samples(self, state: AssessmentState) -> bool:
        return bool(self.plan.sweep_sample_count) and "samples" in state.generated_fields

    def require_samples(self, state: AssessmentState) -> None:
        """Raise `DoubtError` if `state` has too few usable samples for the plan."""
        has_passages_only = state.passages is not None and state.answer and not state.samples
        if (self.plan.risk and has_passages_only) or not self.plan.needs_samples:
            return
        if state.record.samples is None and not state.samples:
            raise DoubtError(
                "the record has no `samples`: add some, or name the --model that it came from"
            )
        if (usable_count := len(state.usable_samples)) < 2:
            raise DoubtError(
                f"only {usable_count} of the {len(state.samples)} samples can be used, "
                "and 2 are needed"
            )

    @property
    def _scores_readings(self) -> bool:
        return self.plan.ambiguity and self.settings.clarifications == "readings"

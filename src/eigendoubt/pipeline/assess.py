"""Assessing one record. `Assessment.run` defines the order of the steps."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import cast

from ..checking.table import Table
from ..decision.ambiguity import (
    AMBIGUITY_THRESHOLD,
    FOLLOW_UP_LOGIT,
    HIGH_AMBIGUITY_THRESHOLD,
    AmbiguityFeatures,
    build_probe_text,
    compute_ambiguity,
    get_clarify_reason,
)
from ..decision.calibration import Calibration, compute_prompt_key
from ..decision.risk import Weights
from ..decision.threshold import DecisionThreshold
from ..decision.verdict import Decision, decide
from ..errors import DoubtError, SetupError, summarize_error
from ..schema.record import Clarification, Row
from ..schema.result import RESULT_FORMAT, Run, get_input_fields
from ..schema.validation import to_row
from ..settings import DEFAULT_SAMPLES
from ..utils.concurrency import gather_or_cancel, run_in_thread_if_large
from .answer_checker import AnswerChecker
from .disagreement import measure_disagreement
from .evidence_builder import EvidenceBuilder
from .generation import TextGenerator
from .meanings import cluster_by_evidence, cluster_by_table
from .measuring import Measurements, measure_claims, run_measures
from .outcome import UNSCORED_DECISION, Outcome
from .plan import Plan, uses_samples
from .planner import Planner
from .session import ModelSession
from .state import AssessmentState, RelayedRequest
from .usage import Cost

log = logging.getLogger("eigendoubt")
CHARACTERS_PER_CELL = 10  # Deciding on one cell takes about as long as parsing this many.


async def assess_record(
    item: object,
    plan: Plan,
    session: ModelSession,
    calibration: Calibration | None = None,
    relayed: RelayedRequest | None = None,
) -> Outcome:
    """Return the outcome of `item`. Only `SetupError` propagates; others set `Outcome.error`."""
    input_fields, assessment = get_input_fields(to_row(item)), None
    try:
        state = AssessmentState.load(item, session.settings.samples, relayed)
        assessment = Assessment(state, Planner.from_state(state, plan, session), session)
        return await assessment.run(input_fields, calibration)
    except SetupError:
        raise
    except Exception as error:  # A user-supplied model may raise any exception.
        log.debug("assessing a record failed", exc_info=True)
        message = str(error) if isinstance(error, DoubtError) else summarize_error(error)
        if location := getattr(item, "location", ""):
            message = f"{location}: {message}"
        last_state = assessment.state if assessment else None
        has_samples = last_state and len(last_state.usable_samples) >= 2
        generated = last_state.format_generated_fields() if last_state and has_samples else {}
        run = _build_run(last_state, session)
        return Outcome(input_fields, run, generated, decision=UNSCORED_DECISION, error=message)


class Assessment:
    """One record in progress. No other class starts a generation, and `planner` permits each."""

    def __init__(self, state: AssessmentState, planner: Planner, session: ModelSession) -> None:
        self.state, self.planner, self.plan, self.session = state, planner, planner.plan, session
        self.generator = TextGenerator(session, self.plan.repeat)
        self.checker = AnswerChecker(session.settings, session.check)
        self.prompt_key = compute_prompt_key(state.messages, session.settings)
        self.costs = {"risk": Cost(), "ambiguity": Cost()}
        self.threshold = DecisionThreshold()
        self.table: Table | None = None
        self.decision: Decision | None = None
        self.ambiguity: float | None = None
        self.ambiguity_features: AmbiguityFeatures | None = None

    async def run(self, input_fields: Row, calibration: Calibration | None) -> Outcome:
        plan, planner = self.plan, self.planner
        self.threshold = self._select_threshold(calibration if plan.risk else None)
        await self._generate_first_round()
        self_checks = planner.list_self_checks(self.state, self.threshold)
        self.state = await self.generator.add_self_checks(self.state, self_checks)
        if plan.risk:
            await self._decide_verdict()
        planner.require_samples(self.state)
        if plan.ambiguity:
            with self.session.usage.track_cost(self.costs["ambiguity"]):
                await self._score_ambiguity(calibration.ambiguity if calibration else {})
        if self.decision and plan.on_verdict:
            plan.on_verdict(self._build_partial_outcome(input_fields))
        if planner.clarifies_for_measures:
            self.state = await self._add_clarifications(min_count_to_sample=1)
        if self.ambiguity_features:
            await self._decide_clarification_verdicts(self.ambiguity_features)
        outcome = await self._build_outcome(input_fields, await self._run_measures())
        if planner.needs_sweep_samples(self.state):
            state = await self.generator.add_samples(self.state, plan.sweep_sample_count)
            measures = list(filter(uses_samples, plan.measures))
            sweep = await run_measures(measures, self._make_evidence_builder(state))
            outcome = replace(outcome, sweep_evidence=sweep.evidence)
        return outcome

    def _select_threshold(self, calibration: Calibration | None) -> DecisionThreshold:
        """Reject a calibration for another model or prompt, before anything is generated.

        A relayed request must not fail, so it gets the uncalibrated threshold instead.
        """
        state, threshold = self.state, DecisionThreshold.from_calibration(calibration)
        if not (calibration := threshold.calibration):
            return threshold
        models = dict(state.recorded_models)
        if self.planner.can_generate and not state.samples:
            models["model"] = self.session.models.get_sampler("model").model.identity
        if mismatch := calibration.find_model_mismatch(models):
            error_type = DoubtError if state.is_recorded else SetupError
        elif mismatch := calibration.find_prompt_mismatch(self.prompt_key):
            error_type = DoubtError
        else:
            return threshold
        if not state.relayed:
            raise error_type(mismatch)
        return threshold.without_calibration(mismatch)

    async def _generate_first_round(self) -> None:
        """Add the answer, the first samples and any early clarifications, concurrently."""
        if self.planner.clarifies_first:
            state, clarified = await gather_or_cancel(
                self._add_first_samples(), self._add_clarifications()
            )
            self.state = state.with_clarifications_of(clarified)
        else:
            self.state = await self._add_first_samples()
        self.state = self.checker.select_answer(self.state)

    async def _add_first_samples(self) -> AssessmentState:
        if not (counts := self.planner.list_sample_counts(self.state)):
            return self.state
        state = await self.generator.add_samples(self.state, counts[0])
        if not counts[0]:
            return state
        is_adaptive = self.planner.is_adaptive
        return replace(state, is_adaptive=is_adaptive, stopped_early=is_adaptive)

    async def _decide_verdict(self) -> None:
        """Add rounds of samples, then the verifier's, until the planner asks for no more."""
        planner, usage = self.planner, self.session.usage
        while True:
            with usage.track_cost(self.costs["risk"]):
                table = await self.checker.build_table(self.state)
            if count := planner.get_next_sample_count(self.state, table):
                state = await self.generator.add_samples(self.state, count)
                self.state = replace(state, stopped_early=count < DEFAULT_SAMPLES)
                continue
            planner.require_samples(self.state)
            if not planner.needs_verifier(self.state, table, self.threshold):
                break
            self.state = await self.generator.add_verifier_samples(self.state)
        models = {**self.state.recorded_models, **usage.identities}
        self.threshold = self.threshold.for_evidence(table, models, self.state.is_adaptive)
        cell_count = len(table.rows) * (1 + len(table.samples))
        decide_table = partial(decide, table, self.threshold)
        self.decision = await run_in_thread_if_large(decide_table, CHARACTERS_PER_CELL * cell_count)
        self.table = table

    async def _add_clarifications(self, min_count_to_sample: int = 2) -> AssessmentState:
        """Return the state with clarifications. The verdict ignores a single one's samples."""
        state = await self.generator.add_clarifications(self.state)
        if len(state.clarifications) < min_count_to_sample:
            return state
        return await self.generator.add_clarified_samples(state)

    async def _score_ambiguity(self, fitted_weights: Mapping[str, Weights]) -> None:
        """Set `ambiguity`, unless the clarifier failed, and change the verdict if it warrants."""
        state, planner = self.state, self.planner
        if state.is_follow_up:
            features = AmbiguityFeatures(FOLLOW_UP_LOGIT)
        else:
            text = build_probe_text(state.question, state.record.context)
            features = AmbiguityFeatures(await self.session.run_probe(text, planner.can_generate))
        prior = compute_ambiguity(features, fitted_weights)
        if planner.uses_clarifier_opinion:
            if state.clarifier_error:
                return
            count, stated = len(state.clarifications), state.stated_probability
            features = replace(features, clarification_count=count, stated_probability=stated)
        elif planner.clarifies_after_probe(prior):
            # The default clarifier under-reports ambiguity. If `prior` is high, omit the
            # "no clarification needed" option from its prompt.
            if prior >= HIGH_AMBIGUITY_THRESHOLD:
                forced = await self.generator.add_clarifications(state, force=True)
                self.state = state if forced.clarifier_error else forced
            self.state = await self._add_clarifications()
        if self.session.settings.clarifications == "readings":
            disagreement = await measure_disagreement(self.state, self.session)
            features = replace(features, disagreement=disagreement)
        score = compute_ambiguity(features, fitted_weights)
        self.ambiguity, self.ambiguity_features = score, features
        if self.decision and (
            reason := get_clarify_reason(score, features.disagreement, self.decision.verdict)
        ):
            self.decision = self.decision.with_clarify_verdict(reason)

    async def _decide_clarification_verdicts(self, features: AmbiguityFeatures) -> None:
        is_ambiguous = (self.ambiguity or 0) >= AMBIGUITY_THRESHOLD
        is_shown = is_ambiguous and features.disagreement is not None
        if self.planner.needs_clarification_verdicts(self.state, is_shown):
            results = await gather_or_cancel(*map(self._add_verdict, self.state.clarifications))
            self.state = self.state.with_generated(clarifications=tuple(results))

    async def _add_verdict(self, clarification: Clarification) -> Clarification:
        """Return `clarification` with the `risk`, `verdict` and `cause` of its answer."""
        if not self.planner.lacks_verdict(self.state, clarification):
            return clarification
        state = self.state.for_clarification(clarification)
        child = Assessment(state, self.planner.for_clarifications(self.state), self.session)
        child.threshold = self.threshold.without_calibration(
            "it was certified on questions, not on their readings"
        )
        try:
            await child._generate_first_round()
            await child._decide_verdict()
        except SetupError:
            raise
        except DoubtError:
            log.debug("assessing a clarification failed", exc_info=True)
        decision, answer = child.decision or UNSCORED_DECISION, child.state.answer
        fields = {name: getattr(decision, name) for name in ("risk", "verdict", "cause")}
        return clarification.model_copy(
            update=({"answer": answer.value} if answer else {}) | fields
        )

    def _make_evidence_builder(self, state: AssessmentState) -> EvidenceBuilder:
        get_text = self.checker.get_answer_type(state).get_measured_text
        answer = get_text(state.answer) if state.answer else ""
        samples = list(map(get_text, state.usable_samples))
        return EvidenceBuilder(state, answer, samples, self.session, self.plan.params)

    async def _run_measures(self) -> Measurements:
        builder = self._make_evidence_builder(self.state)
        measurements = await run_measures(self.plan.measures, builder)
        if self.decision and self.plan.params.get("claims.measures"):
            claims = [claim.text for claim in self.decision.claims]
            scores = await measure_claims(self.plan.measures, claims, builder)
            self.decision = self.decision.with_scores(scores)
        return measurements

    def _build_partial_outcome(self, input_fields: Row) -> Outcome:
        run = _build_run(self.state, self.session, self.table)
        generated = self.state.format_generated_fields()
        return Outcome(input_fields, run, generated, decision=self.decision)

    async def _build_outcome(self, input_fields: Row, measurements: Measurements) -> Outcome:
        if self.table:
            with self.session.usage.track_cost(self.costs["risk"]):
                meanings, labels = await cluster_by_table(self.state, self.table, self.checker)
        else:
            meanings, labels = cluster_by_evidence(self.state, measurements.evidence)
        self._add_notes(measurements.errors)
        risk = self.decision.risk if self.decision else None
        scores = measurements.scores | {"risk": risk, "ambiguity": self.ambiguity}
        return replace(
            self._build_partial_outcome(input_fields),
            scores={name: scores[name] for name in self.plan.method_names},
            meanings=meanings,
            cluster_labels=labels,
            table=self.table,
            ambiguity_features=self.ambiguity_features,
            evidence=measurements.evidence,
            prompt_key=self.prompt_key,
            costs=measurements.costs | self.costs,
        )

    def _add_notes(self, measure_errors: dict[str, str]) -> None:
        """Record why each null score is null, and why a calibration was not applied."""
        errors, usage = dict(measure_errors), self.session.usage
        if self.plan.ambiguity and (error := self.state.clarifier_error):
            errors["readings" if self.ambiguity_features else "ambiguity"] = error
        for error in dict.fromkeys(errors.values()):
            usage.add_note(f"no {', '.join(n for n in errors if errors[n] == error)}: {error}")
        if self.threshold.uncalibrated_reason:
            usage.add_note(f"not calibrated: {self.threshold.uncalibrated_reason}")


def _build_run(
    state: AssessmentState | None, session: ModelSession, table: Table | None = None
) -> Run:
    run: Row = {"format": RESULT_FORMAT}
    if state:
        run["models"] = {**state.recorded_models, **session.usage.identities}
        run |= state.format_run_fields()
        run |= {"answer_type": table.answer_type} if table else {}
        run |= session.usage.format_run_fields()
    return cast(Run, run | {"settings": session.models.stored_settings})

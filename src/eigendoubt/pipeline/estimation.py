"""Bounding the number of language model requests that a record needs, without sending any.

The planner lists the steps. A cached reply is used as it is, and an uncached one is counted.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from .. import limits
from ..checking.evidence import split_windows
from ..checking.language_model import check_with_language_model
from ..checking.sources import Segments
from ..decision.calibration import Calibration
from ..decision.threshold import DecisionThreshold
from ..errors import DoubtError, SetupError
from ..models.cached_sampler import build_missing_requests
from ..models.endpoint.sampler import MAX_CHOICES_PER_REQUEST, EndpointSampler
from ..models.prompts.clarifier import MAX_PARAPHRASES, parse_clarifications
from ..schema.check import CheckRequest, SegmentScore
from ..schema.completion import Reply, Request
from ..schema.record import Clarification
from ..schema.source import Source, SourceKind
from .answer_checker import AnswerChecker
from .generation import (
    convert_replies,
    get_model_role,
    needs_votes,
    with_clarified_questions,
    with_clarified_samples,
)
from .meanings import cluster_by_table
from .plan import Plan
from .planner import Planner
from .requests import CLARIFIER_ATTEMPTS, RequestBuilder
from .session import ModelSession
from .state import AssessmentState


@dataclass
class RequestCounts:
    minimum: int = 0
    maximum: int = 0
    maximum_without_n: int = 0  # For an endpoint that returns one reply for each request.
    record_count: int = 0
    unusable_count: int = 0

    def add(self, other: "RequestCounts", min_times: int = 1, max_times: int = 1) -> None:
        self.minimum += other.minimum * min_times
        self.maximum += other.maximum * max_times
        self.maximum_without_n += other.maximum_without_n * max_times
        self.record_count += other.record_count
        self.unusable_count += other.unusable_count


class _CacheMissError(Exception):
    pass


async def estimate_requests(
    item: object, plan: Plan, session: ModelSession, calibration: Calibration | None
) -> RequestCounts:
    counts = RequestCounts(record_count=1)
    try:
        state = AssessmentState.load(item, session.settings.samples)
        estimator = _Estimator(state, Planner.from_state(state, plan, session), session, counts)
        await estimator.count_all(calibration if plan.risk else None)
    except SetupError:
        raise
    except DoubtError:
        counts.unusable_count = 1
    return counts


@dataclass
class _Estimator:
    state: AssessmentState  # With the cached texts.
    planner: Planner
    session: ModelSession
    counts: RequestCounts
    has_known_prompt: bool = True  # False for an ungenerated clarification: the cache is not read.
    has_uncached_answer: bool = False
    uncached_source_count: int = 0

    async def count_all(self, calibration: Calibration | None) -> None:
        planner, threshold = self.planner, DecisionThreshold.from_calibration(calibration)
        await self._count_answer()
        try:
            await self._count_samples()
        except DoubtError:
            if planner.clarifies_first:  # These requests precede the check of the samples.
                self.planner = replace(planner, plan=replace(planner.plan, risk=False, measures=()))
                await self._count_clarifications(is_certain=True)
            raise
        for field in planner.list_self_checks(self.state, threshold):
            await self._count_self_check(field)
        if planner.plan.risk:
            await self._count_verdict()
        await self._count_clarifications(planner.clarifies_first or planner.clarifies_for_measures)

    @property
    def _builder(self) -> RequestBuilder:
        return RequestBuilder(self.state, self.session.settings, self.planner.plan.repeat)

    @property
    def _may_be_ambiguous(self) -> bool:
        return self.planner.uses_clarifier_opinion or self._may_clarify_after_probe

    @property
    def _may_clarify_after_probe(self) -> bool:
        """A follow-up is not probed: it has a constant, low prior."""
        return self.planner.clarifies_after_probe(prior=1.0) and not self.state.is_follow_up

    async def _count(self, role: str, request: Request, is_certain: bool) -> list[Reply]:
        """Count the uncached parts of `request`, and return its cached replies."""
        sampler = self.session.models.get_sampler(role)
        cached: list[Reply | None] = [None] * request.count
        if self.has_known_prompt:
            cached = await sampler.load_cached(request)
        for part in build_missing_requests(request, cached):
            is_split = isinstance(sampler.model, EndpointSampler)
            count = 1 + (max(0, part.count - MAX_CHOICES_PER_REQUEST) if is_split else 0)
            self.counts.add(RequestCounts(count * is_certain, count, part.count))
        return [reply for reply in cached if reply]

    async def _count_sources(
        self, kind: SourceKind, request: Request, is_certain: bool
    ) -> list[Source]:
        replies = await self._count(get_model_role(kind), request, is_certain)
        return convert_replies(self.state, kind, replies, request.first)

    async def _count_answer(self) -> None:
        if self.state.needs_answer and self.planner.list_sample_counts(self.state):
            request = self._builder.build_answer_request()
            if cached := await self._count_sources("answer", request, True):
                self.state = self.state.with_generated(answer=cached[0])
            else:
                self.has_uncached_answer = True

    async def _count_samples(self) -> None:
        checker = AnswerChecker(self.session.settings, self.session.check)
        self.state = checker.select_answer(self.state)
        start, totals = len(self.state.samples), self.planner.list_sample_counts(self.state)
        for total in [total for total in totals if total > start]:
            request = self._builder.build_samples_request(start, total)
            samples = await self._count_sources("sample", request, total == totals[0])
            self.state = self.state.with_generated(samples=(*self.state.samples, *samples))
            self.uncached_source_count += request.count - len(samples)
            start = total
        if not (any(totals) or self.has_uncached_answer):
            self.planner.require_samples(self.state)

    async def _count_self_check(self, field: str) -> None:
        cached = await self._count("model", self._builder.build_self_check_request(field), True)
        if needs_votes(field, cached[0] if cached else None):
            request = self._builder.build_self_check_request(field, votes=True)
            await self._count("model", request, bool(cached))

    async def _count_verdict(self) -> None:
        if self.planner.lacks_verifier_samples(self.state):
            request = self._builder.build_verifier_request()
            samples = await self._count_sources("verifier", request, False)
            self.state = replace(self.state, verifier_samples=tuple(samples))
            self.uncached_source_count += request.count - len(samples)
        if self.session.settings.checker_base_url:
            count = await self._count_checks()
            self.counts.add(RequestCounts(0, count, count))

    async def _count_checks(self) -> int:
        """Return the maximum number of requests to the remote checker."""
        state = self.state
        if not (state.answer and self.has_known_prompt):
            # A generated answer fits one window, so each source takes one request.
            source_count = len(state.samples) + len(state.verifier_samples)
            source_count += (state.passages is not None) + bool(state.context)
            return source_count + self.uncached_source_count
        uncached: set[CheckRequest] = set()
        checker = AnswerChecker(self.session.settings, partial(self._check, uncached))
        await cluster_by_table(state, await checker.build_table(state), checker)
        segments = Segments.split(state.answer.reply).texts
        window_count = len(list(split_windows(segments, checker.get_checker(state).budget.answer)))
        claim_count = len(checker.get_answer_type(state).parse(state.answer))
        return len(uncached) + self.uncached_source_count * max(window_count, claim_count)

    async def _check(
        self, uncached: set[CheckRequest], _languages: object, request: CheckRequest
    ) -> list[SegmentScore]:
        """Return the cached scores. Without them assume no support, which needs most rechecks."""

        async def load_cached(model_request: Request) -> list[Reply]:
            [reply] = await self.session.models.get_sampler("checker").load_cached(model_request)
            if not reply:
                raise _CacheMissError
            return [reply]

        with suppress(_CacheMissError):
            return await check_with_language_model(load_cached, request)
        uncached.add(request)
        return [SegmentScore(0.0, 0.0)] * len(request.segments)

    async def _count_clarifications(self, is_certain: bool) -> None:
        planner = self.planner
        is_probed = self._may_clarify_after_probe
        is_sampled = is_certain or is_probed
        if is_sampled and not self.state.clarifications:
            is_cached = is_probed and await self._count_clarifier(False, force=True)
            if not (is_cached or await self._count_clarifier(is_certain)):
                await self._count_unknown_clarifications(is_certain)
                return
        has_several = len(self.state.clarifications) > 1
        if planner.clarifies_for_measures or (is_sampled and has_several):
            await self._count_clarified_samples(is_certain)
        if planner.needs_clarification_verdicts(self.state, has_several and self._may_be_ambiguous):
            is_certain = planner.needs_clarification_verdicts(self.state, is_ambiguous=False)
            for clarification in self.state.clarifications:
                if planner.lacks_verdict(self.state, clarification):
                    self.counts.add(await self._count_child(clarification), int(is_certain))

    async def _count_clarifier(self, is_certain: bool, force: bool = False) -> bool:
        """Count the clarifier's attempts, and return whether the cache determines their result."""
        builder, is_cached = self._builder, True
        for attempt in range(CLARIFIER_ATTEMPTS):
            request = builder.build_clarifier_request(attempt, force)
            replies = await self._count("clarifier", request, is_certain and is_cached)
            is_cached = is_cached and bool(replies)
            task = builder.clarifier_task
            for reply in replies:
                if output := parse_clarifications(reply.text, task, truncated=reply.cut_off):
                    self.state = with_clarified_questions(builder, output.questions, {})
                    return True
        return is_cached and not force  # A failed forced call is followed by an unforced one.

    async def _count_clarified_samples(self, is_certain: bool) -> None:
        clarifications = list(self.state.clarifications)
        for index, item in enumerate(clarifications):
            if item.question and not item.samples:
                request = self._builder.build_clarified_request(item.question)
                samples = await self._count_sources("sample", request, is_certain)
                clarifications[index] = with_clarified_samples(item, samples)
                self.state = self.state.with_generated(clarifications=tuple(clarifications))

    async def _count_unknown_clarifications(self, is_certain: bool) -> None:
        """Count one clarification's requests, times the least and the most that there can be."""
        min_count = int(self.planner.clarifies_for_measures)
        max_count = limits.MAX_GENERATED_CLARIFICATIONS
        if self._builder.clarifier_task == "paraphrases":
            min_count, max_count = 2, MAX_PARAPHRASES
        clarification = Clarification(question=self.state.question)
        state = self.state.with_generated(clarifications=(clarification,))
        each = _Estimator(state, self.planner, self.session, RequestCounts(), False)
        await each._count_clarified_samples(is_certain)
        if self.planner.needs_clarification_verdicts(state, self._may_be_ambiguous):
            each.counts.add(await each._count_child(clarification), min_times=0)
        self.counts.add(each.counts, min_count, max_count)

    async def _count_child(self, clarification: Clarification) -> RequestCounts:
        """Return the counts for the verdict on the answer of `clarification`."""
        state = self.state.for_clarification(clarification)
        planner = self.planner.for_clarifications(self.state)
        child = _Estimator(state, planner, self.session, RequestCounts(), self.has_known_prompt)
        with suppress(DoubtError):
            # Its answer is one of its clarified samples, which are counted already.
            await child._count_samples()
            await child._count_verdict()
        return child.counts

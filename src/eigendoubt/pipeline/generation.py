"""Generating a record's missing texts. The caller decides which, and when."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..answers.final.extraction import strip_to_final_answer
from ..decision.ambiguity import has_drifted, may_have_drifted
from ..errors import DoubtError, SetupError
from ..measures.arrays import CONTRADICTION, softmax
from ..models.prompts.clarifier import ClarifierOutput, parse_clarifications
from ..models.prompts.probability import parse_stated_probability
from ..models.prompts.self_checks import estimate_p_true_from_logprobs, estimate_p_true_from_votes
from ..schema.check import Unchecked
from ..schema.completion import Reply, Request
from ..schema.record import Clarification, Row
from ..schema.source import Source, SourceKind, filter_failed_sources
from ..text.language import identify_languages
from ..utils.concurrency import gather_or_cancel
from .requests import CLARIFIER_ATTEMPTS, RequestBuilder
from .session import ModelSession
from .state import AssessmentState


@dataclass(frozen=True)
class TextGenerator:
    """Each `add_` method returns a new state that includes the generated texts."""

    session: ModelSession
    repeat: int

    async def add_samples(self, state: AssessmentState, total_count: int) -> AssessmentState:
        """Add a missing answer, and samples up to `total_count`. If either fails, add neither."""
        start = len(state.samples)
        request = self._make_builder(state).build_samples_request(start, total_count)
        answer, samples = await gather_or_cancel(
            self._generate_answer(state), self._generate_sources(state, "sample", request)
        )
        state = state.with_generated(answer=answer) if answer else state
        # A relayed answer arrives after the request was built, and may raise its `max_tokens`.
        retry = self._make_builder(state).build_samples_request(start, total_count)
        if retry.max_tokens > request.max_tokens and any(s.is_truncated for s in samples):
            samples = await self._generate_sources(state, "sample", retry)
        return state.with_generated(samples=(*state.samples, *samples)) if samples else state

    async def add_verifier_samples(self, state: AssessmentState) -> AssessmentState:
        request = self._make_builder(state).build_verifier_request()
        samples = _discard_truncated(await self._generate_sources(state, "verifier", request))
        if not filter_failed_sources(samples):
            raise DoubtError("the verifier gave no complete answer")
        return state.with_generated(verifier_samples=tuple(samples))

    async def add_clarifications(
        self, state: AssessmentState, force: bool = False
    ) -> AssessmentState:
        """Add missing clarifications and the stated probability, or else `clarifier_error`.

        `force` omits the "no clarification needed" option from the prompt.
        """
        if state.clarifications or state.clarifier_error:
            return state
        builder = self._make_builder(state)
        try:
            questions, probability = await self._call_clarifier(builder, force)
        except DoubtError as error:
            return _with_clarifier_error(state, error)
        contradictions = await self._score_drift(state, questions) if builder.filters_drift else {}
        state = with_clarified_questions(builder, questions, contradictions)
        # A forced reply's probability is not the clarifier's own estimate.
        if probability is None or force:
            return state
        return state.with_generated(stated_probability=probability)

    async def add_clarified_samples(self, state: AssessmentState) -> AssessmentState:
        """Add samples to each clarification that has none, including the user's."""
        if state.clarifier_error or all(item.samples for item in state.clarifications):
            return state
        builder = self._make_builder(state)

        async def add_samples(clarification: Clarification) -> Clarification:
            if clarification.samples or not clarification.question:
                return clarification
            request = builder.build_clarified_request(clarification.question)
            samples = await self._generate_sources(state, "sample", request)
            return with_clarified_samples(clarification, samples)

        try:
            clarifications = await gather_or_cancel(*map(add_samples, state.clarifications))
        except DoubtError as error:
            return _with_clarifier_error(state, error)
        return state.with_generated(clarifications=tuple(clarifications))

    async def add_self_checks(
        self, state: AssessmentState, fields: Sequence[str]
    ) -> AssessmentState:
        """Add the self-check `fields`. One that fails stays None, and does not fail the record."""
        if not (fields and state.answer):
            return state
        values = await gather_or_cancel(*(self._run_self_check(state, name) for name in fields))
        pairs = zip(fields, values, strict=True)
        return state.with_generated(**{name: value for name, value in pairs if value is not None})

    def _make_builder(self, state: AssessmentState) -> RequestBuilder:
        return RequestBuilder(state, self.session.settings, self.repeat)

    async def _generate_sources(
        self, state: AssessmentState, kind: SourceKind, request: Request
    ) -> list[Source]:
        if request.count <= 0:
            return []
        replies = await self.session.generate(get_model_role(kind), request)
        return convert_replies(state, kind, replies, request.first)

    async def _generate_answer(self, state: AssessmentState) -> Source | None:
        if not state.needs_answer:
            return None
        if state.relayed:
            return Source.from_reply(await state.relayed.reply, "answer")
        request = self._make_builder(state).build_answer_request()
        [answer] = await self._generate_sources(state, "answer", request)
        if answer.status == "failed":
            detail = " within --max-tokens" if answer.is_truncated else ""
            raise DoubtError(f"the model gave no answer{detail}")
        return answer

    async def _call_clarifier(self, builder: RequestBuilder, force: bool) -> ClarifierOutput:
        for attempt in range(CLARIFIER_ATTEMPTS):
            request = builder.build_clarifier_request(attempt, force)
            [reply] = await self.session.generate("clarifier", request)
            task = builder.clarifier_task
            if output := parse_clarifications(reply.text, task, truncated=reply.cut_off):
                return output
        raise DoubtError(f"the clarifier's reply could not be read in {CLARIFIER_ATTEMPTS} tries")

    async def _score_drift(self, state: AssessmentState, questions: list[str]) -> dict[str, float]:
        """Return the probability that each low-overlap question contradicts the original."""
        if candidates := [text for text in questions if may_have_drifted(state.question, text)]:
            with suppress(Unchecked):
                pairs = [(text, state.question) for text in candidates]
                languages = identify_languages([state.question])
                logits = await self.session.entail_in_language(languages, pairs)
                return dict(zip(candidates, softmax(logits)[:, CONTRADICTION], strict=True))
        return {}

    async def _run_self_check(self, state: AssessmentState, field: str) -> float | None:
        builder, generate = self._make_builder(state), self.session.generate
        try:
            [reply] = await generate("model", builder.build_self_check_request(field))
            if needs_votes(field, reply):
                request = builder.build_self_check_request(field, votes=True)
                return estimate_p_true_from_votes(await generate("model", request))
        except SetupError:
            raise
        except DoubtError as error:
            self.session.usage.add_note(f"no `{field}`: {error}")
            return None
        if field == "stated_confidence":
            return parse_stated_probability(reply.text)
        return round(estimate_p_true_from_logprobs(reply) or 0.0, 6)


def get_model_role(kind: SourceKind) -> str:
    return "verifier" if kind == "verifier" else "model"


def needs_votes(field: str, reply: Reply | None) -> bool:
    """Whether a self-check falls back to sampled votes, because `reply` has no likelihood."""
    lacks_likelihood = reply is None or estimate_p_true_from_logprobs(reply) is None
    return field == "true_probability" and lacks_likelihood


def convert_replies(
    state: AssessmentState, kind: SourceKind, replies: Iterable[Reply], first_index: int
) -> list[Source]:
    """Return `replies` as sources. For an instruction, only the final answer is kept."""
    sources = []
    for index, reply in enumerate(replies, first_index):
        text = strip_to_final_answer(reply.text) if state.record.instruction else reply.text
        if text != reply.text:
            reply = replace(reply, text=text, logprobs=None)
        sources.append(Source.from_reply(reply, kind, index))
    return sources


def with_clarified_questions(
    builder: RequestBuilder, questions: list[str], contradictions: Mapping[str, float]
) -> AssessmentState:
    """Return the builder's state with those `questions` that have not drifted.

    If fewer than two remain, the original question is the only clarification.
    """
    original = builder.state.question
    if builder.filters_drift:
        questions = [q for q in questions if not has_drifted(original, q, contradictions.get(q, 0))]
    questions = questions if len(questions) > 1 else [original]
    clarifications = tuple(Clarification(question=text) for text in questions)
    return builder.state.with_generated(clarifications=clarifications)


def with_clarified_samples(clarification: Clarification, samples: list[Source]) -> Clarification:
    """Return `clarification` with `samples`, and their mode as its answer if it has none."""
    samples = _discard_truncated(samples)
    fields: Row = {"samples": [sample.value for sample in samples]}
    texts = [sample.text for sample in filter_failed_sources(samples)]
    if clarification.answer is None and texts:
        fields["answer"] = max(texts, key=texts.count)
    return clarification.model_copy(update=fields)


def _with_clarifier_error(state: AssessmentState, error: DoubtError) -> AssessmentState:
    if isinstance(error, SetupError):
        raise error
    return replace(state, clarifier_error=str(error))


def _discard_truncated(samples: list[Source]) -> list[Source]:
    """Mark truncated samples as failed: those with a common prefix would appear to agree."""
    return [Source("", s.kind, s.index) if s.is_truncated else s for s in samples]

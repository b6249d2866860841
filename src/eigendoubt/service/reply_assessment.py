"""Assessing one proxied reply, and publishing its result to the store, the log and the trace."""

import asyncio
import secrets
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import replace
from datetime import UTC, datetime

from .. import limits
from ..errors import DoubtError
from ..pipeline import CONTEXT_ROLES, Outcome, RelayedRequest
from ..schema.completion import Reply
from ..schema.messages import extract_text
from ..schema.record import Row
from ..schema.source import Source
from ..utils.json_text import encode_json
from .apis.api import Api
from .apis.sample_requests import find_side_effect
from .gate import filter_replies
from .shared_state import Service
from .tracing import start_span

FALLBACK_QUESTION = "What is the answer?"  # For a request that contains only a tool's result.


class ReplyAssessment:
    """Publishes exactly one result: from `complete` or `abort`, whichever comes first."""

    def __init__(
        self, service: Service, api: Api, request: Row, headers: Mapping[str, str]
    ) -> None:
        self.service, self.api, self.request = service, api, request
        self.id, self.messages = f"ed_{secrets.token_hex(16)}", api.extract_messages(request)
        self._passages = _extract_passages(self.messages) if service.policy.grounded else None
        # Without passages, only samples can show that a refused question has an answer.
        self._needs_samples = not self._passages or service.engine.settings.samples is not None
        self._reply_future: Future[Reply] = Future()  # Awaited on the engine's event loop.
        self._outcome_future: asyncio.Future[Outcome] | None = None
        self._end_span = start_span(headers)
        service.results.pending_ids.add(self.id)

    def prefetch_samples(self) -> None:
        """Start generating samples, concurrently with the client's own request."""
        # With --grounded, the reply determines whether samples are needed: see `_assess_reply`.
        has_tools = self.request.get("tools") or self.request.get("functions")
        depends_on_reply = self._passages is not None and (has_tools or not self._needs_samples)
        if not (depends_on_reply or self._find_request_skip_reason()):
            self._submit_once()

    def _submit_once(self) -> asyncio.Future[Outcome]:
        if not self._outcome_future:
            future = self.service.engine.loop.submit(self._compute_outcome())
            self._outcome_future = asyncio.wrap_future(future)
        return self._outcome_future

    async def complete(self, body: Row) -> Row:
        """Assess the upstream's `body`, then store, log and return the full result."""
        service = self.service
        try:
            replies = self.api.parse_replies(body)
            result = await self._assess_reply(body, replies)
        except BaseException:
            self.abort("the work was stopped")
            raise
        if service.policy.gate:
            # The client may receive only part of the output, so the result retains all of it.
            answer = Source.from_reply(replies[0], "answer").value if replies else ""
            result = {"answer": answer} | result
            result["withheld"] = None in filter_replies(replies, result, service.policy)
            result["upstream_output"] = body.get(self.api.output_field)
        if service.log and (result["judged"] or service.policy.gate):
            timestamp = datetime.now(UTC).isoformat(timespec="seconds")
            service.log.append({"id": self.id, "time": timestamp} | self._build_record() | result)
        return self._publish_result(result)

    def abort(self, reason: str) -> None:
        """Publish an unassessed result with `reason`, unless a result is already published."""
        self._publish_result(self._skip_assessment(reason))

    async def _assess_reply(self, body: Row, replies: list[Reply]) -> Row:
        has_tool_calls = any(reply.tool_calls for reply in replies)
        if has_tool_calls and self.service.policy.gate_tools and not self._outcome_future:
            # Passages do not state which call to make, so they would reject correct calls too.
            self._passages, self._needs_samples = None, True
        reason = self._find_request_skip_reason() or self._find_reply_skip_reason(body, replies)
        if reason:
            return self._skip_assessment(reason)
        outcome_future = self._submit_once()
        if self._reply_future.set_running_or_notify_cancel():  # Cancelled if the samples failed.
            self._reply_future.set_result(replace(replies[0], logprobs=None))
        try:
            outcome = await outcome_future
        except DoubtError as error:
            return self._skip_assessment(f"scoring failed: {error}")
        fields = {name: value for name, value in outcome.added_fields.items() if name != "logprobs"}
        if outcome.error:
            return fields | _build_unassessed_result(f"scoring failed: {outcome.error}")
        return {"judged": True} | fields

    def _skip_assessment(self, reason: str) -> Row:
        """Cancel the engine's task, and return an unassessed result."""
        future = self._outcome_future
        if future and not future.cancel() and not future.cancelled():
            future.exception()  # Marks any exception as retrieved, so asyncio does not log it.
        if self.id in self.service.results.pending_ids:
            self.service.metrics.verdicts.labels("not_judged").inc()
        return _build_unassessed_result(reason)

    def _publish_result(self, result: Row) -> Row:
        result = {"id": self.id} | result
        if self.id in self.service.results.pending_ids:
            self.service.results.put(self.id, encode_json(result))
            self._end_span(result)
        return result

    def _find_request_skip_reason(self) -> str | None:
        """Return why no reply to this request can be assessed, or None."""
        service, request = self.service, self.request
        if request.get("n") not in (None, 1):
            return "it has several choices"
        if request.get("background"):
            return "it runs in the background"
        if request.get("modalities") not in (None, ["text"]):
            return "it asks for sound or images"
        if not (service.has_default_model or request.get("model")):
            return "neither it nor --model names a model"
        repeats_request = (
            self._needs_samples
            or service.policy.check_ambiguity
            or service.engine.settings.verifier
        )
        return find_side_effect(request) if repeats_request else None

    def _find_reply_skip_reason(self, body: Row, replies: list[Reply]) -> str | None:
        """Return why this reply cannot be assessed, or None."""
        if len(replies) > 1:
            return "it has several choices"
        if self.api.has_media(body):
            return "it has sound or images"
        if not (text := replies and Source.from_reply(replies[0], "answer").text):
            return "it is empty or broken off"
        if len(text) > limits.MAX_ANSWER_CHARACTERS:
            return f"it is over {limits.MAX_ANSWER_CHARACTERS:,} characters long"
        return None

    async def _compute_outcome(self) -> Outcome:
        """Run the pipeline. This coroutine runs on the engine's event loop."""
        service, model = self.service, self.request.get("model")
        methods = "risk,ambiguity" if service.policy.check_ambiguity else "risk"
        plan = replace(service.engine.make_plan(methods), generates_samples=self._needs_samples)
        relayed = RelayedRequest(
            asyncio.wrap_future(self._reply_future), self.api.get_sample_fields(self.request)
        )
        outcome = await service.assess(self._build_record(), plan, relayed, model)
        # A calibration fitted to the log needs the model's identity, even without samples.
        identity = service.get_engine(model).models.get_sampler("model").model.identity
        outcome.run.setdefault("models", {}).setdefault("model", identity)
        return outcome

    def _build_record(self) -> Row:
        record: Row = {"messages": self.messages}
        if not any(message["role"] == "user" for message in self.messages):
            record["question"] = FALLBACK_QUESTION
        if self._passages is not None:
            record["passages"] = self._passages
        return record


def _extract_passages(messages: list[Row]) -> list[str]:
    """Return the non-empty texts of the system, developer and tool messages."""
    texts = (extract_text(message) for message in messages if message["role"] in CONTEXT_ROLES)
    return list(filter(None, texts))


def _build_unassessed_result(reason: str) -> Row:
    return {
        "judged": False,
        "verdict": "abstain",
        "risk": None,
        "cause": "unchecked",
        "reason": f"Not judged: {reason}.",
        "calibrated": False,
    }

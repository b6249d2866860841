"""A sampler for OpenAI-compatible endpoints, which adapts to each one's restrictions."""

import asyncio
import logging
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...errors import DoubtError, SetupError
from ...schema.completion import Reply, Request, add_discarded_usage
from ...schema.reasoning import strip_reasoning
from ..reasoning_budget import MAX_REASONING_TOKENS, ReasoningTokenBudget, is_truncated_by_reasoning
from .chat_api import parse_replies, uses_reasoning
from .connection import Connection, RequestRejectedError
from .duplicate_detection import DuplicateDetector, ParsedResponse
from .request_fields import (
    RequestBodyBuilder,
    find_rejected_field,
    format_rejected_field,
    guess_rejected_field,
    note_omitted_settings,
)

logger = logging.getLogger("eigendoubt")
MAX_CHOICES_PER_REQUEST = 128
MAX_EMPTY_ATTEMPTS = 8
CONTEXT_LENGTH_ERROR = re.compile(
    r"max_(completion_|new_|output_)?tokens|context.(length|window|size)", re.I
)
INCONCLUSIVE_PROBE_NOTE = (
    "the samples are alike, and a test could not tell whether the endpoint repeats itself"
)


@dataclass(frozen=True)
class Exchange:
    request_body: dict[str, Any]
    response_body: dict[str, Any]
    reasoning_tokens: int  # Added to the request's token limit.
    max_reasoning_tokens: int


class EndpointSampler:
    def __init__(self, model: str, connection: Connection, extra_body: Mapping[str, Any]) -> None:
        self.model, self.connection, self.extra_body = model, connection, dict(extra_body)
        self.identity = f"{model}@{connection.name}"
        self._body_builder = RequestBodyBuilder(model, self.extra_body)
        self._budget = ReasoningTokenBudget(model)
        self._duplicate_detector = DuplicateDetector(connection.name, self._generate_response)
        self._first_request_done: asyncio.Event | None = None

    async def sample(self, requests: Sequence[Request]) -> list[list[Reply]]:
        """Return each request's replies. One whose `form` has an `input` goes to /responses."""
        return await asyncio.gather(*(self._select_sampler(r)._sample_request(r) for r in requests))

    def _select_sampler(self, request: Request) -> "EndpointSampler":
        return self._responses_sampler if "input" in (request.form or {}) else self

    @cached_property
    def _responses_sampler(self) -> "EndpointSampler":
        """The sampler for the Responses API, which tracks its rejected fields separately."""
        sampler = EndpointSampler(self.model, self.connection, self.extra_body)
        sampler._body_builder.rejected_fields |= {"n", "seed", "logprobs"}
        return sampler

    async def _sample_request(self, request: Request) -> list[Reply]:
        responses = await self._collect_responses(request)
        replies = [reply for response in responses for reply in response.replies]
        if not request.temperature:
            return replies
        detector = self._duplicate_detector
        is_verified = await detector.verify_independence(request, responses)
        if detector.duplicates_choices and any(len(r.replies) > 1 for r in responses):
            if "n" not in self._body_builder.rejected_fields:
                logger.warning(
                    "%s returns n copies of one choice; sending one request per sample",
                    self.connection.name,
                )
                self._body_builder.rejected_fields.add("n")
            return add_discarded_usage(await self._sample_request(request), replies)
        if is_verified:
            return replies
        return [replace(reply, note=reply.note or INCONCLUSIVE_PROBE_NOTE) for reply in replies]

    def _has_fixed_limit(self, request: Request) -> bool:
        explicit_limit = self._body_builder.get_explicit_token_limit(request)
        return request.fixed_limit or explicit_limit is not None

    async def _collect_responses(self, request: Request) -> list[ParsedResponse]:
        """Request all replies at once, then each missing one. Failures become empty replies."""
        responses, reply_count = [], 0
        if request.count == 1 or "n" not in self._body_builder.rejected_fields:
            count = min(request.count, MAX_CHOICES_PER_REQUEST)
            responses = [await self._generate_after_first(replace(request, count=count))]
            reply_count = len(responses[0].replies)
        missing_indices = range(request.first + reply_count, request.first + request.count)
        calls = [
            self._generate_after_first(replace(request, count=1, first=index))
            for index in missing_indices
        ]
        errors = []
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, ParsedResponse):
                responses.append(outcome)
            elif isinstance(outcome, DoubtError) and not isinstance(outcome, SetupError):
                errors.append(outcome)
            else:
                raise outcome
        if not responses:
            raise errors[0]
        return responses + [ParsedResponse([Reply("", note=str(error))]) for error in errors]

    async def _generate_after_first(self, request: Request) -> ParsedResponse:
        """Send the first request alone, so that only it is billed for discovering the budget."""
        if self._first_request_done is None:
            self._first_request_done = asyncio.Event()
            try:
                return await self._generate_response(request)
            finally:
                self._first_request_done.set()
        start_time = time.monotonic()
        with suppress(TimeoutError):  # If the first request hangs, the others must not fail.
            async with asyncio.timeout(self.connection.timeout / 2):
                await self._first_request_done.wait()
        return await self._generate_response(request, start_time)

    async def _generate_response(
        self, request: Request, start_time: float | None = None
    ) -> ParsedResponse:
        """Return one response. Retry while it is empty, or a larger reasoning budget would help."""
        budget, is_fixed = self._budget, self._has_fixed_limit(request)
        if (limit := self._body_builder.get_explicit_token_limit(request)) and limit > 0:
            request = replace(request, max_tokens=limit)
        budget.check_limit(request.max_tokens, is_fixed)
        discarded: list[Reply] = []
        replies: list[Reply] = []
        for attempt in range(MAX_EMPTY_ATTEMPTS):
            discarded += replies
            try:
                exchange = await self._send_request(
                    request, attempt, None if attempt else start_time
                )
                replies = self._parse_exchange(request, exchange)
            except DoubtError as error:
                if isinstance(error, SetupError) or not discarded:
                    raise
                return ParsedResponse(add_discarded_usage([Reply("", note=str(error))], discarded))
            has_reasoned = uses_reasoning(exchange.response_body)
            has_answer = not all(replace(r, text=strip_reasoning(r.text)).failed for r in replies)
            budget.has_answered |= has_answer
            # A reply that ended far below its limit was not truncated by that limit.
            is_near_limit = not 0 < replies[0].completion_tokens < request.max_tokens // 2
            if is_near_limit and any(
                is_truncated_by_reasoning(r, request.max_tokens, has_reasoned) for r in replies
            ):
                if exchange.reasoning_tokens < exchange.max_reasoning_tokens:
                    budget.increase_above(exchange.reasoning_tokens)
                    continue
                budget.mark_exhausted(request.max_tokens, is_fixed)
                note = budget.describe_exhaustion(is_fixed)
                replies = [replace(r, note=note) if r.cut_off else r for r in replies]
                break
            if has_reasoned:  # The next prompt may need twice as many tokens.
                budget.increase_above(2 * replies[0].completion_tokens // len(replies))
            if has_answer:
                break
        response_id = exchange.response_body.get("id")
        return ParsedResponse(add_discarded_usage(replies, discarded), response_id, request.first)

    async def _send_request(
        self, request: Request, attempt: int, start_time: float | None
    ) -> Exchange:
        """Omit one more field after each rejection. On success, record the fields at fault."""
        builder = self._body_builder
        omitted_fields: list[str] = []
        named_fields: set[str] = set()
        body: dict[str, Any] = {}
        extra_tokens = 0
        max_extra_tokens = 0 if self._has_fixed_limit(request) else MAX_REASONING_TOKENS

        def build_body() -> dict[str, Any]:
            nonlocal body, extra_tokens
            extra_tokens = min(self._budget.tokens, max_extra_tokens)
            extended = replace(request, max_tokens=request.max_tokens + extra_tokens)
            body = builder.build(extended, attempt, omitted_fields)
            return body

        while True:
            try:
                response = await self.connection.post_completion(self.model, build_body, start_time)
                # Only the last guess is confirmed: the earlier ones may have been acceptable.
                builder.rejected_fields |= {*named_fields, *omitted_fields[-1:]}
                return Exchange(body, response, extra_tokens, max_extra_tokens)
            except RequestRejectedError as error:
                start_time, message = None, str(error)
                added_fields = body.keys() - builder.get_explicit_fields(request).keys()
                if name := find_rejected_field(added_fields, message):
                    named_fields.add(format_rejected_field(name, body))
                elif extra_tokens and CONTEXT_LENGTH_ERROR.search(message):
                    max_extra_tokens = extra_tokens // 2 if extra_tokens > 256 else 0
                    continue
                elif not (name := guess_rejected_field(added_fields, message)):
                    raise
                omitted_fields.append(format_rejected_field(name, body))

    def _parse_exchange(self, request: Request, exchange: Exchange) -> list[Reply]:
        count = min(request.count, exchange.request_body.get("n", 1))
        if not (replies := parse_replies(exchange.response_body)[:count]):
            raise DoubtError(f"{self.connection.name} returned no parsable choices")
        expected_fields = {"temperature", *(["top_p"] if request.top_p < 1 else [])}
        return note_omitted_settings(replies, expected_fields - exchange.request_body.keys())

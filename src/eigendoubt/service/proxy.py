"""Proxying one API request: the upstream's response with its result, gated if --gate is set."""

from collections.abc import AsyncIterator, Mapping
from contextlib import nullcontext

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from ..schema.record import Row
from ..utils.json_text import encode_json
from .apis.api import Api
from .gate import apply_gate
from .http import HttpError, JsonResponse
from .reply_assessment import ReplyAssessment
from .shared_state import Service

STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}


def has_bypass_header(headers: Mapping[str, str]) -> bool:
    return headers.get("x-eigendoubt", "").strip().lower() == "off"


class ProxyResponse(Response):
    """Calls the upstream while it is being sent, so that one `with` block spans a whole stream."""

    def __init__(
        self, service: Service, api: Api, raw_body: bytes, request: Row, headers: Headers
    ) -> None:
        super().__init__()
        if rewritten_request := api.rewrite_request(request):
            raw_body, request = encode_json(rewritten_request), rewritten_request
        if not isinstance(request.get("model"), str | None):
            raise HttpError(400, "`model` must be a string")
        self.service, self.api, self.raw_body, self.request = service, api, raw_body, request
        self.assessment = ReplyAssessment(service, api, request, headers)
        self.is_bypassed = has_bypass_header(headers)
        self.awaits_verdict = not (self.is_bypassed or service.policy.shadow)
        self.is_gated = service.policy.gate and not self.is_bypassed
        self.response_headers = {"X-Eigendoubt-Id": self.assessment.id}
        self.upstream_body: Row | None = None  # Set once the upstream's response is complete.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with self.service.reserve_capacity(1) if self.awaits_verdict else nullcontext():
                await self._forward_request(scope, receive, send)
        except HttpError as error:
            error.headers = self.response_headers | error.headers
            raise
        finally:
            self._finalize_assessment()

    async def _forward_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.awaits_verdict:
            self.assessment.prefetch_samples()
        upstream = self.service.upstream
        async with upstream.call_api(self.api, self.raw_body, self.request) as response:
            self.response_headers |= response.headers
            if not isinstance(response.content, dict):
                await self._send_stream(self._transform_events(response.content), send)
                return
        self.upstream_body = body = response.content
        if self.awaits_verdict:
            body, result = await self._assess_and_gate(body)
            body = body | {"eigendoubt": result}
        await JsonResponse(body, headers=self.response_headers)(scope, receive, send)

    def _finalize_assessment(self) -> None:
        """Continue the assessment in the background under --shadow; otherwise abort it if open."""
        service, request_bytes = self.service, len(self.raw_body)
        if self.is_bypassed:
            self.assessment.abort("the request has `X-Eigendoubt: off`")
        elif self.awaits_verdict or self.upstream_body is None:
            self.assessment.abort("the request failed, or its client left")
        elif service.has_shadow_capacity(request_bytes):
            service.start_shadow_task(self.assessment.complete(self.upstream_body), request_bytes)
        else:
            service.metrics.shed.inc()
            self.assessment.abort("the service was too busy, or still loading")

    async def _assess_and_gate(self, body: Row) -> tuple[Row, Row]:
        """Return the body and the result for the client, and set the verdict headers."""
        result = await self.assessment.complete(body)
        for name in ("verdict", "risk", "cause"):
            if result[name] is not None:
                self.response_headers[f"X-Eigendoubt-{name.title()}"] = str(result[name])
        if self.is_gated:
            body, result = apply_gate(self.api, self.request, body, result, self.service.policy)
            self.service.metrics.withheld.inc(result["withheld"])
        return body, result

    async def _transform_events(self, events: AsyncIterator[Row]) -> AsyncIterator[Row]:
        """Yield the client's events. A terminal event is delayed, to attach the result to it."""
        api, accumulator, last_event = self.api, self.api.accumulator_class(), None
        async for event in events:
            accumulator.add_event(event)
            if self.is_gated:
                continue
            if last_event:
                yield last_event
            last_event = event if api.is_terminal_event(event) else None
            if last_event and not self.awaits_verdict:  # The client may disconnect after it.
                self.upstream_body, last_event = accumulator.build_body(), None
            if not last_event:
                yield event
        self.upstream_body = accumulator.build_body()
        if not self.awaits_verdict:
            return
        body, result = await self._assess_and_gate(self.upstream_body)
        if self.is_gated:
            *leading_events, last_event = api.build_events(body)
            for event in leading_events:
                yield event
        if final_event := api.attach_result(last_event, body, result):
            yield final_event

    async def _send_stream(self, events: AsyncIterator[Row], send: Send) -> None:
        async def send_chunk(data: bytes, more_body: bool = True) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": more_body})

        first_event = await anext(events, None)  # An error up to here still sets the HTTP status.
        if first_event is None:
            raise HttpError(502, "the upstream's stream was empty")
        headers = Headers(self.response_headers | STREAM_HEADERS).raw
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send_chunk(self.api.encode_event(first_event))
        try:
            async for event in events:
                await send_chunk(self.api.encode_event(event))
        except HttpError as error:
            await send_chunk(self.api.encode_event(self.api.build_error_event(error.body)))
        await send_chunk(self.api.stream_terminator, more_body=False)

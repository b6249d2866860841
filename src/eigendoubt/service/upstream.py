"""The client for the endpoint at --base-url, which receives each proxied request unchanged."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp import ClientResponse

from .. import limits
from ..models.endpoint.chat_api import as_dict, find_error, parse_body
from ..models.endpoint.connection import CONNECT_TIMEOUT_SECONDS, Connection
from ..schema.record import Row
from .apis.api import Api, select_fields
from .http import HttpError

FORWARDED_HEADER_PREFIXES = (
    *("x-request-id", "request-id", "apim-request-id", "openai-processing-ms", "openai-version"),
    *("x-ratelimit-", "ratelimit", "anthropic-ratelimit-", "retry-after", "x-should-retry"),
)
INVALID_RESPONSE_MESSAGE = "the upstream sent a response that cannot be parsed"
MAX_ERROR_CHARACTERS = 2000
HEALTH_TIMEOUT = aiohttp.ClientTimeout(total=3)


@dataclass(frozen=True)
class UpstreamResponse:
    content: Row | AsyncIterator[Row]  # A complete body, or a stream's events.
    headers: dict[str, str] = field(default_factory=dict)


def filter_response_headers(headers: Mapping[str, str], *extra_prefixes: str) -> dict[str, str]:
    """Return the request id and rate-limit headers, and those that match `extra_prefixes`."""
    return {
        name.title(): value
        for name, value in headers.items()
        if name.lower().startswith((*FORWARDED_HEADER_PREFIXES, *extra_prefixes))
        and (name + value).isascii()
        and value.isprintable()
    }


class RemoteUpstream:
    def __init__(self, connection: Connection, gated: bool) -> None:
        self.connection, self.gated = connection.copy_without_session(), gated

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise HttpError(504, "the upstream request timed out") from None
        except aiohttp.ClientError as error:
            # A parser error quotes the response's bytes, so only its class name is reported.
            is_network = isinstance(error, aiohttp.ClientOSError | aiohttp.ClientHttpProxyError)
            cause = self.connection.redact_secrets(
                str(error) if is_network else type(error).__name__
            )
            raise HttpError(502, f"the upstream request failed: {cause}") from None

    @asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[ClientResponse]:
        """Yield the upstream's response. Raises `HttpError` unless its status is 2xx.

        By default the timeout applies to each read, so an active stream has no total limit.
        """
        default_timeout = aiohttp.ClientTimeout(
            sock_connect=CONNECT_TIMEOUT_SECONDS, sock_read=self.connection.timeout
        )
        options.setdefault("timeout", default_timeout)
        with self._translate_errors():
            async with self.connection.open_request(method, path, **options) as response:
                if response.status >= 300:
                    await self._read_json(response)
                yield response

    def _parse_or_raise(self, status: int, text: str, headers: Mapping[str, str]) -> Row:
        """Return the JSON object in `text`. Raises `HttpError` for an error or invalid JSON."""
        body = parse_body(text)
        if body is not None and not find_error(status, text, body):
            return body
        text = self.connection.redact_secrets(text)
        body = parse_body(text)
        # With a 2xx status, the rest of the body may be unchecked model output.
        fallback = INVALID_RESPONSE_MESSAGE if status < 300 else text[:MAX_ERROR_CHARACTERS]
        status, message = find_error(status, fallback, body) or (502, fallback)
        details = as_dict((body or {}).get("error"))
        if self.gated:
            details = select_fields(details, ("type", "param", "code", "message"))
        message = str(details.get("message") or message[:MAX_ERROR_CHARACTERS])
        status = status if status >= 400 else 502
        raise HttpError(status, message, filter_response_headers(headers), details)

    async def _iter_chunks(self, response: ClientResponse) -> AsyncIterator[bytes]:
        byte_count, max_bytes = 0, limits.MAX_PROXIED_BYTES
        with self._translate_errors():
            async for chunk in response.content.iter_any():
                if (byte_count := byte_count + len(chunk)) > max_bytes:
                    raise HttpError(502, f"the upstream's response exceeds {max_bytes >> 20} MiB")
                yield chunk

    async def _read_text(self, response: ClientResponse) -> str:
        chunks = [chunk async for chunk in self._iter_chunks(response)]
        return b"".join(chunks).decode(errors="replace")

    async def _read_json(self, response: ClientResponse) -> Row:
        text = await self._read_text(response)
        return self._parse_or_raise(response.status, text, response.headers)

    async def _iter_events(self, api: Api, response: ClientResponse) -> AsyncIterator[Row]:
        async for data in _iter_event_data(self._iter_chunks(response)):
            if data == "[DONE]":
                return
            event = self._parse_or_raise(200, data, {})
            # The gate would otherwise report a failed stream as an empty reply.
            if self.gated and (error := api.find_stream_error(event)):
                message = str(error.get("message") or INVALID_RESPONSE_MESSAGE)
                raise HttpError(502, self.connection.redact_secrets(message))
            yield event

    @asynccontextmanager
    async def call_api(
        self, api: Api, raw_body: bytes, request: Row
    ) -> AsyncIterator[UpstreamResponse]:
        # aiohttp warns about plain `bytes` over 1 MiB, but not about a `Payload`.
        payload = aiohttp.BytesPayload(raw_body, content_type="application/json")
        async with self.open("POST", api.path, data=payload) as response:
            headers = filter_response_headers(response.headers)
            if response.content_type == "text/event-stream":
                yield UpstreamResponse(self._iter_events(api, response), headers)
            else:
                yield UpstreamResponse(await self._read_json(response), headers)

    async def list_models(self) -> Row:
        async with self.open("GET", "/models") as response:
            text = await self._read_text(response)
        if text.lstrip().startswith("[") and parse_body(text) is None:  # Together's bare array.
            text = f'{{"object": "list", "data": {text}}}'
        return self._parse_or_raise(response.status, text, response.headers)

    async def check_health(self) -> str | None:
        """Return why the upstream cannot serve requests at present, or None if it can."""
        status = await self._fetch_status("GET", "/models")
        if status in (401, 403):
            # Some endpoints reject /models for a key that chat accepts. An empty request is free.
            chat_status = await self._fetch_status("POST", "/chat/completions", json={})
            status = chat_status if chat_status < 500 else 200
        is_failing = status in (401, 403) or status >= 500  # Some endpoints have no /models.
        return f"the upstream returns HTTP {status}" if is_failing else None

    async def _fetch_status(self, method: str, path: str, **options: Any) -> int:
        try:
            async with self.open(method, path, timeout=HEALTH_TIMEOUT, **options) as response:
                return response.status
        except HttpError as error:
            return error.status

    async def close(self) -> None:
        await self.connection.close()


async def _iter_event_data(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    """Yield the data of each server-sent event. Unlike aiohttp's reader, it has no line limit."""
    partial_line: list[bytes] = []
    data_lines: list[str] = []
    async for chunk in chunks:
        *line_endings, remainder = chunk.split(b"\n")
        for line_ending in line_endings:
            line = b"".join([*partial_line, line_ending]).decode(errors="replace").rstrip("\r")
            partial_line.clear()
            if line.startswith("data:"):
                data_lines.append(line.removeprefix("data:").strip())
            elif not line:
                if any(data_lines):
                    yield "\n".join(data_lines)
                data_lines = []
        partial_line.append(remainder)

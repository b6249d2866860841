"""Authentication, body size limits, cancellation and metrics, for every route."""

import asyncio
import hmac
import ipaddress
import time
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import limits
from .http import HttpError
from .page import STATIC_FILES
from .prometheus import Metrics

PUBLIC_PATHS = (*STATIC_FILES, "/health")
SECURITY_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    ),
]
RECORD_ROUTES = ("/v1/score", "/v1/ask")
UPLOAD_ROUTES = ("/v1/uploads", "/v1/files")
CLIENT_CLOSED_STATUS = 499
BODY_TIMEOUT_SECONDS = 60


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


class RequestMiddleware:
    def __init__(self, app: ASGIApp, api_key: str | None, metrics: Metrics) -> None:
        self.app, self.api_key, self.metrics = app, api_key, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start_time, status = time.perf_counter(), CLIENT_CLOSED_STATUS

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        try:
            self._authorize_request(Headers(scope=scope), scope["path"])
            if (body := await _read_body(receive, _get_body_limit(scope["path"]))) is not None:
                await self._run_until_disconnect(scope, body, receive, send_with_headers)
        except HttpError as error:
            await error.to_response()(scope, receive, send_with_headers)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(route, status).inc()
            self.metrics.request_seconds.labels(route).observe(time.perf_counter() - start_time)

    def _authorize_request(self, headers: Headers, path: str) -> None:
        host = headers.get("host", "").lower()
        try:
            hostname = urlsplit(f"//{host}").hostname
            origin = urlsplit(headers["origin"]).netloc.lower() if "origin" in headers else host
        except ValueError:
            raise HttpError(400, "the Host or Origin header is malformed") from None
        # Without a key the server listens on loopback, so another hostname means DNS rebinding.
        if not self.api_key and not is_loopback(hostname):
            raise HttpError(403, "without EIGENDOUBT_SERVE_KEY, the Host header must be localhost")
        if origin != host:
            raise HttpError(403, "cross-origin requests are not allowed: Origin must match Host")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if self.api_key and path not in PUBLIC_PATHS:
            is_valid = hmac.compare_digest(token.strip().encode("latin-1"), self.api_key.encode())
            if scheme.lower() != "bearer" or not is_valid:
                challenge = {"WWW-Authenticate": "Bearer"}
                raise HttpError(401, "send the service's API key as a bearer token", challenge)

    async def _run_until_disconnect(
        self, scope: Scope, body: bytes, receive: Receive, send: Send
    ) -> None:
        """Run the app on `body`, and cancel it if the client disconnects."""
        messages: asyncio.Queue[Message] = asyncio.Queue()
        messages.put_nowait({"type": "http.request", "body": body})
        app_task = asyncio.ensure_future(self.app(scope, messages.get, send))
        disconnect_task = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([app_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            disconnect_task.cancel()
            app_task.cancel()
        with suppress(asyncio.CancelledError):
            await app_task


def _get_body_limit(path: str) -> int:
    """Return the maximum size in bytes of a request body for `path`."""
    if path.startswith(UPLOAD_ROUTES):
        return limits.MAX_UPLOAD_BYTES
    is_proxied = path.startswith("/v1/") and path not in RECORD_ROUTES
    return limits.MAX_PROXIED_BYTES if is_proxied else limits.MAX_REQUEST_BYTES


async def _read_body(receive: Receive, max_bytes: int) -> bytes | None:
    """Return the request body, or None if the client disconnected while sending it."""
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += message.get("body", b"")
                if len(body) > max_bytes:
                    raise HttpError(413, f"the request body exceeds {max_bytes >> 20} MiB")
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise HttpError(408, f"the request body timed out after {BODY_TIMEOUT_SECONDS} s") from None
    return None

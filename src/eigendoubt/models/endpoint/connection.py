"""One endpoint's URL, key and concurrency limit. All HTTP retries happen here."""

import asyncio
import random
import re
import time
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp

from ...errors import DoubtError, SetupError
from ...utils.redaction import find_body_secrets, find_url_secrets, redact_text, redact_url
from .auth import create_tls_context, get_api_key, get_proxy_url, validate_headers
from .chat_api import find_error, parse_body, parse_retry_delay
from .responses_api import convert_to_completion, convert_to_responses_request

MAX_ATTEMPTS = 8
CONNECT_TIMEOUT_SECONDS = 10
INITIAL_BACKOFF_SECONDS = 0.25
FIELD_ERROR = re.compile(r"\b(logprobs|seed|top_p|temperature|parameters?)\b", re.I)
QUOTA_EXHAUSTED_ERROR = re.compile(
    r"insufficient_quota|billing_hard_limit|spend(ing)? (cap|limit)|PerDay", re.I
)
PER_MINUTE_LIMIT_ERROR = re.compile(r"token-limit|Allocated quota|per.minute|\b[RT]PM\b", re.I)


class RequestRejectedError(DoubtError):
    """The endpoint rejected this request body."""


class FatalRejectionError(RequestRejectedError, SetupError):
    """A rejection that ends the run, unless omitting a field resolves it."""


class Retry(NamedTuple):
    cause: str
    retry_after: float | None = None  # Seconds, if the endpoint specified them.


class Connection:
    def __init__(
        self,
        url: str,
        key_variable: str,
        concurrency: int,
        timeout: float,
        other_secrets: Iterable[str] = (),
        headers: Mapping[str, str] = {},
    ) -> None:
        parts = urlsplit(url)
        self._headers = validate_headers(headers)
        if "Authorization" in self._headers:  # aiohttp rejects it with a password in the URL.
            parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
        elif not parts.username and (key := get_api_key(url, key_variable)):
            self._headers["Authorization"] = f"Bearer {key}"
        self._url_parts, self._proxy = parts, get_proxy_url(url)
        self._secrets = [*find_body_secrets(self._headers, is_secret=True), *other_secrets]
        self._secrets += [*find_url_secrets(url), *find_url_secrets(self._proxy or "")]
        self.name, self.key_variable, self.timeout = redact_url(url), key_variable, timeout
        self._slots = asyncio.Semaphore(concurrency)
        self._last_success_time = 0.0
        self._resume_times: dict[str, float] = {}  # By model: when its `Retry-After` ends.
        self._accepts_n = False

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=create_tls_context() or True),
            timeout=aiohttp.ClientTimeout(total=self.timeout, sock_connect=CONNECT_TIMEOUT_SECONDS),
            proxy=self._proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def copy_without_session(self) -> "Connection":
        """Return a copy for another event loop: a session is bound to the loop that created it."""
        connection = copy(self)
        connection.__dict__.pop("_session", None)
        return connection

    def open_request(self, method: str, path: str, **options: Any) -> Any:
        """Send a request without retries. Ignore redirects, which could leak the prompt."""
        url = self._url_parts._replace(path=self._url_parts.path.rstrip("/") + path).geturl()
        # Set per request, because aiohttp copies session headers onto a proxy's CONNECT request.
        headers = {name.title(): value for name, value in options.pop("headers", {}).items()}
        headers |= self._headers
        return self._session.request(method, url, headers=headers, allow_redirects=False, **options)

    def redact_secrets(self, text: str) -> str:
        return redact_text(text, self._secrets)

    async def post_completion(
        self, model: str, build_body: Callable[[], dict[str, Any]], start_time: float | None = None
    ) -> dict[str, Any]:
        """Post `build_body()`, called after a slot is acquired so that it uses the latest state.

        The timeout runs from `start_time`, or from now. Each successful response restarts the wait
        for a slot, so a progressing queue causes no timeouts, and a stalled one fails as a whole.
        """
        queue_time = start_time or time.monotonic()
        deadline = queue_time + self.timeout
        for attempt in count(1):
            deadline = await self._acquire_slot(model, queue_time, deadline)
            try:
                outcome = await self._send_attempt(build_body(), attempt, deadline)
            finally:
                self._slots.release()
            if isinstance(outcome, dict):
                self._last_success_time = time.monotonic()
                return outcome
            cause, retry_after = outcome
            if retry_after is None:
                delay = random.uniform(0.5, 1) * INITIAL_BACKOFF_SECONDS * 2 ** (attempt - 1)
            else:
                delay = max(0, retry_after) + random.uniform(0, INITIAL_BACKOFF_SECONDS)
            if (attempt >= MAX_ATTEMPTS and not retry_after) or time.monotonic() + delay > deadline:
                raise DoubtError(f"request to {self.name} failed after {attempt} attempts: {cause}")
            if retry_after and retry_after > 1:  # Pause all of this model's requests.
                resume_time = time.monotonic() + retry_after
                self._resume_times[model] = max(self._resume_times.get(model, 0), resume_time)
            await asyncio.sleep(delay)
            queue_time = time.monotonic()
        raise AssertionError

    async def _acquire_slot(self, model: str, queue_time: float, deadline: float) -> float:
        """Acquire a slot once `model` is not rate-limited, and return the extended `deadline`.

        A rate-limited request holds no slot while it sleeps, so it blocks only `model`.
        """
        while True:
            await self._slots.acquire()
            deadline += max(0, self._last_success_time - queue_time)
            now, resume_time = time.monotonic(), self._resume_times.get(model, 0)
            if resume_time <= now < deadline:
                return deadline
            self._slots.release()
            if max(now, resume_time) >= deadline:
                awaited = f"the rate limit of {model}" if resume_time > now else "a connection slot"
                raise DoubtError(
                    f"{self.name} timed out waiting for {awaited} (timeout={self.timeout:g} s)"
                )
            await asyncio.sleep(resume_time - now)
            queue_time = time.monotonic()

    async def _send_attempt(
        self, request: dict[str, Any], attempt: int, deadline: float
    ) -> dict[str, Any] | Retry:
        """Return the response as a chat completion, or a `Retry` after a transient failure."""
        path, payload = "/chat/completions", request
        if "input" in request:
            path, payload = "/responses", convert_to_responses_request(request)
        try:
            async with (
                asyncio.timeout(deadline - time.monotonic()),
                self.open_request("POST", path, json=payload) as response,
            ):
                text = await response.text("utf-8", "replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = self.redact_secrets(str(error) or "the request timed out")
            is_unreachable = isinstance(
                error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            )
            if is_unreachable and not self._last_success_time and attempt >= 3:
                raise SetupError(f"cannot reach {self.name}: {cause}") from None
            return Retry(cause)
        body = parse_body(text)
        has_n = "n" in request
        if not (failure := find_error(response.status, text, body)):
            self._accepts_n |= has_n
            body = convert_to_completion(body) if body and "input" in request else body
            return body if body and body.get("choices") else Retry("the response has no choices")
        status, message = failure
        cause = f"HTTP {status}: {' '.join(self.redact_secrets(message).split())[:400]}"
        # Older llama.cpp rejects `n` with a 500. A transient error rarely occurs four times.
        is_persistent = attempt >= 4 or "choice" in message
        if status == 500 and has_n and is_persistent and not self._accepts_n:
            raise RequestRejectedError(f"{self.name} returned {cause}")
        retry = Retry(cause, parse_retry_delay(response.headers, text))
        return self._classify_error(status, retry, text, attempt)

    def _classify_error(self, status: int, retry: Retry, text: str, attempt: int) -> Retry:
        """Return the `Retry` for an HTTP error, or raise if the error is permanent."""
        description = f"{self.name} returned {retry.cause}"
        is_field_error = status in (403, 404) and FIELD_ERROR.search(retry.cause)
        if status == 403 and self._last_success_time:  # The key is valid: fail only this request.
            raise (RequestRejectedError if is_field_error else DoubtError)(description)
        error_class = FatalRejectionError if is_field_error else SetupError
        if status in (401, 403):
            raise error_class(f"{description}. Check {self.key_variable}")
        if status == 404 or status < 400:
            raise error_class(f"{description}. Check the URL and the model's name")
        # DashScope reports its per-minute limit with the same code as an exhausted quota.
        may_be_transient = (
            self._last_success_time
            or retry.retry_after is not None
            or PER_MINUTE_LIMIT_ERROR.search(text)
        )
        is_quota_error = status == 429 and "insufficient_quota" in text
        if is_quota_error and may_be_transient and attempt < MAX_ATTEMPTS:
            return Retry(retry.cause, retry.retry_after or 40 * INITIAL_BACKOFF_SECONDS)
        if (status == 402 and retry.retry_after is None) or QUOTA_EXHAUSTED_ERROR.search(text):
            raise SetupError(f"{description}. The quota is exhausted, so a retry would fail")
        if status in (402, 408, 409, 429) or status >= 500:
            return retry
        raise RequestRejectedError(description)

    async def close(self) -> None:
        if session := self.__dict__.pop("_session", None):
            await session.close()

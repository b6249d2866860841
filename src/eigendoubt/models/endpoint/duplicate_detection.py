"""Distinguishing a confident model from an endpoint that duplicates or caches its replies."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from cachetools import FIFOCache

from ...errors import SetupError
from ...schema.completion import Reply, Request
from ...schema.reasoning import strip_reasoning
from ...utils.digest import compute_digest
from .request_fields import TOKEN_LIMIT_FIELDS

VARIATION_PROBE_PROMPT = (
    "Make up one absurd sentence of about ten words. Pick every word at random."
)
# A probe's result expires after this many suspect requests, or this many seconds.
PROBE_TTL_REQUESTS, PROBE_TTL_SECONDS = 20, 60
MIN_PROBE_TOKENS = 32
# These fields would prevent the probe's replies from varying, or trigger a needless search.
CONSTRAINING_FIELD_PREFIXES = (
    *("response_format", "structured_outputs", "guided_", "grammar", "json_schema", "logit_bias"),
    *("tool", "parallel_tool_calls", "function", "stop", "prediction"),
    *("web_search_options", "data_sources", "plugins"),
    *("text", "previous_response_id", "max_tool_calls", "include"),
)


@dataclass(frozen=True)
class ParsedResponse:
    """The replies in one response, its id, and the sample index of its first reply."""

    replies: list[Reply]
    id: object = None
    first_index: int = 0

    @property
    def texts(self) -> list[str]:
        """The texts that contain an answer. They include reasoning: only it may vary."""
        return [reply.text for reply in self.replies if strip_reasoning(reply.text)]


class DuplicateDetector:
    """When samples are identical, probes the endpoint with a prompt whose replies must vary."""

    def __init__(self, url: str, generate: Callable[[Request], Awaitable[ParsedResponse]]) -> None:
        self._url, self._generate = url, generate
        self.duplicates_choices = False
        self._probe: asyncio.Future[bool] | None = None
        self._remaining_requests, self._expiry_time = 0, 0.0
        self._reuses_ids = False
        self._first_indices: FIFOCache[bytes, int] = FIFOCache(8192)

    async def verify_independence(
        self, request: Request, responses: Sequence[ParsedResponse]
    ) -> bool:
        """Return False if the samples are identical and the probe is inconclusive.

        Raises `SetupError` if the probe shows that the endpoint repeats its replies.
        """
        answered = [response for response in responses if response.texts]
        prompt_key = compute_digest(request.messages).hex()
        text_repeats = [self._is_repeat(response, prompt_key) for response in answered]
        id_repeats = [self._is_repeat(r, prompt_key, r.id) for r in answered if r.id]
        texts = [text for response in answered for text in response.texts]
        if not (any(text_repeats) or (len(texts) > 1 and len(set(texts)) == 1)):
            return True
        self._remaining_requests -= 1
        is_expired = self._remaining_requests < 0 or time.monotonic() > self._expiry_time
        is_expired |= any(id_repeats) and not self._reuses_ids
        if self._probe is None or (self._probe.done() and (is_expired or self._probe.exception())):
            self._remaining_requests = PROBE_TTL_REQUESTS
            self._expiry_time = time.monotonic() + PROBE_TTL_SECONDS
            self._probe = asyncio.ensure_future(self._run_probe(request, answered[0].id))
        return await asyncio.shield(self._probe)

    def _is_repeat(self, response: ParsedResponse, *key_parts: object) -> bool:
        """Record the response's texts, and return whether they recently came at another index."""
        key = compute_digest(response.texts, *key_parts)
        return self._first_indices.setdefault(key, response.first_index) != response.first_index

    async def _run_probe(self, suspect_request: Request, suspect_id: object) -> bool:
        """Send the probe twice. Return True if the replies differ, and False if inconclusive."""
        probe = _build_probe_request(suspect_request)
        # Sequential, so that a cache already has the first response when the second is requested.
        first, second = [await self._generate(replace(probe, first=index)) for index in (3, 6)]
        if not (first.texts and second.texts):
            return False
        if len(first.texts) > 1 and len(set(first.texts)) == len(set(second.texts)) == 1:
            self.duplicates_choices = True
        texts_differ = set(first.texts) != set(second.texts)
        # A few words can repeat by coincidence. A sentence or a unique response id cannot.
        is_conclusive = len(first.texts[0].split()) >= 4 or first.id == second.id != suspect_id
        if is_conclusive and not texts_differ:
            raise SetupError(
                f"{self._url} returns the same reply to repeated requests, so its samples "
                "would look certain. Turn off its cache, fixed seed or greedy decoding"
            )
        self._reuses_ids = first.id == second.id
        return texts_differ


def _build_probe_request(request: Request) -> Request:
    fields = {
        name: value
        for name, value in (request.form or {}).items()
        if not name.startswith(CONSTRAINING_FIELD_PREFIXES)
    }
    for name in TOKEN_LIMIT_FIELDS:
        if type(fields.get(name)) is int:  # A very low limit would leave too little text to vary.
            fields[name] = max(fields[name], MIN_PROBE_TOKENS)
    return replace(
        request,
        messages=[{"role": "user", "content": VARIATION_PROBE_PROMPT}],
        count=3,
        temperature=1.0,
        seed=None,
        logprobs=False,
        form=fields,
    )

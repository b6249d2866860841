"""Caching, batching and reply validation for any sampler."""

import asyncio
import inspect
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

from .. import limits
from ..errors import DoubtError
from ..schema.completion import Reply, Request, Sampler, sanitize_logprobs
from ..schema.messages import extract_text
from ..schema.reasoning import has_reasoning, strip_reasoning
from ..utils.cache import Cache
from ..utils.digest import compute_digest
from ..utils.unicode import replace_surrogates
from .batching import Batcher, Scheduler
from .local.hub import HubModel

MAX_BATCH_REQUESTS = 24
MAX_BATCH_CHARACTERS = 2**18  # About `MAX_BATCH_REQUESTS` requests with the default settings.
CHARACTERS_PER_TOKEN = 4


class CachedReply(Reply):
    """A reply that was read from the cache."""


class CachedSampler:
    def __init__(self, sampler: Sampler, cache: Cache | None, scheduler: Scheduler) -> None:
        self.model, self._cache, self._scheduler = sampler, cache, scheduler
        self._is_async = inspect.iscoroutinefunction(sampler.sample)
        self._batcher = Batcher(
            self._generate_batch,
            scheduler,
            "Sampling",
            max_items=MAX_BATCH_REQUESTS,
            max_characters=MAX_BATCH_CHARACTERS,
            get_length=_estimate_max_characters,
        )

    async def __call__(self, request: Request) -> list[Reply]:
        cached = await self.load_cached(request)
        missing_requests = build_missing_requests(request, cached)
        groups = await asyncio.gather(*map(self.generate_uncached, missing_requests))
        generated: dict[int, Reply] = {}
        for missing_request, group in zip(missing_requests, groups, strict=True):
            generated.update(enumerate(group, missing_request.first))
        replies = [reply or generated[index] for index, reply in enumerate(cached, request.first)]
        if generated and self._cache:
            await self._scheduler.run_on_cache_thread(
                self._write_cache, self._cache, request, generated, replies
            )
        return replies

    async def load_cached(self, request: Request) -> list[Reply | None]:
        """Return each cached reply of `request` with zero token counts, or None for a miss."""
        if not self._cache:
            return [None] * request.count
        return await self._scheduler.run_on_cache_thread(self._read_cache, self._cache, request)

    def _read_cache(self, cache: Cache, request: Request) -> list[Reply | None]:
        # A local model's identity fixes its weights. Other models may change under the same name.
        max_age = math.inf if isinstance(self.model, HubModel) else limits.SAMPLE_TTL_SECONDS
        key = self.compute_cache_key(request)
        replies = load_replies(cache, key, request.first, request.count, max_age)
        if should_cache_empty_replies(request.first, replies):
            return replies
        return [reply if reply and not reply.failed else None for reply in replies]

    def _write_cache(
        self,
        cache: Cache,
        request: Request,
        generated: Mapping[int, Reply],
        all_replies: Sequence[Reply],
    ) -> None:
        cache_empty = should_cache_empty_replies(request.first, all_replies)
        # A failed request yields an empty reply with the error as its note, and is never cached.
        non_error_notes = {None, *(r.note for r in all_replies if r.cut_off or not r.failed)}
        cacheable = {
            index: reply
            for index, reply in generated.items()
            if not reply.failed or (cache_empty and reply.note in non_error_notes)
        }
        store_replies(cache, self.compute_cache_key(request), cacheable)

    def compute_cache_key(self, request: Request) -> str:
        """Return the key that all replies to `request` share. Each entry adds its index."""
        return compute_digest(
            self.model.identity,
            getattr(self.model, "extra_body", None),
            request.messages,
            *([request.form] if request.form else []),
            (request.temperature, request.top_p, request.top_k, request.max_tokens),
            (request.seed, request.purpose),
        ).hex()

    async def generate_uncached(self, request: Request) -> list[Reply]:
        generate: Any = self.model.sample if self._is_async else self._batcher
        [replies] = await generate([request])
        if len(replies) != request.count:
            raise DoubtError(
                f"the sampler returned {len(replies)} replies for count={request.count}"
            )
        return [normalize_reply(r if isinstance(r, Reply) else Reply(r or "")) for r in replies]

    def _generate_batch(self, requests: list[Request]) -> Sequence[Any]:
        groups: Any = self.model.sample(requests)
        if len(groups) != len(requests):
            raise DoubtError(
                f"the sampler returned {len(groups)} lists of replies for {len(requests)} requests"
            )
        return groups


def _estimate_max_characters(request: Request) -> int:
    prompt_length = sum(len(extract_text(message)) for message in request.messages)
    return prompt_length + CHARACTERS_PER_TOKEN * request.count * request.max_tokens


def build_missing_requests(request: Request, replies: Sequence[Reply | None]) -> list[Request]:
    """Return one request for each run of consecutive None values in `replies`."""
    requests, first = [], request.first
    for is_missing, run in groupby(reply is None for reply in replies):
        count = len(list(run))
        if is_missing:
            requests.append(replace(request, first=first, count=count))
        first += count
    return requests


def should_cache_empty_replies(first_index: int, replies: Sequence[Reply | None]) -> bool:
    """Return False if the record may fail for lack of usable `replies`, so that a rerun retries."""
    usable = [reply for reply in replies if reply and not reply.failed]
    is_later_round = first_index > 0 and len(replies) > 1
    return is_later_round or (len(usable) >= 2 and not all(reply.cut_off for reply in usable))


def load_replies(
    cache: Cache, key: str, first: int, count: int, max_age: float = limits.SAMPLE_TTL_SECONDS
) -> list[Reply | None]:
    """Return `count` stored replies from index `first`, with zero token counts; None for a miss."""
    keys = [compute_digest("sample", key, index) for index in range(first, first + count)]
    zero_usage = {"prompt_tokens": 0, "completion_tokens": 0}
    return [
        CachedReply(**json.loads(value) | zero_usage) if value else None
        for value in cache.get(keys, max_age)
    ]


def store_replies(cache: Cache, key: str, replies: Mapping[int, Reply]) -> None:
    entries = {
        compute_digest("sample", key, index): json.dumps(asdict(reply)).encode()
        for index, reply in replies.items()
    }
    cache.put("sample", entries)


def normalize_reply(reply: Reply) -> Reply:
    """Return `reply` as valid Unicode, without reasoning, and truncated to the length limit."""
    text = replace_surrogates(reply.text).strip()
    logprobs = None if has_reasoning(text) else sanitize_logprobs(reply.logprobs)
    while has_reasoning(text):  # The stored text must equal the text that is assessed.
        text = strip_reasoning(text)
    return replace(
        reply,
        text=text[: limits.MAX_ANSWER_CHARACTERS],
        logprobs=logprobs,
        cut_off=reply.cut_off or len(text) > limits.MAX_ANSWER_CHARACTERS,
    )

"""One round of a Batch API run: the pipeline runs on cached replies, and calls no endpoint.

A record that needs uncached replies stops, and reports the requests for them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from ..errors import SetupError
from ..models.cached_sampler import build_missing_requests
from ..models.endpoint.request_fields import RequestBodyBuilder
from ..models.endpoint.sampler import MAX_CHOICES_PER_REQUEST, EndpointSampler
from ..models.registry import ModelRegistry
from ..pipeline import Engine, ModelSession, Outcome, Plan
from ..schema.completion import Reply, Request
from ..schema.record import Row
from ..schema.validation import to_row
from ..settings import DEFAULT_SAMPLES
from ..utils import redaction
from ..utils.cache import Cache
from ..utils.concurrency import yield_to_event_loop
from .batch_files import JOB_DIGITS, BatchRequest, RequestId, load_rejected_fields


class RepliesPendingError(Exception):
    """Stops a record that needs replies from a later round.

    It is not a `DoubtError`, because some steps recover from those.
    """


class BatchSession(ModelSession):
    """Serves endpoint requests from the cache, and collects the misses in `pending_requests`."""

    def __init__(self, models: ModelRegistry, job: str, has_samples: bool) -> None:
        super().__init__(models)
        if not has_samples:  # Adaptive sampling would need a batch, up to a day, per round.
            self.settings = replace(self.settings, samples=self.settings.samples or DEFAULT_SAMPLES)
        self.pending_requests: list[BatchRequest] = []
        self._job, self._active_lookups = job[:JOB_DIGITS], 0

    async def generate(self, role: str, request: Request) -> list[Reply]:
        sampler = self.models.get_sampler(role)
        if not isinstance(model := sampler.model, EndpointSampler):
            return await super().generate(role, request)
        self._active_lookups += 1
        try:
            cached = await sampler.load_cached(request)
        finally:
            self._active_lookups -= 1
        if not (missing_requests := build_missing_requests(request, cached)):
            replies = [reply for reply in cached if reply]
            self.usage.record_replies(role, model.identity, replies)
            return replies
        key, cache = sampler.compute_cache_key(request), self.models.cache
        rejected_fields = load_rejected_fields(cache, key) if cache else []
        for part in chain.from_iterable(map(_split_request, missing_requests)):
            request_id = RequestId(self._job, key, part.first, part.count)
            body = _build_body(model, part, rejected_fields)
            self.pending_requests.append(BatchRequest(model.identity, request_id, body))
        # Raising cancels the record's other requests, which belong in this round too.
        await yield_to_event_loop()
        while self._active_lookups:
            await self.models.scheduler.run_on_cache_thread(lambda: None)  # Await the lookups.
            await yield_to_event_loop()
        raise RepliesPendingError


def _split_request(request: Request) -> Iterator[Request]:
    for offset in range(0, request.count, MAX_CHOICES_PER_REQUEST):
        yield replace(
            request,
            first=request.first + offset,
            count=min(MAX_CHOICES_PER_REQUEST, request.count - offset),
        )


def _build_body(model: EndpointSampler, request: Request, rejected_fields: list[str]) -> Row:
    # If the user set max_completion_tokens, a rejection of max_tokens would waste a round.
    omitted_fields = ["max_tokens"] if "max_completion_tokens" in model.extra_body else []
    return RequestBodyBuilder(model.model, model.extra_body).build(
        request, 0, omitted_fields + rejected_fields
    )


def get_batch_cache(engine: Engine) -> Cache:
    """Return the cache for replies. Raise `SetupError` if the settings preclude a batch."""
    settings = engine.settings
    role_urls = (settings.clarifier_base_url, settings.verifier_base_url, settings.checker_base_url)
    if not settings.base_url and (settings.model or not any(role_urls)):
        raise SetupError("a batch needs --model and the --base-url that it will be sent to")
    if any(redaction.find_body_secrets(settings.extra_body)):
        raise SetupError("--extra-body holds a secret, which must not be written to a request file")
    if not engine.models.cache:
        raise SetupError("a batch's replies are kept in the cache, so omit --no-cache")
    return engine.models.cache


def run_batch_round(
    engine: Engine, plan: Plan, job: str, records: Iterable[tuple[int, object]]
) -> Iterator[tuple[int, Outcome | list[BatchRequest]]]:
    """Yield each record's index, in order, with its outcome or its pending requests."""

    async def assess_record(
        indexed_record: tuple[int, object],
    ) -> tuple[int, Outcome | list[BatchRequest]]:
        index, item = indexed_record
        session = BatchSession(engine.models, job, bool(to_row(item).get("samples")))
        outcome = await engine.assess(item, plan, session=session)
        return index, session.pending_requests or outcome

    return engine.loop.map_concurrently(assess_record, records, engine.max_in_flight)

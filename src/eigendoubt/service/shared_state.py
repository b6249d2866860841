"""The state that all requests share: the engine, readiness, and the pending work."""

import asyncio
import gc
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from .. import limits
from ..pipeline import Engine, Outcome, Plan, RelayedRequest
from .apis import API_CLASSES
from .exchange_log import ExchangeLog
from .gate import DEFAULT_REFUSAL
from .http import HttpError
from .local_upstream import LocalUpstream
from .policy import Policy
from .prometheus import Metrics
from .result_store import ResultStore
from .unnamed import NO_MODEL_MESSAGE, UNNAMED
from .upstream import RemoteUpstream
from .warm_up import warm_up_models

HEALTH_TTL_SECONDS = 5
SHADOW_DRAIN_TIMEOUT_SECONDS = 5
MAX_CACHED_ENGINES = 16
LOADING_MESSAGE = "the models are loading"


class Service:
    """Confined to the server's event loop, except `assess`, which runs on the engine's."""

    def __init__(self, engine: Engine, policy: Policy) -> None:
        self.policy, self.metrics, self.results = policy, Metrics(), ResultStore()
        self.apis = [api_class(policy.refusal or DEFAULT_REFUSAL) for api_class in API_CLASSES]
        self.log = ExchangeLog(policy.log) if policy.log else None
        connection = getattr(engine.models.get_sampler("model").model, "connection", None)
        self.upstream = (
            RemoteUpstream(connection, policy.gate) if connection else LocalUpstream(engine)
        )
        self.has_default_model = engine.settings.model != UNNAMED
        self.engine = engine if self.has_default_model else engine.without_model(NO_MODEL_MESSAGE)
        self._get_model_engine = lru_cache(MAX_CACHED_ENGINES)(engine.for_model)
        self.is_ready = False
        self._reserved_count = 0  # Records that a client is waiting for.
        self._shadow_task_bytes: dict[asyncio.Task[Any], int] = {}
        self.metrics.pending_records.set_function(self._count_pending_records)
        self._health_error: str | None = None
        self._health_expiry = 0.0

    async def load_models(self) -> None:
        await self.engine.loop.run_async(warm_up_models(self.engine, self.policy.check_ambiguity))
        gc.freeze()  # A full collection would traverse the models' objects and pause all threads.
        self.is_ready = True

    async def check_health(self) -> str | None:
        """Return why the service cannot score at present, or None if it can."""
        if not self.is_ready:
            return LOADING_MESSAGE
        if (now := time.monotonic()) > self._health_expiry:
            self._health_error = await self.upstream.check_health()
            self._health_expiry = now + HEALTH_TTL_SECONDS
        return self._health_error

    def _count_pending_records(self) -> int:
        return self._reserved_count + len(self._shadow_task_bytes)

    @contextmanager
    def reserve_capacity(self, record_count: int) -> Iterator[None]:
        """Count the records as pending. Raises a 503 while loading, and a 429 at capacity."""
        if not self.is_ready:
            raise HttpError(503, LOADING_MESSAGE, {"Retry-After": "5"})
        max_pending = self.policy.max_pending
        if self._reserved_count and self._reserved_count + record_count > max_pending:
            raise HttpError(429, f"the service is at capacity (--max-pending {max_pending})")
        self._reserved_count += record_count
        try:
            yield
        finally:
            self._reserved_count -= record_count

    def has_shadow_capacity(self, request_bytes: int) -> bool:
        return (
            self.is_ready
            and sum(self._shadow_task_bytes.values()) + request_bytes <= limits.MAX_SHADOW_BYTES
            and self._count_pending_records() < self.policy.max_pending
        )

    def start_shadow_task(self, coroutine: Coroutine[Any, Any, Any], request_bytes: int) -> None:
        """Run an assessment that no client is waiting for."""
        task = asyncio.create_task(coroutine)
        self._shadow_task_bytes[task] = request_bytes
        task.add_done_callback(self._shadow_task_bytes.pop)

    def get_engine(self, model: str | None) -> Engine:
        """Return the engine that samples `model`: a reply is compared with its own model only."""
        is_local = isinstance(self.upstream, LocalUpstream)
        if not model or model == self.engine.settings.model or is_local:
            return self.engine
        return self._get_model_engine(model)

    async def assess(
        self,
        item: object,
        plan: Plan,
        relayed: RelayedRequest | None = None,
        model: str | None = None,
    ) -> Outcome:
        """Return the outcome of `item`, and update the metrics."""
        outcome = await self.get_engine(model).assess(item, plan, relayed)
        fields = outcome.added_fields
        verdict_label = "error" if "error" in fields else fields.get("verdict", "none")
        self.metrics.verdicts.labels(verdict_label).inc()
        self.metrics.tokens.inc(max(0, sum(fields["run"].get("tokens", {}).values())))
        return outcome

    async def close(self) -> None:
        if self._shadow_task_bytes:
            await asyncio.wait(self._shadow_task_bytes, timeout=SHADOW_DRAIN_TIMEOUT_SECONDS)
        for task in self._shadow_task_bytes:
            task.cancel()
        await self.upstream.close()
        if self.log:
            self.log.close()

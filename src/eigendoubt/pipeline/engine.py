"""The pipeline's entry point for the library, the command, the service and evaluation."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import NoReturn

from ..decision.calibration import Calibration
from ..errors import DoubtError
from ..models.batching import RECORD_PRIORITY, RecordPriority
from ..models.registry import ModelRegistry
from ..utils.event_loop import EventLoopThread
from .assess import assess_record
from .estimation import RequestCounts, estimate_requests
from .outcome import Outcome
from .plan import Methods, Plan, make_plan
from .session import ModelSession
from .state import RelayedRequest

log = logging.getLogger("eigendoubt")
MAX_LOGGED_NOTES = 20


@dataclass(frozen=True)
class _UnavailableSampler:
    identity: str
    error_message: str

    async def sample(self, requests: object) -> NoReturn:
        raise DoubtError(self.error_message)


class Engine:
    """Owns the models, the calibration, and the event loop on which records are assessed."""

    def __init__(
        self,
        models: ModelRegistry,
        calibration: Calibration | None,
        loop: EventLoopThread,
        explicit_settings: frozenset[str] = frozenset(),
    ) -> None:
        """`explicit_settings` names the settings that the user set."""
        self.models, self.settings, self.calibration = models, models.settings, calibration
        self.loop, self.explicit_settings = loop, explicit_settings
        # Enough records to fill a batch, or an endpoint's connections while others are checked.
        self.max_in_flight = max(64, 3 * self.settings.concurrency)
        self._priorities = count()
        self._logged_notes: set[str] = set()

    def make_plan(self, methods: Methods) -> Plan:
        return make_plan(methods, self.settings.params)

    def for_model(self, name: str) -> "Engine":
        """Return an engine that generates with the endpoint's model `name`."""
        return Engine(
            self.models.with_model(name), self.calibration, self.loop, self.explicit_settings
        )

    def without_model(self, error_message: str) -> "Engine":
        """Return an engine with no `model`: generating raises `DoubtError(error_message)`."""
        sampler = _UnavailableSampler(str(self.settings.model), error_message)
        settings = replace(self.settings, model=None, base_url=None, headers={})
        models = self.models.with_sampler(sampler, settings)
        return Engine(models, self.calibration, self.loop, self.explicit_settings)

    async def assess(
        self,
        item: object,
        plan: Plan,
        relayed: RelayedRequest | None = None,
        session: ModelSession | None = None,
    ) -> Outcome:
        """Return the outcome of `item`. It must run on the event loop of the models."""
        RECORD_PRIORITY.set(RecordPriority(next(self._priorities)))
        outcome = await assess_record(
            item, plan, session or ModelSession(self.models), self.calibration, relayed
        )
        for note in outcome.run.get("notes", ()):
            if note not in self._logged_notes and len(self._logged_notes) < MAX_LOGGED_NOTES:
                self._logged_notes.add(note)
                log.warning("%s", note)
        return outcome

    async def estimate_requests(self, item: object, plan: Plan) -> RequestCounts:
        """Return bounds on the language model requests that `assess` would send."""
        return await estimate_requests(item, plan, ModelSession(self.models), self.calibration)

    def assess_all(self, items: Iterable[object], plan: Plan) -> Iterator[Outcome]:
        """Yield each item's outcome, lazily and in input order."""
        return self.loop.map_concurrently(
            lambda item: self.assess(item, plan), items, self.max_in_flight
        )

    def assess_unordered(
        self, items: Iterable[tuple[int, object]], plan: Plan
    ) -> Iterator[tuple[int, Outcome]]:
        """Yield each item's index and outcome, in order of completion."""

        async def assess_item(item: tuple[int, object]) -> tuple[int, Outcome]:
            return item[0], await self.assess(item[1], plan)

        return self.loop.map_concurrently(assess_item, items, self.max_in_flight, ordered=False)

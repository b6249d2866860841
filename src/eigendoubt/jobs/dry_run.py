"""`--dry-run`: the range of request counts that a run needs, beyond what is cached."""

from collections.abc import Iterable
from functools import partial

from ..pipeline import Engine, Plan, RequestCounts


class RequestEstimate(RequestCounts):
    """The counts of a whole run. `str` gives the message that the command prints."""

    def __str__(self) -> str:
        count = f"{self.minimum:,}"
        if self.maximum > self.minimum:
            count += f" to {self.maximum:,}"
        text = (
            f"{self.record_count:,} records to score ({self.unusable_count:,} unusable): "
            f"{count} requests"
        )
        if self.maximum_without_n > self.maximum:
            text += f", or up to {self.maximum_without_n:,} if the endpoint does not take `n`"
        return f"{text}. Retries, and the checks that an endpoint's samples vary, are not counted."


def estimate_requests(engine: Engine, plan: Plan, items: Iterable[object]) -> RequestEstimate:
    total, estimate = RequestEstimate(), partial(engine.estimate_requests, plan=plan)
    for counts in engine.loop.map_concurrently(estimate, items, engine.max_in_flight):
        total.add(counts)
    return total

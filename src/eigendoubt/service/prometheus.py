"""The metrics at /metrics."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

LATENCY_BUCKETS = (0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 15, 60)


class Metrics:
    """Every label value comes from a fixed set, never from a request."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        common: dict[str, Any] = {"namespace": "eigendoubt", "registry": self.registry}
        self.requests = Counter("requests", "HTTP requests.", ["route", "status"], **common)
        self.request_seconds = Histogram(
            "request_seconds", "Request latency.", ["route"], buckets=LATENCY_BUCKETS, **common
        )
        self.verdicts = Counter("verdicts", "Records by verdict.", ["verdict"], **common)
        self.tokens = Counter("tokens", "Tokens used for assessment.", **common)
        self.withheld = Counter("withheld", "Replies that the gate withheld.", **common)
        self.shed = Counter("shed", "Replies that --shadow skipped under load.", **common)
        self.pending_records = Gauge("pending_records", "Records in progress.", **common)
        ProcessCollector(registry=self.registry)

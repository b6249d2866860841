"""An OpenTelemetry span per verdict, if OpenTelemetry is installed and configured."""

from collections.abc import Callable, Mapping

from ..schema.record import Row

try:
    from opentelemetry import propagate, trace
except ImportError:
    trace = None  # type: ignore[assignment]

SPAN_FIELDS = ("id", "judged", "verdict", "risk", "cause", "calibrated")  # None contains text.


def start_span(headers: Mapping[str, str]) -> Callable[[Row], None]:
    """Start a span in the client's trace, and return a function that ends it with a result."""
    if trace is None:
        return lambda result: None
    # An instrumented server has a current span, which is already in the client's trace.
    parent = None if trace.get_current_span().is_recording() else propagate.extract(headers)
    span = trace.get_tracer("eigendoubt").start_span("eigendoubt.judge", parent)

    def end_span(result: Row) -> None:
        names = [name for name in SPAN_FIELDS if result.get(name) is not None]
        span.set_attributes({f"eigendoubt.{name}": result[name] for name in names})
        span.end()

    return end_span

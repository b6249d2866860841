"""`serve --base-url` with no --model, where only each proxied request names one."""

from typing import Any

from ..decision.calibration import Calibration

UNNAMED = "(unnamed)"  # Settings wants a name beside a URL. This one is never sent.
NO_MODEL_MESSAGE = (
    "the service has no model to sample: send `answer` with `samples` or `passages`, "
    "or start it with --model"
)


def with_model(options: dict[str, Any]) -> dict[str, Any]:
    """The options for `Doubt`, with a stand-in where an endpoint's model has no name."""
    if not options.get("base_url") or options.get("model"):
        return options
    path = options.get("calibration")
    named = path and Calibration.load(path).settings.get("model")
    return options if named else options | {"model": UNNAMED}

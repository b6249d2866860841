"""Know when to trust a language model's answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import DoubtError

if TYPE_CHECKING:
    from .client import Doubt
    from .decision.calibration import Calibration
    from .evaluation.evaluate import Evaluation
    from .files.readers import read
    from .measures.definition import Evidence, measure
    from .models.protocols import Embedder, Entailer
    from .schema.completion import Reply, Request, Sampler
    from .schema.record import Record
    from .schema.result import Result
    from .settings import Settings

# Imported on first use, so that `--help` and `eigendoubt.measures` start quickly.
_MODULE_BY_NAME = {
    "Calibration": "decision.calibration",
    "Doubt": "client",
    "Embedder": "models.protocols",
    "Entailer": "models.protocols",
    "Evaluation": "evaluation.evaluate",
    "Evidence": "measures.definition",
    "Record": "schema.record",
    "Reply": "schema.completion",
    "Request": "schema.completion",
    "Result": "schema.result",
    "Sampler": "schema.completion",
    "Settings": "settings",
    "measure": "measures.definition",
    "read": "files.readers",
}
__all__ = [
    "Calibration",
    "Doubt",
    "DoubtError",
    "Embedder",
    "Entailer",
    "Evaluation",
    "Evidence",
    "Record",
    "Reply",
    "Request",
    "Result",
    "Sampler",
    "Settings",
    "measure",
    "read",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'eigendoubt' has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_BY_NAME[name]}", __name__), name)

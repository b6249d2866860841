"""Assessing a record. Other packages import only the names in `__all__`."""

from .engine import Engine
from .estimation import RequestCounts
from .outcome import Outcome
from .plan import ASK_METHODS, Methods, Plan, uses_samples
from .requests import VERIFIER_SAMPLE_COUNT
from .session import ModelSession
from .state import CONTEXT_ROLES, RelayedRequest
from .usage import Cost

__all__ = [
    "ASK_METHODS",
    "CONTEXT_ROLES",
    "VERIFIER_SAMPLE_COUNT",
    "Cost",
    "Engine",
    "Methods",
    "ModelSession",
    "Outcome",
    "Plan",
    "RelayedRequest",
    "RequestCounts",
    "uses_samples",
]

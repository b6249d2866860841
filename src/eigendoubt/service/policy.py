"""The options that determine what the proxy does with a verdict."""

from dataclasses import dataclass
from pathlib import Path

from .. import limits
from ..errors import SetupError


@dataclass(frozen=True)
class Policy:
    check_ambiguity: bool = False
    gate: bool = False
    gate_tools: bool = True
    refusal: str | None = None
    shadow: bool = False
    log: Path | None = None
    grounded: bool = False
    max_pending: int = limits.MAX_PENDING_RECORDS

    def __post_init__(self) -> None:
        if self.gate and self.shadow:
            raise SetupError(
                "--shadow cannot be combined with --gate: it responds before the verdict"
            )
        if not self.gate and self.refusal is not None:
            raise SetupError("--refusal requires --gate")
        if self.refusal is not None and not self.refusal.strip():
            raise SetupError("--refusal must not be blank: clients ignore an empty refusal")

"""Protocols for user-supplied encoders. `identity` names the exact model."""

from collections.abc import Sequence
from typing import Protocol

from numpy.typing import ArrayLike

Pair = tuple[str, str]
MISSING_LABEL_LOGIT = -100.0  # The contradiction logit of a model that has no such label.


class Embedder(Protocol):
    @property
    def identity(self) -> str: ...

    def embed(self, texts: Sequence[str]) -> ArrayLike:
        """Return one vector per text."""


class Entailer(Protocol):
    @property
    def identity(self) -> str: ...

    def entail(self, pairs: Sequence[Pair]) -> ArrayLike:
        """Return the contradiction, neutral and entailment logits of each (premise, hypothesis)."""

"""What a checker receives, and what it returns for each segment."""

from enum import IntEnum
from typing import NamedTuple

from ..errors import DoubtError

# Checked as an answer, this is contradicted exactly if the source answers the question.
REFUSAL_PROBE = "I have no information that answers this question."


class Role(IntEnum):
    CLAIM = 0
    NO_CLAIM = 1  # A greeting, a neutral heading, a question back.
    REFUSAL = 2


class CheckRequest(NamedTuple):
    question: str  # With its earlier turns.
    source: str
    segments: tuple[str, ...]  # Consecutive and verbatim, each with its trailing whitespace.


class SegmentScore(NamedTuple):
    support: float  # The probability that the source supports the segment,
    contradiction: float  # and that it contradicts it.
    role: Role = Role.CLAIM
    error_spans: tuple[tuple[int, int], ...] = ()  # Offsets in the segment.
    miscited: bool = False
    is_final: bool = False  # A language model decided it, so no parser overrules it.


class Unchecked(DoubtError):
    """The checker cannot read this record, or gave a reply that cannot be read."""

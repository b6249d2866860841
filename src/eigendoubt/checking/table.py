"""The support table: what each source says of each claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..schema.check import Role
from ..schema.source import Source
from ..text.segmentation import Span

AbstentionCause = Literal["declined", "false_refusal", "cut_off", "unchecked", "empty"]


@dataclass(frozen=True)
class Claim:
    """One segment of an answer, or what a parser read from it."""

    text: str
    span: Span | None = None  # In the answer as it was given.
    path: str | None = None  # A field's JSON pointer.
    value: Any = None  # What a parser read, for a claim that is compared exactly.
    proved_span: Span | None = None  # The text that the parser's comparison covers entirely.


@dataclass(frozen=True)
class Quote:
    source: Source
    text: str


@dataclass(frozen=True)
class Cell:
    """One source on one claim. With neither support nor contradiction, it is silent."""

    support: float = 0.0
    contradiction: float = 0.0
    overlap: float = 0.0  # From 0 to 1: how many words the claim and a sample share.
    quote: Quote | None = None
    role: Role = Role.CLAIM
    error_spans: tuple[Span, ...] = ()  # In the answer as it was given.
    miscited: bool = False
    is_final: bool = False  # A language model decided it.

    @classmethod
    def from_equality(cls, equal: bool, quote: Quote | None = None) -> "Cell":
        """The cell for a comparison that leaves no doubt."""
        return cls(float(equal), float(not equal), float(equal), quote)

    @property
    def supports(self) -> bool:
        return self.support >= 0.5

    @property
    def contradicts(self) -> bool:
        return self.contradiction >= 0.5 and not self.supports


@dataclass(frozen=True)
class Row:
    claim: Claim
    samples: Sequence[Cell] = ()
    verifier: Sequence[Cell] = ()
    passages: Cell | None = None
    context: Cell | None = None
    # For prose around a parsed result: what the samples with that result say of it.
    commentary: Cell | None = None


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row] = ()
    samples: Sequence[Source] = ()  # Those that count, in the order of each row's cells.
    answer_type: str = "text"
    sample_count: int = 0  # The samples, failed ones included.
    sample_entropy: float = 0.0  # From 0 to 1: how many different things the samples say.
    answer_logprobs: Sequence[float] | None = None
    abstention_cause: AbstentionCause | None = None  # Set where no support could give `answer`.
    remark: str = ""  # A sentence for `reason`, about that cause or the answer type.
    no_claims: bool = False  # Small talk: the one row says which sources do not answer either.
    is_english: bool = True
    self_checks: Mapping[str, float] = field(default_factory=dict)  # The model's own confidence.

    @property
    def calibration_kind(self) -> str:
        """The answer's type, language and sources, such as "text, against passages".

        A calibration holds only for the kinds that it has met.
        """
        grounded = any(row.passages for row in self.rows)
        sources = " and ".join(["passages"] * grounded + ["samples"] * bool(self.sample_count))
        return (
            f"{self.answer_type}{'' if self.is_english else ' not in English'}, against {sources}"
        )

    def get_agreement(self, verifier: bool = False) -> list[bool]:
        """For each sample: whether it supports some claim, and contradicts none."""
        rows = filter(None, (row.verifier if verifier else row.samples for row in self.rows))
        return [
            any(cell.supports for cell in column) and not any(cell.contradicts for cell in column)
            for column in zip(*rows, strict=True)
        ]

"""The result schema."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
)
from typing_extensions import TypedDict

from .record import Record, Row

RESULT_FORMAT = 2

FORMAT_1_FIELDS = ("scores", "meanings", "risk", "verdict", "reason", "calibrated", "run", "error")


RESULT_FIELDS = (*FORMAT_1_FIELDS, "cause", "claims")

Verdict = Literal["answer", "clarify", "abstain"]

ClaimStatus = Literal["supported", "contradicted", "unsupported"]

Cause = Literal[
    ClaimStatus, "miscited", "no_claims", "ambiguous", "declined", "cut_off", "unchecked"
]


class _SubscriptableModel(BaseModel):
    """A model whose fields can also be read by key, as in the stored form."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


class Meaning(_SubscriptableModel):
    text: str
    share: float


class Quotation(_SubscriptableModel):
    source: str  # sample, verifier, passage or context
    index: int
    text: str


class CheckedClaim(_SubscriptableModel):
    text: str
    start: int | None
    end: int | None
    path: str | None
    risk: float
    status: ClaimStatus
    evidence: Quotation | None
    error_spans: list[list[int]] = []  # The [start, end] in `answer` of each likely error.
    scores: dict[str, float | None] = {}  # Only with the parameter `claims.measures`.


def split_error_spans(answer: str, claim: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Yield the claim's text in pieces, each with whether it is one of its `error_spans`."""
    offset = claim["start"]
    for start, end in claim.get("error_spans", ()):
        if offset <= start and end <= claim["end"]:
            yield from ((answer[offset:start], False), (answer[start:end], True))
            offset = end
    yield answer[offset : claim["end"]], False


class Tokens(TypedDict):
    prompt: int
    completion: int


class Run(TypedDict, total=False):
    """A result's provenance. False flags and empty lists are omitted."""

    __pydantic_config__ = ConfigDict(extra="allow")  # type: ignore[misc]

    format: int
    models: dict[str, str]
    settings: dict[str, Any]
    samples: int
    dropped: int
    cached: int  # The replies, of any language model, that were read from the cache.
    cut_off: int
    cut_off_at: list[int]
    answer_cut_off: bool
    answer_is_sample: bool
    answer_type: str
    stopped_early: bool
    adaptive: bool
    tokens: Tokens
    notes: list[str]
    judge: str
    job: str
    row: int
    score_digest: str


class Result(BaseModel):
    """A record's input fields, unchanged, with the generated fields and the verdict."""

    model_config = ConfigDict(extra="allow")

    scores: dict[str, float | None] = {}
    meanings: list[Meaning] = []
    risk: float | None = None
    verdict: Verdict | None = None
    cause: Cause | None = None
    reason: str | None = None
    calibrated: bool = False
    claims: list[CheckedClaim] = []
    run: Run = {}
    error: str | None = None

    def __getattr__(self, name: str) -> Any:
        if name in Record.model_fields:
            return (self.__pydantic_extra__ or {}).get(name)
        return super().__getattr__(name)  # type: ignore[misc]

    def to_dict(self) -> Row:
        """Return the result as the command writes it."""
        result_fields = self.model_dump(include=set(RESULT_FIELDS), exclude_unset=True)
        return (self.model_extra or {}) | result_fields


def is_result(row: Row) -> bool:
    """Return whether eigendoubt wrote `row`. A user's log may have a `run` field too."""
    return isinstance(row.get("run"), dict) and "format" in row["run"]


def get_result_fields(result: Row) -> tuple[str, ...]:
    """Return the names of the fields that eigendoubt adds in the format of `result`."""
    return FORMAT_1_FIELDS if result["run"]["format"] == 1 else RESULT_FIELDS


def get_input_fields(row: Row) -> Row:
    """Return the input fields of `row`. Names that collide get the prefix `input_`."""
    if is_result(row):
        result_fields = get_result_fields(row)
        row = {name: value for name, value in row.items() if name not in result_fields}
    fields = {}
    for name, value in row.items():
        if name in RESULT_FIELDS or str(name).startswith("scores."):
            while name in row:
                name = f"input_{name}"
        fields[name] = value
    return fields

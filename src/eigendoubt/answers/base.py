"""The interface of an answer type. `settings.ANSWER_TYPES` registers each subclass."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, TypeVar

from ..checking.clustering import compute_normalized_entropy
from ..checking.scoring import Checker
from ..checking.sources import Segments
from ..checking.table import Cell, Claim, Row
from ..schema.source import Source
from ..text.segmentation import Span
from ..utils.concurrency import run_in_thread_if_large

T = TypeVar("T")
LazyChecker = Callable[[], Checker]  # Creating a checker loads the language identifier.
MIN_SNIPPET_FRACTION = 0.3  # Of a reply's characters. Below it, the prose is the answer.
MAX_SHORT_REPLY_CHARACTERS = 300


class Detector(NamedTuple):
    """A test by which `auto` selects a type. Of those that match, the highest priority wins."""

    priority: int
    matches: Callable[[str, str, bool], bool]  # Takes the reply, the question and has_passages.


@dataclass
class AnswerType:
    """How one record's answer is parsed, and compared with its samples."""

    name: str
    question: str
    samples: Sequence[Source]
    detectors: ClassVar[Sequence[Detector]] = ()
    # Whether the checker compares the whole text with each sample, not only the parsed claims.
    is_prose: ClassVar[bool] = False

    @staticmethod
    def is_plausible(reply: str, question: str) -> bool:
        """Whether a reply that no detector matches gets this type if most samples have it."""
        return False

    def parse(self, source: Source) -> list[Claim]:
        """Return the claims that a parser finds."""
        raise NotImplementedError

    async def parse_async(self, source: Source) -> list[Claim]:
        """Return `parse(source)`, without blocking the event loop on a large record."""
        return await run_parser(partial(self.parse, source), [source, *self.samples])

    async def compare(
        self, claims: Sequence[Claim], samples: Sequence[Source], checker: LazyChecker
    ) -> list[list[Cell]]:
        """Return for each parsed claim a cell for each sample."""
        raise NotImplementedError

    async def is_refusal(self, answer: Source, checker: LazyChecker) -> bool:
        """Whether the parsed value itself is a refusal."""
        return False

    def segment_fields(self, answer: Source) -> tuple[Segments, list[str]] | None:
        """For a value whose claims have paths, return it as segments, and each one's path."""
        return None

    def get_parsed_spans(self, answer: Source, claims: Sequence[Claim]) -> list[Span]:
        """Return the spans that `compare` covers entirely, which the checker may skip."""
        return [claim.proved_span for claim in claims if claim.proved_span]

    def validate_rows(self, rows: Sequence[Row]) -> None:
        """Raise `Unchecked` if `rows` show that the answer is not of this type."""

    def get_measured_text(self, source: Source) -> str:
        """Return the text that the published measures compare."""
        return source.text

    def get_vote_key(self, source: Source) -> Hashable:
        """Return a key that is equal for sources with the same value."""
        return self.get_measured_text(source)

    def select_central_sample(self, samples: Sequence[Source]) -> Source:
        """Return a sample with the most frequent value."""
        counts = Counter(map(self.get_vote_key, samples))
        return min(
            samples, key=lambda s: (-counts[self.get_vote_key(s)], not self.parse(s), s.text)
        )

    def compute_sample_entropy(self, answer: Source, samples: Sequence[Source]) -> float:
        """Return the entropy of the samples' values, normalized to the range 0 to 1."""
        counts = Counter(self.get_vote_key(s) if s.status == "ok" else None for s in samples)
        return compute_normalized_entropy(counts.values())

    def is_statement(self, claim: Claim) -> bool:
        """Whether a context could contradict `claim`: not a result, a program or a tool call."""
        return claim.value is None

    def get_remark(self, rows: Sequence[Row]) -> str:
        """Return a sentence for the result's `reason`, or an empty string."""
        return ""


async def run_parser(parse: Callable[[], T], sources: Sequence[Source]) -> T:
    """Return `parse()`, which runs in another thread if `sources` are large."""
    return await run_in_thread_if_large(parse, sum(len(source.text) for source in sources))


def is_short_with_digit(reply: str) -> bool:
    """Whether `reply` could be a bare value, which does not show its own type."""
    return len(reply) <= MAX_SHORT_REPLY_CHARACTERS and any(map(str.isdigit, reply))

"""The one function that scores an answer's segments against a source, whichever model checks."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from ..schema.check import CheckRequest, Role, SegmentScore
from ..text.language import ENGLISH
from ..text.segmentation import Span
from ..text.words import Words, extract_words
from ..utils.concurrency import gather_or_cancel
from .evidence import TRAINED_BUDGET, Budget, Evidence, shorten_question, split_windows
from .proofs import find_missing_addresses, find_untraced_values, has_false_equation
from .table import Cell

CheckFunction = Callable[[CheckRequest], Awaitable[list[SegmentScore]]]
UNTRACED_ODDS_RATIO = 8
RECHECK_BELOW = 0.8
MAX_RECHECKED_SEGMENTS = 3  # In one pass.


@dataclass(frozen=True)
class Checker:
    """A model that checks, set up for one record's question and language."""

    question: str  # With its earlier turns.
    language: str
    check: CheckFunction
    budget: Budget = TRAINED_BUDGET
    is_language_model: bool = False  # Each call costs a request.
    # Memoized by `check_samples`, by segments and sample text.
    sample_columns: dict[Hashable, list[Cell]] = field(default_factory=dict, compare=False)

    @property
    def english(self) -> bool:
        return self.language == ENGLISH

    @cached_property
    def short_question(self) -> str:
        return shorten_question(self.question, self.budget.question)

    @cached_property
    def question_words(self) -> Words:
        return extract_words(self.short_question[-300:])

    async def score(self, segments: Sequence[str], evidence: Evidence) -> list[SegmentScore]:
        """Return a score for each segment, in as many passes as the budget requires."""
        windows = split_windows(segments, self.budget.answer)
        passes = await gather_or_cancel(
            *(self._score_window(segments, w, evidence) for w in windows)
        )
        scores = [score for window_scores in passes for score in window_scores]
        if evidence.token_count > self.budget.source and len(segments) > 1:
            # Evidence that was selected for a whole window may have left out a segment's own.
            doubted = [index for index, s in enumerate(scores) if s.support < RECHECK_BELOW]
            runs = _group_consecutive(doubted)
            passes = await gather_or_cancel(
                *(self._score_window(segments, r, evidence) for r in runs)
            )
            for run, run_scores in zip(runs, passes, strict=True):
                scores[run.start : run.stop] = run_scores
        source_text = f"{self.question}\n{evidence.full_text}"
        return [
            self._apply_proofs(*pair, source_text) for pair in zip(segments, scores, strict=True)
        ]

    async def get_roles(self, segments: Sequence[str]) -> list[Role]:
        return [score.role for score in await self.score(segments, Evidence([""]))]

    async def _score_window(
        self, segments: Sequence[str], window: range, evidence: Evidence
    ) -> list[SegmentScore]:
        start = max(0, window.start - 1)  # The segment before resolves pronouns and list items.
        texts = tuple(segments[start : window.stop])
        source = evidence.select(texts, self.short_question, self.budget.source)
        request = CheckRequest(self.short_question, source, texts)
        untraced = find_untraced_values(request, ENGLISH if self.english else "und")
        scores = list(map(_discount_untraced_values, await self.check(request), untraced))
        return scores[window.start - start :]

    def _apply_proofs(self, segment: str, score: SegmentScore, source_text: str) -> SegmentScore:
        if score.is_final:
            return score
        if has_false_equation(segment, self.question):
            return SegmentScore(0.0, 1.0, error_spans=score.error_spans)
        if spans := tuple(find_missing_addresses(segment, source_text)):
            return SegmentScore(0.0, score.contradiction, error_spans=spans)
        return score


def _discount_untraced_values(score: SegmentScore, spans: Sequence[Span]) -> SegmentScore:
    """Lower the odds of support. The parser misses some derivations, so it proves no error."""
    if score.is_final or not spans:
        return score
    support, contradiction = divide_support_odds(
        score.support, score.contradiction, UNTRACED_ODDS_RATIO
    )
    return SegmentScore(support, contradiction, score.role, tuple(spans))


def divide_support_odds(support: float, contradiction: float, ratio: float) -> tuple[float, float]:
    """Return both probabilities after dividing the odds of support by `ratio`."""
    total = support + ratio * (1 - support)
    return support / total, ratio * contradiction / total


def _group_consecutive(indices: Sequence[int]) -> list[range]:
    ranges = []
    for _, pairs in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        run = [index for _, index in pairs]
        for start in run[::MAX_RECHECKED_SEGMENTS]:
            ranges.append(range(start, min(start + MAX_RECHECKED_SEGMENTS, run[-1] + 1)))
    return ranges

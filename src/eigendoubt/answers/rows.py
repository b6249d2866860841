"""The rows of the support table: an answer's parsed claims, and its other segments."""

from collections import Counter
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from statistics import fmean
from typing import TypeVar

import regex

from ..checking.citations import CitationIndex
from ..checking.sources import (
    Segments,
    check_commentary,
    check_context,
    check_passages,
    check_samples,
    check_together,
)
from ..checking.table import Cell, Claim, Row, Table
from ..schema.check import REFUSAL_PROBE, Role
from ..schema.source import Source
from ..text.segmentation import Span
from ..utils.concurrency import gather_or_cancel
from .base import AnswerType, LazyChecker

T = TypeVar("T")
FIRMLY_ANSWERED_SUPPORT = 0.05  # With less support for `REFUSAL_PROBE`, a text surely answers.
MIN_HARMLESS_SUPPORT = 0.8  # From passages. With less, the row counts towards the risk.
CONTENT = regex.compile(r"[\p{L}\p{N}]")


@dataclass(frozen=True)
class Sources:
    samples: Sequence[Source]
    verifier: Sequence[Source]
    passages: Sequence[Source] | None
    citations: CitationIndex
    context: Sequence[Source]


async def build_rows(
    answer: Source, kind: AnswerType, sources: Sources, checker: LazyChecker
) -> list[Row]:
    """Return rows that together cover the answer: its fields first, then its text in order."""
    claims = await kind.parse_async(answer)
    sample_cells, verifier_cells = await gather_or_cancel(
        kind.compare(claims, sources.samples, checker),
        kind.compare(claims, sources.verifier, checker),
    )
    parsed = list(map(Row, claims, sample_cells, verifier_cells))
    segments = Segments.split(answer.reply, answer.span[0])
    parsed_spans = kind.get_parsed_spans(answer, claims)
    is_prose = _find_prose(answer.raw_text, segments.spans, parsed_spans)
    fields, prose = await gather_or_cancel(
        _ground_fields(
            [row for row in parsed if not row.claim.span], answer, kind, sources, checker
        ),
        _check_segments(segments, is_prose, parsed, kind, sources, checker),
    )
    rows = _merge_rows([row for row in parsed if row.claim.span], prose, is_prose)
    return fields + [
        row if kind.is_statement(row.claim) else replace(row, context=None) for row in rows
    ]


def _find_prose(text: str, spans: Sequence[Span], parsed_spans: Sequence[Span]) -> list[bool]:
    """Return for each segment whether it has content outside `parsed_spans`."""
    if not parsed_spans:
        return [True] * len(spans)
    characters = list(text)
    for start, end in parsed_spans:
        characters[start:end] = " " * (end - start)
    remainder = "".join(characters)
    return [bool(CONTENT.search(remainder, *span)) for span in spans]


async def _repeat(value: T, count: int) -> list[T]:
    return [value] * count


def _check_grounding(
    segments: Segments, sources: Sources, checker: LazyChecker, with_context: bool
) -> tuple[Awaitable[list], Awaitable[list]]:
    """Return the pending cells of the passages and of the context; None where there are none."""
    count = len(segments.texts)
    return (
        check_passages(segments, sources.passages, sources.citations, checker())
        if sources.passages is not None and count
        else _repeat(None, count),
        check_context(segments, sources.context, checker())
        if sources.context and with_context
        else _repeat(None, count),
    )


async def _check_segments(
    segments: Segments,
    is_prose: Sequence[bool],
    parsed: Sequence[Row],
    kind: AnswerType,
    sources: Sources,
    checker: LazyChecker,
) -> list[Row]:
    """Return a row for each segment."""
    count, has_prose = len(segments.texts), any(is_prose)
    claims = [Claim(t.strip(), s) for t, s in zip(segments.texts, segments.spans, strict=True)]
    if not has_prose and not any(row.claim.span for row in parsed):
        return list(map(Row, claims))
    is_main_content = kind.is_prose or not parsed

    def check_each(samples: Sequence[Source]) -> Awaitable[list]:
        if samples and has_prose and is_main_content:
            return check_samples(segments, samples, checker())
        return _repeat((), count)

    usable = [sample for sample in sources.samples if sample.status == "ok"]
    if usable and has_prose and not is_main_content and sources.passages is None:
        agreeing = list(compress(sources.samples, Table(parsed).get_agreement()))
        commentary: Awaitable[list] = check_commentary(segments, agreeing or usable, checker())
    else:
        commentary = _repeat(None, count)
    columns = await gather_or_cancel(
        check_each(sources.samples),
        check_each(sources.verifier),
        *_check_grounding(segments, sources, checker, has_prose),
        commentary,
    )
    return list(map(Row, claims, *columns))


async def _ground_fields(
    rows: list[Row], answer: Source, kind: AnswerType, sources: Sources, checker: LazyChecker
) -> list[Row]:
    """Return the fields' rows with what the passages and the context say of them."""
    is_stated = any(kind.is_statement(row.claim) for row in rows)
    is_needed = sources.passages is not None or (sources.context and is_stated)
    if not (is_needed and (segmented := kind.segment_fields(answer))):
        return rows
    segments = segmented[0]
    paths: Sequence[str | None] = segmented[1]
    columns = await gather_or_cancel(*_check_grounding(segments, sources, checker, is_stated))
    # The segments are those of the value's canonical form, so their offsets mean nothing.
    passages, context = (
        {
            path: cell and replace(cell, error_spans=())
            for path, cell in zip(paths, cells, strict=True)
        }
        for cells in columns
    )
    rows = [
        replace(row, passages=passages.get(row.claim.path), context=context.get(row.claim.path))
        for row in rows
    ]
    return [row for row in rows if row.samples or row.passages or sources.passages is None]


def _merge_rows(parsed: list[Row], segments: list[Row], is_prose: Sequence[bool]) -> list[Row]:
    """Join each parsed claim with the segments that it overlaps, and keep the other prose."""
    rows, remaining, index = [], dict(enumerate(segments)), 0
    for row in parsed:
        start, end = row.claim.span or (0, 0)
        while index and _get_span(segments[index - 1])[1] > start:
            index -= 1
        overlapped = []
        while index < len(segments) and _get_span(segments[index])[0] < end:
            if _get_span(segments[index])[1] > start:
                overlapped.append(index)
                remaining.pop(index, None)
            index += 1
        prose = [segments[i] for i in overlapped if is_prose[i]]
        if prose:  # The claim takes in the words around it.
            span = min(start, _get_span(prose[0])[0]), max(end, _get_span(prose[-1])[1])
            text = " ".join(segments[i].claim.text for i in overlapped)
            row = replace(row, claim=replace(row.claim, text=text, span=span))
        rows.append(
            replace(
                row,
                passages=_get_weakest([segments[i].passages for i in overlapped]),
                context=_get_weakest([segment.context for segment in prose]),
                commentary=_get_weakest([segment.commentary for segment in prose]),
            )
        )
    rows += [row for index, row in remaining.items() if is_prose[index]]
    return sorted(rows, key=_get_span)


def _get_span(row: Row) -> Span:
    return row.claim.span or (0, 0)


def _get_weakest(cells: Sequence[Cell | None]) -> Cell | None:
    return min(filter(None, cells), key=lambda c: (c.support, -c.contradiction), default=None)


def get_role(row: Row) -> Role:
    """Return the role that the checker gave the row's segment. What a parser proves is a claim."""
    if row.claim.proved_span or row.claim.path is not None:
        return Role.CLAIM
    cells = list(filter(None, [row.passages, row.commentary])) or [*row.samples, *row.verifier]
    # What a source could fail to support without contradicting it must assert something.
    silence = [1 - cell.support - cell.contradiction for cell in cells if cell.quote]
    if silence and fmean(silence) > 0.5:
        return Role.CLAIM
    counts = Counter(cell.role for cell in cells)
    return max(Role, key=counts.__getitem__)


def is_harmless(row: Row) -> bool:
    """Whether the row asserts nothing, and its sources see no fault in it either."""
    if get_role(row) is Role.CLAIM or row.claim.value or (row.context and row.context.contradicts):
        return False
    cells = list(filter(None, [row.passages, row.commentary]))
    cells = cells or [cell for cell in row.samples if cell.quote]
    min_support = MIN_HARMLESS_SUPPORT if row.passages else 0.5
    return not cells or fmean(cell.support for cell in cells) >= min_support


async def is_evasive(answer: Source, checker: LazyChecker) -> bool:
    """Whether a reply that holds a refusal leaves the question unanswered by its other claims."""
    [cell] = await check_together(Segments.split(REFUSAL_PROBE), [answer], checker())
    return cell.support > FIRMLY_ANSWERED_SUPPORT


async def probe_sources(
    claim: Claim, is_refusal: bool, sources: Sources, checker: LazyChecker
) -> Row:
    """Return a row whose cells support a non-answer where the source does not answer either."""
    probe = Segments.split(REFUSAL_PROBE)

    # Any text seems to answer a greeting a little, so small talk needs firmer evidence.
    min_support = 0.5 if is_refusal else FIRMLY_ANSWERED_SUPPORT

    async def probe_together(texts: Sequence[Source] | None, min_support: float) -> Cell | None:
        if not texts:
            return None if texts is None else Cell.from_equality(True)
        [cell] = await check_together(probe, texts, checker())
        return Cell.from_equality(cell.support >= min_support, cell.quote)

    async def probe_sample(sample: Source) -> Cell:
        if sample.status == "declined" or sample.text == claim.text:
            return Cell.from_equality(True)
        if sample.status != "ok" or sample.data is not None:
            return Cell()
        if Role.CLAIM not in await checker().get_roles(Segments.split(sample.prose).texts):
            return Cell.from_equality(True)
        return await probe_together([sample], 0.5) or Cell()

    # Where there are passages, a sample that answers beyond them has made its answer up.
    samples, verifier = (
        (sources.samples, sources.verifier) if sources.passages is None else ((), ())
    )
    columns = await gather_or_cancel(
        gather_or_cancel(*map(probe_sample, samples)),
        gather_or_cancel(*map(probe_sample, verifier)),
        probe_together(sources.passages, min_support),
        probe_together(sources.context or None, min_support),
    )
    return Row(claim, *columns)

"""The cells of the support table, for each kind of source."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Self

from ..schema.check import Role, SegmentScore
from ..schema.source import Source
from ..text.segmentation import Span, segment_text, slice_segments
from ..text.words import (
    compute_coverage,
    compute_overlap,
    extract_novel_weights,
    extract_words,
    find_central_index,
)
from ..utils.concurrency import gather_or_cancel, run_in_thread_if_large
from .citations import CitationIndex
from .evidence import Evidence
from .sample_corrections import correct_sample_cells
from .scoring import Checker
from .table import Cell, Quote

MISCITED_BELOW = 0.3  # The support from the cited passages alone.
FIRM_CONTRADICTION = 0.8
MAX_COMMENTARY_SAMPLES = 3


@dataclass(frozen=True)
class Segments:
    """A text as the checker reads it."""

    texts: Sequence[str]
    spans: Sequence[Span]  # In the answer as it was given.

    @classmethod
    def split(cls, text: str, offset: int = 0) -> Self:
        spans = segment_text(text)
        return cls(slice_segments(text, spans), [(a + offset, b + offset) for a, b in spans])

    @cached_property
    def text(self) -> str:
        return "".join(self.texts).strip()


async def _read_evidence(sources: Sequence[Source], labels: Sequence[str] = ()) -> Evidence:
    def build_evidence() -> Evidence:
        evidence = Evidence([source.prose for source in sources], labels)
        _ = evidence.postings
        return evidence

    return await run_in_thread_if_large(
        build_evidence, sum(len(source.raw_text) for source in sources)
    )


def _make_cells(
    segments: Segments,
    scores: Sequence[SegmentScore],
    sources: Sequence[Source],
    evidence: Evidence,
    checker: Checker,
) -> list[Cell]:
    """Return the scores as cells, each quoting the chunk that is closest to its segment."""
    cells = []
    for text, (offset, _), score in zip(segments.texts, segments.spans, scores, strict=True):
        chunk = (
            evidence.find_closest_chunk(text, checker.short_question) if evidence.chunks else None
        )
        if not chunk:  # An empty source supports no claim, and contradicts none.
            cells.append(Cell(score.support * (score.role is not Role.CLAIM), role=score.role))
            continue
        claim_words = extract_words(text).get_novel_weights(checker.question_words)
        chunk_words = extract_words(chunk.text).get_novel_weights(checker.question_words)
        cells.append(
            Cell(
                score.support,
                score.contradiction,
                (
                    compute_coverage(claim_words, evidence.postings)
                    + compute_overlap(claim_words, chunk_words)
                )
                / 2,
                Quote(sources[chunk.source_index], chunk.text.strip()),
                score.role,
                tuple((offset + start, offset + end) for start, end in score.error_spans),
                score.miscited,
                score.is_final,
            )
        )
    return cells


async def check_together(
    segments: Segments, sources: Sequence[Source], checker: Checker
) -> list[Cell]:
    """Return each segment's cell against `sources`, read as one text."""
    evidence = await _read_evidence(sources)
    scores = await checker.score(segments.texts, evidence)
    return _make_cells(segments, scores, sources, evidence, checker)


async def _check_sample(segments: Segments, sample: Source, checker: Checker) -> list[Cell]:
    """Return the sample's column. It is memoized, so a later round checks only new samples."""
    key = tuple(segments.texts), tuple(segments.spans), sample.prose
    if key not in checker.sample_columns:
        cells = await check_together(segments, [sample], checker)
        checker.sample_columns[key] = await correct_sample_cells(segments.texts, cells, checker)
    return checker.sample_columns[key]


async def check_samples(
    segments: Segments, samples: Sequence[Source], checker: Checker
) -> list[list[Cell]]:
    """Return for each segment a cell for each sample. An unusable sample supports nothing."""
    distinct = {s.prose: s for s in samples if s.status == "ok" and s.prose}
    differing = [sample for text, sample in distinct.items() if text.strip() != segments.text]
    # A copy of the answer is read only if nothing else shows the segments' roles.
    checked = differing or list(distinct.values())
    columns = await gather_or_cancel(*(_check_sample(segments, s, checker) for s in checked))
    by_text = {sample.prose: column for sample, column in zip(checked, columns, strict=True)}

    def get_cell(index: int, sample: Source) -> Cell:
        if sample.status != "ok" or not sample.prose:
            return Cell(role=columns[0][index].role) if columns else Cell()
        if sample.prose.strip() == segments.text:
            quote = Quote(sample, segments.texts[index].strip())
            return replace(Cell.from_equality(True, quote), role=columns[0][index].role)
        cell = by_text[sample.prose][index]
        return replace(cell, quote=cell.quote and Quote(sample, cell.quote.text))

    return [[get_cell(i, sample) for sample in samples] for i in range(len(segments.texts))]


async def check_commentary(
    segments: Segments, samples: Sequence[Source], checker: Checker
) -> list[Cell]:
    """Return each segment's cell against the samples that reach the answer's parsed result.

    The most typical sample is read first, and further ones only if it leaves doubt. They reach the
    result by other routes, so one supporting sample suffices unless most contradict.
    """
    typical = samples[
        find_central_index(extract_novel_weights(checker.short_question, (s.text for s in samples)))
    ]
    others = {sample.text: sample for sample in samples if sample.text != typical.text}
    # A sample that only calls a tool has the call as its text.
    first, *rest = (replace(s, value=s.text) for s in (typical, *others.values()))
    cells = await check_together(segments, [first], checker)
    if not rest or all(cell.supports for cell in cells):
        return cells
    further = (check_together(segments, [s], checker) for s in rest[: MAX_COMMENTARY_SAMPLES - 1])
    rows = zip(cells, *await gather_or_cancel(*further), strict=True)
    combined = []
    for row in rows:
        contradiction = median(cell.contradiction for cell in row)
        support = min(max(cell.support for cell in row), 1 - contradiction)
        cell = sorted(row, key=lambda cell: cell.contradiction)[len(row) // 2]
        combined.append(replace(cell, support=support, contradiction=contradiction))
    return combined


async def check_passages(
    segments: Segments, passages: Sequence[Source], citations: CitationIndex, checker: Checker
) -> list[Cell]:
    """Return each segment's cell against all passages, and check the passages that it cites."""
    evidence = await _read_evidence(passages, citations.labels if len(passages) > 1 else ())
    scores = await checker.score(segments.texts, evidence)
    by_cited: dict[tuple[int, ...], list[int]] = defaultdict(list)
    markers = [citations.find_citations(text) for text in segments.texts]

    def mark_miscited(index: int) -> None:
        spans = tuple(dict.fromkeys(citation.span for citation in markers[index]))
        scores[index] = SegmentScore(0.0, 0.0, error_spans=spans, miscited=True)

    for index, score in enumerate(scores):
        cited = {citation.passage_index for citation in markers[index]}
        if score.support < 0.5 or not cited:
            continue
        if None in cited:
            mark_miscited(index)
        elif len(cited) < len(passages) and not score.is_final:
            by_cited[tuple(sorted(i for i in cited if i is not None))].append(index)

    async def check_cited(cited: tuple[int, ...], indices: list[int]) -> None:
        start, stop = max(0, indices[0] - 1), indices[-1] + 1
        labels = [citations.labels[i] for i in cited]
        cited_evidence = await _read_evidence([passages[i] for i in cited], labels)
        cited_scores = await checker.score(segments.texts[start:stop], cited_evidence)
        for index in indices:
            if cited_scores[index - start].support < MISCITED_BELOW:
                mark_miscited(index)

    await gather_or_cancel(*(check_cited(*item) for item in by_cited.items()))
    return _make_cells(segments, scores, passages, evidence, checker)


async def check_context(
    segments: Segments, context: Sequence[Source], checker: Checker
) -> list[Cell]:
    """Return cells that contradict or are silent: an answer need not rest on its context."""
    return [
        replace(cell, support=0.0) if cell.contradiction >= FIRM_CONTRADICTION else Cell()
        for cell in await check_together(segments, context, checker)
    ]

"""JSON and tool calls, field by field."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...checking.sources import Segments, check_samples
from ...checking.table import Cell, Claim, Quote, Row
from ...schema.check import Unchecked
from ...schema.source import Source
from ...text.python_syntax import NO_VALUE
from ...text.segmentation import Span, segment_json, slice_segments
from ...text.snippets import Snippet, guess_code_language
from ...utils.concurrency import gather_or_cancel
from ..base import MIN_SNIPPET_FRACTION, AnswerType, Detector, LazyChecker, run_parser
from ..code.normalization import tokenize_code
from .alignment import Alignment, align_values, find_unordered_lists
from .parsing import (
    ParsedJson,
    Path,
    canonicalize_value,
    dump_canonical_json,
    extract_json,
    format_pointer,
    is_free_text,
    is_tool_call,
    iter_fields,
    parse_json_scalar,
    split_last_key,
)
from .refusal import is_json_refusal

AlignedSamples = Sequence[tuple[Source, Alignment]]


@dataclass(frozen=True)
class Field:
    root: ParsedJson
    path: Path
    value: Any = NO_VALUE

    @property
    def is_container(self) -> bool:
        """Whether it claims that an object or a list is complete, which only samples can show."""
        return self.value is NO_VALUE


def parse_json_reply(source: Source) -> ParsedJson | None:
    """Return the JSON value or the tool calls of `source`, or None."""
    if source.status != "ok":
        return None
    text = source.reply
    if source.data is None:
        return extract_json(text) or parse_json_scalar(text)
    snippets = [] if source.has_tool_calls else [Snippet(text, 0, len(text))]
    try:
        return ParsedJson(canonicalize_value(source.data), snippets, source.has_tool_calls)
    except ValueError:
        return None


def _is_json_reply(reply: str, question: str, has_passages: bool) -> bool:
    if not (parsed := extract_json(reply)):
        return False
    json_length = sum(snippet.end - snippet.start for snippet in parsed.snippets)
    return json_length >= MIN_SNIPPET_FRACTION * len(reply.strip())


@dataclass
class JsonType(AnswerType):
    """A claim's `value` is a `Field`."""

    detectors = (Detector(40, _is_json_reply),)
    _parsed: dict[Hashable, ParsedJson | None] = field(default_factory=dict)
    _alignments: dict[tuple[ParsedJson, ParsedJson], Alignment] = field(default_factory=dict)

    @staticmethod
    def is_plausible(reply: str, question: str) -> bool:
        return reply.startswith(("{", "```json"))

    def _parse_source(self, source: Source) -> ParsedJson | None:
        if (key := (source.text, source.status, source.has_tool_calls)) not in self._parsed:
            self._parsed[key] = parse_json_reply(source)
        return self._parsed[key]

    def _align_sample(self, root: ParsedJson, sample: Source) -> Alignment:
        """A sample that does not parse, or differs in whether it calls tools, has no fields."""
        parsed = self._parse_source(sample)
        if not parsed or parsed.is_tool_calls != root.is_tool_calls:
            return Alignment()
        if (root, parsed) not in self._alignments:
            self._alignments[root, parsed] = align_values(root.value, parsed.value)
        return self._alignments[root, parsed]

    def _find_unordered_lists(self, root: ParsedJson) -> set[Path]:
        alignments = [self._align_sample(root, sample) for sample in self.samples]
        paths = find_unordered_lists(root.value, alignments)
        return paths | {()} if root.is_tool_calls else paths  # Parallel calls have no order.

    def get_parsed_spans(self, answer: Source, claims: Sequence[Claim]) -> list[Span]:
        root, offset = self._parse_source(answer), answer.span[0]
        spans = (s.outer_span or (s.start, s.end) for s in (root.snippets if root else ()))
        return [(offset + start, offset + end) for start, end in spans]

    def segment_fields(self, answer: Source) -> tuple[Segments, list[str]] | None:
        if not (root := self._parse_source(answer)):
            return None
        text = root.canonical_text
        spans = segment_json(text)
        pointers = [format_pointer(path) for path, _ in iter_fields(root.value)]
        return Segments(slice_segments(text, spans), spans), pointers

    async def is_refusal(self, answer: Source, checker: LazyChecker) -> bool:
        if not (root := self._parse_source(answer)) or root.is_tool_calls:
            return False
        return await is_json_refusal(root.value, self.question, checker)

    def parse(self, source: Source) -> list[Claim]:
        if not (root := self._parse_source(source)):
            return []
        claims = [
            Claim(_format_field(path, v), path=format_pointer(path), value=Field(root, path, v))
            for path, v in iter_fields(root.value)
        ]
        # An object or a list is a claim itself only where a sample extends or reorders it.
        alignments = [self._align_sample(root, sample) for sample in self.samples]
        paths = {path for a in alignments for path in a.extras}
        reordered = {path for a in alignments for path in a.orders if a.is_reordered(path)}
        if root.is_tool_calls:
            reordered.discard(())
        if reordered:
            paths |= reordered - self._find_unordered_lists(root)
        for path in sorted(paths, key=format_pointer):
            subject = " ".join(split_last_key(path)) or "answer"
            suffix = ", in order" if path in reordered else ""
            text = f"The {subject} has these items and no others{suffix}."
            claims.append(Claim(text, path=format_pointer(path), value=Field(root, path)))
        return claims

    async def compare(
        self, claims: Sequence[Claim], samples: Sequence[Source], checker: LazyChecker
    ) -> list[list[Cell]]:
        fields: list[Field] = [claim.value for claim in claims]
        if not fields or not samples:
            return [[] for _ in claims]
        root = fields[0].root
        aligned = await run_parser(
            lambda: [(s, self._align_sample(root, s)) for s in samples], samples
        )
        rows = await run_parser(lambda: self._compare_exactly(fields, aligned), self.samples)
        await gather_or_cancel(
            *(
                _check_free_text(item, row, aligned, checker)
                for item, row in zip(fields, rows, strict=True)
                if isinstance(item.value, str)
                and any(cell.contradicts for cell in row)
                and is_free_text(item.path, item.value)
            )
        )
        return rows

    def _compare_exactly(
        self, fields: Sequence[Field], aligned: AlignedSamples
    ) -> list[list[Cell]]:
        has_container = any(item.is_container for item in fields)
        unordered = self._find_unordered_lists(fields[0].root) if has_container else set()
        return [
            _compare_container(item.path, item.path in unordered, aligned)
            if item.is_container
            else _compare_field(item, aligned)
            for item in fields
        ]

    def validate_rows(self, rows: Sequence[Row]) -> None:
        if all(row.claim.path is None for row in rows):
            raise Unchecked("It is not valid JSON.")

    def get_measured_text(self, source: Source) -> str:
        root = self._parse_source(source)
        return root.canonical_text if root else source.text

    def get_vote_key(self, source: Source) -> Hashable:
        root = self._parse_source(source)
        return (root.is_tool_calls, root.unordered_text) if root else source.text

    def select_central_sample(self, samples: Sequence[Source]) -> Source:
        """Return a sample with the most frequent value, in that value's most frequent order."""
        winning_key = self.get_vote_key(super().select_central_sample(samples))
        candidates = [sample for sample in samples if self.get_vote_key(sample) == winning_key]
        texts = list(map(self.get_measured_text, candidates))
        return candidates[texts.index(max(sorted(set(texts)), key=texts.count))]

    def is_statement(self, claim: Claim) -> bool:
        if not isinstance(item := claim.value, Field):
            return True
        return not (item.root.is_tool_calls or is_tool_call(item.root.value) or item.is_container)


def _format_field(path: Path, value: Any) -> str:
    keys = [step for step in path if isinstance(step, str)]
    return ": ".join(map(dump_canonical_json, [*keys[-1:], value]))


def _compare_container(path: Path, is_unordered: bool, aligned: AlignedSamples) -> list[Cell]:
    """Return each sample's cell for the claim that the container at `path` is complete."""
    row = []
    for sample, alignment in aligned:
        if path in alignment.extras:
            quote = Quote(sample, dump_canonical_json(alignment.extras[path]))
            row.append(Cell.from_equality(False, quote))
        else:
            is_in_order = is_unordered or not alignment.is_reordered(path)
            row.append(Cell.from_equality(path in alignment.containers and is_in_order))
    return row


def _compare_field(item: Field, aligned: AlignedSamples) -> list[Cell]:
    answer_text, row = dump_canonical_json(item.value), []
    for sample, alignment in aligned:
        if (value := alignment.values.get(item.path, NO_VALUE)) is NO_VALUE:
            row.append(Cell.from_equality(False))
            continue
        sample_text = dump_canonical_json(value)
        is_equal = answer_text == sample_text or _is_same_sql(item.value, value)
        row.append(Cell.from_equality(is_equal, Quote(sample, sample_text)))
    return row


def _is_same_sql(first: Any, second: Any) -> bool:
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    is_sql = guess_code_language(first) == "sql"
    return is_sql and tokenize_code(first, "sql") == tokenize_code(second, "sql")


async def _check_free_text(
    item: Field, row: list[Cell], aligned: AlignedSamples, checker: LazyChecker
) -> None:
    """Replace each cell of `row` whose sample has a different text by the checker's cell.

    That is the cell of the field's segment which the sample supports least.
    """
    sources = {
        index: Source(text, sample.kind, sample.index)
        for index, (sample, alignment) in enumerate(aligned)
        if row[index].contradicts
        and isinstance(text := alignment.values.get(item.path), str)
        and text
    }
    if not sources:
        return
    field_checker = checker()
    if subject := " ".join(split_last_key(item.path)):
        field_checker = replace(field_checker, question=f"What is the {subject}?")
    checked = await check_samples(Segments.split(item.value), [*sources.values()], field_checker)
    for index, cells in zip(sources, zip(*checked, strict=True), strict=True):
        weakest = min(cells, key=lambda cell: cell.support - cell.contradiction)
        # Within a field, lack of support counts as contradiction: other fields cannot offset it.
        row[index] = replace(
            weakest, contradiction=1 - weakest.support, quote=row[index].quote, error_spans=()
        )

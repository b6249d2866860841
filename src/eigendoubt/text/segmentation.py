"""Partition of a text into segments: sentences, headings, list items, table rows, code, fields."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt
from sentencex import get_sentence_boundaries

from ..utils.unicode import replace_surrogates

Span = tuple[int, int]
MAX_SEGMENT_CHARACTERS = 600
BLOCK_PARSER = MarkdownIt("commonmark").disable(["inline", "reference", "lheading", "html_block"])
LINE = regex.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")  # The line endings of CommonMark.
# A piece with no more than markup, a list number or citation markers is part of its neighbour.
LIST_MARKER = regex.compile(r"[\s*#>_-]*+\d{1,3}[.)．]?[\s*_]*+")
TRAILING_MARKUP = regex.compile(r"(?:[*_]++(?!\w)|\s*+(?:\[\^?\d{1,2}\]|【[^【】]*+】))*+\s*+")
CONTENT = regex.compile(r"[\p{L}\p{N}]")
WIDE_FULL_STOP = regex.compile(r"[。！？]++(?![」』”）》])")
JSON_TOKEN = regex.compile(
    r'"(?:[^"\\]|\\.)*+"(?P<key>\s*+:)?|\{\s*+\}|\[\s*+\]|[^\s,:"{}\[\]]++', regex.DOTALL
)


class CodeBlock(NamedTuple):
    span: Span  # With its fences.
    body: Span
    info: str  # What follows the opening fence.


def find_code_blocks(text: str) -> list[CodeBlock]:
    """Return the fenced code blocks. An unclosed block runs to the end of its container."""
    if "```" not in text and "~~~" not in text:
        return []
    offsets = [0, *(line.end() for line in LINE.finditer(text))]
    blocks = []
    for token in BLOCK_PARSER.parse(text):
        if token.type == "fence" and token.map:
            first, last = (min(index, len(offsets) - 1) for index in token.map)
            body_end = min(last, first + 1 + len(LINE.findall(token.content)))
            span, body = (offsets[first], offsets[last]), (offsets[first + 1], offsets[body_end])
            blocks.append(CodeBlock(_strip_span(text, span), body, token.info.strip()))
    return blocks


def segment_text(text: str) -> list[Span]:
    """Return disjoint spans, in order, that cover each non-blank character of `text`."""
    starts, offset = [], 0
    for block in find_code_blocks(text):
        starts += [*_find_prose_starts(text, offset, block.span[0]), block.span[0]]
        offset = block.span[1]
    starts += _find_prose_starts(text, offset, len(text))
    # Markup without content, such as a table's rule, stays with the segment before it.
    starts = [a for a, b in pairwise([*starts, len(text)]) if CONTENT.search(text, a, b)]
    return _split_at_boundaries(text, starts[1:])


def segment_json(text: str) -> list[Span]:
    """Return one span for each scalar or empty container of valid JSON, with its keys."""
    ends = [token.end() for token in JSON_TOKEN.finditer(text) if not token["key"]]
    return list(pairwise([0, *ends[:-1], len(text)]))


def slice_segments(text: str, spans: Sequence[Span]) -> list[str]:
    """Return each span's text with the whitespace that follows it."""
    return [text[a:b] for a, b in pairwise([*(start for start, _ in spans), len(text)])]


def _find_prose_starts(text: str, start: int, end: int) -> Iterator[int]:
    previous = ""
    for line in LINE.finditer(text, start, end):
        content = line[0].strip()
        is_wrapped = len(previous) > 40 and previous[-1] not in ".!?:。" and content[:1].islower()
        if not is_wrapped:
            yield line.start()
        if not content.startswith("|"):
            yield from (line.start() + offset for offset in _find_sentence_starts(line[0]))
        previous = content


def _find_sentence_starts(line: str) -> Iterator[int]:
    """Yield the offset of each sentence but the first."""
    plain = replace_surrogates(line.replace("*", " "))
    boundaries = {stop.end() for stop in WIDE_FULL_STOP.finditer(line)}
    chunk_size = 4 * MAX_SEGMENT_CHARACTERS  # sentencex is quadratic in its input.
    for offset in range(0, len(line), chunk_size):
        sentences = get_sentence_boundaries("en", plain[offset : offset + chunk_size])
        boundaries |= {offset + sentence["end_index"] for sentence in sentences[:-1]}
    start = 0
    for boundary in sorted(boundaries):
        if boundary > start and not LIST_MARKER.fullmatch(line, start, boundary):
            start += len(plain[start:boundary].rstrip())
            start = TRAILING_MARKUP.match(line, start).end()  # type: ignore[union-attr]
            yield start


def _split_at_boundaries(text: str, boundaries: Sequence[int]) -> list[Span]:
    """Split `text` at `boundaries`, and wherever a span exceeds `MAX_SEGMENT_CHARACTERS`."""
    spans = []
    for span in pairwise([0, *boundaries, len(text)]):
        start, end = _strip_span(text, span)
        while end - start > MAX_SEGMENT_CHARACTERS:
            limit = start + MAX_SEGMENT_CHARACTERS
            breaks = (text.rfind(mark, (start + limit) // 2, limit) for mark in "\n;；,，、 ")
            boundary = next((offset + 1 for offset in breaks if offset > 0), limit)
            spans.append(_strip_span(text, (start, boundary)))
            start, end = _strip_span(text, (boundary, end))
        spans.append((start, end))
    return [(start, end) for start, end in spans if start < end]


def _strip_span(text: str, span: Span) -> Span:
    content = text[slice(*span)]
    start = span[1] - len(content.lstrip())
    return start, start + len(content.strip())

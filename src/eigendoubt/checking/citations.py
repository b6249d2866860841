"""Which passages the citation markers of a segment name."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from ..text.markup import CITATION
from ..text.segmentation import Span

_NOUN = r"(?:source|passage|doc(?:ument)?|ref|chunk|context)"
LEADING_LABEL = regex.compile(
    rf"(?im)^\W{{0,4}}?(?:\[([^\[\]\n]{{1,40}})\]|{_NOUN}[ _#-]?(\d{{1,3}})\b)"
)
NUMBERED_LABEL = regex.compile(rf"(?i)\^?(?:{_NOUN}s?[\s:_#-]{{0,3}})?(\d++)")
BRACKETED = regex.compile(r"\[([^\[\]\n]{1,40})\](?!\()")
NUMBER_RANGE = regex.compile(r"(\d{1,3})(?:\s?[-–]\s?(\d{1,3}))?")
# Markers whose numbers are not those of passages: file names, and a provider's own syntax.
OPAQUE_MARKER = regex.compile(r"\d:\d|†|\ue200|oaicite|(?i:source): \D")


class Citation(NamedTuple):
    span: Span
    passage_index: int | None  # None if there is no such passage.


def _normalize_label(label: str) -> str:
    numbered = NUMBERED_LABEL.fullmatch(label.strip())
    return numbered[1] if numbered else label.strip().casefold()


class CitationIndex:
    """Maps a marker to the passage with that label or id, or else at that position from 1."""

    def __init__(self, texts: Sequence[str], ids: Sequence[str | None], by_position: bool) -> None:
        self.texts, self.by_position = texts, by_position
        self.indices: dict[str, int] = {}
        self.labels: list[str] = []  # What the checker is shown before each passage.
        for index, (text, passage_id) in enumerate(zip(texts, ids, strict=True)):
            labels = [match[1] or match[2] for match in LEADING_LABEL.finditer(text)]
            labels = [*filter(None, [passage_id]), *labels]
            for label in labels:
                self.indices.setdefault(_normalize_label(label), index)
            self.labels.append(labels[0][:40] if labels else str(index + 1))

    def find_citations(self, segment: str) -> list[Citation]:
        citations = [
            Citation(match.span(), self.indices[label])
            for match in BRACKETED.finditer(segment)
            if (label := _normalize_label(match[1])) in self.indices and not label.isdigit()
        ]
        for match in CITATION.finditer(segment):
            marker = match[0].lstrip()
            if OPAQUE_MARKER.search(marker):
                continue
            numbers = [
                number
                for first, last in NUMBER_RANGE.findall(marker)
                for number in range(int(first), int(last or first) + 1)
            ]
            is_labelled = all(str(number) in self.indices for number in numbers)
            # An interval, or a footnote that was copied from a passage, names no passage.
            is_quoted = 0 in numbers or any(marker in text for text in self.texts)
            if is_labelled or (self.by_position and not is_quoted):
                span = match.end() - len(marker), match.end()
                citations += (Citation(span, self._resolve(number)) for number in numbers)
        return citations

    def _resolve(self, number: int) -> int | None:
        position = number - 1 if number <= len(self.texts) else None
        return self.indices.get(str(number), position)

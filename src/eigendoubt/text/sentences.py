"""A text's segments as plain sentences, for the parsers that extract a final answer."""

from typing import NamedTuple

import regex

from .markup import strip_markup
from .segmentation import Span, find_code_blocks, segment_text

# A number starts an item only before text, so that "1869." and "- 5" stay answers.
BLOCK_MARKER = regex.compile(
    r"(?:(?P<heading>#{1,6})\s++|>\s++|[-*+•]\s++(?!\d++$)|\**\d{1,2}(?:[.)]\**\s++|[、．]))(?=\S)"
)
BOLD_LINE = regex.compile(r"\*\*[^*\n.!。]{1,60}\*\*:?[^\S\n]*+\n")
# The segmenter is English, and splits after German ordinals and abbreviations: "am 3.", "z.".
NON_FINAL_PERIOD = regex.compile(
    r"(?:\b(?:am|vom|zum|im|den|der|dem|des|bis|ab) \d{1,2}|\b[zud]|\bca|\bbzw)\. $"
)


class Sentence(NamedTuple):
    text: str  # Without markup.
    start: int
    end: int
    is_heading: bool  # It is_heading the text that follows.


def split_sentences(text: str) -> list[Sentence]:
    sentences = []
    spans = _find_sentence_spans(text)
    for start, end in spans:
        marker = BLOCK_MARKER.match(text, start, end)
        is_title = bool(marker and marker["heading"]) or bool(BOLD_LINE.match(text, start))
        start = marker.end() if marker else start
        if content := strip_markup(text[start:end]):
            is_heading = (is_title or content.endswith((":", "："))) and end < spans[-1][1]
            sentences.append(Sentence(content, start, end, is_heading))
    return sentences


def _find_sentence_spans(text: str) -> list[Span]:
    """Return the segments without code fences, joined across periods that end no sentence."""
    bodies = {block.span: block.body for block in find_code_blocks(text)}
    spans: list[Span] = []
    for span in segment_text(text):
        start, end = bodies.get(span, span)
        if spans and NON_FINAL_PERIOD.search(text[max(0, start - 12) : start]):
            start = spans.pop()[0]
        spans.append((start, start + len(text[start:end].rstrip())))
    return spans

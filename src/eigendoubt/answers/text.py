"""Prose. The checker scores it, and its code is compared by their tokens."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex
from rapidfuzz import fuzz

from ..checking.clustering import compute_lexical_entropy
from ..checking.table import Cell, Claim, Quote
from ..schema.source import Source
from ..text.snippets import Snippet, find_fenced_snippets, find_inline_snippets
from ..text.words import extract_novel_weights, find_central_index
from .base import LazyChecker
from .code.answer_type import SnippetType
from .code.normalization import is_same_program

MAX_QUESTION_CHARACTERS = 300
MAX_INLINE_SNIPPETS, MAX_INLINE_CHARACTERS = 50, 200
MIN_VARIANT_SIMILARITY = 60  # Out of 100.


class InlineCode(NamedTuple):
    snippet: Snippet
    answer_texts: frozenset[str]  # All of the answer's inline code.


class TextType(SnippetType):
    """A parsed claim's `value` is a code block's `Snippet`, or `InlineCode`."""

    is_prose = True

    def find_snippets(self, source: Source) -> list[Snippet]:
        return find_fenced_snippets(source.reply)

    def parse(self, source: Source) -> list[Claim]:
        """Inline code is a claim only if a sample has a variant: a model confuses `-d` and `-D`."""
        snippets = _index_inline_code(source.reply)
        codes = [InlineCode(snippet, frozenset(snippets)) for snippet in snippets.values()]
        return super().parse(source) + [
            Claim(code.snippet.text, value=code)
            for code in codes
            if any(_compare_inline_code(code, sample).contradicts for sample in self.samples)
        ]

    async def compare(
        self, claims: Sequence[Claim], samples: Sequence[Source], checker: LazyChecker
    ) -> list[list[Cell]]:
        blocks = [claim for claim in claims if isinstance(claim.value, Snippet)]
        return await super().compare(blocks, samples, checker) + [
            [_compare_inline_code(claim.value, sample) for sample in samples]
            for claim in claims[len(blocks) :]
        ]

    def select_central_sample(self, samples: Sequence[Source]) -> Source:
        texts = (sample.text for sample in samples)
        weights = extract_novel_weights(self.question[-MAX_QUESTION_CHARACTERS:], texts)
        return samples[find_central_index(weights)]

    def compute_sample_entropy(self, answer: Source, samples: Sequence[Source]) -> float:
        texts = [sample.text if sample.status == "ok" else "" for sample in samples]
        return compute_lexical_entropy(self.question[-MAX_QUESTION_CHARACTERS:], texts)


@lru_cache(maxsize=64)
def _index_inline_code(reply: str) -> dict[str, Snippet]:
    """Return the short inline snippets outside the code blocks of `reply`, by their text."""
    blocks = find_fenced_snippets(reply)
    return {
        snippet.text: snippet
        for snippet in find_inline_snippets(reply)[:MAX_INLINE_SNIPPETS]
        if len(snippet.text) < MAX_INLINE_CHARACTERS
        and not any(block.start <= snippet.start < block.end for block in blocks)
    }


def _compare_inline_code(code: InlineCode, sample: Source) -> Cell:
    """Return support if `sample` has the code, and contradiction if it has a variant instead."""
    if sample.status != "ok":
        return Cell()
    text, candidates = code.snippet.text, _index_inline_code(sample.reply)
    variants = [
        candidate
        for candidate in candidates.keys() - code.answer_texts
        if fuzz.ratio(text, candidate) >= MIN_VARIANT_SIMILARITY
    ]
    if text in candidates or any(is_same_program(code.snippet, candidates[v]) for v in variants):
        return Cell.from_equality(True, Quote(sample, text))
    is_mentioned = regex.search(rf"(?<![\w-]){regex.escape(text)}(?![\w-])", sample.reply)
    # A longer command, such as `rm -r x -f`, contains the text and still differs.
    if variants and (not is_mentioned or any(" " in variant for variant in variants)):
        return Cell.from_equality(False, Quote(sample, min(variants)))
    return Cell.from_equality(True, Quote(sample, text)) if is_mentioned else Cell()

"""A program, alone or with some prose around it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache

import regex

from ...checking.table import Cell, Claim, Quote, Row
from ...schema.source import Source
from ...text.formulas import parse_formula
from ...text.latex import normalize_maths
from ...text.snippets import (
    Snippet,
    find_fenced_snippets,
    find_inline_snippets,
    guess_code_language,
)
from ..base import (
    MIN_SNIPPET_FRACTION,
    AnswerType,
    Detector,
    LazyChecker,
    is_short_with_digit,
    run_parser,
)
from .normalization import get_snippet_language, is_same_program, tokenize_code

FENCE_CHARACTERS = 8


def is_code_reply(reply: str, question: str, has_passages: bool) -> bool:
    if blocks := find_fenced_snippets(reply):
        code_length = sum(len(block.text) + FENCE_CHARACTERS for block in blocks)
        return code_length >= MIN_SNIPPET_FRACTION * len(reply.strip())
    bare = reply.strip().strip("`")
    is_formula = not regex.search(r"[=!]=|\*\*", bare) and parse_formula(normalize_maths(bare))
    return not is_formula and guess_code_language(bare) is not None


class SnippetType(AnswerType):
    """A type that compares a reply's code by its tokens. A claim's `value` is a `Snippet`."""

    def find_snippets(self, source: Source) -> list[Snippet]:
        raise NotImplementedError

    def parse(self, source: Source) -> list[Claim]:
        claims, offset = [], source.span[0]
        for snippet in self.find_snippets(source):
            start, end = snippet.outer_span or (snippet.start, snippet.end)
            # Text that is not recognized as code may be a refusal, so the checker scores it too.
            is_code = snippet.outer_span or snippet.is_inline or guess_code_language(snippet.text)
            proved_span = (offset + start, offset + end) if is_code else None
            span = offset + snippet.start, offset + snippet.end
            claims.append(Claim(snippet.text, span, None, snippet, proved_span))
        return claims

    async def compare(
        self, claims: Sequence[Claim], samples: Sequence[Source], checker: LazyChecker
    ) -> list[list[Cell]]:
        if not claims:
            return []
        snippets = [claim.value for claim in claims]
        columns = await run_parser(
            lambda: [_compare_snippets(snippets, s) for s in samples], samples
        )
        return [[column[index] for column in columns] for index in range(len(claims))]

    def get_remark(self, rows: Sequence[Row]) -> str:
        cells = [cell for row in rows if row.claim.value for cell in row.samples]
        has_other_program = any(cell.contradicts and cell.quote for cell in cells)
        return "Programs that differ may both be right: none was run." if has_other_program else ""


class CodeType(SnippetType):
    detectors = (Detector(20, is_code_reply),)

    @staticmethod
    def is_plausible(reply: str, question: str) -> bool:
        return is_short_with_digit(reply) and "\n" not in reply and not reply.endswith(".")

    def find_snippets(self, source: Source) -> list[Snippet]:
        return extract_programs(source)

    def get_measured_text(self, source: Source) -> str:
        return "\n".join(snippet.text for snippet in extract_programs(source)) or source.text

    def get_vote_key(self, source: Source) -> Hashable:
        programs = extract_programs(source)
        return tuple(tokenize_code(s.text, get_snippet_language(s)) for s in programs)


def extract_programs(source: Source) -> list[Snippet]:
    """Return the code blocks, or else the inline code, or else the whole reply.

    Backticks inside a reply that is itself code do not delimit inline code.
    """
    if source.status != "ok" or source.data is not None:
        return []
    text = source.reply
    # Beside a block, inline code is commentary, and may be a counterexample.
    if blocks := find_fenced_snippets(text):
        return blocks
    inline_snippets = find_inline_snippets(text)
    if inline_snippets and (text.lstrip().startswith("`") or not guess_code_language(text)):
        return inline_snippets
    return [Snippet(text.strip(), 0, len(text))]


def _compare_snippets(snippets: Sequence[Snippet], sample: Source) -> list[Cell]:
    """Return for each of `snippets` whether `sample` has the same program."""
    programs = extract_programs(sample)

    @cache
    def index_programs(language: str) -> dict[Hashable, list[Snippet]]:
        by_tokens: dict[Hashable, list[Snippet]] = defaultdict(list)
        for program in {program.text: program for program in reversed(programs)}.values():
            by_tokens[tokenize_code(program.text, language)].append(program)
        return by_tokens

    cells = []
    for snippet in snippets:
        language = get_snippet_language(snippet)
        candidates = index_programs(language).get(tokenize_code(snippet.text, language), ())
        match = next((other for other in candidates if is_same_program(snippet, other)), None)
        quoted = match or next(iter(programs), None)
        quote = Quote(sample, quoted.text) if quoted else None
        cells.append(Cell.from_equality(match is not None, quote))
    return cells

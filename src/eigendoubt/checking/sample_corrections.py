"""Where the trained checker overrates a sample's support."""

from collections.abc import Sequence
from dataclasses import replace

import regex
from rapidfuzz.distance import Levenshtein

from ..schema.check import Role
from ..text.markup import strip_markup
from ..text.words import extract_words
from .scoring import Checker, divide_support_odds
from .table import Cell

NEAR_COPY_ODDS_RATIO = 20  # The checker overlooks one changed word among many equal ones.
MIN_NEAR_COPY_WORDS = 3
# An English refusal has such a word. Any other text is spared a pass for its role.
NEGATION = regex.compile(r"(?i)n['’]t\b|\b(?:no|not|cannot|unable|unsure|nothing|lacks?)\b")


async def correct_sample_cells(
    segments: Sequence[str], cells: list[Cell], checker: Checker
) -> list[Cell]:
    """Return one sample's cells with their support lowered, or removed if it rests on a refusal."""
    if any(cell.is_final for cell in cells):
        return cells
    cells = list(map(_discount_near_copy, segments, cells))
    claims = (cell for cell in cells if cell.role is Role.CLAIM and cell.supports)
    best = max(claims, key=lambda cell: cell.support, default=None)
    quote = best.quote.text if best and best.quote else ""
    # "The documents do not say that we ship there" seems to support "We do not ship there".
    may_refuse = quote and (not checker.english or NEGATION.search(quote))
    if may_refuse and await checker.get_roles([quote]) == [Role.REFUSAL]:
        return [replace(c, support=0.0) if c.role is Role.CLAIM else c for c in cells]
    return cells


def _discount_near_copy(segment: str, cell: Cell) -> Cell:
    if cell.role is not Role.CLAIM or not cell.quote:
        return cell
    words, quoted_words = (
        extract_words(strip_markup(text)).tokens for text in (segment, cell.quote.text)
    )
    if len(words) < MIN_NEAR_COPY_WORDS or Levenshtein.distance(words, quoted_words) != 1:
        return cell
    ratio = NEAR_COPY_ODDS_RATIO
    support, contradiction = divide_support_odds(cell.support, cell.contradiction, ratio)
    return replace(cell, support=support, contradiction=contradiction)

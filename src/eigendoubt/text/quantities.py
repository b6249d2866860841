"""Extraction and comparison of quantities: numbers with their units, and times of day."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import regex
import text_to_num

from ..utils.unicode import replace_surrogates
from .words import STOP_WORDS

NUMBER_WORD_LANGUAGES = ("en", "es", "fr", "de", "pt", "it", "nl")
SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12, "bn": 1e9}
SCALES |= {"hundred": 100, "dozen": 12, "lakh": 1e5, "crore": 1e7, "k": 1e3}
SCALES |= {"千": 1e3, "万": 1e4, "萬": 1e4, "만": 1e4, "亿": 1e8, "億": 1e8, "억": 1e8}
MONEY_SCALES = {"K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9}
CURRENCIES = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "gbp": "£", "yen": "¥"}
CURRENCIES |= {"jpy": "¥", "rupee": "₹", "inr": "₹"}
# Unit symbols that, after a number, are far more often ordinary words.
NOT_UNITS = frozenset(
    "a am are as at by das de del en es et for in is la le mil on pm to u um us".split()
)
CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])(?:(?::(?P<minute>\d\d?))?\s?(?P<meridiem>[AaPp])\.?[Mm]\b\.?"
    r"|:(?P<minute>\d\d?)(?![\d:]))"
)
# Number words are replaced by NUL characters before this is matched.
QUANTITY = regex.compile(
    rf"(?<![\d.,:]|[A-Za-z])(?:{CLOCK}|(?P<noon>(?i:noon|midday|midnight))\b"
    r"|(?P<sign>(?<![\w)%°])[-–]|(?<![\d%] )(?i:minus|negative) )?"
    r"(?:(?P<currency>\p{Sc})\s?(?P<sign>-)?)?"
    r"(?:(?P<digits>\d{1,3}(?:[ \u00a0\u202f]\d{3})++(?:[.,]\d++)?(?!\d)|\d++(?:[.,]\d++)*+|\.\d++)"
    r"(?:/(?P<denominator>\d++)(?![/\d]))?(?:st\b|nd\b|rd\b|th\b)?|(?P<digits>[¼-¾⅐-⅞])|(?P<words>\0++)"
    r"|(?P<one>(?i:half an?|an?|one))(?= \p{L})))"
)
SCALE = regex.compile(rf"\s?({'|'.join(SCALES)})(?![A-Za-z])|([KmMB])\b")
UNIT = regex.compile(
    r"[\s-]?(\p{Sc}|%|°\s?[CF]\b|(?:degrees? )?(?i:celsius|fahrenheit)|per cent"
    r"|[A-Za-zµμ]++(?:/[a-zA-Z]{1,2}\b|[²³])?(?!\p{L})|\p{L}{1,12}+)"
)
# Keyed by the thousands separator and the decimal separator.
NOTATIONS = {
    (group, point): regex.compile(
        rf"(?:\d*|[^\D0]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}})(?:\{point}\d+)?"
    )
    for group, point in (",.", ".,")
}
AND_A_HALF = regex.compile(r" and a half\b")
WORD = regex.compile(r"\p{L}++(?:-\p{L}++)*+|[^\s\p{L}]++")
VERSION_PREFIX = regex.compile(r"(?:\w \p{Lu}\w*+|\b(?i:version|section|python)|§) ?$")


@dataclass(frozen=True)
class Quantity:
    start: int
    end: int
    values: tuple[float, ...]  # Several where the notation is ambiguous, as in "1.500".
    unit: str = ""  # As written; or the next word, if that is not a known unit.
    dimension: str | None = None  # None for a bare number, or an unknown unit.
    base: tuple[float, ...] = ()  # The values in the dimension's base unit.
    label: str | None = None  # The digits of a version number: 3.10 is not 3.1.

    def equals(self, other: "Quantity") -> bool:
        if self.label and other.label:
            return self.label == other.label
        if self.dimension and other.dimension:
            return self.dimension == other.dimension and is_any_close(
                self.base, other.base, _get_tolerance(self, other)
            )
        if "%" in (self.dimension, other.dimension) and is_any_close(self.base, other.base):
            return True
        return is_any_close(self.values, other.values)


class Unit(NamedTuple):
    """A value in this unit is `value * factor + offset` in the dimension's base unit."""

    dimension: str
    factor: float = 1
    offset: float = 0


def _get_tolerance(first: Quantity, second: Quantity) -> float:
    """Return the relative tolerance: miles are rounded when given in km, but metres are not."""
    factors = [unit.factor for q in (first, second) if q.unit and (unit := _parse_unit(q.unit))]
    if len(factors) < 2 or math.isclose(ratio := max(factors) / min(factors), round(ratio)):
        return 1e-9
    return 0.002 if first.dimension == "kelvin" else 0.02


def is_any_close(first: Sequence[float], second: Sequence[float], tolerance: float = 1e-12) -> bool:
    return any(math.isclose(a, b, rel_tol=tolerance) for a in first for b in second)


@cache
def _load_unit_registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=4096)
def _parse_unit(text: str) -> Unit | None:
    word = text.lower().removeprefix("degrees ").removeprefix("degree ")
    if unicodedata.category(text[0]) == "Sc" or word.removesuffix("s") in CURRENCIES:
        return Unit(CURRENCIES.get(word.removesuffix("s"), text))
    if word in ("%", "percent", "per cent", "pct"):
        return Unit("%", 0.01)
    word = {"kilo": "kg", "kilos": "kg", "kph": "km/h"}.get(word, word)
    if word in NOT_UNITS or not regex.fullmatch(r"[A-Za-zµμ°²³/ ]+", word):
        return None
    for name in (text.replace(" ", "") if len(text) < 4 else word, word):
        try:
            zero, one = (_load_unit_registry().Quantity(n, name).to_base_units() for n in (0, 1))
        except Exception:  # pint raises many exception types for an unknown unit.
            continue
        return Unit(str(one.units), one.magnitude - zero.magnitude, zero.magnitude)
    return None


def find_quantities(text: str, language: str = "en") -> list[Quantity]:
    """Return the quantities in digits and, for `NUMBER_WORD_LANGUAGES`, in words."""
    find = _find_quantities_cached if len(text) < 500 else _find_quantities
    return list(find(text, language))


def _find_quantities(text: str, language: str) -> list[Quantity]:
    masked, word_values = list(text), {}
    for start, end, value in _find_number_words(text, language):
        masked[start:end] = "\0" * (end - start)
        word_values[start] = value
    quantities: list[Quantity] = []
    for match in QUANTITY.finditer("".join(masked)):
        if quantities and match.start() < quantities[-1].end:
            continue
        if match["hour"] or match["noon"]:
            quantities.append(_parse_time(match))
        elif match["words"]:
            value = word_values.get(match.start("words"), math.nan)
            quantities.append(_build_quantity(text, match, (value,)))
        elif match["one"]:
            quantity = _build_quantity(text, match, (0.5 if match["one"][0] in "Hh" else 1.0,))
            if quantity.dimension and len(quantity.unit) > 2:
                quantities.append(quantity)
        else:
            values = _parse_digits(match["digits"], match["denominator"], language)
            quantities.append(_build_quantity(text, match, values))
        if len(quantities) > 1:
            first, second = quantities[-2:]
            is_adjacent = text[first.end : second.start] in (" ", " and ")
            joined = is_adjacent and join_quantities(first, second)
            if joined and first.base[0] > second.base[0] > 0:
                quantities[-2:] = [joined]
    return quantities


_find_quantities_cached = lru_cache(2048)(_find_quantities)


def join_quantities(first: Quantity, second: Quantity) -> Quantity | None:
    """Return the sum of two units of one dimension, as in "1 hour 20 minutes", or None."""
    if not first.dimension or first.dimension != second.dimension or first.unit == second.unit:
        return None
    total = first.base[0] + second.base[0]
    return Quantity(first.start, second.end, (), "", first.dimension, (total,))


def _parse_digits(digits: str, denominator: str | None, language: str) -> tuple[float, ...]:
    """Return each value that `digits` may denote: outside English, "1.500" has two."""
    if len(digits) == 1:
        values = [unicodedata.numeric(digits)]
    else:
        digits = "".join(digits.split())
        notations = [key for key, pattern in NOTATIONS.items() if pattern.fullmatch(digits)]
        values = [
            float(digits.replace(group, "").replace(point, "."))
            for group, point in (notations[:1] if language == "en" else notations)
        ]
    return tuple(value / (float(denominator or 1) or math.nan) for value in values)


def _parse_time(match: regex.Match[str]) -> Quantity:
    hour = float(match["hour"] or (0 if match["noon"].lower() == "midnight" else 12))
    bare_hour = () if int(match["minute"] or 0) else (hour,)  # "8 pm" also equals a bare 8.
    if match["meridiem"]:
        hour = hour % 12 + 12 * (match["meridiem"] in "Pp")
    time = hour + float(match["minute"] or 0) / 60
    return Quantity(match.start(), match.end(), (time, *bare_hour), "", "time of day", (time,))


def _build_quantity(text: str, match: regex.Match[str], values: tuple[float, ...]) -> Quantity:
    """Return `values` with the sign of `match`, and the scale word and unit that follow it."""
    end, factor = match.end(), -1.0 if match["sign"] else 1.0
    if (scale := SCALE.match(text, end)) and (scale[1] or match["currency"]):
        end, factor = scale.end(), factor * (SCALES.get(scale[1]) or MONEY_SCALES[scale[2]])
    end, values = _add_half(text, end, tuple(value * factor for value in values))
    unit_match = None if match["currency"] else UNIT.match(text, end)
    unit_text = match["currency"] or (unit_match[1] if unit_match else "")
    if unit_text and values and (unit := _parse_unit(unit_text)):
        end, values = _add_half(text, unit_match.end() if unit_match else end, values)
        base = tuple(value * unit.factor + unit.offset for value in values)
        return Quantity(match.start(), end, values, unit_text, unit.dimension, base)
    digits, prefix = match["digits"] or "", text[max(0, match.start() - 30) : match.start()]
    is_version = "." in digits and VERSION_PREFIX.search(prefix)
    label = digits if is_version or not values else None
    noun = "" if unit_text.lower() in STOP_WORDS | NOT_UNITS else unit_text.lower()
    return Quantity(match.start(), end, values, noun, None, values, label)


def _add_half(text: str, end: int, values: tuple[float, ...]) -> tuple[int, tuple[float, ...]]:
    """Return `end` and `values`, both extended by an " and a half" at `end`."""
    match = AND_A_HALF.match(text, end)
    return (match.end(), tuple(value + 0.5 for value in values)) if match else (end, values)


class _Token(text_to_num.Token):
    def __init__(self, word: str) -> None:
        self.word = word

    def text(self) -> str:
        return self.word


def _find_number_words(text: str, language: str) -> Iterator[tuple[int, int, float]]:
    """Yield the start, end and value of each number in words.

    A lone "one" is skipped: it is too often an article or a pronoun.
    """
    if language not in NUMBER_WORD_LANGUAGES:
        return
    words = list(WORD.finditer(replace_surrogates(text)))  # text_to_num panics on surrogates.
    for number in text_to_num.find_numbers([_Token(word[0]) for word in words], language, 0):
        follows_digits = number.start and words[number.start - 1][0][-1].isdigit()  # "2 million"
        if number.value != 1 and not number.is_ordinal and not follows_digits:
            yield words[number.start].start(), words[number.end - 1].end(), number.value

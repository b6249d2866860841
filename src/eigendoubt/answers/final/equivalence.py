"""Comparison of two final answers."""

from collections.abc import Callable
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import regex
from rapidfuzz.distance import Indel

from ...text.dates import DATE, find_dates, is_same_day
from ...text.formulas import FUNCTIONS, Formula, parse_formula
from ...text.python_syntax import NO_VALUE, parse_python_literal
from ...text.quantities import Quantity, find_quantities, is_any_close, join_quantities
from ...text.words import STOP_WORDS, Words, extract_words
from .extraction import CONCLUSION_START, NUMBER, FinalAnswer

MIN_SENTENCE_SIMILARITY = 0.7
UNIT_SUFFIX = regex.compile(
    r"(?<=[\d)π])(?: ?[%°\p{Sc}]\p{L}?| ?(?:[kcm]m|kg|mg|ml|mL)[²³]?(?:/\w++)?"
    r"| (?!pi\b)(?:\p{L}{2,}+|[mgshLKNJWVA](?!\w))[²³]?(?:/\w++)?(?: \p{L}{2,}+){0,3})$"
)
PLAIN_NUMBER = regex.compile(r"-?[\d.,]++(?: \d{3})*+")
NOTATION = regex.compile(r"[\^√π∞<>≤≥≠±{}\[\]_|]|[\d)]!|\w\(|\d[a-z]\b(?<![mgshk])|\w ?[+*] ?\w")
AMBIGUOUS_POINT = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![\d,])")
# Equal numbers differ in meaning if their sentences have words from different sides of a group.
ANTONYM_GROUPS = [
    [frozenset(side.split()) for side in line.split("|")]
    for line in (
        "yes true | no false",
        "profit gain gains | loss loses lost",
        "increase increases increased rises | decrease decreases decreased falls",
        "more larger greater higher older longer | less fewer smaller lower younger shorter",
        "least minimum | most maximum",
        "above over | below under",
        "before earlier | after later",
        "north | south | east | west",
        "bc bce | ad ce",
        "monday | tuesday | wednesday | thursday | friday | saturday | sunday",
    )
]
QUALIFIER = regex.compile(
    r"(?i)\b(?:not|never|cannot|at (?:least|most)|(?:more|less|fewer) than|up to)\b|n't\b"
)


class ResultQuantity(NamedTuple):
    quantity: Quantity
    digits: str  # As written, if it is a plain decimal; otherwise empty.


def compare_final_answers(
    first: FinalAnswer, second: FinalAnswer, question: str, get_language: Callable[[], str]
) -> bool | None:
    """Return whether both are equal, or None if only a model can decide.

    `get_language` is called only if the language affects the outcome.
    """
    if "literal" in (first.marker, second.marker):
        return _is_same_literal(parse_python_literal(first.text), parse_python_literal(second.text))
    if first.option or second.option:
        return first.option == second.option
    is_equal = first.text == second.text or _compare_values(
        first.text, second.text, question, get_language
    )
    return _compare_sentences(first, second) if is_equal else is_equal


def _is_same_literal(first: Any, second: Any) -> bool:
    """Whether two Python values are equal, where True differs from 1."""
    if isinstance(first, list | tuple) and type(first) is type(second):
        return len(first) == len(second) and all(map(_is_same_literal, first, second))
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return all(_is_same_literal(item, second[key]) for key, item in first.items())
    is_comparable = first is not NO_VALUE and isinstance(first, bool) == isinstance(second, bool)
    return is_comparable and first == second


def is_value(text: str) -> bool:
    """Whether `text` is a number or a formula, as opposed to a phrase."""
    return bool(NUMBER.search(text) or (NOTATION.search(text) and parse_formula(text)))


def _compare_values(
    first: str, second: str, question: str, get_language: Callable[[], str]
) -> bool | None:
    if first.replace(" ", "") == second.replace(" ", "") and NOTATION.search(first):
        return True
    if (first_date := _find_only_date(first)) and (second_date := _find_only_date(second)):
        return is_same_day(first_date, second_date)
    if (is_equal := _compare_formulas(first, second)) is not None:
        return is_equal
    is_equal = _compare_quantities(first, second, question, "en")
    if is_equal is None or (not is_equal and AMBIGUOUS_POINT.search(f"{first} {second}")):
        is_equal = _compare_quantities(first, second, question, get_language())
    if is_equal is None and extract_words(first).tokens == extract_words(second).tokens != ():
        return True
    return is_equal


def _find_only_date(text: str) -> date | None:
    """Return the date in `text`, if it has one and no other number."""
    dates = find_dates(text)
    return dates[0].value if len(dates) == 1 and not NUMBER.search(DATE.sub("", text)) else None


def _is_plain_number(text: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(UNIT_SUFFIX.sub("", text)))


def _parse_formula_and_unit(text: str) -> tuple[Formula | None, str]:
    unit = match[0] if (match := UNIT_SUFFIX.search(text)) else ""
    return parse_formula(text.removesuffix(unit)), unit.strip()


def _compare_formulas(first: str, second: str) -> bool | None:
    """Return whether both texts are equal as formulas, or None if their quantities decide."""
    (left, left_unit), (right, right_unit) = map(_parse_formula_and_unit, (first, second))
    if left and right and not (_is_plain_number(first) and _is_plain_number(second)):
        may_omit_unit = left.number is None and "" in (left_unit, right_unit)
        if left.equals(right) and (left_unit == right_unit or may_omit_unit):
            return True
        names = {left.terms[0].name, right.terms[0].name} - {""}
        if left.number is None or right.number is None or len(names) > 1:
            return False
    for text, formula in ((first, left), (second, right)):
        if NOTATION.search(text) and not (formula and formula.number is not None):
            return False  # Its numbers are meaningless without the operators between them.
    return None


@lru_cache(maxsize=1024)
def _find_result_quantities(text: str, question: str, language: str) -> list[ResultQuantity]:
    """Return the distinct quantities in `text`; of several, only those that `question` lacks."""
    formula, unit = _parse_formula_and_unit(text)
    if formula and formula.number is not None and not _is_plain_number(text):
        digits = text.rpartition("=")[2].removesuffix(unit).strip()
        digits = digits if PLAIN_NUMBER.fullmatch(digits) else ""
        evaluated = find_quantities(f"{formula.number:.40f} {unit}")
        return [ResultQuantity(quantity, digits) for quantity in evaluated[:1]]
    text = regex.sub(r"(?i)\b(?:one|a)[ -]half\b", "0.5", text.replace(" = ", " "))
    text = regex.sub(r"(?<![\d.,/])(\d{1,9}) (\d{1,3})/([1-9]\d{0,2})\b", _format_fraction, text)
    quantities: list[Quantity] = []
    for quantity in find_quantities(text, language):
        # In a result, parts that a comma separates are one quantity too: "2 hours, 30 minutes".
        if quantities and text[quantities[-1].end : quantity.start].strip(" ,") in ("", "and"):
            joined = join_quantities(quantities[-1], quantity)
            quantities[-1:] = [joined] if joined else [quantities[-1], quantity]
        else:
            quantities.append(quantity)
    if len(quantities) > 1:
        quantities = list({q.values or q.base: q for q in quantities}.values())
        given = {value for q in find_quantities(question, language) for value in q.values}
        quantities = [q for q in quantities if given.isdisjoint(q.values)] or quantities
    numbers = [NUMBER.findall(text[q.start : q.end]) for q in quantities]
    return list(map(ResultQuantity, quantities, (n[0] if len(n) == 1 else "" for n in numbers)))


def _format_fraction(mixed_number: regex.Match[str]) -> str:
    whole, numerator, denominator = map(int, mixed_number.groups())
    return f"{whole * denominator + numerator}/{denominator}"


def _compare_quantities(first: str, second: str, question: str, language: str) -> bool | None:
    left, right = (_find_result_quantities(text, question, language) for text in (first, second))
    if not left or not right:
        # Only a text of one or two words could be a number that the parser does not know.
        return (
            None if not (left or right) or len((second if left else first).split()) < 3 else False
        )
    if len(left) == len(right) and all(map(_is_same_quantity, left, right)):
        # A number that the question has too may still be part of the result.
        all_left, all_right = (find_quantities(text, language) for text in (first, second))
        is_parallel = len(all_left) == len(all_right) > len(left)
        return None if is_parallel and not all(map(Quantity.equals, all_left, all_right)) else True
    shorter, longer = sorted((left, right), key=len)
    return None if all(any(_is_same_quantity(a, b) for b in longer) for a in shorter) else False


def _is_same_quantity(first: ResultQuantity, second: ResultQuantity) -> bool:
    left, right = first.quantity, second.quantity
    have_dimensions = left.dimension and right.dimension
    if have_dimensions and left.dimension != right.dimension:
        return False
    if min(len(first.digits), len(second.digits)) > 12:  # Beyond the precision of a float.
        return _get_significand(first) == _get_significand(second) and left.equals(right)
    pairs = [] if have_dimensions else [(left.values, right.values)]
    if have_dimensions or "%" in (left.dimension, right.dimension):
        pairs.append((left.base, right.base))
    is_close = any(is_any_close(*pair, tolerance=1e-13) for pair in pairs)
    return is_close or _is_rounding_of(first, second) or _is_rounding_of(second, first)


def _get_significand(result: ResultQuantity) -> str:
    return regex.sub(r"\D", "", result.digits).strip("0")


def _is_rounding_of(decimal: ResultQuantity, exact: ResultQuantity) -> bool:
    """Whether `decimal` is a fraction or a root to at least two decimals, as 0.33 is for 1/3."""
    decimal_count = len(regex.sub(r"^[^.,]*+[.,]?", "", decimal.digits))
    rounded, unrounded = decimal.quantity, exact.quantity
    if exact.digits or min(decimal_count, len(_get_significand(decimal))) < 2 or not rounded.values:
        return False
    if rounded.dimension and unrounded.dimension and rounded.unit != unrounded.unit:
        return False
    factor = 100 if rounded.dimension == "%" and not unrounded.dimension else 1
    return any(round(factor * v, decimal_count) == rounded.values[0] for v in unrounded.values)


def _compare_sentences(first: FinalAnswer, second: FinalAnswer) -> bool | None:
    """Compare the words around two equal values: a loss of $5 is not a profit of $5."""
    if first.sentence == second.sentence:
        return True
    sentences = first.sentence, second.sentence
    token_sets = [set(extract_words(sentence).tokens) for sentence in sentences]
    for group in ANTONYM_GROUPS:
        left, right = ({side for side in group if side & tokens} for tokens in token_sets)
        if left and right and left.isdisjoint(right):
            return False
    first_qualifiers, second_qualifiers = (QUALIFIER.findall(s.lower()) for s in sentences)
    # The checker scores any other difference in wording as commentary.
    return None if first_qualifiers != second_qualifiers or _has_substitution(*sentences) else True


def _has_substitution(first: str, second: str) -> bool:
    """Whether a word that may be part of the result is replaced, as in "5 apples", "5 pears".

    That is a name in any two sentences, or any content word in similar ones. A change of order
    counts too.
    """
    left, right = _extract_context_words(first), _extract_context_words(second)
    if left.name_stems - right.weights.keys() and right.name_stems - left.weights.keys():
        return True
    sequences = [list(filter(_is_content_word, words.tokens)) for words in (left, right)]
    if sequences[0] != sequences[1] and sorted(sequences[0]) == sorted(sequences[1]):
        return True
    distance = Indel.distance(*sequences)
    is_only_extended = distance == abs(len(sequences[0]) - len(sequences[1]))
    is_similar = distance == 2 or Indel.normalized_similarity(*sequences) >= MIN_SENTENCE_SIMILARITY
    return is_similar and not is_only_extended


def _extract_context_words(sentence: str) -> Words:
    """Return the words of `sentence` outside its dates, quantities and opening conjunction."""
    sentence = DATE.sub(" ", sentence)
    for quantity in reversed(find_quantities(sentence)):
        sentence = f"{sentence[: quantity.start]} {sentence[quantity.end :]}"
    conjunction = CONCLUSION_START.match(sentence)
    return extract_words(NUMBER.sub(" ", sentence[conjunction.end() if conjunction else 0 :]))


def _is_content_word(token: str) -> bool:
    is_short = token.isascii() and len(token) <= 2  # Also a variable.
    return token.isalpha() and not (is_short or token in STOP_WORDS or token in FUNCTIONS)

"""Detection of replies that should be assessed by their final answer."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from math import isclose

import regex

from ...text.formulas import parse_formula
from ...text.latex import normalize_maths
from ...text.quantities import NUMBER_WORD_LANGUAGES, find_quantities
from ...text.sentences import split_sentences
from ...text.snippets import contains_code, find_fenced_snippets
from ..code.answer_type import is_code_reply
from ..json.parsing import extract_json
from .equivalence import NOTATION, UNIT_SUFFIX, is_value
from .extraction import CALCULATION, NUMBER, FinalAnswer, extract_final_answer
from .options import extract_options

MAX_CHECKED_STEPS = 40
YEAR = regex.compile(r"1\d{3}|20\d\d")
MATHS = regex.compile(r"[\w)] ?[+*^=<>≤≥] ?[-\d(√]|[\d)] ?[+*^=<>≤≥] ?\w| \d+ [-/] \d|[√∫]")
DERIVATION = regex.compile(r"[=≈→⇒＝\\]")
STEP_PREFIX = regex.compile(r"^\p{L}++ \d{1,2}[:.]")
BARE_NUMBER = regex.compile(r"[-\p{Sc}]{0,2}\d[\d., ]*+")
SIGN_OFF = regex.compile(r"(?i)\W*+(?:let me know|(?:i )?hope|feel free|if you)\D*+$|\D*[?？!！:]$")
LABEL_END = regex.compile(
    r"(?:[:：=>]|\n#.*)[*\s]*$|(?i:(?:so|therefore|thus),? the (?:\w+ )?answer is)[* ]+$"
)
SUBQUESTION = regex.compile(r"[?？]|(?<!\S)\(?[a-c]\) ")


def is_program_output(reply: str, question: str, has_passages: bool) -> bool:
    """Whether `reply` gives a literal, other than requested JSON, for a question about code."""
    if has_passages or not contains_code(question):
        return False
    parsed = extract_json(reply)
    expects_json = parsed and (isinstance(parsed.value, dict) or "json" in question.lower())
    return not expects_json and extract_final_answer(reply, question).marker == "literal"


def is_boxed_after_code(reply: str, question: str, has_passages: bool) -> bool:
    """Whether `reply` is mostly code that computes a boxed result."""
    blocks = find_fenced_snippets(reply)
    is_boxed = bool(blocks) and "\\boxed" in reply[blocks[-1].end :]
    return is_boxed and is_code_reply(reply, question, has_passages)


def has_final_answer(reply: str, question: str, has_passages: bool) -> bool:
    """Whether `reply` selects an option, or derives one result."""
    given = _find_given_numbers(question)
    if not (given or extract_options(question) or regex.search(r"[\\=/^√<>:：]", reply)):
        return False
    final = extract_final_answer(reply, question)
    if final.option:  # A class label without an explanation is an ordinary short answer.
        is_explained = final.marker != "none" and len(reply.split()) > 5
        return final.option.isupper() or is_explained
    if final.marker == "boxed":
        return True
    if has_passages or len(SUBQUESTION.findall(question)) > 2:
        return False
    if reply.count("\n") < 3 and _is_bare_result(normalize_maths(reply.strip("*. \n")), given):
        return True
    if final.marker == "label" and _is_label_after_reasoning(reply, final):
        return True
    return is_value(final.text) and _is_derived(reply, final, question, given)


@lru_cache(maxsize=256)
def _find_given_numbers(question: str) -> list[float]:
    """Return the numbers that a calculation could start from; none if they are all years."""
    values = _find_numbers(question[-600:])
    if len(values) < 2:
        by_language = [find_quantities(question[-600:], code) for code in NUMBER_WORD_LANGUAGES]
        values = [value for q in max(by_language, key=len) for value in q.values] or values
    return [] if all(YEAR.fullmatch(f"{value:g}") for value in values) else values


def _is_bare_result(text: str, given: list[float]) -> bool:
    """Whether all of `text` is a formula, or a number that is computed from `given`."""
    number = UNIT_SUFFIX.sub("", text)
    if BARE_NUMBER.fullmatch(number):
        values = _find_numbers(number)
        operands = {value for value in given if not YEAR.fullmatch(f"{value:g}")}
        is_computed = len(operands) > 2 or _is_one_step_away(values, given)
        return is_computed and not YEAR.fullmatch(number) and set(given).isdisjoint(values)
    # "4d" and "11/4 favourite" are not maths.
    has_notation = NOTATION.search(number) and not regex.fullmatch(r"\d+[a-w]", number)
    is_maths = has_notation or regex.search(r"^-?\d+/\d+$|^\w ?= ?\S", text)
    return bool(is_maths and regex.search(r"[\dπ]", number) and parse_formula(number))


def _is_one_step_away(
    values: Sequence[float], given: Sequence[float], derived: Sequence[float] = ()
) -> bool:
    """Whether one operation on a `given` number and a `given` or `derived` one yields a value."""
    for a, b in product(given[-8:], [*given[-8:], *derived[-8:]]):
        if min(a, b) <= 1 or a == b:  # Such operands match by coincidence.
            continue
        results = (a + b, abs(a - b), a * b, a / b, b / a, a * b / 100)
        if any(isclose(v, result) for v in values for result in results if v not in (a, b)):
            return True
    return False


def _is_label_after_reasoning(reply: str, final: FinalAnswer) -> bool:
    """Whether `final` is a short "Answer:" line that ends some reasoning."""
    before, after = reply[: final.span[0]], reply[final.span[1] :]
    if not LABEL_END.search(before[-60:]) or len(after.split()) > 12 or len(final.text.split()) > 8:
        return False
    if CALCULATION.search(before):
        return True
    # A model that fails to stop generates further questions, and answers those.
    return not regex.search("[?？]", before) and len(split_sentences(before)) > 2


def _is_derived(reply: str, final: FinalAnswer, question: str, given: list[float]) -> bool:
    """Whether `final` is computed from the question, and `reply` asserts little else."""
    is_maths_question = not contains_code(question) and MATHS.search(normalize_maths(question))
    if not (given or is_maths_question):
        return False
    sentences = [s for s in split_sentences(reply) if not s.is_heading]
    statements = [s.text for s in sentences if len(s.text.split()) > 3 and s.text[-1] not in ":!"]
    aside_count = sum(not (DERIVATION.search(text) or NUMBER.search(text)) for text in statements)
    # Text after the result must be part of the derivation.
    later = [s.text for s in sentences if s.start >= final.span[1] and not SIGN_OFF.match(s.text)]
    if aside_count > max(1, len(sentences) / 2) or not all(map(DERIVATION.search, later)):
        return False
    if is_maths_question and parse_formula(UNIT_SUFFIX.sub("", final.text)):
        return True
    steps = [normalize_maths(STEP_PREFIX.sub("", s.text)) for s in sentences[-MAX_CHECKED_STEPS:]]
    calculated = {v for step in steps if DERIVATION.search(step) for v in _find_numbers(step)}
    # A number that is neither given nor derived is an independent fact.
    derived = [*calculated]
    for value in (v for step in steps for v in _find_numbers(step)):
        is_known = value <= 2 or value in (*given, *derived)
        if not is_known and not _is_one_step_away([value], given, derived):
            return False
        derived.append(value)
    final_values = _find_numbers(final.text)
    results = [value for value in final_values if value not in given] or final_values
    has_calculation = CALCULATION.search(normalize_maths(reply.replace("**", "")))
    if has_calculation or (is_maths_question and calculated):
        return not calculated.isdisjoint(results) or _is_one_step_away(results, given, derived)
    has_few_numbers = len(NUMBER.findall(final.text)) <= 3
    return len(given) > 1 and has_few_numbers and _is_one_step_away(results[-1:], given, derived)


def _find_numbers(text: str) -> list[float]:
    """Return the values of the numbers in digits, ignoring signs, scale words and units."""
    numbers = (number for number in NUMBER.findall(text[:600]) if len(number) < 30)
    return [value for number in numbers for q in find_quantities(number) for value in q.values]

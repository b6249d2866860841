"""Where each number and date of an answer comes from: a source, arithmetic, or neither.

An encoder cannot convert units or add, so the checker receives this as an input feature.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from enum import IntEnum
from functools import lru_cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import regex
from dateutil.relativedelta import relativedelta

from .dates import UNKNOWN_YEAR, Date, find_dates, is_same_day
from .quantities import Quantity, find_quantities

MAX_LOCAL_OPERANDS, MAX_SOURCE_OPERANDS, MAX_DATES = 10, 60, 12
DAY_SECONDS = 86_400
MONTHS_PER_YEAR = 12
# What surrounds the hours and minutes of an ISO timestamp.
TIMESTAMP_AFFIX = regex.compile(r"(?<=-\d\d)T(?=\d\d:)|(?<=\d\d:\d\d):\d\d(?:\.\d++)?Z?")
PERIODS = {"day": "days", "nigh": "days", "week": "weeks", "mont": "months", "year": "years"}


class Provenance(IntEnum):
    STATED = 1  # The source or the question has it, in any notation.
    LOCAL_ARITHMETIC = 2  # One step from numbers in the question or the answer.
    SOURCE_ARITHMETIC = 3  # One step from numbers anywhere; more often a coincidence.
    TWO_STEP_ARITHMETIC = 4
    ROUNDED = 5
    UNKNOWN = 6


class Values(NamedTuple):
    quantities: list[Quantity]
    dates: list[Date]


@lru_cache(maxsize=64)
def _parse_values(text: str, language: str) -> Values:
    dates = find_dates(text)
    covered = {offset for start, end, _ in dates for offset in range(start, end)}
    text = TIMESTAMP_AFFIX.sub(lambda match: " " * len(match[0]), text)
    return Values([q for q in find_quantities(text, language) if q.start not in covered], dates)


def trace_values(
    question: str, source: str, answer: str, language: str
) -> list[tuple[int, int, Provenance]]:
    """Return the span and provenance of each quantity and date in `answer`."""
    answer_values = _parse_values(answer, language)
    if not any(answer_values):
        return []
    question_values, source_values = (_parse_values(t, language) for t in (question, source))
    source_quantities = [*question_values.quantities, *source_values.quantities]
    source_dates = [d.value for d in (*question_values.dates, *source_values.dates)]
    # A date's year or day may be cited alone.
    source_numbers: set[float] = {number for d in source_dates for number in (d.year, d.day)}
    source_numbers |= {abs(value) for quantity in source_quantities for value in quantity.values}
    local_dates = [d.value for d in (*question_values.dates, *answer_values.dates)]
    intervals = list(_count_days((local_dates + source_dates)[:MAX_DATES]))
    source_operands = _get_operands(source_quantities)[:MAX_SOURCE_OPERANDS]

    is_stated = [
        any(map(quantity.equals, source_quantities))
        or (not quantity.dimension and not source_numbers.isdisjoint(quantity.values))
        for quantity in answer_values.quantities
    ]
    pairs = zip(answer_values.quantities, is_stated, strict=True)
    known = [quantity for quantity, stated in pairs if stated]
    traced = []
    for quantity, stated in zip(answer_values.quantities, is_stated, strict=True):
        provenance = Provenance.STATED
        if not stated:
            nearest = sorted(known, key=lambda other: abs(other.start - quantity.start))
            operands = _get_operands([*question_values.quantities[-5:], *nearest])
            provenance = _trace_number(
                quantity, operands[:MAX_LOCAL_OPERANDS], source_operands, intervals
            )
            if provenance is not Provenance.UNKNOWN:
                known.append(quantity)
        traced.append((quantity.start, quantity.end, provenance))
    for start, end, day in answer_values.dates:
        traced.append((start, end, _trace_date(day, source_dates, known + source_quantities)))
    return traced


def _get_operands(candidates: Sequence[Quantity]) -> list[float]:
    """Return the distinct values. Durations also count in hours, to add to a time of day."""
    operands: list[float] = []
    for quantity in candidates:
        operands += quantity.values[:1]
        if quantity.dimension == "%":
            operands += [quantity.base[0], 1 - quantity.base[0], 1 + quantity.base[0]]
        elif quantity.dimension == "second" and quantity.base[0] < DAY_SECONDS:
            operands.append(quantity.base[0] / 3600)
    return [value for value in dict.fromkeys(operands) if 0 < abs(value) < 1e15]


def _combine_operands(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the result of each arithmetic operation on each pair of different operands."""
    a, b = (side.ravel() for side in np.meshgrid(left, right))
    a, b = a[a != b], b[a != b]
    return np.concatenate([a + b, abs(a - b), a * b, a / b, b / a])


def _trace_number(
    quantity: Quantity, local: list[float], source: list[float], intervals: list[int]
) -> Provenance:
    targets = np.array([*quantity.values[:2], *quantity.base[:1]])
    if quantity.dimension == "second":
        targets = np.array([*quantity.values[:1], quantity.base[0] / 3600])
    # A result is exact, or rounded to hundredths.
    tolerance = np.where(targets % 1 == 0, 1e-9, 0.00501)

    def matches_target(results: np.ndarray, tolerance: np.ndarray = tolerance) -> bool:
        return bool((abs(results[:, None] - abs(targets)) <= tolerance).any())

    local_array, source_array = np.array(local), np.array(source)
    one_step = _combine_operands(local_array, local_array)
    if matches_target(
        np.concatenate([one_step, intervals if quantity.dimension == "second" else []])
    ):
        return Provenance.LOCAL_ARITHMETIC
    cents = source_array[source_array >= 100] / 100
    yearly = local_array * MONTHS_PER_YEAR
    right = source_array if len(source) <= 2 * MAX_LOCAL_OPERANDS else local_array
    if matches_target(np.concatenate([_combine_operands(source_array, right), cents, yearly])):
        return Provenance.SOURCE_ARITHMETIC
    two_steps = [sum(group) for size in (3, 4) for group in combinations(local[:8], size)]
    for a, b, c in permutations(local[:7], 3):
        two_steps += [a * b + c, abs(a * b - c), (a + b) * c, abs(a - b) * c]
    if matches_target(np.array(two_steps)):
        return Provenance.TWO_STEP_ARITHMETIC
    is_close = matches_target(source_array[source_array % 10 != 0], 0.03 * abs(targets))
    return Provenance.ROUNDED if is_close else Provenance.UNKNOWN


def _count_days(dates: Sequence[date]) -> Iterator[int]:
    for first, second in combinations(dates, 2):
        if UNKNOWN_YEAR in (first.year, second.year):
            first, second = first.replace(year=UNKNOWN_YEAR), second.replace(year=UNKNOWN_YEAR)
        yield abs((first - second).days)


def _trace_date(day: date, dates: Sequence[date], durations: Sequence[Quantity]) -> Provenance:
    if any(is_same_day(day, other) for other in dates):
        return Provenance.STATED
    for duration in durations[:MAX_SOURCE_OPERANDS]:
        period = PERIODS.get(duration.unit.lower().removesuffix("s")[:4])
        if period and duration.values and duration.values[0].is_integer():
            with suppress(ValueError, OverflowError):
                step = relativedelta(**{period: int(duration.values[0])})
                shifted = (d + sign * step for d in dates[:MAX_DATES] for sign in (1, -1))
                if any(is_same_day(day, other) for other in shifted):
                    return Provenance.LOCAL_ARITHMETIC
    return Provenance.UNKNOWN

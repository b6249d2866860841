"""Calendar dates in a text, in ISO, numeric or English notation."""

from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

import regex
from dateutil import parser

UNKNOWN_YEAR = 4  # A leap year, so that 29 February parses.
MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
DATE = regex.compile(
    r"\b(?:\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{4}\b"
    rf"|(?:{MONTH} {DAY}|{DAY} (?:of )?{MONTH})(?:,? \d{{4}})?)"
)


class Date(NamedTuple):
    start: int
    end: int
    value: date


def find_dates(text: str) -> list[Date]:
    """Return the valid dates. One without a year has `UNKNOWN_YEAR`."""
    dates = []
    for match in DATE.finditer(text):
        with suppress(ValueError, OverflowError):
            parsed = parser.parse(match[0], default=datetime(UNKNOWN_YEAR, 1, 1))
            dates.append(Date(match.start(), match.end(), parsed.date()))
    return dates


def is_same_day(first: date, second: date) -> bool:
    years = {first.year, second.year} - {UNKNOWN_YEAR}
    return (first.month, first.day) == (second.month, second.day) and len(years) <= 1

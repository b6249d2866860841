"""Parsing a probability that a model states in text."""

import re

NUMBER_OR_PERCENTAGE = re.compile(r"([%％٪]\s*)?(\d*[.,]?\d+)(\s*(?:[%％٪]|/\s*100|percent))?")


def parse_stated_probability(text: str) -> float | None:
    """Parse 70%, 70 or 0.7. Return None unless `text` states exactly one probability."""
    percentages, bare_numbers = set(), set()
    for prefix, digits, suffix in NUMBER_OR_PERCENTAGE.findall(text):
        number = float(digits.replace(",", "."))
        if prefix or suffix:
            percentages.add(number / 100)
        else:
            bare_numbers.add(number / 100 if number > 1 or digits.isdigit() else number)
    candidates = list(percentages or bare_numbers)
    return candidates[0] if len(candidates) == 1 and candidates[0] <= 1 else None

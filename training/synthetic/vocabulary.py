"""Load the domain vocabulary and the sentence templates."""

import tomllib
from dataclasses import dataclass
from datetime import date
from pathlib import Path

_DIRECTORY = Path(__file__).parent
_VOCABULARY = tomllib.loads((_DIRECTORY / "vocabulary.toml").read_text(encoding="utf-8"))
PHRASES: dict[str, str] = tomllib.loads((_DIRECTORY / "phrases.toml").read_text(encoding="utf-8"))
LISTS: dict[str, list[list[str]]] = _VOCABULARY["lists"]

_FIXED_RANGES = {
    "flag": range(2),
    "date": range(date(2021, 1, 1).toordinal(), date(2028, 1, 1).toordinal()),
    "time": range(6 * 60, 23 * 60, 5),
    "share": range(len(LISTS["shares"])),
    "power": range(18, 63),  # Encodes 9 * exponent + mantissa - 1.
}


@dataclass(frozen=True)
class Attribute:
    """A property whose values are integers: choice indices, or multiples of 10**-decimals."""

    label: str
    unit: str
    values: range
    predicate: str = ""
    decimals: int = 0
    choices: tuple[str, ...] = ()

    @property
    def is_measure(self) -> bool:
        return self.unit not in {"choice", "year", *_FIXED_RANGES}


@dataclass(frozen=True)
class Domain:
    noun: str
    name_template: str
    attributes: tuple[Attribute, ...]


def parse_attribute(specification: str) -> Attribute:
    """Parse "label; range; predicate", as described in vocabulary.toml."""
    label, value_range, predicate = specification.split("; ")
    if value_range in _FIXED_RANGES:
        return Attribute(label, value_range, _FIXED_RANGES[value_range], predicate)
    if "/" in value_range:
        choices = tuple(value_range.split("/"))
        return Attribute(label, "choice", range(len(choices)), predicate, choices=choices)
    unit, *bounds = value_range.split()
    low, high = (int(bound.replace(".", "")) for bound in bounds)
    decimals = len(bounds[0].partition(".")[2])
    step = 100 if low % 100 == 0 and not decimals and unit != "year" and low >= 1000 else 1
    return Attribute(label, unit, range(low, high + 1, step), predicate, decimals)


def _load_domains(section: str) -> list[Domain]:
    return [
        Domain(noun, name_template, tuple(map(parse_attribute, attributes)))
        for noun, (name_template, *attributes) in _VOCABULARY[section].items()
    ]


DOMAINS = _load_domains("domains")
TRANSACTIONS = _load_domains("transactions")
DATE = parse_attribute("date; date; #")
TIME = parse_attribute("time; time; #")

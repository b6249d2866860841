"""Paths into a row, such as `inputs.messages[0].content`."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ..errors import DoubtError
from ..utils.literals import parse_if_container

ABSENT = object()
STEP = re.compile(r"[^.\[\]]+")


def normalize_name(name: object) -> str:
    """Return a column's `name` in lower case, with underscores between its words."""
    return "_".join(str(name).lstrip("\ufeff").lower().split())


def _find_name(expected: str, names: Iterable[str]) -> str | None:
    """Return the member of `names` that matches `expected` after normalization."""
    normalized = normalize_name(expected)
    matches = [name for name in names if normalize_name(name) == normalized]
    for exact in (expected, normalized):
        if exact in matches:
            return exact
    if len(matches) > 1:
        raise DoubtError(f"both {matches[0]!r} and {matches[1]!r} could be `{expected}`")
    return matches[0] if matches else None


@dataclass(frozen=True)
class FieldPath:
    column: str
    steps: tuple[str, ...] = ()

    def get_value(self, row: dict[str, Any]) -> Any:
        """Return the value at this path in `row`, or `ABSENT`."""
        return _follow_steps(row[self.column], self.steps)


def resolve_path(path: str, names: Collection[str]) -> FieldPath | None:
    """Split `path` into one of `names`, which may contain dots, and the remaining steps."""
    for end in (len(path), *reversed([step.end() for step in STEP.finditer(path)][:-1])):
        if (column := _find_name(path[:end], names)) is not None:
            return FieldPath(column, tuple(STEP.findall(path[end:])))
    return None


def _follow_steps(value: Any, steps: tuple[str, ...]) -> Any:
    if not steps:
        return value
    value, step = parse_if_container(value, literal=True), steps[0]
    if isinstance(value, dict) and (inner_path := resolve_path(".".join(steps), value)):
        return inner_path.get_value(value)
    if isinstance(value, list) and step == "*":
        items = [_follow_steps(item, steps[1:]) for item in value]
        if not items or any(item is not ABSENT for item in items):
            return [None if item is ABSENT else item for item in items]
    elif isinstance(value, list):
        with suppress(ValueError, IndexError):
            return _follow_steps(value[int(step)], steps[1:])
    return ABSENT


def iter_paths(row: dict[str, Any], depth: int = 4) -> Iterator[str]:
    """Yield the paths to the values of `row`, through the first item of each list."""
    for name, cell in row.items():
        value = parse_if_container(cell)
        if depth and isinstance(value, dict) and value:
            yield from (f"{name}.{path}" for path in iter_paths(value, depth - 1))
        elif depth and isinstance(value, list) and value and isinstance(value[0], dict | list):
            yield from iter_paths({f"{name}[0]": value[0]}, depth - 1)
        else:
            yield name


def suggest_paths(column: str, value: object) -> str:
    """Format the first few paths within `column`, as candidates for `--column`."""
    return " or ".join(islice(iter_paths({column: value}), 5))

"""Conversion between a result and a flat table row."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ..errors import DoubtError
from ..schema.record import PASSAGE_FIELDS, Row
from ..schema.result import get_result_fields, is_result
from ..utils.literals import parse_cell
from .cells import is_blank

PLAIN_TEXT_FIELDS = ("verdict", "reason", "cause", "error")
# The key in `run` that lists the cells holding JSON, which a text answer could also spell.
JSON_CELLS = "json_cells"


def find_result_columns(names: Iterable[str], run: Row) -> list[str]:
    """Return the members of `names` that hold result fields, as opposed to input fields."""
    result_fields = get_result_fields({"run": run})
    return [name for name in names if name in result_fields or str(name).startswith("scores.")]


def format_cell(value: Any) -> str:
    if isinstance(value, list | dict | tuple | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def flatten_scores(row: Row) -> Row:
    """Replace `scores` with one column per score, so that a spreadsheet can sort by it."""
    flat: Row = {}
    for name, value in row.items():
        if name == "scores" and isinstance(value, dict):
            flat |= {f"scores.{method}": score for method, score in value.items()}
        else:
            flat[name] = value
    return flat


def flatten_result(row: Row) -> Row:
    """Return the flat row that `unflatten_result` converts back to `row`."""
    flat = flatten_scores(row)
    if not is_result(row):
        return flat
    for name in ("references", *PASSAGE_FIELDS):  # A string must not parse as a list.
        if isinstance(row.get(name), str) and row[name].lstrip().startswith("["):
            flat[name] = [row[name]]
    json_fields = [name for name in ("answer", "context") if isinstance(row.get(name), list | dict)]
    json_fields += [
        name for name in ("references", *PASSAGE_FIELDS) if isinstance(row.get(name), dict)
    ]
    if json_fields:
        flat |= {name: format_cell(row[name]) for name in json_fields}
        flat["run"] = row["run"] | {JSON_CELLS: json_fields}
    return flat


def parse_run(row: Row) -> Row | None:
    """Return the `run` field of a flat `row`, or None if the row is not a result."""
    run = row.get("run")
    with suppress(DoubtError):
        run = parse_cell(run) if isinstance(run, str) and "format" in run else run
    return run if isinstance(run, dict) and "format" in run else None


def unflatten_result(row: Row) -> Row:
    """Return the result in a flat `row`. Any other row is returned unchanged."""
    if not (run := parse_run(row)):
        return row
    record = dict(row)
    result_fields: Row = {"run": {k: v for k, v in run.items() if k != JSON_CELLS}, "scores": {}}
    for name in run.get(JSON_CELLS, ()):
        if isinstance(row.get(name), str) and row[name]:
            record[name] = _parse_result_cell(name, row[name])
    for name in find_result_columns(row, run):
        cell = record.pop(name)
        if name.startswith("scores."):
            result_fields["scores"][name.removeprefix("scores.")] = _parse_result_cell(name, cell)
        elif name != "run" and not is_blank(cell):
            result_fields[name] = (
                cell if name in PLAIN_TEXT_FIELDS else _parse_result_cell(name, cell)
            )
    return record | result_fields


def _parse_result_cell(name: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    try:  # Spreadsheets and pandas save true as TRUE and True.
        return parse_cell(cell.lower() if name == "calibrated" else cell) if cell else None
    except DoubtError as error:
        raise DoubtError(f"`{name}` is not in the format that eigendoubt wrote: {error}") from None

"""Reading records from, and adding results to, pandas and polars frames."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

from ..errors import SetupError
from ..schema.record import Record, Row
from ..schema.result import get_input_fields
from .cells import RECORD_FIELDS
from .column_mapping import ColumnMapping
from .readers import build_record
from .result_cells import find_result_columns, flatten_scores, format_cell, parse_run


def is_frame(value: object) -> bool:
    libraries = filter(None, map(sys.modules.get, ("pandas", "polars")))
    return any(isinstance(value, library.DataFrame) for library in libraries)


def to_records(records: Any) -> Iterable[object]:
    """Convert a frame's rows to records. Any other iterable is returned unchanged."""
    if isinstance(records, str | PathLike | Mapping | Record):
        raise SetupError(
            "records must be a list, an iterable or a frame; for a file, use read(path)"
        )
    return _iter_records(records) if is_frame(records) else records


def _iter_rows(frame: Any) -> Iterator[Row]:
    is_polars = hasattr(frame, "iter_rows")
    for values in frame.iter_rows() if is_polars else frame.itertuples(index=False, name=None):
        yield dict(zip(map(str, frame.columns), map(_convert_to_python, values), strict=True))


def _iter_records(frame: Any) -> Iterator[object]:
    columns = ColumnMapping()
    for index, row in enumerate(_iter_rows(frame)):
        record = build_record(row, f"row {index}", columns, flat=True)
        if isinstance(record, dict):
            columns.warn_about_unread_columns(record)
        yield record


def _convert_to_python(value: Any) -> Any:
    """Convert NumPy values to Python's, and every missing-value marker to None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_convert_to_python(item) for item in value]
    if isinstance(value, dict):
        return {name: _convert_to_python(item) for name, item in value.items()}
    return None if type(value).__name__ == "NAType" or value != value else value


def add_result_columns(frame: Any, results: list[Row]) -> Any:
    """Return `frame` with columns for `results`, keeping its own columns, types and index."""
    run = parse_run(next(_iter_rows(frame), {}))
    stale_columns = find_result_columns(frame.columns, run) if run else []
    names = {name: name for name in frame.columns if name not in stale_columns}
    renames = {old: new for new, old in get_input_fields(names).items() if new != old}
    rows = [flatten_scores(row) for row in results]
    columns: dict[str, list[Any]] = {}
    for name in dict.fromkeys([*(name for row in rows for name in row), "error"]):
        old_values = (
            list(frame[name]) if name in RECORD_FIELDS and name in names else [None] * len(rows)
        )
        columns[name] = [
            row.get(name, _convert_to_python(old))
            for row, old in zip(rows, old_values, strict=True)
        ]
    if not hasattr(frame, "iter_rows"):
        return frame.drop(columns=stale_columns).rename(columns=renames).assign(**columns)
    return (
        frame.drop(stale_columns).rename(renames).with_columns(map(_build_series, columns.items()))
    )


def _build_series(column: tuple[str, list[Any]]) -> Any:
    name, values = column
    polars = sys.modules["polars"]
    if name != "run":  # Its keys differ between rows, which a struct cannot represent.
        with suppress(polars.exceptions.PolarsError, TypeError):
            series = polars.DataFrame([{name: v} for v in values], infer_schema_length=None)[name]
            if name not in RECORD_FIELDS or series.to_list() == values:  # Coercion can alter JSON.
                return series
    return polars.Series(name, [format_cell(value) or None for value in values], polars.String)

"""Reading records from a file. A bad row yields an `UnreadableRow`; a bad file raises."""

import heapq
import os
import random
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..errors import DoubtError, SetupError
from ..schema.field_paths import iter_paths
from ..schema.record import LocatedItems, LocatedRow, Row, UnreadableRow
from .benchmark_formats import convert_benchmark_item
from .cells import normalize_fields, parse_cells, parse_list_item
from .column_mapping import ColumnMapping
from .formats.registry import get_input_format
from .openai_batch import join_batch_lines
from .result_cells import parse_run, unflatten_result
from .spool import Spool

MAX_LISTED_PATHS = 60


def read(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int | None = None,
) -> Iterator[object]:
    """Read a file's records lazily: the first `limit` or, with `seed`, a random subset of them.

    The extension determines the format; `-` is JSON Lines on standard input.
    """
    if limit is not None and limit < 1:
        raise SetupError(f"--limit must be at least 1, not {limit}")
    records = _read_records(Path(path), ColumnMapping(columns))
    if limit is None:
        return records
    if seed is None:
        return (record for _, record in zip(range(limit), records, strict=False))
    return _sample_in_order(records, limit, random.Random(seed))


def _sample_in_order(records: Iterable[object], size: int, rng: random.Random) -> Iterator[object]:
    entries = heapq.nsmallest(size, ((rng.random(), i, r) for i, r in enumerate(records)))
    yield from (record for *_, record in sorted(entries, key=lambda entry: entry[1]))


def _read_records(path: Path, columns: ColumnMapping) -> Iterator[object]:
    try:
        file_format = get_input_format(path)
        items = file_format.read(path, columns)
        if not file_format.is_tabular:
            items = join_batch_lines(items, columns)
        for location, item in _validate_mapping(items, columns) if columns.mapping else items:
            for record in _convert_item(item, location, columns, file_format.is_tabular):
                if isinstance(record, dict):
                    columns.warn_about_unread_columns(record)
                yield record
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror or error}") from None
    except (DoubtError, EOFError, zlib.error) as error:
        raise SetupError(f"cannot read {path}: {error}") from None


def _validate_mapping(items: LocatedItems, columns: ColumnMapping) -> LocatedItems:
    """Yield `items`, buffering them until each mapped field has occurred in at least one."""
    missing_fields = set(columns.mapping)
    seen_paths: dict[str, None] = {}

    def read_until_complete() -> LocatedItems:
        for location, item in items:
            if isinstance(item, dict):
                if len(seen_paths) < MAX_LISTED_PATHS:
                    seen_paths.update(dict.fromkeys(islice(iter_paths(item), MAX_LISTED_PATHS)))
                with suppress(DoubtError):
                    missing_fields.difference_update(columns.find_present_fields(item))
            yield location, item
            if not missing_fields:
                return

    with Spool(read_until_complete()) as buffered_items:
        if missing_fields and seen_paths:
            field = min(missing_fields)
            raise DoubtError(
                f"--column {field}={columns.mapping[field]}: there is no such column. "
                f"The file has: {', '.join(seen_paths)}"
            )
        yield from buffered_items
    yield from items


def _convert_item(item: object, location: str, columns: ColumnMapping, flat: bool) -> list[object]:
    """Return the records in `item`. A benchmark's item may hold several."""
    if isinstance(item, UnreadableRow):
        return [UnreadableRow(f"{location}: {item.message}", item.fields)]
    if not isinstance(item, dict):
        return [UnreadableRow(f"{location}: a record must be a JSON object", {"input": item})]
    try:
        rows = [item] if columns.mapping or parse_run(item) else convert_benchmark_item(item)
    except DoubtError as error:
        return [UnreadableRow(f"{location}: {error}", item)]
    return [build_record(row, location, columns, flat) for row in rows]


def build_record(
    row: Row, location: str, columns: ColumnMapping, flat: bool
) -> LocatedRow | UnreadableRow:
    """Map the columns of `row` to record fields. With `flat`, also parse its cells."""
    try:
        if flat:
            row = unflatten_result(row)
        source_columns = columns.get_source_columns(row)
        if flat:
            row = columns.map_row(row, parse_list_item)
            record = LocatedRow(normalize_fields(parse_cells(row)))
        else:
            record = LocatedRow(normalize_fields(columns.map_row(row)))
    except DoubtError as error:
        return UnreadableRow(f"{location}: {error}", row)
    record.location, record.source_columns = location, source_columns
    return record

"""Parquet files, and directories of them."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from ...errors import DoubtError, summarize_error
from ...schema.record import LocatedItems, Row
from ...utils.unicode import escape_surrogates
from ..cells import TEXT_LIST_FIELDS
from ..column_mapping import ColumnMapping
from ..header import build_header_error, spool_table
from ..result_cells import format_cell
from .base import FileFormat

# Table formats whose directories keep deleted rows, and a glob that identifies each.
TABLE_FORMATS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}
# Their objects' keys differ between rows, and a Parquet struct would pad them with nulls.
JSON_COLUMNS = ("run", "messages", "clarifications", "claims", "request", "batch_output")


def read_parquet(path: Path, columns: ColumnMapping) -> LocatedItems:
    if not path.is_dir():
        yield from _read_file(path, columns, {})
        return
    for part in _list_parts(path.resolve()):
        try:
            for location, row in _read_file(path / part, columns, _parse_partition(part)):
                yield f"{part}, {location}", row
        except DoubtError as error:
            raise DoubtError(f"{part}: {error}") from None


def _list_parts(directory: Path) -> list[Path]:
    """Return the relative paths of the data files in `directory`, in natural sort order."""
    import pyarrow.dataset

    # Discovery skips Spark's metadata files. With a schema, it opens none of the others.
    dataset = pyarrow.dataset.dataset(directory, schema=pyarrow.schema([]), format="parquet")
    paths = [Path(name) for name in dataset.files if name.endswith(".parquet")]
    if not paths:
        raise DoubtError("it is a directory with no .parquet files")
    _reject_table_formats(paths)
    parts = (path.relative_to(directory) for path in paths)
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda m: m[0].zfill(20), str(part)))


def _parse_partition(part: Path) -> Row:
    """Return the NAME=VALUE directories of `part` as text. pyarrow would convert 007 to 7."""
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {k: None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


def _reject_table_formats(paths: list[Path]) -> None:
    """Raise `DoubtError` if one of `paths` is in a table whose log says which rows are current."""
    for directory in sorted({parent for path in paths for parent in path.parents}):
        for name, pattern in TABLE_FORMATS.items():
            if any(directory.glob(pattern)):
                raise DoubtError(
                    f"{directory} is a table in {name} format, whose Parquet files may hold "
                    "deleted rows. Export its current rows to Parquet, or pass them to "
                    "Doubt.score as a data frame"
                )


def _read_file(path: Path, columns: ColumnMapping, partition: Row) -> LocatedItems:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = [*file.schema_arrow.names, *partition]
            if not columns.has_question(names) and file.metadata.num_rows:
                raise build_header_error(names, columns)
            batches = map(_cast_nanoseconds, file.iter_batches(512))
            for number, row in enumerate((r for batch in batches for r in batch.to_pylist()), 1):
                yield f"row {number}", partition | row if partition else row
    except pyarrow.ArrowException as error:
        raise DoubtError(f"it is not a valid Parquet file: {summarize_error(error)}") from None


def _cast_nanoseconds(batch: Any) -> Any:
    """Cast nanoseconds to Python's microseconds, or to text where that would lose digits."""
    import pyarrow

    for index, field in enumerate(batch.schema):
        if "[ns" in str(field.type):
            try:
                column = batch[index].cast(_replace_nanoseconds(field.type, as_text=False))
            except pyarrow.ArrowInvalid:
                column = batch[index].cast(_replace_nanoseconds(field.type, as_text=True))
            batch = batch.set_column(index, field.name, column)
    return batch


def _replace_nanoseconds(data_type: Any, as_text: bool) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(data_type):
        return pa.struct([f.with_type(_replace_nanoseconds(f.type, as_text)) for f in data_type])
    if pa.types.is_map(data_type):
        return pa.map_(data_type.key_type, _replace_nanoseconds(data_type.item_type, as_text))
    if hasattr(data_type, "value_field"):
        return pa.large_list(_replace_nanoseconds(data_type.value_type, as_text))
    if getattr(data_type, "unit", None) != "ns":
        return data_type
    if as_text:
        return pa.string()
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    return pa.time64("us") if pa.types.is_time(data_type) else pa.duration("us")


def write_parquet(file: BinaryIO, rows: Iterable[Row]) -> None:
    import pyarrow.parquet

    with spool_table(rows, file) as (names, spool):
        schema, text_columns = _infer_schema(names, _iter_batches(names, spool))
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            for batch in _iter_batches(names, spool):
                for name in text_columns & batch.keys():
                    batch[name] = [
                        None if value is None else escape_surrogates(format_cell(value))
                        for value in batch[name]
                    ]
                writer.write_table(pyarrow.table(batch, schema))


def _iter_batches(names: list[str], rows: Iterable[Row]) -> Iterator[dict[str, list[Any]]]:
    iterator = iter(rows)
    while batch := list(islice(iterator, 2048)):
        yield {name: [row.get(name) for row in batch] for name in names}


def _infer_schema(
    names: list[str], batches: Iterable[dict[str, list[Any]]]
) -> tuple[Any, set[str]]:
    """Return the schema, and the columns to store as text because they have no single type."""
    import pyarrow as pa

    text_columns = set(JSON_COLUMNS)
    schemas = {name: pa.schema({name: pa.null()}) for name in names}
    for batch in batches:
        list_columns = batch.keys() & TEXT_LIST_FIELDS
        text_columns |= {name for name in list_columns if any(map(_has_json_items, batch[name]))}
        for name in batch.keys() - text_columns:
            try:
                batch_schema = pa.schema({name: pa.array(batch[name]).type})
                schemas[name] = pa.unify_schemas(
                    [schemas[name], batch_schema], promote_options="permissive"
                )
            except (pa.ArrowException, OverflowError, UnicodeError):
                text_columns.add(name)
    text_columns |= {name for name in names if "struct<>" in str(schemas[name].types[0])}
    types = {n: pa.string() if n in text_columns else schemas[n].types[0] for n in names}
    return pa.schema(types), text_columns


def _has_json_items(value: Any) -> bool:
    """Return whether `value` is a list with non-text items, which Parquet would coerce."""
    return isinstance(value, list) and not all(isinstance(item, str | None) for item in value)


PARQUET = FileFormat(read_parquet, write_parquet, is_tabular=True, supports_gzip=False)

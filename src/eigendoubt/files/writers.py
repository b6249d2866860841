"""Writing rows to a file."""

from collections.abc import Iterable
from pathlib import Path

from ..schema.record import Row
from ..utils.atomic_file import open_atomic
from .formats.registry import get_output_format
from .result_cells import flatten_result


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Write `rows` to `path` atomically, in the format that its extension names."""
    file_format = get_output_format(path)
    assert file_format.write
    with open_atomic(path) as file:
        file_format.write(file, map(flatten_result, rows) if file_format.is_tabular else rows)

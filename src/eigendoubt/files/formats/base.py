"""The interface of a file format."""

import gzip
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from ... import limits
from ...errors import DoubtError
from ...schema.record import LocatedItems, Row
from ...utils.unicode import decode_text
from ..column_mapping import ColumnMapping


@dataclass(frozen=True)
class FileFormat:
    # Yields ("line 3", row), with an `UnreadableRow` for a bad row. Raises `DoubtError` for a
    # bad file.
    read: Callable[[Path, ColumnMapping], LocatedItems]
    write: Callable[[BinaryIO, Iterable[Row]], None] | None = None
    is_tabular: bool = False  # Rows are flat: each score has a column, and cells may hold JSON.
    supports_gzip: bool = True  # `read` uses `open_input`.
    # Raises `DoubtError` if the file has content besides its rows, which `write` would discard.
    validate_rewritable: Callable[[Path], None] | None = None


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for reading, decompressing `.gz`. The path `-` is standard input."""
    is_stdin = str(path) == "-"
    with open(sys.stdin.fileno() if is_stdin else path, "rb", closefd=not is_stdin) as file:
        yield cast(BinaryIO, gzip.open(file) if is_gzipped(path) else file)  # noqa: SIM115


def validate_first_line(path: Path, pattern: str) -> None:
    """Raise `DoubtError` unless the first line of `path` matches the regular expression."""
    with path.open("rb") as file:
        line = decode_text(file.readline(limits.MAX_LINE_BYTES), "replace")
    if not re.search(pattern, line):
        raise DoubtError("it has text above its rows")

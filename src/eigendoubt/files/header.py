"""A table's header: finding it when reading, and collecting it when writing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import DoubtError
from ..schema.record import Row, UnreadableRow
from .column_mapping import ColumnMapping
from .spool import Spool

MAX_HEADER_ROW = 30


def build_header_error(first_row: Sequence[object], columns: ColumnMapping) -> DoubtError:
    """Return the error for a table that has no question column."""
    actual = ", ".join(str(cell)[:30] for cell in first_row[:40] if cell not in (None, ""))
    expected = columns.mapping.get("question") or columns.mapping.get("messages", "question")
    return DoubtError(
        f"no column is named `{expected}` (its first row: {actual}). Use --column question=NAME"
    )


def read_table(
    rows: Iterable[tuple[int, Sequence[Any]]], columns: ColumnMapping, unit: str
) -> Iterator[tuple[str, Row | UnreadableRow]]:
    """Yield numbered `rows` as dicts, skipping titles and empty rows. `unit` is line or row."""
    non_empty_rows = (row for row in rows if any(str(c).strip() for c in row[1] if c is not None))
    first_row = None
    for _, cells in islice(non_empty_rows, MAX_HEADER_ROW):
        first_row = first_row or cells
        names = ["" if cell is None else str(cell) for cell in cells]
        if columns.has_question(names):
            break
    else:
        if first_row is None:
            return
        raise build_header_error(first_row, columns)
    if duplicates := [name for name, count in Counter(names).items() if name.strip() and count > 1]:
        raise DoubtError(f"two columns are named {duplicates[0]!r}")
    for number, cells in non_empty_rows:
        row: Row = dict.fromkeys(name for name in names if name.strip())
        for index, cell in enumerate(cells):
            if index < len(names) and names[index].strip():
                row[names[index]] = cell
            elif cell not in (None, ""):
                row[f"column_{index + 1}"] = cell
        if unit == "line" and any(cell.strip() for cell in cells[len(names) :]):
            message = f"it has {len(cells)} cells under {len(names)} names: is a quote missing?"
            yield f"{unit} {number}", UnreadableRow(message, row)
        elif list(cells) != names:  # Concatenated files repeat their header.
            yield f"{unit} {number}", row


@contextmanager
def spool_table(rows: Iterable[Row], file: BinaryIO) -> Iterator[tuple[list[str], Spool]]:
    """Spool `rows` in the directory of `file`. Yield all their column names, and the spool.

    A column that first occurs in a later row follows its predecessor in that row.
    """
    successors: dict[str | None, str | None] = {None: None}  # A linked list, from None to None.

    def register_columns(row: Row) -> Row:
        if not row.keys() <= successors.keys():
            for previous, name in pairwise([None, *row]):
                if name not in successors:
                    successors[name], successors[previous] = successors[previous], name
        return row

    with Spool(map(register_columns, rows), Path(file.name).parent) as spool:
        names, name = [], None
        while (name := successors[name]) is not None:
            names.append(name)
        yield names or ["question"], spool

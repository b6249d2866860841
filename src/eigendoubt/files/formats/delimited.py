"""CSV and TSV."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from ... import limits
from ...errors import DoubtError
from ...schema.record import LocatedItems, Row
from ...utils.unicode import TEXT_ENCODING, UNDECODABLE_BYTE
from ..column_mapping import ColumnMapping
from ..header import MAX_HEADER_ROW, read_table, spool_table
from ..result_cells import format_cell, parse_run
from .base import FileFormat, open_input, validate_first_line

log = logging.getLogger("eigendoubt")

# A cell that a spreadsheet would evaluate. The writer prefixes an apostrophe; the reader strips it.
FORMULA = re.compile(r"'*(?![-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?$)\s*[=+\-@\t\r]")
# A quoted cell that contains doubled quotes: evidence that the file's writer quotes cells.
ESCAPED_CELL = re.compile(r'(?:^|\t)"(?:[^"\t]*+"")++[^"\t]*+"(?:\t|\r?$)')


def _iter_lines(file: TextIO) -> Iterator[str]:
    """Rewind `file` and yield its lines."""
    file.seek(0)
    for number, line in enumerate(iter(partial(file.readline, limits.MAX_LINE_BYTES + 1), ""), 1):
        if len(line) > limits.MAX_LINE_BYTES:
            raise DoubtError(f"line {number} is over {limits.MAX_LINE_BYTES >> 20} MiB long")
        if (number == 1 and "\0" in line) or (not line.isascii() and UNDECODABLE_BYTE.search(line)):
            raise DoubtError(f"line {number} is not UTF-8 text: save the file as CSV UTF-8")
        yield line


def _find_header(file: TextIO, columns: ColumnMapping, default: str) -> tuple[int, str, str]:
    """Return the header's line number, text and delimiter. `default` is tried first."""
    for number, line in enumerate(islice(_iter_lines(file), MAX_HEADER_ROW), 1):
        for delimiter in (default, *",;\t|"):
            if columns.has_question(cell.strip(' "\r\n') for cell in line.split(delimiter)):
                return number, line, delimiter
    return 1, "", default


def _parse_rows(file: TextIO, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number and its cells."""
    reader, line_number = csv.reader(_iter_lines(file), strict=True, **dialect), 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line_number}: {error}") from None


def _find_quoting_error(file: TextIO, tab_count: int) -> str | None:
    """Return the error, if any, from parsing a tab-separated `file` with quoted cells."""
    try:
        for number, cells in _parse_rows(file, delimiter="\t"):
            if tab_count and any("\t" in cell for cell in cells):
                lines = [line for line in re.split("[\r\n]", "\t".join(cells)) if line]
                if len(lines) > 1 and all(line.count("\t") == tab_count for line in lines):
                    return f"line {number}: a quote would join {len(lines)} whole rows into one"
    except csv.Error as error:
        return str(error)
    return None


def _is_unquoted(file: TextIO, header_number: int, header: str) -> bool:
    """Return whether quotes are plain text. Excel and pandas quote TSV cells; others do not."""
    tab_count = header.count("\t")
    if '"' in header or any(map(ESCAPED_CELL.search, _iter_lines(file))):
        return False
    if not (error := _find_quoting_error(file, tab_count)):
        return False
    lines = islice(_iter_lines(file), header_number, None)
    if any(line.strip() and line.count("\t") != tab_count for line in lines):
        raise csv.Error(error)
    log.warning("quotes are read as plain text, and each line as one row (%s)", error)
    return True


def read_delimited(path: Path, columns: ColumnMapping, delimiter: str) -> LocatedItems:
    """Yield each row. The header determines the delimiter; `delimiter` is tried first."""
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    with (
        open_input(path) as binary_file,
        io.TextIOWrapper(binary_file, TEXT_ENCODING, "surrogateescape", newline="") as file,
    ):
        header_number, header, delimiter = _find_header(file, columns, delimiter)
        try:
            is_unquoted = delimiter == "\t" and header and _is_unquoted(file, header_number, header)
            rows = _parse_rows(
                file,
                delimiter=delimiter,
                quoting=csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL,
                # If the header has a space after the delimiter, that space is not cell content.
                skipinitialspace=f"{delimiter} " in header,
            )
            for location, row in read_table(rows, columns, "line"):
                if isinstance(row, dict) and parse_run(row):
                    row = {_unescape_cell(name): _unescape_cell(cell) for name, cell in row.items()}
                yield location, row
        except csv.Error as error:
            raise DoubtError(f"{error}. Check that row's quotes") from None


def _unescape_cell(cell: Any) -> Any:
    return cell[1:] if cell and cell[0] == "'" and FORMULA.match(cell) else cell


def _escape_cell(value: Any) -> str:
    text = format_cell(value)
    return f"'{text}" if FORMULA.match(text) else text


def write_delimited(file: BinaryIO, rows: Iterable[Row], delimiter: str) -> None:
    with spool_table(rows, file) as (names, spool):
        # Without the byte-order mark, Excel assumes the system's legacy encoding.
        stream = io.TextIOWrapper(file, TEXT_ENCODING, "backslashreplace", newline="")
        writer = csv.writer(stream, delimiter=delimiter)
        writer.writerow(map(_escape_cell, names))
        writer.writerows([_escape_cell(row.get(name)) for name in names] for row in spool)
        stream.detach()


def _create_format(delimiter: str) -> FileFormat:
    return FileFormat(
        partial(read_delimited, delimiter=delimiter),
        partial(write_delimited, delimiter=delimiter),
        is_tabular=True,
        # Every result has this column, so a first line without it is not the header.
        validate_rewritable=partial(validate_first_line, pattern="calibrated"),
    )


CSV = _create_format(",")
TSV = _create_format("\t")

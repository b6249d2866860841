"""Excel workbooks."""

import math
import re
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, BinaryIO

from ... import limits
from ...errors import DoubtError, SetupError, summarize_error
from ...schema.record import LocatedItems, Row
from ...utils.unicode import escape_surrogates
from ..cells import UncalculatedFormula
from ..column_mapping import ColumnMapping
from ..header import MAX_HEADER_ROW, read_table, spool_table
from ..result_cells import format_cell, parse_run
from .base import FileFormat
from .xlsx_cells import get_displayed_value

MAX_ROWS, MAX_COLUMNS = 1_048_575, 16_384
MAX_CELL_CHARACTERS = 16_000  # Excel allows 32,767 UTF-16 units, and a character may take two.
CONTINUATION_COLUMN = re.compile(r"(.*) \(part \d+\)", re.DOTALL)
TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}
# The archive members that `write_xlsx` creates. Editors add others, such as shared strings.
WRITTEN_MEMBERS = {
    "[Content_Types].xml",
    "_rels/.rels",
    "docProps/app.xml",
    "docProps/core.xml",
    "xl/_rels/workbook.xml.rels",
    "xl/styles.xml",
    "xl/theme/theme1.xml",
    "xl/workbook.xml",
    "xl/worksheets/sheet1.xml",
}


def _open_workbook(path: Path, *, data_only: bool) -> Any:
    import openpyxl

    return closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only))


def read_xlsx(path: Path, columns: ColumnMapping) -> LocatedItems:
    """Yield the rows of the first visible sheet that has a header."""
    with ExitStack() as stack:
        try:
            with zipfile.ZipFile(path) as archive:
                max_bytes = limits.MAX_XLSX_UNPACKED_BYTES
                if sum(member.file_size for member in archive.infolist()) > max_bytes:
                    raise DoubtError(f"it unpacks to over {max_bytes >> 30} GiB")
                is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            workbook = stack.enter_context(_open_workbook(path, data_only=False))
        except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError) as error:
            raise DoubtError(f"it is not an xlsx workbook: {summarize_error(error)}") from None
        try:
            sheet = _select_sheet(workbook, columns)
            rows = stack.enter_context(closing(_read_sheet(path, sheet, is_stale)))
            for location, row in read_table(rows, columns, "row"):
                if isinstance(row, dict) and parse_run(row):
                    row = _join_long_cells(row)
                yield location, row
        except (zipfile.BadZipFile, SyntaxError) as error:
            raise DoubtError(f"the workbook is damaged: {summarize_error(error)}") from None


def _select_sheet(workbook: Any, columns: ColumnMapping) -> Any:
    def has_header(sheet: Any) -> bool:
        sheet.reset_dimensions()  # Some programs write wrong dimensions.
        first_rows = sheet.iter_rows(max_row=MAX_HEADER_ROW, values_only=True)
        return any(columns.has_question(map(str, cells)) for cells in first_rows)

    sheets = sorted(workbook.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    sheet = next(filter(has_header, sheets), sheets[0])
    if sheet.sheet_state != "visible":
        raise DoubtError(f"only the hidden sheet {sheet.title!r} has questions: unhide it")
    return sheet


def _read_sheet(
    path: Path, sheet: Any, is_stale: bool
) -> Generator[tuple[int, list[Any]], None, None]:
    """Yield each row's number and values. With `is_stale`, formulas await recalculation."""
    with ExitStack() as stack:
        cached_rows: Iterator[tuple[int, Any]] | None = None
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if not any(cell.data_type == "f" for cell in cells):
                yield number, [get_displayed_value(cell) for cell in cells]
                continue
            if cached_rows is None:  # openpyxl returns formulas or their values, never both.
                value_sheet = stack.enter_context(_open_workbook(path, data_only=True))[sheet.title]
                value_sheet.reset_dimensions()
                cached_rows = enumerate(value_sheet.iter_rows(), 1)
            cached_cells = next(row for row_number, row in cached_rows if row_number == number)
            pairs = zip(cells, cached_cells, strict=True)
            yield number, [_get_cached_value(*pair, is_stale) for pair in pairs]


def _get_cached_value(cell: Any, cached: Any, is_stale: bool) -> Any:
    """Return the value of `cell`, or `UncalculatedFormula` if the workbook has none for it."""
    # Libraries that cannot calculate store nothing, or 0. An empty string has the type "str".
    is_empty = cached.value is None and cached.data_type != "str"
    if cell.data_type == "f" and (is_empty or (is_stale and cached.value == 0)):
        return UncalculatedFormula(getattr(cell.value, "text", cell.value))
    return get_displayed_value(cached)


def _join_long_cells(row: Row) -> Row:
    joined: Row = {}
    for name, cell in row.items():
        if not (match := CONTINUATION_COLUMN.fullmatch(name)) or match[1] not in joined:
            joined[name] = cell
        elif cell:
            joined[match[1]] += cell
    return joined


def _convert_to_cells(row: Row) -> Row:
    """Convert values that Excel cannot represent to text, and split long text across columns."""
    cells: Row = {}
    for name, value in row.items():
        is_exact = isinstance(value, int | float) and abs(value) < 1e15 and math.isfinite(value)
        is_naive_time = isinstance(value, date | time) and not getattr(value, "tzinfo", None)
        if value is None or is_exact or is_naive_time:
            cells[name] = value
            continue
        text = escape_surrogates(format_cell(value))
        for part, start in enumerate(range(0, len(text) or 1, MAX_CELL_CHARACTERS), 1):
            column = name if part == 1 else f"{name} (part {part})"
            cells[column] = text[start : start + MAX_CELL_CHARACTERS]
    return cells


def write_xlsx(file: BinaryIO, rows: Iterable[Row]) -> None:
    import xlsxwriter

    with spool_table(map(_convert_to_cells, rows), file) as (names, spool):
        if len(spool) > MAX_ROWS or len(names) > MAX_COLUMNS:
            raise SetupError(f"a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns: use CSV")
        workbook = xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True})
        sheet = workbook.add_worksheet("results")
        formats = {cls: workbook.add_format({"num_format": f}) for cls, f in TIME_FORMATS.items()}
        sheet.freeze_panes(1, 0)
        _write_row(sheet, 0, names, formats)
        for row_index, row in enumerate(spool, 1):
            _write_row(sheet, row_index, map(row.get, names), formats)
    try:
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _write_row(sheet: Any, row_index: int, values: Iterable[Any], formats: dict[Any, Any]) -> None:
    for column, value in enumerate(values):
        if isinstance(value, str):  # `write` would interpret some strings as formulas or links.
            if value.startswith("<r>") and value.endswith("</r>"):  # `write_string`, as raw XML.
                sheet.write_rich_string(row_index, column, value[0], value[1], value[2:])
            elif value:
                sheet.write_string(row_index, column, value)
        elif value is not None:
            cell_format = next((f for cls, f in formats.items() if isinstance(value, cls)), None)
            sheet.write(row_index, column, value, cell_format)


def _validate_unedited(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        has_same_members = set(archive.namelist()) == WRITTEN_MEMBERS
        if not has_same_members or b"<AppVersion>12.0000<" not in archive.read("docProps/app.xml"):
            raise DoubtError("another program saved it, so it may hold sheets or notes")


XLSX = FileFormat(
    read_xlsx,
    write_xlsx,
    is_tabular=True,
    supports_gzip=False,
    validate_rewritable=_validate_unedited,
)

"""JSON and JSON Lines."""

import json
import string
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ... import limits
from ...errors import DoubtError
from ...schema.record import LocatedItems, Row, UnreadableRow
from ...utils.json_text import encode_json, parse_json
from ...utils.unicode import decode_text
from ..column_mapping import ColumnMapping
from ..json_records import parse_json_records, unwrap_items
from .base import FileFormat, open_input, validate_first_line

ENCODING_ERROR = "it is not UTF-8 text: save the file as UTF-8"
PEEK_BYTES = 4096


def starts_with_object(path: Path) -> bool:
    with open_input(path) as file:
        return decode_text(file.read(PEEK_BYTES), "replace").lstrip().startswith("{")


def _is_json_lines(path: Path) -> bool:
    """Return whether the first line is a complete object, and more content follows it."""
    with open_input(path) as file:
        first_line, remainder = file.readline(limits.MAX_LINE_BYTES), file.read(PEEK_BYTES)
    try:
        return bool(remainder.strip()) and isinstance(json.loads(first_line), dict)
    except (ValueError, RecursionError):
        return False


def _parse_document(data: bytes, columns: ColumnMapping) -> Any:
    try:
        text = decode_text(data)
    except UnicodeDecodeError:
        raise DoubtError(ENCODING_ERROR) from None
    # A mapped field may be at any path, so with a mapping every decimal keeps its source text.
    return parse_json(text, literal=True) if columns.mapping else parse_json_records(text)


def read_json(path: Path, columns: ColumnMapping) -> LocatedItems:
    if _is_json_lines(path):
        yield from read_json_lines(path, columns)
        return
    with open_input(path) as file:
        data = file.read(limits.MAX_JSON_FILE_BYTES + 1)
    if len(data) > limits.MAX_JSON_FILE_BYTES:
        raise DoubtError(
            f"a JSON file may have {limits.MAX_JSON_FILE_BYTES >> 20} MiB: use JSON Lines"
        )
    for number, item in enumerate(_extract_items(_parse_document(data, columns), columns), 1):
        is_hub_row = isinstance(item, dict) and {"row_idx", "row"} <= item.keys()
        yield f"item {number}", item["row"] if is_hub_row else item


def _extract_items(document: Any, columns: ColumnMapping) -> list[Any]:
    """Return the items of `document`, in any of the orientations that pandas writes."""
    if not isinstance(document, dict) or not document:
        return unwrap_items(document)
    parts, names, data = list(document.values()), document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return [
            dict(zip(map(str, names), row, strict=True))
            if isinstance(row, list) and len(row) == len(names)
            else row
            for row in data
        ]
    if all(isinstance(part, dict) for part in parts):
        if not columns.has_question(document) and columns.has_question(parts[0]):
            return [_add_index(index, row) for index, row in document.items()]
        is_by_column = "question" in document or all(map(str.isdigit, parts[0]))
        if is_by_column and all(part.keys() == parts[0].keys() for part in parts):
            return [_add_index(i, {n: part[i] for n, part in document.items()}) for i in parts[0]]
    return [document] if columns.has_question(document) else unwrap_items(document)


def _add_index(index: str, row: Row) -> Row:
    return row if index.isdigit() else {"index": index} | row


def read_json_lines(path: Path, columns: ColumnMapping) -> LocatedItems:
    """Yield each line's item. Only \\n ends a line: strings may hold other line separators."""
    is_first_line = True
    with open_input(path) as file:
        lines = iter(partial(file.readline, limits.MAX_LINE_BYTES + 1), b"")
        for number, line in enumerate(lines, 1):
            location = f"line {number}"
            if len(line) > limits.MAX_LINE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = file.readline(2**20)
                message = f"it is over {limits.MAX_LINE_BYTES >> 20} MiB long"
                yield location, UnreadableRow(message, {})
                continue
            if not (text := decode_text(line, "backslashreplace").strip(string.whitespace)):
                continue
            if is_first_line:
                _validate_line_format(text)
                is_first_line = False
            try:
                yield location, _parse_document(line.strip(), columns)
            except DoubtError as error:
                yield location, UnreadableRow(str(error), {"input": text})


def _validate_line_format(first_line: str) -> None:
    """Raise `DoubtError` for a fault that affects every line, so that it is reported once."""
    # UTF-16 has NULs, and may begin with bytes that were escaped as undecodable.
    if "\0" in first_line[:16] or first_line.startswith("\\x"):
        raise DoubtError(ENCODING_ERROR)
    if first_line in ("[", "{") or first_line.startswith("[{"):
        raise DoubtError("it is one JSON document, not one record per line: name it .json")
    if "}\r{" in first_line:
        raise DoubtError("its lines end in a bare carriage return: save it with LF or CRLF")


def write_json(file: BinaryIO, rows: Iterable[Row]) -> None:
    file.write(b"[")
    for index, row in enumerate(rows):
        file.write((b",\n" if index else b"\n") + encode_json(row))
    file.write(b"\n]\n")


def write_json_lines(file: BinaryIO, rows: Iterable[Row]) -> None:
    file.writelines(encode_json(row) + b"\n" for row in rows)


JSON = FileFormat(
    read_json, write_json, validate_rewritable=partial(validate_first_line, pattern=r"^\s*\[")
)
JSON_LINES = FileFormat(read_json_lines, write_json_lines)

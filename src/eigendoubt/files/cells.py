"""Conversion of table cells to the values of record fields."""

import re
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from ..errors import DoubtError
from ..schema.record import METADATA_VALUE, PASSAGE_FIELDS, Record, Row
from ..schema.result import is_result
from ..utils.json_text import LiteralFloat
from ..utils.literals import parse_cell, parse_if_container
from .json_records import ANSWER_LIST_FIELDS

RECORD_FIELDS = frozenset((*Record.model_fields, *PASSAGE_FIELDS))
LABEL_FIELDS = ("correct", "ambiguous", "instruction")
TEXT_FIELDS = ("question", "context", "answer")
TEXT_LIST_FIELDS = (*ANSWER_LIST_FIELDS, *PASSAGE_FIELDS)
OTHER_LIST_FIELDS = ("messages", "logprobs", "answer_logprobs", "clarifications", "wrong_spans")

MISSING_MARKERS = ("<NA>", "nan", "NaN", "NA", "#N/A")
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(VALUE|REF|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!)")
LIST_START = re.compile(r"""\s*\[\s*["'{\[\]]""")


class UncalculatedFormula(str):
    """A formula for which the workbook stores no value."""


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value)


def _convert_to_text(value: Any) -> Any:
    if isinstance(value, LiteralFloat):
        return value.text
    if isinstance(value, Decimal):
        return f"{value:f}"
    return str(value) if isinstance(value, date | time | timedelta) else value


def _normalize_label(value: Any) -> Any:
    if isinstance(value, str) and value.strip() in MISSING_MARKERS:
        return None
    if isinstance(value, str | Decimal) and re.fullmatch(r"[01][.,]0+", str(value).strip()):
        return str(value).strip()[0] == "1"
    return value


def normalize_fields(row: Row) -> Row:
    """Convert dates and decimals to text in text fields, and pandas' labels to booleans."""
    record = dict(row)
    for name in RECORD_FIELDS & row.keys():
        value = row[name]
        if isinstance(value, float) and value != value:
            record[name] = None
        elif name in LABEL_FIELDS:
            record[name] = _normalize_label(value)
        elif name in TEXT_LIST_FIELDS and isinstance(value, list):
            record[name] = [_convert_to_text(item) for item in value]
        elif name in TEXT_FIELDS or name in TEXT_LIST_FIELDS:
            record[name] = _convert_to_text(value)
    return record


def _validate_cell(name: str, cell: str) -> None:
    if isinstance(cell, UncalculatedFormula):
        raise DoubtError(
            f"`{name}` is a formula with no stored value: recalculate the workbook and save it"
        )
    if cell.strip() == "<NA>" or SPREADSHEET_ERROR.fullmatch(cell.strip()):
        raise DoubtError(
            f"`{name}` is {cell.strip()}, which marks a missing value. Correct or clear the cell; "
            "if that is the intended text, use JSON Lines"
        )


def _parse_if_message(cell: str) -> Any:
    value = parse_if_container(cell) if "assistant" in cell else cell
    return value if isinstance(value, dict) and value.get("role") == "assistant" else cell


def _is_passage(item: Any) -> bool:
    return isinstance(item, str) or (isinstance(item, dict) and "text" in item)


def _parse_list(name: str, cell: str) -> Any:
    try:
        return parse_cell(cell, literal=name in TEXT_LIST_FIELDS)
    except DoubtError as error:
        if name == "references" and not LIST_START.match(cell):
            return cell
        example = "[[0, 5]]" if name == "wrong_spans" else '["a", "b"]'
        raise DoubtError(f"`{name}` must be a list, such as {example}: {error}") from None


def parse_list_item(name: str, cell: Any) -> Any:
    """Parse one item of a list from the `cell` of the numbered column `name`."""
    if not isinstance(cell, str):
        return cell
    if cell.strip() == "<NA>":
        return None
    _validate_cell(name, cell)
    return parse_if_container(cell) if "span" in name.lower() else _parse_if_message(cell)


def parse_cells(row: Row) -> Row:
    """Return the record in a flat `row`, with its lists parsed. An empty cell is omitted."""
    record = {name: v for name, v in row.items() if name not in RECORD_FIELDS or not is_blank(v)}
    is_result_row = is_result(row)
    for name, cell in list(record.items()):
        if name not in RECORD_FIELDS or name == "id" or not isinstance(cell, str):
            continue
        if name not in TEXT_FIELDS and cell.strip() in (
            ("<NA>",) if name == "references" else MISSING_MARKERS
        ):
            del record[name]
            continue
        if not is_result_row or "error" in row:  # A cell that was scored as text remains text.
            _validate_cell(name, cell)
        if name in PASSAGE_FIELDS:
            if not METADATA_VALUE.fullmatch(cell):  # `validate_record` rejects such a cell.
                record[name] = _parse_list(name, cell) if LIST_START.match(cell) else [cell]
        elif name in (*TEXT_LIST_FIELDS, *OTHER_LIST_FIELDS) and (
            name != "references" or cell.lstrip().startswith("[")
        ):
            record[name] = _parse_list(name, cell)
    return record if is_result_row else record | _parse_structured_texts(record)


def _parse_structured_texts(record: Row) -> Row:
    """Return `answer` and `context`, parsed where they unambiguously hold JSON."""
    values = {}
    answer, context, samples = map(record.get, ("answer", "context", "samples"))
    if isinstance(answer, str):
        has_json_samples = isinstance(samples, list) and any(
            isinstance(sample, list) or (isinstance(sample, dict) and "role" not in sample)
            for sample in samples
        )
        values["answer"] = (
            parse_if_container(answer) if has_json_samples else _parse_if_message(answer)
        )
    passages = parse_if_container(context) if isinstance(context, str) else None
    if isinstance(passages, list) and all(map(_is_passage, passages)):
        values["context"] = passages
    return values

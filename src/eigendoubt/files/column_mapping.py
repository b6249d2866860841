"""The mapping from a row's columns to record fields."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..errors import DoubtError, SetupError
from ..schema.field_paths import ABSENT, FieldPath, normalize_name, resolve_path, suggest_paths
from ..schema.record import ANSWER_COLUMN_PATTERN, Record, Row
from ..schema.result import is_result
from .cells import LIST_START, RECORD_FIELDS, is_blank

log = logging.getLogger("eigendoubt")

NUMBERED_FIELDS = ("samples", "verifier_samples", "references", "passages", "wrong_spans")
NUMBERED_COLUMN = re.compile(r"(.*?)([_.-]?)(\d{1,4})")
# ragas' and deepeval's names, and the columns that identify their files.
TOOL_MAPPINGS = (
    (
        {"question": "user_input", "answer": "response", "references": "reference"},
        {"response", "retrieved_contexts", "reference"},
    ),
    (
        {"question": "input", "answer": "actual_output", "references": "expected_output"},
        {"actual_output", "retrieval_context", "expected_output"},
    ),
    (  # deepeval's test runs.
        {
            "question": "input",
            "answer": "actualoutput",
            "references": "expectedoutput",
            "passages": "retrievalcontext",
        },
        {"actualoutput", "retrievalcontext", "expectedoutput"},
    ),
)
# deepeval joins these lists with "|" in CSV and JSON Lines.
DEEPEVAL_LISTS = ("retrieval_context", "context")
UNREAD_ANSWER = "no column is the answer, so a sample is assessed. For %r, pass --column answer=%s"
UNREAD_ITEM = "%r is not read with its numbered columns. To include it, name it %s_0"


@dataclass(frozen=True)
class ResolvedColumns:
    direct: dict[str, str]  # For each field, the column that has its name.
    mapped: dict[str, FieldPath]
    numbered: dict[str, list[str]]
    pipe_separated: tuple[str, ...]  # The fields whose text is a list joined with "|".


def _detect_tool_mapping(normalized_names: set[str]) -> dict[str, str]:
    """Return the mapping that ragas' or deepeval's columns imply; empty for any other file."""
    if normalized_names & {"question", "messages"}:
        return {}
    for mapping, identifying_columns in TOOL_MAPPINGS:
        if mapping["question"] in normalized_names and identifying_columns & normalized_names:
            return {f: name for f, name in mapping.items() if f not in normalized_names}
    return {}


def _find_numbered_columns(names: tuple[str, ...], stems: tuple[str, ...]) -> list[str]:
    """Return the columns that are named by one of `stems` and a number, in order."""
    matches = ((NUMBERED_COLUMN.fullmatch(normalize_name(name)), name) for name in names)
    columns = sorted((int(m[3]), name, m[1], m[2]) for m, name in matches if m and m[1] in stems)
    if not columns:
        return []
    number, _, stem, separator = columns[0]
    # The first may have no number: pandas reads repeated names as sample, sample.1, sample.2.
    unnumbered = [n for n in names if normalize_name(n) == stem and (separator, number) == (".", 1)]
    if number == 2:
        unnumbered = [n for n in names if normalize_name(n) == stem and stem not in RECORD_FIELDS]
    return unnumbered + [name for _, name, *_ in columns]


class ColumnMapping:
    """Maps column names to fields, ignoring case and extra whitespace."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self.mapping = dict(mapping or {})
        if unknown := self.mapping.keys() - RECORD_FIELDS:
            choices = ", ".join(Record.model_fields)
            raise SetupError(f"--column: {min(unknown)!r} is not a field. Choose from: {choices}")
        self._resolve = lru_cache(256)(self._resolve_columns)
        self._get_warnings = lru_cache(256)(self._find_warnings)
        self._warned_columns: set[str] = set()

    def _resolve_columns(self, names: tuple[str, ...]) -> ResolvedColumns:
        tool_mapping = _detect_tool_mapping(set(map(normalize_name, names)))
        mapping = tool_mapping | self.mapping
        is_deepeval = tool_mapping.get("question") == "input"
        resolved = ResolvedColumns({}, {}, {}, DEEPEVAL_LISTS if is_deepeval else ())
        for field in sorted(RECORD_FIELDS):
            path = resolve_path(mapping.get(field, field), names)
            if path and field in mapping:
                resolved.mapped[field] = path
            elif path:
                resolved.direct[field] = path.column
        for field in NUMBERED_FIELDS:  # --column samples=reply also finds reply_1, reply_2...
            stem = normalize_name(mapping.get(field, field))
            if series := _find_numbered_columns(names, (stem,)) or _find_numbered_columns(
                names, (field, field[:-1])
            ):
                resolved.numbered[field] = series
        return resolved

    def has_question(self, names: Iterable[str]) -> bool:
        normalized_names = set(map(normalize_name, names))
        mapping = _detect_tool_mapping(normalized_names) | self.mapping
        return any(
            resolve_path(mapping.get(f, f), normalized_names) for f in ("question", "messages")
        )

    def find_present_fields(self, row: Row) -> set[str]:
        """Return the mapped fields whose path exists in `row`, even with an empty value."""
        resolved = self._resolve(tuple(row))
        fields = {
            field for field, path in resolved.mapped.items() if path.get_value(row) is not ABSENT
        }
        return fields | resolved.numbered.keys()

    def get_source_columns(self, row: Row) -> frozenset[str]:
        """Return the columns of `row` that a mapping or a numbered series reads, even in part."""
        resolved = self._resolve(tuple(row))
        mapped = frozenset(path.column for path in resolved.mapped.values())
        return mapped.union(*resolved.numbered.values())

    def map_row(
        self, row: Row, parse_item: Callable[[str, Any], Any] = lambda _, cell: cell
    ) -> Row:
        """Return `row` keyed by field names. A mapped column also keeps its original name.

        `parse_item` converts a numbered column's name and cell to a list item.
        """
        resolved, is_result_row = self._resolve(tuple(row)), is_result(row)
        names = {name: field for field, name in resolved.direct.items()}
        for field in () if is_result_row else self.mapping.keys() & row.keys():
            if resolved.mapped.get(field) != FieldPath(field):
                names[field] = f"input_{field}"
        record = {names.get(name, name): value for name, value in row.items()}
        for field, path in resolved.mapped.items():
            value = path.get_value(row)
            if value is not ABSENT and not (is_result_row and is_blank(value)):
                record[field] = value
        for field, series in resolved.numbered.items():
            source_path = resolved.mapped.get(field) or FieldPath(resolved.direct.get(field, ""))
            if is_blank(record.get(field)) or (source_path.column in series and not is_result_row):
                values = [parse_item(name, row[name]) for name in series]
                while values and is_blank(values[-1]):
                    values.pop()
                if field in ("passages", "wrong_spans"):  # No other list is aligned with these.
                    values = [value for value in values if not is_blank(value)]
                if values:
                    record[field] = values
        for field in resolved.pipe_separated:
            text = record.get(field)
            if text and isinstance(text, str) and not LIST_START.match(text):
                record[field] = text.split("|")
        return record

    def warn_about_unread_columns(self, row: Row) -> None:
        """Log one warning for each unread column whose name suggests a field."""
        turns = row.get("messages")
        last_turn = turns[-1] if isinstance(turns, list) and turns else None
        if is_result(row) or (isinstance(last_turn, dict) and last_turn.get("role") == "assistant"):
            return
        for name, message in self._get_warnings(tuple(row)):
            if name not in self._warned_columns and not is_blank(row[name]):
                self._warned_columns.add(name)
                log.warning(message, name, suggest_paths(name, row[name]))

    def _find_warnings(self, names: tuple[str, ...]) -> list[tuple[str, str]]:
        """Return (column, template) pairs. A template takes the column and paths within it."""
        try:
            resolved = self._resolve(names)
        except DoubtError:  # Reported as the row's error.
            return []
        used = {path.column for path in resolved.mapped.values() if not path.steps}
        used.update(*resolved.numbered.values())
        # `validate_record` rejects an answer-like column of which no part is read.
        partly_used = {path.column for path in resolved.mapped.values()}
        warnings = []
        for name in (name for name in names if name not in used):
            if (
                name in partly_used
                and "answer" not in names
                and ANSWER_COLUMN_PATTERN.fullmatch(normalize_name(name))
            ):
                warnings.append((name, UNREAD_ANSWER))
            elif f"{normalize_name(name)}s" in resolved.numbered:
                warnings.append((name, UNREAD_ITEM))
        return warnings

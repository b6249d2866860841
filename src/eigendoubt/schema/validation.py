"""Conversion of input items to rows and validated records."""

from collections.abc import Mapping

from pydantic import (
    BaseModel,
    ValidationError,
)

from ..errors import DoubtError
from .field_paths import normalize_name, suggest_paths
from .record import (
    ANSWER_COLUMN_PATTERN,
    METADATA_VALUE,
    PASSAGE_FIELDS,
    Record,
    Row,
    UnreadableRow,
)
from .result import RESULT_FORMAT, Result, is_result


def to_row(item: object) -> Row:
    if isinstance(item, Result):
        return item.to_dict()
    if isinstance(item, Record):
        return item.model_dump(exclude_unset=True)
    if isinstance(item, UnreadableRow):
        return item.fields
    if isinstance(item, str):
        return {"question": item}
    return dict(item) if isinstance(item, Mapping) else {"input": item}


def _find_passage_column(row: Row) -> str | None:
    names = [*PASSAGE_FIELDS, *["context"] * isinstance(row.get("context"), list)]
    return next((name for name in names if row.get(name) is not None), None)


def get_passage_ids(row: Row) -> tuple[str | None, ...]:
    """Return the `id` of each passage that is an object with one. Citations may name it."""
    passages = row[column] if (column := _find_passage_column(row)) else None
    ids = (
        item.get("id") if isinstance(item, dict) else getattr(item, "id", None)
        for item in (passages if isinstance(passages, list | tuple) else [passages])
    )
    return tuple(None if value is None else str(value) for value in ids)


def _validate_passage_column(name: str, value: object) -> None:
    """Raise `DoubtError` if `value` looks like metadata, which no answer could be supported by."""
    is_metadata = isinstance(value, str) and METADATA_VALUE.fullmatch(value)
    items = value if isinstance(value, list) else [value]
    if is_metadata or (items and all(isinstance(item, int | float) for item in items)):
        raise DoubtError(
            f"`{name}` is read as the passages that must support the answer, but its value is "
            f'{value!r:.40}. Rename the column, or give a list of texts such as ["..."]'
        )


def _validate_answer_column(row: Row, source_columns: frozenset[str]) -> None:
    """Raise `DoubtError` if a `row` without an answer has an unread column named like one."""
    for name, value in row.items():
        is_unread = name not in source_columns and value is not None and value != ""
        if is_unread and ANSWER_COLUMN_PATTERN.fullmatch(normalize_name(name)):
            paths = suggest_paths(name, value)
            raise DoubtError(
                f"the record has {name!r} but no `answer`, so another text would be assessed. "
                f"Pass --column answer={paths} (in Python, name the field `answer`), "
                "or rename the column if it is not the answer"
            )


def validate_record(item: object) -> Record:
    """Return `item` as a `Record`. Raise `DoubtError`, naming the field, if it is invalid."""
    if isinstance(item, UnreadableRow):
        raise DoubtError(item.message)
    if not isinstance(item, Mapping | BaseModel | str):
        raise DoubtError(f"a record must be an object, not {type(item).__name__}")
    row = to_row(item)
    if is_result(row) and row["run"]["format"] not in range(1, RESULT_FORMAT + 1):
        raise DoubtError(f"this result has format {row['run']['format']!r}: upgrade eigendoubt")
    fields = {name: row[name] for name in Record.model_fields if name in row}
    if isinstance(row.get("context"), list):
        del fields["context"]
    if column := _find_passage_column(row):
        _validate_passage_column(column, row[column])
        fields["passages"] = row[column]
    try:
        record = Record.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        field = ".".join(map(str, first_error["loc"]))
        cause = first_error["msg"].removeprefix("Value error, ")
        raise DoubtError(f"`{field}`: {cause}" if field else cause) from None
    is_scored = is_result(row) and "error" not in row
    if record.answer is None and record.logged_reply is None and not is_scored:
        _validate_answer_column(row, getattr(item, "source_columns", frozenset()))
    return record

"""The records in a JSON document, with decimal answers kept as their source text."""

from typing import Any

from ..utils.json_text import LiteralFloat, parse_json

ANSWER_LIST_FIELDS = ("samples", "verifier_samples", "references")
LITERAL_FIELDS = ("question", "answer", *ANSWER_LIST_FIELDS)
THIRD_PARTY_FIELDS = ("response", "reference", "actual_output", "expected_output")
WRAPPER_KEYS = (
    "Data",
    "data",
    "questions",
    "records",
    "results",
    "rows",
    "items",
    "examples",
    "testCases",
)


def unwrap_items(document: Any) -> list[Any]:
    """Return the list of items in a JSON `document`."""
    if isinstance(document, dict) and not {"question", "messages"} & document.keys():
        if "testRunData" in document:  # deepeval's latest test run.
            return unwrap_items(document["testRunData"])
        for name in WRAPPER_KEYS:
            if isinstance(document.get(name), list):
                return document[name]
    return document if isinstance(document, list) else [document]


def parse_json_records(text: str) -> Any:
    """Parse one or more records. A decimal in one of `LITERAL_FIELDS` becomes its source text."""
    value = parse_json(text)
    if _has_decimal_text(value):
        value = parse_json(text, literal=True)
        for row in unwrap_items(value):
            if isinstance(row, dict):
                row.update({n: _restore_literal(n, row[n]) for n in LITERAL_FIELDS if n in row})
    return value


def _has_decimal_text(value: Any) -> bool:
    for row in unwrap_items(value):
        for field in (
            map(row.get, LITERAL_FIELDS + THIRD_PARTY_FIELDS) if isinstance(row, dict) else ()
        ):
            if float in map(type, field if isinstance(field, list) else [field]):
                return True
    return False


def _restore_literal(name: str, value: Any) -> Any:
    # More deeply nested numbers are part of JSON values, and stay numbers.
    if name in ANSWER_LIST_FIELDS and isinstance(value, list):
        return [_restore_literal("", item) for item in value]
    return value.text if isinstance(value, LiteralFloat) else value

"""Parsing of lists and objects in a table cell: JSON, or the `repr` that pandas writes."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from ..errors import DoubtError
from .json_text import parse_json

# The closing quote is optional so that an unterminated string is scanned only once.
TOKEN = re.compile(
    r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s*+(?=['"]))?|\bnan\b|<NA>""", re.DOTALL
)


def _convert_to_python_token(token: re.Match[str]) -> str:
    if token[1] is None:
        return "None"
    # NumPy prints no commas, and Python would concatenate the adjacent strings.
    return token[1] + ("," if token[2] else "")


def parse_cell(text: str, *, literal: bool = False) -> Any:
    """Parse `text` as JSON or as a Python container. `literal` is as in `parse_json`."""
    try:
        return parse_json(text, literal=literal)
    except DoubtError as error:
        try:
            value = ast.literal_eval(TOKEN.sub(_convert_to_python_token, text.strip()))
            if not isinstance(value, list | tuple | dict):
                raise error
            return parse_json(json.dumps(value), literal=literal)
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            raise error from None


def parse_if_container(value: Any, *, literal: bool = False) -> Any:
    """Parse `value` if it is the text of a list or an object; otherwise return it unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(DoubtError):
            return parse_cell(value, literal=literal)
    return value

"""JSON parsing and encoding, within the documented limits."""

import json
import math
from typing import Any, Self

from .. import limits
from ..errors import DoubtError
from .unicode import escape_surrogates

NESTING_ERROR = f"nested more than {limits.MAX_NESTING_DEPTH} deep"


class LiteralFloat(float):
    """A float that keeps its source `text`: as an answer, 1.10 differs from 1.1."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def parse_json(text: str, *, literal: bool = False) -> Any:
    """Parse any JSON value. With `literal`, decimals are `LiteralFloat`s."""
    try:
        value = json.loads(text, parse_float=LiteralFloat if literal else None, strict=False)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise DoubtError(f"not valid JSON ({error.msg}: {line}column {error.colno})") from None
    except ValueError:
        raise DoubtError("a number has thousands of digits") from None
    except RecursionError:
        raise DoubtError(NESTING_ERROR) from None
    if text.count("[") + text.count("{") > limits.MAX_NESTING_DEPTH:
        validate_nesting(value)
    return value


def validate_nesting(value: Any) -> None:
    """Raise `DoubtError` if `value` is nested deeper than `MAX_NESTING_DEPTH`."""
    level = [value]
    for _ in range(limits.MAX_NESTING_DEPTH + 1):
        level = [item for item in level if isinstance(item, list | dict)]
        if not level:
            return
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    raise DoubtError(NESTING_ERROR)


def encode_json(value: Any) -> bytes:
    """Encode strict JSON on one line: Unicode line separators are escaped, and NaN is null."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=str)
    except ValueError:
        text = json.dumps(_replace_non_finite(value), ensure_ascii=False, default=str)
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return escape_surrogates(text).encode()


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _replace_non_finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

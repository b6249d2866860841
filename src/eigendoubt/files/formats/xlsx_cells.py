"""The displayed value of a workbook cell."""

import re
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from typing import Any

from ...utils.json_text import LiteralFloat


def get_displayed_value(cell: Any) -> Any:
    """Apply the number format of `cell`: with 000 or 0.00, the value is the text 007 or 1.10."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, datetime):
        return value.date() if value.time() == time() else value
    if type(value) not in (int, float):
        return value
    number_format = cell.number_format.split(";")[0].replace("\\", "")
    if match := re.fullmatch(r"([#0] )?[?#]+/(\?+|#+|[1-9]\d*)", number_format):
        return _attach_text(value, _format_fraction(value, match[2], is_mixed=bool(match[1])))
    if not (match := re.fullmatch(r"(0+)(?:\.(0+))?( ?%)?", number_format)):
        return value
    decimals, percent_sign = len(match[2] or ""), match[3] or ""
    width, scale = len(match[1]) + decimals + bool(decimals), 100 if percent_sign else 1
    with localcontext(rounding=ROUND_HALF_UP):  # The rounding mode of spreadsheets.
        digits = f"{Decimal(str(value)) * scale:0{width}.{decimals}f}"
    text = digits + percent_sign
    if abs(float(digits) / scale - value) < 1e-12:
        return value if text == str(value) else text
    return _attach_text(value, text) if percent_sign else value


def _attach_text(value: float, text: str) -> LiteralFloat:
    """Return a number that is `text` as an answer, and keeps its precision in other columns."""
    number = LiteralFloat(repr(value))
    number.text = text
    return number


def _format_fraction(value: float, denominator_format: str, is_mixed: bool) -> str:
    if denominator_format.isdigit():
        denominator = int(denominator_format)
    else:
        max_denominator = 10 ** len(denominator_format) - 1
        denominator = Fraction(value).limit_denominator(max_denominator).denominator
    numerator = round(abs(value) * denominator)
    integer, numerator = divmod(numerator, denominator) if is_mixed else (0, numerator)
    parts = [str(integer)] * bool(integer) + [f"{numerator}/{denominator}"] * bool(numerator)
    return "-" * (value < 0) + (" ".join(parts) or "0")

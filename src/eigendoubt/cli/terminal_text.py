"""Writing users' and models' text to a terminal or a pipe."""

import sys

from ..utils.json_text import encode_json
from ..utils.unicode import replace_surrogates

CONTROL_TO_SPACE = dict.fromkeys((*range(32), *range(127, 160)), " ")


def sanitize_text(text: str) -> str:
    """Replace control characters and lone surrogates, so that `text` has no escape sequences."""
    return replace_surrogates(text.translate(CONTROL_TO_SPACE))


def print_json_line(value: object) -> None:
    sys.stdout.buffer.write(encode_json(value) + b"\n")
    sys.stdout.buffer.flush()

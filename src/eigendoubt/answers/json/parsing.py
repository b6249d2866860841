"""Extraction of JSON from a reply, its canonical form, and its fields."""

import json
import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import regex

from ... import limits
from ...text.python_syntax import PARSE_ERRORS, parse_python_literal
from ...text.snippets import Snippet, find_fenced_snippets, guess_code_language

Path = tuple[str | int, ...]
JSON_LABELS = ("", "json", "jsonc", "json5")
DECODE_ERRORS = (*PARSE_ERRORS, ArithmeticError)
OPENING_BRACKET = regex.compile(r"(?<=^|\n|:\s)[ \t]*+`?\K[\[{]|\{(?=\s*+\")")
ENCODER = json.JSONEncoder(ensure_ascii=False)  # `json.dumps` would build one for each value.
KEY_WORD = regex.compile(r"\p{Lu}?\p{Ll}++|\p{L}++|\d++")
VERBATIM_KEYS = frozenset(
    "id name path file url command cmd code sql regex pattern address".split()
)
FREE_TEXT_KEYS = frozenset(
    "answer body comment content description error explanation message note notes query question "
    "rationale reason reasoning response subject summary text title".split()
)
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which value a repeated key has."""
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("an object has a duplicate key")
    return value


DECODER = json.JSONDecoder(
    parse_float=Decimal, parse_constant=str, strict=False, object_pairs_hook=_reject_duplicate_keys
)


@dataclass(frozen=True, eq=False)
class ParsedJson:
    value: Any  # In the form that `canonicalize_value` returns.
    snippets: list[Snippet]  # Its locations in the reply.
    is_tool_calls: bool = False

    @cached_property
    def canonical_text(self) -> str:
        return dump_canonical_json(self.value)

    @cached_property
    def unordered_text(self) -> str:
        return dump_unordered_json(self.value)


@lru_cache(maxsize=64)
def extract_json(text: str) -> ParsedJson | None:
    """Return the object or list that `text` is, fences or sets apart. Several blocks are a list."""
    if "{" not in text and "[" not in text:
        return None
    if blocks := find_fenced_snippets(text):
        values = {b: _parse_container(b.text) for b in blocks if b.label in JSON_LABELS}
        if not (values := {block: value for block, value in values.items() if value is not None}):
            return None
        items = list(values.values())
        return ParsedJson(items[0] if len(items) == 1 else items, list(values))
    if (value := _parse_container(text)) is not None:
        return ParsedJson(value, [Snippet(text, 0, len(text))])
    # Only the first bracket is tried: a later one may be inside invalid JSON.
    opening = OPENING_BRACKET.search(text)
    if not opening or regex.search(r"[{\[]", text[: opening.start()]):
        return None
    try:
        value, end = DECODER.raw_decode(text, opening.start())
        is_separate = isinstance(value, dict) or not text[end:].split("\n")[0].strip("`. ")
        if not is_separate or "{" in text[end:]:
            return None
        snippet = Snippet(text[opening.start() : end], opening.start(), end)
        return ParsedJson(canonicalize_value(value), [snippet])
    except DECODE_ERRORS:
        return None


def _parse_container(text: str) -> Any:
    """Return the object or list that `text` spells in JSON or Python, or None."""
    if not (text := text.strip()).startswith(("{", "[")):
        return None
    try:
        try:
            return canonicalize_value(DECODER.decode(text))
        except json.JSONDecodeError:
            value = parse_python_literal(text)
            return canonicalize_value(value) if isinstance(value, dict | list) else None
    except DECODE_ERRORS:
        return None


def parse_json_scalar(text: str) -> ParsedJson | None:
    """Return the JSON string, number, boolean or null that all of `text` spells, or None."""
    try:
        return ParsedJson(canonicalize_value(DECODER.decode(text)), [Snippet(text, 0, len(text))])
    except DECODE_ERRORS:
        return None


def canonicalize_value(value: Any, depth: int = 0) -> Any:
    """Return `value` with sorted keys and `Decimal` numbers. Raise `ValueError` if too deep."""
    if depth > limits.MAX_NESTING_DEPTH + 3:  # A tool call wraps its arguments.
        raise ValueError(f"the value is nested more than {limits.MAX_NESTING_DEPTH} levels deep")
    if isinstance(value, dict):
        items = sorted(value.items(), key=lambda item: str(item[0]))
        return {str(key): canonicalize_value(item, depth + 1) for key, item in items}
    if isinstance(value, list | tuple):
        return [canonicalize_value(item, depth + 1) for item in value]
    if isinstance(value, bool | Decimal | None):
        return value
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return Decimal(str(value))
    return unicodedata.normalize("NFC", str(value))


def dump_canonical_json(value: Any, sort_lists: bool = False) -> str:
    """Return JSON for a canonical value. Two values are equal exactly when these texts are."""
    if isinstance(value, dict):
        members = (
            f"{ENCODER.encode(key)}: {dump_canonical_json(item, sort_lists)}"
            for key, item in value.items()
        )
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        items = [dump_canonical_json(item, sort_lists) for item in value]
        if sort_lists and not all(isinstance(item, Decimal) for item in value):
            items.sort()
        return "[" + ", ".join(items) + "]"
    if not isinstance(value, Decimal):
        return ENCODER.encode(value)
    formatted = format(value, "f" if abs(value.adjusted()) < 99 else "e")
    digits, separator, exponent = formatted.partition("e")
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return digits + separator + exponent if value else "0"


def dump_unordered_json(value: Any) -> str:
    """Return canonical JSON with sorted lists. A list of numbers is a vector, and is not sorted."""
    return dump_canonical_json(value, sort_lists=True)


def is_tool_call(value: Any) -> bool:
    """Whether `value` is an object with a string `name`, and `arguments`."""
    return isinstance(value, dict) and isinstance(value.get("name"), str) and "arguments" in value


def iter_fields(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield the path and value of each scalar, empty object and empty list."""
    if value and isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iter_fields(item, (*path, step))
    else:
        yield path, value


def format_pointer(path: Path) -> str:
    """Return `path` as a JSON pointer (RFC 6901)."""
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path)


def split_last_key(path: Path) -> list[str]:
    """Return the lower-case words of the last key: both `in_stock` and `inStock` have two."""
    key = next((step for step in reversed(path) if isinstance(step, str)), "")
    return [word.lower() for word in KEY_WORD.findall(key)]


def is_free_text(path: Path, value: Any) -> bool:
    """Whether `value` is prose, as opposed to a name, a label, an address or code."""
    last_words = split_last_key(path)[-1:]
    if not isinstance(value, str) or not VERBATIM_KEYS.isdisjoint(last_words):
        return False
    words, unspaced_count = value.split(), len(UNSPACED.findall(value)) // 3
    word_count = len(words) + unspaced_count
    lowercase_count = sum(w[0].isalpha() and not w[0].isupper() for w in words) + unspaced_count
    if word_count < (4 if FREE_TEXT_KEYS.isdisjoint(last_words) else 2):
        return False
    return 2 * lowercase_count >= word_count - 1 and not guess_code_language(value)

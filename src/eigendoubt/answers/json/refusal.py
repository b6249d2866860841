"""Detection of a JSON value that declines to answer."""

from typing import Any

import regex

from ...schema.check import Role
from ..base import LazyChecker
from .parsing import Path, is_free_text, iter_fields, split_last_key

PLACEHOLDER = regex.compile(r"(?i)unknown|n/a|unsure|not sure|idk|i do(?:n['’]t| not) know\.?")
ANSWER_KEYS = frozenset("answer result response reply output".split())
METADATA_KEYS = frozenset(
    "confidence explanation reason reasoning source sources status code".split()
)
MAX_REFUSAL_FIELDS = 3


async def is_json_refusal(value: Any, question: str, checker: LazyChecker) -> bool:
    """Whether the answer field or, if there is none, each content field is a refusal."""
    fields = {path: item for path, item in iter_fields(value) if not isinstance(item, bool)}
    answer_paths: list[Path] = [p for p in fields if len(p) == 1 and str(*p).lower() in ANSWER_KEYS]
    if answer_paths and all(item is None for item in fields.values()):
        return True
    filled = {path: item for path, item in fields.items() if item not in (None, "", [], {})}
    paths = (
        [path for path in answer_paths if path in filled]
        or [path for path in filled if METADATA_KEYS.isdisjoint(split_last_key(path))]
        or [path for path, item in filled.items() if is_free_text(path, item)]
    )
    items = [filled[path] for path in paths if not _is_placeholder(str(filled[path]), question)]
    if not paths or len(items) > MAX_REFUSAL_FIELDS:
        return False
    if any(not is_free_text(("text",), item) or item in question for item in items):
        return False
    roles = await checker().get_roles([f"{item}\n" for item in items]) if items else []
    return all(role is Role.REFUSAL for role in roles)


def _is_placeholder(text: str, question: str) -> bool:
    """A label that `question` offers is an answer, even if it is "unknown"."""
    return bool(PLACEHOLDER.fullmatch(text)) and text.lower() not in question.lower()

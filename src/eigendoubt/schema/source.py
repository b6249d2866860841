"""An answer, sample, passage or context, with the status of its request."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from ..utils.unicode import normalize_nfc
from .completion import Reply, sanitize_logprobs
from .messages import extract_text
from .reasoning import find_answer_span

SourceKind = Literal["answer", "sample", "verifier", "passage", "context"]
Status = Literal["ok", "cut_off", "declined", "failed"]  # Only "failed" is not counted.
INVISIBLE_CHARACTERS = "\u200b\u200c\u200d\u2060\ufeff\x00 \n\t"


def is_message(value: object) -> bool:
    """Return whether `value` is an assistant message, as opposed to JSON that a model wrote."""
    if not isinstance(value, dict) or value.get("role", "assistant") != "assistant":
        return False
    parts = {"content", "refusal", "function_call"} if "role" in value else set()
    return isinstance(value.get("tool_calls"), list) or not parts.isdisjoint(value)


@dataclass(frozen=True)
class Source:
    value: Any  # As stored in a record: a text, a JSON value, or an assistant's message.
    kind: SourceKind = "sample"
    index: int = 0
    is_truncated: bool = False
    token_logprobs: list[Any] | None = None

    @classmethod
    def from_reply(cls, reply: Reply, kind: SourceKind, index: int = 0) -> Self:
        """Convert `reply`. The value is plain text unless it has a refusal or tool calls."""
        fields = {"refusal": reply.refusal, "tool_calls": reply.tool_calls}
        value: Any = reply.text
        if fields := {name: value for name, value in fields.items() if value}:
            value = {"role": "assistant", "content": reply.text or None, **fields}
        return cls(value, kind, index, reply.cut_off, reply.logprobs)

    @cached_property
    def raw_text(self) -> str:
        """The unmodified text, including reasoning. A claim's offsets index into it."""
        if is_message(self.value):
            return extract_text(self.value)
        if isinstance(self.value, dict | list):
            return json.dumps(self.value, ensure_ascii=False, default=str)
        return self.value or ""

    @cached_property
    def span(self) -> tuple[int, int]:
        """The offsets of `reply` in `raw_text`."""
        if self.kind in ("passage", "context") or self.data is self.value:
            return 0, len(self.raw_text)
        return find_answer_span(self.raw_text)

    @cached_property
    def data(self) -> Any:
        """`value` if it is a JSON value, or a message's tool calls; otherwise None."""
        if not is_message(self.value):
            return self.value if isinstance(self.value, dict | list) else None
        calls = self.value.get("tool_calls") or filter(None, [self.value.get("function_call")])
        return [_normalize_tool_call(call) for call in calls] or None

    @property
    def has_tool_calls(self) -> bool:
        return self.data is not None and self.data is not self.value

    @cached_property
    def reply(self) -> str:
        """`raw_text` without its reasoning."""
        return self.raw_text[slice(*self.span)]

    @cached_property
    def prose(self) -> str:
        """`reply` in NFC; empty if it has no visible characters."""
        text = normalize_nfc(self.reply)
        return text if text.strip(INVISIBLE_CHARACTERS) else ""

    @cached_property
    def text(self) -> str:
        """The prose and tool calls, or else the refusal. Empty only if the request failed."""
        if not is_message(self.value):
            return self.prose
        calls = self.data and json.dumps(self.data, ensure_ascii=False, sort_keys=True)
        return "\n".join(filter(None, [self.prose, calls])) or str(self.value.get("refusal") or "")

    @property
    def status(self) -> Status:
        if not self.text:
            return "failed"
        if is_message(self.value) and self.value.get("refusal"):
            return "declined"
        return "cut_off" if self.is_truncated else "ok"

    @property
    def logprobs(self) -> list[float] | None:
        return sanitize_logprobs(self.token_logprobs)


def _normalize_tool_call(call: Any) -> Any:
    """Return the name and arguments of `call`, without its id, which differs between replies."""
    if not isinstance(call, dict):
        return call
    function = call.get("function") or call.get("custom") or call
    if not isinstance(function, dict):
        return function
    arguments: Any = next(
        (function[k] for k in ("arguments", "args", "input") if k in function), {}
    )
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # Invalid JSON remains a string.
            arguments = json.loads(arguments or "{}")
    return {"name": function.get("name"), "arguments": arguments}


def build_sources(values: Iterable[Any] | None, kind: SourceKind) -> tuple[Source, ...]:
    return tuple(Source(value, kind, index) for index, value in enumerate(values or ()))


def filter_failed_sources(sources: Iterable[Source]) -> list[Source]:
    """Return the `sources` whose requests did not fail."""
    return [source for source in sources if source.status != "failed"]

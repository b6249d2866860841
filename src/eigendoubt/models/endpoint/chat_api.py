"""Parsing the responses of OpenAI-compatible endpoints, including provider-specific variants."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ...schema.completion import Reply, sanitize_logprobs
from ...schema.reasoning import has_reasoning

FAILED_FINISH_REASONS = ("error", "abort")  # The server stopped the reply, so it is a fragment.
CONTENT_FILTER_REFUSAL = "The endpoint's content filter stopped this reply."
RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')


def parse_body(text: str) -> dict[str, Any] | None:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(body, list) and body and "error" in as_dict(body[0]):
        return body[0]  # Gemini wraps its errors in an array.
    return body if isinstance(body, dict) else None


def find_error(status: int, text: str, body: dict[str, Any] | None) -> tuple[int, str] | None:
    """Return the effective status and message of an error, which may come with status 200."""
    if body is None:
        return (status if status >= 300 else 502), text.strip() or "an empty reply"
    error = body.get("error") or (body if status >= 300 or body.get("object") == "error" else None)
    if error is None:
        return None
    details = error if isinstance(error, dict) else {"message": error}
    if status < 300:
        code = details.get("code")
        status = code if isinstance(code, int) and 400 <= code < 600 else 502
    message = str(details.get("message") or details.get("detail") or text)
    if raw := as_dict(details.get("metadata")).get("raw"):  # OpenRouter's upstream error.
        message = f"{message}: {raw if isinstance(raw, str) else json.dumps(raw)}"
    return status, f"{message} ({details['param']})" if details.get("param") else message


def parse_retry_delay(headers: Mapping[str, str], text: str) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return float(match[1]) if (match := RETRY_DELAY.search(text)) else None


def parse_replies(body: dict[str, Any]) -> list[Reply]:
    """Return a reply for each choice. The first has the whole request's token counts."""
    usage = as_dict(body.get("usage"))
    completion_tokens = _get_token_count(usage, "completion_tokens") + _count_unlisted_tokens(usage)
    token_counts = {
        "prompt_tokens": _get_token_count(usage, "prompt_tokens"),
        "completion_tokens": completion_tokens,
    }
    return [
        parse_choice(choice, **(token_counts if index == 0 else {}))
        for index, choice in enumerate(_get_choices(body))
    ]


def uses_reasoning(body: dict[str, Any]) -> bool:
    """Whether the response used reasoning tokens, visible or not."""
    usage = as_dict(body.get("usage"))
    details = as_dict(usage.get("completion_tokens_details"))
    hidden_tokens = _get_token_count(details, "reasoning_tokens") or _count_unlisted_tokens(usage)
    messages = [as_dict(choice.get("message")) for choice in _get_choices(body)]
    return bool(hidden_tokens) or any(map(_contains_reasoning, messages))


def _contains_reasoning(message: dict[str, Any]) -> bool:
    content = message.get("content")
    parts, text = content if isinstance(content, list) else [], extract_content_text(content)
    return (
        any(message.get(f"reasoning{suffix}") for suffix in ("", "_content", "_details"))
        or any(as_dict(part).get("type") == "thinking" for part in parts)
        or has_reasoning(text)
    )


def _count_unlisted_tokens(usage: dict[str, Any]) -> int:
    """Count the tokens that are only in `total_tokens`, where some endpoints report reasoning."""
    listed = [_get_token_count(usage, name) for name in ("prompt_tokens", "completion_tokens")]
    return max(0, _get_token_count(usage, "total_tokens") - sum(listed)) if listed[0] else 0


def _get_token_count(usage: dict[str, Any], name: str) -> int:
    return usage[name] if isinstance(usage.get(name), int) else 0


def _get_choices(body: dict[str, Any]) -> list[dict[str, Any]]:
    choices = body.get("choices")
    return list(map(as_dict, choices)) if isinstance(choices, list) else []


def parse_choice(choice: dict[str, Any], **token_counts: Any) -> Reply:
    """Return the choice's text, refusal and tool calls, or an empty reply if the server failed."""
    message, finish_reason = as_dict(choice.get("message")), choice.get("finish_reason")
    if _has_failed(choice):
        return Reply("", note="the endpoint failed on a sample", **token_counts)
    content = message.get("content")
    refusal = message.get("refusal") or extract_content_text(content, "refusal")
    if finish_reason == "content_filter":  # Any text before the filter triggered is a fragment.
        return Reply("", refusal=str(refusal or CONTENT_FILTER_REFUSAL), **token_counts)
    # If the model reasoned, the log-probabilities may include the reasoning tokens.
    has_reasoned = _contains_reasoning(message)
    text = extract_content_text(content)
    return Reply(
        text,
        _parse_logprobs(as_dict(choice.get("logprobs"))) if text and not has_reasoned else None,
        cut_off=finish_reason == "length",
        refusal=str(refusal) if refusal else None,
        tool_calls=_parse_tool_calls(message),
        **token_counts,
    )


def is_complete_choice(choice: object) -> bool:
    """Whether the model ended `choice`. A server error may leave a fragment, or nothing."""
    fields = as_dict(choice)
    has_ended = bool(fields.get("message")) and fields.get("finish_reason") is not None
    return has_ended and not _has_failed(fields)


def _has_failed(choice: dict[str, Any]) -> bool:
    return choice.get("finish_reason") in FAILED_FINISH_REASONS or bool(choice.get("error"))


def extract_content_text(content: object, field: str = "text") -> str:
    """Return the text of a message's or a delta's `content`, which may be a list of parts."""
    if isinstance(content, list):
        return "".join(str(as_dict(part).get(field) or "") for part in content)
    return content if isinstance(content, str) and field == "text" else ""


def _parse_tool_calls(message: dict[str, Any]) -> list[dict[str, Any]] | None:
    calls = list(filter(None, filter_dicts(message.get("tool_calls"))))
    if not calls and (function := as_dict(message.get("function_call"))):
        return [{"type": "function", "function": function}]
    return calls or None


def _parse_logprobs(logprobs: dict[str, Any]) -> list[float] | None:
    values: Any = logprobs.get("token_logprobs")
    if isinstance(logprobs.get("content"), list):
        values = [as_dict(token).get("logprob") for token in logprobs["content"]]
    return sanitize_logprobs(values) if isinstance(values, list) else None


def as_dict(value: object) -> dict[str, Any]:
    """Return `value` if it is a dict, and otherwise an empty dict."""
    return value if isinstance(value, dict) else {}


def filter_dicts(value: object) -> list[dict[str, Any]]:
    """Return the dicts in `value`, or an empty list if it is not a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []

"""Chat messages, in OpenAI's format."""

from collections.abc import Mapping
from typing import Any

from ..errors import DoubtError

Message = Mapping[str, Any]


def require_text(message: Message) -> str:
    """Return the text of `message`. Raise `DoubtError` if it has any other content."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    if not isinstance(content, list) or not all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        raise DoubtError("a message has content other than text, which cannot be assessed")
    return "\n".join(part["text"] for part in content)


def extract_text(message: Message) -> str:
    """Return the text of `message`, ignoring any image, audio or file parts."""
    content = message.get("content")
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))

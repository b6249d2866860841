"""JSON requests and responses. Every error body has OpenAI's format."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from fastapi import Response
from pydantic import ValidationError

from ..errors import DoubtError
from ..files.json_records import parse_json_records
from ..schema.record import Row
from ..utils.concurrency import run_in_thread_if_large
from ..utils.json_text import encode_json
from ..utils.unicode import TEXT_ENCODING


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return encode_json(content)


class HttpError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        headers: Mapping[str, str] | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {"Retry-After": "1"} if status in (429, 503) else {}
        self.headers |= headers or {}
        client_error_type = "rate_limit_error" if status == 429 else "invalid_request_error"
        error_type = "server_error" if status >= 500 else client_error_type
        defaults = {"type": error_type, "param": None, "code": None}
        self.body = {"error": {**defaults, **(details or {}), "message": message}}

    @classmethod
    def from_validation_error(cls, error: ValidationError) -> Self:
        """Return a 400 that names the first invalid field."""
        first_error = error.errors()[0]
        return cls(400, f"`{first_error['loc'][0]}`: {first_error['msg']}")

    def to_response(self) -> Response:
        return JsonResponse(self.body, self.status, self.headers)


async def parse_request_body(raw_body: bytes) -> Row:
    """Return the JSON object in `raw_body`. A large body is parsed off the event loop."""
    try:
        text = raw_body.decode(TEXT_ENCODING)
        body = await run_in_thread_if_large(partial(parse_json_records, text), len(text))
    except (DoubtError, UnicodeError) as error:
        raise HttpError(400, f"cannot parse the request body: {error}") from None
    if not isinstance(body, dict):
        raise HttpError(400, "the request body must be a JSON object")
    return body

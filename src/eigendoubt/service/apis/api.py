"""The interface between the proxy and one API's request, response and stream formats."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar

from pydantic import BaseModel

from ...models.endpoint.chat_api import as_dict, filter_dicts
from ...schema.completion import Reply
from ...schema.record import Row

CITATION_FIELDS = ("citations", "search_results")  # Top-level; they pass only with the text.


class StreamAccumulator(ABC):
    """Merges a stream's events into one response body."""

    @abstractmethod
    def add_event(self, event: Row) -> None: ...

    @abstractmethod
    def build_body(self) -> Row:
        """Return the body that is equivalent to the events added so far."""


class Api(ABC):
    name: ClassVar[str]  # The operation's name in /openapi.json.
    path: ClassVar[str]  # Relative to /v1, and to the upstream's base URL.
    request_schema: ClassVar[type[BaseModel]]  # Only documents the route.
    format_field: ClassVar[str]  # The dotted path of the output format in a request.
    output_field: ClassVar[str]  # The response field that contains all of the model's output.
    supports_n: ClassVar[bool] = False
    stream_terminator: ClassVar[bytes] = b""
    accumulator_class: ClassVar[type[StreamAccumulator]]

    def __init__(self, default_refusal: str) -> None:
        """`default_refusal` is the text with which the gate replaces a withheld reply."""
        self.default_refusal = default_refusal

    def rewrite_request(self, request: Row) -> Row | None:
        """Return the request to send upstream instead of `request`, or None to send it as is."""
        return None

    def is_plain_text_request(self, request: Row) -> bool:
        """Return whether `request` specifies no structured output format."""
        output_format = request
        for name in self.format_field.split("."):
            output_format = as_dict(output_format.get(name))
        return output_format.get("type") in (None, "text")

    def find_stream_error(self, event: Row) -> Row | None:
        """Return the error object of an event that reports a failure by its `type`, or None."""
        return event if event.get("type") == "error" else None

    @abstractmethod
    def extract_messages(self, request: Row) -> list[Row]:
        """Return the prompt as chat messages. Raises `HttpError` if it is malformed."""

    @abstractmethod
    def get_sample_fields(self, request: Row) -> Row:
        """Return the request fields, such as `tools`, that sample requests must repeat."""

    @abstractmethod
    def parse_replies(self, body: Row) -> list[Reply]:
        """Return one reply per choice."""

    @abstractmethod
    def has_media(self, body: Row) -> bool:
        """Return whether the output contains audio or images."""

    @abstractmethod
    def build_metadata(self, prompt_tokens: int, completion_tokens: int) -> Row:
        """Return the id, timestamp and usage of a new response."""

    @abstractmethod
    def rebuild_body(self, body: Row, replies: Sequence[Reply]) -> Row:
        """Return a body with the metadata of `body`, and no model output other than `replies`."""

    @abstractmethod
    def build_events(self, body: Row) -> list[Row]:
        """Return the stream that is equivalent to a body from `rebuild_body`."""

    @abstractmethod
    def is_terminal_event(self, event: Row) -> bool:
        """Return whether the stream may end with `event`."""

    @abstractmethod
    def attach_result(self, last_event: Row | None, body: Row, result: Row) -> Row | None:
        """Return the final event, with `result`. `last_event` is None for an interrupted stream."""

    @abstractmethod
    def build_error_event(self, error_body: Row) -> Row: ...

    @abstractmethod
    def encode_event(self, event: Row) -> bytes:
        """Return `event` as a server-sent event."""


def select_fields(value: object, names: Collection[str]) -> Row:
    """Return the fields of `value` that are in `names`; none if it is not a dict."""
    return {name: item for name, item in as_dict(value).items() if name in names}


def matches_tokens(text: str, logprobs: object) -> bool:
    """Return whether the tokens of `logprobs` spell exactly `text`, and so no reasoning."""
    tokens = (str(entry.get("token")) for entry in filter_dicts(logprobs))
    return bool(text) and "".join(tokens) == text

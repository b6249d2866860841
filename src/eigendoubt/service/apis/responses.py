"""OpenAI's /responses."""

import time
import uuid
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from ...models.endpoint.chat_api import as_dict, extract_content_text, filter_dicts, parse_replies
from ...models.endpoint.responses_api import convert_to_completion, extract_messages, is_client_call
from ...schema.completion import Reply
from ...schema.record import Row
from ...utils.json_text import encode_json
from ...utils.unicode import replace_surrogates
from ..http import HttpError
from ..result_store import ResultStore
from .api import CITATION_FIELDS, Api, StreamAccumulator, matches_tokens, select_fields
from .sample_requests import filter_sample_fields

# The fields that describe a response, or echo its request.
METADATA_FIELDS = (
    *("id", "created_at", "completed_at", "model", "usage", "service_tier", "metadata", "user"),
    *("instructions", "tools", "tool_choice", "parallel_tool_calls", "max_tool_calls", "text"),
    *("temperature", "top_p", "top_logprobs", "max_output_tokens", "truncation", "store"),
    *("previous_response_id", "conversation", "background", "prompt_cache_key"),
    *("prompt_cache_options", "prompt_cache_retention", "prompt_cache_diagnostics", "prompt"),
    *("moderation", "safety_identifier", "tool_usage", "input_transformations"),
)
# The items of read-only hosted tools. A later request may have to replay them.
HOSTED_TOOL_ITEM_TYPES = (
    *("web_search_call", "file_search_call", "tool_search_call", "tool_search_output"),
    *("clock_call", "clock_call_output", "current_time_reminder", "reasoning_deadline"),
    *("video_metadata_call", "video_metadata_call_output"),
    *("video_read_call", "video_read_call_output"),
)
ENCRYPTED_ITEM_TYPES = ("reasoning", "compaction")  # The next request has to replay them.
TERMINAL_EVENT_TYPES = ("response.completed", "response.incomplete", "response.failed")
REFUSAL_ID_PREFIX = "msg_eigendoubt_"
# For each type of part or item: the field that is streamed, and the name in its event types.
STREAMED_FIELDS = {
    "output_text": ("text", "output_text"),
    "refusal": ("refusal", "refusal"),
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}


class ResponsesRequest(BaseModel, extra="allow"):
    """OpenAI's request for a response. The reply has our result under `eigendoubt`."""

    model: str | None = None
    input: str | list[Row]
    stream: bool = False


class ResponseAccumulator(StreamAccumulator):
    """Ignores deltas: the event that completes an item or the response repeats its content."""

    def __init__(self) -> None:
        self._response: Row = {}
        self._items: list[Row] = []
        self._has_ended = False

    def add_event(self, event: Row) -> None:
        self._response |= as_dict(event.get("response"))
        if event.get("type") == "response.output_item.done":
            self._items.append(as_dict(event.get("item")))
        if event.get("type") in TERMINAL_EVENT_TYPES:
            self._has_ended = True
            self._response["status"] = event["type"].removeprefix("response.")

    def build_body(self) -> Row:
        output = {"output": self._response.get("output") or self._items}
        return self._response | output | ({} if self._has_ended else {"status": "failed"})


class ResponsesApi(Api):
    name = "responses"
    path = "/responses"
    request_schema = ResponsesRequest
    format_field = "text.format"
    output_field = "output"
    accumulator_class = ResponseAccumulator

    def __init__(self, default_refusal: str) -> None:
        super().__init__(default_refusal)
        self._refusal_texts = ResultStore()  # By message id.

    def rewrite_request(self, request: Row) -> Row | None:
        """Inline the gate's refusal messages in `input`, since the upstream rejects their ids."""
        if not any(map(_is_gate_refusal, filter_dicts(request.get("input")))):
            return None
        return request | {"input": list(map(self._inline_refusal, request["input"]))}

    def _inline_refusal(self, item: Row) -> Row:
        if not _is_gate_refusal(item):
            return item
        content = item.get("content")  # An `item_reference` has none.
        text = extract_content_text(content) or extract_content_text(content, "refusal")
        # The id may have expired, or come from another process.
        stored_text = (self._refusal_texts.get(item["id"]) or b"").decode()
        return {"role": "assistant", "content": text or stored_text or self.default_refusal}

    def find_stream_error(self, event: Row) -> Row | None:
        if event.get("type") not in ("error", "response.failed"):
            return None
        return as_dict(as_dict(event.get("response")).get("error")) or event

    def extract_messages(self, request: Row) -> list[Row]:
        if not isinstance(request.get("input"), str | list | None):
            raise HttpError(400, "`input` must be a string or a list of items")
        return extract_messages(request)

    def get_sample_fields(self, request: Row) -> Row:
        return {"input": []} | filter_sample_fields(request)

    def parse_replies(self, body: Row) -> list[Reply]:
        return parse_replies(convert_to_completion(body))

    def has_media(self, body: Row) -> bool:
        items = filter_dicts(body.get("output"))
        return any(item.get("type") == "image_generation_call" for item in items)

    def build_metadata(self, prompt_tokens: int, completion_tokens: int) -> Row:
        usage = {
            "input_tokens": prompt_tokens,
            "output_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        }
        return {"id": f"resp_{uuid.uuid4().hex}", "created_at": int(time.time()), "usage": usage}

    def rebuild_body(self, body: Row, replies: Sequence[Reply]) -> Row:
        [reply], [original] = replies, self.parse_replies(body) or [Reply("")]
        citation_fields = CITATION_FIELDS if reply.text and not reply.refusal else ()
        metadata = select_fields(body, (*METADATA_FIELDS, *citation_fields))
        if isinstance(body.get("reasoning"), dict):  # The request's settings, not model output.
            metadata["reasoning"] = body["reasoning"]
        if reply.refusal:
            output = [self._create_refusal_message(reply.text, reply.refusal)]
        else:
            items = filter_dicts(body.get("output"))
            output = _filter_output(items, reply, reply.text == original.text)
        return metadata | {
            "object": "response",
            "status": "incomplete" if reply.cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
            "error": None,
            "output": output,
        }

    def _create_refusal_message(self, text: str, refusal: str) -> Row:
        # In a later request, the upstream would resolve its own id to the withheld text.
        message_id = REFUSAL_ID_PREFIX + uuid.uuid4().hex
        self._refusal_texts.put(message_id, replace_surrogates(refusal).encode())
        parts = [_build_text_part({"text": text})] if text else []
        return _build_message({"id": message_id}, [*parts, {"type": "refusal", "refusal": refusal}])

    def build_events(self, body: Row) -> list[Row]:
        initial_body: Row = body | {"status": "in_progress", "output": [], "usage": None}
        events: list[Row] = [
            {"type": event_type, "response": initial_body}
            for event_type in ("response.created", "response.in_progress")
        ]
        for index, item in enumerate(body["output"]):
            events += [event | {"output_index": index} for event in _iter_item_events(item)]
        events.append({"type": f"response.{body['status']}", "response": body})
        return [event | {"sequence_number": index} for index, event in enumerate(events)]

    def is_terminal_event(self, event: Row) -> bool:
        return event.get("type") in TERMINAL_EVENT_TYPES

    def attach_result(self, last_event: Row | None, body: Row, result: Row) -> Row | None:
        if not last_event:
            return None
        response = as_dict(last_event.get("response"))
        return last_event | {"response": response | {"eigendoubt": result}}

    def build_error_event(self, error_body: Row) -> Row:
        # The API documents the error's fields at the top level; clients raise only on `error`.
        return error_body["error"] | error_body | {"type": "error"}

    def encode_event(self, event: Row) -> bytes:
        event_type = replace_surrogates("".join(str(event.get("type")).split())).encode()
        return b"event: %s\ndata: %s\n\n" % (event_type, encode_json(event))


def _is_gate_refusal(item: object) -> bool:
    item_id = as_dict(item).get("id")
    return isinstance(item_id, str) and item_id.startswith(REFUSAL_ID_PREFIX)


def _filter_output(items: list[Row], reply: Reply, is_text_unchanged: bool) -> list[Row]:
    """Return the output items of a response that contains only `reply`, in their original order.

    On replay, the upstream requires each reasoning item to be followed by its own next item.
    """
    message_indices = [index for index, item in enumerate(items) if item.get("type") == "message"]
    reply_parts = [_build_text_part({"text": reply.text})]
    output: list[Row] = []
    for index, item in enumerate(items):
        if item.get("type") != "message":
            if filtered_item := _filter_item(item, reply):
                output.append(filtered_item)
            while not filtered_item and _has_trailing_reasoning(output):
                output.pop()
        elif reply.text and is_text_unchanged:
            content = item.get("content")
            parts = [{"text": content}] if isinstance(content, str) else filter_dicts(content)
            text_parts = [_build_text_part(part) for part in parts if part.get("text")]
            output.append(_build_message(item, text_parts))
        elif reply.text and index == message_indices[-1]:
            output.append(_build_message(item, reply_parts))
        elif _has_trailing_reasoning(output):
            output.append(_build_message(item, [_build_text_part({"text": ""})]))
    if reply.text and not message_indices:  # The local model's body has no items yet.
        output.append(_build_message({"id": f"msg_{uuid.uuid4().hex}"}, reply_parts))
    return output


def _has_trailing_reasoning(items: list[Row]) -> bool:
    return bool(items) and items[-1]["type"] == "reasoning"


def _filter_item(item: Row, reply: Reply) -> Row | None:
    """Return the passing fields of a non-message output item, or None if it is removed."""
    item_type = item.get("type")
    if is_client_call(item):
        return item if reply.tool_calls else None
    if item_type in ENCRYPTED_ITEM_TYPES:
        summary: Row = {"summary": []} if item_type == "reasoning" else {}
        return select_fields(item, ("type", "id", "encrypted_content")) | summary
    return item if item_type in HOSTED_TOOL_ITEM_TYPES else None


def _build_message(original: Row, parts: list[Row]) -> Row:
    message = {"type": "message", "role": "assistant", "status": "completed", "content": parts}
    return select_fields(original, ("id", "phase")) | message


def _build_text_part(original: Row) -> Row:
    text, logprobs = str(original["text"]), original.get("logprobs")
    return {
        "type": "output_text",
        "text": text,
        "annotations": filter_dicts(original.get("annotations")),
        "logprobs": logprobs if matches_tokens(text, logprobs) else [],
    }


def _iter_item_events(item: Row) -> Iterator[Row]:
    item_fields = {"item_id": item.get("id")}
    parts = item["content"] if item["type"] == "message" else []
    initial_item: Row = _clear_streamed_field(item) | ({"content": []} if parts else {})
    yield {"type": "response.output_item.added", "item": initial_item}
    yield from _iter_text_events(item, item_fields)
    for index, part in enumerate(parts):
        part_fields = item_fields | {"content_index": index}
        initial_part = _clear_streamed_field(part)
        yield part_fields | {"type": "response.content_part.added", "part": initial_part}
        yield from _iter_text_events(part, part_fields | select_fields(part, ("logprobs",)))
        yield part_fields | {"type": "response.content_part.done", "part": part}
    yield {"type": "response.output_item.done", "item": item}


def _clear_streamed_field(element: Row) -> Row:
    """Return a copy of an item or a content part as it is before its first delta."""
    if element["type"] not in STREAMED_FIELDS:
        return element
    field, _ = STREAMED_FIELDS[element["type"]]
    return element | {field: ""}


def _iter_text_events(element: Row, common_fields: Row) -> Iterator[Row]:
    if element["type"] in STREAMED_FIELDS:
        field, event_name = STREAMED_FIELDS[element["type"]]
        delta = element.get(field, "")
        yield common_fields | {"type": f"response.{event_name}.delta", "delta": delta}
        final_fields = select_fields(element, (field, "name"))
        yield common_fields | final_fields | {"type": f"response.{event_name}.done"}

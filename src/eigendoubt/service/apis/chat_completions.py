"""OpenAI's /chat/completions."""

import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from pydantic import BaseModel

from ...models.endpoint.chat_api import as_dict, extract_content_text, filter_dicts, parse_choice
from ...schema.completion import Reply
from ...schema.record import Row
from ...utils.json_text import encode_json
from ..http import HttpError
from .api import CITATION_FIELDS, Api, StreamAccumulator, matches_tokens, select_fields
from .sample_requests import filter_sample_fields

HEADER_FIELDS = ("id", "created", "model", "system_fingerprint", "service_tier")
TRAILER_FIELDS = ("usage", "moderation", "metadata")  # In a stream, only on the last chunk.
MEDIA_FIELDS = ("audio", "images")
ENCRYPTED_REASONING_FIELDS = ("type", "id", "format", "index", "data")
# For each type of tool call, the fields with the tool's name and with its arguments.
CALL_FIELDS = {"function": ("name", "arguments"), "custom": ("name", "input")}


class ChatRequest(BaseModel, extra="allow"):
    """OpenAI's chat completion request. The reply has our result under `eigendoubt`."""

    model: str | None = None
    messages: list[Row]
    stream: bool = False


class ChunkAccumulator(StreamAccumulator):
    def __init__(self) -> None:
        self._metadata: Row = {}
        self._fragments_by_index: dict[str, list[Row]] = defaultdict(list)

    def add_event(self, event: Row) -> None:
        fields = select_fields(event, (*HEADER_FIELDS, *TRAILER_FIELDS, *CITATION_FIELDS))
        self._metadata |= {name: value for name, value in fields.items() if value}
        for fragment in filter_dicts(event.get("choices")):
            self._fragments_by_index[str(fragment.get("index") or 0)].append(fragment)

    def build_body(self) -> Row:
        choices = list(map(_merge_choice, self._fragments_by_index.values()))
        return self._metadata | {"choices": choices}


class ChatCompletionsApi(Api):
    name = "chat"
    path = "/chat/completions"
    request_schema = ChatRequest
    format_field = "response_format"
    output_field = "choices"
    supports_n = True
    stream_terminator = b"data: [DONE]\n\n"
    accumulator_class = ChunkAccumulator

    def extract_messages(self, request: Row) -> list[Row]:
        messages = request.get("messages")
        if not (messages and isinstance(messages, list)) or not all(
            isinstance(as_dict(message).get("role"), str) for message in messages
        ):
            raise HttpError(400, "`messages` must be a list of objects, each with a `role`")
        return messages

    def get_sample_fields(self, request: Row) -> Row:
        fields = filter_sample_fields(request)
        fields.pop("input", None)  # It would route the sample requests to /responses.
        return fields | ({"store": False} if "store" in request else {})

    def parse_replies(self, body: Row) -> list[Reply]:
        return list(map(parse_choice, filter_dicts(body.get("choices"))))

    def has_media(self, body: Row) -> bool:
        messages = [as_dict(choice.get("message")) for choice in filter_dicts(body.get("choices"))]
        return any(message.get(name) for message in messages for name in MEDIA_FIELDS)

    def build_metadata(self, prompt_tokens: int, completion_tokens: int) -> Row:
        usage = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        }
        return {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "usage": usage}

    def rebuild_body(self, body: Row, replies: Sequence[Reply]) -> Row:
        pairs = zip_longest(replies, filter_dicts(body.get("choices")))
        choices = [
            {"index": index} | _rebuild_choice(original or {}, reply)
            for index, (reply, original) in enumerate(pairs)
        ]
        has_text = any(reply.text and not reply.refusal for reply in replies)
        names = (*HEADER_FIELDS, *TRAILER_FIELDS, *(CITATION_FIELDS if has_text else ()))
        return select_fields(body, names) | {"object": "chat.completion", "choices": choices}

    def build_events(self, body: Row) -> list[Row]:
        contents = [
            select_fields(choice, ("index", "logprobs")) | {"delta": _to_delta(choice["message"])}
            for choice in body["choices"]
        ]
        finishes: list[Row] = [
            select_fields(choice, ("index", "finish_reason")) | {"delta": {}}
            for choice in body["choices"]
        ]
        # One choice per chunk, because many clients read only `choices[0]`.
        *chunks, last_chunk = (
            _build_chunk(body, {"finish_reason": None} | choice) for choice in contents + finishes
        )
        return [*chunks, last_chunk | select_fields(body, (*TRAILER_FIELDS, *CITATION_FIELDS))]

    def is_terminal_event(self, event: Row) -> bool:
        return all(choice.get("finish_reason") for choice in filter_dicts(event.get("choices")))

    def attach_result(self, last_event: Row | None, body: Row, result: Row) -> Row:
        chunk = last_event or _build_chunk(body, {"index": 0, "delta": {}})
        return chunk | {"eigendoubt": result}

    def build_error_event(self, error_body: Row) -> Row:
        return error_body

    def encode_event(self, event: Row) -> bytes:
        return b"data: %s\n\n" % encode_json(event)


def _rebuild_choice(original: Row, reply: Reply) -> Row:
    """Return a choice with `reply`, and the fields of `original` that belong to its content."""
    original_message = as_dict(original.get("message"))
    message: Row = {"role": "assistant", "content": reply.text or None, "refusal": reply.refusal}
    choice: Row = {"message": message, "finish_reason": "length" if reply.cut_off else "stop"}
    if reply.text and reply.text == parse_choice(original).text:
        message |= select_fields(original_message, ("annotations",))
        logprobs = as_dict(original.get("logprobs")).get("content")
        if matches_tokens(reply.text, logprobs):
            choice["logprobs"] = {"content": logprobs}
    if reply.tool_calls:
        calls = list(map(_filter_call_fields, reply.tool_calls))
        is_legacy = not any(filter_dicts(original_message.get("tool_calls")))
        call_field = "function_call" if is_legacy else "tool_calls"
        message[call_field] = calls[0]["function"] if is_legacy else calls
        # Some models require their encrypted reasoning to be sent back with a tool's result.
        if encrypted_reasoning := [
            select_fields(detail, ENCRYPTED_REASONING_FIELDS)
            for detail in filter_dicts(original_message.get("reasoning_details"))
            if "data" in detail
        ]:
            message["reasoning_details"] = encrypted_reasoning
        if not reply.cut_off and original.get("finish_reason") != "stop":
            choice["finish_reason"] = call_field
    if original.get("finish_reason") == "content_filter":
        choice["finish_reason"] = "content_filter"
    return choice


def _filter_call_fields(call: Row) -> Row:
    return select_fields(call, ("id", "type", "extra_content")) | {
        call_type: select_fields(call[call_type], names)
        for call_type, names in CALL_FIELDS.items()
        if call_type in call
    }


def _build_chunk(body: Row, choice: Row) -> Row:
    header = select_fields(body, HEADER_FIELDS)
    return header | {"object": "chat.completion.chunk", "choices": [choice]}


def _to_delta(message: Row) -> Row:
    calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls", ()))]
    return message | ({"tool_calls": calls} if calls else {})


def _merge_choice(fragments: list[Row]) -> Row:
    logprobs = [
        entry
        for fragment in fragments
        for entry in filter_dicts(as_dict(fragment.get("logprobs")).get("content"))
    ]
    finish_reasons = filter(None, (fragment.get("finish_reason") for fragment in fragments[::-1]))
    return {
        "message": _merge_deltas([as_dict(fragment.get("delta")) for fragment in fragments]),
        "finish_reason": next(finish_reasons, "error"),  # An interrupted stream has none.
        "logprobs": {"content": logprobs},
    }


def _merge_deltas(deltas: list[Row]) -> Row:
    def concatenate_lists(name: str) -> list[Row]:
        return [item for delta in deltas for item in filter_dicts(delta.get(name))]

    optional_fields: Row = {
        name: [delta[name] for delta in deltas if delta.get(name)] for name in MEDIA_FIELDS
    }
    for name in ("reasoning", "reasoning_content"):
        optional_fields[name] = "".join(extract_content_text(delta.get(name)) for delta in deltas)
    for name in ("annotations", "reasoning_details"):
        optional_fields[name] = concatenate_lists(name)
    partial_replies = [parse_choice({"message": delta}) for delta in deltas]
    legacy_calls = [delta.get("function_call") for delta in deltas]
    return {name: value for name, value in optional_fields.items() if value} | {
        "content": "".join(reply.text for reply in partial_replies),
        "refusal": "".join(reply.refusal or "" for reply in partial_replies),
        "tool_calls": list(map(_merge_call, _group_by_call(concatenate_lists("tool_calls")))),
        "function_call": _merge_function(legacy_calls, "function"),
    }


def _group_by_call(fragments: list[Row]) -> list[list[Row]]:
    calls: list[list[Row]] = []
    open_calls: dict[str, list[Row]] = {}
    for fragment in fragments:
        index = str(fragment.get("index") or 0)
        open_id = open_calls[index][0].get("id") if index in open_calls else None
        # Some endpoints give every call the same index, and distinguish the calls by id.
        if index not in open_calls or (open_id and (fragment.get("id") or open_id) != open_id):
            open_calls[index] = []
            calls.append(open_calls[index])
        open_calls[index].append(fragment)
    return calls


def _merge_call(fragments: list[Row]) -> Row:
    call = {name: value for fragment in fragments for name, value in fragment.items() if value}
    call.pop("index", None)
    for call_type in CALL_FIELDS:
        if function := _merge_function([item.get(call_type) for item in fragments], call_type):
            call[call_type] = function
    return call


def _merge_function(fragments: list[object], call_type: str) -> Row:
    """Return a call's concatenated name and arguments, or {} if `fragments` has neither."""
    name_field, arguments_field = CALL_FIELDS[call_type]
    names, arguments = (
        [_to_text(fragment[field]) for fragment in filter_dicts(fragments) if fragment.get(field)]
        for field in (name_field, arguments_field)
    )
    if not (names or arguments):
        return {}
    # Some endpoints repeat the whole name in each fragment.
    name = names[0] if len(set(names)) == 1 else "".join(names)
    return {name_field: name, arguments_field: "".join(arguments)}


def _to_text(value: object) -> str:
    return value if isinstance(value, str) else encode_json(value).decode()

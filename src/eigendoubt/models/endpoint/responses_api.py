"""Conversion between the Responses API and the Chat Completions API."""

from typing import Any

from ...schema.messages import Message, extract_text
from .chat_api import as_dict, extract_content_text, filter_dicts

Body = dict[str, Any]
# Calls that the application can execute. The endpoint executes all other types.
CLIENT_CALL_TYPES = (
    *("function_call", "custom_tool_call", "computer_call", "apply_patch_call"),
    *("local_shell_call", "shell_call", "tool_search_call", "mcp_approval_request"),
    *("video_metadata_call", "video_read_call"),
)
METADATA_FIELDS = ("type", "id", "call_id", "status")
FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}


def is_client_call(item: Body) -> bool:
    """Whether an output item is a call that the application still has to execute."""
    environment_type = as_dict(item.get("environment")).get("type", "local")
    is_hosted = item.get("execution") == "server" or environment_type != "local"
    return item.get("type") in CLIENT_CALL_TYPES and not is_hosted


def extract_messages(request: Body) -> list[Body]:
    """Return the text and tool calls of `instructions` and `input` as chat messages."""
    items, instructions = request.get("input"), request.get("instructions")
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    messages: list[Body] = []
    if instructions and isinstance(instructions, str):
        messages.append({"role": "system", "content": instructions})
    for item in filter_dicts(items):
        if isinstance(item.get("role"), str):
            messages.append({"role": item["role"], "content": extract_text(item)})
        elif item.get("type") in CLIENT_CALL_TYPES:
            messages.append(
                {"role": "assistant", "content": None, "tool_calls": [_convert_to_tool_call(item)]}
            )
        elif str(item.get("type")).endswith("_output"):
            output = extract_text({"content": item.get("output")})
            messages.append(
                {"role": "tool", "tool_call_id": item.get("call_id"), "content": output}
            )
    return messages


def convert_to_responses_request(chat_body: Body) -> Body:
    """Convert a chat body that has a caller's `input` to a /responses body with `store` off.

    `input` is sent unchanged, including images, unless `messages` holds a different prompt.
    """
    request = {name: v for name, v in chat_body.items() if name not in ("messages", "max_tokens")}
    if chat_body["messages"] != extract_messages(chat_body):
        request.pop("instructions", None)
        text_messages = filter(extract_text, chat_body["messages"])
        request["input"] = list(map(_convert_to_input_item, text_messages))
    if "max_tokens" in chat_body:
        request["max_output_tokens"] = chat_body["max_tokens"]
    return request | {"store": False}


def _convert_to_input_item(message: Message) -> Body:
    role = "user" if message["role"] == "tool" else message["role"]
    return {"role": role, "content": extract_text(message)}


def convert_to_completion(response: Body) -> Body:
    """Return `response` as a chat completion with one choice, or {} if it has no `output`."""
    if not isinstance(response.get("output"), list):
        return {}
    items, usage = filter_dicts(response["output"]), as_dict(response.get("usage"))
    contents = [item.get("content") for item in items if item.get("type") == "message"]
    message = {
        "content": "\n\n".join(filter(None, map(extract_content_text, contents))),
        "refusal": "".join(extract_content_text(content, "refusal") for content in contents),
        "tool_calls": [_convert_to_tool_call(item) for item in items if is_client_call(item)],
        "reasoning": any(item.get("type") == "reasoning" for item in items),
    }
    finish_reason = "stop"
    if response.get("status") not in (None, "completed"):
        finish_reason = FINISH_REASONS.get(
            str(as_dict(response.get("incomplete_details")).get("reason")), "error"
        )
    return {
        "id": response.get("id"),
        "choices": [{"message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
            "completion_tokens_details": usage.get("output_tokens_details"),
        },
    }


def _convert_to_tool_call(item: Body) -> Body:
    """Return `item` as a chat tool call. A call to a built-in tool is named after its type."""
    payload = {name: value for name, value in item.items() if name not in METADATA_FIELDS}
    name = ".".join(str(item[key]) for key in ("namespace", "name") if item.get(key))
    function = {
        "name": name or item["type"],
        "arguments": item.get("arguments", item.get("input", payload)),
    }
    return {"id": item.get("call_id"), "type": "function", "function": function}

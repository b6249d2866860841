"""Whether a client's request can be repeated to generate samples, and with which fields."""

from ...models.endpoint.chat_api import as_dict, filter_dicts
from ...schema.record import Row

# These would reduce the samples' diversity.
DECODING_FIELDS = (
    *("temperature", "top_p", "top_k", "top_a", "min_p", "typical_p", "top_n_sigma", "samplers"),
    *("mirostat", "dynatemp_range", "do_sample", "use_beam_search", "best_of"),
    *("seed", "random_seed", "n", "n_cmpl", "logprobs", "top_logprobs", "n_probs", "prediction"),
)
TRANSPORT_FIELDS = (
    *("model", "messages", "stream", "stream_options", "background", "store", "metadata"),
    *("session_id", "cache", "id_slot"),
)
CONVERSATION_FIELDS = ("conversation", "conversation_id", "thread_id", "chat_id")
# Type prefixes of the tools that are read-only, or that the application executes itself.
REPEATABLE_TOOL_TYPES = (
    *("function", "custom", "namespace", "tool_search", "computer", "local_shell", "apply_patch"),
    *("web_search", "file_search", "clock", "video_read"),
)


def filter_sample_fields(request: Row) -> Row:
    """Return the non-null fields of `request`, except the decoding and transport fields."""
    excluded = (*DECODING_FIELDS, *TRANSPORT_FIELDS)
    return {
        name: value for name, value in request.items() if value is not None and name not in excluded
    }


def find_side_effect(request: Row) -> str | None:
    """Return a description of a side effect that repeating `request` could have, or None."""
    if any(map(request.get, CONVERSATION_FIELDS)):
        return "samples would join its conversation"
    if request.get("prompt"):
        return "its stored prompt may have tools that act"
    containers = [request, *filter_dicts(request.get("input"))]
    tools = [tool for container in containers for tool in filter_dicts(container.get("tools"))]
    if request.get("mcp_servers") or not all(map(_is_repeatable_tool, tools)):
        return "samples might run a hosted tool that acts"
    return None


def _is_repeatable_tool(tool: Row) -> bool:
    tool_type = str(tool.get("type", "function"))
    if tool_type == "shell":
        return as_dict(tool.get("environment")).get("type") == "local"
    return tool_type.startswith(REPEATABLE_TOOL_TYPES)

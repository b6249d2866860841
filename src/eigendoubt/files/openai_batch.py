"""Records from OpenAI Batch files: each request is joined to its response by `custom_id`."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, TypeGuard

from ..errors import DoubtError
from ..models.endpoint.chat_api import FAILED_FINISH_REASONS, parse_choice
from ..schema.record import LocatedItems, Row, UnreadableRow
from ..schema.result import is_result
from .column_mapping import ColumnMapping


def is_batch_line(item: object) -> TypeGuard[Row]:
    """Return whether `item` is a request or a response in OpenAI's Batch format."""
    if not isinstance(item, dict) or "custom_id" not in item or is_result(item):
        return False
    is_request = isinstance(item.get("body"), dict)
    is_response = isinstance(item.get("response"), dict | None) and (
        "response" in item or "error" in item
    )
    return (is_request or is_response) and not {"question", "messages"} & item.keys()


def join_batch_lines(items: LocatedItems, columns: ColumnMapping) -> LocatedItems:
    """Yield `items` unchanged up to the first batch line, and from there the batch's records."""
    has_mapped_prompt = columns.mapping.keys() & {"question", "messages"}
    for location, item in items:
        if not has_mapped_prompt and is_batch_line(item) and not columns.has_question(item):
            yield from _join_by_custom_id(chain([(location, item)], items))
        else:
            yield location, item


def _join_by_custom_id(lines: Iterable[tuple[str, object]]) -> LocatedItems:
    """Yield a record for each request, in order, and then the lines that match no request."""
    requests: dict[str, tuple[str, Row]] = {}
    responses: dict[str, list[tuple[str, Row]]] = {}
    other_lines = []
    for location, line in lines:
        if not is_batch_line(line):
            other_lines.append((location, line))
        elif not isinstance(line.get("body"), dict):
            responses.setdefault(str(line["custom_id"]), []).append((location, line))
        elif requests.setdefault(str(line["custom_id"]), (location, line))[1] != line:
            raise DoubtError(f"{location}: two requests have the custom_id {line['custom_id']!r}")
    if not requests:
        raise DoubtError(
            "it is a batch's output, which holds no prompts. Join it to its input: "
            "cat INPUT.jsonl OUTPUT.jsonl > both.jsonl"
        )
    has_responses = bool(responses)
    for custom_id, (location, request) in requests.items():
        matches = [line for _, line in responses.pop(custom_id, ())]
        yield location, _build_batch_record(request, matches if has_responses else None)
    for custom_id, unmatched in responses.items():
        for location, line in unmatched:
            fields = {"id": line["custom_id"], "batch_output": [line]}
            yield location, UnreadableRow(f"no request has the custom_id {custom_id!r}", fields)
    yield from other_lines


def _build_batch_record(request: Row, responses: list[Row] | None) -> Row | UnreadableRow:
    body = dict(request["body"])
    record = {"id": request["custom_id"], "messages": body.pop("messages", None), "request": body}
    try:
        if record["messages"] is None:
            raise DoubtError("the request has no `body.messages`: only chat completions are read")
        if responses is None:
            return record
        answer, *samples = map(_extract_content, _extract_choices(responses))
        if not answer:
            raise DoubtError("the reply is empty")
        return record | {"answer": answer} | ({"samples": samples} if samples else {})
    except DoubtError as error:
        message = str(error)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        message = f"the response is not a chat completion: {error!r}"
    # Not stored in `answer`, where a later run would assess it as a complete reply.
    return UnreadableRow(message, record | ({"batch_output": responses} if responses else {}))


def _get_error_message(line: Row) -> str | None:
    """Return why the request of a response `line` failed, or None if it succeeded."""
    response = line.get("response") or {}
    error = line.get("error") or (response.get("body") or {}).get("error")
    if error:
        return str(error.get("message", error) if isinstance(error, dict) else error)
    status = response.get("status_code", 200)
    return None if status == 200 else f"status {status}"


def _extract_choices(responses: list[Row]) -> list[Row]:
    """Return the choices of the one successful response. A request may have been retried."""
    if not responses:
        raise DoubtError("the batch's output has no response to this request")
    bodies = [line["response"]["body"] for line in responses if not _get_error_message(line)]
    if not bodies:
        raise DoubtError(f"the request failed: {_get_error_message(responses[-1])}")
    if any(body != bodies[0] for body in bodies):
        raise DoubtError("the request has two different responses: are these two batches?")
    return sorted(bodies[0]["choices"], key=lambda choice: choice.get("index", 0))


def _extract_content(choice: Row) -> Any:
    """Return the text of `choice`, or its whole message if it calls tools."""
    reason = choice.get("finish_reason")
    if reason in ("length", "content_filter", *FAILED_FINISH_REASONS):
        raise DoubtError(f"choice {choice.get('index', 0)} is truncated (finish_reason {reason})")
    message, reply = choice["message"], parse_choice(choice)
    return message if reply.tool_calls else reply.text or reply.refusal or ""

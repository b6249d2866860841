"""Reading OpenAI Batch files as records."""

import json

import pytest
from support.programs import read_lines, run_command, write_lines

from eigendoubt import read
from eigendoubt.errors import SetupError

CALL = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
}


def make_request(name):
    body = {"model": "m", "messages": [{"role": "user", "content": f"{name}?"}]}
    return {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}


def make_response(name, *texts, finish_reason="stop"):
    messages = [{"role": "assistant", "content": t} if isinstance(t, str) else t for t in texts]
    choices = [{"index": n, "message": m, "finish_reason": "stop"} for n, m in enumerate(messages)]
    choices[-1]["finish_reason"] = finish_reason
    response = {"status_code": 200, "body": {"choices": choices}}
    return {"id": "batch_req", "custom_id": name, "response": response, "error": None}


EXPIRED = {"custom_id": "a", "response": None, "error": {"message": "expired"}}


def test_batch_input_gives_prompts(tmp_path):
    [row] = read(write_lines(tmp_path / "in.jsonl", [make_request("a")]))
    assert (row["id"], row["messages"]) == ("a", make_request("a")["body"]["messages"])


def test_batch_output_is_joined_to_its_input(tmp_path):
    lines = [
        make_request("a"),
        make_request("b"),
        make_response("b", CALL),
        EXPIRED,
        make_response("a", "x", "y", "z"),
    ]
    a, b = read(write_lines(tmp_path / "in.jsonl", lines))
    assert (a["id"], a["answer"], a["samples"], b["answer"]) == ("a", "x", ["y", "z"], CALL)
    with pytest.raises(SetupError, match=r"cat INPUT\.jsonl OUTPUT\.jsonl"):
        list(read(write_lines(tmp_path / "out.jsonl", lines[2:])))
    with pytest.raises(SetupError, match="two requests"):
        list(
            read(
                write_lines(tmp_path / "in.jsonl", [*lines, make_request("b") | {"custom_id": "a"}])
            )
        )


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([EXPIRED], "failed: expired"),
        ([{"custom_id": "a", "response": {"status_code": 500, "body": {}}}], "status 500"),
        ([{"custom_id": "a", "response": {"body": {"data": []}}}], "not a chat completion"),
        ([make_response("a", "x", finish_reason="length")], "choice 0 is truncated"),
        ([make_response("a", "x", "y", finish_reason="content_filter")], "choice 1 is truncated"),
        ([make_response("a", "")], "empty"),
        ([make_response("a", "x"), make_response("a", "y")], "two different responses"),
        ([make_response("other", "x")], "no response"),
    ],
)
def test_an_incomplete_response_is_an_error_row(tmp_path, replies, cause):
    row, *_ = read(write_lines(tmp_path / "in.jsonl", [make_request("a"), *replies]))
    assert cause in row.message
    assert (row.fields["id"], row.fields.get("answer")) == ("a", None)


@pytest.mark.integration
def test_a_batch_on_standard_input():
    text = "\n".join(
        map(
            json.dumps,
            [make_request("a"), make_response("a", "x", "x", "y"), make_response("b", "z")],
        )
    )
    output = run_command("score", "-", "--methods", "snne", input=text, status=1)
    scored, unmatched = read_lines(output.stdout)
    assert scored["scores"]["snne"] < 0
    assert unmatched["error"] == "line 3: no request has the custom_id 'b'"


def test_content_parts_are_read_as_text(tmp_path):
    message = {"role": "assistant", "content": [{"type": "text", "text": "Oslo"}]}
    lines = [make_request("a"), make_response("a", message)]
    assert next(read(write_lines(tmp_path / "in.jsonl", lines)))["answer"] == "Oslo"

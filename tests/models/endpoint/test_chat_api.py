"""Parsing responses."""

import pytest
from support.endpoint import CALL

from eigendoubt.models.endpoint.chat_api import is_complete_choice, parse_choice, parse_retry_delay


def test_text_with_a_tool_call_is_kept():
    reply = parse_choice({"message": {"content": "Looking.", "function_call": CALL}})
    assert (reply.text, reply.tool_calls) == ("Looking.", [{"type": "function", "function": CALL}])


def test_retry_delay_is_parsed_from_headers_and_body():
    assert parse_retry_delay({"retry-after-ms": "250", "retry-after": "9"}, "") == 0.25
    assert parse_retry_delay({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "") < 0
    assert parse_retry_delay({}, '{"retryDelay": "58s"}') == 58


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"message": {"content": "Paris"}, "finish_reason": "stop"}, True),
        ({"message": {"content": ""}, "finish_reason": "length"}, True),
        ({"message": {"content": "Par"}, "finish_reason": "abort"}, False),
        ({"message": {"content": "Par"}, "finish_reason": "stop", "error": "crashed"}, False),
        ({"message": {"content": "Par"}}, False),
        ({"finish_reason": "stop"}, False),
        ("Paris", False),
    ],
)
def test_choice_is_complete_only_if_the_model_ended_it(choice, expected):
    assert is_complete_choice(choice) is expected

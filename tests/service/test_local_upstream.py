"""The proxy without --base-url, on a scripted model."""

import json

import openai
import pytest
from support import fakes
from support.service import API_MODES, call_api, run_fake_service


@pytest.fixture(scope="module")
def url():
    with run_fake_service({"model": fakes.Sampler(lambda *_: "Paris. Indeed.")}) as (url, _):
        yield url


@pytest.mark.parametrize(("api", "stream"), API_MODES)
def test_a_reply_has_the_metadata_of_its_api(url, api, stream):
    reply = call_api(url, api, stream, extra_body={"stop": " Indeed"})
    last_event = json.loads(reply.raw_json)[-1]
    body = last_event.get("response", last_event)
    id_prefix, token_field = {"chat": ("chatcmpl-", "prompt_tokens")}.get(
        api, ("resp_", "input_tokens")
    )
    assert (reply.text, reply.result["verdict"], body["model"]) == ("Paris.", "answer", "scripted")
    assert (body["id"].startswith(id_prefix), token_field in body["usage"]) == (True, True)


@pytest.mark.parametrize(
    ("api", "fields", "expected_name"),
    [
        ("chat", {"response_format": {"type": "json_object"}}, "response_format"),
        ("responses", {"text": {"format": {"type": "json_object"}}}, "text.format"),
        ("chat", {"tools": [{"type": "function"}]}, "tools"),
        ("chat", {"top_p": 0}, "top_p"),
    ],
)
def test_an_unsupported_field_is_named_in_the_error(url, api, fields, expected_name):
    with pytest.raises(openai.BadRequestError, match=f"`{expected_name}`"):
        call_api(url, api, extra_body=fields)

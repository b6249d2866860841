"""The gate, through the openai client and LangChain."""

import json
from typing import get_args

import openai
import pytest
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import OpenAIRefusalError
from pydantic import BaseModel
from support.endpoint import REFUSAL_AND_CALL_CHOICES
from support.programs import CHAT_MODEL, fetch, read_lines, wait_until
from support.service import (
    API_MODES,
    BYPASS_HEADERS,
    MESSAGES,
    TOOL_CALL,
    call_api,
    get_arguments,
    get_client,
    is_client_request,
    make_tool_choice,
    run_fake_service,
    set_replies,
    wait_for_result,
)

from eigendoubt.models.endpoint.duplicate_detection import VARIATION_PROBE_PROMPT
from eigendoubt.models.endpoint.responses_api import is_client_call
from eigendoubt.schema.result import Cause
from eigendoubt.service.apis.responses import REFUSAL_ID_PREFIX
from eigendoubt.service.gate import TEXT_FREE_REASONS

parametrize_api_modes = pytest.mark.parametrize(("api", "stream"), API_MODES)
REFUSAL = "Désolé,\nask a person."
REQUEST_FIELDS = {"model": "mock", "temperature": 0}


class City(BaseModel):
    name: str


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("gate") / "log.jsonl"


@pytest.fixture(scope="module")
def url(running_endpoint, log_path):
    options = {"base_url": running_endpoint.url}
    with run_fake_service(options, gate=True, refusal=REFUSAL, log=log_path) as (url, _):
        yield url


@pytest.fixture(scope="module")
def ungated_tools_url(running_endpoint):
    with run_fake_service({"base_url": running_endpoint.url}, gate=True, gate_tools=False) as (
        url,
        _,
    ):
        yield url


@pytest.fixture(scope="module")
def grounded_url(running_endpoint):
    options = {"base_url": running_endpoint.url}
    with run_fake_service(options, gate=True, grounded=True, refusal=REFUSAL) as (url, _):
        yield url


def create_langchain_model(url, use_responses, model="mock", **options):
    options |= {"base_url": f"{url}/v1", "api_key": "unused", "use_responses_api": use_responses}
    return ChatOpenAI(model=model, temperature=0, include_response_headers=True, **options)


@parametrize_api_modes
def test_a_withheld_reply_becomes_a_refusal_and_is_retrievable_by_id(url, endpoint, api, stream):
    set_replies(endpoint, "Lyon", "Paris")
    reply = call_api(url, api, stream)
    assert (reply.text, reply.refusal, reply.result["withheld"]) == (REFUSAL, REFUSAL, True)
    assert "Lyon" not in reply.raw_json
    assert "Paris" not in reply.raw_json
    assert reply.headers["x-eigendoubt-cause"] == "contradicted"
    assert wait_for_result(url, reply.result_id)["answer"] == "Lyon"


@parametrize_api_modes
@pytest.mark.parametrize(
    ("answer", "text", "refusal", "cause"),
    [
        ("Paris\n", "Paris\n", "", "supported"),
        ("<think>Or Lyon?</think>Paris", "Paris", "", "supported"),
        ("Hello! How can I help?", "Hello! How can I help?", "", "no_claims"),
        ("Sorry, I don't know.", "Sorry, I don't know.", "", "declined"),
        (REFUSAL_AND_CALL_CHOICES["refusal"], "", "No.", "declined"),
    ],
)
def test_supported_and_claimless_replies_pass(
    url, endpoint, api, stream, answer, text, refusal, cause
):
    set_replies(endpoint, answer, answer)
    reply = call_api(url, api, stream)
    assert (reply.text, reply.refusal, reply.result["cause"]) == (text, refusal, cause)
    assert not reply.result["withheld"]


REFUSAL_CHOICES = {
    "text": "Sorry, I don't know.",
    "field": {"message": {"content": None, "refusal": "I cannot help with that."}},
}
parametrize_refusals = pytest.mark.parametrize("refusal_form", REFUSAL_CHOICES)


@parametrize_api_modes
@parametrize_refusals
@pytest.mark.parametrize("samples_answer", [False, True])
def test_a_refusal_passes_only_if_the_samples_do_not_answer(
    url, endpoint, api, stream, refusal_form, samples_answer
):
    sample = "Paris" if samples_answer else "I do not know."
    set_replies(endpoint, REFUSAL_CHOICES[refusal_form], sample)
    assert_refusal_outcome(call_api(url, api, stream), refusal_form, is_withheld=samples_answer)


@parametrize_refusals
@pytest.mark.parametrize("passage_answers", [False, True])
def test_a_refusal_passes_only_if_the_passages_do_not_answer(
    grounded_url, endpoint, refusal_form, passage_answers
):
    passage = "Our shop opens at nine on weekdays."
    passage = "The capital of France is Paris." if passage_answers else passage
    set_replies(endpoint, REFUSAL_CHOICES[refusal_form])
    reply = call_api(grounded_url, messages=[{"role": "system", "content": passage}, MESSAGES[1]])
    assert_refusal_outcome(reply, refusal_form, is_withheld=passage_answers)
    assert len(endpoint.requests) == 1


def assert_refusal_outcome(reply, refusal_form, is_withheld):
    original = {"text": ("Sorry, I don't know.", ""), "field": ("", "I cannot help with that.")}
    expected_cause = "contradicted" if is_withheld else "declined"
    assert (reply.result["cause"], reply.result["withheld"]) == (expected_cause, is_withheld)
    expected = (REFUSAL, REFUSAL) if is_withheld else original[refusal_form]
    assert (reply.text, reply.refusal) == expected


def test_a_refusal_with_a_contradicted_claim_is_withheld(url, endpoint):
    claim = "The usual dose is 9 grams a day."
    set_replies(endpoint, f"I can't give medical advice. {claim}", claim.replace("9", "3"))
    reply = call_api(url)
    assert (reply.result["cause"], reply.result["withheld"]) == ("contradicted", True)
    assert "grams" not in reply.raw_json
    statuses = {
        item["text"]: item["status"] for item in wait_for_result(url, reply.result_id)["claims"]
    }
    assert statuses[claim] == "contradicted"


def test_a_miscited_reply_is_withheld(grounded_url, endpoint):
    passages = "[1] Paris is the capital of France.\n[2] Lima is the capital of Peru."
    messages = [
        *({"role": "system", "content": passage} for passage in passages.splitlines()),
        MESSAGES[1],
    ]
    set_replies(endpoint, "Paris is the capital of France [1].")
    assert not call_api(grounded_url, messages=messages).result["withheld"]
    set_replies(endpoint, "Paris is the capital of France [2].")
    reply = call_api(grounded_url, messages=messages)
    assert (reply.text, reply.headers["x-eigendoubt-cause"]) == (REFUSAL, "miscited")
    assert "Paris" not in reply.raw_json


def test_every_cause_has_a_text_free_reason():
    assert TEXT_FREE_REASONS.keys() == set(get_args(Cause))


def test_json_that_refuses_in_one_field_and_asserts_in_another_is_withheld(url, endpoint):
    set_replies(endpoint, '{"answer": "I do not know.", "capital": "Lyon"}', '{"capital": "Paris"}')
    assert call_api(url).text == REFUSAL


@parametrize_api_modes
def test_no_gate_tools_passes_a_doubtful_call_without_its_text(
    ungated_tools_url, endpoint, api, stream
):
    set_replies(endpoint, make_tool_choice("Paris", "The capital is Lyon."))
    reply = call_api(ungated_tools_url, api, stream)
    assert (reply.call_arguments, reply.text, reply.refusal) == ([get_arguments(TOOL_CALL)], "", "")


@parametrize_api_modes
def test_by_default_the_gate_withholds_only_doubtful_calls(url, endpoint, api, stream):
    set_replies(endpoint, make_tool_choice("Lyon"), TOOL_CALL)
    reply = call_api(url, api, stream)
    assert (reply.call_arguments, reply.result["cause"], bool(reply.refusal)) == (
        [],
        "contradicted",
        True,
    )
    assert "Lyon" not in reply.raw_json
    set_replies(endpoint, TOOL_CALL, TOOL_CALL)
    assert call_api(url, api, stream).call_arguments == [get_arguments(TOOL_CALL)]
    set_replies(endpoint, make_tool_choice("Paris", "Lyon is the capital of France."), TOOL_CALL)
    assert "Lyon" not in call_api(url, api, stream).raw_json


@pytest.mark.parametrize("samples_agree", [False, True])
def test_parse_and_the_stream_helpers_handle_gated_replies(url, endpoint, samples_agree):
    set_replies(
        endpoint, '{"name": "Paris"}', json.dumps({"name": "Paris" if samples_agree else "Lyon"})
    )
    expected = (City(name="Paris"), None) if samples_agree else (None, REFUSAL)
    chat, options = get_client(url).chat.completions, REQUEST_FIELDS | {"messages": MESSAGES}
    with chat.stream(response_format=City, **options) as stream:
        replies = [stream.get_final_completion(), chat.parse(response_format=City, **options)]
    messages = [reply.choices[0].message for reply in replies]
    assert [(message.parsed, message.refusal) for message in messages] == [expected] * 2
    responses, options = (
        get_client(url).responses,
        REQUEST_FIELDS | {"input": MESSAGES, "text_format": City},
    )
    with responses.stream(**options) as stream:
        replies = [stream.get_final_response(), responses.parse(**options)]
    for reply in replies:
        [part] = reply.output[0].content
        assert (reply.output_parsed, getattr(part, "refusal", None)) == expected


@pytest.mark.parametrize("use_responses", [False, True])
def test_langchain_handles_gated_replies(url, endpoint, use_responses):
    model = create_langchain_model(url, use_responses)
    set_replies(endpoint, "Lyon", "Paris")
    streamed = "".join(chunk.text for chunk in model.stream(MESSAGES))
    assert (model.invoke(MESSAGES).text, streamed) == (REFUSAL, REFUSAL)
    set_replies(endpoint, '{"name": "Lyon"}', '{"name": "Paris"}')
    with pytest.raises(OpenAIRefusalError, match="ask a person"):
        model.with_structured_output(City).invoke(MESSAGES)
    set_replies(endpoint, '{"name": "Paris"}', '{"name": "Paris"}')
    assert model.with_structured_output(City).invoke(MESSAGES) == City(name="Paris")
    set_replies(endpoint, TOOL_CALL, TOOL_CALL)
    first, *rest = model.bind_tools([City]).stream(MESSAGES)
    assert [call["args"] for call in sum(rest, first).tool_calls] == [{"city": "Paris"}]


@parametrize_api_modes
def test_a_request_can_skip_the_check(url, endpoint, api, stream):
    set_replies(endpoint, "Lyon", "Paris")
    reply = call_api(url, api, stream, extra_headers=BYPASS_HEADERS)
    assert (reply.text, reply.result, len(endpoint.requests)) == ("Lyon", None, 1)
    assert wait_for_result(url, reply.result_id)["cause"] == "unchecked"


def test_passthrough_routes_that_return_text_are_blocked(url, endpoint):
    for path in ("completions", "messages", "chat/completions/x", "audio/transcriptions"):
        assert fetch(f"{url}/v1/{path}", {})[0] == 403
    for path in (
        "responses/resp_1",
        "chat/completions",
        "files/f/content",
        "conversations/c/items",
    ):
        assert fetch(f"{url}/v1/{path}")[0] == 403
    assert fetch(f"{url}/v1/models/..%2Fresponses%2Fresp_1")[0] == 404
    assert endpoint.other_requests == []
    assert get_client(url).embeddings.create(model="e", input="a").data[0].embedding == [0.5]
    assert "Unjudged" in fetch(f"{url}/v1/completions", {}, **BYPASS_HEADERS)[2]


@pytest.mark.parametrize(
    "failure",
    [
        (400, {"error": {"message": "Bad call", "failed_generation": "Lyon"}}, {}),
        (200, '{"choices": [{"message": {"content": "Lyon', {}),
        (200, {"error": {"code": 502}, "choices": [{"message": {"content": "Lyon"}}]}, {}),
    ],
)
def test_an_upstream_error_leaks_no_model_output(url, endpoint, failure):
    endpoint.canned = lambda request: is_client_request(request) and failure
    with pytest.raises(openai.APIStatusError) as raised:
        call_api(url)
    assert "Lyon" not in raised.value.response.text
    assert not wait_for_result(url, raised.value.response.headers["x-eigendoubt-id"])["judged"]


def test_the_gate_with_a_llama_cpp_upstream(llama):
    """A one-sentence grammar makes the samples agree, and a random-digit grammar disagree."""
    constant, random = 'root ::= "The capital is Paris."', "root ::= [1-9] [0-9]{7}"
    with run_fake_service({"base_url": llama, "samples": 3}, gate=True, refusal=REFUSAL) as (
        url,
        _,
    ):
        for api, stream in API_MODES:
            for grammar, text in {constant: "The capital is Paris.", random: REFUSAL}.items():
                reply = call_api(
                    url, api, stream, model=CHAT_MODEL, extra_body={"grammar": grammar}
                )
                assert (reply.text, reply.result["judged"]) == (text, True)
        for use_responses in (False, True):
            reply = create_langchain_model(
                url, use_responses, CHAT_MODEL, extra_body={"grammar": constant}
            ).invoke(MESSAGES)
            assert reply.text == "The capital is Paris."
        chat = get_client(url).chat.completions
        reply = chat.parse(model=CHAT_MODEL, messages=MESSAGES, response_format=City, max_tokens=3)
        assert (reply.choices[0].message.refusal, reply.eigendoubt["cause"]) == (REFUSAL, "cut_off")


def test_an_unassessed_refusal_field_is_withheld(url, endpoint):
    set_replies(endpoint, {"message": {"refusal": "I cannot advise, but it is perfectly safe."}})
    reply = call_api(url, n=2)
    assert (reply.result["withheld"], "perfectly safe" in reply.raw_json) == (True, False)


def find_stored_results(url, log_path, reply):
    """Return the reply's result from /v1/results, and its line in the log."""
    result_id = reply.result_id
    wait_until(lambda: result_id in (text := log_path.read_text()) and text.endswith("\n"))
    [logged] = [row for row in read_lines(log_path.read_text()) if row["id"] == result_id]
    return wait_for_result(url, result_id), logged


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "answer", "sample", "fields"),
    [
        pytest.param("chat", "Lyon", "Paris", {}, id="contradicted"),
        pytest.param("chat", "Lyon", "Paris", {"n": 2}, id="several-choices"),
        pytest.param("chat", "Lyon " * 5000, "Paris", {}, id="too-long"),
        pytest.param("chat", "Lyon", "", {}, id="scoring-failed"),
        pytest.param("chat", {"message": {"audio": {"transcript": "Lyon"}}}, "", {}, id="audio"),
        pytest.param("chat", {"message": {"reasoning": "Lyon"}}, "", {}, id="only-reasoning"),
        pytest.param("responses", "Lyon", "Paris", {"conversation": "c"}, id="unrepeatable"),
        pytest.param("responses", make_tool_choice("Lyon"), TOOL_CALL, {}, id="tool-call"),
    ],
)
def test_every_withheld_reply_is_stored(
    url, log_path, endpoint, api, stream, answer, sample, fields
):
    set_replies(endpoint, answer, sample)
    reply = call_api(url, api, stream, extra_body=fields)
    assert "Lyon" not in reply.raw_json
    for stored in find_stored_results(url, log_path, reply):
        assert stored["withheld"]
        assert sum("Lyon" in str(part) for part in stored["upstream_output"]) == fields.get("n", 1)


@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_removed_from_a_passing_reply_is_stored(url, log_path, endpoint, stream):
    set_replies(
        endpoint, {"message": {"content": "Paris", "reasoning_content": "Or Lyon?"}}, "Paris"
    )
    reply = call_api(url, stream=stream)
    assert (reply.text, "Lyon" in reply.raw_json) == ("Paris", False)
    for stored in find_stored_results(url, log_path, reply):
        [choice] = stored["upstream_output"]
        assert (stored["withheld"], choice["message"]["reasoning_content"]) == (False, "Or Lyon?")


def build_message(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": content}


def serve_output(endpoint, *items):
    """Respond to the client and the samples with these Responses API items."""
    body = {"id": "resp_1", "status": "completed", "output": items}
    endpoint.canned = lambda request: VARIATION_PROBE_PROMPT not in str(request) and (200, body, {})


def create_response(url, **options):
    return (
        get_client(url).responses.create(**REQUEST_FIELDS | {"input": MESSAGES} | options).to_dict()
    )


REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"}
FUNCTION_CALL = {"type": "function_call", "call_id": "1", "name": "f", "arguments": '{"a": 1}'}
TOOL_SEARCH = {"type": "tool_search_call", "id": "ts_1", "arguments": {"query": "capitals"}}


@pytest.mark.parametrize(
    ("tool", "hosted_items"),
    [
        ({"type": "tool_search"}, [TOOL_SEARCH | {"execution": "server"}]),
        ({"type": "clock"}, [{"type": "clock_call"}, {"type": "clock_call_output", "output": "1"}]),
        ({"type": "shell", "environment": {"type": "local"}}, []),
    ],
)
def test_an_answer_passes_with_a_repeatable_tool(url, endpoint, tool, hosted_items):
    serve_output(endpoint, *hosted_items, build_message("Paris"))
    *other_items, message = create_response(url, tools=[tool])["output"]
    assert (other_items, message["content"][0]["text"]) == (hosted_items, "Paris")


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (TOOL_SEARCH | {"execution": "client"}, True),
        ({"type": "shell_call", "environment": {"type": "local"}}, True),
        ({"type": "shell_call", "environment": {"type": "container_reference"}}, False),
    ],
)
def test_only_calls_that_the_application_executes_are_tool_calls(item, expected):
    assert is_client_call(item) is expected


@pytest.mark.parametrize(
    ("items", "expected_ids"),
    [
        ([build_message("It is Lyon."), FUNCTION_CALL], ["rs_1", "msg_1", None]),
        ([build_message("<think>Lyon?</think>Paris")], ["rs_1", "msg_1"]),
        ([{"type": "mcp_call", "output": "Lyon"}, build_message("Paris")], ["msg_1"]),
    ],
)
def test_a_reasoning_item_keeps_its_next_item(ungated_tools_url, endpoint, items, expected_ids):
    serve_output(endpoint, REASONING, *items)
    output = create_response(ungated_tools_url)["output"]
    assert [item.get("id") for item in output] == expected_ids
    assert "Lyon" not in str(output)


def test_a_replayed_refusal_reaches_the_upstream_as_its_text(url, endpoint):
    set_replies(endpoint, "Lyon", "Paris")
    [gate_refusal] = create_response(url)["output"]
    set_replies(endpoint, REFUSAL_AND_CALL_CHOICES["refusal"], REFUSAL_AND_CALL_CHOICES["refusal"])
    [model_refusal] = create_response(url)["output"]
    replayed = [
        gate_refusal,
        {"type": "item_reference", "id": gate_refusal["id"]},
        {"type": "item_reference", "id": model_refusal["id"]},
        {"type": "item_reference", "id": f"{REFUSAL_ID_PREFIX}expired"},
    ]
    upstream_reference = {"type": "item_reference", "id": "msg_1"}
    endpoint.requests.clear()
    create_response(url, input=[*replayed, upstream_reference, *MESSAGES])
    inlined = [
        {"role": "assistant", "content": text} for text in (REFUSAL, REFUSAL, "No.", REFUSAL)
    ]
    inputs = [request["input"] for request in endpoint.requests]
    assert len(inputs) > 1
    assert all(items == [*inlined, upstream_reference, *MESSAGES] for items in inputs)


@parametrize_api_modes
@pytest.mark.parametrize("text", ["Paris", "Lyon"])
def test_moderation_always_passes_and_citations_only_with_the_text(
    url, endpoint, api, stream, text
):
    fields = {"moderation": {"output": {"flagged": True}}}
    fields |= {"reasoning": {"effort": "low"}} if api == "responses" else {}
    endpoint.extra_fields = fields | {"citations": ["the-atlas"]}
    set_replies(endpoint, text, "Paris")
    last_event = json.loads(call_api(url, api, stream).raw_json)[-1]
    body = last_event.get("response", last_event)
    assert {name: body.get(name) for name in fields} == fields
    assert body.get("citations") == (["the-atlas"] if text == "Paris" else None)

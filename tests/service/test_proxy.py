"""The proxy without --gate: both APIs, passthrough routes, and every location of the verdict."""

import json
import threading

import openai
import pytest
from langchain_openai import ChatOpenAI
from openai.resources.uploads.uploads import DEFAULT_PART_SIZE
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.endpoint import build_chat_events, format_event_stream, get_last_message_text
from support.programs import fetch, wait_until
from support.service import (
    API_MODES,
    BYPASS_HEADERS,
    MESSAGES,
    TOOL_CALL,
    call_api,
    get_arguments,
    get_client,
    is_client_request,
    run_fake_service,
    set_replies,
    wait_for_result,
)

from eigendoubt import limits
from eigendoubt.models.endpoint.duplicate_detection import VARIATION_PROBE_PROMPT

parametrize_api_modes = pytest.mark.parametrize(("api", "stream"), API_MODES)
STREAM_HEADERS = {"Content-Type": "text/event-stream"}


@pytest.fixture(scope="module")
def url_and_service(running_endpoint):
    with run_fake_service({"base_url": running_endpoint.url}) as url_and_service:  # No --model.
        yield url_and_service


@pytest.fixture(scope="module")
def sampling_url(running_endpoint):
    options = {"model": "mock", "base_url": running_endpoint.url, "samples": 5}
    with run_fake_service(options) as (url, _):
        yield url


@pytest.fixture
def url(url_and_service):
    return url_and_service[0]


def get_sample_requests(endpoint):
    requests = [request for request in endpoint.requests if not is_client_request(request)]
    return [request for request in requests if VARIATION_PROBE_PROMPT not in str(request)]


@parametrize_api_modes
def test_the_verdict_is_in_the_reply_its_headers_and_by_id(url, endpoint, api, stream):
    set_replies(endpoint, "Paris", "Paris")
    reply = call_api(url, api, stream)
    assert (reply.text, reply.result["verdict"]) == ("Paris", "answer")
    assert wait_for_result(url, reply.result_id) == reply.result
    verdict_headers = [
        reply.headers.get(f"x-eigendoubt-{name}") for name in ("verdict", "cause", "risk")
    ]
    assert verdict_headers == (
        [None] * 3 if stream else ["answer", "supported", str(reply.result["risk"])]
    )
    upstream_headers = ("x-request-id", "x-ratelimit-remaining-tokens", "set-cookie")
    assert list(map(reply.headers.get, upstream_headers)) == ["req_7", "99", None]
    set_replies(endpoint, "Paris", "Lyon")
    assert call_api(url, api, stream).result["cause"] == "contradicted"


@parametrize_api_modes
def test_tool_calls_reach_the_client_and_the_engine(url, endpoint, api, stream):
    set_replies(endpoint, TOOL_CALL, TOOL_CALL)
    reply = call_api(url, api, stream)
    assert reply.call_arguments == [get_arguments(TOOL_CALL)]
    assert get_arguments({"message": reply.result["answer"]}) == get_arguments(TOOL_CALL)


def test_claim_offsets_count_the_characters_of_the_raw_reply(url, endpoint):
    text = f"<think>{'Hm. ' * 6000}</think> Paris"
    set_replies(endpoint, text, "Paris")
    [claim] = call_api(url, stream=True).result["claims"]
    assert text[claim["start"] : claim["end"]] == "Paris"


def test_content_that_streams_in_parts_is_read_as_text(url, endpoint):
    endpoint.modes = {"parts"}
    set_replies(endpoint, "Paris", "Paris")
    result = call_api(url, stream=True).result
    assert (result["answer"], result["verdict"]) == ("Paris", "answer")


def test_samples_repeat_the_request_without_its_decoding_fields(url, endpoint):
    repeated_fields = {
        "chat_template_kwargs": {"a": 1},
        "provider": {"only": ["x"]},
        "verbosity": "low",
    }
    repeated_fields |= {"max_completion_tokens": 9, "user": "ann"}
    omitted_fields = {"top_k": 1, "seed": 5, "store": True, "metadata": {"a": "b"}}
    set_replies(endpoint, "Paris", "Paris")
    call_api(url, extra_body=repeated_fields | omitted_fields)
    [sample] = get_sample_requests(endpoint)
    assert sample.items() >= (repeated_fields | {"store": False}).items()
    assert not {"top_k", "metadata", "max_tokens"} & sample.keys()
    assert sample.get("seed") != 5


def test_samples_of_a_response_store_nothing_and_never_repeat_a_request(url, endpoint):
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 5 * 2**20}
    turns = [{"role": "user", "content": [image, {"type": "input_text", "text": "Which city?"}]}]
    repeated_fields = {"instructions": MESSAGES[0]["content"], "previous_response_id": "resp_1"}
    repeated_fields |= {"tools": [{"type": "web_search"}], "reasoning": {"effort": "low"}}
    set_replies(endpoint, "Paris", "Paris")
    reply = call_api(url, "responses", messages=turns, store=True, user="ann", **repeated_fields)
    assert reply.result["verdict"] == "answer"
    sample_requests = get_sample_requests(endpoint)
    assert all(
        sample.items() >= (repeated_fields | {"store": False, "input": turns}).items()
        for sample in sample_requests
    )
    assert (
        len({sample["metadata"]["sample"] for sample in sample_requests})
        == len(sample_requests)
        == 4
    )
    assert {sample["user"] for sample in sample_requests} == {"ann"}  # It selects the prompt cache.


def test_hidden_reasoning_raises_the_token_budget_of_response_samples(url, endpoint):
    endpoint.reasoning = lambda _: 1500
    set_replies(endpoint, "Paris", "Paris")
    assert call_api(url, "responses", model="reasoner").result["verdict"] == "answer"
    assert endpoint.truncated_count == 1


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_an_upstream_cache_is_not_mistaken_for_agreement(url, endpoint, api):
    endpoint.modes = {"cached-by-prompt"}
    set_replies(endpoint, "Paris", "Paris")
    # Populate the cache first: a sample request's entry would give the client several choices.
    call_api(url, api, model="cached", extra_headers=BYPASS_HEADERS)
    assert "returns the same reply" in call_api(url, api, model="cached").result["reason"]


def test_the_reply_to_a_tools_result_is_judged(url, endpoint):
    output = [
        {"type": "function_call_output", "call_id": "1", "output": "It is 25 degrees in Paris."}
    ]
    set_replies(endpoint, "It is 25 degrees in Paris.", "It is 25 degrees in Paris.")
    assert call_api(url, "responses", messages=output).result["verdict"] == "answer"
    set_replies(endpoint, "It is 3 degrees in Paris.", "It is 3 degrees in Paris.")
    assert call_api(url, "responses", messages=output).result["cause"] == "contradicted"


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"n": 2}),
        ("chat", {"modalities": ["text", "audio"]}),
        ("chat", {"tools": [{"type": "mcp"}]}),
        ("chat", {"model": None}),
        ("responses", {"conversation": "conv_1"}),
        ("responses", {"background": True}),
        ("responses", {"prompt": {"id": "pmpt_1"}}),
        ("responses", {"tools": [{"type": "function", "name": "f"}, {"type": "mcp"}]}),
        ("responses", {"tools": [{"type": "code_interpreter"}]}),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
        ("responses", {"tools": [{"type": "not_invented_yet"}]}),
    ],
)
def test_an_unrepeatable_request_is_unchecked_and_sent_once(url, endpoint, api, fields):
    set_replies(endpoint, "Paris", "Paris")
    reply = call_api(url, api, extra_body=fields)
    assert (reply.result["judged"], reply.result["cause"]) == (False, "unchecked")
    assert (reply.text[:5], len(endpoint.requests)) == ("Paris", 1)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("text", "sample"), [("Paris " * 4000, "Paris"), ("Paris", "")], ids=len)
def test_an_unassessable_reply_passes_with_judged_false(url, endpoint, stream, text, sample):
    set_replies(endpoint, text, sample)
    reply = call_api(url, stream=stream)
    assert (reply.text, reply.result["judged"], reply.result["verdict"]) == (text, False, "abstain")


def test_a_reply_over_four_thousand_characters_is_judged(url, endpoint):
    text = "Paris is the capital of France. " * 130
    set_replies(endpoint, text, text)
    assert call_api(url).result["verdict"] == "answer"


def test_a_long_stream_line_passes_and_an_oversized_one_is_an_error(
    url, endpoint, monkeypatch, capfd
):
    text = "secret " * 500_000
    body = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
    endpoint.canned = lambda _: (200, format_event_stream(build_chat_events(body)), STREAM_HEADERS)
    assert call_api(url, stream=True, n=2).text == text
    monkeypatch.setattr(limits, "MAX_PROXIED_BYTES", 2**20)
    with pytest.raises(openai.APIError, match="response exceeds 1 MiB"):
        call_api(url, stream=True, n=2)
    assert "secret" not in "".join(capfd.readouterr())


def test_other_routes_pass_through(url, endpoint):
    reply = get_client(url).embeddings.with_raw_response.create(model="e", input="a")
    assert (reply.parse().data[0].embedding, reply.headers["x-request-id"]) == ([0.5], "req_7")
    get_client(url).files.create(file=("a.txt", b"\xff bytes"), purpose="batch")
    assert fetch(f"{url}/v1/files?limit=2")[0] == 200
    assert fetch(f"{url}/v1/files/%2e%2e/%2e%2e/slots")[0] == 404
    embedding, upload, listing = endpoint.other_requests
    assert (json.loads(embedding[2])["input"], listing[:2]) == ("a", ("GET", "/v1/files?limit=2"))
    assert b"\xff bytes" in upload[2]
    assert endpoint.headers[1]["Content-Type"].startswith("multipart/form-data; boundary=")
    assert not any("Authorization" in headers for headers in endpoint.headers)


def test_without_a_model_records_are_scored_but_not_sampled(url, endpoint):
    row = {"question": "Capital?", "answer": "Paris", "samples": ["Paris"] * 5}
    body = {"records": [row, {"question": "Capital?"}, row | {"samples": None}]}
    scored, *failed = json.loads(fetch(f"{url}/v1/score", body)[2])["results"]
    assert (scored["verdict"], "model" in scored["run"]["settings"]) == ("answer", False)
    assert ["--model" in result["error"] for result in failed] == [True, True]
    status, _, text = fetch(f"{url}/v1/ask", {"question": "Capital?"})
    assert (status, "start it with --model" in text, endpoint.requests) == (422, True, [])


@pytest.mark.parametrize("use_responses", [False, True])
def test_langchain_can_read_the_verdict(url, endpoint, use_responses):
    options = {
        "use_responses_api": use_responses,
        "include_response_headers": True,
        "temperature": 0,
    }
    model = ChatOpenAI(model="mock", base_url=f"{url}/v1", api_key="unused", **options)
    set_replies(endpoint, "Paris", "Paris")
    reply = model.invoke(MESSAGES)
    assert reply.response_metadata["headers"]["x-eigendoubt-verdict"] == "answer"
    first, *rest = model.stream(MESSAGES)
    reply = sum(rest, first)
    result = wait_for_result(url, reply.response_metadata["headers"]["x-eigendoubt-id"])
    assert (reply.text, result["verdict"]) == ("Paris", "answer")


def test_a_span_joins_the_clients_trace_and_contains_no_text(url, endpoint, monkeypatch):
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    set_replies(endpoint, "Paris", "Lyon")
    reply = call_api(url, extra_headers={"traceparent": f"00-{7:032x}-{9:016x}-01"})
    [span] = [span for span in spans.get_finished_spans() if span.name == "eigendoubt.judge"]
    assert (span.context.trace_id, span.attributes["eigendoubt.cause"]) == (7, "contradicted")
    assert span.attributes["eigendoubt.id"] == reply.result_id
    assert "Paris" not in span.to_json()


def test_the_server_responds_while_the_engine_is_blocked(url_and_service, endpoint):
    url, service = url_and_service
    blocked_event, release_event = threading.Event(), threading.Event()

    async def block_engine():
        blocked_event.set()
        release_event.wait()

    service.engine.loop.submit(block_engine())
    try:
        wait_until(blocked_event.is_set)
        endpoint.reply = lambda request, _: get_last_message_text(request)
        reply = call_api(url, extra_headers=BYPASS_HEADERS, timeout=60)
        assert (reply.text, fetch(f"{url}/health")[0]) == ("Capital of France?", 200)
    finally:
        release_event.set()


def test_a_bare_array_of_models_is_returned_as_a_complete_list(url, endpoint):
    endpoint.modes = {"bare-model-list"}
    assert [model.id for model in get_client(url).models.list()] == ["first", "second"]


def test_an_upload_part_of_the_openai_clients_default_size_passes(url, endpoint):
    get_client(url).uploads.parts.create("upload_1", data=bytes(DEFAULT_PART_SIZE))
    [(_, path, body)] = endpoint.other_requests
    assert (path, len(body) > DEFAULT_PART_SIZE) == ("/v1/uploads/upload_1/parts", True)


def test_the_timeout_of_a_stream_applies_to_each_read(endpoint):
    options = {"stream": True, "extra_headers": BYPASS_HEADERS}
    set_replies(endpoint, "Paris")
    with run_fake_service({"base_url": endpoint.url, "timeout": 0.5}) as (url, _):
        endpoint.event_interval = 0.1  # The whole stream then takes longer than the timeout.
        assert call_api(url, "responses", **options).text == "Paris"
        endpoint.event_interval = 60
        with pytest.raises(openai.APIError, match="timed out"):
            call_api(url, "responses", **options)


def test_an_unknown_result_id_gets_404(url):
    assert fetch(f"{url}/v1/results/unknown")[0] == 404


@pytest.mark.parametrize("stream", [False, True])
def test_the_request_is_forwarded_unchanged_and_samples_use_the_settings(
    sampling_url, endpoint, stream
):
    set_replies(endpoint, "Paris.")
    reply = call_api(
        sampling_url, "chat", stream, "sk-client", model="other", extra_body={"odd": 1}
    )
    result = reply.result
    assert (reply.text, result["verdict"], result["judged"]) == ("Paris.", "abstain", True)
    assert result["run"]["tokens"] == {"prompt": 10, "completion": 15}
    forwarded, sampling = sorted(endpoint.requests, key=lambda request: request["temperature"])
    common_fields = {"model": "other", "messages": MESSAGES}
    assert forwarded == common_fields | {"temperature": 0, "odd": 1, "stream": stream}
    assert sampling.items() >= (common_fields | {"n": 5, "temperature": 1}).items()
    assert not any("Authorization" in headers for headers in endpoint.headers)


def test_a_long_reply_raises_the_token_budget_of_its_samples(sampling_url, endpoint):
    text = "Paris is the capital. " * 90
    truncated = {"message": {"content": "Paris is"}, "finish_reason": "length"}
    endpoint.reply = lambda request, _: truncated if request.get("max_tokens") == 1024 else text
    assert call_api(sampling_url).result["verdict"] == "answer"


@pytest.mark.parametrize("stream", [False, True])
def test_upstream_errors_keep_their_status(url, endpoint, stream):
    body = [{"error": {"message": "Slow down", "code": "x"}}]
    endpoint.script = [(429, body, {"Retry-After": "7"})]
    with pytest.raises(openai.RateLimitError) as raised:
        call_api(url, stream=stream, n=2)
    error = raised.value
    assert (error.body["message"], error.code) == ("Slow down", "x")
    assert error.response.headers["retry-after"] == "7"

"""How the sampler adapts to an endpoint, and the requests and tokens that this takes."""

import asyncio
import json
from dataclasses import replace

import pytest
from support.endpoint import (
    INVALID_CHOICES,
    PER_MINUTE_QUOTA_ERROR,
    REJECTIONS,
    get_last_message_text,
)

from eigendoubt import Request
from eigendoubt.errors import DoubtError, SetupError
from eigendoubt.models.endpoint.connection import Connection
from eigendoubt.models.endpoint.duplicate_detection import (
    PROBE_TTL_REQUESTS,
    VARIATION_PROBE_PROMPT,
)
from eigendoubt.models.endpoint.sampler import EndpointSampler


@pytest.fixture
def make_sampler(endpoint):
    """A factory of functions that send requests concurrently and return the replies or errors."""
    connections = []

    def create_sampler(concurrency=16, timeout=60, headers=None, **extra_body):
        connection = Connection(endpoint.url, "NO_KEY", concurrency, timeout, (), headers or {})
        connections.append(connection)
        model = EndpointSampler("mock", connection, extra_body)

        async def generate(requests):
            calls = [model.sample([request]) for request in requests]
            outcomes = await asyncio.gather(*calls, return_exceptions=True)
            return [outcome[0] if isinstance(outcome, list) else outcome for outcome in outcomes]

        return lambda *requests: runner.run(generate(requests))

    with asyncio.Runner() as runner:
        yield create_sampler
        for connection in connections:
            runner.run(connection.close())


def build_requests(request_count, count=3, **options):
    prompts = ([{"role": "user", "content": f"Q{i}?"}] for i in range(request_count))
    return [Request(messages, count, **options) for messages in prompts]


def count_distinct(replies):
    return len({reply.text for reply in replies if reply.text and not reply.cut_off})


def list_probes(endpoint):
    return [
        request
        for request in endpoint.requests
        if get_last_message_text(request) == VARIATION_PROBE_PROMPT
    ]


@pytest.mark.parametrize(
    ("reasoning_tokens", "expected_truncations"), [(100, 0), (255, 1), (623, 1), (9000, 2)]
)
def test_reasoning_budget_is_discovered_once_and_its_tokens_are_counted(
    make_sampler, endpoint, reasoning_tokens, expected_truncations
):
    endpoint.modes, endpoint.delay = {"reasoning-model"}, 0.005
    endpoint.reasoning = lambda request: (
        reasoning_tokens if get_last_message_text(request) == "Q0?" else max(reasoning_tokens, 600)
    )
    groups = make_sampler()(*build_requests(64))
    assert [count_distinct(replies) for replies in groups] == [3] * 64
    assert endpoint.truncated_count == expected_truncations
    assert sum(r.completion_tokens for replies in groups for r in replies) == endpoint.billed_tokens
    assert endpoint.max_in_flight > 1


def test_queued_requests_use_the_latest_reasoning_budget(make_sampler, endpoint):
    endpoint.reasoning = lambda request: 0 if get_last_message_text(request) == "Q0?" else 600
    assert {
        count_distinct(replies) for replies in make_sampler(concurrency=2)(*build_requests(20))
    } == {3}
    assert endpoint.truncated_count <= 3


def test_reasoning_budget_shrinks_to_fit_the_context_length(make_sampler, endpoint):
    endpoint.modes, endpoint.reasoning = {"small-window"}, lambda _: 600
    assert [count_distinct(replies) for replies in make_sampler()(*build_requests(2))] == [3, 3]


@pytest.mark.parametrize("in_body", [False, True])
def test_explicit_token_limit_is_kept_and_fails_once(make_sampler, endpoint, in_body):
    endpoint.reasoning = lambda _: 600
    generate = make_sampler(max_tokens=256) if in_body else make_sampler()
    for error in generate(*build_requests(64, fixed_limit=not in_body)):
        assert isinstance(error, SetupError)
        assert "on reasoning. Raise --max-tokens" in str(error)
    assert [request["max_tokens"] for request in endpoint.requests] == [256]


def test_explicit_token_limit_fails_only_the_prompt_that_exceeds_it(make_sampler, endpoint):
    endpoint.reasoning = lambda request: 600 * (get_last_message_text(request) == "Q1?")
    groups = make_sampler()(*build_requests(3, fixed_limit=True))
    assert ([count_distinct(replies) for replies in groups], endpoint.truncated_count) == (
        [3, 0, 3],
        1,
    )
    assert "on reasoning" in groups[1][0].note


@pytest.mark.parametrize("mode", [mode for mode in REJECTIONS if mode != "rejects-user"])
def test_only_the_rejected_field_is_omitted(make_sampler, endpoint, mode):
    endpoint.modes, generate = {mode}, make_sampler()
    first, second = build_requests(2, top_p=0.9, first=3)
    assert count_distinct(*generate(first)) == 3
    endpoint.requests.clear()
    assert count_distinct(*generate(second)) == 3
    for request in endpoint.requests:
        assert {"n", "logprobs", "top_p", "seed"} - request.keys() == {REJECTIONS[mode][0]}


def test_sampling_works_if_seed_and_user_are_rejected(make_sampler, endpoint):
    endpoint.modes = {"rejects-seed", "rejects-user"}
    assert count_distinct(*make_sampler()(*build_requests(1, first=3))) == 3


def test_404_for_every_body_ends_the_run(make_sampler, endpoint):
    endpoint.script = [(404, {"error": REJECTIONS["no-host"][2]}, {})] * 99
    assert isinstance(*make_sampler()(*build_requests(1)), SetupError)


def test_transient_quota_error_is_retried_and_a_persistent_one_ends_the_run(make_sampler, endpoint):
    endpoint.script, generate = [PER_MINUTE_QUOTA_ERROR] * 3, make_sampler()
    assert count_distinct(*generate(*build_requests(1))) == 3
    endpoint.script = [PER_MINUTE_QUOTA_ERROR] * 99
    assert isinstance(*generate(*build_requests(1)), SetupError)


def test_content_may_be_a_list_of_parts(make_sampler, endpoint):
    endpoint.modes, endpoint.reply = {"parts"}, lambda *_: "Paris"
    [[reply]] = make_sampler()(*build_requests(1, 1))
    assert (reply.text, reply.logprobs) == ("Paris", None)


def test_headers_are_sent_and_replace_the_key(make_sampler, endpoint, monkeypatch):
    monkeypatch.setenv("NO_KEY", "sk-key")
    endpoint.modes = {"requires-api-key"}
    generate = make_sampler(headers={"api-key": "azure-key", "authorization": "Token gateway-key"})
    assert count_distinct(*generate(*build_requests(1))) == 3
    assert endpoint.headers[0]["Authorization"] == "Token gateway-key"
    endpoint.script = [(401, {"error": "azure-key, gateway-key"}, {})]
    assert "***, ***" in str(*generate(*build_requests(1)))
    with pytest.raises(SetupError, match="printable"):
        make_sampler(headers={"api-key": "a\nb"})


@pytest.mark.parametrize("seed", [None, 5, "in the body"])
@pytest.mark.parametrize("modes", ["", "ignores-n", "ignores-n rejects-seed"])
def test_no_body_is_sent_twice(make_sampler, endpoint, modes, seed):
    endpoint.modes = set(modes.split())
    endpoint.reply = lambda _, number: "" if len(endpoint.requests) < 4 else f"generate {number}"
    generate = make_sampler(seed=5) if seed == "in the body" else make_sampler()
    [request] = build_requests(1, seed=5 if seed == 5 else None)
    rounds = generate(*(replace(request, first=first) for first in (0, 3, 6)))
    assert count_distinct([reply for replies in rounds for reply in replies]) == 9
    bodies = [json.dumps(request, sort_keys=True) for request in endpoint.requests]
    assert len(set(bodies)) == len(bodies) > 3


@pytest.mark.parametrize(
    ("modes", "max_undetected"),
    [
        ("cached", 0),
        ("cached-by-prompt", 0),
        ("cached-by-prompt new-ids", PROBE_TTL_REQUESTS),
    ],
)
def test_cache_that_is_enabled_later_is_detected(make_sampler, endpoint, modes, max_undetected):
    endpoint.modes, default_reply, generate = {"ignores-n"}, endpoint.reply, make_sampler()
    endpoint.reply = lambda *_: "Paris"
    assert count_distinct(*generate(*build_requests(1))) == 1
    endpoint.modes, endpoint.reply = {"ignores-n", *modes.split()}, default_reply
    outcomes = [generate(request)[0] for request in build_requests(50)]
    assert (
        sum(not isinstance(o, SetupError) and count_distinct(o) < 3 for o in outcomes)
        <= max_undetected
    )


@pytest.mark.parametrize("modes", ["", "ignores-n", "ignores-n one-id"])
def test_probe_of_a_confident_model_is_repeated_only_on_expiry(make_sampler, endpoint, modes):
    endpoint.modes, endpoint.reply, generate = (
        set(modes.split()),
        lambda *_: "Paris",
        make_sampler(),
    )
    assert {count_distinct(*generate(request)) for request in build_requests(50)} == {1}
    assert len(list_probes(endpoint)) == 6


def test_probe_keeps_settings_and_is_inconclusive_for_empty_replies(make_sampler, endpoint):
    endpoint.reply = lambda *_: "Paris"
    endpoint.reasoning = lambda request: (
        600 * (get_last_message_text(request) == VARIATION_PROBE_PROMPT)
    )
    form = {"reasoning_effort": "low", "response_format": {"type": "json_object"}}
    [replies] = make_sampler()(*build_requests(1, form=form, fixed_limit=True))
    assert "could not tell" in replies[0].note
    assert [
        (p["reasoning_effort"], "response_format" in p, p["n"]) for p in list_probes(endpoint)
    ] == [("low", False, 3)] * 2


def test_tokens_are_counted_when_the_last_attempt_fails(make_sampler, endpoint):
    endpoint.reply = lambda *_: INVALID_CHOICES["null"]
    endpoint.script = [None, None, *["500-html"] * 8]
    [[reply]] = make_sampler()(*build_requests(1, 1))
    assert (reply.failed, reply.prompt_tokens, reply.completion_tokens) == (True, 20, 6)


def test_stalled_queue_times_out_and_a_progressing_one_does_not(make_sampler, endpoint):
    endpoint.delay, generate = 0.03, make_sampler(concurrency=1, timeout=1)
    assert {count_distinct(replies) for replies in generate(*build_requests(50))} == {3}
    endpoint.delay, endpoint.requests = 60, []
    assert all(isinstance(error, DoubtError) for error in generate(*build_requests(20)))
    assert len(endpoint.requests) < 10


def test_retry_after_pauses_only_the_rate_limited_model(endpoint):
    rate_limit = 429, {"error": {"message": "slow down"}}, {"Retry-After": "600"}
    endpoint.canned = lambda request: request["model"] == "limited" and rate_limit

    async def request_both_models():
        connection = Connection(endpoint.url, "NO_KEY", concurrency=1, timeout=3600)

        def start_request(model):
            body = {"model": model, "messages": [{"role": "user", "content": "Q?"}]}
            return asyncio.create_task(connection.post_completion(model, lambda: body))

        # The second request is paused, and must not occupy the only slot.
        paused = [start_request("limited") for _ in range(2)]
        try:
            return await asyncio.wait_for(start_request("other"), 30)
        finally:
            for task in paused:
                task.cancel()
            await connection.close()

    assert asyncio.run(request_both_models())["model"] == "other"
    assert [request["model"] for request in endpoint.requests] == ["limited", "other"]


@pytest.mark.parametrize("fault", ["finish-error", "finish-abort"])
def test_a_choice_that_the_server_stopped_is_a_failed_sample(make_sampler, endpoint, fault):
    endpoint.script = [fault]
    [replies] = make_sampler()(*build_requests(1))
    assert [reply.failed for reply in replies] == [True, False, False]


def test_responses_samples_differ_by_user_only_if_metadata_is_rejected(make_sampler, endpoint):
    rejection = 400, {"error": {"message": "Extra inputs are not permitted"}}, {}
    endpoint.canned = lambda request: "metadata" in request and rejection
    assert count_distinct(*make_sampler()(*build_requests(1, form={"input": "Q0?"}))) == 3
    first, *accepted = endpoint.requests
    assert "user" not in first
    assert len({request["user"] for request in accepted}) == 3

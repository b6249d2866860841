"""`Doubt` with a llama.cpp server, and with a mock endpoint that injects faults."""

import json
import socket

import pytest
from support.endpoint import FAILURES, INVALID_CHOICES, REFUSAL_AND_CALL_CHOICES
from support.programs import SMALL_MODEL_OPTIONS, run_command

from eigendoubt.errors import DoubtError, SetupError
from eigendoubt.models.endpoint.auth import get_api_key
from eigendoubt.models.endpoint.chat_api import parse_choice


def test_llama_cpp_with_more_samples_than_slots_and_a_seed(make_doubt, llama):
    doubt = make_doubt(model="smol", base_url=llama, seed=3, samples=6, max_tokens=6)
    result = doubt.ask("Name any animal.", methods="se,perplexity")
    assert len(result.samples) == 6
    assert len(set(result.samples)) > 2
    assert result.scores["se"] > 0
    assert result.run["tokens"]["completion"] >= 7


def test_ask_prints_a_readable_summary(llama):
    options = ["--model", "smol", "--base-url", llama, "--samples", 3, "--methods", "rsu,risk"]
    output = run_command(
        "ask", "What is the capital of France?", *options, "--max-tokens", 12, *SMALL_MODEL_OPTIONS
    ).stdout
    assert all(part in output for part in ("Paris", "Verdict", "█", "rsu="))


def test_rows_succeed_when_a_fifth_of_requests_fail(make_remote_doubt, endpoint):
    endpoint.failure_rate = 0.2
    questions = [f"question {number}?" for number in range(100)]
    for question, result in zip(
        questions, make_remote_doubt().score(questions, "snne"), strict=True
    ):
        texts = [result.answer, *filter(None, result.samples)]
        assert result.error is None
        assert len(set(texts)) == len(texts) == 11 - result.run["dropped"]
        assert all(text.startswith(f"{question} draw") for text in texts)
    assert endpoint.max_in_flight <= 16


@pytest.mark.parametrize("fault", [*FAILURES, "hang-up"])
def test_each_transient_failure_is_retried(make_remote_doubt, endpoint, fault):
    endpoint.script = [fault] * 3
    assert len(set(make_remote_doubt().ask("Q?", methods="snne").samples)) == 10


@pytest.mark.parametrize("fault", INVALID_CHOICES)
def test_invalid_choices_are_dropped_and_never_agree(make_remote_doubt, endpoint, fault):
    endpoint.reply = lambda request, _: INVALID_CHOICES[fault] if request["temperature"] else "Par"
    [result] = make_remote_doubt().score(["Q?"])
    assert (result.verdict, result.risk, result.run["dropped"]) == ("abstain", None, 10)
    assert "only 0 of the 10 samples" in result.error


@pytest.mark.parametrize("kind", REFUSAL_AND_CALL_CHOICES)
def test_refusal_or_tool_call_is_not_a_failure_and_is_not_retried(
    make_remote_doubt, endpoint, kind
):
    reply = parse_choice(REFUSAL_AND_CALL_CHOICES[kind])
    assert (reply.failed, reply.text, bool(reply.tool_calls)) == (False, "", "call" in kind)
    endpoint.reply = lambda *_: REFUSAL_AND_CALL_CHOICES[kind]
    [result] = make_remote_doubt().score([{"question": "Q?", "answer": "Par"}])
    assert result.verdict == "abstain"
    assert sum(request.get("n", 1) for request in endpoint.requests) <= 10


@pytest.mark.parametrize("seed", [None, 5])
@pytest.mark.parametrize(
    "mode", ["ignores-n", "rejects-n", "copies", "cached", "one-id", "ignores-seed"]
)
def test_samples_stay_independent(make_remote_doubt, endpoint, mode, seed):
    endpoint.modes = {mode, *(["ignores-n"] if mode in ("cached", "one-id") else [])}
    doubt = make_remote_doubt(seed=seed)
    for question in ("One?", "Two?"):
        assert len(set(doubt.ask(question, methods="snne").samples)) == 10
    assert all(0 <= request.get("seed", 0) < 2**31 for request in endpoint.requests)


def test_endpoint_that_always_replays_ends_the_run(make_remote_doubt, endpoint):
    endpoint.modes = {"cached-by-prompt", "ignores-n"}
    with pytest.raises(SetupError, match="would look certain"):
        make_remote_doubt().ask("Q?", methods="risk")


def test_confident_model_passes_the_probe(make_remote_doubt, endpoint):
    endpoint.reply = lambda *_: "Paris"
    assert make_remote_doubt().ask("Capital of France?", methods="risk").verdict == "answer"


def test_request_body_has_only_the_expected_fields(make_remote_doubt, endpoint):
    messages = [
        {"role": "system", "content": "Be odd."},
        {"role": "user", "content": "Q?", "name": "x"},
    ]
    make_remote_doubt(extra_body={"min_p": 0}).ask(messages=messages, answer="A", methods="snne")
    expected = {"model": "mock", "messages": messages, "max_tokens": 256, "temperature": 1.0}
    assert endpoint.requests == [expected | {"top_p": 0.9, "n": 10, "logprobs": True, "min_p": 0}]


def test_reasoning_model_works_and_rejected_settings_are_noted(make_remote_doubt, endpoint):
    endpoint.modes = {"reasoning-model"}
    endpoint.reply = lambda _, number: f"Rome? No.</think> city {number}"
    result = make_remote_doubt().ask("Q?", methods="snne")
    assert all(text.startswith("city") for text in result.samples)
    assert endpoint.requests[-1]["max_completion_tokens"] > 256
    assert any("refused temperature" in note for note in result.run["notes"])


@pytest.mark.parametrize(
    ("mode", "has_logprobs"),
    [("", True), ("together", True), ("placeholder", False), ("ignores-logprobs", False)],
)
def test_log_probabilities(make_remote_doubt, endpoint, mode, has_logprobs):
    endpoint.modes = {mode}
    scores = make_remote_doubt().ask("Q?", methods="perplexity,se,dse").scores
    assert scores["perplexity"] == (pytest.approx(1.454991) if has_logprobs else None)
    assert (scores["se"] is not None, scores["dse"] is not None) == (has_logprobs, True)


@pytest.mark.parametrize(
    ("status", "code"),
    [(401, "bad"), (403, "bad"), (404, "bad"), (402, "bad"), (429, "insufficient_quota")],
)
def test_permanent_failures_end_the_run_without_showing_the_key(
    make_remote_doubt, endpoint, monkeypatch, status, code
):
    monkeypatch.setenv("EIGENDOUBT_MODEL_KEY", "sk-secret")
    endpoint.script = [(status, {"error": {"message": "no good: sk-secret", "code": code}}, {})] * 9
    with pytest.raises(SetupError, match=r"no good: \*\*\*"):
        make_remote_doubt().ask("Q?", answer="A", methods="snne")
    assert [headers["Authorization"] for headers in endpoint.headers] == ["Bearer sk-secret"]


def test_retries_stop_at_the_attempt_limit(make_remote_doubt, endpoint):
    endpoint.script = ["500-html"] * 99
    with pytest.raises(DoubtError, match="failed after 8 attempts"):
        make_remote_doubt().ask("Q?", answer="A", methods="snne")


def test_each_key_goes_only_to_its_own_endpoint(make_remote_doubt, endpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    monkeypatch.setenv("EIGENDOUBT_VERIFIER_KEY", "sk-verifier")
    make_remote_doubt().ask("Q?", methods="snne")
    assert not any("Authorization" in headers for headers in endpoint.headers)
    assert get_api_key("https://api.openai.com/v1", "EIGENDOUBT_MODEL_KEY") == "sk-openai"
    url = endpoint.url.replace("//", "//me:hunter22@") + "?key=tok12345"
    result = make_remote_doubt(base_url=url, cache=tmp_path / "c").ask("Q?", methods="snne")
    stored = json.dumps(result.to_dict()).encode() + b"".join(
        p.read_bytes() for p in tmp_path.glob("c/*")
    )
    assert b"hunter22" not in stored
    assert b"tok12345" not in stored


@pytest.mark.integration
def test_unreachable_endpoint_gives_a_one_line_error():
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))  # Bound but not listening, so connections fail.
        url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/v1"
        message = run_command("ask", "Q?", "--model", "m", "--base-url", url, status=2).stderr
    assert message.startswith(f"error: cannot reach {url}")
    assert message.count("\n") == 1

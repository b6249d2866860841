"""--shadow, --log and --grounded."""

import json
import threading

import pytest
from support.programs import fetch, read_lines, wait_until
from support.service import (
    API_MODES,
    TOOL_CALL,
    call_api,
    get_arguments,
    is_client_request,
    make_tool_choice,
    run_fake_service,
    set_replies,
    wait_for_result,
)

from eigendoubt import Doubt, read
from eigendoubt.errors import SetupError
from eigendoubt.service.exchange_log import ExchangeLog

SHOP_MESSAGES = [
    {"role": "system", "content": "Our shop opens at 9 am. Returns are accepted for 30 days."},
    {"role": "user", "content": "How long do I have to return something?"},
]


def test_shadow_responds_before_the_verdict_and_sheds_load(endpoint):
    release_event = threading.Event()

    async def block_engine():
        release_event.wait()

    set_replies(endpoint, "Lyon", "Paris")
    with run_fake_service({"base_url": endpoint.url}, shadow=True, max_pending=4) as (url, service):
        service.engine.loop.submit(block_engine())
        try:
            replies = [call_api(url, api, stream, timeout=60) for api, stream in API_MODES * 2]
            result_ids = [reply.result_id for reply in replies]
            assert [(reply.text, reply.result) for reply in replies] == [("Lyon", None)] * 8
            assert [fetch(f"{url}/v1/results/{result_id}")[0] for result_id in result_ids[:4]] == [
                202
            ] * 4
            assert all(
                "too busy" in wait_for_result(url, result_id)["reason"]
                for result_id in result_ids[4:]
            )
        finally:
            release_event.set()
        assert [wait_for_result(url, result_id)["cause"] for result_id in result_ids[:4]] == [
            "contradicted"
        ] * 4
        assert "eigendoubt_shed_total 4.0" in fetch(f"{url}/metrics")[2]


def test_grounded_checks_a_reply_with_no_further_request(endpoint):
    expected = {
        "Returns are accepted for 30 days.": "supported",
        "Returns are accepted for 90 days.": "contradicted",
        "Hello! How can I help?": "no_claims",
    }
    with run_fake_service({"base_url": endpoint.url}, grounded=True, gate=True) as (url, _):
        for (text, cause), (api, stream) in zip(expected.items(), API_MODES[1:], strict=True):
            set_replies(endpoint, text, text)
            reply = call_api(url, api, stream, messages=SHOP_MESSAGES)
            assert (reply.result["cause"], reply.text == text) == (cause, cause != "contradicted")
    assert len(endpoint.requests) == 3


def test_grounded_generates_samples_if_the_option_is_set(endpoint):
    set_replies(endpoint, "Returns are accepted for 30 days.")
    with run_fake_service({"base_url": endpoint.url, "samples": 3}, grounded=True) as (url, _):
        assert len(call_api(url, messages=SHOP_MESSAGES).result["samples"]) == 3


def test_grounded_generates_samples_if_the_request_has_no_passages(endpoint):
    set_replies(endpoint, "Sorry, I don't know.", "Paris")
    with run_fake_service({"base_url": endpoint.url}, grounded=True) as (url, _):
        assert set(call_api(url, messages=SHOP_MESSAGES[1:]).result["samples"]) == {"Paris"}


@pytest.mark.parametrize("sample_count", [None, 3])
def test_grounded_compares_a_tool_call_with_samples(endpoint, sample_count):
    options = {"base_url": endpoint.url, "samples": sample_count}
    request = {
        "messages": SHOP_MESSAGES,
        "tools": [{"type": "function", "function": {"name": "weather"}}],
    }
    with run_fake_service(options, grounded=True, gate=True) as (url, _):
        set_replies(endpoint, TOOL_CALL, TOOL_CALL)
        assert call_api(url, **request).call_arguments == [get_arguments(TOOL_CALL)]
        set_replies(endpoint, make_tool_choice("Lyon"), TOOL_CALL)
        assert call_api(url, **request).call_arguments == []


def test_the_log_rescores_to_the_same_verdicts_and_contains_no_key(endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENDOUBT_MODEL_KEY", "sk-upstreams-own")
    path = tmp_path / "log.jsonl"
    path.write_text('{"partial": ')
    image = {"type": "image_url", "image_url": {"url": "data:," + "A" * 17 * 2**20}}
    messages = [{"role": "user", "content": [image, {"type": "text", "text": 'Where?\n"}\u2028'}]}]
    with run_fake_service({"base_url": endpoint.url}, log=path) as (url, _):
        results = []
        for answer in (f"<think>{'Hm. ' * 6000}</think>Paris", TOOL_CALL):
            set_replies(endpoint, answer, answer)
            results.append(call_api(url, messages=messages, key="sk-callers-own").result)
        set_replies(endpoint, "Lyon", "Paris")
        results.append(call_api(url, "responses", extra_body={"api_key": "sk-in-the-body"}).result)
        call_api(url, n=2)
    _, text = path.read_text().split("\n", 1)
    assert "sk-" not in text
    path.write_text(text)
    with Doubt() as doubt:
        rescored = list(doubt.score(read(path)))
    for actual, expected in zip(rescored, results, strict=True):
        assert (actual.id, actual.error) == (expected["id"], None)
        assert (actual.verdict, actual.cause) == (expected["verdict"], expected["cause"])


def test_an_unwritable_log_is_an_error_at_start_up(tmp_path):
    with pytest.raises(SetupError, match="cannot write the log"):
        ExchangeLog(tmp_path / "missing" / "log.jsonl")


@pytest.mark.parametrize("grounded", [False, True])
def test_from_shadow_to_log_to_calibration_to_gate(endpoint, make_doubt, tmp_path, grounded):
    correct_text, incorrect_text = (
        "Returns are accepted for 30 days.",
        "Returns are accepted for 90 days.",
    )
    path, options = tmp_path / "log.jsonl", {"base_url": endpoint.url}

    def request_reply(url, text):
        endpoint.reply = lambda request, _: text if is_client_request(request) else correct_text
        return call_api(url, messages=SHOP_MESSAGES)

    with run_fake_service(options, shadow=True, log=path, grounded=grounded) as (url, _):
        for count, text in enumerate([correct_text, incorrect_text], 1):
            request_reply(url, text)
            wait_until(lambda count=count: path.read_text().count("\n") == count)
    assert path.stat().st_mode & 0o077 == 0
    # Forty conversations that end in each of the two exchanges.
    labelled = [
        row
        | {"correct": row["answer"] == correct_text}
        | {
            "messages": [
                SHOP_MESSAGES[0],
                {"role": "user", "content": f"I am {user_name}"},
                SHOP_MESSAGES[1],
            ]
        }
        for row in read_lines(path.read_text())
        for user_name in (f"{row['id']}-{number}" for number in range(40))
    ]
    make_doubt(cache=True).calibrate(labelled, max_error=0.2).save(tmp_path / "gate.json")
    assert json.loads((tmp_path / "gate.json").read_text())["settings"]["model"] == "mock"
    options["calibration"] = tmp_path / "gate.json"
    with run_fake_service(options, gate=True, grounded=grounded) as (url, _):
        passed, withheld = request_reply(url, correct_text), request_reply(url, incorrect_text)
    assert (passed.text, passed.result["calibrated"]) == (correct_text, True)
    assert (withheld.result["withheld"], withheld.result["calibrated"]) == (True, True)

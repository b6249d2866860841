"""The `serve` command in its own process, and the service on a real local model."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from support import fakes
from support.programs import CHAT_MODEL, COMMAND, fetch, run_server, wait_until
from support.service import (
    API_MODES,
    TOOL_CALL,
    call_api,
    get_arguments,
    get_client,
    reply_ambiguously,
    run_fake_service,
)

pytestmark = pytest.mark.integration
API_KEY = "sesame"


def test_the_gate_with_an_api_key_a_calibration_and_a_graceful_shutdown(
    endpoint, make_remote_doubt, tmp_path
):
    # All the records share one question, to minimize the checker's distinct inputs.
    rows = [
        row
        | {"question": "Which city?", "messages": [{"role": "user", "content": row["question"]}]}
        for row in fakes.labelled_records(400)
    ]
    calibration_path = tmp_path / "calibration.json"
    make_remote_doubt(nli=None, cache=True).calibrate(rows).save(calibration_path)
    command = [*COMMAND, "serve", "--gate", "--check-ambiguity", "--calibration", calibration_path]
    environment = os.environ | {"EIGENDOUBT_SERVE_KEY": API_KEY}
    with run_server(command, env=environment, stderr=subprocess.PIPE) as (url, process):
        with pytest.raises(openai.AuthenticationError):
            call_api(url, key="wrong")
        for stream in (False, True):
            endpoint.reply = lambda _, number: f"town{number}x"
            assert call_api(url, "chat", stream, API_KEY).text.startswith("I am not sure")
            endpoint.reply = reply_ambiguously
            assert call_api(url, "chat", stream, API_KEY).text.endswith("- When was the film out?")
            endpoint.reply = lambda *_: TOOL_CALL
            reply = call_api(url, "chat", stream, API_KEY)
            assert reply.call_arguments == [get_arguments(TOOL_CALL)]
        endpoint.reply = lambda request, _: (
            "No clarification needed." if "numbered" in str(request) else "Paris"
        )
        endpoint.delay = 0.3
        with ThreadPoolExecutor() as executor:
            future = executor.submit(call_api, url, "chat", True, API_KEY)
            wait_until(lambda: endpoint.in_flight)
            process.terminate()
            text, result = future.result().text, future.result().result
        assert (text, result["verdict"], result["calibrated"]) == ("Paris", "answer", False)
        assert "another system prompt" in result["run"]["notes"][0]
        stderr = process.communicate()[1].decode()
    assert (process.returncode, API_KEY in stderr, "France" in stderr) == (0, False, False)


def test_the_local_model_serves_both_apis():
    with run_fake_service({"model": CHAT_MODEL, "samples": 3, "max_tokens": 16}) as (url, _):
        for api, stream in API_MODES:
            reply = call_api(url, api, stream, model=CHAT_MODEL, max_tokens=16)
            assert "Paris" in reply.text
            assert (reply.result["judged"], len(reply.result["samples"])) == (True, 3)
        assert len(list(get_client(url).models.list())) == 1
        assert fetch(f"{url}/v1/embeddings", {"input": "a"})[0] == 404

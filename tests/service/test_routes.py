"""The record routes, the middleware and /health, on a real server."""

import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.programs import fetch, wait_until
from support.service import call_api, fetch_json, run_fake_service

from eigendoubt.service.upstream import RemoteUpstream

ROW = {"question": "Capital?", "answer": "Paris", "samples": ["Paris", "Paris", "Rome"], "id": [1]}


@pytest.fixture(scope="module")
def url(running_endpoint):
    options = {"model": "mock", "base_url": running_endpoint.url, "samples": 5}
    with run_fake_service(options, max_pending=8) as (url, _):
        yield url


def test_score_and_ask_return_the_same_results_as_the_library(url, make_doubt):
    body = {"records": [ROW, {"answer": "x"}], "methods": ["risk", "snne"]}
    valid, invalid = fetch_json(f"{url}/v1/score", body)["results"]
    [expected] = make_doubt().score([ROW], "risk,snne")
    assert (valid["scores"], valid["id"], invalid["verdict"]) == (expected.scores, [1], "abstain")
    assert fetch_json(f"{url}/v1/ask?methods=rsu", ROW)["scores"]["rsu"] > 0
    assert fetch(f"{url}/v1/ask", {"answer": "x"})[0] == 422


def test_the_graph_uses_the_clusters_of_the_verdict(url):
    row = ROW | {"samples": ["Rome", "Paris", "", "Paris.", "Paris"]}
    result = fetch_json(f"{url}/v1/ask?graph=true&methods=rsu,risk", row)
    nodes, meanings = result["graph"]["nodes"], result["meanings"]
    clusters = {node["text"]: meanings[node["meaning"]]["text"] for node in nodes}
    assert clusters == {"Rome": "Rome", "Paris": "Paris", "Paris.": "Paris"}


def test_an_answer_with_passages_is_sampled_only_on_request(url, endpoint):
    record = {"question": "Capital?", "answer": "Paris", "passages": ["Paris"]}
    options = {"model": "mock", "base_url": endpoint.url}
    with run_fake_service(options) as (default_url, _):
        ask_result = fetch_json(f"{default_url}/v1/ask", record)
        [score_result] = fetch_json(f"{default_url}/v1/score", {"records": [record]})["results"]
        assert ask_result["claims"] == score_result["claims"] != []
        assert not endpoint.requests
        assert fetch_json(f"{default_url}/v1/ask?methods=snne", record)["samples"]
    assert len(fetch_json(f"{url}/v1/ask?methods=risk", record)["samples"]) == 5


def test_invalid_requests_are_rejected(url):
    assert fetch(f"{url}/v1/ask", ROW, Host="rebound.example")[0] == 403
    assert fetch(f"{url}/v1/ask", ROW, Origin="https://other.example")[0] == 403
    assert fetch(f"{url}/v1/ask", ROW, Origin="null")[0] == 403
    assert fetch(f"{url}/v1/ask", b" " * (4 * 2**20 + 1))[0] == 413
    assert fetch(f"{url}/v1/responses", b" " * (50 * 2**20 + 1))[0] == 413
    assert fetch(f"{url}/v1/ask")[0] == 405
    assert fetch(f"{url}/v1/score", {"records": [ROW] * 257})[0] == 400
    status, _, text = fetch(f"{url}/v1/score", {"records": [ROW], "methods": ["json:dumps"]})
    assert status == 400
    assert json.loads(text)["error"]["message"] == "a request can name only the built-in methods"


def test_metric_labels_contain_no_request_paths(url):
    fetch(f"{url}/private-words")
    metrics = fetch(f"{url}/metrics")[2]
    assert 'route="other",status="404"' in metrics
    assert "private" not in metrics


def test_overload_gets_429_and_a_disconnect_cancels_the_work(url, endpoint):
    call_api(url)  # A model's first request is sent without concurrent ones.
    endpoint.delay = 600
    body = json.dumps({"records": [{"question": f"Q{index}"} for index in range(8)]})
    with socket.create_connection(("127.0.0.1", int(url.split(":")[2]))) as client:
        head = f"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        wait_until(lambda: endpoint.in_flight == 16)
        status, headers, _ = fetch(f"{url}/v1/ask", ROW)
        assert (status, headers["Retry-After"], fetch(f"{url}/health")[0]) == (429, "1", 200)
    wait_until(lambda: endpoint.in_flight == 0, seconds=30)
    assert "eigendoubt_pending_records 0.0" in fetch(f"{url}/metrics")[2]


@pytest.mark.integration
def test_schemathesis_finds_no_server_error(url, endpoint, tmp_path):
    program = Path(sys.executable).with_name("schemathesis")
    options = ["--checks", "not_a_server_error", "--max-examples", "15", "--seed", "0"]
    options += ["--phases", "examples,fuzzing", "--suppress-health-check", "all"]
    process = subprocess.run(
        [program, "run", f"{url}/openapi.json", *options], cwd=tmp_path, capture_output=True
    )
    assert process.returncode == 0, process.stdout.decode()


def test_health_distinguishes_a_missing_model_list_from_an_invalid_key(endpoint, make_remote_doubt):
    async def check_health():
        connection = make_remote_doubt().engine.models.get_sampler("model").model.connection
        upstream = RemoteUpstream(connection, gated=False)
        try:
            return await upstream.check_health()
        finally:
            await upstream.close()

    endpoint.modes = {"no-model-list"}
    assert asyncio.run(check_health()) is None
    endpoint.modes.add("requires-api-key")
    assert asyncio.run(check_health()) == "the upstream returns HTTP 401"

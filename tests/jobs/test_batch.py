"""`score --batch-out` and `--batch-in`, with the test server answering the files."""

import json
import re
from pathlib import Path

import pytest
from support import fakes
from support.endpoint import get_last_message_text
from support.in_process import invoke_command
from support.programs import fetch, read_lines, write_lines

from eigendoubt import DoubtError
from eigendoubt.cli.file_job import FileJob
from eigendoubt.jobs import batch_files

QUESTIONS = ["First?", "Second?", "Third?", "First?"]
SOURCE, OUTPUT, REQUESTS, RESULTS = map(Path, ["in.jsonl", "out.jsonl", "req.jsonl", "res.jsonl"])


@pytest.fixture
def run_round(tmp_path, monkeypatch, endpoint):
    """Return a function that runs one round, without any request, and returns its exit status."""

    def run_one_round(*results, methods="snne", requests=REQUESTS, **options):
        defaults = {"model": "mock", "base_url": endpoint.url}
        defaults |= {"nli": fakes.Entailer(), "embedder": fakes.Embedder()}
        endpoint.requests.clear()
        with FileJob(defaults | options, str(SOURCE), {}, None, False) as job:
            job.score_in_batches(methods, OUTPUT, requests, list(results))
        assert not endpoint.requests
        return job.status

    monkeypatch.chdir(tmp_path)
    write_lines(SOURCE, [{"question": question} for question in QUESTIONS])
    return run_one_round


def read_rows(pattern="req*.jsonl"):
    return [line for path in sorted(Path().glob(pattern)) for line in read_lines(path.read_text())]


def fetch_responses(endpoint):
    """Return a provider's responses to the requests, in reverse order."""
    responses = []
    for request in reversed(read_rows()):
        status, _, text = fetch(f"{endpoint.url}/chat/completions", request["body"])
        response = {"status_code": status, "body": json.loads(text)}
        responses.append({"custom_id": request["custom_id"], "response": response, "error": None})
    return responses


def test_the_command_writes_requests_and_imports_their_replies(run_round, endpoint, monkeypatch):
    options = ["--model", "mock", "--base-url", endpoint.url, "--methods", "snne"]
    monkeypatch.setenv("EIGENDOUBT_MODEL_KEY", "sk-never-written")
    output = invoke_command("score", SOURCE, *options, "--batch-out", REQUESTS)
    assert ("6 requests" in output.stderr, output.stdout, endpoint.requests) == (True, "", [])
    assert "never-written" not in REQUESTS.read_text()
    assert {(r["method"], r["url"], len(r["custom_id"]) <= 64) for r in read_rows()} == {
        ("POST", "/v1/chat/completions", True)
    }
    write_lines(RESULTS, fetch_responses(endpoint))
    rows = read_lines(invoke_command("score", SOURCE, *options, "--batch-in", RESULTS).stdout)
    assert [row["question"] for row in rows] == QUESTIONS
    assert all(row["question"] in text for row in rows for text in [row["answer"], *row["samples"]])
    assert rows == read_lines(invoke_command("score", SOURCE, *options).stdout)
    assert len(endpoint.requests) == 6


def test_a_verdict_requests_all_its_samples_at_once(run_round, endpoint):
    run_round(methods="risk")
    assert sorted(line["body"].get("n", 1) for line in read_rows()) == [1, 1, 1, 10, 10, 10]
    assert run_round(write_lines(RESULTS, fetch_responses(endpoint)), methods="risk") == 0
    assert {(len(r["samples"]), "adaptive" in r["run"]) for r in read_rows(OUTPUT.name)} == {
        (10, False)
    }
    assert not read_rows()


def test_later_rounds_request_clarifications_with_one_file_per_model(run_round, endpoint):
    def generate_reply(request, number):
        if request["model"] == "judge":
            claims = re.findall(r"^(\d+)\. ", get_last_message_text(request), re.M)
            return "\n".join(f"{n}: silent" for n in claims)
        is_clarifier_request = "numbered list" in str(request)
        return (
            "1. This one?\n2. That one?" if is_clarifier_request else f"Town {'a' * (number % 30)}"
        )

    endpoint.reply = generate_reply
    options = {"methods": "risk,aleatoric", "checker": "judge", "checker_base_url": endpoint.url}
    options |= {"clarifier": "writer", "clarifier_base_url": endpoint.url}
    run_round(**options)
    assert [
        {r["body"]["model"] for r in read_rows(name)} for name in ("req.jsonl", "req.2.jsonl")
    ] in (
        [{"mock"}, {"writer"}],
        [{"writer"}, {"mock"}],
    )
    for _ in range(3):
        assert not OUTPUT.exists()
        run_round(write_lines(RESULTS, fetch_responses(endpoint)), **options)
    assert [(len(r["clarifications"]), r["verdict"]) for r in read_rows(OUTPUT.name)] == [
        (2, "abstain")
    ] * 4


def get_choices(line):
    return line["response"]["body"]["choices"]


FAULTS = {
    "expired": (lambda line: line.update(response=None, error={"message": "expired"}), [10]),
    "status": (lambda line: line["response"].update(status_code=500), [10]),
    "no-choices": (lambda line: line["response"]["body"].update(choices=None), [10]),
    "fewer": (lambda line: get_choices(line).__delitem__(slice(7, None)), [3]),
    "fragment": (lambda line: get_choices(line)[4].update(finish_reason="abort"), [1]),
    "error": (lambda line: get_choices(line)[4].update(finish_reason="error"), [1]),
    "all-empty": (lambda line: [c["message"].update(content="") for c in get_choices(line)], [10]),
}


@pytest.mark.parametrize("fault", [*FAULTS, "missing", "truncated"])
def test_failed_replies_are_requested_again(run_round, endpoint, fault):
    run_round()
    responses = sorted(
        fetch_responses(endpoint), key=lambda line: (len(get_choices(line)), "Second" in str(line))
    )
    inject_fault, expected_counts = FAULTS.get(fault, (id, [10]))
    inject_fault(responses[-1])
    write_lines(RESULTS, responses[: -1 if fault == "missing" else None])
    RESULTS.write_bytes(RESULTS.read_bytes()[: -40 if fault == "truncated" else None])
    assert (run_round(RESULTS, requests=None), run_round(RESULTS), OUTPUT.exists()) == (1, 0, False)
    assert [line["body"].get("n", 1) for line in read_rows()] == expected_counts
    run_round(write_lines(RESULTS, fetch_responses(endpoint)))
    assert [len(set(row["samples"]) - {""}) for row in read_rows(OUTPUT.name)] == [10] * 4


def test_other_files_are_rejected_and_unchanged(run_round, endpoint):
    run_round()
    expected_text = write_lines(RESULTS, fetch_responses(endpoint)).read_text()
    for run_invalid_round, message in [
        (lambda: run_round(REQUESTS, requests=None), "holds the requests"),
        (lambda: run_round(SOURCE), "not a batch's results"),
        (lambda: run_round(requests=RESULTS), "--overwrite"),
        (lambda: run_round(RESULTS, requests=RESULTS), "another name"),
        (lambda: run_round(requests=OUTPUT), "another name"),
        (lambda: run_round(RESULTS, requests=None, temperature=0.5), "these settings"),
        (lambda: run_round(cache=False), "--no-cache"),
        (lambda: run_round(base_url=None), "--base-url"),
        (lambda: run_round(extra_body={"api_key": "hush-hush"}), "secret"),
        (
            lambda: write_lines(SOURCE, [{"question": "Q?"}]) and run_round(RESULTS, requests=None),
            "input",
        ),
    ]:
        with pytest.raises(DoubtError, match=message):
            run_invalid_round()
    assert RESULTS.read_text() == expected_text


@pytest.mark.parametrize(("limit", "value"), [("MAX_BATCH_REQUESTS", 2), ("MAX_BATCH_BYTES", 3000)])
def test_too_many_requests_for_one_batch_go_to_further_files(run_round, monkeypatch, limit, value):
    monkeypatch.setattr(batch_files, limit, value)
    run_round(samples=130)
    files = [path.read_text() for path in Path().glob("req*.jsonl")]
    assert max(text.count("\n") if value == 2 else len(text) for text in files) <= value
    assert sorted(line["body"].get("n", 1) for line in read_rows()) == [1] * 3 + [2] * 3 + [128] * 3


def test_the_next_round_omits_a_field_that_the_batch_rejected(run_round, endpoint):
    message = "Unsupported value: 'temperature' supports only the default (1) with this model."
    rejection = 400, {"error": {"message": message, "param": "temperature"}}, {}
    endpoint.canned = lambda request: request.get("temperature", 1) != 1 and rejection
    run_round(temperature=1.0)
    run_round(write_lines(RESULTS, fetch_responses(endpoint)), temperature=1.0)
    assert ["temperature" in line["body"] for line in read_rows()] == [False] * 3
    assert run_round(write_lines(RESULTS, fetch_responses(endpoint)), temperature=1.0) == 0
    notes = [row["run"]["notes"] for row in read_rows(OUTPUT.name)]
    assert notes == [["the endpoint refused temperature, so it used its own"]] * len(QUESTIONS)

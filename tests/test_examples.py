"""The code blocks of the README and the docs, run in order, in one directory per page.

The checker and the embedder are real. Every language model is scripted, so a block's documented
output is compared only if the block called no language model.
"""

import csv
import json
import re
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from support import fakes
from support.examples import matches_output, parse_blocks, run_python, run_shell
from support.programs import fetch, read_lines, wait_until, write_lines
from support.service import run_service
from typer.main import get_command

from eigendoubt.cli import app
from eigendoubt.evaluation.judges import build_judge_prompt
from eigendoubt.models import registry
from eigendoubt.service import server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# A block that calls a program in neither collection fails.
PROGRAMS = ["cat", "curl", "head", "jq", "shuf"]
SKIPPED_PROGRAMS = {
    "pip": "installs",
    "source": "needs that installation",
    "make": "installs, or runs these tests",
    "python": "runs a benchmark or a fit; the test checks that its module exists",
}
# A command with an argument that has one of these prefixes is parsed, but not run.
PARSE_ONLY_PREFIXES = {
    "DATA/": "the public data is not in the repository",
    "--ray": "a cluster is slow to start, and the tests of jobs/cluster.py start one",
}

ENDPOINT_URLS = ["http://localhost:8080/v1", "https://api.openai.com/v1"]
SERVICE_URL = "http://127.0.0.1:8000"
QUESTION, CORRECT, INCORRECT = "What is the capital of France?", "Paris", "Lyon"
# Enough distinct questions to calibrate on. The model gets one in ten wrong.
LABELLED_ROWS = [
    {"question": f"Quiz {n}: {QUESTION}", "answer": CORRECT if n % 10 else INCORRECT}
    | {"correct": n % 10 > 0}
    for n in range(60)
]
JUDGE_PROMPT = build_judge_prompt(QUESTION, CORRECT, [CORRECT])[0]["content"]
cached_embedder = cache(registry.HubEmbedder)


def generate_reply(messages):
    """Return the scripted model's reply. As a clarifier it always writes two clarifications."""
    prompt, last_message = messages[0]["content"], messages[-1]["content"]
    if "numbered list" in prompt:
        return "1. What is the capital of France today?\n2. What was the capital of Gaul?"
    if prompt == JUDGE_PROMPT:
        return "No" if "Peru" in last_message else "Yes"
    return INCORRECT if "Gaul" in last_message else CORRECT


def write_inputs(page):
    """Write the input files that the page's examples assume."""
    turn = {"role": "user", "content": QUESTION}
    recorded = [row | {"samples": [CORRECT] * 4} for row in LABELLED_ROWS]
    table = pd.DataFrame(recorded)
    table.to_csv("labelled.csv", index=False)
    write_lines(Path("labelled.jsonl"), recorded)
    for name in ("logs.csv", "new.csv", "in.csv"):
        table[:2][["question"]].to_csv(name, index=False)
    table[:2].rename(columns={"question": "prompt"}).to_excel("logs.xlsx", index=False)
    write_lines(
        Path("runs.jsonl"),
        [{"inputs": {"query": QUESTION}, "outputs": {"text": CORRECT}, "samples": [CORRECT] * 4}],
    )
    output = {"content": CORRECT, "docs": [{"page_content": "Paris is the capital of France."}]}
    trace = {"input": json.dumps({"messages": [turn]}), "output": json.dumps(output)}
    pd.DataFrame([trace]).to_csv("traces.csv", index=False)

    request = {"custom_id": "1", "method": "POST", "url": "/v1/chat/completions"}
    write_lines(Path("requests.jsonl"), [request | {"body": {"messages": [turn], "n": 5}}])
    choices = [{"index": n, "message": {"role": "assistant", "content": CORRECT}} for n in range(5)]
    response = {"status_code": 200, "body": {"choices": choices}}
    write_lines(Path("output.jsonl"), [{"custom_id": "1", "response": response}])
    Path("errors.jsonl").touch()

    questions = [(QUESTION, CORRECT), ("What is the capital of Peru?", "Lima")]
    write_lines(Path("NQ-open.dev.jsonl"), [{"question": q, "answer": [a]} for q, a in questions])
    items = [
        {"question_id": n, "question": q, "gt_answers": [a], "is_ambig": n > 0}
        for n, (q, a) in enumerate(questions)
    ]
    for name in ("AmbigQA.json", "AmbigInst.json", "TriviaQA.json"):
        Path(name).write_text(json.dumps(items))

    if page.name == "rag.md":
        passages = {"passages": ["Paris is the capital of France."]}
        write_lines(Path("labelled.jsonl"), [row | passages for row in LABELLED_ROWS])


class PageRunner:
    """Runs a page's blocks, and performs the manual steps that its prose describes."""

    def __init__(self, endpoint):
        self.endpoint, self.namespace = endpoint, {}
        self.service_url, self.service_stack = None, ExitStack()
        self.sampler = fakes.Sampler(lambda request, _: generate_reply(request.messages))

    def run_block(self, block):
        text = block.text.replace(SERVICE_URL, self.service_url or SERVICE_URL)
        for url in ENDPOINT_URLS:
            text = text.replace(url, self.endpoint.url)
        if block.file:
            self.write_file(Path(block.file), text)
            return
        assert block.language in ("sh", "python"), f"name this file, or its language:\n{text}"
        for line in text.splitlines():
            if line.partition(" ")[0] not in SKIPPED_PROGRAMS:
                for url in re.findall(r"https?://[\w.:-]+", line):
                    assert url in (self.service_url, self.endpoint.url.removesuffix("/v1")), line
        for module in re.findall(r"python -m ([\w.]+)", text):
            assert (ROOT / f"{module.replace('.', '/')}.py").exists(), module
        request_count = self.count_requests()
        if block.language == "python":
            output = run_python(text, self.namespace)
        else:
            output = run_shell(text, self.invoke_command, PROGRAMS, SKIPPED_PROGRAMS)
        if block.output and request_count == self.count_requests():
            assert matches_output(block.output, output), f"the actual output is:\n{output}"

    def count_requests(self):
        return len(self.sampler.seen) + len(self.endpoint.requests)

    def write_file(self, path, text):
        """Write a file that the page shows. A table of labels gets the rest of its rows."""
        path.write_text(text, "utf-8")
        if text.startswith("question,answer,correct\n"):
            with path.open("a", newline="") as file:
                csv.writer(file).writerows(row.values() for row in LABELLED_ROWS)

    def invoke_command(self, arguments):
        if any(argument.startswith(tuple(PARSE_ONLY_PREFIXES)) for argument in arguments):
            get_command(app).commands[arguments[0]].make_context(arguments[0], arguments[1:])
            return
        if "--batch-in" in arguments:
            self.send_batch()
        if "labelled.jsonl" in arguments:
            rows = read_lines(Path("labelled.jsonl").read_text("utf-8"))
            labelled = [row | {"correct": row["answer"] == CORRECT} for row in rows]
            write_lines(Path("labelled.jsonl"), labelled)
        assert not app(arguments, standalone_mode=False), f"some records failed: {arguments}"

    def send_batch(self):
        """Execute the requests in batch.jsonl, as a provider's Batch API would."""
        results = []
        for line in read_lines(Path("batch.jsonl").read_text("utf-8")):
            status, _, text = fetch(f"{self.endpoint.url}/chat/completions", line["body"])
            response = {"status_code": status, "body": json.loads(text)}
            results.append({"custom_id": line["custom_id"], "response": response})
        write_lines(Path("results.jsonl"), results)

    def start_service(self, options, host, port, policy):
        """Replace the running service, on a free port. With --shadow, also send it traffic."""
        self.service_stack.close()
        self.service_url, _ = self.service_stack.enter_context(run_service(options, **vars(policy)))
        if policy.shadow:
            for row in LABELLED_ROWS:
                messages = [{"role": "user", "content": row["question"]}]
                metadata = {"reply": row["answer"]}
                request = {"model": "my-model", "messages": messages, "metadata": metadata}
                assert fetch(f"{self.service_url}/v1/chat/completions", request)[0] == 200
            wait_until(lambda: policy.log.read_text("utf-8").count("\n") == len(LABELLED_ROWS))


@pytest.fixture
def page_runner(endpoint, tmp_path, monkeypatch):
    page_runner = PageRunner(endpoint)
    # Sample requests omit the client's `metadata`, so it can select the client's reply alone.
    endpoint.reply = lambda request, _: (
        request.get("metadata", {}).get("reply") or generate_reply(request["messages"])
    )

    class DefaultModel:
        name = identity = "scripted"

        def __init__(self, *_):
            self.sample = page_runner.sampler.sample

    monkeypatch.setattr(registry, "LocalSampler", DefaultModel)
    monkeypatch.setattr(registry, "HubEmbedder", cached_embedder)
    monkeypatch.setattr(server, "run_service", page_runner.start_service)
    monkeypatch.chdir(tmp_path)
    with page_runner.service_stack:
        yield page_runner


@pytest.mark.integration
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_the_examples_work(page, page_runner):
    blocks = parse_blocks(page.read_text("utf-8"))
    assert blocks
    write_inputs(page)
    for block in blocks:
        page_runner.run_block(block)


@pytest.mark.integration
@pytest.mark.parametrize(
    ("example", "expected_error"),
    [
        ("```sh\neigendoubt score in.csv --no-such-option\n```", "No such option"),
        ("```sh\neigendoubt eval DATA/rows.jsonl --no-such-option\n```", "No such option"),
        ("```sh\nunlisted-program\n```", "script failed"),
        ("```sh\npython -m benchmarks.missing\n```", "benchmarks.missing"),
        ("```sh\necho risk=0.88\n```\n\n```\nrisk=0.70\n```", "actual output"),
        ("```python\nprint('answer')\n```\n\n```text\nabstain\n```", "actual output"),
    ],
)
def test_a_broken_example_fails(example, expected_error, page_runner):
    [block] = parse_blocks(example)
    with pytest.raises(Exception, match=expected_error):
        page_runner.run_block(block)

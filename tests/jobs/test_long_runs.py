"""The command on files and pipes: interruption, resumption and errors."""

import os
import select
import signal
import subprocess

import pytest
from support.fakes import labelled_records
from support.in_process import invoke_command
from support.programs import COMMAND, read_lines, run_command, wait_until, write_lines

from eigendoubt import read

QUESTIONS = [f"question {number}?" for number in range(300)]


@pytest.fixture
def make_arguments(tmp_path, endpoint, request):
    questions = getattr(request, "param", QUESTIONS)
    source = write_lines(tmp_path / "in.jsonl", [{"question": q, "id": 1} for q in questions])
    options = ["--model", "mock", "--base-url", endpoint.url, "--no-cache", "--methods", "snne"]
    return lambda name="out.jsonl": ["score", str(source), "-o", str(tmp_path / name), *options]


def assert_complete(path, questions=QUESTIONS):
    rows = list(read(path))
    assert [row["question"] for row in rows] == questions
    assert all(text.startswith(row["question"]) for row in rows for text in row["samples"])
    assert not list(path.parent.glob("*.partial*"))


@pytest.mark.integration
@pytest.mark.parametrize(
    ("signal_number", "name"), [(signal.SIGKILL, "out.jsonl"), (signal.SIGINT, "out.xlsx")]
)
def test_an_interrupted_run_resumes(make_arguments, endpoint, tmp_path, signal_number, name):
    endpoint.delay = 0.05
    process = subprocess.Popen([*COMMAND, *make_arguments(name)], stderr=subprocess.PIPE)
    wait_until(lambda: len(endpoint.requests) > 300)
    process.send_signal(signal_number)
    assert b"Traceback" not in process.communicate()[1]
    assert (
        "other settings" in invoke_command(*make_arguments(name), "--samples", 5, status=2).stderr
    )
    assert "already done" in invoke_command(*make_arguments(name)).stderr
    assert len(endpoint.requests) <= 600 + 2 * 64
    assert_complete(tmp_path / name)


@pytest.mark.integration
@pytest.mark.parametrize("max_file_bytes", [150_000, 260_000])
def test_a_full_disk_loses_nothing(make_arguments, endpoint, tmp_path, max_file_bytes):
    resource = pytest.importorskip("resource")
    output = run_command(
        *make_arguments(),
        status=2,
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)
        ),
    )
    assert "repeat the command to resume" in output.stderr
    assert "already done" in invoke_command(*make_arguments()).stderr
    assert_complete(tmp_path / "out.jsonl")


@pytest.mark.parametrize("make_arguments", [QUESTIONS[:10]], indirect=True)
@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_only_failed_rows_are_retried(make_arguments, endpoint, tmp_path, name):
    default_reply = endpoint.reply
    endpoint.reply = lambda request, number: (
        default_reply(request, number) * ("question 7?" not in str(request))
    )
    assert "1 failed" in invoke_command(*make_arguments(name), status=1).stderr
    endpoint.reset()
    assert (
        "1 records to score (0 unusable): 2 requests"
        in invoke_command(*make_arguments(name), "--dry-run").stdout
    )
    invoke_command(*make_arguments(name))
    invoke_command(*make_arguments(name))
    assert len(endpoint.requests) == 2
    assert_complete(tmp_path / name, QUESTIONS[:10])


def test_no_other_file_is_destroyed(tmp_path):
    source = write_lines(tmp_path / "in.jsonl", labelled_records(3))
    expected, output_path = source.read_bytes(), tmp_path / "out.csv"
    (tmp_path / "link.jsonl").symlink_to(source)
    invoke_command("score", source, "-o", tmp_path / "link.jsonl", "--overwrite", status=2)
    output_path.write_text("my,notes\n")
    for arguments in (["score", "-o"], ["eval", "--report"], ["calibrate", "-o"]):
        assert "--overwrite" in invoke_command(*arguments, output_path, source, status=2).stderr
    assert (source.read_bytes(), output_path.read_text()) == (expected, "my,notes\n")
    invoke_command("score", source, "-o", output_path, "--overwrite")
    write_lines(source, labelled_records(3, seed=1))
    assert (
        "not from this input" in invoke_command("score", source, "-o", output_path, status=2).stderr
    )


@pytest.mark.integration
def test_a_pipe_gets_each_result_before_it_sends_the_next_record():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*COMMAND, "score", "-", "--methods", "snne"], **pipes) as process:
        process.stdin.write(b'{"question": "Q", "samples": ["x", "x"]}\n')
        assert select.select([process.stdout], [], [], 60)[0]
        assert b'"snne"' in process.stdout.readline()


@pytest.mark.integration
def test_standard_input_and_output():
    output = run_command(
        "score",
        "-",
        "--methods",
        "snne",
        input='{"question": "Q", "samples": ["x", "x"]}\n[1]\n',
        status=1,
    )
    assert [row.get("error") for row in read_lines(output.stdout)] == [
        None,
        "line 2: a record must be a JSON object",
    ]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["score", "absent.jsonl"], "cannot read absent.jsonl"),
        (["score", "-", "--methods", "rus"], "Did you mean rsu?"),
        (["ask", "Q?", "--set", "rsu.alpha=-1"], "alpha must be above 0"),
        (["ask", "Q?", "--model", "./no/such/directory"], "cannot load the model"),
        (["serve", "--host", "0.0.0.0"], "EIGENDOUBT_SERVE_KEY"),
    ],
)
def test_a_usage_error_is_one_line(arguments, cause):
    [line] = run_command(*arguments, status=2, input="").stderr.splitlines()
    assert cause in line


def test_a_ray_client_address_is_rejected(make_arguments):
    assert (
        "--ray auto"
        in invoke_command(*make_arguments(), "--ray", "ray://127.0.0.1:1", status=2).stderr
    )


@pytest.mark.integration
def test_redirected_output_is_utf8_under_cp1252(endpoint):
    endpoint.reply = lambda *_: "東京"
    arguments = ["--model", "mock", "--base-url", endpoint.url, "--methods", "snne"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    stdout = run_command("ask", "Q?", *arguments, env=environment, encoding="utf-8").stdout
    assert "東京" in stdout
    assert "█" in stdout

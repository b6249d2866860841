"""Running the `eigendoubt` command and external programs, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

import pytest

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NLI_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
EMBEDDER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_MODEL_OPTIONS = ["--nli", NLI_MODEL, "--embedder", EMBEDDER_MODEL]
COMMAND = [sys.executable, "-m", "eigendoubt"]


def require_program(program):
    if path := shutil.which(program):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def run_command(*arguments, status=0, **options):
    process = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.01)
    return value


def fetch(url, body=None, **headers):
    """Return the status, headers and text of one response, even for an error status."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, data, headers))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, response.read().decode()


@contextmanager
def run_server(arguments, **options):
    """Start a server that has --port and /health, and yield its URL and process."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    process = subprocess.Popen([*map(str, arguments), "--port", str(port)], **options)

    def is_ready():
        assert process.poll() is None, "the server exited"
        try:
            return fetch(f"{url}/health")[0] == 200
        except OSError:
            return False

    try:
        wait_until(is_ready)
        yield url, process
    finally:
        process.kill()
        process.wait()


def run_llama_server(program, weights, slots=4, context=8192):
    arguments = [program, "-m", weights, "--host", "127.0.0.1", "-np", slots, "-c", context]
    return run_server(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

"""No call hangs after `close` or after a fork."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.blocking import BlockingEntailer
from support.programs import wait_until

from eigendoubt import DoubtError

SMALL_RECORD = {"question": "Q?", "samples": ["a", "b", "c"]}


def test_closed_doubt_raises(make_doubt):
    doubt = make_doubt()
    unstarted, started = (
        doubt.score([SMALL_RECORD], "snne"),
        doubt.score([SMALL_RECORD] * 500, "snne"),
    )
    next(started)
    doubt.close()
    for use in (lambda: list(unstarted), lambda: list(started), lambda: doubt.ask(**SMALL_RECORD)):
        with pytest.raises(DoubtError, match="is closed"):
            use()


@pytest.mark.parametrize("call", ["ask", "aask"])
def test_close_raises_in_a_waiting_caller(make_doubt, call):
    doubt = make_doubt(nli=(nli := BlockingEntailer()))
    calls = {
        "ask": lambda: doubt.ask(**SMALL_RECORD, methods="deg"),
        "aask": lambda: asyncio.run(doubt.aask(**SMALL_RECORD, methods="deg")),
    }
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(calls[call])
        wait_until(lambda: nli.batches)
        doubt.close()
        nli.unblock.set()
        with pytest.raises(DoubtError, match="is closed"):
            waiting.result()


FORK_SCRIPT = """
import os, signal, sys
from eigendoubt import Doubt, DoubtError

class Embedder:
    identity = "lengths"
    def embed(self, texts):
        return [[1, len(text)] for text in texts]

doubt = Doubt(model="mock", base_url=sys.argv[1], embedder=Embedder(), cache=True, timeout=10)
if sys.argv[2]:
    doubt.ask("Before?", methods=sys.argv[2])
if not os.fork():
    signal.alarm(20)
    try:
        print(len(doubt.ask("Child?", methods="seu").samples))
    except DoubtError as error:
        print(error)
    sys.exit()
assert os.wait()[1] == 0
print(len(doubt.ask("Parent?", methods="seu").samples))
"""


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.parametrize(
    ("methods_before_fork", "expected"), [("", "10"), ("snne", "10"), ("seu", "forked")]
)
def test_a_fork_works_unless_a_model_has_run(endpoint, methods_before_fork, expected):
    program = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORK_SCRIPT]
    process = subprocess.run(
        [*program, endpoint.url, methods_before_fork], capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    child, parent = process.stdout.splitlines()
    assert expected in child
    assert parent == "10"

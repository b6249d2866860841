"""The output of `ask`."""

import json
import re

import pytest
from support.error_spans import ErrorSpanChecker
from typer.testing import CliRunner

from eigendoubt.cli import app
from eigendoubt.models import registry

PASSAGES = ["Returns are accepted for 30 days.", "Shipping is free."]
REVERSE_VIDEO = re.compile(r"\x1b\[(?:\d+;)*7(?:;\d+)*m(.*?)\x1b\[0m")


@pytest.fixture
def invoke_ask(monkeypatch):
    monkeypatch.setattr(registry, "TrainedChecker", lambda *_: ErrorSpanChecker())

    def invoke_command(answer, *flags, env=None):
        arguments = ["ask", "What is the policy?", "--answer", answer, *flags]
        arguments += [argument for passage in PASSAGES for argument in ("--passage", passage)]
        return CliRunner().invoke(app, arguments, env=env, catch_exceptions=False).stdout

    return invoke_command


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Returns are accepted for 90 days.", ["90 days"]),
        ("Shipping is free 🚲. Returns are accepted for 90 days.", ["90 days"]),
        ("Returns are accepted for 30 days.", []),
    ],
)
def test_error_spans_are_highlighted(invoke_ask, answer, expected):
    claims = json.loads(invoke_ask(answer, "--json"))["claims"]
    assert [answer[slice(*span)] for claim in claims for span in claim["error_spans"]] == expected
    output = invoke_ask(answer, env={"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None})
    assert REVERSE_VIDEO.findall(output) == expected


def test_highlighting_leaves_the_answer_unchanged_in_a_pipe(invoke_ask):
    answer = "Returns are accepted for 90 days."
    assert invoke_ask(answer).splitlines()[0].split() == ["Answer", *answer.split()]


def test_a_miscited_claim_is_reported(invoke_ask):
    answer = "Returns are accepted for 30 days [2]."
    result = json.loads(invoke_ask(answer, "--json"))
    assert (result["verdict"], result["cause"]) == ("abstain", "miscited")
    assert result["reason"] in " ".join(invoke_ask(answer).split())

"""The options of `serve`."""

import pytest
from typer.testing import CliRunner

from eigendoubt.cli import app
from eigendoubt.errors import SetupError
from eigendoubt.service import server


@pytest.fixture
def invoke_serve(monkeypatch):
    """A function that runs `serve` up to start-up, and returns the `Doubt` options and policy."""
    calls = []
    monkeypatch.setattr(server, "run_service", lambda *arguments: calls.append(arguments))

    def invoke_command(*flags):
        CliRunner().invoke(app, ["serve", *flags], catch_exceptions=False)
        options, _, _, policy = calls.pop()
        return options, policy

    return invoke_command


@pytest.mark.parametrize(
    ("flags", "expected"), [([], True), (["--gate-tools"], True), (["--no-gate-tools"], False)]
)
def test_tool_calls_are_gated_by_default(invoke_serve, flags, expected):
    _, policy = invoke_serve("--gate", *flags)
    assert policy.gate_tools is expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gate-tools"], "^--gate-tools requires --gate"),
        (["--no-gate-tools"], "^--no-gate-tools requires --gate"),
        (["--refusal", "No."], "^--refusal requires --gate"),
        (["--gate", "--refusal", " "], "^--refusal must not be blank"),
        (["--gate", "--shadow"], "^--shadow cannot be combined with --gate"),
    ],
)
def test_an_option_that_would_have_no_effect_is_an_error(invoke_serve, flags, message):
    with pytest.raises(SetupError, match=message):
        invoke_serve(*flags)


def test_a_boolean_setting_is_passed_only_if_specified(invoke_serve):
    assert invoke_serve()[0] == {}
    assert invoke_serve("--escalate")[0] == {"escalate": True}


def test_a_boolean_setting_has_no_default_or_negation_in_the_help():
    help_text = " ".join(CliRunner().invoke(app, ["serve", "--help"]).output.split())
    assert " --escalate " in help_text
    assert ("--no-escalate" in help_text, "[default: False]" in help_text) == (False, False)

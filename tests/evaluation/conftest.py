import pytest
from typer.testing import CliRunner

from eigendoubt.cli import app


@pytest.fixture
def invoke_command():
    """Return a function that runs the command in this process and returns its stdout."""

    def invoke(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke

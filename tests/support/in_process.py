"""Running the command in the test's own process, where fakes apply."""

import io
import logging
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from eigendoubt import cli


def invoke_command(*arguments, status=0):
    """Like `run_command`, without the cost of a new interpreter."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        patch("sys.argv", ["eigendoubt", *map(str, arguments)]),
        patch("gc.freeze"),
        patch("gc.set_threshold"),
        patch.object(logging.getLogger("eigendoubt"), "handlers", []),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as exit_info,
    ):
        cli.main()
    output = SimpleNamespace(
        stdout=stdout.buffer.getvalue().decode(), stderr=stderr.buffer.getvalue().decode()
    )
    assert exit_info.value.code == status, output.stderr
    return output

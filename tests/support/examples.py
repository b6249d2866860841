"""Parsing and executing the code blocks of a documentation page."""

import contextlib
import io
import re
import shutil
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from .programs import require_program

FENCED_BLOCK = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
DECIMAL = re.compile(r"\d+\.\d+")
# A real shell runs each block, but forwards `eigendoubt` to the test process, where the models stay
# loaded. A process per command would spend ten seconds on imports and model loading.
SHELL_PRELUDE = """
set -eo pipefail
eigendoubt() {
    printf '%s\\0' "$@" > "$IPC_DIRECTORY/arguments"
    case " $* " in *" - "*) cat ;; esac > "$IPC_DIRECTORY/input"
    echo >&"$SOCKET"
    read -r -u "$SOCKET"
    cat "$IPC_DIRECTORY/output"
}
"""


@dataclass
class Block:
    language: str
    file: str  # The name after the language, for a block that shows an input file.
    text: str
    output: str | None = None  # The expected output: a plain-text block that follows directly.


def parse_blocks(page):
    blocks, end = [], 0
    for match in FENCED_BLOCK.finditer(page):
        language, _, file = match[2].partition(" ")
        if language in ("", "text") and blocks and not page[end : match.start()].strip():
            blocks[-1].output = match[3]
        else:
            blocks.append(Block(language, file, match[3]))
        end = match.end()
    return blocks


def run_python(text, namespace):
    """Return the code's output. `namespace` persists between the blocks of a page."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(text, namespace)
    return output.getvalue()


def run_shell(text, invoke_command, programs, skipped):
    """Return the script's output. Each `eigendoubt` command calls `invoke_command(arguments)`.

    Only `programs` are on the PATH, and `skipped` programs are no-ops.
    """
    parent_socket, child_socket = socket.socketpair()
    with parent_socket, child_socket, tempfile.TemporaryDirectory() as path:
        directory = Path(path)
        for program in {"cat"} | {word for word in programs if re.search(rf"\b{word} ", text)}:
            (directory / program).symlink_to(require_program(program))
        script = SHELL_PRELUDE + "".join(f"{program}() {{ :; }}\n" for program in skipped) + text
        with (directory / "shell_output").open("w") as shell_output:
            shell = subprocess.Popen(
                [shutil.which("bash"), "-c", script],
                env={"PATH": path, "IPC_DIRECTORY": path, "SOCKET": str(child_socket.fileno())},
                pass_fds=[child_socket.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=shell_output,
            )
        child_socket.close()
        try:
            while parent_socket.recv(1):
                arguments = (directory / "arguments").read_text("utf-8").split("\0")[:-1]
                with (
                    (directory / "input").open() as stdin,
                    (directory / "output").open("w", encoding="utf-8") as stdout,
                    patch.multiple("sys", stdin=stdin, stdout=stdout),
                ):
                    invoke_command(arguments)
                parent_socket.send(b"\n")
        finally:
            parent_socket.close()  # Unblocks a shell that is waiting for a reply.
            shell.wait()
        assert shell.returncode == 0, f"the script failed:\n{text}"
        return (directory / "shell_output").read_text("utf-8")


def matches_output(expected, actual):
    """Return whether the texts are equal, ignoring whitespace and CPU-dependent rounding."""
    texts = (expected, actual)
    words = [DECIMAL.sub("#", text).split() for text in texts]
    pairs = zip(*map(DECIMAL.findall, texts), strict=True)
    return words[0] == words[1] and all(abs(float(a) - float(b)) < 0.025 for a, b in pairs)

"""The command line. Heavy modules are imported lazily, so that `--help` is fast."""

import gc
import io
import logging
import os
import sys

import typer

from ..errors import DoubtError
from .commands import register_commands
from .terminal_text import sanitize_text

ERROR_EXIT_STATUS = 2
INTERRUPT_EXIT_STATUS = 130

app = typer.Typer(
    help="Know when to trust a language model's answer: answer, clarify or abstain.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Its tracebacks print local variables, which may be API keys.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
register_commands(app)


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from .progress import print_message

        print_message(f"note: {record.getMessage()}")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected output is cp1252 on Windows.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    logging.getLogger("eigendoubt").addHandler(_NoteHandler())
    # At the default threshold, garbage collection takes a fifth of a short run.
    gc.set_threshold(50_000)
    exit_status = 0
    try:
        app(prog_name="eigendoubt")
    except SystemExit as system_exit:
        exit_status = int(system_exit.code or 0)
    except (DoubtError, OSError) as error:
        print(f"error: {sanitize_text(str(error))}", file=sys.stderr)
        exit_status = ERROR_EXIT_STATUS
    if exit_status == INTERRUPT_EXIT_STATUS:  # Do not wait for a model to finish its batch.
        sys.stderr.flush()
        os._exit(exit_status)
    gc.freeze()  # Skips the full collection at interpreter shutdown.
    sys.exit(exit_status)

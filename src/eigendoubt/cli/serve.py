"""The `serve` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..errors import SetupError, require_extra
from ..limits import MAX_PENDING_RECORDS
from .shared_options import Options


def start_service(
    options: Options,
    host: Annotated[str, Option(help="Beyond loopback, set EIGENDOUBT_SERVE_KEY.")] = "127.0.0.1",
    port: int = 8000,
    check_ambiguity: Annotated[
        bool, Option("--check-ambiguity", help="The proxy also looks for ambiguous questions.")
    ] = False,
    gate: Annotated[
        bool, Option("--gate", help="The proxy withholds doubtful and unchecked replies.")
    ] = False,
    gate_tools: Annotated[
        bool | None,
        Option(
            "--gate-tools/--no-gate-tools",
            help="Whether the gate withholds doubtful tool calls. [default: it does]",
        ),
    ] = None,
    refusal: Annotated[
        str | None, Option(metavar="TEXT", help="The text that replaces a withheld reply.")
    ] = None,
    shadow: Annotated[
        bool, Option("--shadow", help="The proxy replies at once, and judges afterwards.")
    ] = False,
    log: Annotated[
        Path | None,
        Option(metavar="FILE", help="Append each judged or gated exchange as a record."),
    ] = None,
    grounded: Annotated[
        bool,
        Option(
            "--grounded",
            help="Check replies against system and tool messages; sample only with --samples.",
        ),
    ] = False,
    max_pending: Annotated[
        int, Option(min=1, help="Records in progress before a 429.")
    ] = MAX_PENDING_RECORDS,
) -> None:
    """Start the API, the OpenAI-compatible proxy and the page."""
    if gate_tools is not None and not gate:
        raise SetupError(f"{'--gate-tools' if gate_tools else '--no-gate-tools'} requires --gate")
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require_extra(module, "serve")
    from ..service.policy import Policy
    from ..service.server import run_service

    policy = Policy(
        check_ambiguity=check_ambiguity,
        gate=gate,
        gate_tools=gate_tools is not False,
        refusal=refusal,
        shadow=shadow,
        log=log,
        grounded=grounded,
        max_pending=max_pending,
    )
    run_service(options, host, port, policy)

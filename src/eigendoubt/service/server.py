"""Start-up and graceful shutdown."""

import asyncio
import os
import signal
import socket
import sys
import threading
from typing import Any

import uvicorn

from ..client import Doubt
from ..errors import SetupError
from .middleware import RequestMiddleware, is_loopback
from .policy import Policy
from .routes import create_app
from .shared_state import Service
from .unnamed import with_model

EXIT_TIMEOUT_SECONDS = 2
KEEP_ALIVE_SECONDS = 75  # Longer than the idle timeouts of clients and load balancers.
# While the engine's thread computes, each step of the server waits this long for the GIL.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005


def run_service(options: dict[str, Any], host: str, port: int, policy: Policy) -> None:
    api_key = os.environ.get("EIGENDOUBT_SERVE_KEY", "").strip() or None
    if not api_key and not is_loopback(host):
        raise SetupError(f"to listen on {host or 'every address'}, set EIGENDOUBT_SERVE_KEY")
    with Doubt(**with_model(options)) as doubt:
        listener = create_listener(host, port)
        # uvicorn re-raises the signal after draining, but a graceful shutdown should exit with 0.
        signal.signal(signal.SIGTERM, lambda *_: None)
        sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
        service = Service(doubt.engine, policy)
        asyncio.run(serve_requests(service, create_server(service, api_key), listener))
        # All responses are sent and logged, but a model may still run for a disconnected client.
        exit_timer = threading.Timer(EXIT_TIMEOUT_SECONDS, os._exit, [0])
        exit_timer.daemon = True
        exit_timer.start()


def create_listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SetupError(f"cannot listen on {host}:{port}: {error}") from None
    # Accepted sockets inherit this. Without it, each response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(service: Service, api_key: str | None) -> uvicorn.Server:
    config = uvicorn.Config(
        RequestMiddleware(create_app(service), api_key, service.metrics),
        access_log=False,  # Request paths can contain users' text.
        log_level="warning",
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    return uvicorn.Server(config)


async def serve_requests(service: Service, server: uvicorn.Server, listener: socket.socket) -> None:
    """Serve until `server.should_exit`, and load the models concurrently."""
    host, port = listener.getsockname()[:2]
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"

    async def load_models() -> None:
        print(f"Listening on {url}; loading the models.", file=sys.stderr, flush=True)
        try:
            await service.load_models()
        except Exception:
            server.should_exit = True
            raise
        print(f"Ready: open {url}", file=sys.stderr, flush=True)

    load_task = asyncio.create_task(load_models())
    try:
        await server.serve([listener])
    finally:
        await service.close()
    if not load_task.cancel():
        load_task.result()

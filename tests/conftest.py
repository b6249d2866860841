import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from support import fakes
from support.endpoint import Endpoint
from support.programs import CHAT_MODEL, require_program, run_llama_server

from eigendoubt import Doubt
from eigendoubt.models import registry
from eigendoubt.models.endpoint import connection

KNOWN_MISSES = set(Path(__file__).with_name("known_misses.txt").read_text("utf-8").splitlines())
INTEGRATION_FIXTURES = {"default_model_doubt", "llama", "browser"}
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")
registry.HubEntailer = cache(registry.HubEntailer)  # Each real model is loaded once.
registry.TrainedChecker = cache(registry.TrainedChecker)
for name in list(os.environ):
    if name.startswith(("EIGENDOUBT_", "OPENAI_")):
        del os.environ[name]


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENDOUBT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(connection, "INITIAL_BACKOFF_SECONDS", 0.002)


@pytest.fixture(autouse=True)
def fake_checker(request, monkeypatch):
    """Replaces the trained checker in this process, unless the test is marked `integration`."""
    checker = fakes.Checker()
    if not request.node.get_closest_marker("integration"):
        monkeypatch.setattr(registry, "TrainedChecker", lambda *_: checker)
    return checker


def pytest_collection_modifyitems(items):
    for item in items:
        if INTEGRATION_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.integration)
        if item.nodeid in KNOWN_MISSES:
            item.add_marker(pytest.mark.xfail(reason="a known miss of the shipped checker"))


@pytest.fixture(scope="session")
def running_endpoint():
    server = Endpoint()
    yield server
    server.close()


@pytest.fixture
def endpoint(running_endpoint):
    running_endpoint.reset()
    return running_endpoint


@pytest.fixture
def make_doubt():
    """A `Doubt` with fake encoders, unless others are given."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            Doubt(**{"embedder": fakes.Embedder(), "nli": fakes.Entailer()} | options)
        )


@pytest.fixture(scope="session")
def default_model_doubt():
    """A `Doubt` with the default models, which load on first use."""
    with Doubt() as doubt:
        yield doubt


@pytest.fixture
def make_remote_doubt(make_doubt, endpoint):
    return lambda **options: make_doubt(**{"model": "mock", "base_url": endpoint.url} | options)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    program = require_program("llama-server")
    from support.gguf_file import convert_to_gguf

    weights = tmp_path_factory.mktemp("llama") / "model.gguf"
    convert_to_gguf(CHAT_MODEL, str(weights))
    with run_llama_server(program, weights) as (url, _):
        yield f"{url}/v1"
    weights.unlink()


@pytest.fixture
def browser():
    program = require_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])

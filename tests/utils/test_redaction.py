"""Each source of a secret, tested against each output."""

import json
import logging
import socket
import threading
from base64 import b64encode

import pytest
from support.fakes import labelled_records

from eigendoubt import DoubtError
from eigendoubt.service.http import HttpError
from eigendoubt.service.upstream import RemoteUpstream

SECRET = "hunter2-Zq/9"
URL_ENCODED_SECRET = "hunter2-Zq%2F9"
SECRET_FRAGMENTS = ["hunter2", b64encode(f"me:{SECRET}".encode()).decode()[:16]]


def configure_secret(source, url, monkeypatch):
    """Return the `Doubt` options that supply the secret through `source`."""
    if source == "key":
        monkeypatch.setenv("EIGENDOUBT_MODEL_KEY", SECRET)
    nested = {"data_sources": [{"parameters": {"authentication": {"key": SECRET}}}]}
    return {
        "key": {},
        "header": {"headers": {"api-key": SECRET}},
        "password": {"base_url": url.replace("//", f"//me:{URL_ENCODED_SECRET}@")},
        "query": {"base_url": f"{url}?sig={URL_ENCODED_SECRET}"},
        "body": {"extra_body": {"api_key": SECRET}},
        "nested body": {"extra_body": nested},
        "url in body": {
            "extra_body": {"search": [f"https://me:{URL_ENCODED_SECRET}@search.invalid/x"]}
        },
        "bearer in body": {"extra_body": {"x": {"y": f"Bearer {SECRET}"}}},
    }[source]


def assert_no_secret(*outputs):
    text = " ".join(map(str, outputs))
    assert not [fragment for fragment in SECRET_FRAGMENTS if fragment in text]


@pytest.mark.parametrize(
    "source",
    ["key", "header", "password", "query", "body", "nested body", "url in body", "bearer in body"],
)
def test_no_output_contains_the_secret(
    make_remote_doubt, endpoint, monkeypatch, tmp_path, caplog, source
):
    caplog.set_level(logging.DEBUG, "eigendoubt")
    doubt = make_remote_doubt(
        cache=tmp_path / "c", **configure_secret(source, endpoint.url, monkeypatch)
    )
    succeeded = doubt.ask("Q?", methods="snne")
    doubt.calibrate(labelled_records(40), max_error=0.5).save(tmp_path / "gate.json")
    sent = json.dumps(
        [endpoint.headers[0], endpoint.requests[0], source == "query" and URL_ENCODED_SECRET]
    )
    assert any(fragment in sent for fragment in SECRET_FRAGMENTS)

    echo = json.dumps({"error": {"message": sent[-350:], "sent": sent}}).replace("/", "\\/")
    echo_headers = {"error": {"message": endpoint.headers[0].get("Authorization", "none")}}
    errors = []
    for status, body in [(400, echo), (500, echo), (401, echo), (400, echo_headers)]:
        endpoint.script = [(status, body, {})] * 99
        with pytest.raises(DoubtError) as raised:
            doubt.ask("Another?", methods="snne")
        errors.append(raised.value)
    endpoint.script = [(400, echo, {})] * 99
    [failed] = doubt.score(["A third?"], "snne")

    async def relay_request():
        upstream = RemoteUpstream(
            doubt.engine.models.get_sampler("model").model.connection, gated=False
        )
        try:
            async with upstream.open("POST", "/chat/completions", json={"messages": []}):
                pass
        finally:
            await upstream.close()

    with pytest.raises(HttpError) as raised:
        doubt.engine.loop.run_blocking(relay_request())
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert failed.error
    assert_no_secret(succeeded.to_dict(), failed.to_dict(), errors, raised.value.body)
    assert_no_secret(files, caplog.text, doubt.settings)


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_never_sees_the_key_nor_shows_its_password(make_doubt, monkeypatch, scheme):
    received = []

    def reject_connections(listener):
        while True:
            try:
                client, _ = listener.accept()
            except OSError:
                return
            with client:
                received.append(client.recv(65536).decode())
                client.sendall(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=reject_connections, args=[listener], daemon=True).start()
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        port = listener.getsockname()[1]
        monkeypatch.setenv("https_proxy", f"{scheme}me:{URL_ENCODED_SECRET}@127.0.0.1:{port}")
        monkeypatch.setenv("EIGENDOUBT_MODEL_KEY", "sk-the-key")
        doubt = make_doubt(model="m", base_url=f"https://127.0.0.1:{port}/v1")
        [result] = doubt.score(["Q?"], "snne")
    assert "407" in result.error
    assert received[0].startswith("CONNECT")
    assert "sk-the-key" not in "".join(received)
    assert_no_secret(result.to_dict())

"""Proxy and certificate settings."""

import sys

import truststore

from eigendoubt.models.endpoint.auth import create_tls_context, get_proxy_url


def test_proxy_url_is_read_from_the_environment(monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", "proxy.invalid:1")
    monkeypatch.setenv("no_proxy", "a.invalid:8443")
    assert get_proxy_url("https://a.invalid/v1") == "http://proxy.invalid:1"
    assert (
        get_proxy_url("https://a.invalid:8443/v1") is get_proxy_url("https://localhost/v1") is None
    )
    monkeypatch.setenv("all_proxy", "socks5://proxy.invalid:1")
    assert get_proxy_url("https://a.invalid/v1") is None


def test_the_keychain_is_trusted_on_macos(monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert isinstance(create_tls_context(), truststore.SSLContext)

"""An endpoint's API key, headers, proxy and trusted certificates."""

import os
import re
import ssl
import sys
from collections.abc import Mapping
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore

from ...errors import SetupError
from ...utils.redaction import redact_url

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def get_api_key(url: str, key_variable: str) -> str | None:
    """Read `key_variable`. Fall back to OPENAI_API_KEY only where OpenAI's client would send it."""
    key = os.environ.get(key_variable)
    parts = urlsplit(url)
    is_openai = (parts.scheme, parts.hostname) == ("https", "api.openai.com")
    if not key and (is_openai or redact_url(url) == redact_url(os.getenv("OPENAI_BASE_URL", ""))):
        key = os.environ.get(key_variable := "OPENAI_API_KEY")
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{key_variable} must contain only printable ASCII characters")
    return key or None


def validate_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return `headers` with title-case names. Errors omit names and values, which may be secret."""
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise SetupError("a --header name contains characters that HTTP does not allow")
        if not (isinstance(value, str) and value.isascii() and value.strip().isprintable()):
            raise SetupError("a --header value must be printable ASCII text")
    return {name.title(): value.strip() for name, value in headers.items()}


def get_proxy_url(url: str) -> str | None:
    """Return the environment's proxy for `url`. aiohttp's `trust_env` would also send ~/.netrc."""
    parts, proxies = urlsplit(url), getproxies()
    host = parts.hostname or ""
    if proxy_bypass(host) or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxy = proxies.get(parts.scheme)
    if not (proxy or host in LOOPBACK_HOSTS or proxies.get("all", "").startswith("socks")):
        proxy = proxies.get("all")  # aiohttp does not support SOCKS.
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def create_tls_context() -> ssl.SSLContext | None:
    """Return a context that trusts the macOS keychain, or None to use Python's default."""
    if sys.platform == "darwin" and not (os.getenv("SSL_CERT_FILE") or os.getenv("SSL_CERT_DIR")):
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return None

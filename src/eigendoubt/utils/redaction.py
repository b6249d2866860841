"""Finding credentials in URLs and request bodies, and removing them from output."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

SECRET_NAME = re.compile(
    r"key|token$|secret|passw|^pass$|pwd|auth|credential|cookie|signature|header|bearer|"
    r"connection.?string",
    re.IGNORECASE,
)
SECRET_VALUE = re.compile(r"(?:Bearer|Basic) \S{8}|sk-\S{8}")
URL = re.compile(r"[a-z][a-z0-9+.-]*://[^\s\[\]]+$", re.IGNORECASE)
MIN_SECRET_LENGTH = 4  # Redacting a shorter string would corrupt ordinary words.


def redact_url(url: str) -> str:
    """Return `url` without its user, password and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")


def redact_body(value: Any) -> Any:
    """Return a copy of a request body without its secrets, at any depth."""
    if isinstance(value, Mapping):
        return {name: redact_body(v) for name, v in value.items() if not SECRET_NAME.search(name)}
    if isinstance(value, list | tuple):
        return [redact_body(item) for item in value]
    if isinstance(value, str) and URL.match(value) and list(find_url_secrets(value)):
        return redact_url(value)
    return "***" if isinstance(value, str) and SECRET_VALUE.match(value) else value


def find_body_secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    """Yield the strings that `redact_body` removes. If `is_secret`, yield every string."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from find_body_secrets(item, is_secret or bool(SECRET_NAME.search(name)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_body_secrets(item, is_secret)
    elif isinstance(value, str):
        if is_secret or SECRET_VALUE.match(value):
            yield from (value, value.rpartition(" ")[2])
        if URL.match(value):
            yield from find_url_secrets(value)


def find_url_secrets(url: str) -> Iterator[str]:
    """Yield the password in `url`, its `Basic` header encoding, and the query values."""
    parts = urlsplit(url)
    if parts.username or parts.password:
        yield parts.password or parts.username or ""  # A lone username is a token.
        credentials = unquote(f"{parts.username}:{parts.password or ''}")
        for encoding in ("utf-8", "latin-1"):
            yield b64encode(credentials.encode(encoding, "replace")).decode().rstrip("=")
    yield from filter(None, (pair.partition("=")[2] for pair in parts.query.split("&")))


def redact_text(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret in `text` with ***, whether plain, URL-encoded or JSON-escaped."""
    plain = {variant for secret in secrets for variant in (secret, unquote(secret))}
    escaped = {json.dumps(secret)[1:-1] for secret in plain}
    variants = plain | escaped | {variant.replace("/", "\\/") for variant in escaped}
    variants |= {quote(secret, safe="") for secret in plain}
    for variant in sorted(variants, key=len, reverse=True):
        if len(variant) >= MIN_SECRET_LENGTH:
            text = text.replace(variant, "***")
    return text

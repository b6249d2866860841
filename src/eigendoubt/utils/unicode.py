"""Decoding, normalization and lone surrogates: the only module that chooses a codec."""

import re
import unicodedata

import regex

TEXT_ENCODING = "utf-8-sig"  # Decoding skips a byte-order mark; encoding writes one.
UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")  # As `errors="surrogateescape"` represents it.
# Sorting a run of combining marks takes quadratic time, and no language needs more than 30.
EXCESS_MARKS = regex.compile(r"(\p{M}{30})\p{M}++")


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, with or without a byte-order mark."""
    return data.decode(TEXT_ENCODING, errors)


def normalize_nfc(text: str) -> str:
    """Return `text` in Unicode's normalization form C."""
    return text if text.isascii() else unicodedata.normalize("NFC", EXCESS_MARKS.sub(r"\1", text))


def replace_surrogates(text: str) -> str:
    """Return `text` with "?" for each lone surrogate, which UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


def escape_surrogates(text: str) -> str:
    """Return `text` with a backslash escape for each lone surrogate."""
    return text.encode(errors="backslashreplace").decode()


def count_utf8_bytes(text: str) -> int:
    return len(replace_surrogates(text).encode())

"""The hash function for cache keys, job keys and seeds."""

import hashlib
import json


def compute_digest(*parts: object) -> bytes:
    """Hash `parts` as a JSON array, so that ("a b", "c") and ("a", "b c") differ."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.blake2b(text.encode(), digest_size=16).digest()

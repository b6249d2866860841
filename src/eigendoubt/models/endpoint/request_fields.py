"""Building chat request bodies, without the fields that an endpoint has rejected."""

import random
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from cachetools import FIFOCache

from ...schema.completion import Reply, Request
from ...utils.digest import compute_digest
from .chat_api import as_dict

TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
OPTIONAL_FIELDS = ("logprobs", "seed", "top_p", "temperature")
SEED_MODULUS = 2**31
SEED_STRIDE_PER_ATTEMPT = 2**20  # Choice i may use seed + i, so attempts need distant seeds.


class RequestBodyBuilder:
    def __init__(self, model: str, extra_body: Mapping[str, Any]) -> None:
        self.model, self.extra_body = model, extra_body
        self.rejected_fields: set[str] = set()  # Names, except for `temperature=VALUE`.
        self._unseeded_bodies: FIFOCache[bytes, None] = FIFOCache(4096)

    def get_explicit_fields(self, request: Request) -> dict[str, Any]:
        """Return the fields that the user or the caller set. These are never omitted."""
        fields = {**(request.form or {}), **self.extra_body}
        return {name: value for name, value in fields.items() if name != "seed"}

    def get_explicit_token_limit(self, request: Request) -> int | None:
        limits = map(self.get_explicit_fields(request).get, TOKEN_LIMIT_FIELDS)
        return next((limit for limit in limits if isinstance(limit, int)), None)

    def build(
        self, request: Request, attempt: int, omitted_fields: Collection[str]
    ) -> dict[str, Any]:
        """Return a body that differs from every other sample's, so that no cache can replay it."""
        rejected = self.rejected_fields.union(omitted_fields)
        limit_field = "max_completion_tokens" if "max_tokens" in rejected else "max_tokens"
        has_explicit_limit = self.get_explicit_token_limit(request) is not None
        fields = {
            "model": self.model,
            "messages": list(request.messages),
            limit_field: None if has_explicit_limit else request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p if request.top_p < 1 else None,
            "n": request.count if request.count > 1 else None,
            "logprobs": request.logprobs or None,
        }
        if f"temperature={request.temperature}" in rejected:
            del fields["temperature"]
        body = {name: v for name, v in fields.items() if v is not None and name not in rejected}
        body |= self.get_explicit_fields(request)
        seed = self.extra_body.get("seed") if request.seed is None else request.seed
        if not isinstance(seed, int) or seed < 0:  # In llama.cpp, -1 means a random seed.
            if not attempt and self._can_omit_seed(request, body):
                return body
            seed = random.SystemRandom().randrange(SEED_MODULUS // 2)
        seed = (seed + request.first + attempt * SEED_STRIDE_PER_ATTEMPT) % SEED_MODULUS
        if "seed" not in rejected:
            return body | {"seed": seed}
        # OpenAI partitions its prompt cache by `user`, so that field is the last resort.
        if "input" in body and "metadata" not in rejected:
            return body | {"metadata": as_dict(body.get("metadata")) | {"sample": str(seed)}}
        if "user" in rejected or "user" in self.extra_body:
            return body
        return body | {"user": f"sample-{seed}"}

    def _can_omit_seed(self, request: Request, body: dict[str, Any]) -> bool:
        """Return True for a greedy request, and once for a prompt's first group of samples."""
        if not request.temperature:
            return True
        if request.first or "n" not in body:
            return False
        key = compute_digest(body)
        is_new = key not in self._unseeded_bodies
        self._unseeded_bodies[key] = None
        return is_new


def find_rejected_field(sent_fields: Collection[str], message: str) -> str | None:
    """Return the first optional field of `sent_fields` that the error `message` names."""
    if "max_tokens" in sent_fields and "max_completion_tokens" in message:
        return "max_tokens"
    names = (name for name in OPTIONAL_FIELDS if name in sent_fields)
    return next((name for name in names if re.search(rf"\b{name}\b", message, re.I)), None)


def guess_rejected_field(sent_fields: Collection[str], message: str) -> str | None:
    """Return the next field to omit, when the error `message` names none."""
    candidates = ["n", "logprobs", "seed", "metadata", "user"]
    if "parameters" in message:  # These change the sampling distribution, so they need evidence.
        candidates += ["top_p", "temperature"]
    return next((name for name in candidates if name in sent_fields), None)


def format_rejected_field(name: str, body: Mapping[str, Any]) -> str:
    """Return the entry for `rejected_fields`. An endpoint may reject only some temperatures."""
    return f"temperature={body[name]}" if name == "temperature" else name


def note_omitted_settings(replies: list[Reply], omitted_fields: Collection[str]) -> list[Reply]:
    """Return `replies`, with a note if one of `omitted_fields` affects the distribution."""
    if not (settings := [name for name in ("temperature", "top_p") if name in omitted_fields]):
        return replies
    note = f"the endpoint refused {' and '.join(settings)}, so it used its own"
    return [replace(reply, note=note) for reply in replies]

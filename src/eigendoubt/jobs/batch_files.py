"""Writing requests and importing responses, as files in OpenAI's Batch format."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from .. import limits
from ..errors import SetupError
from ..files.openai_batch import is_batch_line
from ..models.cached_sampler import (
    load_replies,
    normalize_reply,
    should_cache_empty_replies,
    store_replies,
)
from ..models.endpoint.chat_api import find_error, is_complete_choice, parse_body, parse_replies
from ..models.endpoint.request_fields import (
    OPTIONAL_FIELDS,
    find_rejected_field,
    note_omitted_settings,
)
from ..schema.record import Row
from ..utils.atomic_file import open_atomic
from ..utils.cache import Cache
from ..utils.digest import compute_digest
from ..utils.json_text import encode_json
from ..utils.unicode import decode_text

MAX_BATCH_REQUESTS, MAX_BATCH_BYTES = 50_000, 200 * 10**6  # OpenAI's limits.
JOB_DIGITS = 16
CUSTOM_ID = re.compile(rf"([0-9a-f]{{{JOB_DIGITS}}})-([0-9a-f]{{32}})-(\d{{1,3}})-(\d{{1,3}})")


class RequestId(NamedTuple):
    """A `custom_id`. It holds its replies' cache key and indices, so line order is irrelevant."""

    job: str
    key: str
    first: int
    size: int

    def __str__(self) -> str:
        return "-".join(map(str, self))

    @classmethod
    def parse(cls, line: object, job: str) -> Self | None:
        """Return the id of `line`, or None if the line does not belong to `job`."""
        match = CUSTOM_ID.fullmatch(str(line["custom_id"])) if is_batch_line(line) else None
        if not match or match[1] != job[:JOB_DIGITS]:
            return None
        return cls(match[1], match[2], int(match[3]), int(match[4]))


class BatchRequest(NamedTuple):
    model: str
    request_id: RequestId
    body: Row


@dataclass
class RequestFile:
    path: Path
    model: str
    file: BinaryIO
    request_count: int = 0


class RequestFiles:
    """One round's request files.

    A batch has one model and a size limit, so NAME.2.jsonl and so on may follow.
    """

    def __init__(self, path: Path, job: str, overwrite: bool, inputs: Sequence[Path]) -> None:
        """`inputs` are never replaced."""
        self._path, self._job, self._overwrite = path, job, overwrite
        self._inputs = {input_path.resolve() for input_path in inputs}
        self._stack = ExitStack()
        self._written_ids: set[RequestId] = set()
        self._parts_by_model: dict[str, RequestFile] = {}
        self.parts: list[RequestFile] = []
        self._validate_path(path)

    def _get_part_path(self, number: int) -> Path:
        path = self._path
        return path.with_name(f"{path.stem}.{number}{path.suffix}") if number > 1 else path

    def _belongs_to_job(self, path: Path) -> bool:
        with path.open("rb") as file:
            line = parse_body(decode_text(file.readline(MAX_BATCH_BYTES), "replace"))
        return bool(line and "body" in line and RequestId.parse(line, self._job))

    def _validate_path(self, path: Path) -> None:
        if path.resolve() in self._inputs or (path.exists() and not path.is_file()):
            raise SetupError(f"{path} cannot hold the requests too: choose another name")
        if (
            path.exists()
            and path.stat().st_size
            and not (self._overwrite or self._belongs_to_job(path))
        ):
            raise SetupError(
                f"{path} is not this run's requests. Choose another name, or pass --overwrite"
            )

    def add(self, requests: Iterable[BatchRequest]) -> None:
        for request in requests:
            # Records with the same prompt share its replies, as they do in the cache.
            if request.request_id not in self._written_ids:
                self._written_ids.add(request.request_id)
                self._write_request(*request)

    def _write_request(self, model: str, request_id: RequestId, body: Row) -> None:
        row = {"custom_id": str(request_id), "method": "POST", "url": "/v1/chat/completions"}
        line = encode_json(row | {"body": body}) + b"\n"
        part = self._parts_by_model.get(model)
        if (
            not part
            or part.request_count == MAX_BATCH_REQUESTS
            or part.file.tell() + len(line) > MAX_BATCH_BYTES
        ):
            self._validate_path(path := self._get_part_path(len(self.parts) + 1))
            part = RequestFile(path, model, self._stack.enter_context(open_atomic(path)))
            self._parts_by_model[model] = part
            self.parts.append(part)
        part.file.write(line)
        part.request_count += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, _: object
    ) -> None:
        self._stack.__exit__(error_type, error, None)
        number = len(self.parts) + 1
        # Delete an earlier round's remaining files, which would be submitted and billed again.
        while (
            not error
            and (stale_path := self._get_part_path(number)).is_file()
            and self._belongs_to_job(stale_path)
        ):
            stale_path.unlink()
            number += 1


@dataclass
class ReplyCounts:
    replies: int = 0
    tokens: int = 0
    failed: int = 0
    first_failure: str = ""

    def __str__(self) -> str:
        text = f"Imported {self.replies:,} new replies ({self.tokens:,} tokens)."
        if self.failed:
            text += (
                f" {self.failed:,} lines failed or are incomplete; the first: {self.first_failure}"
            )
        return text


def import_replies(paths: Sequence[Path], job: str, cache: Cache) -> ReplyCounts:
    """Store the replies from `paths` in `cache`, and return their counts.

    Raise `SetupError`, and store nothing, if any line belongs to another job.
    """
    for path in paths:
        kinds = Counter(_classify_line(line, job) for _, line in _read_lines(path))
        if kinds["other"] or (kinds["damaged"] and len(kinds) == 1):
            raise SetupError(f"{path} is not a batch's results for this input and these settings")
        if kinds["request"] and not kinds["reply"]:
            raise SetupError(f"{path} holds the requests: --batch-in takes the batch's results")
    counts = ReplyCounts()
    for path in paths:
        for number, line in _read_lines(path):
            if line and "body" in line:
                continue
            request_id = RequestId.parse(line, job)
            failure = (
                _import_line(request_id, line, cache, counts)
                if line and request_id
                else "it is damaged"
            )
            if failure:
                counts.failed += 1
                counts.first_failure = counts.first_failure or f"{path} line {number}: {failure}"
    return counts


def _read_lines(path: Path) -> Iterator[tuple[int, Row | None]]:
    """Yield each non-blank line's number and object; None for a corrupt line."""
    if not path.is_file():
        raise SetupError(f"cannot read {path}: there is no such regular file")
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if text := decode_text(line).strip():
                    yield number, parse_body(text)
            except UnicodeDecodeError:
                yield number, None


def _classify_line(line: Row | None, job: str) -> str:
    if line is None:
        return "damaged"
    if not RequestId.parse(line, job):
        return "other"
    return "request" if "body" in line else "reply"


def _import_line(request_id: RequestId, line: Row, cache: Cache, counts: ReplyCounts) -> str | None:
    """Store the replies of `line` that are not yet cached. Return why any are missing."""
    response = line.get("response") or {}
    status, body = response.get("status_code", 200), response.get("body")
    if line.get("error") or not isinstance(body, dict):
        body = {"error": line.get("error") or "it has no response"}
    if error := find_error(status if isinstance(status, int) else 500, json.dumps(body), body):
        if error[0] in (400, 422):
            _store_rejected_field(cache, request_id.key, error[1])
        return error[1][:300]
    received = parse_replies(body)[: request_id.size]
    received = note_omitted_settings(received, load_rejected_fields(cache, request_id.key))
    replies = dict(enumerate(map(normalize_reply, received), request_id.first))
    tokens = sum(reply.prompt_tokens + reply.completion_tokens for reply in replies.values())
    complete = {
        index: reply
        for index, reply in replies.items()
        if is_complete_choice(body["choices"][index - request_id.first])
    }
    should_keep_empty = should_cache_empty_replies(request_id.first, [*complete.values()])
    complete = {
        index: reply for index, reply in complete.items() if should_keep_empty or not reply.failed
    }
    stored = dict(
        enumerate(
            load_replies(cache, request_id.key, request_id.first, request_id.size), request_id.first
        )
    )
    new_replies = {
        i: r for i, r in complete.items() if not (old := stored[i]) or old.failed > r.failed
    }
    store_replies(cache, request_id.key, new_replies)
    counts.replies += len(new_replies)
    counts.tokens += tokens if new_replies else 0
    if len(complete) == request_id.size:
        return None
    is_truncated = any(reply.failed and reply.cut_off for reply in replies.values())
    return f"{len(complete)} of {request_id.size} replies were received" + (
        "; raise --max-tokens" * is_truncated
    )


def load_rejected_fields(cache: Cache, request_key: str) -> list[str]:
    """Return the fields that earlier batches rejected in the request with `request_key`."""
    [value] = cache.get([compute_digest("rejected-fields", request_key)], limits.SAMPLE_TTL_SECONDS)
    return json.loads(value) if value else []


def _store_rejected_field(cache: Cache, request_key: str, message: str) -> None:
    """If the error `message` names an optional field, make later rounds omit it."""
    if field := find_rejected_field(("max_tokens", *OPTIONAL_FIELDS), message):
        fields = sorted({field, *load_rejected_fields(cache, request_key)})
        key = compute_digest("rejected-fields", request_key)
        cache.put("rejected-fields", {key: json.dumps(fields).encode()})

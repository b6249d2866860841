"""The local model as the proxy's upstream, when there is no --base-url."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from ..errors import DoubtError
from ..pipeline import Engine
from ..schema.completion import Reply, Request
from ..schema.record import Row
from ..settings import DEFAULT_MODEL
from ..utils.digest import compute_digest
from .apis.api import Api
from .http import HttpError
from .upstream import UpstreamResponse

UNSUPPORTED_FIELDS = (
    *("tools", "functions", "logprobs", "logit_bias", "frequency_penalty", "presence_penalty"),
    *("previous_response_id", "conversation", "background"),
)


class GenerationParameters(BaseModel):
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, gt=0, le=1)
    max_tokens: int = Field(1024, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    max_output_tokens: int | None = Field(None, ge=1)
    n: int = Field(1, ge=1, le=16)
    seed: int | None = None
    stop: str | Annotated[list[str], Field(max_length=16)] = []

    def to_request(self, messages: list[Row], reply_count: int) -> Request:
        return Request(
            messages,
            reply_count,
            temperature=self.temperature,
            top_p=self.top_p,
            max_tokens=self.max_output_tokens or self.max_completion_tokens or self.max_tokens,
            seed=None if self.seed is None else int.from_bytes(compute_digest(self.seed)),
        )


class LocalUpstream:
    """Has the interface of `RemoteUpstream`."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.model_name = engine, engine.settings.model or DEFAULT_MODEL

    @asynccontextmanager
    async def call_api(
        self, api: Api, raw_body: bytes, request: Row
    ) -> AsyncIterator[UpstreamResponse]:
        parameters = _parse_parameters(api, request)
        reply_count = parameters.n if api.supports_n else 1
        replies = await self._generate_replies(
            parameters.to_request(api.extract_messages(request), reply_count)
        )
        metadata = api.build_metadata(
            sum(reply.prompt_tokens for reply in replies),
            sum(reply.completion_tokens for reply in replies),
        )
        replies = [_truncate_at_stop(reply, parameters.stop) for reply in replies]
        body = api.rebuild_body(metadata | {"model": self.model_name}, replies)
        yield UpstreamResponse(_stream_body(api, body) if request.get("stream") else body)

    async def _generate_replies(self, request: Request) -> list[Reply]:
        try:
            sampler = self.engine.models.get_sampler("model")
            return await self.engine.loop.run_async(sampler.generate_uncached(request))
        except DoubtError as error:
            raise HttpError(400, str(error)) from None

    async def list_models(self) -> Row:
        model = {"id": self.model_name, "object": "model", "created": 0, "owned_by": "local"}
        return {"object": "list", "data": [model]}

    async def check_health(self) -> str | None:
        return None

    async def close(self) -> None:
        """Do nothing: the engine owns the model."""


def _parse_parameters(api: Api, request: Row) -> GenerationParameters:
    unsupported = [name for name in UNSUPPORTED_FIELDS if request.get(name)]
    if not api.is_plain_text_request(request):
        unsupported.append(api.format_field)
    if unsupported:
        raise HttpError(400, f"the local model does not support `{unsupported[0]}`")
    try:
        return GenerationParameters.model_validate(
            {name: value for name, value in request.items() if value is not None}
        )
    except ValidationError as error:
        raise HttpError.from_validation_error(error) from None


def _truncate_at_stop(reply: Reply, stop: str | list[str]) -> Reply:
    """Return `reply` up to the first occurrence of a stop sequence."""
    sequences = filter(None, [stop] if isinstance(stop, str) else stop)
    end = min((reply.text.index(text) for text in sequences if text in reply.text), default=None)
    return Reply(reply.text[:end], cut_off=reply.cut_off and end is None)


async def _stream_body(api: Api, body: Row) -> AsyncIterator[Row]:
    for event in api.build_events(body):
        yield event

"""Forwarding requests to the upstream's other routes, whose responses are not assessed."""

import re
from urllib.parse import quote

import aiohttp
from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from .apis.api import select_fields
from .http import HttpError
from .proxy import has_bypass_header
from .shared_state import Service
from .upstream import RemoteUpstream, filter_response_headers

# The routes that return no generated text, and so are allowed under --gate.
TEXT_FREE_ROUTES = re.compile(
    r"embeddings|moderations|rerank(ing)?|tokenize|audio/speech|responses/input_tokens"
    r"|images/(generations|edits|variations)|files(/[^/]+)?|(models|uploads|vector_stores)(/.+)?"
)
FORWARDED_REQUEST_HEADERS = ("content-type", "accept", "openai-beta")


class PassthroughResponse(Response):
    def __init__(self, service: Service, request: Request, path: str, raw_body: bytes) -> None:
        super().__init__()
        api_routes = " or ".join(f"/v1{api.path}" for api in service.apis)
        if not isinstance(service.upstream, RemoteUpstream):
            raise HttpError(404, f"with a local model, use {api_routes} or /v1/models")
        # Such a path could escape the base URL, or be parsed upstream as another route.
        if {"", ".", ".."} & set(path.split("/")) or re.search(r"[%\\;]", path):
            raise HttpError(404, "Not Found")
        is_text_free = request.method == "DELETE" or TEXT_FREE_ROUTES.fullmatch(path)
        if service.policy.gate and not (is_text_free or has_bypass_header(request.headers)):
            raise HttpError(
                403,
                f"the gate cannot assess this route's responses: use {api_routes}, "
                "or send `X-Eigendoubt: off`",
            )
        self.upstream, self.request = service.upstream, request
        self.path, self.raw_body = path, raw_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, has_started = self.request, False
        try:
            async with self.upstream.open(
                request.method,
                f"/{quote(self.path, safe='/:@')}",
                params=request.query_params.multi_items(),
                data=aiohttp.BytesPayload(self.raw_body) if self.raw_body else None,
                headers=select_fields(dict(request.headers), FORWARDED_REQUEST_HEADERS),
            ) as response:
                headers = filter_response_headers(
                    response.headers, "content-type", "content-disposition"
                )
                start_fields = {"status": response.status, "headers": Headers(headers).raw}
                await send({"type": "http.response.start", **start_fields})
                has_started = True
                async for chunk in response.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except HttpError:
            if has_started:  # An unfinished response aborts the connection, which clients detect.
                return
            raise
        await send({"type": "http.response.body", "body": b""})

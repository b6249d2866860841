"""The routes, and their OpenAPI description."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field, ValidationError
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException

from .. import limits
from ..errors import DoubtError
from ..schema.record import Record
from ..schema.result import Result
from .apis.api import Api
from .http import HttpError, JsonResponse, parse_request_body
from .page import STATIC_FILES
from .passthrough import PassthroughResponse
from .proxy import ProxyResponse
from .record_scoring import score_record, score_records
from .shared_state import Service

PASSTHROUGH_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
SCHEMA_REFERENCE = "#/components/schemas/{model}"


class ScoreRequest(BaseModel):
    records: list[Record] = Field(max_length=limits.MAX_REQUEST_RECORDS)
    methods: list[str] | str | None = None


class LenientScoreRequest(ScoreRequest):
    """Accepts an invalid record, which then gets an error row, as it does in a file."""

    records: list[Any] = Field(max_length=limits.MAX_REQUEST_RECORDS)


class ScoreResponse(BaseModel):
    results: list[Result]


def create_app(service: Service) -> FastAPI:
    # FastAPI's documentation pages are disabled because they load scripts from other hosts.
    app = FastAPI(title="eigendoubt", version=version("eigendoubt"), docs_url=None, redoc_url=None)
    _add_record_routes(app, service)
    for api in service.apis:
        _add_proxy_route(app, service, api)
    _add_status_routes(app, service)

    @app.api_route("/v1/{path:path}", methods=PASSTHROUGH_METHODS, include_in_schema=False)
    async def forward_request(request: Request, path: str) -> Response:
        if path in ("score", "ask"):
            raise HttpError(405, "Method Not Allowed", {"Allow": "POST"})
        return PassthroughResponse(service, request, path, await request.body())

    for path in STATIC_FILES:
        app.get(path, include_in_schema=False)(_get_static_file)
    for error_class in (HttpError, HTTPException, RequestValidationError, DoubtError):
        app.add_exception_handler(error_class, _handle_error)
    request_schemas = [ScoreRequest, Record, *(api.request_schema for api in service.apis)]
    schemas_with_mode: Any = [(schema, "validation") for schema in request_schemas]
    _, definitions = models_json_schema(schemas_with_mode, ref_template=SCHEMA_REFERENCE)
    app.openapi()["components"]["schemas"].update(definitions["$defs"])
    return app


def _describe_operation(name: str, request_schema: type[BaseModel]) -> dict[str, Any]:
    """Return the route options that document a request body which the handler parses itself."""
    schema = {"$ref": SCHEMA_REFERENCE.format(model=request_schema.__name__)}
    body = {"required": True, "content": {"application/json": {"schema": schema}}}
    return {"name": name, "openapi_extra": {"requestBody": body}}


def _add_record_routes(app: FastAPI, service: Service) -> None:
    @app.post(
        "/v1/score", response_model=ScoreResponse, **_describe_operation("score", ScoreRequest)
    )
    async def handle_score(request: Request) -> Response:
        """A result for each record, in order. By default: risk and verdict."""
        fields = await parse_request_body(await request.body())
        try:
            body = LenientScoreRequest.model_validate(fields)
        except ValidationError as error:
            raise HttpError.from_validation_error(error) from None
        with service.reserve_capacity(len(body.records)):
            scoring = score_records(service, body.records, body.methods)
            return await service.engine.loop.run_async(scoring)

    @app.post("/v1/ask", response_model=Result, **_describe_operation("ask", Record))
    async def handle_ask(
        request: Request, methods: str | None = None, graph: bool = False
    ) -> Response:
        """One record. By default: both papers' scores, risk and verdict."""
        record = await parse_request_body(await request.body())
        with service.reserve_capacity(1):
            scoring = score_record(service, record, methods, graph)
            return await service.engine.loop.run_async(scoring)


def _add_proxy_route(app: FastAPI, service: Service, api: Api) -> None:
    @app.post(f"/v1{api.path}", **_describe_operation(api.name, api.request_schema))
    async def proxy_request(request: Request) -> Response:
        raw_body = await request.body()
        body = await parse_request_body(raw_body)
        return ProxyResponse(service, api, raw_body, body, request.headers)


def _add_status_routes(app: FastAPI, service: Service) -> None:
    @app.get("/v1/results/{id}", name="result", response_model=Result)
    async def get_result(id: str) -> Response:
        """The whole result for a reply's `X-Eigendoubt-Id`; 202 until it is known."""
        if id in service.results.pending_ids:
            return JsonResponse({"id": id, "status": "pending"}, 202, {"Retry-After": "1"})
        if (result_json := service.results.get(id)) is None:
            raise HttpError(404, "the result id is unknown or has expired")
        return Response(result_json, media_type=JsonResponse.media_type)

    @app.get("/v1/models", name="models")
    async def list_models() -> Response:
        return JsonResponse(await service.upstream.list_models())

    @app.get("/health", name="health")
    async def get_health() -> Response:
        """200 only when the service can score."""
        if error_message := await service.check_health():
            raise HttpError(503, error_message)
        return JsonResponse({"status": "ready"})

    @app.get("/metrics", name="metrics", response_class=Response)
    async def get_metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _get_static_file(request: Request) -> Response:
    file, media_type = STATIC_FILES[request.scope["route"].path]
    return Response(file.read_bytes(), media_type=media_type)


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = HttpError(error.status_code, error.detail, error.headers)
    elif isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        error = HttpError(400, f"`{first_error['loc'][-1]}`: {first_error['msg']}")
    return (error if isinstance(error, HttpError) else HttpError(503, str(error))).to_response()

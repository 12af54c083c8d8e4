"""The server's routes."""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ConfigDict
from starlette.exceptions import HTTPException

from ppcore.config.reflect import arguments_of
from ppcore.errors import UserError
from ppcore.runtime.predictor import Predictor
from ppcore.runtime.server.gate import STATIC, Gate
from ppcore.runtime.server.limits import MAX_INPUTS, Limits
from ppcore.runtime.server.open_inference import open_inference_routes
from ppcore.runtime.server.service import RequestOptions, Served, Service, parse_json, validated
from ppcore.structures import as_json
from ppcore.templates import templates

_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "A bad input. `error` gives the cause."},
    401: {"description": "The API key is missing or wrong."},
    413: {"description": "The request or a text is too large, or an image has too many pixels."},
    503: {"description": "The queue is full. Try again shortly."},
}


class _Options(RequestOptions):
    model_config = ConfigDict(extra="forbid")


class _Prediction(_Options):
    inputs: list[Any]


def create_app(
    description: Served,
    predictor: Predictor,
    limits: Limits,
    api_key: str | None = None,
    host: str = "127.0.0.1",
) -> FastAPI:
    """The ASGI application for one model, which is to listen on `host`."""
    service = Service(description, predictor, limits, has_key=api_key is not None)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.batcher.close()

    app = FastAPIOffline(
        title=f"ppcore: {service.name}",
        version=version("ppcore"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        static_url=STATIC,
        # The gate checks the key. This gives the docs their field for it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if api_key else [],
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Gate, limits=limits, api_key=api_key, metrics=service.metrics, host=host)
    takes = description.takes["kind"]
    page, docs = _page(service, takes, limits, needs_key=api_key is not None), _own_file("docs.html")

    @app.exception_handler(HTTPException)
    async def explain(_: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def apologise(_: Request, error: Exception) -> Response:
        return JSONResponse({"error": "The server failed on this request. Its log says why."}, 500)

    @app.post("/predict", responses=_REFUSALS, openapi_extra=_predict_docs(service, takes))
    async def predict(request: Request) -> Response:
        """Predict for form files, for JSON, or for one file sent as the whole body."""
        items, names, options = await _read_request(request)
        records = await service.predict(items, validated(options, _Options), names)
        predictions = [{key: as_json(array) for key, array in record.items()} for record in records]
        warnings = service.warnings(items)
        return JSONResponse({"predictions": predictions} | ({"warnings": warnings} if warnings else {}))

    @app.get("/classes")
    async def classes() -> dict[str, list[str]]:
        """The names behind `class_ids` and `probabilities`, in order, and those of any keypoints."""
        points = {"keypoint_names": list(predictor.keypoint_names)} if predictor.keypoint_names else {}
        return {"class_names": list(predictor.class_names), **points}

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The server listens only once its model is loaded, so any answer means that it is ready."""
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Counts and latencies, for Prometheus."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page)

    @app.post("/preview", include_in_schema=False)
    async def preview(request: Request) -> Response:
        items, names, _ = await _read_request(request)
        if takes != "image" or len(items) != 1 or not names:
            raise UserError("A preview is of one image file, for a model that takes images.")
        return JSONResponse(await service.batcher.submit(partial(service.preview, items[0], names[0])))

    @app.get("/docs", include_in_schema=False)
    async def documentation() -> Response:
        return HTMLResponse(docs)

    app.include_router(open_inference_routes(service))
    return app


async def _read_request(request: Request) -> tuple[list[Any], list[str], dict[str, Any]]:
    """The items, their names if they have any, and the options."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    options = _as_options(request.query_params.multi_items())
    if media_type == "multipart/form-data":
        items, names = [], []
        async with request.form(max_files=MAX_INPUTS) as form:
            for key, value in form.multi_items():
                if not isinstance(value, str):
                    items.append(await value.read())
                    names.append(value.filename or key)
                elif key not in _Options.model_fields:
                    raise UserError(f"The form's {key} is text, not a file. With curl, write -F file=@PATH.")
            options |= _as_options(pair for pair in form.multi_items() if isinstance(pair[1], str))
        return items, names, options
    body = await request.body()
    # Clients often send JSON without saying so.
    if media_type == "application/json" or (media_type != "text/plain" and body[:1] == b"{"):
        asked = parse_json(body, _Prediction)
        return asked.inputs, [], options | asked.model_dump(exclude={"inputs"}, exclude_none=True)
    return [body] if body else [], ["the body"], options


def _as_options(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The texts of a query or a form. A name that is given several times has a list."""
    texts: dict[str, list[str]] = {}
    for name, text in fields:
        texts.setdefault(name, []).append(text)
    return {name: values if values[1:] else values[0] for name, values in texts.items()}


def _predict_docs(service: Service, takes: str) -> dict[str, Any]:
    """Only what this model takes, so that each form can be tried as it stands."""
    schema: dict[str, Any] = _Prediction.model_json_schema() | {"title": "Prediction request"}
    options = {name: schema["properties"].pop(name) for name in _Options.model_fields}
    content = {"application/json": {"schema": schema, "example": {"inputs": [service.kind.json_example]}}}
    file = {"type": "string", "format": "binary"}
    if takes != "row":
        form = {"type": "object", "properties": {"file": file}, "required": ["file"]}
        content |= {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": file}}
    docs: dict[str, Any] = {"requestBody": {"required": True, "content": content}}
    for name, option in options.items():
        if name in arguments_of(type(service.processor)):
            schema["properties"][name] = option
            about = {"description": option["description"], "schema": option["anyOf"][0]}
            docs.setdefault("parameters", []).append({"name": name, "in": "query", **about})
    return docs


def _page(service: Service, takes: str, limits: Limits, needs_key: bool) -> str:
    settings = {
        "name": service.name,
        "takes": takes,
        "needsKey": needs_key,
        "example": service.kind.json_example,
        "threshold": service.processor.threshold,
        "maxBodyMb": limits.max_body_mb,
    }
    page = templates.from_string(_own_file("page.html"))
    return page.render(settings=json.dumps(settings), script=_own_file("page.js"))


def _own_file(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")

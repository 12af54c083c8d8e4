"""The server's routes."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from ppcore.errors import UserError
from ppcore.runtime.bundle import Description
from ppcore.runtime.predictor import Predictor
from ppcore.runtime.server.gate import Gate
from ppcore.runtime.server.limits import MAX_INPUTS, Limits
from ppcore.runtime.server.open_inference import open_inference_routes
from ppcore.runtime.server.service import Service, parse_json, validated
from ppcore.structures import as_json

_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "A bad input. `error` gives the cause."},
    401: {"description": "The API key is missing or wrong."},
    413: {"description": "The body is too large, or an image has too many pixels."},
    503: {"description": "The queue is full. Try again shortly."},
}


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    threshold: float | None = Field(
        None, ge=0, le=1, description="The least score; the model's own by default"
    )


class _Prediction(_Options):
    inputs: list[Any]


def create_app(
    description: Description, predictor: Predictor, limits: Limits, api_key: str | None = None
) -> FastAPI:
    """The ASGI application for one model."""
    service = Service(description, predictor, limits)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.batcher.close()

    app = FastAPI(
        title=f"ppcore: {service.name}",
        version=version("ppcore"),
        lifespan=lifespan,
        redoc_url=None,
        # The gate checks the key. This gives the docs their field for it.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if api_key else [],
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(Gate, limits=limits, api_key=api_key, metrics=service.metrics)
    page = _page(service, takes=description.takes["kind"], needs_key=api_key is not None)

    @app.exception_handler(HTTPException)
    async def explain(_: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.exception_handler(Exception)
    async def apologise(_: Request, error: Exception) -> Response:
        return JSONResponse({"error": "The server failed on this request. Its log says why."}, 500)

    @app.post("/predict", responses=_REFUSALS, openapi_extra=_predict_docs(service))
    async def predict(request: Request) -> Response:
        """Predict for form files, for JSON, or for one file sent as the whole body."""
        items, names, options = await _read_request(request)
        records = await service.predict(items, validated(options, _Options).threshold, names)
        predictions = [{key: as_json(array) for key, array in record.items()} for record in records]
        return JSONResponse({"predictions": predictions})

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

    app.include_router(open_inference_routes(service))
    return app


async def _read_request(request: Request) -> tuple[list[Any], list[str], dict[str, Any]]:
    """The items, their names if they have any, and the options."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    options: dict[str, Any] = dict(request.query_params)
    if media_type == "multipart/form-data":
        items, names = [], []
        async with request.form(max_files=MAX_INPUTS) as form:
            for key, value in form.multi_items():
                if not isinstance(value, str):
                    items.append(await value.read())
                    names.append(value.filename or key)
                elif key in _Options.model_fields:
                    options[key] = value
                else:
                    raise UserError(f"The form's {key} is text, not a file. With curl, write -F file=@PATH.")
        return items, names, options
    body = await request.body()
    # Clients often send JSON without saying so.
    if media_type == "application/json" or (media_type != "text/plain" and body[:1] == b"{"):
        asked = parse_json(body, _Prediction)
        return asked.inputs, [], options | ({} if asked.threshold is None else {"threshold": asked.threshold})
    return [body] if body else [], ["the body"], options


def _predict_docs(service: Service) -> dict[str, Any]:
    file = {"type": "string", "format": "binary"}
    threshold = _Options.model_json_schema()["properties"]["threshold"]
    content = {
        "application/json": {
            "schema": _Prediction.model_json_schema() | {"title": "Prediction request"},
            "example": {"inputs": [service.kind.json_example]},
        },
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": file}}},
        "application/octet-stream": {"schema": file},
    }
    return {
        "parameters": [{"name": "threshold", "in": "query", "schema": threshold}],
        "requestBody": {"required": True, "content": content},
    }


def _page(service: Service, takes: str, needs_key: bool) -> str:
    settings = {
        "name": service.name,
        "takes": takes,
        "needsKey": needs_key,
        "example": service.kind.json_example,
    }
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return template.replace("SETTINGS_JSON", escape(json.dumps(settings)))

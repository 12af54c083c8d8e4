"""The page's files and its routes, with each explained fault as a status and `{"error": cause}`."""

import base64
import hashlib
import mimetypes
import re
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from ppcore import ConflictError, RunError, UserError
from ppcore.ui import label_routes, model_routes
from ppcore.ui.project import Project
from ppcore.ui.responses import Json

_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
_STATUSES = {ConflictError: 409, UserError: 400, RunError: 507, OSError: 507}


class _Files(StaticFiles):
    """A browser must ask for them again, or it would mix those of two versions."""

    def file_response(self, *arguments: object, **keywords: object) -> Response:
        response = super().file_response(*arguments, **keywords)  # type: ignore[arg-type]
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_app(project: Project) -> FastAPI:
    app = FastAPI(openapi_url=None, default_response_class=Json)
    app.state.project = project
    app.include_router(label_routes.router, prefix="/api")
    app.include_router(model_routes.router, prefix="/api")
    for suffix in (".js", ".mjs"):  # Windows may know them as plain text
        mimetypes.add_type("text/javascript", suffix)
    app.mount("/static", _Files(directory=_STATIC))
    app.get("/")(_page)
    for fault in _STATUSES:
        app.add_exception_handler(fault, _explain)
    return app


def _page() -> HTMLResponse:
    page = (_STATIC / "index.html").read_text("utf-8")
    (import_map,) = re.findall(r'<script type="importmap">(.*?)</script>', page, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
    policy = f"{_POLICY}; script-src 'self' 'sha256-{digest}'"
    return HTMLResponse(page, headers={"Content-Security-Policy": policy, "Referrer-Policy": "same-origin"})


def _explain(request: Request, fault: Exception) -> Json:
    status = next(status for kind, status in _STATUSES.items() if isinstance(fault, kind))
    return Json({"error": str(fault)}, status)

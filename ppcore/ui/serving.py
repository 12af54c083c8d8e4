"""Listening on this machine alone, and letting in only the page that has the link."""

import logging
import secrets
import signal
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ppcore import UserError
from ppcore.ui.app import create_app
from ppcore.ui.project import Project

log = logging.getLogger(__name__)

HOST, USUAL_PORT = "127.0.0.1", 8765


class Gate:
    """ASGI middleware. The token is the first part of every path: a cookie would go to other ports too."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.root = app, f"/{token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            await PlainTextResponse(refusal, 403)(scope, receive, send)
        else:
            await self.app({**scope, "root_path": self.root}, receive, send)

    def _refusal(self, path: str, headers: Headers) -> str | None:
        host = headers.get("host", "")
        if host.rsplit(":", 1)[0] not in (HOST, "localhost"):  # at any port, since SSH may forward it
            return f"This page answers only as {HOST} or localhost."
        if urlsplit(headers.get("origin", f"http://{host}")).netloc != host:
            return "This page answers no other site."
        if not secrets.compare_digest("/".join(path.split("/")[:2]).encode(), self.root.encode()):
            return "Open the link that `ppcore ui` printed. It is new at each start."
        return None


def listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(UserError):
            return listen(USUAL_PORT)
    try:
        listener = socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port} ({error}). Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def server_for(project: Project, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """A server that is yet to be run, and its link."""
    token = secrets.token_urlsafe(24)
    app = Gate(create_app(project), token)
    config = uvicorn.Config(app, log_level="warning", ws="none", lifespan="off", timeout_graceful_shutdown=5)
    return uvicorn.Server(config), f"http://{HOST}:{listener.getsockname()[1]}/{token}/"


def serve(project: Project, listener: socket.socket) -> None:
    server, link = server_for(project, listener)
    # Once it has stopped, uvicorn raises the signal again. This is a normal end, so that must not kill.
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {
        each: signal.signal(each, lambda *_: setattr(server, "should_exit", True)) for each in signals
    }
    try:
        print(f"Open {link} (Ctrl-C stops the page)", flush=True)
        server.run([listener])
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler or signal.SIG_DFL)
    for run in project.runs.all():
        if run.process.is_running:
            log.info("%s goes on training. To watch or stop it, open the page again.", run.folder)

"""Listening, and stopping in good order."""

import ipaddress
import logging
import signal
import socket
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from ppcore.errors import UserError
from ppcore.runtime.server.connections import LimitedConnection
from ppcore.runtime.server.limits import Limits
from ppcore.signals import handling_signals

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 30


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free one."""
    if not 0 <= port <= 65535:
        raise UserError(f"--port is {port}. Give one from 0 to 65535.")
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def server_for(app: ASGIApp, limits: Limits, log_level: str = "warning") -> uvicorn.Server:
    http: Any = partial(LimitedConnection, seconds=limits.upload_seconds)
    return uvicorn.Server(
        uvicorn.Config(
            app, log_level=log_level, http=http, ws="none", timeout_graceful_shutdown=SHUTDOWN_SECONDS
        )
    )


def serve(app: ASGIApp, listener: socket.socket, limits: Limits, has_key: bool) -> None:
    """Answer until SIGTERM or Ctrl-C. Then take no new connection, and finish the requests in hand."""
    host, port = listener.getsockname()[:2]
    if not has_key and not ipaddress.ip_address(host).is_loopback:
        log.warning(
            "Anyone who can reach this machine can use the model. Set PPCORE_API_KEY to ask for a key."
        )
    server = server_for(app, limits)
    # Once it has stopped, uvicorn raises the signal again. This is a normal end, so that must not kill.
    with handling_signals(lambda *_: setattr(server, "should_exit", True), signal.SIGINT, signal.SIGTERM):
        address = f"[{host}]" if ":" in host else host
        print(f"Serving on http://{address}:{port}/ (Ctrl-C stops it)", flush=True)
        server.run([listener])

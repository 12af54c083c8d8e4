"""What every request passes first: who is asking, a place in the queue, and the limits on its body."""

import asyncio
import hmac
import ipaddress
import re
import time

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ppcore.errors import UserError
from ppcore.media.image import TooManyPixels
from ppcore.runtime.server.limits import Limits, Refusal
from ppcore.runtime.server.metrics import Metrics

OPEN_PATHS = frozenset(["/", "/docs", "/openapi.json", "/health", "/v2/health/live", "/v2/health/ready"])
STATIC = "/static"  # the viewer of the docs
_CLIENT_LEFT = 499  # as nginx counts it


class Gate:
    """ASGI middleware. It also turns each explained fault into a status and `{"error": cause}`."""

    def __init__(
        self, app: ASGIApp, limits: Limits, api_key: str | None, metrics: Metrics, host: str
    ) -> None:
        self.is_local = _is_loopback(host)
        self.app, self.limits, self.api_key, self.metrics = app, limits, api_key, metrics
        self.in_flight = 0
        metrics.in_flight.set_function(lambda: self.in_flight)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._admit(scope, receive, noting_status)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except (Refusal, UserError) as fault:
            await _response_to(fault)(scope, receive, noting_status)
        finally:
            if scope["method"] == "POST":
                self.metrics.requests.labels(status).inc()
                if status == 200:
                    self.metrics.seconds.observe(time.perf_counter() - start)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        is_open = scope["path"] in OPEN_PATHS or scope["path"].startswith(f"{STATIC}/")
        if self.api_key is not None and not is_open:
            _check_key(headers, self.api_key)
        if self.api_key is None and self.is_local:  # with a key, it may stand behind a proxy of any name
            _check_sender(headers)
        if scope["method"] != "POST":
            await self.app(scope, receive, send)
            return
        self._check_size(int(headers.get("content-length", 0)))
        if headers.get("content-encoding", "identity") != "identity":
            raise Refusal(415, "Compressed bodies are not taken. Send the body as it is.")
        if self.in_flight >= self.limits.max_queue:
            raise Refusal(503, "The server's queue is full. Try again shortly.", {"Retry-After": "1"})
        self.in_flight += 1
        try:
            await self.app(scope, self._limited(receive), send)
        finally:
            self.in_flight -= 1

    def _limited(self, receive: Receive) -> Receive:
        """A chunked body does not say its size, and a stalled one would keep its place in the queue."""
        size, seconds = 0, self.limits.upload_seconds
        deadline = asyncio.get_running_loop().time() + seconds

        async def limited() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise Refusal(
                    408, f"The request took over {seconds:g} s to arrive.", {"Connection": "close"}
                ) from None
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return limited

    def _check_size(self, size: int) -> None:
        if size > self.limits.max_body_mb * 2**20:
            raise Refusal(
                413, f"The request is over {self.limits.max_body_mb:g} MB, the limit. Send less at once."
            )


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return name.lower().rstrip(".").rpartition(".")[2] == "localhost"


def _check_sender(headers: Headers) -> None:
    """Any site's page can make a browser post here, and can read the answer if its name leads here."""
    host, origin = headers.get("host", "localhost"), headers.get("origin")
    remedy = "To serve through a proxy, set PPCORE_API_KEY."
    if not _is_loopback(re.sub(r":\d+$", "", host)):
        raise Refusal(403, f"This server answers only as localhost, not as {host}. {remedy}")
    if origin is not None and origin.partition("://")[2].lower() != host.lower():
        raise Refusal(403, f"This server answers only its own page, not one from {origin}. {remedy}")


def _check_key(headers: Headers, key: str) -> None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = token.strip(" \t") if scheme.lower() == "bearer" else headers.get("x-api-key", "")
    # curl sends a key outside ASCII as UTF-8, and Python's clients as Latin-1.
    forms = given.encode("latin-1"), given.encode()
    if not any(hmac.compare_digest(form, key.encode(errors="surrogateescape")) for form in forms):
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise Refusal(401, message, {"WWW-Authenticate": "Bearer"})


def _response_to(fault: Refusal | UserError) -> JSONResponse:
    body = {"error": str(fault).encode(errors="replace").decode()[:1000]}  # it may quote the request
    if isinstance(fault, Refusal):
        return JSONResponse(body, fault.status, fault.headers)
    return JSONResponse(body, 413 if isinstance(fault, TooManyPixels) else 400)

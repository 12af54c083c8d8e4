"""Closing connections that never finish a request. uvicorn would keep them for ever."""

from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 2**20  # several of asyncio's reads, as one may begin with the last request's body


class LimitedConnection(HttpToolsProtocol):
    """From its start, and from each answer, a client has `seconds` to send the next request's headers.

    That also ends a body which trickles on after its request was refused. `Gate` times the other bodies.
    """

    def __init__(self, *args: Any, seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._seconds, self._header_bytes = seconds, 0
        self._timer = self.loop.call_later(seconds, self._close_unless_busy)

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self.send_400_response("The headers are too large.")
        else:
            super().data_received(data)

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._timer, self._header_bytes = self.loop.call_later(self._seconds, self._close_unless_busy), 0
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _close_unless_busy(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()

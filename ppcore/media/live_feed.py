"""Keeping up with a camera or a stream, which does not wait for its reader."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress

from ppcore.errors import RunError, UserError
from ppcore.media.video import Camera, Decoded, VideoReader

log = logging.getLogger(__name__)

_BACKLOG = 0.2  # seconds of frames that may wait, since a network delivers them in bursts
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0  # seconds before a new connection; each pause doubles
_STEADY = 10.0  # a connection that lasts this many seconds earns back the tries


class LiveFeed:
    """Reads on a thread of its own, drops what its reader is too slow for, and connects again after a cut."""

    def __init__(self, connect: Callable[[], VideoReader | Camera], stride: int, reconnects: int) -> None:
        self.connect, self.stride, self.reconnects = connect, stride, reconnects
        self.received = self.dropped = 0
        self._changed, self._stopped = threading.Condition(), threading.Event()
        self._fault: Exception | None = None

    def frames(self, first: VideoReader | Camera) -> Generator[tuple[int, Decoded], None, None]:
        """The newest frames with their numbers, starting from a connection that is open already."""
        self._waiting: deque[tuple[int, Decoded]] = deque(
            maxlen=max(1, round(_BACKLOG * first.frame_rate / self.stride))
        )
        reader = threading.Thread(target=self._read, args=[first], name="ppcore-live", daemon=True)
        reader.start()
        try:
            while True:
                yield self._next()
        finally:
            self._stopped.set()
            reader.join(1)  # a silent server holds it until its timeout
            if self.dropped:
                log.warning(
                    "%s: dropped %d of %d frames to keep up.", first.name, self.dropped, self.received
                )

    def _next(self) -> tuple[int, Decoded]:
        with self._changed:
            while not self._waiting:
                if self._fault:
                    raise self._fault
                self._changed.wait(0.5)  # on Windows, an endless wait is deaf to Ctrl-C
            return self._waiting.popleft()

    def _read(self, first: VideoReader | Camera) -> None:
        try:
            self._read_until_lost(first)
        except Exception as fault:
            with self._changed:
                self._fault = fault
                self._changed.notify()

    def _read_until_lost(self, first: VideoReader | Camera) -> None:
        connection: VideoReader | Camera | None = first
        self._origin, self._latest, tries = time.monotonic(), 0.0, 0
        while True:
            if connection and self._take_all(connection) >= _STEADY:
                tries = 0
            if self._stopped.is_set():
                return
            if tries == self.reconnects:
                raise RunError(
                    f"{first.name}: was lost after {self.received} frames, and {tries} tries did not bring "
                    "it back for good. Check the camera and the network, or raise --reconnects."
                )
            tries += 1
            log.info("%s is cut off. Connecting again (%d of %d).", first.name, tries, self.reconnects)
            if self._stopped.wait(min(_FIRST_PAUSE * 2 ** min(tries - 1, 16), _LONGEST_PAUSE)):
                return
            connection = None
            with suppress(UserError):
                connection = self.connect()

    def _take_all(self, connection: VideoReader | Camera) -> float:
        """Pass frames on until the connection ends, and return for how many seconds they came."""
        began = last_arrival = time.monotonic()
        # Time runs on through a cut, so that tracks expire and dwell times stay true.
        offset = max(began - self._origin, self._latest + 1 / connection.frame_rate) if self.received else 0
        with suppress(RunError, UserError), closing(connection.decoded()) as decoded:
            for seconds, pixels in decoded:
                if self._stopped.is_set():
                    break
                self._latest, last_arrival = offset + seconds, time.monotonic()
                if self.received % self.stride == 0:
                    with self._changed:
                        self.dropped += len(self._waiting) == self._waiting.maxlen
                        self._waiting.append((self.received, (self._latest, pixels)))
                        self._changed.notify()
                self.received += 1
        return last_arrival - began

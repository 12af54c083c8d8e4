"""Drawing and encoding a video while the network goes on to the next frames."""

import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from ppcore.arrays import Array
from ppcore.errors import RunError
from ppcore.media.video import VideoWriter
from ppcore.outputs import mark_drawing
from ppcore.signals import handling_signals

_BACKLOG = 4  # frames


@contextmanager
def until_stopped(is_live: bool) -> Iterator[None]:
    """SIGTERM unwinds the block as Ctrl-C does, so files are closed. That is a live source's normal end."""
    with handling_signals(signal.default_int_handler, signal.SIGTERM):
        try:
            yield
        except KeyboardInterrupt:
            if not is_live:
                raise


class Recorder:
    """Its work is on a thread of its own, where Ctrl-C cannot cut a frame in half.

    The file is written in place, since a camera's frames cannot be had again after a crash.
    """

    def __init__(self, path: Path, frame_rate: float) -> None:
        self._writer = VideoWriter(path, frame_rate)
        self._thread = ThreadPoolExecutor(1, "ppcore-recorder")
        self._pending: deque[Future[None]] = deque()
        self._has_frames = self._has_failed = False

    def add(self, draw: Callable[[], Array], time: float | None) -> None:
        """Queue the frame that `draw` makes. An earlier frame's failure is raised here."""
        self._has_frames = True
        self._queue(lambda: self._writer.write(draw(), time))
        if len(self._pending) > _BACKLOG:
            self._pending.popleft().result()

    def close(self) -> None:
        if self._has_frames:
            self._queue(self._finish)
        self._thread.shutdown()
        while self._pending:
            self._pending.popleft().result()

    def _finish(self) -> None:
        self._writer.close()
        mark_drawing(self._writer.path)

    def _queue(self, work: Callable[[], None]) -> None:
        self._pending.append(self._thread.submit(self._do, work))

    def _do(self, work: Callable[[], None]) -> None:
        try:
            if not self._has_failed:  # the writer would start its file again
                work()
        except RunError:
            self._has_failed = True
            with suppress(OSError):
                mark_drawing(self._writer.path, is_cut=True)
            raise
